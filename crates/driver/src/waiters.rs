//! The tasks that wait for one thing to happen on a slot.

use std::collections::HashSet;
use std::task::Waker;

/// Nearly always there is one waiter, so the others live out of line.
#[derive(Default)]
pub(crate) struct Waiters {
    first: Option<Waker>,
    #[expect(clippy::box_collection, reason = "one word in every slot, not three")]
    others: Option<Box<Vec<Waker>>>,
}

impl Waiters {
    #[inline]
    pub(crate) fn add(&mut self, waker: &Waker) {
        match &self.first {
            None => self.first = Some(waker.clone()),
            Some(first) if first.will_wake(waker) => {}
            Some(_) => self.add_other(waker),
        }
    }

    #[cold]
    fn add_other(&mut self, waker: &Waker) {
        let others = self.others.get_or_insert_default();
        if others.len() == others.capacity() {
            // Dropped futures leave their wakers behind. Removing repeats whenever the list would
            // grow bounds it by the number of tasks, at a constant cost for each addition.
            let mut seen = HashSet::new();
            others.retain(|other| seen.insert((other.data(), std::ptr::from_ref(other.vtable()))));
            others.reserve(others.len());
        }
        others.push(waker.clone());
    }

    /// Moves all waiters to `woken`, oldest first.
    #[inline]
    pub(crate) fn wake(&mut self, woken: &mut Vec<Waker>) {
        if let Some(first) = self.first.take() {
            woken.push(first);
            if let Some(others) = &mut self.others {
                woken.append(others);
            }
        }
    }
}

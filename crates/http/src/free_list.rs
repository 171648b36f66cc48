//! Spare boxes that a worker uses again, so that a steady flow of requests allocates nothing
//! and an idle connection owns nothing.

use std::cell::RefCell;
use std::thread::LocalKey;

/// How many spare boxes a list keeps after a burst.
const MAX_SPARES: usize = 256;

/// A box whose buffers grew past this is freed, or a few huge heads would pin memory for good.
pub(crate) const MAX_SPARE_BYTES: usize = 8 * 1024;

pub(crate) struct FreeList<T>(RefCell<Vec<Box<T>>>);

impl<T: Default> FreeList<T> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// A box as it was given back, or a new one.
    #[inline]
    pub(crate) fn take(list: &'static LocalKey<Self>) -> Box<T> {
        list.try_with(|list| list.0.borrow_mut().pop()).ok().flatten().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn give(list: &'static LocalKey<Self>, spare: Box<T>) {
        // While the thread ends the list may be gone, and the box is simply freed.
        let _ = list.try_with(|list| {
            let mut spares = list.0.borrow_mut();
            if spares.len() < MAX_SPARES {
                spares.push(spare);
            }
        });
    }
}

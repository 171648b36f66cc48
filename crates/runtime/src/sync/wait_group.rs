//! Waiting until a number of things are done.

use std::cell::Cell;
use std::rc::Rc;

use super::Notify;

/// Counts work under way, and lets tasks wait until there is none. Clones share the count.
///
/// Work counts for as long as its [`WaitGroupGuard`] lives, so a task that panics or is cancelled
/// cannot leave the waiters hanging.
#[derive(Clone, Debug, Default)]
pub struct WaitGroup(Rc<State>);

#[derive(Debug, Default)]
struct State {
    count: Cell<usize>,
    emptied: Notify,
}

/// One piece of a [`WaitGroup`]'s work, which is done when this is dropped.
#[derive(Debug)]
#[must_use = "the work counts as done at once unless the guard is kept"]
pub struct WaitGroupGuard(Rc<State>);

impl WaitGroup {
    /// A group with no work.
    pub fn new() -> WaitGroup {
        WaitGroup::default()
    }

    /// Counts one more piece of work.
    pub fn add(&self) -> WaitGroupGuard {
        self.0.count.update(|count| count + 1);
        WaitGroupGuard(self.0.clone())
    }

    /// How many guards are alive.
    pub fn count(&self) -> usize {
        self.0.count.get()
    }

    /// Waits until the count is zero, if only for a moment. Dropping the future has no effect.
    pub async fn wait(&self) {
        if self.count() > 0 {
            self.0.emptied.notified().await;
        }
    }
}

impl Drop for WaitGroupGuard {
    fn drop(&mut self) {
        self.0.count.update(|count| count - 1);
        if self.0.count.get() == 0 {
            self.0.emptied.notify_waiters();
        }
    }
}

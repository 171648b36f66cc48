//! Waking tasks without passing a value.

use std::cell::Cell;
use std::future::poll_fn;

use super::WaitQueue;
use crate::budget;

/// Wakes one waiting task, or all of them.
#[derive(Debug, Default)]
pub struct Notify {
    stored: Cell<bool>,
    /// How often all waiters were notified.
    rounds: Cell<u64>,
    /// The note is true for one that was woken alone.
    waiters: WaitQueue<bool>,
}

impl Notify {
    /// Nobody waits, and no notification is stored.
    pub const fn new() -> Notify {
        Notify { stored: Cell::new(false), rounds: Cell::new(0), waiters: WaitQueue::new() }
    }

    /// Waits for a notification. It sees every [`notify_waiters`](Notify::notify_waiters) after this
    /// call, even before it is polled.
    ///
    /// Dropping the future passes a [`notify_one`](Notify::notify_one) that had chosen it on to the
    /// next waiter.
    pub fn notified(&self) -> impl Future<Output = ()> {
        let round = self.rounds.get();
        async move {
            poll_fn(|cx| budget::poll_proceed(cx)).await;
            if round == self.rounds.get() && !self.stored.take() {
                self.waiters.wait(false, |alone| _ = alone.then(|| self.notify_one())).await;
            }
        }
    }

    /// Wakes the oldest waiter. If there is none, the next to come does not wait; such stored
    /// notifications do not add up.
    pub fn notify_one(&self) {
        let woke = self.waiters.wake_first_if(|alone| {
            *alone = true;
            true
        });
        self.stored.set(!woke);
    }

    /// Wakes all present waiters, and stores nothing for later ones.
    pub fn notify_waiters(&self) {
        self.rounds.set(self.rounds.get() + 1);
        self.waiters.wake_all();
    }
}

//! The fair semaphore. The mutex and the channels are made of it.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::wait_queue::{Place, WaitQueue, Waiting};
use crate::budget;

/// Limits how many tasks do something at once.
///
/// Permits go to waiters strictly in order: while the oldest needs more than there are, later ones
/// wait too.
#[derive(Debug)]
pub struct Semaphore {
    available: Cell<usize>,
    /// How many permits each needs. Zero on waking means that it got none.
    waiters: WaitQueue<usize>,
}

/// Permits of a [`Semaphore`], which go back when this is dropped.
#[derive(Debug)]
#[must_use = "the permit goes back at once unless it is kept"]
pub struct SemaphorePermit<'a> {
    semaphore: &'a Semaphore,
    count: usize,
}

/// A permit that keeps its [`Semaphore`] alive, so that it can move into a spawned task.
#[derive(Debug)]
#[must_use = "the permit goes back at once unless it is kept"]
pub struct OwnedSemaphorePermit(Rc<Semaphore>);

impl Semaphore {
    /// A semaphore with this many permits.
    pub const fn new(permits: usize) -> Semaphore {
        Semaphore { available: Cell::new(permits), waiters: WaitQueue::new() }
    }

    /// How many permits are neither held nor promised to a waiter.
    #[inline]
    pub fn available_permits(&self) -> usize {
        self.available.get()
    }

    /// Adds permits, up to `usize::MAX`.
    #[inline]
    pub fn add_permits(&self, count: usize) {
        self.available.set(self.available.get().saturating_add(count));
        if !self.waiters.is_empty() {
            self.hand_out();
        }
    }

    /// Waits for a permit. Dropping the future gives up its place, and loses no permit.
    pub async fn acquire(&self) -> SemaphorePermit<'_> {
        self.acquire_many(1).await
    }

    /// Waits for `count` permits at once. Dropping the future gives up its place, and loses none.
    pub async fn acquire_many(&self, count: usize) -> SemaphorePermit<'_> {
        let mut waiting = Waiting::new(|place| self.leave(place));
        poll_fn(|cx| budget::charge(cx, || self.poll_take(waiting.place(), cx, count))).await;
        SemaphorePermit { semaphore: self, count }
    }

    /// Waits for a permit that borrows nothing. Dropping the future loses no permit.
    pub async fn acquire_owned(self: Rc<Self>) -> OwnedSemaphorePermit {
        self.acquire().await.forget();
        OwnedSemaphorePermit(self)
    }

    /// Takes a permit if one is available and nobody waits.
    pub fn try_acquire(&self) -> Option<SemaphorePermit<'_>> {
        self.try_take(1).then(|| SemaphorePermit { semaphore: self, count: 1 })
    }

    /// Like [`try_acquire`](Semaphore::try_acquire), for a permit that borrows nothing.
    pub fn try_acquire_owned(self: Rc<Self>) -> Option<OwnedSemaphorePermit> {
        self.try_take(1).then(|| OwnedSemaphorePermit(self))
    }

    #[inline]
    pub(super) fn try_take(&self, count: usize) -> bool {
        self.waiters.is_empty() && self.deduct(count)
    }

    /// Ready with false if the waiter was dismissed.
    #[inline]
    pub(super) fn poll_take(
        &self,
        place: &mut Place,
        cx: &Context<'_>,
        count: usize,
    ) -> Poll<bool> {
        if !place.is_taken() && self.try_take(count) {
            return Poll::Ready(true);
        }
        self.waiters.poll(place, cx, || count).map(|given| given == count)
    }

    /// Even a waiter that got nothing may have held up those behind it.
    pub(super) fn leave(&self, place: &mut Place) {
        self.add_permits(self.waiters.leave(place).unwrap_or(0));
    }

    /// Wakes all waiters, and gives them nothing.
    pub(super) fn dismiss_waiters(&self) {
        let dismiss = |count: &mut usize| {
            *count = 0;
            true
        };
        while self.waiters.wake_first_if(dismiss) {}
    }

    #[inline]
    fn deduct(&self, count: usize) -> bool {
        self.available.get().checked_sub(count).map(|left| self.available.set(left)).is_some()
    }

    fn hand_out(&self) {
        while self.waiters.wake_first_if(|&mut count| self.deduct(count)) {}
    }
}

impl SemaphorePermit<'_> {
    /// Keeps the permits for good.
    pub fn forget(mut self) {
        self.count = 0;
    }
}

impl Drop for SemaphorePermit<'_> {
    #[inline]
    fn drop(&mut self) {
        self.semaphore.add_permits(self.count);
    }
}

impl Drop for OwnedSemaphorePermit {
    fn drop(&mut self) {
        self.0.add_permits(1);
    }
}

//! The fairness budget: a task whose sockets or channels are always ready still has to yield.
//!
//! Each time a task is polled it may complete 128 operations. After that they return `Pending` and
//! the task goes to the back of the queue.

use std::cell::Cell;
use std::task::{Context, Poll};

const PER_POLL: u32 = 128;
/// Outside a task, nothing would give a new budget.
const UNLIMITED: u32 = u32::MAX;

thread_local! {
    static REMAINING: Cell<u32> = const { Cell::new(UNLIMITED) };
}

/// Runs `operation` if the task has budget left, and charges it if it completes.
#[inline]
pub fn charge<T>(cx: &Context<'_>, operation: impl FnOnce() -> Poll<T>) -> Poll<T> {
    let remaining = REMAINING.get();
    if remaining == 0 {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    let poll = operation();
    if poll.is_ready() && remaining != UNLIMITED {
        REMAINING.set(remaining - 1);
    }
    poll
}

/// Charges one operation. If the budget is spent, wakes the task and returns `Pending`.
#[inline]
pub fn poll_proceed(cx: &Context<'_>) -> Poll<()> {
    charge(cx, || Poll::Ready(()))
}

#[inline]
pub(crate) fn renew() {
    REMAINING.set(PER_POLL);
}

pub(crate) fn lift() {
    REMAINING.set(UNLIMITED);
}

#[inline]
pub(crate) fn is_left() -> bool {
    REMAINING.get() > 0
}

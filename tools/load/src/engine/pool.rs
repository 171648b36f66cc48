//! Dealing one schedule out to the connections of one thread to one host.
//!
//! Connections with room stand in line. Only the first takes a request, and only it waits on the
//! timer, so the gaps between requests do not depend on how many connections there are.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use corering_runtime::time::{Sleep, sleep_until};

use super::lane::Clock;
use super::schedule::{Next, Schedule, Ticket};

pub(super) struct Pool {
    pub(super) schedule: Schedule,
    clock: Clock,
    /// When requests that are still waiting for a connection are given up.
    closes: u64,
    timer: Sleep,
    line: VecDeque<usize>,
    /// Each slot's waker, and whether it is in line.
    slots: Vec<(Waker, bool)>,
}

impl Pool {
    pub(super) fn new(schedule: Schedule, clock: Clock, closes: u64, slots: usize) -> Self {
        let slots = vec![(Waker::noop().clone(), false); slots];
        Self {
            schedule,
            clock,
            closes,
            timer: sleep_until(clock.instant(0)),
            line: VecDeque::new(),
            slots,
        }
    }

    pub(super) fn register(&mut self, slot: usize, waker: Waker) {
        self.slots[slot].0 = waker;
    }

    pub(super) fn wake_all(&self) {
        self.slots.iter().for_each(|(waker, _)| waker.wake_by_ref());
    }

    /// The next request once it is due and this slot's turn has come, or `None` at the end.
    #[inline]
    pub(super) fn poll_ticket(
        &mut self,
        slot: usize,
        now: u64,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Ticket>> {
        if self.line.front().is_some_and(|&first| first != slot) {
            self.join(slot);
            return Poll::Pending;
        }
        let ticket = match if now < self.closes { self.schedule.take(now) } else { Next::Done } {
            Next::Now(ticket) => Some(ticket),
            Next::Done => None,
            Next::At(due) => {
                self.join(slot);
                self.timer.reset(self.clock.instant(due));
                if Pin::new(&mut self.timer).poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
        };
        self.leave(slot);
        Poll::Ready(ticket)
    }

    fn join(&mut self, slot: usize) {
        if !std::mem::replace(&mut self.slots[slot].1, true) {
            self.line.push_back(slot);
        }
    }

    /// Takes a slot out of the line, if it is in it.
    #[inline]
    pub(super) fn leave(&mut self, slot: usize) {
        if !std::mem::take(&mut self.slots[slot].1) {
            return;
        }
        if self.line.pop_front_if(|first| *first == slot).is_none() {
            self.line.retain(|&other| other != slot);
        } else if let Some(&next) = self.line.front() {
            self.slots[next].0.wake_by_ref();
        }
    }
}

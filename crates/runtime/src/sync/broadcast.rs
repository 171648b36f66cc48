//! A channel within one worker in which every receiver gets every value.
//!
//! Sending never waits. A receiver that falls more than the capacity behind loses the oldest values,
//! and is told how many.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_core::Stream;

pub use super::errors::SendError;
use super::{Place, WaitQueue};
use crate::budget;

#[derive(Debug)]
struct State<T> {
    /// Each value, with how many receivers have yet to get it.
    queue: RefCell<VecDeque<(T, Cell<usize>)>>,
    capacity: usize,
    /// The number of the value at the front.
    oldest: Cell<u64>,
    waiters: WaitQueue,
    senders: Cell<usize>,
    receivers: Cell<usize>,
}

impl<T> State<T> {
    fn pop_if(&self, is_due: impl FnOnce(usize) -> bool) -> Option<T> {
        let (value, _) =
            self.queue.borrow_mut().pop_front_if(|(_, unread)| is_due(unread.get()))?;
        self.oldest.update(|number| number + 1);
        Some(value)
    }
}

/// Sends to all receivers. Clones send into the same channel, which ends when all are dropped.
#[derive(Debug)]
pub struct Sender<T>(Rc<State<T>>);

/// Gets each value sent after it was made. It is also a [`Stream`], which ends with the channel.
#[derive(Debug)]
pub struct Receiver<T> {
    state: Rc<State<T>>,
    next: u64,
    place: Place,
}

/// Why a receiver got no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecvError {
    /// It has had all values, and no sender is left.
    Closed,
    /// It missed this many values. The next call gets the oldest that is left.
    Lagged(u64),
}

/// Makes a channel that keeps up to `capacity` values for its slowest receiver.
///
/// # Panics
/// If `capacity` is zero.
#[track_caller]
pub fn channel<T: Clone>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    assert!(capacity > 0, "a channel's capacity must be at least 1");
    let sender = Sender(Rc::new(State {
        queue: RefCell::default(),
        capacity,
        oldest: Cell::new(0),
        waiters: WaitQueue::new(),
        senders: Cell::new(1),
        receivers: Cell::new(0),
    }));
    let receiver = sender.subscribe();
    (sender, receiver)
}

impl<T> Sender<T> {
    /// Sends `value`, and returns how many receivers there are.
    ///
    /// # Errors
    /// Gives the value back if there is none.
    pub fn send(&self, value: T) -> Result<usize, SendError<T>> {
        let (state, receivers) = (&*self.0, self.receiver_count());
        if receivers == 0 {
            return Err(SendError(value));
        }
        let is_full = state.queue.borrow().len() == state.capacity;
        let _overwritten = state.pop_if(|_| is_full);
        state.queue.borrow_mut().push_back((value, Cell::new(receivers)));
        state.waiters.wake_all();
        Ok(receivers)
    }

    /// Makes a receiver of the values sent from now on.
    pub fn subscribe(&self) -> Receiver<T> {
        let state = self.0.clone();
        state.receivers.update(|count| count + 1);
        let next = state.oldest.get() + state.queue.borrow().len() as u64;
        Receiver { state, next, place: Place::default() }
    }

    /// How many receivers there are.
    pub fn receiver_count(&self) -> usize {
        self.0.receivers.get()
    }
}

impl<T: Clone> Receiver<T> {
    /// Waits for the next value. Dropping the future loses none.
    ///
    /// # Errors
    /// If the channel has ended, or this receiver has missed values.
    pub async fn recv(&mut self) -> Result<T, RecvError> {
        poll_fn(|cx| budget::charge(cx, || self.poll_recv(cx))).await
    }

    fn poll_recv(&mut self, cx: &Context<'_>) -> Poll<Result<T, RecvError>> {
        let state = &*self.state;
        state.waiters.leave(&mut self.place);
        let Some(index) = self.next.checked_sub(state.oldest.get()) else {
            let missed = state.oldest.get() - std::mem::replace(&mut self.next, state.oldest.get());
            return Poll::Ready(Err(RecvError::Lagged(missed)));
        };
        // The last receiver to come takes the value itself.
        let value = state.pop_if(|unread| index == 0 && unread == 1).or_else(|| {
            let queue = state.queue.borrow();
            let (value, unread) = queue.get(index as usize)?;
            let value = value.clone();
            unread.update(|count| count - 1);
            Some(value)
        });
        match value {
            Some(value) => {
                self.next += 1;
                Poll::Ready(Ok(value))
            }
            None if state.senders.get() == 0 => Poll::Ready(Err(RecvError::Closed)),
            None => {
                let _ = state.waiters.poll(&mut self.place, cx, || ());
                Poll::Pending
            }
        }
    }
}

impl<T: Clone> Stream for Receiver<T> {
    type Item = Result<T, RecvError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        budget::charge(cx, || self.poll_recv(cx))
            .map(|item| Some(item).filter(|item| !matches!(item, Err(RecvError::Closed))))
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        self.0.senders.update(|count| count + 1);
        Sender(self.0.clone())
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.senders.update(|count| count - 1);
        if self.0.senders.get() == 0 {
            self.0.waiters.wake_all();
        }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        let state = &*self.state;
        state.waiters.leave(&mut self.place);
        state.receivers.update(|count| count - 1);
        let read = self.next.saturating_sub(state.oldest.get()) as usize;
        for (_, unread) in state.queue.borrow().range(read..) {
            unread.update(|count| count - 1);
        }
        while state.pop_if(|unread| unread == 0).is_some() {}
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RecvError::Closed => formatter.write_str("the channel has no sender left"),
            RecvError::Lagged(count) => {
                write!(formatter, "the receiver fell behind and missed {count} values")
            }
        }
    }
}

impl std::error::Error for RecvError {}

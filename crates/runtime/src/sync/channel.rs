//! Queues with any number of senders and receivers. Each value goes to one receiver.
//!
//! A channel is a queue between two semaphores: one counts the values and the other the free places.
//! A woken task holds only a permit, never a value, so dropping its wait cannot lose or reorder any.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};
use std::{fmt, thread};

use futures_core::Stream;

pub use super::errors::{SendError, TryRecvError, TrySendError};
use super::wait_queue::{Place, WaitQueue, Waiting};
use super::{Local, Reach, Semaphore, Shared};
use crate::budget;
use crate::worker::Worker;

/// An emptied queue gives back room beyond this many values, so that one burst does not cost for good.
const KEPT_CAPACITY: usize = 4096;

struct State<T> {
    queue: RefCell<VecDeque<T>>,
    values: Semaphore,
    room: Semaphore,
    /// Receivers polled as streams. Nothing tells when such a wait is given up, so they are promised
    /// no value.
    streams: WaitQueue,
    senders: Cell<usize>,
    receivers: Cell<usize>,
}

impl<T> State<T> {
    /// The caller has a permit for room.
    #[inline]
    fn push(&self, value: T) {
        self.queue.borrow_mut().push_back(value);
        self.values.add_permits(1);
        self.offer_to_streams();
    }

    #[inline]
    fn offer_to_streams(&self) {
        if !self.streams.is_empty() && self.values.available_permits() > 0 {
            self.streams.wake_all();
        }
    }

    /// The caller has a permit for a value.
    #[inline]
    fn pop(&self) -> Option<T> {
        let mut queue = self.queue.borrow_mut();
        let value = queue.pop_front();
        if queue.is_empty() {
            queue.shrink_to(KEPT_CAPACITY);
        }
        drop(queue);
        self.room.add_permits(1);
        self.wake_if_ended();
        value
    }

    #[inline]
    fn has_ended(&self) -> bool {
        self.senders.get() == 0 && self.queue.borrow().is_empty()
    }

    #[inline]
    fn wake_if_ended(&self) {
        if self.has_ended() {
            self.values.dismiss_waiters();
            self.streams.wake_all();
        }
    }

    #[inline]
    fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        if self.receivers.get() == 0 {
            return Err(TrySendError::Closed(value));
        }
        if !self.room.try_take(1) {
            return Err(TrySendError::Full(value));
        }
        self.push(value);
        Ok(())
    }

    /// Leaves `value` where it is if there is no receiver.
    #[inline]
    fn poll_send(&self, place: &mut Place, cx: &Context<'_>, value: &mut Option<T>) -> Poll<()> {
        if self.receivers.get() > 0
            && ready!(self.room.poll_take(place, cx, 1))
            && let Some(value) = value.take()
        {
            self.push(value);
        }
        Poll::Ready(())
    }

    #[inline]
    fn try_recv(&self) -> Result<T, TryRecvError> {
        match self.values.try_take(1).then(|| self.pop()).flatten() {
            Some(value) => Ok(value),
            None if self.has_ended() => Err(TryRecvError::Closed),
            None => Err(TryRecvError::Empty),
        }
    }

    #[inline]
    fn poll_recv(&self, place: &mut Place, cx: &Context<'_>) -> Poll<Option<T>> {
        if self.has_ended() {
            return Poll::Ready(None);
        }
        self.values.poll_take(place, cx, 1).map(|given| given.then(|| self.pop()).flatten())
    }

    fn poll_next(&self, place: &mut Place, cx: &Context<'_>) -> Poll<Option<T>> {
        self.streams.leave(place);
        match self.try_recv() {
            Err(TryRecvError::Empty) => self.streams.poll(place, cx, || ()).map(|()| None),
            outcome => Poll::Ready(outcome.ok()),
        }
    }
}

/// Sends into a channel. Clones send into the same one, which ends when all are dropped.
pub struct Sender<T, R: Reach = Local>(R::Pointer<State<T>>);

/// Receives from a channel. Clones share its values; when all are dropped, so are the queued values.
///
/// It is also a [`Stream`], which gets the values that no [`recv`](Receiver::recv) is waiting for.
pub struct Receiver<T, R: Reach = Local> {
    state: R::Pointer<State<T>>,
    as_stream: Place,
}

/// Makes a channel within the calling worker, whose senders wait while `capacity` values are queued.
///
/// # Panics
/// If `capacity` is zero.
#[track_caller]
pub fn bounded<T>(capacity: usize) -> (Sender<T>, Receiver<T>) {
    pair(capacity)
}

/// Makes a channel within the calling worker that is never full. [`Sender::try_send`] sends into it
/// without an `await`.
pub fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    pair(usize::MAX)
}

/// Makes a [`bounded`] channel whose ends can go to any worker or plain thread.
///
/// # Panics
/// If `capacity` is zero.
#[track_caller]
pub fn shared<T: Send>(capacity: usize) -> (Sender<T, Shared>, Receiver<T, Shared>) {
    pair(capacity)
}

#[track_caller]
fn pair<T, R: Reach>(capacity: usize) -> (Sender<T, R>, Receiver<T, R>) {
    assert!(capacity > 0, "a channel's capacity must be at least 1");
    let state = R::share(State {
        queue: RefCell::default(),
        values: Semaphore::new(0),
        room: Semaphore::new(capacity),
        streams: WaitQueue::new(),
        senders: Cell::new(1),
        receivers: Cell::new(1),
    });
    (Sender(state.clone()), Receiver { state, as_stream: Place::default() })
}

impl<T, R: Reach> Sender<T, R> {
    /// Waits for room, and queues `value`. Dropping the future drops the value unsent.
    ///
    /// # Errors
    /// Gives the value back if no receiver is left.
    #[inline]
    pub fn send(&self, value: T) -> impl Future<Output = Result<(), SendError<T>>> {
        let mut value = Some(value);
        let mut waiting = Waiting::new(|place| R::with(&self.0, |state| state.room.leave(place)));
        poll_fn(move |cx| {
            ready!(budget::charge(cx, || {
                R::with(&self.0, |state| state.poll_send(waiting.place(), cx, &mut value))
            }));
            Poll::Ready(value.take().map_or(Ok(()), |value| Err(SendError(value))))
        })
    }

    /// Queues `value` if that needs no wait.
    ///
    /// # Errors
    /// Gives the value back if the channel is full, or no receiver is left.
    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        R::with(&self.0, |state| state.try_send(value))
    }

    /// Whether no receiver is left.
    pub fn is_closed(&self) -> bool {
        R::with(&self.0, |state| state.receivers.get() == 0)
    }
}

impl<T, R: Reach> Receiver<T, R> {
    /// Waits for a value. Returns `None` once the queue is empty and no sender is left. Dropping the
    /// future loses no value.
    #[inline]
    pub fn recv(&self) -> impl Future<Output = Option<T>> {
        let mut waiting = Waiting::new(|place| {
            R::with(&self.state, |state| {
                state.values.leave(place);
                state.offer_to_streams();
            });
        });
        poll_fn(move |cx| {
            budget::charge(cx, || {
                R::with(&self.state, |state| state.poll_recv(waiting.place(), cx))
            })
        })
    }

    /// Takes a value if that needs no wait.
    ///
    /// # Errors
    /// If there is none for now, or for good.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        R::with(&self.state, State::try_recv)
    }

    /// How many values are queued.
    pub fn len(&self) -> usize {
        R::with(&self.state, |state| state.queue.borrow().len())
    }

    /// Whether no value is queued.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<T> Sender<T, Shared> {
    /// [`send`](Sender::send) for a plain thread, which it blocks.
    ///
    /// # Errors
    /// Gives the value back if no receiver is left.
    ///
    /// # Panics
    /// On a worker.
    #[track_caller]
    pub fn blocking_send(&self, value: T) -> Result<(), SendError<T>> {
        block_thread_on(self.send(value))
    }
}

impl<T> Receiver<T, Shared> {
    /// [`recv`](Receiver::recv) for a plain thread, which it blocks.
    ///
    /// # Panics
    /// On a worker.
    #[track_caller]
    pub fn blocking_recv(&self) -> Option<T> {
        block_thread_on(self.recv())
    }
}

/// Parks the calling thread until `future` ends. Panics on a worker.
#[doc(hidden)]
#[track_caller]
pub fn block_thread_on<F: Future>(future: F) -> F::Output {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    assert!(Worker::try_with(|_| ()).is_none(), "this would block a worker; await send or recv");
    let mut future = pin!(future);
    // Most calls do not wait, and so need no waker.
    if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return output;
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

impl<T, R: Reach> Stream for Receiver<T, R> {
    type Item = T;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Receiver { state, as_stream } = self.get_mut();
        budget::charge(cx, || R::with(state, |state| state.poll_next(as_stream, cx)))
    }
}

impl<T, R: Reach> Clone for Sender<T, R> {
    fn clone(&self) -> Self {
        R::with(&self.0, |state| state.senders.update(|count| count + 1));
        Sender(self.0.clone())
    }
}

impl<T, R: Reach> Clone for Receiver<T, R> {
    fn clone(&self) -> Self {
        R::with(&self.state, |state| state.receivers.update(|count| count + 1));
        Receiver { state: self.state.clone(), as_stream: Place::default() }
    }
}

impl<T, R: Reach> Drop for Sender<T, R> {
    fn drop(&mut self) {
        R::with(&self.0, |state| {
            state.senders.update(|count| count - 1);
            state.wake_if_ended();
        });
    }
}

impl<T, R: Reach> Drop for Receiver<T, R> {
    fn drop(&mut self) {
        let unreceived = R::with(&self.state, |state| {
            state.streams.leave(&mut self.as_stream);
            state.receivers.update(|count| count - 1);
            (state.receivers.get() == 0).then(|| {
                state.room.dismiss_waiters();
                state.queue.take()
            })
        });
        drop(unreceived);
    }
}

impl<T, R: Reach> fmt::Debug for Sender<T, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sender").field("is_closed", &self.is_closed()).finish()
    }
}

impl<T, R: Reach> fmt::Debug for Receiver<T, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Receiver").field("len", &self.len()).finish()
    }
}

//! A channel for one value.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::{fmt, io};

use super::{Local, Reach, Shared};
use crate::budget;

struct State<T> {
    value: Cell<Option<T>>,
    /// Whether either end is gone.
    closed: Cell<bool>,
    receiver: Cell<Option<Waker>>,
}

/// Sends the value.
pub struct Sender<T, R: Reach = Local>(R::Pointer<State<T>>);

/// Awaits the value. Await `&mut receiver` to give up a wait and try again later; dropping the
/// receiver itself drops the value.
#[must_use = "a receiver does nothing unless awaited"]
pub struct Receiver<T, R: Reach = Local>(R::Pointer<State<T>>);

/// The sender was dropped without sending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecvError;

/// Makes a channel within the calling worker.
#[inline]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    pair()
}

/// Makes a channel whose ends can go to any worker or thread.
pub fn shared<T: Send>() -> (Sender<T, Shared>, Receiver<T, Shared>) {
    pair()
}

#[inline]
fn pair<T, R: Reach>() -> (Sender<T, R>, Receiver<T, R>) {
    let state = R::share(State {
        value: Cell::new(None),
        closed: Cell::new(false),
        receiver: Cell::new(None),
    });
    (Sender(state.clone()), Receiver(state))
}

impl<T, R: Reach> Sender<T, R> {
    /// Sends the value.
    ///
    /// # Errors
    /// Gives it back if the receiver is gone.
    #[inline]
    pub fn send(self, value: T) -> Result<(), T> {
        R::with(&self.0, |state| {
            if state.closed.get() {
                return Err(value);
            }
            state.value.set(Some(value));
            Ok(())
        })
    }

    /// Whether the receiver is gone.
    pub fn is_closed(&self) -> bool {
        R::with(&self.0, |state| state.closed.get())
    }
}

impl<T, R: Reach> Drop for Sender<T, R> {
    #[inline]
    fn drop(&mut self) {
        let receiver = R::with(&self.0, |state| {
            state.closed.set(true);
            state.receiver.take()
        });
        if let Some(receiver) = receiver {
            receiver.wake();
        }
    }
}

impl<T, R: Reach> Receiver<T, R> {
    /// Takes the value if it has been sent.
    pub fn try_recv(&mut self) -> Option<T> {
        R::with(&self.0, |state| state.value.take())
    }
}

impl<T, R: Reach> Future for Receiver<T, R> {
    type Output = Result<T, RecvError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        budget::charge(cx, || {
            R::with(&self.0, |state| match state.value.take() {
                Some(value) => Poll::Ready(Ok(value)),
                None if state.closed.get() => Poll::Ready(Err(RecvError)),
                None => {
                    state.receiver.set(Some(cx.waker().clone()));
                    Poll::Pending
                }
            })
        })
    }
}

impl<T, R: Reach> Drop for Receiver<T, R> {
    #[inline]
    fn drop(&mut self) {
        drop(R::with(&self.0, |state| {
            state.closed.set(true);
            (state.receiver.take(), state.value.take())
        }));
    }
}

impl<T, R: Reach> fmt::Debug for Sender<T, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl<T, R: Reach> fmt::Debug for Receiver<T, R> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Receiver").finish_non_exhaustive()
    }
}

impl fmt::Display for RecvError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the sender was dropped without sending")
    }
}

impl std::error::Error for RecvError {}

impl From<RecvError> for io::Error {
    fn from(error: RecvError) -> io::Error {
        io::Error::other(error)
    }
}

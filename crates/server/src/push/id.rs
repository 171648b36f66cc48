//! The name by which any thread reaches one connection.

use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, io, mem};

use corering_runtime::budget;
use corering_runtime::internal::block_thread_on;

use super::Message;
use super::inbox::{Errand, Inbox, without_waiting};

/// It starts at random, so that an id from an earlier run of the program finds nothing.
static NEXT_SERIAL: LazyLock<AtomicU64> =
    LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(())));

/// Names one [`Connection`](super::Connection), for any worker or thread of this process to send to
/// or close. It is never reused, so an id that outlives its connection reaches no other.
///
/// It prints and parses as 16 hexadecimal digits. It can be guessed, so it is no password.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ConnectionId(u64);

impl ConnectionId {
    /// A serial number of 48 bits, which lasts nine years at a million connections a second, and the
    /// place of the worker's inbox.
    pub(super) fn next(inbox: &Inbox) -> ConnectionId {
        ConnectionId(NEXT_SERIAL.fetch_add(1, Ordering::Relaxed) << 16 | u64::from(inbox.place))
    }

    /// Has the connection's worker send one frame. It waits while that worker is behind, but never
    /// for the peer: one that lets its backlog fill up is disconnected. Messages from one task or
    /// thread keep their order. Dropping the future sends nothing.
    ///
    /// # Errors
    /// `NotConnected` if the connection has ended.
    pub async fn send(self, message: impl Into<Message>) -> io::Result<()> {
        let mut message = message.into();
        poll_fn(|cx| budget::charge(cx, || self.poll_send(cx, &mut message))).await
    }

    /// Like [`send`](ConnectionId::send), but fails with `WouldBlock` where that would wait.
    pub fn try_send(self, message: impl Into<Message>) -> io::Result<()> {
        without_waiting(|cx| self.poll_send(cx, &mut message.into()))?
    }

    /// Like [`send`](ConnectionId::send), for a plain thread.
    ///
    /// # Panics
    /// On a worker.
    #[track_caller]
    pub fn blocking_send(self, message: impl Into<Message>) -> io::Result<()> {
        block_thread_on(self.send(message))
    }

    fn poll_send(self, cx: &Context<'_>, message: &mut Message) -> Poll<io::Result<()>> {
        let inbox =
            Inbox::at(self.0 as u16).filter(|inbox| inbox.is_open(self)).ok_or_else(ended)?;
        ready!(inbox.poll_room(cx));
        inbox.push(Errand::Send(self), mem::take(message)).into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(()))
    }

    /// Has the connection closed, after what was sent to it before. Returns false if it has ended, or
    /// was already closed in this way.
    pub fn close(self) -> bool {
        let Some(inbox) = Inbox::at(self.0 as u16).filter(|inbox| inbox.dismiss(self)) else {
            return false;
        };
        inbox.push(Errand::Close(self), Message::default()).into_iter().for_each(Waker::wake);
        true
    }
}

pub(super) fn ended() -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, "the connection has ended")
}

impl fmt::Display for ConnectionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl fmt::Debug for ConnectionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "ConnectionId({self})")
    }
}

impl FromStr for ConnectionId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<ConnectionId, ParseIntError> {
        u64::from_str_radix(text, 16).map(ConnectionId)
    }
}

//! The user's handles to a WebSocket.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::ops::Deref;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::{fmt, io};

use corering_server::{ConnectionId, Topic};
use futures_core::Stream;

use super::session::{Reception, Session};
use super::{Close, Error, Message};

/// An open WebSocket. It has all the methods of its [`Sender`] too.
///
/// It is closed with code 1000 when it is dropped or, after a [`split`](Self::split), when all its
/// parts are.
#[derive(Debug)]
pub struct WebSocket(Receiver);

/// The sending half of a [`WebSocket`]. Clones stay on this worker; others use its [id](Self::id).
#[derive(Clone)]
pub struct Sender(pub(super) Rc<Session>);

/// The receiving half of a [`WebSocket`], which is also a `Stream` of its messages. Once it is
/// dropped, messages that arrive are discarded.
#[derive(Debug)]
pub struct Receiver(Sender);

impl WebSocket {
    pub(super) fn new(session: &Rc<Session>) -> Self {
        Self(Receiver(Sender(Rc::clone(session))))
    }

    /// As [`Receiver::recv`]. Dropping the future loses nothing.
    #[inline]
    pub fn recv(&mut self) -> impl Future<Output = Result<Option<Message>, Error>> {
        self.0.recv()
    }

    /// Makes halves that different tasks can own.
    pub fn split(self) -> (Receiver, Sender) {
        let sender = Sender::clone(&self);
        (self.0, sender)
    }
}

impl Deref for WebSocket {
    type Target = Sender;

    #[inline]
    fn deref(&self) -> &Sender {
        &self.0.0
    }
}

impl Receiver {
    /// The next message, or `None` once either side has closed the WebSocket.
    /// Dropping the future loses nothing, also in the middle of a message.
    ///
    /// # Errors
    /// [`Error::Violation`] or [`Error::Lost`], once, after the messages that came before it.
    #[inline]
    pub fn recv(&mut self) -> impl Future<Output = Result<Option<Message>, Error>> {
        poll_fn(move |cx| self.0.0.poll_recv(cx))
    }
}

impl Stream for Receiver {
    type Item = Result<Message, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.0.poll_recv(cx).map(Result::transpose)
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        let mut state = self.0.0.state();
        (state.reception, state.waiting) = (Reception::Discarding, None);
        state.keeper.wake_by_ref();
    }
}

impl Sender {
    /// Waits for room in the outbox, and queues one message: text from a string, and binary from
    /// bytes. All that one turn queues leaves in one send. Dropping the future queues nothing.
    ///
    /// # Errors
    /// [`Error::Closed`] or [`Error::Lost`].
    #[inline]
    pub fn send(&self, message: impl Into<Message>) -> impl Future<Output = Result<(), Error>> {
        let message = message.into();
        // An async block would hold the message twice, in every idle connection.
        Sending {
            queueing: self.0.connection.send_with(move |writer| {
                self.0.terms.queue_message(&message, writer).map(|()| message.payload().len())
            }),
        }
    }

    /// The name by which any worker or thread can send to it, or close it with code 1000.
    pub fn id(&self) -> ConnectionId {
        self.0.connection.id()
    }

    /// Joins a room: what is published to `topic` is sent to the peer from now on. Returns false if
    /// it was subscribed already, or is closed.
    pub fn subscribe(&self, topic: &Topic) -> bool {
        self.0.connection.subscribe(topic)
    }

    /// Leaves a room, as a close does too. Returns false if it was not subscribed.
    pub fn unsubscribe(&self, topic: &Topic) -> bool {
        self.0.connection.unsubscribe(topic)
    }

    /// The subprotocol that the handshake chose.
    pub fn protocol(&self) -> Option<&str> {
        self.0.terms.protocol.as_deref()
    }

    /// The address at the other end of the connection; `None` on a Unix socket.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.0.connection.peer_addr()
    }

    /// Sends a close frame after what is queued, unless it is closed already. Further sends fail,
    /// and no more messages are received. `reason` is cut to 123 bytes.
    ///
    /// # Panics
    /// Unless `code` may be sent: 1000 to 1003, 1007 to 1014, or 3000 to 4999. To pass on another
    /// socket's [`Close`], 1005 and 1006 are taken too, and send a frame without a code.
    #[track_caller]
    pub fn close(&self, code: u16, reason: &str) {
        let is_valid = Close::is_sendable(code) || matches!(code, Close::NO_CODE | Close::LOST);
        assert!(is_valid, "{code} is no close code; an application's own are 4000 to 4999");
        self.0.close(&mut self.0.state(), Close::new(code, reason));
    }

    /// Whether either side has closed it, or it was lost.
    pub fn is_closed(&self) -> bool {
        self.0.connection.is_closed()
    }

    /// Waits until it [is closed](Self::is_closed), and tells how. A close frame is seen only when
    /// the messages before it have been received or discarded. Dropping the future has no effect.
    pub async fn closed(&self) -> Close {
        self.0.connection.closed().await;
        self.ending().expect("the state follows the connection")
    }

    pub(super) fn ending(&self) -> Option<Close> {
        self.0.state().close().cloned()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        // The other is the keeper's.
        if Rc::strong_count(&self.0) == 2 {
            self.0.state().keeper.wake_by_ref();
        }
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.id()).finish()
    }
}

pin_project_lite::pin_project! {
    struct Sending<F> {
        #[pin]
        queueing: F,
    }
}

impl<F: Future<Output = io::Result<()>>> Future for Sending<F> {
    type Output = Result<(), Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().queueing.poll(cx).map_err(|error| match error.kind() {
            io::ErrorKind::NotConnected => Error::Closed,
            _ => Error::Lost(error),
        })
    }
}

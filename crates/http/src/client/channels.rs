//! The HTTP/2 connections to one origin, which its requests share.

use std::cell::{Cell, RefCell};
use std::io;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use corering_net::{ReadHalf, WriteHalf};
use corering_runtime::sync::Mutex;
use corering_runtime::time::{after, now, recent, timeout, timeout_at};
use corering_runtime::{spawn, worker_count};
use h2::client::{Connection, SendRequest};

use super::dial::Dial;
use super::error::timed_out;
use super::target::Target;
use super::{Limits, Shared};
use crate::http2::{Wire, client_settings, to_io_error};

/// When a [`Client`](super::Client) speaks HTTP/2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Http2 {
    /// For `https://`, if the server chooses it by ALPN.
    #[default]
    Negotiate,
    /// Also for `http://`, without asking. A server that has only HTTP/1 cannot answer that.
    PriorKnowledge,
    /// Never.
    Never,
}

type List = RefCell<Vec<Rc<Channel>>>;

pub(super) struct Channels {
    dial: Dial,
    open: Rc<List>,
    /// One connects at a time, because its connection will probably do for all who wait.
    opening: Mutex<()>,
    is_declined: Cell<bool>,
}

/// One connection.
pub(super) struct Channel {
    pub(super) sender: RefCell<SendRequest<Bytes>>,
    pub(super) writer: WriteHalf,
    requests: Cell<usize>,
    last_use: Cell<Instant>,
    retires: Cell<Instant>,
}

/// A request's place on a connection.
pub(super) struct Seat(pub(super) Rc<Channel>);

pub(super) enum Found {
    Open(Seat),
    New(Seat),
    /// The server wants HTTP/1. This is the connection on which it said so, if that was just now.
    Declined(Option<(ReadHalf, WriteHalf)>),
}

impl Channels {
    /// `None` if HTTP/2 is not to be tried there.
    pub(super) fn new(client: &Shared, target: &Target) -> io::Result<Option<Self>> {
        if client.http2 == Http2::Never || (client.http2 == Http2::Negotiate && !target.is_tls()) {
            return Ok(None);
        }
        Ok(Some(Self {
            dial: Dial::new(client, target, &["h2", "http/1.1"])?.tunnelled(),
            open: Rc::default(),
            opening: Mutex::new(()),
            is_declined: Cell::new(false),
        }))
    }

    #[inline]
    pub(super) fn is_declined(&self) -> bool {
        self.is_declined.get()
    }

    pub(super) async fn find(&self, limits: &Limits) -> io::Result<Found> {
        if let Some(seat) = self.with_room(limits) {
            return Ok(Found::Open(seat));
        }
        let limit = limits.connect_timeout;
        let _turn = (timeout(limit, self.opening.lock()).await)
            .map_err(|_| timed_out(format!("connecting took over {limit:?}")))?;
        if self.is_declined() {
            return Ok(Found::Declined(None));
        } else if let Some(seat) = self.with_room(limits) {
            return Ok(Found::Open(seat));
        }
        let (reader, writer) = Box::pin(self.dial.open()).await?;
        if writer.tls().is_some_and(|tls| tls.alpn.as_deref() != Some(b"h2")) {
            self.is_declined.set(true);
            return Ok(Found::Declined(Some((reader, writer))));
        }
        // This only queues the preface, and does not wait for the server.
        let greeting = client_settings(limits.head.bytes).handshake(Wire(reader, writer.clone()));
        let (sender, connection) = Box::pin(greeting).await.map_err(to_io_error)?;
        let channel = Rc::new(Channel {
            sender: sender.into(),
            writer,
            requests: 0.into(),
            last_use: now().into(),
            retires: after(now(), limits.pool.max_lifetime).into(),
        });
        let (own, list) = (Rc::downgrade(&channel), Rc::downgrade(&self.open));
        spawn(drive(connection, own, list, limits.pool.idle_timeout));
        self.open.borrow_mut().push(Rc::clone(&channel));
        Ok(Found::New(Seat::on(&channel)))
    }

    /// A connection that is below the server's limit of streams or, if no more may be opened, the
    /// least busy one. A request then waits there for a stream.
    fn with_room(&self, limits: &Limits) -> Option<Seat> {
        let open = &mut *self.open.borrow_mut();
        open.retain(|channel| recent() < channel.retires.get());
        let has_room = |channel: &&Rc<Channel>| {
            channel.requests.get() < channel.sender.borrow().current_max_send_streams()
        };
        let is_full = open.len() >= (limits.pool.size / worker_count()).max(1);
        let least_busy = || open.iter().filter(|_| is_full).min_by_key(|it| it.requests.get());
        open.iter().find(has_room).or_else(least_busy).map(Seat::on)
    }
}

impl Seat {
    fn on(channel: &Rc<Channel>) -> Self {
        channel.requests.update(|count| count + 1);
        Self(Rc::clone(channel))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.requests.update(|count| count - 1);
        self.0.last_use.set(recent());
    }
}

impl Channel {
    /// Gives it no more requests. It closes after those that it has.
    pub(super) fn retire(&self) {
        self.retires.set(recent());
    }
}

/// Moves a connection's frames until it ends, or has had no request for `idle_timeout`.
async fn drive(
    connection: Connection<Wire<ReadHalf>>,
    channel: Weak<Channel>,
    list: Weak<List>,
    idle_timeout: Duration,
) {
    let (mut connection, mut since) = (pin!(connection), now());
    // Its requests hear of a failure themselves.
    while timeout_at(after(since, idle_timeout), &mut connection).await.is_err() {
        let Some(channel) = channel.upgrade() else { return };
        if channel.requests.get() > 0 {
            // Looking again sooner would only spin, if the timeout is very short.
            since = after(now(), Duration::from_millis(10));
        } else if std::mem::replace(&mut since, channel.last_use.get()) >= since {
            break;
        }
    }
    if let Some(list) = list.upgrade() {
        list.borrow_mut().retain(|other| Rc::as_ptr(other) != channel.as_ptr());
    }
}

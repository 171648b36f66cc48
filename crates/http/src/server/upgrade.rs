//! Handing a connection over to another protocol, after a 101.
//!
//! The successor travels as the response's body, so other responses pay nothing for it and a
//! middleware that replaces the response also calls the upgrade off.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use corering_net::{ReadHalf, WriteHalf};

use super::connection::Connection;

/// Takes the halves, with the bytes that came after the request, and serves the new protocol.
pub(crate) type Successor = Box<dyn FnOnce((ReadHalf, WriteHalf)) -> Switched>;

pub(crate) type Switched = Pin<Box<dyn Future<Output = ()>>>;

/// A 101 that has `successor` take the connection.
#[cfg(feature = "websocket")]
pub(crate) fn response(
    successor: impl FnOnce((ReadHalf, WriteHalf)) -> Switched + 'static,
) -> crate::Response {
    use crate::body::{Kind, Source};

    struct Carrier(Option<Successor>);

    impl Source for Carrier {
        fn poll_chunk(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<crate::Result<crate::Bytes>>> {
            Poll::Ready(None)
        }

        fn take_successor(mut self: Pin<&mut Self>) -> Option<Successor> {
            self.0.take()
        }
    }

    let source = Box::pin(Carrier(Some(Box::new(successor))));
    let body = crate::Body(Kind::Streamed { source, length: Some(0) });
    crate::Response::new(body).with_status(http::StatusCode::SWITCHING_PROTOCOLS)
}

/// Serves HTTP and then, in its place, whatever an upgrade has switched to.
pub(super) enum Upgradable<'a> {
    Http(Connection<'a>),
    Switched(Switched),
}

impl Future for Upgradable<'_> {
    type Output = io::Result<()>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            match &mut *self {
                Self::Http(connection) => match ready!(Pin::new(connection).poll(cx))? {
                    Some(switched) => *self = Self::Switched(switched),
                    None => return Poll::Ready(Ok(())),
                },
                Self::Switched(switched) => return switched.as_mut().poll(cx).map(Ok),
            }
        }
    }
}

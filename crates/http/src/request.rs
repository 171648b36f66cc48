//! What a handler is given. Its buffers come from the worker's free list and go back there.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::rc::Rc;
use std::str::FromStr;
use std::thread::LocalKey;

use bytes::Bytes;
use http::{Method, StatusCode, Version};

use crate::free_list::{FreeList, Recycle, Recycled};
use crate::params::Params;
use crate::proto::RequestHead;
use crate::proto::words::path_length;
use crate::server::Link;
use crate::{Body, Error, Headers, Result};

thread_local! {
    static SPARE_PARTS: FreeList<Parts> = const { FreeList::new(Vec::new()) };
}

/// A request whose head has arrived. Its body is read when the handler asks for it.
///
/// A request may be moved to another task and outlive its reply. It keeps its connection's
/// descriptor in use for that long.
pub struct Request {
    pub(crate) parts: Recycled<Parts>,
    link: Rc<Link>,
}

#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) head: RequestHead,
    pub(crate) params: Params,
    /// The body, if the request has one and it has not been taken.
    pub(crate) body: Cell<Option<Body>>,
    is_body_taken: Cell<bool>,
}

impl Parts {
    /// The target without its query.
    #[inline]
    pub(crate) fn path(head: &RequestHead) -> &str {
        &head.target[..path_length(head.target.as_bytes())]
    }
}

impl Recycle for Parts {
    #[inline]
    fn free_list() -> &'static LocalKey<FreeList<Self>> {
        &SPARE_PARTS
    }

    #[inline]
    fn reset(&mut self) -> usize {
        if self.body.get_mut().is_some() {
            self.body.set(None);
        }
        self.is_body_taken.set(false);
        self.params.clear();
        // The target is part of the head, so this bounds it too.
        self.head.headers.capacity_bytes()
    }
}

impl Request {
    /// A request on `link` whose head is still to be filled in.
    #[inline]
    pub(crate) fn blank(link: &Rc<Link>) -> Self {
        Self { parts: Recycled::default(), link: Rc::clone(link) }
    }

    /// The method. A `GET` route is also called for `HEAD`.
    pub fn method(&self) -> &Method {
        &self.parts.head.method
    }

    /// The path as the client sent it, still percent-encoded, without the query.
    pub fn path(&self) -> &str {
        Parts::path(&self.parts.head)
    }

    /// What follows the `?` in the target, still percent-encoded.
    pub fn query(&self) -> Option<&str> {
        self.parts.head.target.split_once('?').map(|(_, query)| query)
    }

    /// The first value of `name` in the query, decoded. Bytes that are not UTF-8 become U+FFFD.
    pub fn query_param(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut pairs = form_urlencoded::parse(self.query()?.as_bytes());
        pairs.find(|(found, _)| found == name).map(|(_, value)| value)
    }

    /// The part of the path that matched `{name}` or `{*name}` in the route, percent-decoded.
    /// It is the client's text, and may hold `/` or be `..`.
    ///
    /// # Errors
    /// An internal error if the route has no such parameter.
    #[track_caller]
    pub fn param(&self, name: &str) -> Result<&str> {
        match self.parts.params.get(name) {
            Some(value) => Ok(value),
            None => Err(Error::internal(format!("the route has no parameter {{{name}}}"))),
        }
    }

    /// The path parameter `name`, parsed.
    ///
    /// # Errors
    /// Status 400 if it does not parse, and otherwise as for [`param`](Self::param).
    #[track_caller]
    pub fn parse_param<T: FromStr<Err: fmt::Display>>(&self, name: &str) -> Result<T> {
        self.param(name)?.parse().map_err(|error| {
            let message = format!("the path parameter {name} is not valid: {error}");
            Error::new(StatusCode::BAD_REQUEST, message)
        })
    }

    /// The version of HTTP that the client spoke.
    pub fn version(&self) -> Version {
        self.parts.head.version
    }

    /// The first value of the header field `name`, if it is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().get_str(name)
    }

    /// The header fields.
    pub fn headers(&self) -> &Headers {
        &self.parts.head.headers
    }

    /// The header fields, to change.
    pub fn headers_mut(&mut self) -> &mut Headers {
        &mut self.parts.head.headers
    }

    /// The address of the client, or `None` on a Unix socket.
    pub fn peer_addr(&self) -> Option<SocketAddr> {
        self.link.writer.peer_addr().ok()
    }

    /// Takes the body, to read it as a stream of any size.
    ///
    /// # Errors
    /// An internal error if the body has been taken before, here or by [`bytes`](Self::bytes).
    #[track_caller]
    pub fn body(&self) -> Result<Body> {
        if self.parts.is_body_taken.replace(true) {
            return Err(Error::internal("the body of the request has already been taken"));
        }
        Ok(self.parts.body.take().unwrap_or_default())
    }

    /// Takes the body and reads all of it, up to [`Limits::body_bytes`](crate::Limits::body_bytes).
    ///
    /// Dropping the future drops the body, with what was gathered.
    ///
    /// # Errors
    /// As for [`body`](Self::body) and [`Body::bytes`].
    pub async fn bytes(&self) -> Result<Bytes> {
        self.body()?.bytes(self.link.limits.body_bytes).await
    }

    /// Like [`bytes`](Self::bytes), also when dropped, for a body of UTF-8 text.
    ///
    /// # Errors
    /// Status 400 if it is not UTF-8, and otherwise as for `bytes`.
    pub async fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes().await?.into()).map_err(|error| {
            Error::new(StatusCode::BAD_REQUEST, format!("the body is not UTF-8: {error}"))
        })
    }

    /// Ends when the client has stopped sending or the connection has failed.
    ///
    /// A handler runs to its end even if the client leaves. One that would rather give up can race
    /// its work against this. A client that has closed only its sending side looks the same, and
    /// still gets the reply. Dropping the future has no effect.
    pub fn disconnected(&self) -> impl Future<Output = ()> + use<> {
        let link = Rc::clone(&self.link);
        poll_fn(move |cx| link.writer.poll_closed(cx))
    }
}

/// Leaves out the query and the values of header fields, which may be secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", self.method())
            .field("path", &self.path())
            .field("headers", self.headers())
            .finish_non_exhaustive()
    }
}

//! A request as its caller puts it together.

use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http::Method;
use serde::Serialize;

use super::error::invalid_input;
use super::exchange::Payload;
use super::response::remove_hop_by_hop;
use super::send::Call;
use super::target::{Target, basic_credentials};
use super::{Client, Error, Response, Result};
use crate::body::Kind;
use crate::proto::grammar::is_token_byte;
use crate::typed::{FORM, JSON};
use crate::{Body, Headers, Request};

/// A request that has not been sent. A fault in any part is reported by [`send`](Self::send).
#[must_use = "a request does nothing until it is sent"]
pub struct RequestBuilder(io::Result<Call>);

impl RequestBuilder {
    #[inline]
    pub(super) fn new(client: &Client, method: Method, url: &str) -> Self {
        if method == Method::CONNECT {
            return Self(Err(invalid_input("CONNECT is not a request; use Client::connect")));
        }
        Self(Target::parse(url).map(|target| Call {
            client: client.clone(),
            method,
            target,
            headers: Headers::new(),
            payload: Payload::Whole(Bytes::new()),
            timeout: None,
            is_verbatim: false,
        }))
    }

    pub(super) fn passing_on(self, request: &Request) -> Self {
        self.change(|call| {
            call.set_body(request.body().map_err(invalid_input)?);
            call.is_verbatim = true;
            call.headers.clone_from(request.headers());
            remove_hop_by_hop(&mut call.headers);
            call.headers.remove("host");
            call.headers.remove("expect");
            Ok(())
        })
    }

    fn change(mut self, change: impl FnOnce(&mut Call) -> io::Result<()>) -> Self {
        if let Ok(call) = &mut self.0
            && let Err(error) = change(call)
        {
            self.0 = Err(error);
        }
        self
    }

    /// Sets a header field, in place of any values that it had.
    ///
    /// The body decides `Transfer-Encoding` and `Content-Length`, except that a stream of unknown
    /// length is held to a `Content-Length` given here.
    pub fn header(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.change(|call| insert(&mut call.headers, name, value.as_ref()))
    }

    /// Adds all of `headers`, after any fields of the same names.
    pub fn headers(self, headers: &Headers) -> Self {
        self.change(|call| {
            let mut fields = headers.iter();
            fields.try_for_each(|(name, value)| {
                call.headers.append(name, value).map_err(invalid_input)
            })
        })
    }

    /// Sets `Authorization` for basic authentication.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        if user.contains(':') {
            return Self(Err(invalid_input("basic authentication allows no : in a user name")));
        }
        self.header("authorization", basic_credentials(user.as_bytes(), password.as_bytes()))
    }

    /// Sets `Authorization` to a bearer token.
    pub fn bearer_auth(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Adds to the URL's query: a struct, a map, or pairs such as `&[("page", "2")]`.
    pub fn query(self, pairs: &(impl Serialize + ?Sized)) -> Self {
        self.change(|call| {
            let (added, url) = (url_encoded("query", pairs)?, &mut call.target.url);
            match url.query() {
                _ if added.is_empty() => {}
                None | Some("") => url.set_query(Some(&added)),
                Some(query) => url.set_query(Some(&format!("{query}&{added}"))),
            }
            Ok(())
        })
    }

    /// Sets the body. A [stream](Body::from_stream) is sent no faster than the server reads, and
    /// only once: there is no second try, and a 307 or 308 is returned and not followed.
    pub fn body(self, body: impl Into<Body>) -> Self {
        self.change(|call| {
            call.set_body(body.into());
            Ok(())
        })
    }

    /// Sets the body to `value` as JSON, and `Content-Type` unless it is set.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        let encoded = serde_json::to_vec(value)
            .map_err(|error| invalid_input(format!("the body cannot be written as JSON: {error}")));
        self.typed_body(JSON, encoded)
    }

    /// Sets the body to `pairs` as a form, and `Content-Type` unless it is set.
    pub fn form(self, pairs: &(impl Serialize + ?Sized)) -> Self {
        let encoded = url_encoded("form", pairs).map(String::into_bytes);
        self.typed_body(FORM, encoded)
    }

    fn typed_body(self, content_type: &'static str, encoded: io::Result<Vec<u8>>) -> Self {
        self.change(|call| {
            call.set_body(encoded?.into());
            if call.headers.get("content-type").is_none() {
                call.headers.preset(content_type);
            }
            Ok(())
        })
    }

    /// Limits the time from [`send`](Self::send) to the end of the response's body, redirects
    /// included. It takes the place of [`Limits::reply_timeout`](super::Limits::reply_timeout).
    pub fn timeout(mut self, timeout: Duration) -> Self {
        if let Ok(call) = &mut self.0 {
            call.timeout = Some(timeout);
        }
        self
    }

    /// Sends the request, follows redirects, and returns once the head of the response has come.
    /// A status such as 404 or 500 is no error.
    ///
    /// If the server had just closed a kept connection, an idempotent request is sent once more.
    /// Dropping the future resets its connection, and the request may or may not have taken effect.
    ///
    /// # Errors
    /// The [variant](Error) tells whether the server may have acted on the request.
    #[inline]
    pub async fn send(self) -> Result<Response> {
        self.0.map_err(Error::NotSent)?.send().await
    }
}

impl Call {
    fn set_body(&mut self, body: Body) {
        self.payload = match body.0 {
            Kind::Whole(whole) => Payload::Whole(whole.into_bytes()),
            stream => Payload::Stream(Some(Body(stream))),
        };
    }
}

pub(super) fn set_header(headers: &mut Headers, name: &str, value: &[u8]) -> Result<()> {
    insert(headers, name, value).map_err(Error::NotSent)
}

fn insert(headers: &mut Headers, name: &str, value: &[u8]) -> io::Result<()> {
    headers.insert(name, value).map_err(|error| {
        match name.bytes().position(|byte| !is_token_byte(byte)) {
            // It may be a whole line, with its secret.
            Some(end) => {
                invalid_input(format!("a header name is not valid after {:?}", &name[..end]))
            }
            None => invalid_input(error),
        }
    })
}

fn url_encoded(what: &str, pairs: &(impl Serialize + ?Sized)) -> io::Result<String> {
    serde_urlencoded::to_string(pairs)
        .map_err(|error| invalid_input(format!("the {what} cannot be written: {error}")))
}

/// Leaves out the path, the query and the values of header fields, which may be secret.
impl fmt::Debug for RequestBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let call = self.0.as_ref().map(|call| (&call.method, call.target.origin(), &call.headers));
        f.debug_tuple("RequestBuilder").field(&call).finish()
    }
}

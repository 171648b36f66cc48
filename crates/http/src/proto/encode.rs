//! Writing the head of a response or a request.

use http::{Method, StatusCode};

use super::Framing;
use super::grammar::is_word;
use crate::Headers;

/// The length of a date such as `Sun, 06 Nov 1994 08:49:37 GMT`.
pub const DATE_BYTES: usize = 29;

/// What a response says about its connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Persistence {
    /// Nothing, so an HTTP/1.1 connection stays open.
    Implied,
    /// `Connection: keep-alive`, which an HTTP/1.0 client needs to hear.
    KeepAlive,
    /// `Connection: close`.
    Close,
    /// `Connection: upgrade`, for a 101.
    Upgrade,
}

/// Appends the head of a response.
///
/// `framing` and `persistence` alone decide `Content-Length`, `Transfer-Encoding` and
/// `Connection`: such fields in `headers` are left out, so that they cannot contradict the body.
/// A `Date` in `headers` takes the place of `date`.
#[inline(always)]
pub fn encode_response_head(
    out: &mut Vec<u8>,
    status: StatusCode,
    headers: &Headers,
    framing: Framing,
    persistence: Persistence,
    date: &[u8; DATE_BYTES],
) {
    if status == StatusCode::OK {
        out.extend_from_slice(b"HTTP/1.1 200 OK");
    } else {
        encode_status(out, status);
    }
    if let Some(content_type) = headers.preset_content_type() {
        out.extend_from_slice(b"\r\ncontent-type: ");
        out.extend_from_slice(content_type.as_bytes());
    }
    let has_date = headers.has_buffered() && encode_fields(out, headers);
    encode_framing(out, framing);
    match persistence {
        Persistence::Implied => {}
        Persistence::KeepAlive => out.extend_from_slice(b"\r\nconnection: keep-alive"),
        Persistence::Close => out.extend_from_slice(b"\r\nconnection: close"),
        Persistence::Upgrade => out.extend_from_slice(b"\r\nconnection: upgrade"),
    }
    if !has_date {
        out.extend_from_slice(b"\r\ndate: ");
        out.extend_from_slice(date);
    }
    out.extend_from_slice(b"\r\n\r\n");
}

/// Appends the head of a request.
///
/// Each of the `usual` fields is written unless `headers` has one of its name. They and `target`
/// are not checked. `framing` alone decides `Content-Length` and `Transfer-Encoding`.
#[inline]
pub fn encode_request_head<'a>(
    out: &mut Vec<u8>,
    method: &Method,
    target: &str,
    usual: impl Iterator<Item = (&'a str, &'a [u8])>,
    headers: &Headers,
    framing: Framing,
) {
    for part in [method.as_str(), " ", target, " HTTP/1.1"] {
        out.extend_from_slice(part.as_bytes());
    }
    for (name, value) in usual.filter(|(name, _)| headers.get(name).is_none()) {
        encode_field(out, name.as_bytes(), value);
    }
    for (name, value) in headers.iter().filter(|(name, _)| !is_framing(name.as_bytes())) {
        encode_field(out, name.as_bytes(), value);
    }
    encode_framing(out, framing);
    out.extend_from_slice(b"\r\n\r\n");
}

#[inline(always)]
fn encode_framing(out: &mut Vec<u8>, framing: Framing) {
    match framing {
        Framing::Length(length) => {
            out.extend_from_slice(b"\r\ncontent-length: ");
            out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        }
        Framing::Chunked => out.extend_from_slice(b"\r\ntransfer-encoding: chunked"),
        Framing::None | Framing::UntilClose => {}
    }
}

#[inline(always)]
fn is_framing(name: &[u8]) -> bool {
    is_word(name, b"content-length") || is_word(name, b"transfer-encoding")
}

#[inline(always)]
fn encode_field(out: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    for part in [b"\r\n", name, b": ", value] {
        out.extend_from_slice(part);
    }
}

fn encode_status(out: &mut Vec<u8>, status: StatusCode) {
    for part in ["HTTP/1.1 ", status.as_str(), " ", status.canonical_reason().unwrap_or("")] {
        out.extend_from_slice(part.as_bytes());
    }
}

/// Returns whether a `Date` was among the fields.
fn encode_fields(out: &mut Vec<u8>, headers: &Headers) -> bool {
    let mut has_date = false;
    for (name, value) in headers.buffered() {
        if !is_framing(name) && !is_word(name, b"connection") {
            has_date |= is_word(name, b"date");
            encode_field(out, name, value);
        }
    }
    has_date
}

//! Writing the head of a response.

use http::StatusCode;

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
    match framing {
        Framing::Length(length) => {
            out.extend_from_slice(b"\r\ncontent-length: ");
            out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        }
        Framing::Chunked => out.extend_from_slice(b"\r\ntransfer-encoding: chunked"),
        Framing::None | Framing::UntilClose => {}
    }
    match persistence {
        Persistence::Implied => {}
        Persistence::KeepAlive => out.extend_from_slice(b"\r\nconnection: keep-alive"),
        Persistence::Close => out.extend_from_slice(b"\r\nconnection: close"),
    }
    if !has_date {
        out.extend_from_slice(b"\r\ndate: ");
        out.extend_from_slice(date);
    }
    out.extend_from_slice(b"\r\n\r\n");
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
        let is_ours = is_word(name, b"content-length")
            || is_word(name, b"transfer-encoding")
            || is_word(name, b"connection");
        if !is_ours {
            has_date |= is_word(name, b"date");
            for part in [b"\r\n", name, b": ", value] {
                out.extend_from_slice(part);
            }
        }
    }
    has_date
}

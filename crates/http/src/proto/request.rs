//! The head of a request, checked as RFC 9112 asks of a server.

use http::{Method, Version};
use httparse::Status;

use super::framing::FramingFields;
use super::grammar::{is_host, is_word, list};
use super::head::{FieldRoom, name_fault, version};
use super::{Framing, ProtocolError};
use crate::Headers;

/// The head of a request, filled in by [`HeadParser::request`](super::HeadParser::request).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RequestHead {
    /// The method.
    pub method: Method,
    /// The path and query, still percent-encoded. Of an absolute URL, the host goes into the
    /// `Host` field. For `OPTIONS` it may be `*`, and for `CONNECT` it is a host and port.
    pub target: String,
    /// HTTP/1.1 or HTTP/1.0.
    pub version: Version,
    /// The header fields.
    pub headers: Headers,
    /// How the body ends. It is never [`Framing::UntilClose`].
    pub framing: Framing,
    /// Whether the client may send another request on the connection.
    pub keep_alive: bool,
    /// Whether the client waits for `100 Continue` before it sends the body.
    pub expects_continue: bool,
}

impl RequestHead {
    #[inline]
    pub(super) fn parse<'input>(
        &mut self,
        input: &'input [u8],
        room: &mut FieldRoom<'input>,
    ) -> Result<Option<usize>, ProtocolError> {
        let mut parsed = httparse::Request::new(&mut []);
        let length = match parsed.parse_with_uninit_headers(input, room) {
            Ok(Status::Complete(length)) => length,
            Ok(Status::Partial) => return Ok(None),
            Err(httparse::Error::Version) => return Err(name_version_fault(input)),
            Err(error) => return Err(name_fault(error, ProtocolError::RequestLine)),
        };
        self.method = match parsed.method.unwrap_or_default() {
            "GET" => Method::GET,
            other => other.parse().map_err(|_| ProtocolError::RequestLine)?,
        };
        self.version = version(parsed.version);
        self.read_fields(parsed.headers)?;
        self.headers.set_parsed(&input[..length], parsed.headers);

        let target = parsed.path.unwrap_or_default();
        self.target.clear();
        if target.starts_with('/') {
            self.target.push_str(target);
        } else {
            self.set_unusual_target(target)?;
        }
        Ok(Some(length))
    }

    #[inline]
    fn read_fields(&mut self, fields: &[httparse::Header<'_>]) -> Result<(), ProtocolError> {
        let mut framing = FramingFields::default();
        let mut has_host = false;
        self.expects_continue = false;
        for field in fields {
            let name = field.name.as_bytes();
            if is_word(name, b"host") {
                if has_host || !is_host(field.value) {
                    return Err(ProtocolError::Host);
                }
                has_host = true;
            } else if is_word(name, b"expect") {
                self.read_expectations(field.value)?;
            } else {
                framing.note(name, field.value)?;
            }
        }
        if !has_host && self.version == Version::HTTP_11 {
            return Err(ProtocolError::Host);
        }
        self.keep_alive = framing.keep_alive(self.version);
        self.framing = match framing.declared(self.version)? {
            Framing::UntilClose => return Err(ProtocolError::TransferEncoding),
            _ if framing.has_other_coding => return Err(ProtocolError::UnsupportedCoding),
            framing => framing,
        };
        Ok(())
    }

    fn read_expectations(&mut self, value: &[u8]) -> Result<(), ProtocolError> {
        for expectation in list(value) {
            if !expectation.eq_ignore_ascii_case(b"100-continue") {
                return Err(ProtocolError::Expectation);
            }
            // An HTTP/1.0 client would take the interim response for the final one.
            self.expects_continue = self.version == Version::HTTP_11;
        }
        Ok(())
    }

    /// The asterisk, authority and absolute forms (RFC 9112, section 3.2).
    #[cold]
    fn set_unusual_target(&mut self, target: &str) -> Result<(), ProtocolError> {
        if (self.method == Method::OPTIONS && target == "*")
            || (self.method == Method::CONNECT && is_host(target.as_bytes()))
        {
            self.target.push_str(target);
            return Ok(());
        }
        let (scheme, rest) = target.split_once("://").ok_or(ProtocolError::Target)?;
        let (host, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let is_http = ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
        if !is_http || host.is_empty() || !is_host(host.as_bytes()) {
            return Err(ProtocolError::Target);
        }
        if !path.starts_with('/') {
            self.target.push('/');
        }
        self.target.push_str(path);
        self.headers.insert("host", host).map_err(|_| ProtocolError::Target)
    }
}

/// httparse has one error for a version that it does not speak and for nonsense in its place.
#[cold]
fn name_version_fault(input: &[u8]) -> ProtocolError {
    match input.splitn(3, |&byte| byte == b' ').nth(2) {
        Some([b'H', b'T', b'T', b'P', b'/', b'0'..=b'9', ..]) => ProtocolError::Version,
        _ => ProtocolError::RequestLine,
    }
}

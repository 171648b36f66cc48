//! The head of a request, checked as RFC 9112 asks of a server.

use http::{Method, Version};

use super::framing::FramingFields;
use super::grammar::{is_host, is_word, list};
use super::lines::{Field, read_fields, take_first_line};
use super::words::word_length;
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
    // Inlined into a connection, its loops ran out of registers.
    #[inline(never)]
    pub(super) fn parse(
        &mut self,
        input: &[u8],
        most_fields: usize,
    ) -> Result<Option<usize>, ProtocolError> {
        let mut rest = input;
        let Some(line) = take_first_line(&mut rest, ProtocolError::RequestLine)? else {
            return Ok(None);
        };
        let target = self.read_request_line(line)?;

        let (mut framing, mut has_host) = (FramingFields::default(), false);
        let mut expects_continue = false;
        let fields = &mut self.headers;
        fields.clear();
        let length = read_fields(input, rest, most_fields, |Field { start, name, value }| {
            fields.add_span(start, name.len(), value.len());
            if is_word(name, b"host") {
                if std::mem::replace(&mut has_host, true) || !is_host(value.trim_ascii()) {
                    return Err(ProtocolError::Host);
                }
            } else if is_word(name, b"expect") {
                expects_continue |= read_expectations(value)?;
            } else {
                framing.note(name, value)?;
            }
            Ok(())
        });
        fields.set_head(input, length);
        let Some(length) = length? else { return Ok(None) };

        if !has_host && self.version == Version::HTTP_11 {
            return Err(ProtocolError::Host);
        }
        // An HTTP/1.0 client would take the interim response for the final one.
        self.expects_continue = expects_continue && self.version == Version::HTTP_11;
        self.keep_alive = framing.keep_alive(self.version);
        self.framing = match framing.declared(self.version)? {
            Framing::UntilClose => return Err(ProtocolError::TransferEncoding),
            _ if framing.has_other_coding => return Err(ProtocolError::UnsupportedCoding),
            framing => framing,
        };
        self.target.clear();
        if target.starts_with('/') {
            self.target.push_str(target);
        } else {
            self.set_unusual_target(target)?;
        }
        Ok(Some(length))
    }

    /// Sets the method and the version, and returns the target.
    #[inline(always)]
    fn read_request_line<'a>(&mut self, line: &'a [u8]) -> Result<&'a str, ProtocolError> {
        const FAULT: ProtocolError = ProtocolError::RequestLine;
        let rest = if let Some(rest) = line.strip_prefix(b"GET ") {
            self.method = Method::GET;
            rest
        } else {
            let (method, rest) = line.split_at(word_length(line));
            self.method = Method::from_bytes(method).map_err(|_| FAULT)?;
            rest.strip_prefix(b" ").ok_or(FAULT)?
        };
        let (target, version) = rest.split_at(word_length(rest));
        self.version = match version {
            rest if rest == b" HTTP/1.1" => Version::HTTP_11,
            b" HTTP/1.0" => Version::HTTP_10,
            // A later minor version is taken for the latest known (RFC 9110, section 2.5).
            [b' ', b'H', b'T', b'T', b'P', b'/', major @ b'0'..=b'9', b'.', b'0'..=b'9'] => {
                (*major == b'1').then_some(Version::HTTP_11).ok_or(ProtocolError::Version)?
            }
            _ => return Err(FAULT),
        };
        str::from_utf8(target).map_err(|_| ProtocolError::Target)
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

/// Whether the value of an `Expect` field asks for `100 Continue`.
fn read_expectations(value: &[u8]) -> Result<bool, ProtocolError> {
    if list(value).all(|expectation| expectation.eq_ignore_ascii_case(b"100-continue")) {
        Ok(list(value).next().is_some())
    } else {
        Err(ProtocolError::Expectation)
    }
}

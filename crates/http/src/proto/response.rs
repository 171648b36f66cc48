//! The head of a response, read as RFC 9112 asks of a client.

use http::{Method, StatusCode, Version};
use httparse::{ParserConfig, Status};

use super::framing::FramingFields;
use super::head::{FieldRoom, name_fault, version};
use super::{Framing, ProtocolError};
use crate::Headers;

/// The head of a response, from [`HeadParser::response`](super::HeadParser::response).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResponseHead {
    /// How many bytes of the input the head takes.
    pub length: usize,
    /// The status.
    pub status: StatusCode,
    /// HTTP/1.1 or HTTP/1.0.
    pub version: Version,
    /// How the body ends. A 1xx, 204 or 304, and any reply to `HEAD`, has [`Framing::None`].
    pub framing: Framing,
    /// Whether the connection can carry another request after this response.
    pub keep_alive: bool,
}

impl ResponseHead {
    /// Whether another response to the same request follows: any 1xx but 101.
    pub fn is_interim(&self) -> bool {
        self.status.is_informational() && self.status != StatusCode::SWITCHING_PROTOCOLS
    }
}

#[inline]
pub(super) fn parse<'input>(
    input: &'input [u8],
    room: &mut FieldRoom<'input>,
    method: &Method,
    headers: Option<&mut Headers>,
) -> Result<Option<ResponseHead>, ProtocolError> {
    let mut parsed = httparse::Response::new(&mut []);
    let config = ParserConfig::default();
    let length = match config.parse_response_with_uninit_headers(&mut parsed, input, room) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) => return Ok(None),
        Err(error) => return Err(name_fault(error, ProtocolError::StatusLine)),
    };
    let status = StatusCode::from_u16(parsed.code.unwrap_or_default())
        .map_err(|_| ProtocolError::StatusLine)?;
    let version = version(parsed.version);

    let mut fields = FramingFields::default();
    for field in &*parsed.headers {
        fields.note(field.name.as_bytes(), field.value)?;
    }
    let leaves_http = status == StatusCode::SWITCHING_PROTOCOLS
        || (method == Method::CONNECT && status.is_success());
    let framing = if leaves_http || method == Method::HEAD || status_forbids_body(status) {
        Framing::None
    } else {
        match fields.declared(version)? {
            Framing::None => Framing::UntilClose,
            framing => framing,
        }
    };
    let keep_alive = fields.keep_alive(version) && framing != Framing::UntilClose && !leaves_http;
    if let Some(headers) = headers {
        headers.set_parsed(&input[..length], parsed.headers);
    }
    Ok(Some(ResponseHead { length, status, version, framing, keep_alive }))
}

/// Whether a response with `status` ends at its head, whatever its fields say.
#[inline]
pub(crate) fn status_forbids_body(status: StatusCode) -> bool {
    matches!(status.as_u16(), 100..200 | 204 | 304)
}

//! The ways in which a peer can break the protocol.

use std::fmt;

use http::StatusCode;

/// A message that cannot be read. Its end is unknown, so the connection cannot be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProtocolError {
    /// The first line of a request is malformed.
    RequestLine,
    /// The first line of a response is malformed.
    StatusLine,
    /// The version is well formed, but not 1.x.
    Version,
    /// The request target has none of the forms that its method allows.
    Target,
    /// The request line alone is over the limit of a head.
    TargetTooLong,
    /// A header line is malformed.
    Header,
    /// The head has more bytes than the limit.
    HeadTooLarge,
    /// The head has more fields than the limit.
    TooManyHeaders,
    /// `Host` is missing from an HTTP/1.1 request, repeated or malformed.
    Host,
    /// `Content-Length` is not a number, or is given with different values.
    ContentLength,
    /// There is both a `Content-Length` and a `Transfer-Encoding`.
    LengthAndChunked,
    /// `Transfer-Encoding` does not end in one `chunked`, or came with HTTP/1.0.
    TransferEncoding,
    /// A request has a transfer coding other than `chunked`.
    UnsupportedCoding,
    /// `Expect` asks for something other than `100-continue`.
    Expectation,
    /// The line that opens a chunk is malformed or too long.
    ChunkSize,
    /// The data of a chunk is not followed by CRLF.
    ChunkEnd,
    /// The trailer section is malformed or too long.
    Trailer,
    /// The connection ended in the middle of a message.
    Incomplete,
}

impl ProtocolError {
    /// The status with which a server answers a request that has this fault.
    pub fn status(self) -> StatusCode {
        match self {
            Self::Version => StatusCode::HTTP_VERSION_NOT_SUPPORTED,
            Self::TargetTooLong => StatusCode::URI_TOO_LONG,
            Self::HeadTooLarge | Self::TooManyHeaders => {
                StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE
            }
            Self::UnsupportedCoding => StatusCode::NOT_IMPLEMENTED,
            Self::Expectation => StatusCode::EXPECTATION_FAILED,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RequestLine => "the request line is malformed",
            Self::StatusLine => "the status line is malformed",
            Self::Version => "the version is neither HTTP/1.1 nor HTTP/1.0",
            Self::Target => "the request target is malformed",
            Self::TargetTooLong => "the request target is too long",
            Self::Header => "a header line is malformed",
            Self::HeadTooLarge => "the head is too large",
            Self::TooManyHeaders => "there are too many headers",
            Self::Host => "the Host header is missing, repeated or malformed",
            Self::ContentLength => "Content-Length is malformed or has conflicting values",
            Self::LengthAndChunked => "there is both a Content-Length and a Transfer-Encoding",
            Self::TransferEncoding => "Transfer-Encoding needs HTTP/1.1 and one final chunked",
            Self::UnsupportedCoding => "only the chunked transfer coding is supported",
            Self::Expectation => "only the expectation 100-continue is supported",
            Self::ChunkSize => "a chunk size line is malformed or too long",
            Self::ChunkEnd => "a chunk does not end where its size says",
            Self::Trailer => "the trailers are malformed or too long",
            Self::Incomplete => "the connection ended in the middle of a message",
        })
    }
}

impl std::error::Error for ProtocolError {}

//! What can go wrong with a WebSocket.

use std::{fmt, io};

use super::{HandshakeError, Violation};

/// Why a WebSocket could not be opened or used.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// No answer to the handshake came: the URL is bad, or the connection or TLS has failed.
    Connect(io::Error),
    /// The handshake was answered, but not accepted.
    Handshake(HandshakeError),
    /// The message was not sent, because the WebSocket has been closed.
    Closed,
    /// The peer broke the protocol or a limit, and was told so in a close frame.
    Violation(Violation),
    /// The connection ended without a close frame from the peer, so what was sent last may not have
    /// arrived. The kind is `TimedOut` for a peer that answered no pings or stopped reading.
    Lost(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Connect(cause) => write!(f, "cannot open the WebSocket: {cause}"),
            Self::Handshake(cause) => write!(f, "cannot open the WebSocket: {cause}"),
            Self::Closed => f.write_str("the WebSocket is closed"),
            Self::Violation(cause) => write!(f, "the WebSocket's peer is at fault: {cause}"),
            Self::Lost(cause) => write!(f, "the WebSocket was lost: {cause}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Connect(cause) | Error::Lost(cause) => cause.kind(),
            Error::Handshake(HandshakeError::Refused(_)) => io::ErrorKind::ConnectionRefused,
            Error::Handshake(_) | Error::Violation(_) => io::ErrorKind::InvalidData,
            Error::Closed => io::ErrorKind::NotConnected,
        };
        Self::new(kind, error)
    }
}

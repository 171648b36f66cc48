//! What the HTTP/2 server, the client and the load tool share, around the `h2` crate.

mod fields;
mod receiving;
mod sending;
mod wire;

use std::io;

pub use self::fields::request_head;
pub(crate) use self::fields::{declared_length, export_fields, import_fields};
pub(crate) use self::receiving::Receiving;
pub(crate) use self::sending::{SEND_BUFFER_BYTES, Sending, Unsent};
pub use self::wire::Wire;

/// How much of one body a peer may send before any of it is read.
pub(crate) const STREAM_WINDOW_BYTES: u32 = 512 * 1024;

/// The same for all bodies of a connection. It is several streams' worth, so that a few bodies
/// that nobody is reading yet do not hold up the rest.
pub(crate) const CONNECTION_WINDOW_BYTES: u32 = 8 * STREAM_WINDOW_BYTES;

/// The settings of a client's connection, which takes heads of up to `head_bytes`.
pub fn client_settings(head_bytes: usize) -> h2::client::Builder {
    let mut settings = h2::client::Builder::new();
    settings
        .enable_push(false)
        // RFC 9113 advises servers to allow at least this many. It holds until the server has said.
        .initial_max_send_streams(100)
        .initial_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_header_list_size(head_bytes.try_into().unwrap_or(u32::MAX))
        .max_send_buffer_size(SEND_BUFFER_BYTES);
    settings
}

/// Whether the peer has said that it did nothing with a request, so that any may be sent again.
pub fn is_refusal(error: &h2::Error) -> bool {
    error.is_remote() && (error.is_go_away() || error.reason() == Some(h2::Reason::REFUSED_STREAM))
}

/// Keeps the kind of an I/O error, and sorts the others by who ended the stream.
pub fn to_io_error(error: h2::Error) -> io::Error {
    let kind = match error.get_io() {
        Some(cause) => cause.kind(),
        None if error.is_remote() => io::ErrorKind::ConnectionReset,
        None => io::ErrorKind::InvalidData,
    };
    io::Error::new(kind, format!("HTTP/2: {error}"))
}

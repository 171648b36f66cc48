//! The TLS handshake of an HTTPS connection.

use corering_net::tls::Acceptor;
use corering_net::{ReadHalf, WriteHalf};
use corering_runtime::time::timeout;
use http::StatusCode;

use super::date;
use super::service::hears_from;
use crate::Headers;
use crate::proto::{Framing, Persistence, encode_response_head};

/// What the server offers by ALPN, the favourite first.
pub(super) const PROTOCOLS: &[&str] = &[
    #[cfg(feature = "http2")]
    "h2",
    "http/1.1",
    "http/1.0",
];

/// Puts the connection under TLS, and says whether that worked. Anyone can fail a handshake, so it
/// is no cause for a warning.
pub(super) async fn shake_hands(
    acceptor: &Acceptor,
    reader: &mut ReadHalf,
    writer: &mut WriteHalf,
) -> bool {
    let handshake = async {
        if !hears_from(reader).await {
            return Ok(false);
        }
        // A method starts with a letter, and no TLS record does.
        if reader.buffer()[0].is_ascii_alphabetic() {
            return writer.queue_with(refuse_plaintext).map(|()| false);
        }
        acceptor.upgrade(reader, writer).await.map(|()| true)
    };
    let outcome = timeout(acceptor.handshake_limit(), handshake).await;
    outcome.unwrap_or_else(|elapsed| Err(elapsed.into())).unwrap_or_else(|error| {
        tracing::debug!("a TLS handshake failed: {error}");
        false
    })
}

fn refuse_plaintext(out: &mut Vec<u8>) {
    const TEXT: &[u8] = b"this port speaks HTTPS: use https://\n";
    let (status, framing) = (StatusCode::BAD_REQUEST, Framing::Length(TEXT.len() as u64));
    let mut headers = Headers::new();
    headers.preset("text/plain; charset=utf-8");
    encode_response_head(out, status, &headers, framing, Persistence::Close, &date::current());
    out.extend_from_slice(TEXT);
}

//! corering with HTTP/2 and default settings: `bench-corering-http2 plaintext|axum ADDRESS`.

#[path = "../../../peers/axum/src/api.rs"]
mod api;

use std::net::SocketAddr;

use bench_kit::{argument, plaintext};
use corering::Server;
use corering::http::{Router, tower};

fn main() -> std::io::Result<()> {
    let is_axum = argument::<String>(1, "plaintext or axum") == "axum";
    Server::bind(argument::<SocketAddr>(2, "an address")).serve(async move || {
        if is_axum {
            // As `axum::serve` does, this builds the routes once and not for each request.
            return Ok(Router::new().fallback(tower::handler(api::router().with_state::<()>(()))));
        }
        Ok(Router::new()
            .get(plaintext::PATH, async |_| plaintext::BODY)
            .get(plaintext::LARGE_PATH, async |_| plaintext::LARGE_BODY.as_slice()))
    })
}

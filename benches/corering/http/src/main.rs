//! corering's HTTP server, with default settings: `bench-corering-http ADDRESS`.

use std::net::SocketAddr;

use bench_kit::plaintext;
use corering::Server;
use corering::http::Router;

fn main() -> std::io::Result<()> {
    Server::bind(bench_kit::argument::<SocketAddr>(1, "an address"))
        .serve(async || Ok(Router::new().get(plaintext::PATH, async |_| plaintext::BODY)))
}

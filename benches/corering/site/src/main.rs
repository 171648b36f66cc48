//! `bench-corering-site ADDRESS https PEM_FILE` or `bench-corering-site ADDRESS static FOLDER`.

use std::net::SocketAddr;

use bench_kit::{argument, plaintext};
use corering::Server;
use corering::http::{Files, Router};
use corering::net::tls::{Acceptor, Identity};

fn main() -> std::io::Result<()> {
    let server = Server::bind(argument::<SocketAddr>(1, "an address"));
    let path: String = argument(3, "a path");
    if argument::<String>(2, "https or static") == "static" {
        return server.serve(async move || Ok(Router::new().files("/", Files::new(&path)?)));
    }
    let acceptor = Acceptor::new(Identity::watch_pem_files(&path, &path)?)?;
    server.serve(async move || {
        Ok(Router::new().get(plaintext::PATH, async |_| plaintext::BODY).tls(&acceptor))
    })
}

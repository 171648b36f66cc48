//! TLS inside the halves of a stream.

mod certificates;
mod handshakes;
mod peers;
mod streams;

use std::io;

use corering::net::tls::{Acceptor, Connector};
use corering::net::{TcpListener, TcpStream};
use corering_tests::Authority;
use futures_util::future::join;

/// A server's and a client's end of one plain connection.
async fn plain_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (listener.accept().await.unwrap().0, client)
}

async fn handshake(
    acceptor: &Acceptor,
    connector: &Connector,
    host: &str,
) -> (io::Result<TcpStream>, io::Result<TcpStream>) {
    let (server, client) = plain_pair().await;
    join(acceptor.accept(server), connector.connect(host, client)).await
}

async fn pair() -> (TcpStream, TcpStream) {
    let authority = Authority::generate();
    let (server, client) =
        handshake(&authority.acceptor(), &authority.connector(), "localhost").await;
    (server.unwrap(), client.unwrap())
}

async fn rest_of(stream: &mut TcpStream) -> Vec<u8> {
    let mut all = Vec::new();
    stream.read_to_end(&mut all).await.unwrap();
    all
}

//! Python's `websockets`, as a client and as a server.

use std::process::Command;

use corering::Server;
use corering::http::websocket::{Acceptor, Connector};
use corering_tests::{Authority, Process, run};

use crate::{echo, router, serve};

fn peer() -> Command {
    let mut command = Command::new("/usr/bin/python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/websocket/peer.py"));
    command
}

#[test]
fn its_client_works_plainly_and_over_tls_with_compression() {
    let (authority, acceptor) = (Authority::generate(), Acceptor::new().protocol("echo"));
    let (plain, tls) = (serve(acceptor.clone(), || echo), authority.acceptor());
    let routes = async move || Ok(router(acceptor.clone().compression(), || echo).tls(&tls));
    let secure = Server::bind("127.0.0.1:0").workers(1).start(routes).unwrap();
    for (scheme, server, extensions) in
        [("ws", plain, "[]"), ("wss", secure, "['permessage-deflate']")]
    {
        let url = format!("{scheme}://localhost:{}/", server.local_addr().port());
        let client = Process::start(peer().arg(url).env("SSL_CERT_FILE", &authority.ca_file));
        assert_eq!(client.line("finished"), format!("finished: echo {extensions} 4000"));
    }
}

#[test]
fn its_server_echoes_with_compression_that_refers_to_earlier_messages() {
    let server = Process::start(&mut peer());
    let url = format!("ws://{}", server.address());
    run(async {
        let mut socket = Connector::new().compression().connect(url).await.unwrap();
        for text in [1, 100, 100, 20_000].map(|count| "grüße ".repeat(count)) {
            socket.send(text.as_str()).await.unwrap();
            assert_eq!(socket.recv().await.unwrap().unwrap().text(), Some(&*text));
        }
        socket.close(4003, "");
    });
    assert_eq!(server.line("finished"), "finished: None ['permessage-deflate'] 4003");
}

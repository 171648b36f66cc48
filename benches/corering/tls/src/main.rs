//! Both ends of a TLS echo: `bench-corering-tls PEM_FILE CONNECTIONS MESSAGE_BYTES`.

use std::io;
use std::rc::Rc;

use bench_kit::{SharedRound, argument};
use corering::net::tls::{Acceptor, Connector, Identity, Roots};
use corering::net::{TcpListener, TcpStream, copy};
use corering::{block_on, spawn};

async fn echo(acceptor: Acceptor, stream: TcpStream) -> io::Result<u64> {
    let (mut reader, writer) = acceptor.accept(stream).await?.into_split();
    copy(&mut reader, &writer).await
}

async fn ask(mut stream: TcpStream, round: Rc<SharedRound>) -> io::Result<()> {
    let message = Vec::from_iter((0..argument(3, "a size")).map(|index: usize| index as u8));
    let mut reply = vec![0; message.len()];
    while round.count(1) {
        stream.write_all(&message).await?;
        stream.read_exact(&mut reply).await?;
        assert!(reply == message);
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let (pem, connections): (String, _) = (argument(1, "a PEM file"), argument(2, "a count"));
    let acceptor = Acceptor::new(Identity::from_pem_files(&pem, &pem)?)?;
    let connector = Connector::builder().roots(Roots::from_pem_file(&pem)?).build()?;
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut streams = Vec::new();
        for _ in 0..connections {
            let stream = TcpStream::connect(listener.local_addr()?).await?;
            spawn(echo(acceptor.clone(), listener.accept().await?.0));
            streams.push(connector.connect("localhost", stream).await?);
        }
        let round = Rc::new(SharedRound::begin(connections));
        let start = |stream| spawn(ask(stream, round.clone()));
        for task in Vec::from_iter(streams.into_iter().map(start)) {
            task.await??;
        }
        Ok(())
    })
}

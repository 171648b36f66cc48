//! fastwebsockets behind hyper, on single-threaded tokio: `bench-fastwebsockets ADDRESS [batched]`.
//!
//! As in its documentation, each `write_frame` is a write to the socket. With `batched`, a subscriber
//! puts a `BufWriter` below it, and flushes when no more messages are waiting.

use std::error::Error;
use std::io;
use std::sync::Arc;

use fastwebsockets::upgrade::{UpgradeFut, upgrade};
use fastwebsockets::{FragmentCollector, Frame, OpCode, Role, WebSocket};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter};
use tokio::net::TcpListener;
use tokio::sync::broadcast;

type Topic = broadcast::Sender<Arc<[u8]>>;
type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

fn main() -> io::Result<()> {
    let listener = bench_kit::listen(bench_kit::argument(1, "an address"))?;
    listener.set_nonblocking(true)?;
    let is_batched = std::env::args().any(|word| word == "batched");
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
        let (listener, topic) = (TcpListener::from_std(listener)?, Topic::new(1024));
        loop {
            let (stream, topic) = (TokioIo::new(listener.accept().await?.0), topic.clone());
            let service = service_fn(move |mut request: hyper::Request<_>| {
                let (path, topic) = (request.uri().path().to_owned(), topic.clone());
                std::future::ready(upgrade(&mut request).map(|(response, socket)| {
                    tokio::spawn(tokio::task::unconstrained(serve(
                        socket, path, topic, is_batched,
                    )));
                    response
                }))
            });
            tokio::spawn(http1::Builder::new().serve_connection(stream, service).with_upgrades());
        }
    })
}

async fn serve(socket: UpgradeFut, path: String, topic: Topic, is_batched: bool) -> Outcome {
    let socket = socket.await?;
    if path == "/subscribe" && is_batched {
        let buffered = BufWriter::new(socket.into_inner());
        return subscribe(WebSocket::after_handshake(buffered, Role::Server), topic).await;
    }
    if path == "/subscribe" {
        return subscribe(socket, topic).await;
    }
    let (mut socket, is_echo) = (FragmentCollector::new(socket), path == "/echo");
    loop {
        let frame = socket.read_frame().await?;
        match frame.opcode {
            OpCode::Close => return Ok(()),
            OpCode::Text | OpCode::Binary if is_echo => socket.write_frame(frame).await?,
            OpCode::Text => _ = topic.send(Arc::from(&*frame.payload)),
            _ => {}
        }
    }
}

async fn subscribe(
    mut socket: WebSocket<impl AsyncRead + AsyncWrite + Unpin>,
    topic: Topic,
) -> Outcome {
    let mut messages = topic.subscribe();
    let greeting = socket.read_frame().await?;
    socket.write_frame(Frame::text(greeting.payload)).await?;
    loop {
        if messages.is_empty() {
            socket.flush().await?;
        }
        let message = messages.recv().await?;
        socket.write_frame(Frame::text((*message).into())).await?;
    }
}

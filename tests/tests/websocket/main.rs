//! WebSockets: the codec in memory, the server frame by frame, the client, and other people's peers.

mod browser;
mod client;
mod codec;
mod endings;
mod handshake;
mod messages;
mod python;
mod rooms;
mod wire;

use std::sync::mpsc;
use std::time::Duration;

use corering::Server;
use corering::http::websocket::{Acceptor, Handler, Limits, WebSocket};
use corering::http::{Request, Result, Router};
use corering::server::Running;
use corering_tests::PATIENCE;

/// A timeout that a test waits out.
const SHORT: Duration = Duration::from_millis(100);

async fn echo(mut socket: WebSocket) -> Result<()> {
    while let Some(message) = socket.recv().await? {
        socket.send(message).await?;
    }
    Ok(())
}

fn router<H: Handler>(acceptor: Acceptor, handler: impl Fn() -> H + 'static) -> Router {
    Router::new().any("/", async move |request: Request| acceptor.accept(&request, handler()))
}

/// Two workers that accept WebSockets at `/`.
fn serve<H: Handler>(
    acceptor: Acceptor,
    handler: impl Fn() -> H + Clone + Send + Sync + 'static,
) -> Running {
    let server = Server::bind("127.0.0.1:0").workers(2);
    server.start(async move || Ok(router(acceptor.clone(), handler.clone()))).unwrap()
}

fn limited(change: fn(&mut Limits)) -> Acceptor {
    let mut limits = Limits::default();
    change(&mut limits);
    Acceptor::new().limits(limits)
}

#[track_caller]
fn next<T>(notes: &mpsc::Receiver<T>) -> T {
    notes.recv_timeout(PATIENCE).unwrap()
}

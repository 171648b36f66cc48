//! corering's WebSockets, with default settings: `bench-corering-websocket ADDRESS`.

use std::io;
use std::net::SocketAddr;

use corering::Server;
use corering::http::websocket::WebSocket;
use corering::http::{Request, Result, Router};
use corering::server::Topic;

fn main() -> io::Result<()> {
    Server::bind(bench_kit::argument::<SocketAddr>(1, "an address")).serve(async || {
        Ok(Router::new()
            .get("/echo", async |request: Request| request.upgrade(echo))
            .get("/publish", async |request: Request| request.upgrade(publish))
            .get("/subscribe", async |request: Request| request.upgrade(subscribe)))
    })
}

async fn echo(mut socket: WebSocket) -> Result<()> {
    while let Some(message) = socket.recv().await? {
        socket.send(message).await?;
    }
    Ok(())
}

async fn publish(mut socket: WebSocket) -> Result<()> {
    let topic = Topic::new("all");
    while let Some(message) = socket.recv().await? {
        topic.publish(message).await;
    }
    Ok(())
}

async fn subscribe(socket: WebSocket) -> Result<()> {
    socket.subscribe(&Topic::new("all"));
    echo(socket).await
}

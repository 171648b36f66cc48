//! axum's WebSockets on single-threaded tokio: `bench-axum-websocket ADDRESS [batched]`.
//!
//! As in its chat example, a subscriber calls `send`, which flushes each message. With `batched` it
//! calls `feed`, and flushes when no more messages are waiting.

use std::error::Error;
use std::io;

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::get;
use futures_util::SinkExt;
use tokio::net::TcpListener;
use tokio::sync::broadcast;

type Topic = broadcast::Sender<Message>;
type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

fn main() -> io::Result<()> {
    let listener = bench_kit::listen(bench_kit::argument(1, "an address"))?;
    listener.set_nonblocking(true)?;
    let is_batched = std::env::args().any(|word| word == "batched");
    let router =
        Router::new().route("/{job}", get(accept)).with_state((Topic::new(1024), is_batched));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { axum::serve(TcpListener::from_std(listener)?, router).await })
}

async fn accept(
    Path(job): Path<String>,
    State((topic, is_batched)): State<(Topic, bool)>,
    upgrade: WebSocketUpgrade,
) -> Response {
    upgrade.on_upgrade(async move |socket| {
        let _ = match job.as_str() {
            "subscribe" => subscribe(socket, topic, is_batched).await,
            "publish" => receive(socket, Some(topic)).await,
            _ => receive(socket, None).await,
        };
    })
}

/// Publishes each message, or echoes it if there is no topic.
async fn receive(mut socket: WebSocket, topic: Option<Topic>) -> Outcome {
    while let Some(message) = socket.recv().await {
        match &topic {
            Some(topic) => _ = topic.send(message?),
            None => socket.send(message?).await?,
        }
    }
    Ok(())
}

async fn subscribe(mut socket: WebSocket, topic: Topic, is_batched: bool) -> Outcome {
    let mut messages = topic.subscribe();
    let mut message = socket.recv().await.ok_or("no greeting")??;
    loop {
        if is_batched && !messages.is_empty() {
            socket.feed(message).await?;
        } else {
            socket.send(message).await?;
        }
        message = messages.recv().await?;
    }
}

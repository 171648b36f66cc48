//! Topics on tokio's broadcast channel.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bench_kit::argument;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;

type Sender = broadcast::Sender<Arc<[u8]>>;

fn main() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    match argument::<String>(1, "a job").as_str() {
        "broadcast" => runtime.block_on(broadcast(argument(2, "an address"))),
        "topics" => runtime.block_on(topics(argument(2, "a count"))),
        _ => Err(io::Error::other("the job is broadcast or topics")),
    }
}

async fn broadcast(address: SocketAddr) -> io::Result<()> {
    let listener = bench_kit::listen(address)?;
    listener.set_nonblocking(true)?;
    let (listener, topic) = (TcpListener::from_std(listener)?, Sender::new(1024));
    loop {
        tokio::spawn(serve(listener.accept().await?.0, topic.clone()));
    }
}

async fn serve(stream: TcpStream, topic: Sender) -> io::Result<()> {
    let (mut stream, mut bytes) = (BufReader::new(stream), Vec::new());
    while stream.read_until(b'\n', &mut bytes).await? > 0 && bytes != b"subscribe\n" {
        let _ = topic.send(bytes.as_slice().into());
        bytes.clear();
    }
    let mut messages = topic.subscribe();
    loop {
        stream.write_all(&bytes).await?;
        bytes.clear();
        bytes.extend_from_slice(&messages.recv().await.map_err(io::Error::other)?);
        // All that is waiting leaves in one write.
        while let Ok(message) = messages.try_recv() {
            bytes.extend_from_slice(&message);
        }
    }
}

async fn topics(count: u64) -> io::Result<()> {
    let names: Vec<_> = (0..count).map(|number| format!("room {number}")).collect();
    let table = Mutex::new(HashMap::<String, Sender>::new());
    let topics = || table.lock().expect("nothing panics");
    bench_kit::start();
    let subscribe =
        |name: &String| topics().entry(name.clone()).or_insert_with(|| Sender::new(16)).subscribe();
    let subscriptions: Vec<_> = names.iter().map(subscribe).collect();
    for name in &names {
        topics()[name].send(name.as_bytes().into()).map_err(io::Error::other)?;
    }
    for (name, mut subscription) in names.iter().zip(subscriptions) {
        assert_eq!(*subscription.recv().await.map_err(io::Error::other)?, *name.as_bytes());
        topics().remove(name);
    }
    bench_kit::done(count);
    Ok(())
}

//! The kv example's parser and store, behind 64 mutexes.

use std::hash::BuildHasher;
use std::io;
use std::net::SocketAddr;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::protocol::{Command, parse, words};
use crate::store::{Item, Store};

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Store>);

static SHARDS: LazyLock<[Shard; 64]> = LazyLock::new(|| std::array::from_fn(|_| Shard::default()));

fn store_of(key: &[u8]) -> MutexGuard<'static, Store> {
    SHARDS[FixedState::default().hash_one(key) as usize % 64].0.lock().expect("nothing panics")
}

pub(crate) async fn accept(address: SocketAddr) -> io::Result<()> {
    let listener = bench_kit::listen(address)?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    tokio::spawn(async {
        loop {
            tokio::time::sleep(Duration::from_secs(10)).await;
            for shard in &*SHARDS {
                shard.0.lock().expect("nothing panics").remove_expired(Instant::now());
            }
        }
    });
    loop {
        tokio::spawn(serve(listener.accept().await?.0));
    }
}

async fn serve(mut stream: TcpStream) -> io::Result<()> {
    let (mut input, mut output) = (Vec::with_capacity(4096), Vec::new());
    while stream.read_buf(&mut input).await? > 0 {
        let (now, mut consumed) = (Instant::now(), 0);
        while let Some((command, len)) = parse(&input[consumed..]) {
            consumed += len;
            let (text, quiet) = match command {
                Command::Get(keys) => {
                    for key in words(keys) {
                        if let Some(reply) = store_of(key).get(key, now) {
                            output.extend_from_slice(reply);
                        }
                    }
                    ("END\r\n", false)
                }
                Command::Set { key, flags, expiry, value, quiet } => {
                    let item = Item::new(key, flags, expiry, value, now);
                    (store_of(key).set(key, item, now), quiet)
                }
                Command::Delete { key, quiet } => (store_of(key).delete(key, now), quiet),
                Command::Reply(text) => (text, false),
                Command::Close(text) => {
                    output.extend_from_slice(text.as_bytes());
                    return stream.write_all(&output).await;
                }
            };
            if !quiet {
                output.extend_from_slice(text.as_bytes());
            }
        }
        input.drain(..consumed);
        stream.write_all(&output).await?;
        output.clear();
    }
    Ok(())
}

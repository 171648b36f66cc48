//! tokio, on its single-threaded runtime.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bench_kit::{DATAGRAM_BYTES, Echo, Job, tasks};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};

fn main() -> io::Result<()> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_all().build_local(Default::default())?.block_on(async {
        match Job::from_arguments() {
            Job::Tcp(address, echo) => accept(address, echo).await?,
            Job::Udp(address) => echo_datagrams(address).await?,
            Job::Tasks(workload) => workload.run::<Tokio>().await,
        }
        Ok(())
    })
}

async fn accept(address: SocketAddr, echo: Echo) -> io::Result<()> {
    let listener = bench_kit::listen(address)?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0, echo));
    }
}

async fn serve(mut stream: TcpStream, echo: Echo) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(echo.buffer_bytes);
    while stream.read_buf(&mut buffer).await? > 0 {
        stream.write_all(&buffer).await?;
        buffer.clear();
        if echo.once {
            break;
        }
    }
    Ok(())
}

async fn echo_datagrams(address: SocketAddr) -> io::Result<()> {
    let socket = UdpSocket::bind(address).await?;
    let mut buffer = [0; DATAGRAM_BYTES];
    loop {
        let (length, peer) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..length], peer).await?;
    }
}

struct Tokio;

impl tasks::Runtime for Tokio {
    fn spawn(task: impl Future<Output = u64> + 'static) -> impl Future<Output = u64> {
        let handle = tokio::task::spawn_local(task);
        async { handle.await.expect("the task ends") }
    }

    fn yield_now() -> impl Future<Output = ()> {
        tokio::task::yield_now()
    }

    async fn timeout(limit: Duration, wait: impl Future<Output = ()>) -> bool {
        tokio::time::timeout(limit, wait).await.is_ok()
    }
}

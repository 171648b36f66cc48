//! compio, on io_uring.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use bench_kit::{DATAGRAM_BYTES, DATAGRAM_TASKS, Echo, Job, tasks};
use compio::BufResult;
use compio::driver::ProactorBuilder;
use compio::io::{AsyncRead, AsyncWriteExt};
use compio::net::{TcpListener, TcpStream, UdpSocket};
use compio::runtime::{Runtime, spawn};

fn main() -> io::Result<()> {
    let mut ring = ProactorBuilder::new();
    ring.capacity(4096).single_issuer(true).coop_taskrun(true).taskrun_flag(true);
    ring.defer_taskrun(true);
    Runtime::builder().with_proactor(ring).build()?.block_on(async {
        match Job::from_arguments() {
            Job::Tcp(address, echo) => accept(address, echo).await?,
            Job::Udp(address) => {
                let socket = UdpSocket::bind(address).await?;
                for _ in 1..DATAGRAM_TASKS {
                    spawn(echo_datagrams(socket.clone())).detach();
                }
                echo_datagrams(socket).await?;
            }
            Job::Tasks(workload) => workload.run::<Compio>().await,
        }
        Ok(())
    })
}

async fn accept(address: SocketAddr, echo: Echo) -> io::Result<()> {
    let listener = TcpListener::from_std(bench_kit::listen(address)?)?;
    loop {
        spawn(serve(listener.accept().await?.0, echo)).detach();
    }
}

async fn serve(mut stream: TcpStream, echo: Echo) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(echo.buffer_bytes);
    loop {
        let BufResult(read, filled) = stream.read(buffer).await;
        if read? == 0 {
            return Ok(());
        }
        let written;
        BufResult(written, buffer) = stream.write_all(filled).await;
        written?;
        buffer.clear();
        if echo.once {
            return Ok(());
        }
    }
}

async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(DATAGRAM_BYTES);
    loop {
        let BufResult(received, filled) = socket.recv_from(buffer).await;
        let sent;
        BufResult(sent, buffer) = socket.send_to(filled, received?.1).await;
        sent?;
        buffer.clear();
    }
}

struct Compio;

impl tasks::Runtime for Compio {
    fn spawn(task: impl Future<Output = u64> + 'static) -> impl Future<Output = u64> {
        let handle = spawn(task);
        async { handle.await.expect("the task ends") }
    }

    async fn timeout(limit: Duration, wait: impl Future<Output = ()>) -> bool {
        compio::time::timeout(limit, wait).await.is_ok()
    }
}

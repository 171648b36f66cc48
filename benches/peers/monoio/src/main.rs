//! monoio, on io_uring.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use bench_kit::{DATAGRAM_BYTES, DATAGRAM_TASKS, Echo, Job, tasks};
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::udp::UdpSocket;
use monoio::net::{TcpListener, TcpStream};
use monoio::{IoUringDriver, RuntimeBuilder};

fn main() -> io::Result<()> {
    let mut ring = io_uring::IoUring::builder();
    ring.setup_single_issuer().setup_coop_taskrun();
    let builder = RuntimeBuilder::<IoUringDriver>::new().uring_builder(ring).with_entries(4096);
    builder.enable_timer().build()?.block_on(async {
        match Job::from_arguments() {
            Job::Tcp(address, echo) => accept(address, echo).await?,
            Job::Udp(address) => {
                let socket = Rc::new(UdpSocket::bind(address)?);
                for _ in 1..DATAGRAM_TASKS {
                    monoio::spawn(echo_datagrams(socket.clone()));
                }
                echo_datagrams(socket).await?;
            }
            Job::Tasks(workload) => workload.run::<Monoio>().await,
        }
        Ok(())
    })
}

async fn accept(address: SocketAddr, echo: Echo) -> io::Result<()> {
    let listener = TcpListener::from_std(bench_kit::listen(address)?)?;
    loop {
        monoio::spawn(serve(listener.accept().await?.0, echo));
    }
}

async fn serve(mut stream: TcpStream, echo: Echo) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(echo.buffer_bytes);
    loop {
        let (read, filled) = stream.read(buffer).await;
        if read? == 0 {
            return Ok(());
        }
        let written;
        (written, buffer) = stream.write_all(filled).await;
        written?;
        if echo.once {
            return Ok(());
        }
    }
}

async fn echo_datagrams(socket: Rc<UdpSocket>) -> io::Result<()> {
    let mut buffer = Vec::with_capacity(DATAGRAM_BYTES);
    loop {
        let (received, filled) = socket.recv_from(buffer).await;
        let sent;
        (sent, buffer) = socket.send_to(filled, received?.1).await;
        sent?;
    }
}

struct Monoio;

impl tasks::Runtime for Monoio {
    fn spawn(task: impl Future<Output = u64> + 'static) -> impl Future<Output = u64> {
        monoio::spawn(task)
    }

    async fn timeout(limit: Duration, wait: impl Future<Output = ()>) -> bool {
        monoio::time::timeout(limit, wait).await.is_ok()
    }
}

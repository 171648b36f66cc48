//! `corering serve`: the built-in server.

mod routes;

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use corering::Server;
use corering::net::{TcpStream, UdpSocket, copy};
use corering::server::{Running, Service, Setup, Socket, until_stopping};
use corering::workers::CpuList;

use crate::options::{BackendChoice, describe_workers, with_backend};

#[derive(Clone, Copy, ValueEnum)]
enum Protocol {
    /// Answer on a few routes, which `/` lists
    Http,
    /// Echo each connection's bytes
    Tcp,
    /// Echo each datagram
    Udp,
}

#[derive(Args)]
pub(crate) struct Serve {
    /// What to serve
    #[arg(long, value_enum, ignore_case = true, default_value = "http")]
    protocol: Protocol,
    /// The address to listen on; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: String,
    /// How many workers to start [default: one for each allowed CPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    workers: Option<u16>,
    /// The CPUs to pin workers to, such as 0,2,4-7
    #[arg(long, value_name = "LIST")]
    cpus: Option<CpuList>,
    /// The kernel interface to use [default: $CORERING_BACKEND, or auto]
    #[arg(long, value_enum, ignore_case = true)]
    backend: Option<BackendChoice>,
}

impl Serve {
    pub(crate) fn run(&self) -> io::Result<()> {
        let (scheme, running) = match self.protocol {
            Protocol::Http => {
                ("http", self.start(Server::bind(&self.listen), async || Ok(routes::router()))?)
            }
            Protocol::Tcp => {
                ("tcp", self.start(Server::bind(&self.listen), async || Ok(echo_stream))?)
            }
            Protocol::Udp => {
                ("udp", self.start(Server::bind_udp(&self.listen), async || Ok(echo_datagrams))?)
            }
        };
        running.stop_on_signals()?;
        let reason =
            running.fallback_reason().map(|reason| format!(" ({reason})")).unwrap_or_default();
        let (address, backend, workers) =
            (running.local_addr(), running.backend(), describe_workers(running.cpus()));
        let banner = format!(
            "listening on {scheme}://{address}\nbackend: {backend}{reason}\nworkers: {workers}\n"
        );
        io::stdout().write_all(banner.as_bytes())?;
        running.wait();
        Ok(())
    }

    fn start<S: Socket, T: Service<S>>(
        &self,
        mut server: Server<S>,
        setup: impl Setup<T>,
    ) -> io::Result<Running> {
        if let Some(count) = self.workers {
            server = server.workers(count.into());
        }
        if let Some(cpus) = self.cpus.clone() {
            server = server.cpus(cpus);
        }
        server.runtime(|runtime| with_backend(runtime, self.backend)).start(setup)
    }
}

async fn echo_stream(mut stream: TcpStream) -> io::Result<()> {
    let (reader, writer) = stream.split();
    until_stopping(copy(reader, writer)).await.transpose().map(drop)
}

async fn echo_datagrams(socket: UdpSocket) -> io::Result<()> {
    let mut buffer = vec![0; 65_536];
    loop {
        let (len, from) = socket.recv_from(&mut buffer).await?;
        socket.queue_to(&buffer[..len], from).await?;
    }
}

//! The addresses that a server listens on, and a socket for each worker on each of them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::{io, thread};

use corering_net::Address;
use corering_net::dns::is_localhost;
use corering_net::internal::{
    BIND_RETRIES, BIND_RETRY_DELAY, bind_tcp, bind_udp, bind_unix, with_context,
};
use socket2::Socket;

use crate::ListenAddress;

/// An address as the user gave it. One that did not parse is reported when the server starts.
#[derive(Debug)]
pub(crate) enum Endpoint {
    Tcp(io::Result<Address>),
    Udp(io::Result<Address>),
    Unix(PathBuf),
}

impl Endpoint {
    /// Returns the address really bound, and a socket for each worker.
    pub(crate) fn bind(self, workers: usize) -> io::Result<(ListenAddress, Vec<Socket>)> {
        match self {
            Endpoint::Tcp(address) => bind_group(&address?, workers, bind_tcp)
                .map(|(bound, group)| (ListenAddress::Tcp(bound), group)),
            Endpoint::Udp(address) => bind_group(&address?, workers, bind_udp)
                .map(|(bound, group)| (ListenAddress::Udp(bound), group)),
            Endpoint::Unix(path) => {
                let shared = patiently(|| bind_unix(&path))
                    .map_err(|error| cannot_listen(&error, path.display()))?;
                Ok((
                    ListenAddress::Unix(path),
                    (0..workers).map(|_| shared.try_clone()).collect::<io::Result<_>>()?,
                ))
            }
        }
    }
}

fn cannot_listen(error: &io::Error, address: impl std::fmt::Display) -> io::Error {
    with_context(error, format_args!("cannot listen on {address}"))
}

fn patiently(bind: impl Fn() -> io::Result<Socket>) -> io::Result<Socket> {
    for _ in 0..BIND_RETRIES {
        match bind() {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                thread::sleep(BIND_RETRY_DELAY)
            }
            outcome => return outcome,
        }
    }
    bind()
}

/// Binds one `SO_REUSEPORT` socket for each worker, among which the kernel spreads the traffic.
fn bind_group(
    address: &Address,
    workers: usize,
    bind: fn(SocketAddr, bool) -> io::Result<Socket>,
) -> io::Result<(SocketAddr, Vec<Socket>)> {
    let group = || {
        let wanted = match address {
            Address::Ip(wanted) => *wanted,
            Address::Name(name, port) if is_localhost(name) => (Ipv4Addr::LOCALHOST, *port).into(),
            // IPv4 first, since that is where clients surely look.
            Address::Name(name, port) => (name.as_str(), *port)
                .to_socket_addrs()?
                .min_by_key(SocketAddr::is_ipv6)
                .ok_or(io::ErrorKind::AddrNotAvailable)?,
        };
        // The first socket binds without the option, so that it fails if another server has the port.
        let first = patiently(|| bind(wanted, false))?;
        let bound = first.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?;
        first.set_reuse_port(true)?;
        let sockets = std::iter::once(Ok(first)).chain((1..workers).map(|_| bind(bound, true)));
        Ok((bound, sockets.collect::<io::Result<_>>()?))
    };
    group().map_err(|error| cannot_listen(&error, address))
}

//! Host names to IP addresses, without blocking a worker.
//!
//! Everything that takes an address, such as [`TcpStream::connect`](crate::TcpStream::connect),
//! looks names up with the calling worker's [`Resolver`]. Unless [`set_resolver`] is called, that
//! is one which follows `/etc/hosts` and `/etc/resolv.conf`.

mod cache;
mod exchange;
mod files;
mod hosts;
mod in_flight;
mod message;
mod name;
mod resolver;
mod settings;
mod stub;

use std::cell::RefCell;
use std::io;
use std::net::IpAddr;

pub(crate) use self::name::check_name;
#[doc(hidden)]
pub use self::name::is_localhost;
pub use self::resolver::{Resolver, ResolverBuilder};

thread_local! {
    static CURRENT: RefCell<Resolver> = RefCell::new(Resolver::new());
}

/// The addresses of `host`, as [`Resolver::resolve`] gives them, from the calling worker's resolver.
/// Dropping the future ends the lookup, unless another task waits for the same one.
pub async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    resolver().resolve(host).await
}

/// Replaces the calling thread's resolver. In a server, call it in the set-up, which runs on each
/// worker.
pub fn set_resolver(resolver: Resolver) {
    CURRENT.set(resolver);
}

pub(crate) fn resolver() -> Resolver {
    CURRENT.with_borrow(Resolver::clone)
}

/// An `io::Error` that all who wait for one lookup can have.
#[derive(Clone, Debug)]
struct Failure(io::ErrorKind, String);

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure(error.kind(), error.to_string())
    }
}

impl From<Failure> for io::Error {
    fn from(Failure(kind, text): Failure) -> io::Error {
        io::Error::new(kind, text)
    }
}

//! The HTTP server: what turns a [`Router`] into a service for byte streams.

mod connection;
mod date;
#[cfg(feature = "http2")]
mod http2;
#[cfg(feature = "tls")]
mod https;
mod incoming;
mod link;
mod reply;
mod service;
pub(crate) mod upgrade;

use std::io;

use corering_net::Stream;
use corering_server::Service;

use self::connection::Connection;
#[cfg(feature = "http2")]
pub(crate) use self::http2::Ticket;
pub(crate) use self::link::Link;
pub use self::service::HttpService;
pub(crate) use self::service::hears_from;
use self::upgrade::Upgradable;
use crate::Router;

impl<Family> Service<Stream<Family>> for Router {
    fn serve(&self, socket: Stream<Family>) -> impl Future<Output = io::Result<()>> {
        let (reader, writer) = socket.into_split();
        Upgradable::Http(Connection::new(self, Link::new(reader, writer, self.limits.clone())))
    }
}

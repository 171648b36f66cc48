//! The HTTP/1 server: what turns a [`Router`] into a service for byte streams.

mod connection;
mod date;
mod incoming;
mod link;
mod reply;

use std::io;

use corering_net::{TcpStream, UnixStream};
use corering_server::Service;

use self::connection::Connection;
pub(crate) use self::link::Link;
use crate::Router;

impl Service<TcpStream> for Router {
    fn serve(&self, socket: TcpStream) -> impl Future<Output = io::Result<()>> {
        Connection::new(self, socket.into_split())
    }
}

impl Service<UnixStream> for Router {
    fn serve(&self, socket: UnixStream) -> impl Future<Output = io::Result<()>> {
        Connection::new(self, socket.into_split())
    }
}

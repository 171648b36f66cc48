//! Putting one question to one server.
//!
//! Against forged replies, each query has a random id and a socket of its own, to which the kernel
//! gives a random port and delivers only what comes from the server.

use std::io;
use std::net::SocketAddr;

use corering_runtime::time::timeout;
use rustix::rand::{GetRandomFlags, getrandom};
use socket2::{Domain, Socket, Type};

use super::message::{Query, Question, Reply};
use super::settings::Settings;
use crate::framing::LengthField;
use crate::{TcpStream, UdpSocket};

/// Replies should stay within 512 bytes, but some servers send more.
const MAX_DATAGRAM_BYTES: usize = 4096;

/// Asks over UDP, and again over TCP if the reply did not fit.
pub(super) async fn exchange(
    question: &Question,
    server: SocketAddr,
    settings: &Settings,
) -> io::Result<Reply> {
    let mut id = [0; 2];
    getrandom(&mut id, GetRandomFlags::empty())?;
    let query = Query::new(question, u16::from_ne_bytes(id))?;
    if !settings.tcp_only {
        match timeout(settings.timeout, over_udp(&query, server)).await?? {
            Reply::Truncated => {}
            reply => return Ok(reply),
        }
    }
    timeout(settings.timeout, over_tcp(&query, server)).await?
}

async fn over_udp(query: &Query<'_>, server: SocketAddr) -> io::Result<Reply> {
    let socket = Socket::new(Domain::for_address(server), Type::DGRAM.nonblocking(), None)?;
    socket.connect(&server.into())?;
    let socket = UdpSocket::new(socket)?;
    socket.send(&query.bytes).await?;
    let mut buffer = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let datagram = socket.receive(&mut buffer).await?;
        if let Some(reply) = query.read_reply(&buffer[..datagram.len]) {
            return Ok(if datagram.truncated { Reply::Truncated } else { reply });
        }
    }
}

async fn over_tcp(query: &Query<'_>, server: SocketAddr) -> io::Result<Reply> {
    let (mut replies, queries) = TcpStream::connect_ip(server).await?.framed(LengthField::new(2));
    queries.send(&query.bytes).await?;
    while let Some(bytes) = replies.next().await? {
        if let Some(reply) = query.read_reply(bytes) {
            return Ok(reply);
        }
    }
    Ok(Reply::Failed("it closed the connection without an answer".into()))
}

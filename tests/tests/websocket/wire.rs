//! A client that makes its frames by hand, and shares no code with the product.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use corering::server::Running;
use corering_tests::blocking_client;

pub(crate) const TEXT: u8 = 0x81;
pub(crate) const BINARY: u8 = 0x82;
pub(crate) const CLOSE: u8 = 0x88;
pub(crate) const PING: u8 = 0x89;
pub(crate) const PONG: u8 = 0x8a;

/// It has the key of the example in RFC 6455, and lacks its blank line.
pub(crate) const REQUEST: &str = "GET / HTTP/1.1\r\nHost: chat.example\r\nUpgrade: websocket\r\n\
    Connection: keep-alive, Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\
    Sec-WebSocket-Version: 13\r\n";

/// A masked frame whose first byte is `first`.
pub(crate) fn frame(first: u8, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let (payload, mask) = (payload.as_ref(), [0x37, 0xfa, 0x21, 0x3d]);
    let length = match payload.len() {
        length @ ..126 => vec![0x80 | length as u8],
        length @ ..65536 => [&[0xfe][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[0xff][..], &(length as u64).to_be_bytes()].concat(),
    };
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first].into_iter().chain(length).chain(mask).chain(masked).collect()
}

pub(crate) struct Wire {
    pub(crate) stream: BufReader<TcpStream>,
    pub(crate) head: String,
}

impl Wire {
    /// Sends `bytes`, and reads the head of the answer.
    pub(crate) fn ask(server: &Running, bytes: impl AsRef<[u8]>) -> Self {
        let stream = BufReader::new(blocking_client(server.local_addr()));
        let mut wire = Self { stream, head: String::new() };
        wire.send(bytes);
        while !wire.head.ends_with("\r\n\r\n") {
            assert_ne!(wire.stream.read_line(&mut wire.head).unwrap(), 0, "{}", wire.head);
        }
        wire
    }

    pub(crate) fn with(server: &Running, field: &str) -> Self {
        Self::ask(server, format!("{REQUEST}{field}\r\n\r\n"))
    }

    pub(crate) fn open(server: &Running) -> Self {
        let wire = Self::ask(server, format!("{REQUEST}\r\n"));
        assert_eq!(wire.status(), "101");
        wire
    }

    pub(crate) fn status(&self) -> &str {
        &self.head[9..12]
    }

    pub(crate) fn field(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.stream.get_ref().write_all(bytes.as_ref()).unwrap();
        self
    }

    #[track_caller]
    fn take(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.stream.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// The first byte and the payload of the next frame.
    #[track_caller]
    pub(crate) fn read(&mut self) -> (u8, Vec<u8>) {
        let start = self.take(2);
        let digits = match start[1] {
            126 => self.take(2),
            127 => self.take(8),
            length => vec![length],
        };
        let length = digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit));
        (start[0], self.take(length))
    }

    #[track_caller]
    pub(crate) fn gets(&mut self, first: u8, payload: impl AsRef<[u8]>) -> &mut Self {
        assert_eq!(self.read(), (first, payload.as_ref().to_vec()));
        self
    }

    #[track_caller]
    pub(crate) fn gets_close(&mut self, code: u16) -> &mut Self {
        let (first, payload) = self.read();
        assert_eq!((first, &payload[..2]), (CLOSE, &code.to_be_bytes()[..]), "{payload:?}");
        self
    }

    #[track_caller]
    pub(crate) fn gets_eof(&mut self) {
        assert_eq!(self.stream.fill_buf().unwrap(), b"");
    }
}

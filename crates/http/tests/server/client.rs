//! A blocking client that sends exactly the bytes it is given, and shares no code with the server.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::wire::Wire;

/// The head of an HTTP/1.1 request that starts with `line` and has `fields`.
pub(crate) fn head(line: &str, fields: &[&str]) -> String {
    let fields: String = fields.iter().map(|field| format!("{field}\r\n")).collect();
    format!("{line} HTTP/1.1\r\nHost: test\r\n{fields}\r\n")
}

pub(crate) fn get(path: &str) -> String {
    head(&format!("GET {path}"), &[])
}

/// The head of a POST that declares `length`.
pub(crate) fn post(path: &str, length: usize) -> String {
    head(&format!("POST {path}"), &[&format!("Content-Length: {length}")])
}

pub(crate) fn post_chunked(path: &str) -> String {
    head(&format!("POST {path}"), &["Transfer-Encoding: chunked"])
}

pub(crate) struct Client(BufReader<Wire>);

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    fields: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(found, _)| found == name).map(|(_, value)| &**value)
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub(crate) fn is(&self, status: u16, text: &str) {
        assert_eq!((self.status, self.text()), (status, text));
    }
}

impl Client {
    pub(crate) fn connect(address: SocketAddr) -> Self {
        Self::on(Wire::connect(address))
    }

    pub(crate) fn on(wire: Wire) -> Self {
        Self(BufReader::new(wire))
    }

    pub(crate) fn wire(&self) -> &Wire {
        self.0.get_ref()
    }

    /// Whether any of a reply has arrived.
    pub(crate) fn has_input(&mut self) -> bool {
        self.socket().set_nonblocking(true).unwrap();
        let has_input = self.0.fill_buf().is_ok();
        self.socket().set_nonblocking(false).unwrap();
        has_input
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        &self.wire().socket
    }

    #[track_caller]
    pub(crate) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.wire().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub(crate) fn half_close(&mut self) -> &mut Self {
        self.wire().half_close();
        self
    }

    #[track_caller]
    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.strip_suffix("\r\n").expect("a whole line").to_owned()
    }

    #[track_caller]
    fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    /// The next reply, without reading any body.
    #[track_caller]
    pub(crate) fn head(&mut self) -> Reply {
        let line = self.line();
        let status = line.strip_prefix("HTTP/1.1 ").expect(&line)[..3].parse().unwrap();
        let mut fields = Vec::new();
        while let Some((name, value)) = self.line().split_once(": ") {
            fields.push((name.to_lowercase(), value.to_owned()));
        }
        Reply { status, fields, body: Vec::new() }
    }

    /// The next chunk, which is empty at the end of the body.
    #[track_caller]
    pub(crate) fn chunk(&mut self) -> Vec<u8> {
        let size = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = self.bytes(size);
        assert_eq!(self.line(), "");
        chunk
    }

    #[track_caller]
    pub(crate) fn reply(&mut self) -> Reply {
        let mut reply = self.head();
        reply.body = match (reply.header("content-length"), reply.header("transfer-encoding")) {
            (Some(length), None) => self.bytes(length.parse().unwrap()),
            (None, Some("chunked")) => std::iter::repeat_with(|| self.chunk())
                .take_while(|c| !c.is_empty())
                .flatten()
                .collect(),
            (None, None) => self.rest().unwrap(),
            framing => panic!("ambiguous framing {framing:?}"),
        };
        reply
    }

    /// Everything up to the end of the connection.
    pub(crate) fn rest(&mut self) -> io::Result<Vec<u8>> {
        let mut rest = Vec::new();
        self.0.read_to_end(&mut rest).map(|_| rest)
    }

    /// The next reply, which must say that it is the last, and be so.
    #[track_caller]
    pub(crate) fn last_reply(&mut self) -> Reply {
        let reply = self.reply();
        assert_eq!(reply.header("connection"), Some("close"), "{reply:?}");
        self.assert_closed();
        reply
    }

    #[track_caller]
    pub(crate) fn assert_closed(&mut self) {
        assert_eq!(self.rest().unwrap(), b"");
    }

    /// Checks that another request gets its own reply.
    #[track_caller]
    pub(crate) fn assert_usable(&mut self) {
        self.send(get("/")).reply().is(200, "hello");
    }
}

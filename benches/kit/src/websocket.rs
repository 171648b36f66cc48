//! As much of WebSocket as a client needs that knows every byte that must come back.

use std::io::{self, Read, Write};
use std::net::TcpStream;

/// Upgrades `stream`, whose server must not speak first.
pub fn shake_hands(mut stream: &TcpStream, path: &str) -> io::Result<()> {
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n"
    );
    stream.write_all(request.as_bytes())?;
    let (mut head, mut chunk) = (Vec::new(), [0; 512]);
    while !head.ends_with(b"\r\n\r\n") {
        match stream.read(&mut chunk)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => head.extend_from_slice(&chunk[..count]),
        }
    }
    let is_accepted = head.starts_with(b"HTTP/1.1 101");
    is_accepted.then_some(()).ok_or_else(|| io::Error::other("the upgrade was refused"))
}

/// One message as a client sends it, and as a server does.
pub fn frames(payload: &[u8], is_text: bool) -> (Vec<u8>, Vec<u8>) {
    let mut header = vec![if is_text { 0x81 } else { 0x82 }];
    match payload.len() {
        length @ ..126 => header.push(length as u8),
        length @ ..65536 => header.extend([126].into_iter().chain((length as u16).to_be_bytes())),
        length => header.extend([127].into_iter().chain((length as u64).to_be_bytes())),
    }
    let (from_server, mask) = ([&header, payload].concat(), [0x5a, 0x1c, 0xe3, 0x97]);
    header[1] |= 0x80;
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    (header.into_iter().chain(mask).chain(masked).collect(), from_server)
}

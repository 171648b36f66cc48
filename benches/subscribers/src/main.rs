//! `bench-subscribers ADDRESS SUBSCRIBERS BURST LINE_BYTES [websocket]`: publishes bursts of lines, and
//! reads each burst back from every subscriber before the next. On a WebSocket, each line is a text.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use bench_kit::{Round, argument, websocket};

fn main() -> io::Result<()> {
    let address: SocketAddr = argument(1, "an address");
    let [count, burst, line_bytes]: [usize; 3] =
        [argument(2, "a count"), argument(3, "a burst"), argument(4, "a size")];
    let is_websocket = std::env::args().any(|word| word == "websocket");
    // A line as it is sent, and as it comes back.
    let encode = |line: String| match is_websocket {
        true => websocket::frames(line.as_bytes(), true),
        false => (line.clone().into(), line.into()),
    };
    let connect = |path| {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(10)))?;
        if is_websocket {
            websocket::shake_hands(&stream, path)?;
        }
        io::Result::Ok(stream)
    };
    let mut buffer = Vec::new();
    let mut expect = |mut stream: &TcpStream, expected: &[u8]| {
        buffer.resize(expected.len(), 0);
        stream.read_exact(&mut buffer)?;
        if buffer == expected { Ok(()) } else { Err(io::Error::other("a wrong message came")) }
    };

    let mut subscribers = Vec::new();
    for _ in 0..count {
        let mut stream = connect("/subscribe")?;
        let (request, reply) = encode("subscribe\n".into());
        stream.write_all(&request)?;
        expect(&stream, &reply)?;
        subscribers.push(stream);
    }
    let (mut publisher, mut numbers, mut round) = (connect("/publish")?, 0u64.., Round::begin());
    loop {
        let line = |number: u64| format!("{number:019}{}\n", ".".repeat(line_bytes - 20));
        let (sent, lines): (Vec<_>, Vec<_>) =
            numbers.by_ref().take(burst).map(line).map(encode).unzip();
        let lines = lines.concat();
        publisher.write_all(&sent.concat())?;
        // From the last, so that the client waits once and not for each subscriber in turn.
        subscribers.iter().rev().try_for_each(|stream| expect(stream, &lines))?;
        if !round.count((count * burst) as u64) {
            return Ok(());
        }
    }
}

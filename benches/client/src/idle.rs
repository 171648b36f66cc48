//! Opens many connections, uses each once, and holds them while the runner reads memory.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use crate::exchange::Exchange;

/// Exchanges on one connection before the window. They touch the buffers that a server allocates
/// once for all its connections, which would otherwise be counted as a cost of each.
const WARM_UP_EXCHANGES: usize = 5000;

/// Time for the server to finish what it does after its last reply.
const SETTLE: Duration = Duration::from_millis(100);

pub(crate) fn run(address: SocketAddr, connections: u32, exchange: &Exchange) -> io::Result<()> {
    let mut reply = vec![0; exchange.reply_bytes];
    let mut converse = |mut stream: &TcpStream, serial| {
        stream.write_all(exchange.request(serial))?;
        stream.read_exact(&mut reply)?;
        exchange.check(serial, 0, &reply)
    };
    let first = exchange.connect(address)?;
    (0..WARM_UP_EXCHANGES).try_for_each(|serial| converse(&first, serial))?;

    bench_kit::start();
    let mut streams = Vec::new();
    for serial in 0..connections as usize {
        let stream = exchange.connect(address)?;
        converse(&stream, serial)?;
        streams.push(stream);
    }
    std::thread::sleep(SETTLE);
    bench_kit::done(connections.into());

    // A server that had dropped them would have looked small.
    streams.iter().enumerate().try_for_each(|(serial, stream)| converse(stream, serial))
}

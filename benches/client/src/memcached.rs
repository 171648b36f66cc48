//! Fills a memcached server, and builds the commands that then load it.

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use crate::exchange::Exchange;

const KEYS: usize = 10_000;

fn value(key: usize) -> String {
    format!("{key:0100}")
}

fn set(key: usize) -> String {
    format!("set key:{key:05} 0 0 100\r\n{}\r\n", value(key))
}

/// Each exchange is `depth` commands on random keys. Every 16th is a `set`, and the others are `get`s.
pub(crate) fn fill(address: SocketAddr, depth: usize) -> io::Result<Exchange> {
    let mut stream = crate::connect(address)?;
    stream.write_all((0..KEYS).map(set).collect::<String>().as_bytes())?;
    // A value that was not stored shows later, as a wrong reply.
    stream.read_exact(&mut vec![0; KEYS * "STORED\r\n".len()])?;

    let (variants, mut random) = (KEYS.div_ceil(depth), fastrand::Rng::with_seed(1));
    let (mut requests, mut replies) = (String::new(), String::new());
    for command in 0..variants * depth {
        let key = random.usize(..KEYS);
        if command % depth % 16 == 15 {
            requests += &set(key);
            replies += "STORED\r\n";
        } else {
            requests += &format!("get key:{key:05}\r\n");
            replies += &format!("VALUE key:{key:05} 0 100\r\n{}\r\nEND\r\n", value(key));
        }
    }
    Ok(Exchange::listed(requests.into(), replies.into(), variants, depth))
}

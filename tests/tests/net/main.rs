//! Addresses, names, framing, UDP and Unix sockets, through the public interface.

mod addresses;
mod dns_faults;
mod dns_files;
mod dnsmasq;
mod eyeballs;
mod framing;
mod name_server;
mod system_calls;
mod udp;
mod unix;

use std::net::{IpAddr, SocketAddr};

use corering::net::dns::{Resolver, ResolverBuilder};
use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

/// A resolver that asks only `server`, and reads none of this machine's files.
fn asking(server: SocketAddr) -> ResolverBuilder {
    Resolver::builder().hosts_file("/dev/null").resolv_conf("/dev/null").server(server)
}

fn file_with(text: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

fn ips<const N: usize>(texts: [&str; N]) -> Vec<IpAddr> {
    texts.map(|text| text.parse().unwrap()).into()
}

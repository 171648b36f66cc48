//! Whom to ask and for which names, as resolv.conf(5) describes it.

use std::fs;
use std::net::{SocketAddr, SocketAddrV6};
use std::time::Duration;

use resolv_conf::{Config, ScopedIp};

use super::name::{check_name, without_root};

const PORT: u16 = 53;

#[derive(Debug, PartialEq)]
pub(super) struct Settings {
    /// At least one.
    pub(super) servers: Vec<SocketAddr>,
    pub(super) timeout: Duration,
    pub(super) attempts: usize,
    pub(super) rotate: bool,
    pub(super) tcp_only: bool,
    pub(super) ipv4_only: bool,
    search: Vec<String>,
    ndots: usize,
}

impl Settings {
    /// Skips the lines and options that it does not understand, and caps numbers, as the C library
    /// does. It may block.
    pub(super) fn parse(text: &str) -> Settings {
        let (config, _skipped) = Config::parse_with_errors(text.as_bytes());
        let mut search: Vec<String> = config.get_last_search_or_domain().cloned().collect();
        if search.is_empty() {
            search.extend(config.get_system_domain());
        }
        Settings {
            servers: config.get_nameservers_or_local().iter().map(server_address).collect(),
            timeout: Duration::from_secs(config.timeout.clamp(1, 30).into()),
            attempts: config.attempts.clamp(1, 5) as usize,
            rotate: config.rotate,
            tcp_only: config.use_vc,
            ipv4_only: config.no_aaaa,
            search: search.iter().map(|domain| without_root(domain).to_ascii_lowercase()).collect(),
            ndots: config.ndots.min(15) as usize,
        }
    }

    /// The complete names to ask for, in order.
    pub(super) fn candidates(&self, name: &str) -> Vec<String> {
        if let Some(complete) = name.strip_suffix('.') {
            return vec![complete.to_owned()];
        }
        let mut names: Vec<String> = (self.search.iter().filter(|domain| !domain.is_empty()))
            .map(|domain| format!("{name}.{domain}"))
            .filter(|name| check_name(name).is_ok())
            .collect();
        let place = if name.matches('.').count() >= self.ndots { 0 } else { names.len() };
        names.insert(place, name.to_owned());
        names
    }
}

fn server_address(server: &ScopedIp) -> SocketAddr {
    let ScopedIp::V6(ip, Some(interface)) = server else {
        return SocketAddr::new(server.into(), PORT);
    };
    let index = fs::read_to_string(format!("/sys/class/net/{interface}/ifindex"));
    let scope = index.as_deref().unwrap_or(interface).trim().parse().unwrap_or(0);
    SocketAddrV6::new(*ip, PORT, 0, scope).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_keep_their_order_and_scope() {
        let text =
            "nameserver 127.0.0.2\nnameserver oops\nnameserver fe80::1%lo\nnameserver fe80::2%7";
        let servers = ["127.0.0.2:53", "[fe80::1%1]:53", "[fe80::2%7]:53"];
        assert_eq!(Settings::parse(text).servers, servers.map(|server| server.parse().unwrap()));
        assert!(Settings::parse("").servers.iter().all(|server| server.ip().is_loopback()));
    }

    #[test]
    fn numbers_are_capped() {
        let settings = Settings::parse("options timeout:999 attempts:0 ndots:99");
        assert_eq!((settings.timeout.as_secs(), settings.attempts, settings.ndots), (30, 1, 15));
    }
}

//! Which proxy, if any, a request goes through. The variables are read as curl reads them.

use std::net::IpAddr;
use std::{fmt, io};

use corering_net::Address;
use ipnet::IpNet;

use super::error::invalid_input;
use super::target::{Secret, Target};

/// The proxies of a [`Client`](super::Client).
///
/// A proxy is written `[http://][user:password@]host[:port]`. One that is malformed or of another
/// kind, such as SOCKS, fails the requests that would go through it: they never go around it.
#[derive(Clone, Default)]
pub struct Proxies {
    plain: Option<Setting>,
    tls: Option<Setting>,
    exceptions: Vec<Exception>,
}

/// A proxy, or what is wrong with its URL.
type Setting = Result<Proxy, String>;

#[derive(Clone)]
pub(super) struct Proxy {
    pub(super) address: Address,
    /// The value of a `Proxy-Authorization` field.
    pub(super) login: Option<Secret>,
}

#[derive(Clone)]
struct Exception {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone)]
enum Hosts {
    All,
    Network(IpNet),
    /// A name and all names under it.
    Domain(String),
}

impl Proxies {
    /// Every request goes straight to its server.
    pub fn none() -> Self {
        Self::default()
    }

    /// Every request goes through the proxy at `url`.
    pub fn all(url: &str) -> Self {
        let setting = Some(setting("the proxy", url));
        Self { plain: setting.clone(), tls: setting, exceptions: Vec::new() }
    }

    /// From `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`, or else the same in capitals.
    /// An empty variable counts as unset.
    ///
    /// `HTTP_PROXY` is ignored: under CGI, a request's `Proxy` field sets it.
    pub fn from_env() -> Self {
        let first_of = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
                (!value.is_empty()).then_some((name, value))
            })
        };
        let proxy = |names| {
            let found = first_of(names).or_else(|| first_of(&["all_proxy", "ALL_PROXY"]));
            found.map(|(name, url)| setting(name, &url))
        };
        let (plain, tls) = (proxy(&["http_proxy"]), proxy(&["https_proxy", "HTTPS_PROXY"]));
        let (_, exceptions) = first_of(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        Self { plain, tls, exceptions: Vec::new() }.except(&exceptions)
    }

    /// Adds hosts that are reached directly, written as in `no_proxy`: names (each with all under
    /// it), addresses, networks such as `10.0.0.0/8`, or `*`, between commas or spaces. A name or an
    /// address may have a port. No name is looked up to match an address.
    #[must_use]
    pub fn except(mut self, hosts: &str) -> Self {
        let entries = hosts.split(',').flat_map(str::split_whitespace);
        self.exceptions.extend(entries.map(Exception::parse));
        self
    }

    pub(super) fn choose(&self, target: &Target) -> io::Result<Option<Proxy>> {
        if self.exceptions.iter().any(|exception| exception.covers(target.host(), target.port())) {
            return Ok(None);
        }
        let setting = if target.is_tls() { &self.tls } else { &self.plain };
        setting.clone().transpose().map_err(invalid_input)
    }
}

fn setting(name: &str, url: &str) -> Setting {
    let proxy = || {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(invalid_input("only an http:// proxy is supported"));
        }
        let target = Target::parse(&format!("http://{rest}"))?;
        // Otherwise a part of such a password would pass for a port, and later errors would show it.
        if target.url.as_str().contains('@') {
            return Err(invalid_input("in a password, write / as %2F, ? as %3F and # as %23"));
        }
        Ok(Proxy { address: target.address()?, login: target.login })
    };
    proxy().map_err(|error| format!("{name} cannot be used: {error}"))
}

impl Exception {
    fn parse(entry: &str) -> Self {
        let with_port = entry
            .rsplit_once(':')
            .filter(|(host, _)| !host.contains(':') || host.ends_with(']'))
            .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))));
        let (host, port) = with_port.unwrap_or((entry, None));
        let hosts = match host.parse().ok().or_else(|| ip_address(host).map(IpNet::from)) {
            Some(network) => Hosts::Network(network),
            None if host == "*" => Hosts::All,
            None => Hosts::Domain(host.trim_start_matches('*').trim_matches('.').to_lowercase()),
        };
        Self { hosts, port }
    }

    /// `host` is in lower case.
    fn covers(&self, host: &str, port: u16) -> bool {
        let covers_host = match (&self.hosts, ip_address(host)) {
            (Hosts::All, _) => true,
            (Hosts::Network(network), Some(address)) => network.contains(&address),
            (Hosts::Domain(domain), None) => (host.trim_end_matches('.').strip_suffix(domain))
                .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            _ => false,
        };
        covers_host && self.port.is_none_or(|only| only == port)
    }
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

impl fmt::Debug for Proxies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |setting: &Option<Setting>| {
            setting.clone().map(|proxy| proxy.map(|proxy| proxy.address.to_string()))
        };
        f.debug_struct("Proxies")
            .field("http", &shown(&self.plain))
            .field("https", &shown(&self.tls))
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_direct(exceptions: &str, url: &str) -> bool {
        let proxies = Proxies::all("127.0.0.1:1").except(exceptions);
        proxies.choose(&Target::parse(url).unwrap()).unwrap().is_none()
    }

    #[test]
    fn exceptions_match_whole_labels_networks_and_ports() {
        let cases = [
            ("*", "http://a.test", true),
            ("", "http://a.test", false),
            (" , .", "http://a.test", false),
            ("x.test, A.Test\r\n", "https://b.a.TEST./", true),
            ("x.test a.test", "http://a.test", true),
            (".a.test", "http://a.test", true),
            ("*.a.test", "http://b.a.test", true),
            ("a.test", "http://ba.test", false),
            ("a.test", "http://a.test.evil.test", false),
            ("a.test:443", "https://a.test", true),
            ("a.test:443", "http://a.test", false),
            ("127.0.0.0/8", "http://127.9.9.9:81", true),
            ("127.0.0.0/24", "http://127.9.9.9", false),
            ("0.0.1", "http://127.0.0.1", false),
            ("127.0.0.1", "http://localhost", false),
            ("::1", "http://[0::1]:81", true),
            ("[::1]:81", "http://[::1]:81", true),
            ("[::1]:81", "http://[::1]", false),
            ("::/120", "http://[::1]", true),
        ];
        for (exceptions, url, expected) in cases {
            assert_eq!(is_direct(exceptions, url), expected, "{url} with {exceptions:?}");
        }
    }

    #[test]
    fn any_list_parses_and_keeps_its_good_entries() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let noise: String = (0..12)
                .map(|_| random.choice("[]:./1é ,x".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            assert!(is_direct(&format!("{noise},a.test"), "http://a.test"), "{noise}");
            assert!(!is_direct(&noise, "http://a.test"), "{noise}");
        }
    }
}

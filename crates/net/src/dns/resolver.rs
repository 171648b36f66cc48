//! The resolver as users see it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use std::{fmt, io};

use corering_runtime::spawn_blocking;

use super::files::Sources;
use super::in_flight::InFlight;
use super::stub::{Found, Stub};
use super::{Failure, check_name, is_localhost};
use crate::bind::with_context;

/// Looks up host names for one worker. Clones share its cache.
///
/// Tasks that want the same name at the same time share one lookup. `localhost`, and names that end
/// in `.localhost`, are the loopback addresses without any lookup.
#[derive(Clone)]
pub struct Resolver(Source);

#[derive(Clone)]
enum Source {
    Stub(Rc<Stub>),
    System(Rc<InFlight<String, Result<Vec<IpAddr>, Failure>>>),
}

/// The settings of a [`Resolver`] that asks name servers itself.
#[derive(Clone, Debug)]
#[must_use = "call build to get the resolver"]
pub struct ResolverBuilder {
    sources: Sources,
    cache_entries: usize,
}

impl Resolver {
    /// One that follows `/etc/hosts` and `/etc/resolv.conf`, and asks name servers itself. It reads
    /// the files on the blocking pool, and notices a change within a second.
    pub fn new() -> Resolver {
        Resolver::builder().build()
    }

    /// Like [`new`](Resolver::new), with other settings.
    pub fn builder() -> ResolverBuilder {
        ResolverBuilder { sources: Sources::default(), cache_entries: 4096 }
    }

    /// One that calls the C library's `getaddrinfo` on the blocking pool, and so follows
    /// `/etc/nsswitch.conf` (mDNS, LDAP). It has no cache.
    pub fn system() -> Resolver {
        Resolver(Source::System(Rc::new(InFlight::new())))
    }

    /// All addresses of `host`, which may also be an IP address: at least one, IPv4 first.
    /// Dropping the future ends the lookup, unless another task waits for the same one.
    ///
    /// # Errors
    /// `InvalidInput` for a malformed name, `NotFound` for one without an address, `TimedOut` or
    /// `HostUnreachable` if no name server answers, and `Other` if they answer with a failure. The
    /// system's resolver does not tell the last four apart.
    pub async fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        let mut found = self.find(host).await?;
        found.finish().await;
        found.addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(found.addresses)
    }

    /// Like `resolve`, but returns as soon as one family has addresses.
    pub(crate) async fn find(&self, host: &str) -> io::Result<Found> {
        let found = async {
            if let Ok(address) = host.parse() {
                return Ok(Found::complete(vec![address]));
            }
            check_name(host).map_err(|why| io::Error::new(io::ErrorKind::InvalidInput, why))?;
            if is_localhost(host) {
                let loopback = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
                return Ok(Found::complete(loopback));
            }
            match &self.0 {
                Source::Stub(stub) => stub.find(host).await,
                Source::System(lookups) => {
                    let addresses = lookups.join(host.to_owned(), ask_system(host.to_owned()));
                    Ok(Found::complete(addresses.await?))
                }
            }
        };
        found.await.map_err(|error| with_context(&error, format_args!("cannot resolve {host:?}")))
    }
}

async fn ask_system(host: String) -> Result<Vec<IpAddr>, Failure> {
    let lookup = spawn_blocking(move || (host, 0).to_socket_addrs());
    let addresses: Vec<_> = lookup.await.map_err(io::Error::from)??.map(|at| at.ip()).collect();
    if addresses.is_empty() {
        return Err(Failure(io::ErrorKind::NotFound, "no such host".into()));
    }
    Ok(addresses)
}

impl Default for Resolver {
    fn default() -> Resolver {
        Resolver::new()
    }
}

impl fmt::Debug for Resolver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Resolver").finish_non_exhaustive()
    }
}

impl ResolverBuilder {
    /// Reads this file in place of `/etc/hosts`. Lookups fail while it cannot be read.
    pub fn hosts_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.hosts_file = Some(path.into());
        self
    }

    /// Reads this file in place of `/etc/resolv.conf`. Lookups fail while it cannot be read.
    pub fn resolv_conf(mut self, path: impl Into<PathBuf>) -> Self {
        self.sources.resolv_conf = Some(path.into());
        self
    }

    /// Asks this name server, and none of those in resolv.conf. Call it again to add more.
    pub fn server(mut self, address: SocketAddr) -> Self {
        self.sources.servers.push(address);
        self
    }

    /// How long to wait for one server's reply. Default: what resolv.conf says, or 5 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.sources.timeout = Some(timeout);
        self
    }

    /// How many answers to keep, of which a name takes two; 0 keeps none. Default: 4,096.
    pub fn cache_entries(mut self, count: usize) -> Self {
        self.cache_entries = count;
        self
    }

    /// Makes the resolver. It reads no file until its first lookup.
    pub fn build(self) -> Resolver {
        Resolver(Source::Stub(Rc::new(Stub::new(self.sources, self.cache_entries))))
    }
}

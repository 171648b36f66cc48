//! The ways in which users name a host and port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::{fmt, io};

/// A host and a port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// One that needs no lookup.
    Ip(SocketAddr),
    /// A host name and a port.
    Name(String, u16),
}

/// Anything that names a host and a port: `"127.0.0.1:80"`, `"[::1]:80"`, `"localhost:80"`, a
/// `SocketAddr`, or a pair of host and port.
pub trait ToAddress {
    /// Parses it, without any lookup.
    ///
    /// # Errors
    /// If the host or the port is missing or malformed.
    fn to_address(&self) -> io::Result<Address>;
}

impl Address {
    /// The IP addresses that it stands for; at least one.
    pub(crate) async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Address::Ip(address) => Ok(vec![*address]),
            Address::Name(name, _) => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("{name:?} is not an IP address"),
            )),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Address::Ip(address) => address.fmt(formatter),
            Address::Name(name, port) => write!(formatter, "{name}:{port}"),
        }
    }
}

fn invalid(text: &str, problem: &str) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidInput,
        format!("invalid address {text:?}: {problem}; write it as 127.0.0.1:8080 or [::1]:8080"),
    )
}

impl ToAddress for str {
    fn to_address(&self) -> io::Result<Address> {
        if let Ok(address) = self.parse() {
            return Ok(Address::Ip(address));
        }
        let (host, port) =
            self.rsplit_once(':').ok_or_else(|| invalid(self, "it needs a host and a port"))?;
        let port =
            port.parse().map_err(|_| invalid(self, "the port is not a number from 0 to 65535"))?;
        if host.is_empty() || host.contains([':', '/', '[']) {
            return Err(invalid(self, "the host is not a name or an IP address"));
        }
        (host, port).to_address()
    }
}

impl ToAddress for (&str, u16) {
    fn to_address(&self) -> io::Result<Address> {
        let &(host, port) = self;
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        Ok(bare.parse().map_or_else(
            |_| Address::Name(host.to_owned(), port),
            |ip| Address::Ip(SocketAddr::new(ip, port)),
        ))
    }
}

impl ToAddress for (String, u16) {
    fn to_address(&self) -> io::Result<Address> {
        (self.0.as_str(), self.1).to_address()
    }
}

impl ToAddress for String {
    fn to_address(&self) -> io::Result<Address> {
        self.as_str().to_address()
    }
}

impl ToAddress for Address {
    fn to_address(&self) -> io::Result<Address> {
        Ok(self.clone())
    }
}

impl<T: ToAddress + ?Sized> ToAddress for &T {
    fn to_address(&self) -> io::Result<Address> {
        (**self).to_address()
    }
}

macro_rules! already_ip {
    ($($type:ty),*) => {$(
        impl ToAddress for $type {
            fn to_address(&self) -> io::Result<Address> {
                Ok(Address::Ip((*self).into()))
            }
        }
    )*};
}

already_ip!(
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6,
    (IpAddr, u16),
    (Ipv4Addr, u16),
    (Ipv6Addr, u16)
);

//! The ways in which users name a host and port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::{fmt, io};

use crate::dns;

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
    /// The socket addresses that it stands for: at least one, IPv4 first. A name is looked up with
    /// [`dns::resolve`], which says what fails and what dropping the future does.
    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self {
            Address::Ip(address) => Ok(vec![*address]),
            Address::Name(name, port) => {
                let addresses = Box::pin(dns::resolve(name)).await?;
                Ok(addresses.into_iter().map(|ip| SocketAddr::new(ip, *port)).collect())
            }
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
        if self.contains("://") {
            return Err(invalid(self, "it is a URL"));
        }
        let (host, port) = (self.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')))
            .ok_or_else(|| invalid(self, "it needs a host and a port"))?;
        if host.contains(':') && !host.starts_with('[') {
            return Err(invalid(self, "an IPv6 address needs brackets, and then a port"));
        }
        let port = (port.parse().ok().filter(|_| !port.starts_with('+')))
            .ok_or_else(|| invalid(self, "the port is not a number from 0 to 65535"))?;
        dns::check_name(host).map_err(|problem| invalid(self, problem))?;
        Ok(Address::Name(host.to_owned(), port))
    }
}

impl ToAddress for (&str, u16) {
    fn to_address(&self) -> io::Result<Address> {
        let &(host, port) = self;
        if host.contains(':') && !host.starts_with('[') {
            format!("[{host}]:{port}").to_address()
        } else {
            format!("{host}:{port}").to_address()
        }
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

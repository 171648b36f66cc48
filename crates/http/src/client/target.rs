//! The URL of a request, with its credentials taken out. No error here quotes a URL.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
pub(super) use corering_net::internal::Secret;
use corering_net::{Address, ToAddress};
use percent_encoding::percent_decode_str;
use url::{ParseError, Position, Url};

use super::error::invalid_input;
use super::{Error, Result};

pub(super) struct Target {
    /// It has a host, and no user or password.
    pub(super) url: Url,
    /// The user and password that it had, as the value of an `Authorization` field.
    pub(super) login: Option<Secret>,
}

impl Target {
    #[inline]
    pub(super) fn parse(text: &str) -> io::Result<Self> {
        Self::checked(Url::parse(text), &["http", "https"])
    }

    /// Also takes the schemes of WebSocket.
    pub(super) fn parse_any(text: &str) -> Result<Self> {
        Self::checked(Url::parse(text), &["http", "https", "ws", "wss"]).map_err(Error::NotSent)
    }

    /// Where a `Location` field leads from here.
    pub(super) fn join(&self, location: &str) -> io::Result<Self> {
        Self::checked(self.url.join(location), &["http", "https"])
    }

    #[inline]
    fn checked(url: Result<Url, ParseError>, schemes: &[&str]) -> io::Result<Self> {
        let mut url = match url {
            Ok(url) if schemes.contains(&url.scheme()) => url,
            Ok(_) | Err(ParseError::RelativeUrlWithoutBase) => {
                let schemes = schemes.join(":// or ");
                return Err(invalid_input(format!("invalid URL: it must start with {schemes}://")));
            }
            Err(error) => return Err(invalid_input(format!("invalid URL: {error}"))),
        };
        let mut login = None;
        if !url.username().is_empty() || url.password().is_some() {
            let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
            let (user, password) = (url.username(), url.password().unwrap_or_default());
            login = Some(basic_credentials(&decode(user), &decode(password)).into());
            let removed = url.set_password(None).and(url.set_username(""));
            removed.expect("these schemes have a host, and so may have credentials");
        }
        Ok(Self { url, login })
    }

    /// The scheme, the host, and the port unless it is the usual one. It is safe to show.
    #[inline]
    pub(super) fn origin(&self) -> &str {
        &self.url[..Position::BeforePath]
    }

    pub(super) fn is_tls(&self) -> bool {
        matches!(self.url.scheme(), "https" | "wss")
    }

    /// An IPv6 address has its brackets.
    pub(super) fn host(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterHost]
    }

    pub(super) fn port(&self) -> u16 {
        self.url.port_or_known_default().expect("these schemes have a usual port")
    }

    pub(super) fn address(&self) -> io::Result<Address> {
        (self.host(), self.port()).to_address()
    }
}

/// The value of an `Authorization` field (RFC 7617).
pub(super) fn basic_credentials(user: &[u8], password: &[u8]) -> String {
    format!("Basic {}", BASE64_STANDARD.encode([user, password].join(&b':')))
}

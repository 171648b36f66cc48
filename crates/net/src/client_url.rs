//! The URL of a database, as its client reads it.
//!
//! No error here quotes the URL, a password or the value of an option.

use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use percent_encoding::percent_decode_str;
use url::{ParseError, Position, Url};

use crate::pool::Limits;
use crate::{Address, ToAddress};

const ENCODE: &str =
    "in a user name or password, write / as %2F, ? as %3F, # as %23, @ as %40 and % as %25";

/// A password, which `Debug` hides.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(Vec<u8>);

impl Secret {
    /// The password itself.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl<T: Into<Vec<u8>>> From<T> for Secret {
    fn from(password: T) -> Secret {
        Secret(password.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<hidden>")
    }
}

/// `scheme://user:password@host:port/path?option=value`, with every part percent-decoded.
///
/// A client takes the options that it knows, and then calls [`finish`](ClientUrl::finish), which
/// names any that is left. In the name of an option, letter case, `-` and `_` do not matter.
#[derive(Debug)]
pub struct ClientUrl {
    /// In lower case.
    pub scheme: String,
    /// `None` if absent or empty.
    pub user: Option<String>,
    /// `None` if absent or empty.
    pub password: Option<Secret>,
    /// Without the brackets of an IPv6 address; `localhost` if absent.
    pub host: String,
    /// `None` if absent.
    pub port: Option<u16>,
    /// Empty, or starting with `/`.
    pub path: String,
    options: Vec<(String, Secret)>,
    known: Vec<&'static str>,
}

fn invalid(problem: impl fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("invalid URL: {problem}"))
}

fn decode(part: &str, text: &str) -> io::Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| invalid(format_args!("{part} is not UTF-8")))?.into_owned())
}

fn secret(text: &str) -> Secret {
    Secret(percent_decode_str(text).collect())
}

fn same_name(left: &str, right: &str) -> bool {
    let plain = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
    plain(left) == plain(right)
}

impl ClientUrl {
    /// Parses `text`, whose scheme must be among `schemes`.
    pub fn parse(text: &str, schemes: &[&str]) -> io::Result<ClientUrl> {
        let scheme = text.trim().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let Some(scheme) = scheme.filter(|scheme| schemes.contains(&scheme.as_str())) else {
            return Err(invalid(format_args!("it must start with {}://", schemes.join(":// or "))));
        };
        let url = match Url::parse(text) {
            // `user:password@/database?socket=...` is common, though the URL standard forbids it.
            Err(ParseError::EmptyHost) => Url::parse(&text.replacen("@/", "@localhost/", 1)),
            parsed => parsed,
        };
        let url = url.map_err(|error| invalid(format_args!("{error}; {ENCODE}")))?;
        let host = url.host_str().filter(|host| !host.is_empty());
        // Otherwise a part of such a password would pass for a port, a path or an option, and
        // later errors would show it.
        let only_path = text.trim()[scheme.len()..].starts_with(":///");
        if url.fragment().is_some() || (!only_path && url[Position::BeforePath..].contains('@')) {
            return Err(invalid(format_args!("it has a stray # or @; {ENCODE}")));
        }
        // Not form decoding: a + in a path or a password is no space.
        let pairs = url.query().unwrap_or("").split('&').filter(|pair| !pair.is_empty());
        let options = pairs.map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok((decode("the name of an option", name)?, secret(value)))
        });
        Ok(ClientUrl {
            scheme,
            user: Some(decode("the user name", url.username())?).filter(|user| !user.is_empty()),
            password: url.password().map(secret),
            host: decode("the host", host.unwrap_or("localhost").trim_matches(['[', ']']))?,
            port: url.port(),
            path: decode("the path", url.path())?,
            options: options.collect::<io::Result<_>>()?,
            known: Vec::new(),
        })
    }

    /// The host and the port.
    pub fn address(&self, default_port: u16) -> io::Result<Address> {
        (self.host.as_str(), self.port.unwrap_or(default_port)).to_address()
    }

    /// Takes an option that holds a password.
    pub fn take_secret(&mut self, name: &'static str) -> io::Result<Option<Secret>> {
        self.known.push(name);
        let mut given = self.options.extract_if(.., |(given, _)| same_name(given, name));
        match (given.next(), given.next()) {
            (first, None) => Ok(first.map(|(_, value)| value)),
            _ => Err(invalid(format_args!("the option {name} is given twice"))),
        }
    }

    /// Takes an option and converts it. If that fails, the error says that it must be `expected`.
    pub fn take_with<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        convert: impl FnOnce(&str) -> Option<T>,
    ) -> io::Result<Option<T>> {
        let Some(value) = self.take_secret(name)? else { return Ok(None) };
        let converted = str::from_utf8(value.expose()).ok().and_then(convert);
        converted.map(Some).ok_or_else(|| invalid(format_args!("{name} must be {expected}")))
    }

    /// Takes an option that is text.
    pub fn take_text(&mut self, name: &'static str) -> io::Result<Option<String>> {
        self.take_with(name, "some text", |text| (!text.is_empty()).then(|| text.to_owned()))
    }

    /// Takes an option that is a whole number.
    pub fn take_number<T: FromStr>(&mut self, name: &'static str) -> io::Result<Option<T>> {
        self.take_with(name, "a whole number in its range", |text| text.parse().ok())
    }

    /// Takes an option that is `true` or `false`.
    pub fn take_flag(&mut self, name: &'static str) -> io::Result<Option<bool>> {
        self.take_with(name, "true or false", |text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        })
    }

    /// Takes an option such as `250ms` or `5min`. The unit is required, because other clients
    /// disagree on what a bare number means.
    pub fn take_duration(&mut self, name: &'static str) -> io::Result<Option<Duration>> {
        let expected = "a time with its unit, such as 500ms, 10s or 5min";
        self.take_with(name, expected, |text| humantime::parse_duration(text).ok())
    }

    /// Takes `pool_size`, `pool_timeout`, `idle_timeout` and `max_lifetime`.
    pub fn take_pool_limits(&mut self) -> io::Result<Limits> {
        let default = Limits::default();
        let size = self.take_with("pool_size", "1 or more", |text| {
            text.parse().ok().filter(|&size| size > 0)
        })?;
        Ok(Limits {
            size: size.unwrap_or(default.size),
            wait_timeout: self.take_duration("pool_timeout")?.unwrap_or(default.wait_timeout),
            idle_timeout: self.take_duration("idle_timeout")?.unwrap_or(default.idle_timeout),
            max_lifetime: self.take_duration("max_lifetime")?.unwrap_or(default.max_lifetime),
        })
    }

    /// Takes `ssl_ca`, `ssl_cert` and `ssl_key`, and reads those files. `None` if it has none.
    #[cfg(feature = "tls")]
    pub fn take_tls_files(&mut self) -> io::Result<Option<crate::tls::ConnectorBuilder>> {
        use crate::tls::{Connector, Identity, Roots};
        let roots = self.take_text("ssl_ca")?.map(Roots::from_pem_file).transpose()?;
        let builder = roots.map(|roots| Connector::builder().roots(roots));
        match (self.take_text("ssl_cert")?, self.take_text("ssl_key")?) {
            (None, None) => Ok(builder),
            (None, Some(_)) => Err(invalid("ssl_key needs ssl_cert")),
            (Some(chain), key) => {
                let identity = Identity::from_pem_files(&chain, key.as_ref().unwrap_or(&chain))?;
                Ok(Some(builder.unwrap_or_default().identity(identity)))
            }
        }
    }

    /// Fails if an option was not taken, and names it and those that were asked for.
    pub fn finish(&self) -> io::Result<()> {
        let Some((name, _)) = self.options.first() else { return Ok(()) };
        let known = self.known.join(", ");
        Err(invalid(format_args!("unknown option {name:?}; the options are {known}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> io::Result<ClientUrl> {
        ClientUrl::parse(text, &["db", "db+unix"])
    }

    #[test]
    fn parts_are_decoded() {
        let mut url = parse(" DB://a%40b:p%2Fw%FF@[::1]:7/my%20db?Ssl-CA=/a+b%26c&\r\n").unwrap();
        assert_eq!((url.scheme.as_str(), url.user.as_deref()), ("db", Some("a@b")));
        assert_eq!(url.password.as_ref().unwrap().expose(), b"p/w\xff");
        assert_eq!(url.address(1).unwrap().to_string(), "[::1]:7");
        assert_eq!(url.path, "/my db");
        assert_eq!(url.take_text("ssl_ca").unwrap().unwrap(), "/a+b&c");
        url.finish().unwrap();
    }

    #[test]
    fn missing_parts_have_defaults() {
        for text in ["db://", "db:///x", "db://u:p@/x", "db://localhost:", "db+unix:///a@b.sock"] {
            assert_eq!(parse(text).unwrap().address(9).unwrap().to_string(), "localhost:9");
        }
        let url = parse("db://:p@ss:w%rd@127.0.0.1").unwrap();
        assert_eq!((url.user, url.password), (None, Some("p@ss:w%rd".into())));
    }

    #[test]
    fn bad_options_are_named() {
        let error = |query: &str| {
            let mut url = parse(&format!("db://h?{query}")).unwrap();
            url.take_pool_limits().and_then(|_| url.finish()).unwrap_err().to_string()
        };
        assert!(error("pool_sise=1").contains("\"pool_sise\"; the options are pool_size, "));
        assert!(error("pool_size=0").contains("pool_size must be 1 or more"));
        assert!(error("pool_size=1&poolSize=2").contains("pool_size is given twice"));
        assert!(error("idle_timeout=5").contains("idle_timeout must be a time with its unit"));
    }

    #[test]
    fn no_part_of_an_unencoded_password_is_shown() {
        let pieces = ["", "/", "?", "#", "@", ":", "%", "=", "&", "[", " ", "777", "zzz"];
        for index in 0..pieces.len().pow(4) {
            let piece = |place| pieces[index / pieces.len().pow(place) % pieces.len()];
            let password: String = (0..4).map(piece).collect();
            for start in ["db://user", "db://", "user", "other://user"] {
                let shown = match parse(&format!("{start}:{password}@host/name")) {
                    Ok(url) => format!("{url:?} {:?}", url.finish()),
                    Err(error) => error.to_string(),
                };
                assert!(!shown.contains("777") && !shown.contains("zzz"), "{password}: {shown}");
            }
        }
    }
}

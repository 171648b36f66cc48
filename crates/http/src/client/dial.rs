//! Opening a connection to an origin: TCP, perhaps to a proxy and through its tunnel, then TLS.

use std::future::poll_fn;
use std::io;
use std::time::Duration;

use corering_net::internal::with_context;
use corering_net::tls::Connector;
use corering_net::{Address, ReadHalf, TcpStream, WriteHalf};
use corering_runtime::time::timeout;
use http::Method;

use super::Shared;
use super::connection::HeadReader;
use super::error::timed_out;
use super::proxies::Proxy;
use super::target::Target;
use crate::Headers;
use crate::proto::{Framing, HeadLimits, encode_request_head};

/// All that it takes to reach one origin.
pub(super) struct Dial {
    host: String,
    address: Address,
    proxy: Option<Proxy>,
    needs_tunnel: bool,
    tls: Option<Connector>,
    timeout: Duration,
}

impl Dial {
    pub(super) fn new(client: &Shared, target: &Target, alpn: &[&str]) -> io::Result<Self> {
        let connector = || {
            let connector = client.tls.clone().map_or_else(Connector::new, Ok)?;
            // The clone shares the verifier and the sessions that can be resumed.
            let mut config = (**connector.config()).clone();
            config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().into()).collect();
            io::Result::Ok(Connector::from(config).handshake_timeout(Duration::MAX))
        };
        Ok(Self {
            host: target.host().to_owned(),
            address: target.address()?,
            proxy: client.proxies.choose(target)?,
            needs_tunnel: target.is_tls(),
            tls: target.is_tls().then(connector).transpose()?,
            timeout: client.limits.connect_timeout,
        })
    }

    /// Asks a proxy for a tunnel even without TLS.
    pub(super) fn tunnelled(self) -> Self {
        Self { needs_tunnel: true, ..self }
    }

    /// The proxy that reads the requests, so that they must name their whole URL.
    #[inline]
    pub(super) fn relay(&self) -> Option<&Proxy> {
        self.proxy.as_ref().filter(|_| !self.needs_tunnel)
    }

    pub(super) async fn open(&self) -> io::Result<(ReadHalf, WriteHalf)> {
        let mut stage = "connecting";
        let opening = async {
            let address = self.proxy.as_ref().map_or(&self.address, |proxy| &proxy.address);
            let stream = TcpStream::connect_timeout(address, Duration::MAX).await?;
            let (mut reader, mut writer) = stream.into_split();
            if let Some(proxy) = self.proxy.as_ref().filter(|_| self.needs_tunnel) {
                stage = "asking for a tunnel";
                self.tunnel(proxy, &mut reader, &writer).await?;
            }
            if let Some(tls) = &self.tls {
                stage = "the TLS handshake";
                tls.upgrade(&self.host, &mut reader, &mut writer).await?;
            }
            Ok((reader, writer))
        };
        let opened = (timeout(self.timeout, opening).await)
            .unwrap_or_else(|_| Err(timed_out(format!("{stage} took over {:?}", self.timeout))));
        opened.map_err(|error| match &self.proxy {
            Some(proxy) => with_context(&error, format_args!("by the proxy {}", proxy.address)),
            None => error,
        })
    }

    async fn tunnel(
        &self,
        proxy: &Proxy,
        reader: &mut ReadHalf,
        writer: &WriteHalf,
    ) -> io::Result<()> {
        let authority = self.address.to_string();
        let login = proxy.login.iter().map(|login| ("proxy-authorization", login.expose()));
        let fields = [("host", authority.as_bytes())].into_iter().chain(login);
        let (method, mut headers) = (Method::CONNECT, Headers::new());
        writer.queue_with(|out| {
            encode_request_head(out, &method, &authority, fields, &headers, Framing::None);
        })?;
        let (mut heads, limits) = (HeadReader::default(), HeadLimits::default());
        let head = poll_fn(|cx| heads.poll(cx, reader, limits, &method, &mut headers)).await?;
        if head.status.is_success() {
            return Ok(());
        }
        let message = format!("it refused the tunnel with {}", head.status);
        Err(io::Error::new(io::ErrorKind::ConnectionRefused, message))
    }
}

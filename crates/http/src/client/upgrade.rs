//! Asking a server to switch protocols, on a connection outside the pool.

use std::future::poll_fn;
use std::io;

use corering_net::internal::with_context;
use corering_net::{ReadHalf, WriteHalf};
use corering_runtime::time::timeout;
use http::{Method, StatusCode};
use url::Position;

use super::Client;
use super::connection::HeadReader;
use super::dial::Dial;
use super::error::timed_out;
use super::send::USER_AGENT;
use super::target::Target;
use crate::Headers;
use crate::proto::{Framing, encode_request_head};

impl Client {
    /// Sends a `GET` with `fields` and the user's `headers`. Gives the status and the fields of the
    /// answer, and the halves with the bytes that came after them.
    pub(crate) async fn upgrade(
        &self,
        url: &str,
        fields: impl Iterator<Item = (&str, &[u8])>,
        headers: &Headers,
    ) -> io::Result<(StatusCode, Headers, (ReadHalf, WriteHalf))> {
        let (target, limits) = (Target::parse_any(url)?, &self.0.limits);
        let mut head = Vec::new();
        let own = [
            ("host", Some(target.url[Position::BeforeHost..Position::AfterPort].as_bytes())),
            ("authorization", target.login.as_ref().map(|login| login.expose())),
        ];
        let mut usual: Vec<_> =
            own.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        fields.for_each(|field| usual.push(field));
        let is_given = |name: &str| usual.iter().any(|(given, _)| given.eq_ignore_ascii_case(name));
        let agent = self
            .0
            .headers
            .get("user-agent")
            .is_none()
            .then_some(("user-agent", USER_AGENT.as_bytes()));
        let standing = self.0.headers.iter().chain(agent).filter(|(name, _)| !is_given(name));
        let path = &target.url[Position::BeforePath..Position::AfterQuery];
        let usual = usual.iter().copied().chain(standing);
        encode_request_head(&mut head, &Method::GET, path, usual, headers, Framing::None);

        let exchange = async {
            let dial = Dial::new(&self.0, &target, &["http/1.1"])?.tunnelled();
            let (mut reader, writer) = dial.open().await?;
            writer.queue(&head)?;
            let (mut heads, mut headers) = (HeadReader::default(), Headers::new());
            let answer =
                poll_fn(|cx| heads.poll(cx, &mut reader, limits.head, &Method::GET, &mut headers));
            let late = |_| timed_out(format!("no answer came in {:?}", limits.reply_timeout));
            let status = timeout(limits.reply_timeout, answer).await.map_err(late)??.status;
            io::Result::Ok((status, headers, (reader, writer)))
        };
        exchange.await.map_err(|error| with_context(&error, target.origin()))
    }
}

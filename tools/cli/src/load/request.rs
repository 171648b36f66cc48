//! The options that say what to send, and the choice of protocol by the URL's scheme.

use std::path::PathBuf;

use clap::Args;
use corering_load::protocol::{
    Exchange, Http, HttpOptions, MySql, Redis, ReplyEnd, Statuses, Tcp, Template, Udp, Url,
    WebSocket,
};
use corering_load::{Error, Plan, Workload, units};

const HTTP: &[&str] = &["http", "https"];
const REDIS: &[&str] = &["redis", "rediss"];
const MYSQL: &[&str] = &["mysql"];
const RAW: &[&str] = &["tcp", "udp"];
const WEBSOCKET: &[&str] = &["ws", "wss"];

#[derive(Args)]
pub(crate) struct RequestOptions {
    /// A header, such as 'Accept: */*'
    #[arg(short = 'H', long, value_name = "LINE", help_heading = "HTTP")]
    header: Vec<String>,
    /// The method [default: GET, or POST with --body]
    #[arg(short, long, short_alias = 'X', help_heading = "HTTP", conflicts_with = "targets")]
    method: Option<String>,
    /// The body of each request
    #[arg(long, value_name = "TEXT|@FILE", allow_hyphen_values = true, help_heading = "HTTP")]
    body: Option<String>,
    /// Send the requests of a file in vegeta's text format in turn, in place of the URL
    #[arg(long, value_name = "FILE", help_heading = "HTTP")]
    pub(crate) targets: Option<PathBuf>,
    /// The statuses of a good reply, such as 200,404 [default: 2xx,3xx]
    #[arg(long, value_name = "LIST", help_heading = "HTTP")]
    expect_status: Option<Statuses>,
    /// For https:// and wss://, trust the authorities in this PEM file in place of the system's
    #[arg(long, value_name = "FILE", help_heading = "HTTP")]
    cacert: Option<PathBuf>,
    /// For https:// and wss://, accept any certificate
    #[arg(short = 'k', long, conflicts_with = "cacert", help_heading = "HTTP")]
    insecure: bool,
    /// Speak HTTP/2; --pipeline is then the streams in flight on each connection
    #[arg(long, help_heading = "HTTP")]
    http2: bool,

    /// Echo this many bytes [default: 64]
    #[arg(long, value_name = "BYTES", value_parser = units::count, conflicts_with = "send", help_heading = "TCP, UDP and WebSocket")]
    size: Option<u64>,
    /// Send this, with \r \n \xHH, {key}, {rand:A-B}, {seq} and {text:N} filled in
    #[arg(
        long,
        value_name = "TEXT",
        allow_hyphen_values = true,
        help_heading = "TCP, UDP and WebSocket"
    )]
    send: Option<String>,
    /// The reply ends with this delimiter [default: \n]
    #[arg(
        long,
        value_name = "TEXT",
        requires = "send",
        allow_hyphen_values = true,
        help_heading = "TCP, UDP and WebSocket"
    )]
    until: Option<String>,
    /// The reply has this many bytes
    #[arg(long, value_name = "BYTES", value_parser = units::count, requires = "send", conflicts_with = "until", help_heading = "TCP, UDP and WebSocket")]
    reply_size: Option<u64>,

    /// The statement, with {key}, {rand:A-B}, {seq} and {text:N} filled in [default: SELECT 1]
    #[arg(long, value_name = "SQL", help_heading = "MySQL")]
    query: Option<String>,
    /// Prepare the query, and bind this to its next ?. It has the same placeholders
    #[arg(
        long,
        value_name = "TEXT",
        requires = "query",
        allow_hyphen_values = true,
        help_heading = "MySQL"
    )]
    param: Vec<String>,

    /// A command, such as 'GET user:{key}'; several take turns [default: PING]
    #[arg(long, value_name = "WORDS", help_heading = "Redis")]
    command: Vec<String>,

    /// Text that a good reply contains
    #[arg(
        long,
        alias = "expect",
        value_name = "TEXT",
        allow_hyphen_values = true,
        help_heading = "Any protocol"
    )]
    expect_body: Option<String>,
    /// How many values {key} takes
    #[arg(long, value_name = "N", value_parser = units::count, default_value = "100k", help_heading = "Any protocol")]
    keys: u64,
}

impl RequestOptions {
    /// `url` is given unless there is a targets file.
    pub(crate) fn workload(&self, url: Option<&str>, plan: &Plan) -> Result<Workload, Error> {
        if let Some(path) = &self.targets {
            self.refuse_options_foreign_to("http")?;
            return self.in_version(Http::from_targets(path, &self.http(plan)?)?);
        }
        let url: Url = url.unwrap_or_default().parse()?;
        let workload = match url.scheme() {
            "http" | "https" => self.in_version(Http::new(&url, &self.http(plan)?)?)?,
            "ws" | "wss" => {
                Workload::new(WebSocket::new(&url, self.exchange()?, &self.http(plan)?)?)
            }
            "tcp" => Workload::new(Tcp::new(&url, self.exchange()?)?),
            "udp" => Workload::new(Udp::new(&url, self.exchange()?)?),
            "mysql" => Workload::new(self.mysql(&url)?),
            "redis" | "rediss" => Workload::new(Redis::new(&url, &self.command, self.keys)?),
            other => {
                return Err(Error::Usage(format!(
                    "{other}:// is not supported; use http://, https://, ws://, wss://, mysql://, redis://, tcp:// or udp://"
                )));
            }
        };
        self.refuse_options_foreign_to(url.scheme())?;
        Ok(workload)
    }

    /// An option that was silently ignored would make a run measure something else than was meant.
    fn refuse_options_foreign_to(&self, scheme: &str) -> Result<(), Error> {
        let (web, messages) = ([HTTP, WEBSOCKET].concat(), [RAW, WEBSOCKET].concat());
        let options = [
            ("-H", !self.header.is_empty(), &web[..]),
            ("--method", self.method.is_some(), HTTP),
            ("--body", self.body.is_some(), HTTP),
            ("--expect-status", self.expect_status.is_some(), HTTP),
            ("--http2", self.http2, HTTP),
            ("--cacert", self.cacert.is_some(), &web[..]),
            ("--insecure", self.insecure, &web[..]),
            ("--size", self.size.is_some(), &messages),
            ("--send", self.send.is_some(), &messages),
            ("--command", !self.command.is_empty(), REDIS),
            ("--query", self.query.is_some(), MYSQL),
            ("--expect-body", self.expect_body.is_some(), &[HTTP, RAW, WEBSOCKET].concat()),
        ];
        match options.iter().find(|(_, given, schemes)| *given && !schemes.contains(&scheme)) {
            Some((option, ..)) => {
                Err(Error::Usage(format!("{option} does not apply to {scheme}://")))
            }
            None => Ok(()),
        }
    }

    fn in_version(&self, http: Http) -> Result<Workload, Error> {
        Ok(if self.http2 { Workload::new(http.over_http2()?) } else { Workload::new(http) })
    }

    fn http(&self, plan: &Plan) -> Result<HttpOptions, Error> {
        let body = |text: &String| match text.strip_prefix('@') {
            Some(path) => {
                std::fs::read(path).map_err(|cause| Error::Usage(format!("{path}: {cause}")))
            }
            None => Ok(text.clone().into_bytes()),
        };
        let mut options = HttpOptions::default();
        options.method = self.method.clone();
        options.headers = self.header.clone();
        options.body = self.body.as_ref().map(body).transpose()?;
        options.statuses = self.expect_status.clone().unwrap_or(options.statuses);
        options.expect = self.expect_body.clone().map(String::into_bytes);
        options.close = plan.reconnect;
        options.keys = self.keys;
        options.ca_file = self.cacert.clone();
        options.insecure = self.insecure;
        Ok(options)
    }

    fn mysql(&self, url: &Url) -> Result<MySql, Error> {
        let template = |text: &str| Template::without_escapes(text, self.keys);
        let params = self.param.iter().map(|text| template(text)).collect::<Result<_, _>>()?;
        MySql::new(url, template(self.query.as_deref().unwrap_or("SELECT 1"))?, params)
    }

    fn exchange(&self) -> Result<Exchange, Error> {
        let unescaped = |text: &Option<String>| text.as_deref().map(Template::unescape).transpose();
        let end = unescaped(&self.until)?.map(ReplyEnd::Delimiter);
        let end = end.or(self.reply_size.map(|size| ReplyEnd::Length(size as usize)));
        match (&self.send, unescaped(&self.expect_body)?) {
            (Some(text), expect) => {
                Ok(Exchange::Send { request: Template::new(text, self.keys)?, end, expect })
            }
            (None, None) => Ok(Exchange::Echo(self.size.unwrap_or(64) as usize)),
            (None, Some(_)) => {
                Err(Error::Usage("--expect-body needs --send; an echo is always checked".into()))
            }
        }
    }
}

//! A server on the test's own worker, which the test plays by hand or leaves to a router.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use corering::future::join;
use corering::http::Router;
use corering::http::client::{Builder, Client, Limits, Proxies, RequestBuilder, Response, Result};
use corering::net::tls::{Acceptor, Connector};
use corering::net::{TcpListener, TcpStream};
use corering::server::Service;
use corering::spawn;
use corering_tests::{Authority, run};

/// A timeout that a test waits out.
pub(crate) const SHORT: Duration = Duration::from_millis(100);

pub(crate) const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

fn tls() -> &'static (Connector, Acceptor) {
    static TLS: OnceLock<(Connector, Acceptor)> = OnceLock::new();
    TLS.get_or_init(|| {
        let authority = Authority::generate();
        (authority.connector(), authority.acceptor())
    })
}

/// Trusts the sites here, and uses no proxy.
pub(crate) fn builder() -> Builder {
    Client::builder().tls(tls().0.clone()).proxies(Proxies::none())
}

pub(crate) fn limited(change: impl FnOnce(&mut Limits)) -> Client {
    let mut limits = Limits::default();
    change(&mut limits);
    builder().limits(limits).build().unwrap()
}

/// Runs `test` without TLS and then with it.
pub(crate) fn both_ways(test: impl AsyncFn(Site, Client)) {
    for is_tls in [false, true] {
        println!("TLS: {is_tls}");
        run(async { test(Site::new(is_tls).await, builder().build().unwrap()).await });
    }
}

#[derive(Clone)]
pub(crate) struct Site {
    listener: Rc<TcpListener>,
    accepted: Rc<Cell<usize>>,
    pub(crate) is_tls: bool,
}

impl Site {
    pub(crate) async fn new(is_tls: bool) -> Self {
        let listener = Rc::new(TcpListener::bind("127.0.0.1:0").await.unwrap());
        Self { listener, accepted: Rc::default(), is_tls }
    }

    pub(crate) fn port(&self) -> u16 {
        self.listener.local_addr().unwrap().port()
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http{}://127.0.0.1:{}{path}", if self.is_tls { "s" } else { "" }, self.port())
    }

    pub(crate) fn connections(&self) -> usize {
        self.accepted.get()
    }

    pub(crate) async fn try_accept(&self) -> std::io::Result<TcpStream> {
        let (stream, _) = self.listener.accept().await?;
        self.accepted.set(self.accepted.get() + 1);
        if self.is_tls { tls().1.accept(stream).await } else { Ok(stream) }
    }

    pub(crate) async fn accept(&self) -> Peer {
        Peer(self.try_accept().await.unwrap())
    }

    /// Sends `request`, and answers its head with `reply` on a new connection.
    pub(crate) async fn exchange(
        &self,
        request: RequestBuilder,
        reply: impl AsRef<[u8]>,
    ) -> (Result<Response>, Peer) {
        join!(request.send(), async {
            let mut peer = self.accept().await;
            peer.answer(reply).await;
            peer
        })
    }

    /// Leaves all connections to `router`.
    pub(crate) fn serve(&self, router: Router) {
        let (site, router) = (self.clone(), Rc::new(router));
        spawn(async move {
            loop {
                let (Ok(stream), router) = (site.try_accept().await, Rc::clone(&router)) else {
                    continue;
                };
                spawn(async move { router.serve(stream).await });
            }
        });
    }
}

/// The server's end of a connection.
pub(crate) struct Peer(pub(crate) TcpStream);

impl Peer {
    pub(crate) async fn head(&mut self) -> String {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(self.read(1).await);
        }
        String::from_utf8(head).unwrap()
    }

    pub(crate) async fn read(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).await.unwrap();
        bytes
    }

    /// On a busy machine, a client with a short timeout may have left already.
    pub(crate) async fn send(&self, bytes: impl AsRef<[u8]>) {
        let _ = self.0.write_all(bytes.as_ref()).await;
    }

    /// Reads a head, which it returns, and sends `reply`.
    pub(crate) async fn answer(&mut self, reply: impl AsRef<[u8]>) -> String {
        let head = self.head().await;
        self.send(reply).await;
        head
    }

    /// Whether the connection ends in a reset.
    pub(crate) async fn is_reset(&mut self) -> bool {
        let ended = self.0.read_to_end(&mut Vec::new()).await;
        ended.is_err_and(|error| error.kind() == std::io::ErrorKind::ConnectionReset)
    }
}

/// The body of a good response.
pub(crate) async fn text(request: RequestBuilder) -> String {
    request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

/// Answers with the request's method, target, fields and body, each on its own line.
pub(crate) async fn mirror(request: corering::http::Request) -> corering::http::Result<String> {
    let query = request.query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut lines = format!("{} {}{query}\n", request.method(), request.path());
    for (name, value) in request.headers().iter() {
        lines += &format!("{}: {}\n", name.to_lowercase(), str::from_utf8(value)?);
    }
    Ok(lines + &request.text().await?)
}

//! A server with a few routes, and a bare `h2` client that can misbehave.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use corering::http::{Body, Limits, Request, Router};
use corering::net::TcpStream;
use corering::server::Running;
use corering::time::sleep;
use corering::{Bytes, Server, spawn};
use corering_tests::{eventually, numbered};
use futures_util::{StreamExt, stream};
use h2::client::{Builder, ResponseFuture, SendRequest};
use h2::{RecvStream, SendStream};

/// A timeout that a test waits out.
pub(crate) const SHORT: Duration = Duration::from_millis(100);

pub(crate) const CHUNK_BYTES: usize = 16 * 1024;

/// A count that a test and its handlers share.
#[derive(Default)]
pub(crate) struct Count(AtomicUsize);

impl Count {
    pub(crate) fn add(&self) -> usize {
        self.0.fetch_add(1, Ordering::SeqCst)
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    pub(crate) async fn reached(&self, count: usize) {
        eventually(&format!("the count is {count}"), || self.get() >= count).await;
    }
}

#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) started: Count,
    pub(crate) released: Count,
    pub(crate) ended: Count,
    pub(crate) chunks: Count,
}

struct CountsItsEnd(Arc<Counts>);

impl Drop for CountsItsEnd {
    fn drop(&mut self) {
        self.0.ended.add();
    }
}

pub(crate) fn routes(counts: Arc<Counts>) -> Router {
    let of = |request: &Request| Arc::clone(request.state::<Arc<Counts>>().unwrap());
    Router::new()
        .state(counts)
        .get("/", async |_| "hello")
        .post("/ignore", async |_| "ignored")
        .post("/echo", async |request: Request| request.bytes().await)
        .post("/pipe", async |request: Request| request.body())
        .get("/numbered/{count}", async |request: Request| {
            Ok(numbered(request.parse_param("count")?))
        })
        .get("/about", async |request: Request| {
            let field = |name| request.header(name).unwrap_or("-");
            let (version, scheme, target) = (request.version(), request.scheme(), request.target());
            format!("{version:?} {scheme} {target} {} {}", field("host"), field("cookie"))
        })
        .get("/port", async |request: Request| request.peer_addr().unwrap().port().to_string())
        .any("/held", async move |request: Request| {
            let counts = of(&request);
            counts.released.reached(counts.started.add() + 1).await;
            let length = request.bytes().await.map_or(0, |body| body.len());
            counts.ended.add();
            length.to_string()
        })
        .get("/watch", async move |request: Request| {
            of(&request).started.add();
            request.disconnected().await;
            of(&request).ended.add();
        })
        .get("/endless", async move |request: Request| {
            let witness = CountsItsEnd(of(&request));
            Body::from_chunks(stream::repeat_with(move || {
                witness.0.chunks.add();
                &[0; CHUNK_BYTES][..]
            }))
        })
        .get("/quiet", async move |request: Request| {
            let witness = CountsItsEnd(of(&request));
            Body::from_chunks(stream::pending().map(move |()| witness.0.chunks.add().to_string()))
        })
        .get("/short", async |_| {
            let part = stream::iter([Ok::<_, Infallible>("part")]);
            Body::from_sized_stream(
                9,
                part.then(async |part| {
                    sleep(SHORT / 10).await;
                    part
                }),
            )
        })
}

pub(crate) struct Site {
    pub(crate) running: Running,
    pub(crate) address: SocketAddr,
    pub(crate) counts: Arc<Counts>,
}

impl Site {
    pub(crate) fn with(extend: impl Fn(Router) -> Router + Send + Sync + 'static) -> Self {
        let counts = Arc::<Counts>::default();
        let shared = Arc::clone(&counts);
        let setup = async move || Ok(extend(routes(Arc::clone(&shared))));
        let running = Server::bind("127.0.0.1:0").workers(1).start(setup).unwrap();
        Self { address: running.local_addr(), running, counts }
    }

    pub(crate) fn new() -> Self {
        Self::with(|router| router)
    }

    pub(crate) fn limited(change: fn(&mut Limits)) -> Self {
        let mut limits = Limits::default();
        change(&mut limits);
        Self::with(move |router| router.limits(limits.clone()))
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub(crate) async fn connect(&self) -> Peer {
        self.connect_with(&Builder::new()).await
    }

    pub(crate) async fn connect_with(&self, settings: &Builder) -> Peer {
        let stream = TcpStream::connect(self.address).await.unwrap();
        let (sender, connection) = settings.handshake(stream).await.unwrap();
        Peer { sender, connection: spawn(connection) }
    }
}

pub(crate) struct Peer {
    sender: SendRequest<Bytes>,
    pub(crate) connection: corering::task::JoinHandle<Result<(), h2::Error>>,
}

pub(crate) fn head(method: &str, path: &str) -> http::request::Builder {
    http::Request::builder().method(method).uri(format!("http://site{path}"))
}

impl Peer {
    pub(crate) fn open(
        &self,
        head: http::request::Builder,
        is_all: bool,
    ) -> (ResponseFuture, SendStream<Bytes>) {
        self.sender.clone().send_request(head.body(()).unwrap(), is_all).unwrap()
    }

    pub(crate) fn get(&self, path: &str) -> ResponseFuture {
        self.open(head("GET", path), true).0
    }

    pub(crate) fn post(&self, path: &str, body: impl Into<Bytes>) -> ResponseFuture {
        let (response, mut stream) = self.open(head("POST", path), false);
        stream.send_data(body.into(), true).unwrap();
        response
    }
}

pub(crate) async fn read(mut body: RecvStream) -> Result<Vec<u8>, h2::Error> {
    let mut all = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        all.extend_from_slice(&data);
    }
    Ok(all)
}

/// The status and the body, with a space between.
pub(crate) async fn reply(response: ResponseFuture) -> String {
    let (parts, body) = response.await.unwrap().into_parts();
    format!("{} {}", parts.status.as_u16(), String::from_utf8(read(body).await.unwrap()).unwrap())
}

//! A running server, with a few routes that every test can use.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use corering_http::{Limits, Request, Router};
use corering_net::tls::{Acceptor, Connector};
use corering_runtime::time::sleep;
use corering_server::{Running, Server};
use corering_tests::{Authority, eventually, wait_until};

use crate::client::Client;
use crate::wire::Wire;

/// The two ends of HTTPS.
pub(crate) static LOCALHOST: LazyLock<(Acceptor, Connector)> = LazyLock::new(|| {
    let authority = Authority::generate();
    (authority.acceptor(), authority.connector())
});

/// A timeout that a test waits out.
pub(crate) const SHORT: Duration = Duration::from_millis(100);

pub(crate) fn routes() -> Router {
    Router::new()
        .get("/", async |_| "hello")
        .post("/ignore", async |_| "ignored")
        .post("/echo", async |request: Request| request.bytes().await)
        .post("/pipe", async |request: Request| request.body())
        .get("/slow", async |_| {
            sleep(SHORT).await;
            "slow"
        })
}

pub(crate) type Site = SiteWith<false>;

pub(crate) struct SiteWith<const TLS: bool>(Running);

impl<const TLS: bool> SiteWith<TLS> {
    /// Serves [`routes`] as `extend` changes them.
    pub(crate) fn with(extend: impl Fn(Router) -> Router + Send + Sync + 'static) -> Self {
        let server = Server::bind("127.0.0.1:0").workers(1);
        let running = match TLS {
            true => server.start(async move || Ok(extend(routes()).tls(&LOCALHOST.0))),
            false => server.start(async move || Ok(extend(routes()))),
        };
        Self(running.unwrap())
    }

    pub(crate) fn new() -> Self {
        Self::with(|router| router)
    }

    pub(crate) fn limited(change: fn(&mut Limits)) -> Self {
        Self::with(move |router| router.limits(limits(change)))
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr()
    }

    /// A new connection that has sent `bytes`.
    pub(crate) fn send(&self, bytes: impl AsRef<[u8]>) -> Client {
        let wire = Wire::connect(self.address());
        let mut client =
            Client::on(if TLS { wire.secure(&LOCALHOST.1, "localhost").unwrap() } else { wire });
        client.send(bytes);
        client
    }

    pub(crate) fn stop(self) {
        self.0.stop();
    }
}

pub(crate) fn limits(change: fn(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

/// A count that a test and its handlers share.
#[derive(Clone, Default)]
pub(crate) struct Counter(Arc<AtomicUsize>);

impl Counter {
    /// A counter for the test, and the same one for the server.
    pub(crate) fn pair() -> (Self, Self) {
        let counter = Self::default();
        (counter.clone(), counter)
    }

    pub(crate) fn add(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn get(&self) -> usize {
        self.0.load(Ordering::SeqCst)
    }

    /// Blocks the test until the count is at least `count`.
    #[track_caller]
    pub(crate) fn wait_for(&self, count: usize) {
        wait_until(&format!("the count is {count}"), || self.get() >= count);
    }

    /// Suspends a handler until the count is at least `count`.
    pub(crate) async fn reached(&self, count: usize) {
        eventually(&format!("the count is {count}"), || self.get() >= count).await;
    }
}

/// Counts its own drop.
pub(crate) struct Witness(pub(crate) Counter);

impl Drop for Witness {
    fn drop(&mut self) {
        self.0.add();
    }
}

//! What the HTTP server holds and allocates. Its clients run on the same worker.

use std::io;
use std::time::Duration;

use corering::http::{Body, Limits, Next, Request, Response, Router};
use corering::net::{TcpListener, TcpStream};
use corering::server::Service;
use corering::{spawn, yield_now};
use corering_tests::{eventually, run};
use futures_util::stream;

use crate::{ALLOCATIONS, HEAP_BYTES, alone, descriptors};

/// Starts a server, and returns a way to connect to it.
async fn serve() -> impl AsyncFn() -> TcpStream {
    let mut limits = Limits::default();
    limits.half_close_timeout = Duration::from_millis(1);
    let pass = async |request, next: Next| next.run(request).await;
    let wrapped = Router::new().layer(pass).layer(pass).state(1).get("/{name}", async |_| "ok");
    let router = Router::new()
        .limits(limits)
        .get("/plain", async |_| "ok")
        .get("/named/{name}", async |request: Request| {
            Response::new("ok").with_header("name", request.param("name")?)
        })
        .nest("/wrapped", wrapped)
        .get("/waits", async |_| {
            yield_now().await;
            "ok"
        })
        .get("/patient", async |request: Request| request.disconnected().await)
        .post("/echo", async |request: Request| request.bytes().await)
        .post("/pipe", async |request: Request| request.body())
        .get("/quiet", async |_| Body::from_stream(stream::pending::<io::Result<String>>()))
        .get("/endless", async |_| {
            Body::from_stream(stream::repeat_with(|| io::Result::Ok(&[0; 8192][..])))
        });
    let router = std::rc::Rc::new(router);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    spawn(async move {
        loop {
            let (stream, router) = (listener.accept().await.unwrap().0, router.clone());
            spawn(async move { router.serve(stream).await });
        }
    });
    async move || TcpStream::connect(address).await.unwrap()
}

/// Sends `request`, and reads a reply that ends in `ok`.
async fn exchange(client: &mut TcpStream, request: &str) {
    client.write_all(request.as_bytes()).await.unwrap();
    let (mut reply, mut length) = ([0; 512], 0);
    while !reply[..length].ends_with(b"\r\n\r\nok") {
        let count = client.read(&mut reply[length..]).await.unwrap();
        assert!(count > 0, "{}", reply[..length].escape_ascii());
        length += count;
    }
}

#[test]
fn a_request_allocates_nothing_unless_its_handler_waits() {
    let _alone = alone();
    run(async {
        let connect = serve().await;
        let mut client = connect().await;
        for (path, expected) in [("/plain", 0), ("/named/a", 0), ("/wrapped/a", 0), ("/waits", 1)] {
            let request = format!("GET {path} HTTP/1.1\r\nHost: test\r\n\r\n");
            let mut per_request = async || {
                let before = ALLOCATIONS.get();
                for _ in 0..1000 {
                    exchange(&mut client, &request).await;
                }
                // Rounded to a tenth, as a pool may still grow now and then.
                (ALLOCATIONS.get() - before) / 100
            };
            per_request().await;
            assert_eq!(per_request().await, expected * 10, "{path}");
        }
    });
}

#[test]
fn an_idle_connection_keeps_nothing_of_its_requests() {
    let _alone = alone();
    run(async {
        let connect = serve().await;
        let large = "x".repeat(5000);
        let request = format!("GET /waits HTTP/1.1\r\nHost: test\r\nCookie: {large}\r\n\r\n");
        let mut clients = Vec::with_capacity(400);
        let mut growth = 0;
        for count in [10, 390] {
            let before = HEAP_BYTES.get();
            for _ in 0..count {
                let mut client = connect().await;
                exchange(&mut client, &request).await;
                clients.push(client);
            }
            growth = (HEAP_BYTES.get() - before) / count;
        }
        // That is both ends, in tables that grow by doubling.
        assert!(growth < 1536, "{growth} bytes for each connection");
    });
}

#[test]
fn mixed_aborts_leave_no_descriptor_and_no_memory_behind() {
    const OPENINGS: [&str; 10] = [
        "",
        "GET /plain HT",
        "nonsense\r\n\r\n",
        "GET /waits HTTP/1.1\r\nHost: a\r\n\r\nGET /plain HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /patient HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /quiet HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /endless HTTP/1.0\r\n\r\n",
        "POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 900\r\n\r\nhalf",
        "POST /pipe HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n9\r\nhalf",
        "POST /plain HTTP/1.1\r\nHost: a\r\nContent-Length: 9000000\r\n\r\nhalf",
    ];
    let _alone = alone();
    run(async {
        let connect = serve().await;
        let (at_rest, mut rng) = (descriptors(), fastrand::Rng::with_seed(1));
        let mut abort = async |count| {
            for _ in 0..count {
                let (mut reader, writer) = connect().await.into_split();
                writer.write_all(rng.choice(OPENINGS).unwrap().as_bytes()).await.unwrap();
                writer.flush().await.unwrap();
                if rng.bool() {
                    // It ends its sending, and leaves at the first sign of a reply.
                    writer.shutdown().await.unwrap();
                    let _ = reader.fill_more().await;
                }
                writer.abort();
            }
            eventually("the descriptors are closed", || descriptors() == at_rest).await;
            HEAP_BYTES.get()
        };
        let warm = abort(1000).await;
        let growth = abort(10_000).await - warm;
        // The pools are bounded, but a new record adds a buffer. The smallest leak is 1 MB.
        assert!(growth < 600_000, "{growth} bytes");
    });
}

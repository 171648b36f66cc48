//! The `reverse_proxy` example, as a process.

use std::io;

use corering::Bytes;
use corering::future::join;
use corering::http::{Body, Request, Router, StatusCode};
use corering::net::TcpStream;
use corering_tests::{Process, example, numbered, run};
use futures_util::stream;

use crate::script::{Peer, Site, limited, text};

fn start(upstream: &Site) -> (Process, String) {
    let proxy = Process::start(example("reverse_proxy").args(["127.0.0.1:0", &upstream.url("/")]));
    let address = proxy.address().to_string();
    (proxy, address)
}

#[test]
fn only_end_to_end_fields_pass_and_the_response_is_left_as_it_is() {
    run(async {
        let upstream = Site::new(false).await;
        let (_proxy, address) = start(&upstream);
        let mut user = Peer(TcpStream::connect(&address).await.unwrap());
        user.send(
            "POST //a?b=c HTTP/1.1\r\nHost: front.test\r\nConnection: X-Hop\r\nx-hop: 1\r\nTE: trailers\r\n\
             Cookie: a\r\nCookie: b\r\nX-Forwarded-For: 127.9.9.9\r\nForwarded: for=x\r\n\
             Content-Length: 3\r\n\r\nabc",
        )
        .await;
        let mut server = upstream.accept().await;
        let reply = "HTTP/1.1 302 Found\r\nLocation: /b\r\nConnection: x-hop\r\nX-Hop: 1\r\n\
                     Keep-Alive: timeout=5\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nDate: then\r\n\
                     Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\nzz";
        let expected = format!(
            "POST //a?b=c HTTP/1.1\r\nhost: 127.0.0.1:{}\r\nCookie: a\r\nCookie: b\r\n\
             x-forwarded-for: 127.0.0.1\r\nx-forwarded-host: front.test\r\nx-forwarded-proto: http\r\n\
             content-length: 3\r\n\r\n",
            upstream.port()
        );
        assert_eq!(server.answer(reply).await, expected);
        assert_eq!(server.read(3).await, b"abc");
        assert_eq!(
            user.head().await,
            "HTTP/1.1 302 Found\r\nLocation: /b\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nDate: then\r\n\
             Content-Encoding: gzip\r\ncontent-length: 2\r\n\r\n"
        );
        assert_eq!(user.read(2).await, b"zz");

        user.send("HEAD / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        server.answer("HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n").await;
        assert!(user.head().await.contains("content-length: 7\r\n"));
        user.send("OPTIONS * HTTP/1.1\r\nHost: a\r\n\r\n").await;
        assert!(user.head().await.starts_with("HTTP/1.1 400"));
    });
}

#[test]
fn a_failure_on_one_side_shows_on_the_other() {
    run(async {
        let (upstream, client) = (Site::new(false).await, limited(|_| {}));
        let (_proxy, address) = start(&upstream);
        let get = || client.get(format!("http://{address}/"));
        let (response, _) = join!(get().send(), async { upstream.accept().await.head().await });
        assert_eq!(response.unwrap().status(), StatusCode::BAD_GATEWAY);

        let part = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n";
        let (response, server) = upstream.exchange(get(), part).await;
        drop(server);
        assert_eq!(
            response.unwrap().bytes().await.unwrap_err().kind(),
            io::ErrorKind::UnexpectedEof
        );

        let (response, mut server) = upstream.exchange(get(), part).await;
        drop(response);
        assert!(server.is_reset().await);

        let user = Peer(TcpStream::connect(&address).await.unwrap());
        user.send("PUT / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
            .await;
        let mut server = upstream.accept().await;
        server.head().await;
        drop(user);
        assert!(server.is_reset().await);
    });
}

/// `benches/run http-proxy-2g` does the same with 2 GB.
#[test]
fn bodies_of_twice_the_memory_bound_pass_both_ways() {
    const BLOCK_BYTES: usize = 1 << 20;
    const BLOCKS: usize = 128;
    let blocks = || {
        let block = Bytes::from(numbered(BLOCK_BYTES));
        Body::from_stream(stream::iter((0..BLOCKS).map(move |_| io::Result::Ok(block.clone()))))
    };
    let count = async |mut body: Body| {
        let (two_blocks, mut total) = (numbered(BLOCK_BYTES).repeat(2), 0);
        while let Some(chunk) = body.chunk().await.unwrap() {
            for part in chunk.chunks(BLOCK_BYTES) {
                assert!(*part == two_blocks[total % BLOCK_BYTES..][..part.len()], "at {total}");
                total += part.len();
            }
        }
        total.to_string()
    };
    run(async {
        let (upstream, client) = (Site::new(false).await, limited(|_| {}));
        let sink = async move |request: Request| Ok(count(request.body()?).await);
        upstream.serve(Router::new().get("/", async move |_| blocks()).put("/", sink));
        let (proxy, address) = start(&upstream);
        let (url, all) = (format!("http://{address}/"), (BLOCKS * BLOCK_BYTES).to_string());
        let before = proxy.resident_bytes();
        assert_eq!(text(client.put(&url).body(blocks())).await, all);
        assert_eq!(count(client.get(&url).send().await.unwrap().into_body()).await, all);
        let peak_kib: usize =
            proxy.of_threads("status", "VmHWM:")[0].trim_end_matches(" kB").parse().unwrap();
        // What idle workers hold grows with the number of cores.
        assert!(peak_kib * 1024 - before < 32 << 20, "{before} B grew to {peak_kib} KiB");
    });
}

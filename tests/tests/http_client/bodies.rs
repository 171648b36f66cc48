//! Streams in both directions, gzip, and the limit on what is gathered.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use corering::Bytes;
use corering::future::{StreamExt, join};
use corering::http::{Body, Request, Response, Router, StatusCode};
use corering::time::sleep;
use corering_tests::numbered;
use futures_util::stream;

use crate::failures::check;
use crate::script::{OK, SHORT, both_ways, limited, mirror, text};

/// More than the socket buffers of both ends hold.
const LARGE_BYTES: usize = 24 << 20;

fn parts(parts: &'static [&str]) -> impl stream::Stream<Item = io::Result<&'static str>> {
    stream::iter(parts).map(|part| Ok(*part))
}

/// An endless body, and how many of its bytes have been taken.
fn endless() -> (Body, Rc<Cell<usize>>) {
    let (taken, chunk) = (Rc::new(Cell::new(0)), Bytes::from(vec![0; 1 << 16]));
    let counter = Rc::clone(&taken);
    let body = Body::from_stream(stream::repeat_with(move || {
        counter.set(counter.get() + chunk.len());
        io::Result::Ok(chunk.clone())
    }));
    (body, taken)
}

/// Waits until `taken` stands still.
async fn settled(taken: &Cell<usize>) -> usize {
    loop {
        let before = taken.get();
        sleep(SHORT).await;
        assert!(taken.get() < 64 << 20, "nothing holds the stream back");
        if before > 0 && taken.get() == before {
            return before;
        }
    }
}

#[test]
fn a_stream_is_chunked_unless_its_length_is_known() {
    both_ways(async |site, client| {
        site.serve(Router::new().fallback(mirror));
        let (post, abc) = (|| client.post(site.url("/")), || parts(&["a", "", "bc"]));
        assert!(text(post().body(Body::from_stream(abc()))).await.ends_with("chunked\nabc"));
        assert!(text(post().body(Body::from_sized_stream(3, abc()))).await.ends_with(": 3\nabc"));
        let declared = post().header("content-length", "3").body(Body::from_stream(abc()));
        assert!(text(declared).await.ends_with(": 3\nabc"));
        assert_eq!(site.connections(), 1);
    });
}

#[test]
fn a_stream_that_fails_or_misses_its_length_resets_the_connection() {
    both_ways(async |site, client| {
        let failing = parts(&["a"]).chain(stream::iter([Err(io::Error::other("disk on fire"))]));
        let cases = [
            (Body::from_stream(failing), "disk on fire"),
            (Body::from_sized_stream(3, parts(&["ab"])), "short"),
            (Body::from_sized_stream(3, parts(&["ab", "cd"])), "longer"),
        ];
        for (body, words) in cases {
            // An idle connection lets the server's side of the handshake end before the reset.
            let (_, mut peer) = site.exchange(client.get(site.url("/")), OK).await;
            let error = client.post(site.url("/")).body(body).send().await.unwrap_err();
            check(&error, "OutcomeUnknown", ErrorKind::Other, words);
            assert!(peer.is_reset().await);
        }
    });
}

#[test]
fn a_large_body_is_echoed_while_it_is_still_being_sent() {
    both_ways(async |site, client| {
        site.serve(Router::new().post("/", async |request: Request| request.body()));
        let sent = Bytes::from(numbered(LARGE_BYTES));
        let mut response = client.post(site.url("/")).body(sent.clone()).send().await.unwrap();
        let mut at = 0;
        while let Some(chunk) = response.chunk().await.unwrap() {
            assert!(chunk == sent[at..][..chunk.len()], "at {at}");
            at += chunk.len();
        }
        assert_eq!(at, LARGE_BYTES);
        assert_eq!(text(client.post(site.url("/")).body("again")).await, "again");
        assert_eq!(site.connections(), 1);
    });
}

#[test]
fn an_upload_waits_for_the_server_and_ends_at_a_refusal() {
    both_ways(async |site, client| {
        for closes in [false, true] {
            let (body, taken) = endless();
            let (response, _peer) = join!(client.put(site.url("/")).body(body).send(), async {
                let mut peer = site.accept().await;
                peer.head().await;
                settled(&taken).await;
                peer.send("HTTP/1.1 413 X\r\nContent-Length: 2\r\n\r\nno").await;
                peer.0.flush().await.unwrap();
                if closes {
                    peer.0.abort();
                }
                peer
            });
            let response = response.unwrap();
            assert_eq!(response.status(), StatusCode::PAYLOAD_TOO_LARGE);
            assert_eq!(response.text().await.unwrap(), "no");
            assert_eq!(Rc::strong_count(&taken), 1, "the stream is dropped");
        }
    });
}

#[test]
fn a_server_that_accepts_early_still_gets_the_whole_upload() {
    both_ways(async |site, client| {
        let sent = Bytes::from(numbered(LARGE_BYTES));
        let upload = async { client.put(site.url("/")).body(sent.clone()).send().await.map(drop) };
        let (outcome, received) = join!(upload, async {
            let mut peer = site.accept().await;
            peer.answer("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n").await;
            peer.read(LARGE_BYTES).await
        });
        assert!(outcome.is_ok() && received == sent);
    });
}

#[test]
fn a_download_waits_for_its_reader_and_stops_when_dropped() {
    both_ways(async |site, client| {
        let (body, taken) = endless();
        let body = Cell::new(body);
        site.serve(Router::new().get("/", async move |_| body.take()));
        let mut response = client.get(site.url("/")).send().await.unwrap();
        let held_at = settled(&taken).await;
        while taken.get() == held_at {
            response.chunk().await.unwrap().unwrap();
        }
        drop(response);
        corering_tests::eventually("the stream is dropped", || Rc::strong_count(&taken) == 1).await;
    });
}

#[test]
fn the_limit_holds_for_declared_chunked_and_decompressed_bodies() {
    both_ways(async |site, _| {
        site.serve(Router::new().get("/{form}/{size}", async |request: Request| {
            let bytes = vec![b'x'; request.parse_param("size")?];
            match request.param("form")? {
                "gzip" => {
                    Response::new(Body::from(bytes).gzip()).with_header("content-encoding", "GZip")
                }
                "chunked" => Ok(Response::new(Body::from_stream(Body::from(bytes)))),
                _ => Ok(Response::new(bytes)),
            }
        }));
        let client = limited(|limits| limits.body_bytes = 100_000);
        for form in ["declared", "chunked", "gzip"] {
            let get = async |size| client.get(site.url(&format!("/{form}/{size}"))).send().await;
            assert_eq!(get(100_000).await.unwrap().bytes().await.unwrap(), [b'x'; 100_000][..]);
            let error = get(100_001).await.unwrap().bytes().await.unwrap_err();
            check(&error, "BadResponse", ErrorKind::FileTooLarge, "limit of 100000 bytes");
            let mut streamed = get(1_000_000).await.unwrap().into_body();
            let mut total = 0;
            while let Some(chunk) = streamed.chunk().await.unwrap() {
                total += chunk.len();
            }
            assert_eq!(total, 1_000_000);
        }
    });
}

#[test]
fn damaged_gzip_is_an_error_and_gzip_that_the_caller_asked_for_is_left_alone() {
    both_ways(async |site, client| {
        let packed = Body::from("hello").gzip().bytes(100).await.unwrap();
        let served = packed.clone();
        site.serve(Router::new().get("/{missing}", async move |request: Request| {
            let length = served.len() - request.parse_param::<usize>("missing")?;
            Response::new(served.slice(..length)).with_header("content-encoding", "gzip")
        }));
        let cut = client.get(site.url("/1")).send().await.unwrap();
        check(&cut.bytes().await.unwrap_err(), "BadResponse", ErrorKind::InvalidData, "gzip");
        for (name, value) in [("accept-encoding", "gzip"), ("range", "bytes=0-")] {
            let response = client.get(site.url("/0")).header(name, value).send().await.unwrap();
            assert_eq!(response.header("content-encoding"), Some("gzip"));
            assert_eq!(response.bytes().await.unwrap(), packed);
        }
    });
}

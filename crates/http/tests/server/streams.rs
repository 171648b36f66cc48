//! Response bodies that are streams, and clients that leave or stall during them.

use std::io::{self, ErrorKind};
use std::task::Poll;

use corering_http::{Body, Bytes, Limits, Request, Response, Router};
use corering_runtime::time::sleep;
use futures_util::stream::{self, StreamExt};

use super::site::{Counter, SHORT, Site, Witness, limits};
use crate::client::{get, head};

/// Yields the parts of `script`, in which `!` fails, `panic` panics and `~` pauses.
fn play(script: &str) -> impl futures_util::Stream<Item = io::Result<String>> + use<> {
    let parts: Vec<_> = script.split(',').map(str::to_owned).collect();
    stream::iter(parts).then(async |part| match &*part {
        "!" => Err(io::Error::other("secret")),
        "panic" => panic!("secret"),
        "~" => {
            sleep(SHORT).await;
            Ok(String::new())
        }
        _ => Ok(part),
    })
}

fn scripted(router: Router) -> Router {
    router
        .get("/play/{script}", async |request: Request| {
            Ok(Body::from_stream(play(request.param("script")?)))
        })
        .get("/four/{script}", async |request: Request| {
            Ok(Body::from_sized_stream(4, play(request.param("script")?)))
        })
        .get("/declared/{script}", async |request: Request| {
            Response::new(Body::from_stream(play(request.param("script")?)))
                .with_header("content-length", "4")
        })
}

/// A site with `/endless` and `/quiet`, and counts of their streams' polls and drops.
fn watched(change: fn(&mut Limits)) -> (Site, Counter, Counter) {
    let ((polls, shared_polls), (drops, shared_drops)) = (Counter::pair(), Counter::pair());
    let site = Site::with(move |router| {
        let (polls, drops) = (shared_polls.clone(), shared_drops.clone());
        router.limits(limits(change)).get("/{kind}", async move |request: Request| {
            let (polls, witness) = (polls.clone(), Witness(drops.clone()));
            Body::from_stream(stream::poll_fn(move |_| {
                let _held = &witness;
                polls.add();
                match request.path() {
                    "/endless" => {
                        Poll::Ready(Some(io::Result::Ok(Bytes::from_static(&[0; 65536]))))
                    }
                    _ => Poll::Pending,
                }
            }))
        })
    });
    (site, polls, drops)
}

#[test]
fn a_stream_is_framed_by_what_is_known_of_it_and_of_the_client() {
    let site = Site::with(scripted);
    let mut client = site.send("");
    let large = "x".repeat(5000);
    client.send(get(&format!("/play/a,,~,{large},b"))).reply().is(200, &format!("a{large}b"));
    for path in ["/four/ab,cd", "/declared/abcd"] {
        let reply = client.send(get(path)).reply();
        assert_eq!((reply.header("content-length"), reply.text()), (Some("4"), "abcd"));
    }
    assert_eq!(client.send(head("HEAD /play/a", &[])).head().status, 200);
    client.assert_usable();
    client
        .send("GET /play/a,~,b HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
        .last_reply()
        .is(200, "ab");
}

#[test]
fn a_stream_that_fails_at_once_gets_a_500() {
    let site = Site::with(scripted);
    let mut client = site.send(get("/play/!") + &get("/play/panic"));
    client.reply().is(500, "internal server error\n");
    client.reply().is(500, "internal server error\n");
    client.assert_usable();
}

#[test]
fn a_stream_that_fails_later_cannot_pass_for_complete() {
    let site = Site::with(scripted);
    for (path, sent) in [
        ("/play/a,!", "1\r\na\r\n"),
        ("/play/a,panic", "1\r\na\r\n"),
        ("/four/abc", "abc"),
        ("/four/abc,de", "abc"),
    ] {
        let mut client = site.send(get("/") + &get(path) + &get("/"));
        client.reply().is(200, "hello");
        assert_eq!(client.head().status, 200);
        assert_eq!(client.rest().unwrap(), sent.as_bytes(), "{path}");
    }
    let until_close = site.send("GET /play/a,~,! HTTP/1.0\r\n\r\n").rest();
    assert_eq!(until_close.unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_half_closed_client_gets_a_stream_that_pauses() {
    let site = Site::with(|router| {
        scripted(router).limits(limits(|limits| limits.half_close_timeout = SHORT * 200))
    });
    site.send(get("/play/a,~,b,~,c")).half_close().reply().is(200, "abc");
}

#[test]
fn an_endless_stream_waits_for_its_reader_and_is_dropped_when_that_leaves() {
    let (site, polls, drops) = watched(|_| {});
    let mut client = site.send(get("/endless"));
    assert_eq!(client.head().status, 200);
    std::thread::sleep(SHORT);
    site.send("").assert_usable();
    assert!(polls.get() < 1000, "{} chunks of 64 KiB were made for nobody", polls.get());
    drop(client);
    drops.wait_for(1);
}

#[test]
fn a_quiet_stream_is_dropped_without_spinning_when_its_client_leaves() {
    let (site, polls, drops) = watched(|limits| limits.half_close_timeout = SHORT);
    let mut client = site.send(get("/quiet"));
    assert_eq!(client.head().status, 200);
    std::thread::sleep(SHORT * 2);
    assert_eq!(drops.get(), 0);
    drop(client);
    drops.wait_for(1);
    assert!(polls.get() < 10, "{} polls", polls.get());
}

#[test]
fn a_client_that_stops_reading_is_reset() {
    let (site, _, drops) = watched(|limits| limits.stall_timeout = SHORT);
    let mut client = site.send(get("/endless"));
    drops.wait_for(1);
    assert_eq!(client.rest().unwrap_err().kind(), ErrorKind::ConnectionReset);
}

//! Request bodies: read, ignored, refused and cut short.

use std::io::Write;

use corering_http::{Request, StatusCode};
use corering_runtime::spawn;
use corering_runtime::time::timeout;
use corering_tests::numbered;

use super::site::{Counter, SHORT, Site, limits};
use crate::client::{get, head, post, post_chunked};

const MIB: usize = 1024 * 1024;

fn expecting(path: &str, length: usize) -> String {
    head(&format!("POST {path}"), &["Expect: 100-continue", &format!("Content-Length: {length}")])
}

#[test]
fn the_default_limit_of_a_body_holds_to_the_byte() {
    let (site, body) = (Site::new(), numbered(16 * MIB));
    let mut client = site.send(post("/echo", body.len()));
    assert!(client.send(&body).reply().body == body);
    // The whole upload goes out before the reply is read, as many clients do it.
    client.send(post("/echo", body.len() + 1)).send(&body).send("x");
    client.last_reply().is(413, "the body is over the limit of 16777216 bytes\n");
}

#[test]
fn a_chunked_body_is_limited_as_it_grows_but_a_streamed_one_is_not() {
    let site = Site::limited(|limits| limits.body_bytes = 4);
    site.send(post_chunked("/echo") + "4\r\nabcd\r\n0\r\n\r\n").reply().is(200, "abcd");
    assert_eq!(site.send(post_chunked("/echo") + "5\r\nabcde\r\n").last_reply().status, 413);
    site.send(post("/pipe", 5) + "abcde").reply().is(200, "abcde");
}

#[test]
fn a_body_streams_back_while_it_is_still_arriving() {
    let site = Site::new();
    let mut client = site.send(post_chunked("/pipe"));
    assert_eq!(client.head().header("connection"), None);
    assert_eq!(client.send("2\r\nab\r\n").chunk(), b"ab");
    assert_eq!(client.send("1\r\nc\r\n").chunk(), b"c");
    assert_eq!(client.send("0\r\nTrailer: 1\r\n\r\n").chunk(), b"");

    let (body, wire) = (numbered(24 * MIB), client.wire().clone());
    client.send(post("/pipe", body.len()));
    std::thread::scope(|scope| {
        scope.spawn(|| (&wire).write_all(&body).unwrap());
        assert!(client.reply().body == body);
    });
    client.assert_usable();
}

#[test]
fn expect_is_answered_with_continue_or_with_the_refusal() {
    let site = Site::new();
    for path in ["/echo", "/pipe"] {
        let mut client = site.send(expecting(path, 2));
        assert_eq!(client.head().status, 100);
        client.send("hi").reply().is(200, "hi");
        client.assert_usable();
    }
    assert_eq!(site.send(expecting("/echo", 17 * MIB)).last_reply().status, 413);
    assert_eq!(site.send(expecting("/missing", 2)).last_reply().status, 404);
}

#[test]
fn a_small_ignored_body_is_skipped_and_never_taken_for_a_request() {
    let (site, body) = (Site::new(), get("/slow"));
    let mut client = site.send(post("/ignore", body.len()) + &body);
    client.reply().is(200, "ignored");
    client.assert_usable();
    assert_eq!(client.send(post("/ignore", body.len())).reply().header("connection"), None);
    client.send(body).assert_usable();
}

#[test]
fn a_large_or_endless_ignored_body_closes_without_losing_the_reply() {
    let site = Site::new();
    site.send(post_chunked("/ignore")).last_reply().is(200, "ignored");
    site.send(post("/ignore", 32 * MIB)).send(vec![0; 32 * MIB]).last_reply().is(200, "ignored");
}

#[test]
fn a_body_that_breaks_midway_gets_400() {
    let site = Site::new();
    let late = head("POST /echo", &["Expect: 100-continue", "Transfer-Encoding: chunked"]);
    let mut client = site.send(late);
    assert_eq!(client.head().status, 100);
    client
        .send("1\r\na\r\n-1\r\n")
        .last_reply()
        .is(400, "a chunk size line is malformed or too long\n");
    assert_eq!(site.send(post("/echo", 9) + "short").half_close().last_reply().status, 400);
}

#[test]
fn a_stalled_body_gets_408_and_a_stalled_discard_is_closed() {
    let site = Site::limited(|limits| limits.stall_timeout = SHORT);
    site.send(post("/echo", 9) + "half").last_reply().is(408, "the body has stalled\n");
    let mut client = site.send(post("/ignore", 9));
    client.reply().is(200, "ignored");
    client.assert_closed();
}

#[test]
fn a_refused_upload_is_not_read_for_ever() {
    let site = Site::limited(|limits| limits.linger_timeout = SHORT);
    let mut client = site.send(post("/ignore", usize::MAX));
    client.last_reply().is(200, "ignored");
    let accepted = (0..300).take_while(|_| {
        std::thread::sleep(SHORT);
        client.wire().write_all(b"more").is_ok()
    });
    assert!(accepted.count() < 300);
}

#[test]
fn a_dropped_wait_for_a_chunk_loses_nothing() {
    let site = Site::with(|router| {
        router.limits(limits(|limits| limits.body_bytes = 0)).post(
            "/hasty",
            async |request: Request| {
                let (mut body, mut all) = (request.body()?, Vec::new());
                loop {
                    match timeout(SHORT / 2000, body.chunk()).await {
                        Ok(Ok(Some(chunk))) => all.extend(chunk),
                        Ok(end) => return end.map(|_| all),
                        Err(_) => {}
                    }
                }
            },
        )
    });
    let body = numbered(100_000);
    let mut client = site.send(post("/hasty", body.len()));
    for piece in body.chunks(1000) {
        client.send(piece);
        std::thread::sleep(SHORT / 500);
    }
    assert!(client.reply().body == body);
}

#[test]
fn another_task_can_finish_a_body_after_the_reply() {
    let (stored, shared) = Counter::pair();
    let site = Site::with(move |router| {
        let stored = shared.clone();
        router.post("/later", async move |request: Request| {
            let stored = stored.clone();
            spawn(async move {
                assert_eq!(request.text().await.unwrap(), "late");
                stored.add();
            });
            StatusCode::ACCEPTED
        })
    });
    let mut client = site.send(post("/later", 4));
    client.last_reply().is(202, "");
    client.send("late");
    stored.wait_for(1);
}

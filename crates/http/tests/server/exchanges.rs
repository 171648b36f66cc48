//! Requests and replies on one connection: order, persistence and framing.

use std::time::{Duration, SystemTime};

use corering_http::{Request, Response, StatusCode};
use corering_tests::PATIENCE;

use super::site::{SHORT, Site};
use crate::client::{get, head, post, post_chunked};

#[test]
fn pipelined_replies_keep_their_order_and_a_continue_does_not_overtake() {
    let site = Site::new();
    let upload = head("POST /echo", &["Expect: 100-continue", "Content-Length: 2"]);
    let mut client = site.send(get("/slow") + &get("/") + &upload);
    client.reply().is(200, "slow");
    client.reply().is(200, "hello");
    assert_eq!(client.head().status, 100);
    client.send("hi").reply().is(200, "hi");
}

#[test]
fn a_long_pipeline_cut_at_random_is_answered_in_order() {
    let (site, mut rng) = (Site::new(), fastrand::Rng::with_seed(1));
    let request = |number: usize| match number % 3 {
        0 => format!("{}{number:04}\r\n", post("/echo", 4)),
        1 => format!("{}4\r\n{number:04}\r\n0\r\n\r\n", post_chunked("/echo")),
        _ => format!("{}{number:04}", post("/pipe", 4)),
    };
    let wire: String = (0..600).map(request).collect();
    let (mut client, mut rest) = (site.send(""), wire.as_bytes());
    while let Some(piece) = rest.split_off(..rng.usize(1..200).min(rest.len().max(1))) {
        client.send(piece);
        std::thread::sleep(Duration::from_micros(50));
    }
    (0..600).for_each(|number| client.reply().is(200, &format!("{number:04}")));
}

#[test]
fn a_half_closed_client_gets_all_its_replies() {
    let site = Site::new();
    let mut client = site.send(get("/slow") + &get("/"));
    client.half_close().reply().is(200, "slow");
    client.reply().is(200, "hello");
    client.assert_closed();
}

#[test]
fn either_side_can_ask_to_close_and_later_requests_are_not_run() {
    let site = Site::with(|router| {
        router.get("/bye", async |_| Response::new("bye").with_header("Connection", "Close"))
    });
    site.send(head("GET /", &["Connection: close"]) + &get("/")).last_reply().is(200, "hello");
    site.send(get("/bye") + &get("/")).last_reply().is(200, "bye");
}

#[test]
fn http_10_closes_unless_it_asks_for_keep_alive() {
    let site = Site::new();
    let mut client = site.send("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n");
    assert_eq!(client.reply().header("connection"), Some("keep-alive"));
    client.send("GET / HTTP/1.0\r\n\r\n").last_reply().is(200, "hello");
}

#[test]
fn a_malformed_request_gets_its_status_and_cause_and_a_close() {
    let site = Site::new();
    let with = |fields| head("POST /ignore", fields);
    for (request, status, cause) in [
        (with(&["Content-Length: 1", "Content-Length: 2"]), 400, "Content-Length"),
        (with(&["Content-Length: 1", "Transfer-Encoding: chunked"]), 400, "both"),
        (post_chunked("/ignore") + "zz\r\n", 400, "chunk size"),
        ("GET / HTTP/1.1\r\n\r\n".to_owned(), 400, "Host"),
        ("GET / HTTP/3.0\r\n\r\n".to_owned(), 505, "version"),
        (with(&["Transfer-Encoding: gzip, chunked"]), 501, "coding"),
        (with(&["Expect: more"]), 417, "100-continue"),
    ] {
        let mut client = site.send(get("/") + &request + &get("/"));
        client.reply().is(200, "hello");
        let reply = client.last_reply();
        assert!(reply.status == status && reply.text().contains(cause), "{request}: {reply:?}");
    }
    assert_eq!(site.send("GET / HT").half_close().last_reply().status, 400);
}

#[test]
fn no_body_is_sent_where_none_is_allowed() {
    let site = Site::with(|router| {
        router.get("/{status}", async |request: Request| {
            Ok((request.parse_param::<StatusCode>("status")?, "a body"))
        })
    });
    let mut client = site.send("");
    for (request, status, length) in [
        (get("/204"), 204, None),
        (get("/304"), 304, None),
        (get("/205"), 205, Some("0")),
        (head("HEAD /200", &[]), 200, Some("6")),
        (head("HEAD /a/b", &[]), 404, Some("10")),
    ] {
        let reply = client.send(request).head();
        assert_eq!((reply.status, reply.header("content-length")), (status, length));
        client.assert_usable();
    }
    assert_eq!(client.send(get("/103")).reply().status, 500);
}

#[test]
fn a_header_value_with_a_line_break_is_refused() {
    let site = Site::with(|router| {
        router.get("/go/{to}", async |request: Request| {
            Response::new("").with_header("location", request.param("to")?)
        })
    });
    assert_eq!(site.send(get("/go/a")).reply().header("location"), Some("a"));
    let reply = site.send(get("/go/a%0D%0Aset-cookie:%20b")).reply();
    assert_eq!((reply.status, reply.header("set-cookie")), (500, None));
}

#[test]
fn the_date_is_now_and_moves_on() {
    let site = Site::new();
    let (mut client, start) = (site.send(""), SystemTime::now());
    let mut date = || {
        let reply = client.send(get("/")).reply();
        httpdate::parse_http_date(reply.header("date").unwrap()).unwrap()
    };
    let first = date();
    assert!(start - Duration::from_secs(2) <= first && first <= SystemTime::now());
    while date() == first {
        assert!(start.elapsed().unwrap() < PATIENCE);
        std::thread::sleep(SHORT);
    }
}

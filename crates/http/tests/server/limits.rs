//! The limits on heads and on idle and greedy connections.

use std::io::Write;
use std::time::{Duration, Instant};

use corering_tests::PATIENCE;

use super::site::{Counter, SHORT, Site};
use crate::client::{get, head};

#[test]
fn the_default_limits_of_a_head_hold_exactly() {
    let site = Site::new();
    let sized = |bytes: usize| {
        let padding = bytes - head("GET /", &["a: "]).len();
        head("GET /", &[&format!("a: {}", "b".repeat(padding))])
    };
    site.send(sized(65536)).reply().is(200, "hello");
    site.send(sized(65537)).last_reply().is(431, "the head is too large\n");
    site.send(head("GET /", &["a: b"; 255])).reply().is(200, "hello");
    site.send(head("GET /", &["a: b"; 256])).last_reply().is(431, "there are too many headers\n");
    assert_eq!(site.send(get(&"/".repeat(70_000))).last_reply().status, 414);
}

#[test]
fn the_limits_of_a_head_can_be_changed() {
    let site = Site::limited(|limits| (limits.head_bytes, limits.header_fields) = (1 << 20, 2));
    site.send(head("GET /", &[&format!("a: {}", "b".repeat(700_000))])).reply().is(200, "hello");
    assert_eq!(site.send(head("GET /", &["a: b"; 2])).last_reply().status, 431);
}

#[test]
fn a_head_that_trickles_gets_408_although_it_makes_progress() {
    let site = Site::limited(|limits| limits.head_timeout = SHORT);
    let (mut client, start) = (site.send("GET /"), Instant::now());

    while !client.has_input() {
        assert!(start.elapsed() < PATIENCE);
        client.send("a");
        std::thread::sleep(SHORT / 10);
    }

    assert_eq!(client.last_reply().status, 408);
}

#[test]
fn an_idle_connection_is_closed_with_no_bytes_written() {
    let site =
        Site::limited(|limits| (limits.idle_timeout, limits.head_timeout) = (SHORT * 5, SHORT));
    let start = Instant::now();
    let mut silent = site.send("");
    let mut used = site.send(get("/slow") + "\r\n");
    used.reply().is(200, "slow");
    silent.assert_closed();
    used.assert_closed();
    assert!(start.elapsed() >= SHORT * 5);
}

#[test]
fn no_timeout_cuts_a_slow_handler_and_each_can_be_off() {
    let site = Site::limited(|limits| {
        (limits.head_timeout, limits.stall_timeout) = (SHORT / 10, SHORT / 10);
        limits.idle_timeout = Duration::MAX;
    });
    let mut client = site.send(get("/slow"));
    client.reply().is(200, "slow");
    client.assert_usable();
}

#[test]
fn a_client_that_pipelines_without_reading_is_no_longer_read() {
    let (calls, shared) = Counter::pair();
    let site = Site::with(move |router| {
        let calls = shared.clone();
        router.get("/large", async move |_| {
            calls.add();
            vec![7; 100_000]
        })
    });
    let mut client = site.send("");
    client.wire().write_all(get("/large").repeat(1000).as_bytes()).unwrap();
    calls.wait_for(1);
    std::thread::sleep(SHORT);
    site.send("").assert_usable();
    assert!(calls.get() < 500, "{} replies are held", calls.get());
    (0..1000).for_each(|_| assert_eq!(client.reply().body.len(), 100_000));
}

//! Errors: which kind each fault gives, and what they must not say.

use std::io::ErrorKind::{self, *};

use corering::future::join;
use corering::http::client::{Client, Error, Proxies};
use corering::time::sleep;
use corering_tests::{Authority, StalledListener, run};
use socket2::{Domain, Socket, Type};

use crate::script::{OK, SHORT, Site, both_ways, builder, limited};

#[track_caller]
pub(crate) fn check(error: &Error, variant: &str, kind: ErrorKind, words: &str) {
    let shown = format!("{error:?} {error}");
    assert!(shown.starts_with(variant) && shown.contains(words), "{shown}");
    assert!(!shown.contains("s3cret") && !shown.contains("czNjcmV0"), "{shown}");
    assert_eq!(error.kind(), kind, "{shown}");
}

/// A port that refuses connections, and that nobody else can take.
pub(crate) fn closed_port() -> (Socket, u16) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let port = socket.local_addr().unwrap().as_socket().unwrap().port();
    (socket, port)
}

fn secret(url: &str) -> String {
    url.replace("://", "://s3cret:s3cret@") + "/s3cret?s3cret#s3cret"
}

#[test]
fn bad_input_is_named_and_never_sent() {
    run(async {
        let (client, (_socket, port)) = (builder().build().unwrap(), closed_port());
        let get = || client.get(secret(&format!("http://127.0.0.1:{port}")));
        let cases = [
            (client.get(format!("127.0.0.1:{port}/s3cret")), "must start with http:// or https://"),
            (client.get(format!("s3cret:s3cret@127.0.0.1:{port}")), "must start with"),
            (client.get(secret(&format!("ftp://127.0.0.1:{port}"))), "must start with"),
            (client.get(secret(&format!("http://127.0.0.1:{}", u32::from(port) + 65_536))), "port"),
            (client.get(format!("http://127.0.0.1:s3cret/x@127.0.0.1:{port}")), "port"),
            (client.get(secret("http://")), "host"),
            (get().header("x-key", "s3cret\r\nx: y"), "line break"),
            (get().header("Authorization: s3cret", ""), "after \"Authorization\""),
            (get().basic_auth("a:s3cret", ""), "user name"),
        ];
        for (request, words) in cases {
            assert!(!format!("{request:?}").contains("s3cret"));
            check(&request.send().await.unwrap_err(), "NotSent", InvalidInput, words);
        }
        let request = get().bearer_auth("s3cret");
        assert!(!format!("{request:?}").contains("s3cret"));
        check(&request.send().await.unwrap_err(), "NotSent", ConnectionRefused, &port.to_string());

        let settings =
            builder().header("x-key", "s3cret\n").proxies(Proxies::all("a:s3cret@localhost"));
        assert!(!format!("{settings:?}").contains("s3cret"));
        check(&settings.build().unwrap_err(), "NotSent", InvalidInput, "x-key");
    });
}

#[test]
fn a_stalled_connect_or_handshake_is_not_sent() {
    run(async {
        let stalled = StalledListener::bind(([127, 0, 0, 1], 0).into());
        let silent = Site::new(true).await;
        for url in [format!("http://{}", stalled.address), silent.url("")] {
            let request = limited(|limits| limits.connect_timeout = SHORT).get(secret(&url));
            check(&request.send().await.unwrap_err(), "NotSent", TimedOut, "took over 100ms");
            let request = limited(|_| {}).get(secret(&url)).timeout(SHORT);
            check(&request.send().await.unwrap_err(), "NotSent", TimedOut, "timeout has passed");
        }
    });
}

#[test]
fn an_untrusted_certificate_is_not_sent() {
    run(async {
        let site = Site::new(true).await;
        let stranger = Client::builder().proxies(Proxies::none());
        let stranger = stranger.tls(Authority::generate().connector()).build().unwrap();
        let (outcome, _) = join!(stranger.get(secret(&site.url(""))).send(), site.try_accept());
        check(&outcome.unwrap_err(), "NotSent", InvalidData, "certificate");
    });
}

#[test]
fn an_unreadable_head_leaves_the_outcome_unknown() {
    both_ways(async |site, client| {
        let cases = [
            ("SSH-2.0-s3cret".to_owned(), "status line"),
            ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n".into(), "Length"),
            (format!("HTTP/1.1 200 OK\r\nA: {}", "s3cret".repeat(12_000)), "too large"),
            (format!("HTTP/1.1 200 OK\r\n{}\r\n", "A: b\r\n".repeat(257)), "too many headers"),
            ("HTTP/1.1 100 Continue\r\n\r\n".repeat(101), "too many 1xx"),
        ];
        for (reply, words) in cases {
            let (outcome, _peer) = site.exchange(client.get(secret(&site.url(""))), reply).await;
            check(&outcome.unwrap_err(), "OutcomeUnknown", InvalidData, words);
        }
    });
}

#[test]
fn a_silent_server_times_out_and_is_reset() {
    both_ways(async |site, _| {
        let client =
            limited(|limits| (limits.reply_timeout, limits.stall_timeout) = (SHORT, SHORT));
        let (outcome, mut peer) = site.exchange(client.get(secret(&site.url(""))), "HTTP/1.").await;
        check(&outcome.unwrap_err(), "OutcomeUnknown", TimedOut, "no response came within 100ms");
        assert!(peer.is_reset().await);

        let client = limited(|limits| limits.stall_timeout = SHORT);
        let request = client.get(secret(&site.url("")));
        let (response, mut peer) = site.exchange(request, &OK[..OK.len() - 1]).await;
        let response = response.unwrap();
        assert!(!format!("{response:?}").contains("s3cret"));
        check(&response.bytes().await.unwrap_err(), "BadResponse", TimedOut, "stalled");
        assert!(peer.is_reset().await);

        let (outcome, _peer) =
            site.exchange(client.put(site.url("/")).body(vec![0; 32 << 20]), "").await;
        check(&outcome.unwrap_err(), "OutcomeUnknown", TimedOut, "upload stalled");
    });
}

#[test]
fn a_requests_own_timeout_replaces_the_reply_timeout_and_covers_the_body() {
    both_ways(async |site, _| {
        let client = limited(|limits| limits.reply_timeout = SHORT / 10);
        let patient = client.get(site.url("/")).timeout(SHORT * 500).send();
        let (response, mut peer) = join!(patient, async {
            let mut peer = site.accept().await;
            sleep(SHORT).await;
            peer.answer(OK).await;
            peer
        });
        response.unwrap();
        let dripping =
            async { client.get(site.url("/")).timeout(SHORT * 3).send().await?.bytes().await };
        let (outcome, ()) = join!(dripping, async {
            peer.answer("HTTP/1.1 200 OK\r\n\r\n").await;
            while peer.0.write_all(b"drip").await.is_ok() {
                sleep(SHORT / 10).await;
            }
        });
        check(&outcome.unwrap_err(), "", TimedOut, "timeout has passed");
    });
}

#[test]
fn a_cut_body_never_passes_for_a_whole_one() {
    both_ways(async |site, client| {
        let cases = [
            ("Content-Length: 9\r\n\r\npart", false, UnexpectedEof),
            ("Transfer-Encoding: chunked\r\n\r\n4\r\npart\r\n", false, UnexpectedEof),
            ("\r\npart", true, ConnectionReset),
        ];
        for (rest, resets, kind) in cases {
            let reply = format!("HTTP/1.1 200 OK\r\n{rest}");
            let (response, peer) = site.exchange(client.get(secret(&site.url(""))), reply).await;
            let mut response = response.unwrap();
            assert_eq!(response.chunk().await.unwrap().unwrap(), "part");
            if resets {
                peer.0.abort();
            }
            drop(peer);
            for _ in 0..2 {
                check(&response.chunk().await.unwrap_err(), "BadResponse", kind, &site.url(""));
            }
        }
        let (response, peer) =
            site.exchange(client.get(site.url("/")), "HTTP/1.0 200 OK\r\n\r\nall").await;
        drop(peer);
        assert_eq!(response.unwrap().text().await.unwrap(), "all");
    });
}

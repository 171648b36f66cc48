//! Which requests are accepted, and on what terms.

use corering::Server;
use corering::http::websocket::{Acceptor, WebSocket};
use corering::http::{Next, Request, StatusCode, middleware};

use crate::wire::{REQUEST, TEXT, Wire, frame};
use crate::{echo, router, serve};

#[test]
fn the_key_is_answered_and_a_frame_sent_with_the_request_is_kept() {
    let server = serve(Acceptor::new(), || echo);
    let mut wire =
        Wire::ask(&server, [REQUEST.as_bytes(), b"\r\n", &frame(TEXT, "early")].concat());
    assert_eq!(wire.field("sec-websocket-accept"), Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
    assert_eq!(
        (wire.field("upgrade"), wire.field("connection")),
        (Some("websocket"), Some("upgrade"))
    );
    assert_eq!(wire.field("content-length"), None);
    wire.gets(TEXT, "early");
}

#[test]
fn a_faulty_request_gets_a_status_that_says_why() {
    let server = serve(Acceptor::new(), || echo);
    for (right, wrong, status) in [
        ("websocket", "WebSocket", "101"),
        ("Upgrade: websocket", "Upgrade: h2c", "426"),
        ("keep-alive, Upgrade", "keep-alive", "426"),
        ("Version: 13", "Version: 8", "426"),
        ("ZQ==", "", "400"),
        ("GET", "POST", "400"),
        ("HTTP/1.1", "HTTP/1.0", "400"),
        ("Host", "Content-Length: 5\r\nHost", "400"),
    ] {
        let wire = Wire::ask(&server, REQUEST.replace(right, wrong) + "\r\n");
        assert_eq!(wire.status(), status, "{wrong}");
        assert_eq!(wire.field("sec-websocket-version").is_some(), status == "426");
    }
}

#[test]
fn another_origin_is_refused_unless_it_is_allowed() {
    let own = serve(Acceptor::new(), || echo);
    let listed = serve(Acceptor::new().allow_origin("HTTPS://App.example:443/"), || echo);
    let any = serve(Acceptor::new().allow_any_origin(), || echo);
    for (origin, statuses) in [
        ("http://chat.example", ["101", "101", "101"]),
        ("https://chat.example", ["101", "101", "101"]),
        ("https://app.example", ["403", "101", "101"]),
        ("http://app.example", ["403", "403", "101"]),
        ("http://chat.example:81", ["403", "403", "101"]),
        ("http://chat.example.other.example", ["403", "403", "101"]),
        ("null", ["403", "403", "101"]),
    ] {
        let wires =
            [&own, &listed, &any].map(|server| Wire::with(server, &format!("Origin: {origin}")));
        assert_eq!(wires.each_ref().map(Wire::status), statuses, "{origin}");
    }
}

#[test]
fn the_servers_first_choice_among_the_offered_protocols_wins() {
    let server = serve(Acceptor::new().protocol("v2").protocol("v1"), || {
        async |socket: WebSocket| Ok(socket.send(socket.protocol().unwrap_or("none")).await?)
    });
    for (offer, chosen) in [("v1, v2", Some("v2")), ("v0,v1", Some("v1")), ("V2", None)] {
        let mut wire = Wire::with(&server, &format!("Sec-WebSocket-Protocol: {offer}"));
        assert_eq!(wire.field("sec-websocket-protocol"), chosen);
        wire.gets(TEXT, chosen.unwrap_or("none"));
    }
}

#[test]
fn compression_is_agreed_only_if_asked_for_and_validly_offered() {
    let answer = |server, offer: &str| {
        let wire = Wire::with(server, &format!("Sec-WebSocket-Extensions: {offer}"));
        assert_eq!(wire.status(), "101");
        wire.field("sec-websocket-extensions").map(str::to_owned)
    };
    let (off, on) =
        (serve(Acceptor::new(), || echo), serve(Acceptor::new().compression(), || echo));
    assert_eq!(answer(&off, "permessage-deflate"), None);
    let usual = "permessage-deflate; server_no_context_takeover; client_no_context_takeover";
    assert_eq!(answer(&on, "permessage-deflate; client_max_window_bits").unwrap(), usual);
    let second = "permessage-deflate; odd, permessage-deflate; server_max_window_bits=\"10\"";
    assert_eq!(answer(&on, second).unwrap(), format!("{usual}; server_max_window_bits=10"));
    for parameters in [
        "server_max_window_bits",
        "client_max_window_bits=16",
        "client_no_context_takeover; client_no_context_takeover",
    ] {
        assert_eq!(answer(&on, &format!("permessage-deflate; {parameters}")), None, "{parameters}");
    }
}

#[test]
fn middleware_can_add_to_an_upgrade_or_call_it_off() {
    let layer = async |request: Request, next: Next| {
        let is_banned = request.header("banned").is_some();
        let response = next.run(request).await.with_header("set-cookie", "a=b").unwrap();
        if is_banned { response.with_status(StatusCode::FORBIDDEN) } else { response }
    };
    let routes = move || router(Acceptor::new(), || echo).layer(middleware::gzip).layer(layer);
    let server = Server::bind("127.0.0.1:0").workers(1).start(async move || Ok(routes())).unwrap();
    let mut wire = Wire::with(&server, "Accept-Encoding: gzip");
    assert_eq!(wire.field("set-cookie"), Some("a=b"));
    wire.send(frame(TEXT, "hi")).gets(TEXT, "hi");
    assert_eq!(Wire::with(&server, "Banned: yes").status(), "403");
}

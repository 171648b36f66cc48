//! What only HTTPS has: names, protocols, client certificates, resumption and renewal.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};
use std::{fs, thread};

use corering_http::Request;
use corering_net::tls::rustls::HandshakeKind;
use corering_net::tls::{Acceptor, Connector, Identity};
use corering_runtime::worker_index;
use corering_server::{Running, Server};
use corering_tests::{Authority, PATIENCE, wait_until};

use crate::client::{Client, get};
use crate::site::{LOCALHOST, SHORT, routes};
use crate::wire::Wire;

fn start(acceptor: Acceptor) -> Running {
    let setup = async move || {
        let router = routes()
            .get("/worker", async |_| format!("{:?}", worker_index()))
            .get("/tls", async |request: Request| {
                let tls = request.tls().unwrap();
                let alpn = String::from_utf8(tls.alpn.unwrap_or_default()).unwrap();
                format!("{} {} {alpn}", request.scheme(), tls.server_name.unwrap())
            })
            .get("/certificate", async |request: Request| {
                request
                    .tls()
                    .unwrap()
                    .peer_certificates
                    .first()
                    .map_or(Vec::new(), |own| own.to_vec())
            });
        Ok(router.tls(&acceptor))
    };
    Server::bind("127.0.0.1:0").workers(2).start(setup).unwrap()
}

fn connect(server: &Running, connector: &Connector, name: &'static str) -> io::Result<Client> {
    Wire::connect(server.local_addr()).secure(connector, name).map(Client::on)
}

#[test]
fn the_name_chooses_the_certificate_and_handlers_see_what_was_settled() {
    let authority = Authority::generate();
    let acceptor = Acceptor::builder(authority.localhost().identity())
        .identity_for("*.shop.test", authority.issue(&["*.shop.test"]).identity());
    let server = start(acceptor.build().unwrap());
    let offering =
        |protocols| Connector::builder().roots(authority.roots()).alpn(protocols).build().unwrap();
    let ask = |protocols, name| {
        let mut client = connect(&server, &offering(protocols), name)?;
        io::Result::Ok(client.send(get("/tls")).reply().text().to_owned())
    };
    assert_eq!(ask(&["spdy/3", "http/1.1"], "a.shop.test").unwrap(), "https a.shop.test http/1.1");
    assert_eq!(ask(&[], "localhost").unwrap(), "https localhost ");
    assert!(ask(&[], "other.test").unwrap_err().to_string().contains("not valid for name"));
    let refusal = ask(&["imap"], "localhost").unwrap_err().to_string();
    assert!(refusal.contains("NoApplicationProtocol"), "{refusal}");
}

#[test]
fn a_handler_sees_a_client_certificate_only_if_it_is_trusted() {
    let (authority, stranger) = (Authority::generate(), Authority::generate());
    let builder = || Acceptor::builder(authority.localhost().identity());
    let required = start(builder().require_client_certificate(authority.roots()).build().unwrap());
    let optional = start(builder().request_client_certificate(authority.roots()).build().unwrap());
    let presenting = |identity| {
        Connector::builder().roots(authority.roots()).identity(identity).build().unwrap()
    };
    let refusal = |server, connector| {
        connect(server, &connector, "localhost").unwrap().rest().unwrap_err().to_string()
    };
    let known = presenting(authority.issue(&["billing.test"]).identity());
    for server in [&required, &optional] {
        // The second connection resumes the session of the first.
        for _ in 0..2 {
            let mut client = connect(server, &known, "localhost").unwrap();
            let certificate = client.send(get("/certificate")).reply().body;
            assert!(certificate.windows(12).any(|part| part == b"billing.test"));
        }
        let forged = presenting(stranger.issue(&["billing.test"]).identity());
        assert!(refusal(server, forged).contains("UnknownCA"));
        let expired = presenting(authority.issue_expired(&["billing.test"]).identity());
        assert!(refusal(server, expired).contains("CertificateExpired"));
    }
    assert!(refusal(&required, authority.connector()).contains("CertificateRequired"));
    let mut anonymous = connect(&optional, &authority.connector(), "localhost").unwrap();
    anonymous.send(get("/certificate")).reply().is(200, "");
}

#[test]
fn a_session_resumes_on_any_worker_even_after_many_others() {
    let authority = Authority::generate();
    let (server, connector) = (start(authority.acceptor()), authority.connector());
    let visit = |connector: &Connector| {
        let mut client = connect(&server, connector, "localhost").unwrap();
        let worker = client.send(get("/worker")).reply().body;
        (client.wire().tls().handshake_kind().unwrap(), worker)
    };
    assert_eq!(visit(&connector).0, HandshakeKind::Full);
    let others = authority.connector();
    (0..300).for_each(|_| drop(visit(&others)));
    let (kinds, workers): (Vec<_>, HashSet<_>) = (0..40).map(|_| visit(&connector)).unzip();
    assert_eq!((kinds, workers.len()), (vec![HandshakeKind::Resumed; 40], 2));
}

#[test]
fn a_silent_or_stalled_handshake_is_closed_at_its_timeout() {
    let server = start(LOCALHOST.0.clone().handshake_timeout(SHORT));
    for sent in [&b""[..], b"\x16\x03\x01\x02\x00\x01"] {
        let (start, mut wire) = (Instant::now(), Wire::connect(server.local_addr()));
        (&wire).write_all(sent).unwrap();
        assert_eq!(wire.read(&mut [0]).unwrap(), 0);
        assert!(start.elapsed() >= SHORT);
    }
}

#[test]
fn a_client_that_has_not_begun_its_handshake_does_not_hold_up_a_stop() {
    let server = start(LOCALHOST.0.clone().handshake_timeout(PATIENCE * 4));
    let mut silent = Client::connect(server.local_addr());
    connect(&server, &LOCALHOST.1, "localhost").unwrap().assert_usable();
    let (start, stopping) = (Instant::now(), thread::spawn(|| server.stop()));
    // A connection that was still in the listener's queue is reset.
    assert!(silent.rest().unwrap_or_default().is_empty());
    drop(silent);
    stopping.join().unwrap();
    assert!(start.elapsed() < Duration::from_secs(20), "it took the drain limit");
}

#[test]
fn plain_http_is_told_to_use_https() {
    let server = start(LOCALHOST.0.clone());
    let reply = Client::connect(server.local_addr()).send(get("/")).last_reply();
    reply.is(400, "this port speaks HTTPS: use https://\n");
}

#[test]
fn renewed_files_are_used_without_a_restart_and_half_a_renewal_is_not() {
    let authority = Authority::generate();
    let (old, new) = (authority.issue(&["old.test"]), authority.issue(&["new.test"]));
    let identity = Identity::watch_pem_files(&old.cert_file, &old.key_file).unwrap();
    let server = start(Acceptor::new(identity).unwrap());
    let visit = |name| connect(&server, &authority.connector(), name);
    let mut open = visit("old.test").unwrap();

    fs::copy(&new.cert_file, &old.cert_file).unwrap();
    thread::sleep(SHORT * 15);
    visit("old.test").unwrap().assert_usable();
    fs::rename(&new.key_file, &old.key_file).unwrap();
    wait_until("the new certificate is served", || visit("new.test").is_ok());
    (0..10).for_each(|_| visit("new.test").unwrap().assert_usable());
    open.assert_usable();
}

//! URLs, logins and transports.

use corering::redis::{Client, ErrorKind, Options, Outcome, cmd};
use corering_tests::{Authority, RedisServer, numbered, run};

use crate::url_error;

async fn about(url: &str) -> corering::redis::Result<String> {
    Client::new(url)?.query(cmd("CLIENT").arg("INFO")).await
}

#[test]
fn urls_work_as_people_write_them() {
    let server = RedisServer::start_with(&[
        "--bind",
        "127.0.0.1",
        "::1",
        "--requirepass",
        "p@ss:w/ö%rd#",
        "--user",
        "app",
        "on",
        ">s3+cret",
        "~*",
        "+@all",
    ]);
    let (port, socket) = (server.address.port(), server.socket.display());
    let password = "p%40ss%3Aw%2F%C3%B6%25rd%23";
    run(async {
        for (url, expected) in [
            (format!("redis://:{password}@127.0.0.1:{port}"), " user=default "),
            (format!(" REDIS://app:s3+cret@127.0.0.1:{port}/\n"), " user=app "),
            (format!("valkey://app:s3+cret@[::1]:{port}/3/"), " db=3 "),
            (format!("redis://localhost:{port}?Password={password}&protocol=RESP3"), " resp=3"),
            (format!("redis+unix://{socket}?db=2&user=app&password=s3+cret"), " db=2 "),
            (format!("unix://app:s3+cret@{socket}"), " flags=U "),
        ] {
            let about = about(&url).await.unwrap();
            assert!(about.contains(expected), "{url}: {about}");
        }
        let options = server.url().parse::<Options>().unwrap().login(Some("app"), "s3+cret");
        Client::with_options(options).ping().await.unwrap();
    });
    assert!(format!("{:?}", Client::new("redis://cache.test").unwrap()).contains("6379"));
}

#[test]
fn a_bad_url_names_its_fault_and_never_the_password() {
    for (url, fault) in [
        ("127.0.0.1:6379", "redis://"),
        ("redis://:hunter2@h?timeout=5", "unknown option \"timeout\""),
        ("redis://:hunter2@h?ssl_ca=ca.pem", "unknown option \"ssl_ca\""),
        ("redis://:hunter2@h/zero", "number of a database"),
        ("redis://:hunter2@h/1?db=2", "twice"),
        ("redis://:hunter2@h:port", "port"),
        ("redis://:hunter2/x@h", "%2F"),
        ("redis://hunter2@h", ":password@"),
        ("redis://h?protocol=4", "2 or 3"),
        ("redis://h?reply_timeout=5", "unit"),
        ("redis://h?reply_timeout=0s", "more than 0"),
        ("redis://h?max_pending=0", "1 or more"),
        ("unix://run/redis.sock", "whole path"),
        ("rediss://:hunter2@h?ssl_ca=/no/such.pem", "/no/such.pem"),
    ] {
        let error = url_error(url);
        assert!(error.contains(fault) && !error.contains("hunter2"), "{url}: {error}");
    }
}

#[test]
fn a_refused_login_gives_the_servers_error_and_never_the_password() {
    let guarded = RedisServer::start_with(&["--requirepass", "right"]);
    let without_auth = RedisServer::start_with(&["--rename-command", "AUTH", ""]);
    run(async {
        for (url, cause) in [
            (guarded.url(), "NOAUTH"),
            (format!("redis://:hunter2@{}", guarded.address), "WRONGPASS"),
            (format!("redis://:right@{}/99", guarded.address), "out of range"),
            (format!("redis://:hunter2@{}", without_auth.address), "unknown command"),
        ] {
            let redis = Client::new(&url).unwrap();
            let error = redis.ping().await.unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (ErrorKind::Server, Outcome::NotSent));
            let shown = format!("{error} {error:?} {redis:?}");
            assert!(shown.contains(cause) && !shown.contains("hunter2"), "{shown}");
        }
    });
}

#[test]
fn tls_verifies_the_server_and_can_present_a_certificate() {
    let authority = Authority::generate();
    let (own, client) = (authority.issue(&["127.0.0.1"]), authority.issue(&["client"]));
    let [ca, cert, key, client_cert, client_key] =
        [&authority.ca_file, &own.cert_file, &own.key_file, &client.cert_file, &client.key_file]
            .map(|path| path.to_str().unwrap());
    let server = RedisServer::start_with(&[
        "--port",
        "0",
        "--tls-port",
        "{port}",
        "--tls-cert-file",
        cert,
        "--tls-key-file",
        key,
        "--tls-ca-cert-file",
        ca,
    ]);
    let url = |host, options: &str| {
        let port = server.address.port();
        format!("rediss://{host}:{port}?ssl_cert={client_cert}&ssl_key={client_key}&{options}")
    };
    let trusting = format!("ssl_ca={ca}");
    run(async {
        let redis = Client::new(&url("127.0.0.1", &trusting)).unwrap();
        let mut news = redis.subscribe("news").await.unwrap();
        redis.publish("news", numbered(3 << 20)).await.unwrap();
        assert!(news.recv().await.unwrap().payload == numbered(3 << 20));
        about(&url("localhost", &format!("{trusting}&ssl_verify=ca"))).await.unwrap();
        about(&url("localhost", "ssl_verify=none")).await.unwrap();
        for (url, cause) in [
            (url("127.0.0.1", ""), "UnknownIssuer"),
            (url("localhost", &trusting), "not valid for name"),
            (format!("rediss://{}?{trusting}", server.address), "cannot connect"),
            (server.url(), "cannot connect"),
        ] {
            let error = about(&url).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{url}: {error}");
        }
    });
}

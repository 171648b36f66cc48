//! Which handler runs, what it sees, and what its failures become.

use std::cell::Cell;
use std::io::{Read, Write};
use std::panic::catch_unwind;
use std::process::Command;

use corering_http::{Error, Method, Request, Response, Router, StatusCode};
use corering_runtime::yield_now;

use super::site::{Site, routes};
use crate::client::{get, head};

#[test]
fn parameters_and_the_query_are_decoded() {
    let site = Site::with(|router| {
        router
            .get("/users/me", async |_| "myself")
            .get("/café au lait", async |_| "coffee")
            .get("/users/{id}", async |request: Request| {
                Ok(request.parse_param::<u8>("id")?.to_string())
            })
            .get("/files/{owner}/{*path}", async |request: Request| {
                let (owner, path) = (request.param("owner")?, request.param("path")?);
                Ok(format!("{owner} {path} {:?} {:?}", request.query(), request.query_param("q")))
            })
    });
    let mut client = site.send("");
    let mut fetch = |path| client.send(get(path)).reply();
    fetch("/users/me?a").is(200, "myself");
    fetch("/caf%C3%A9%20au%20lait").is(200, "coffee");
    fetch("/users/7").is(200, "7");
    fetch("http://test/users/8").is(200, "8");
    fetch("/files/a%2Fb+/c/%C3%A9?p&q=1+%26").is(200, r#"a/b+ c/é Some("p&q=1+%26") Some("1 &")"#);
    fetch("/files/a/b").is(200, "a b None None");
    fetch("/users/x")
        .is(400, "the path parameter id is not valid: invalid digit found in string\n");
    fetch("/files/a/%FF").is(400, "the path parameter path is not UTF-8\n");
    fetch("/users/7/").is(404, "not found\n");
}

#[test]
fn another_method_gets_405_with_allow_and_another_path_the_fallback() {
    let site = Site::with(|router| {
        router
            .delete("/", async |_| StatusCode::ACCEPTED)
            .route(Method::HEAD, "/slow", async |_| {
                Response::new("").with_header("content-length", "9")
            })
            .fallback(async |request: Request| format!("{} {}", request.method(), request.path()))
    });
    let mut client = site.send(head("PUT /", &[]));
    let reply = client.reply();
    assert_eq!((reply.status, reply.header("allow")), (405, Some("GET, DELETE, HEAD")));
    client.send(head("DELETE /", &[])).reply().is(202, "");
    assert_eq!(client.send(head("HEAD /slow", &[])).head().header("content-length"), Some("9"));
    client.send(head("PURGE /a?b", &[])).reply().is(200, "PURGE /a");
}

#[test]
fn a_handler_sees_its_own_headers_its_peer_and_its_workers_state() {
    let site = Site::with(|router| {
        let visits = Cell::new(0);
        router.get("/who", async move |request: Request| {
            yield_now().await;
            visits.set(visits.get() + 1);
            format!("{} {:?} {}", visits.get(), request.header("x-a"), request.peer_addr().unwrap())
        })
    });
    let mut client = site.send(head("GET /who", &["X-A: b"]) + &get("/who"));
    let address = client.socket().local_addr().unwrap();
    client.reply().is(200, &format!("1 Some(\"b\") {address}"));
    client.reply().is(200, &format!("2 None {address}"));
}

#[test]
fn failures_and_panics_give_a_bare_500_and_the_connection_goes_on() {
    let site = Site::with(|router| {
        router.get("/fail/{how}", async |request: Request| match request.param("how")? {
            "io" => Ok(std::fs::read_to_string("/no/such/secret")?),
            "param" => Ok(request.param("other")?.to_owned()),
            "twice" => request.text().await.and(request.text().await),
            "told" => Err(Error::new(StatusCode::CONFLICT, "taken")),
            "early" => panic!("secret"),
            _ => {
                yield_now().await;
                panic!("secret")
            }
        })
    });
    let mut client = site.send("");
    for how in ["io", "param", "twice", "early", "early", "late"] {
        client.send(get(&format!("/fail/{how}"))).reply().is(500, "internal server error\n");
    }
    client.send(get("/fail/told")).reply().is(409, "taken\n");
}

#[test]
fn a_bad_route_is_named_when_it_is_added() {
    for (path, cause) in [("a", "slash"), ("/", "twice"), ("/{a", "/{a"), ("/n/{b}", "/n/{a}")] {
        let add = || routes().get("/n/{a}", async |_| ()).get(path, async |_| ());
        let panic = catch_unwind(add).unwrap_err().downcast::<String>().unwrap();
        assert!(panic.contains(cause), "{panic}");
    }
}

#[test]
fn a_router_serves_a_unix_socket() {
    let (ours, mut theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    theirs.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    corering_runtime::block_on(async {
        let router =
            Router::new().get("/", async |request: Request| format!("{:?}", request.peer_addr()));
        let stream = corering_net::UnixStream::from_std(ours).unwrap();
        corering_server::Service::serve(&router, stream).await.unwrap();
    });
    let mut reply = String::new();
    theirs.read_to_string(&mut reply).unwrap();
    assert!(reply.ends_with("\r\n\r\nNone"), "{reply}");
}

#[test]
fn the_cause_of_a_500_and_its_place_reach_standard_error() {
    let test = "routing::failures_and_panics_give_a_bare_500_and_the_connection_goes_on";
    let output = Command::new(std::env::current_exe().unwrap()).arg(test).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.lines().any(|line| line.contains(file!()) && line.contains("os error 2")), "{log}");
    assert!(log.contains("panicked"), "{log}");
}

//! Redirects: how far they are followed, and what goes along.

use std::io::{self, ErrorKind};

use corering::http::{Body, Request, Response, Router, StatusCode};
use corering_tests::run;
use futures_util::stream;

use crate::failures::{check, closed_port};
use crate::script::{Site, both_ways, builder, limited, mirror, text};

/// `/to/STATUS?LOCATION` redirects once, and `/hops/N` N times.
fn routes() -> Router {
    let redirect = |status, location: &str| {
        Response::new("moved").with_status(status).with_header("location", location)
    };
    Router::new()
        .any("/to/{status}", async move |request: Request| {
            request.bytes().await?;
            redirect(request.parse_param("status")?, request.query().unwrap_or_default())
        })
        .get("/hops/{left}", async move |request: Request| {
            match request.parse_param::<u8>("left")? {
                0 => Ok(Response::new("arrived")),
                left => redirect(StatusCode::FOUND, &(left - 1).to_string()),
            }
        })
        .get("/nowhere", async |_| StatusCode::FOUND)
        .fallback(mirror)
}

#[test]
fn the_status_decides_whether_the_method_and_body_go_along() {
    both_ways(async |site, client| {
        site.serve(routes());
        let cases = [
            ("POST", 301, "GET"),
            ("POST", 302, "GET"),
            ("PUT", 302, "PUT"),
            ("PUT", 303, "GET"),
            ("POST", 307, "POST"),
            ("POST", 308, "POST"),
        ];
        for (method, status, expected) in cases {
            let url = site.url(&format!("/to/{status}?../end"));
            let seen = text(client.request(method.parse().unwrap(), url).json(&[1])).await;
            assert!(seen.starts_with(&format!("{expected} /end\n")), "{seen}");
            let has_body = expected != "GET";
            assert_eq!((seen.ends_with("[1]"), seen.contains("content-")), (has_body, has_body));
        }
        assert_eq!(site.connections(), 1);

        let streamed = |status| {
            let body = Body::from_stream(stream::iter([io::Result::Ok("once")]));
            client.post(site.url(&format!("/to/{status}?/end"))).body(body).send()
        };
        assert_eq!(streamed(307).await.unwrap().status(), 307);
        assert_eq!(streamed(303).await.unwrap().url(), site.url("/end"));
        assert_eq!(client.get(site.url("/nowhere")).send().await.unwrap().status(), 302);
    });
}

#[test]
fn ten_are_followed_and_no_more() {
    both_ways(async |site, client| {
        site.serve(routes());
        assert_eq!(text(client.get(site.url("/hops/10"))).await, "arrived");
        let error = client.get(site.url("/hops/11")).send().await.unwrap_err();
        check(&error, "BadResponse", ErrorKind::InvalidData, "limit of 10");
        let stays = limited(|limits| limits.redirects = 0);
        assert_eq!(text(stays.get(site.url("/hops/1"))).await, "moved");
    });
}

#[test]
fn credentials_and_cookies_stay_with_their_origin() {
    both_ways(async |site, _| {
        let other = Site::new(site.is_tls).await;
        [&site, &other].iter().for_each(|site| site.serve(routes()));
        let client = builder().header("x-api-key", "s3cret").build().unwrap();
        let ask = async |location: String| {
            let url = site.url(&format!("/to/302?{location}")).replacen("://", "://me:s3cret@", 1);
            let request = client.get(url).header("Cookie", "s3cret").header("Accept", "a/b");
            text(request.header("host", "own.test")).await
        };
        let fields = ["authorization", "cookie", "x-api-key", "own.test"];
        let seen = ask(site.url("/end")).await;
        assert!(fields.iter().all(|field| seen.contains(field)), "{seen}");

        let by_name = site.url("/end").replace("127.0.0.1", "localhost");
        let and_back = other.url(&format!("/to/302?{}", site.url("/end")));
        for location in [other.url("/end"), by_name, and_back] {
            let seen = ask(location).await;
            assert!(!fields.iter().any(|field| seen.contains(field)), "{seen}");
            assert!(seen.contains("accept: a/b"), "{seen}");
        }
    });
}

#[test]
fn a_redirect_that_cannot_be_followed_is_not_called_unsent() {
    run(async {
        let (plain, secure, client) =
            (Site::new(false).await, Site::new(true).await, limited(|_| {}));
        [&plain, &secure].iter().for_each(|site| site.serve(routes()));
        let (_socket, port) = closed_port();
        let cases = [
            (format!("https://127.0.0.1:{port}/s3cret"), ErrorKind::ConnectionRefused, "redirect"),
            ("file:///s3cret".to_owned(), ErrorKind::InvalidInput, "must start with"),
            (plain.url("/s3cret"), ErrorKind::InvalidData, "from https:// to http://"),
        ];
        for (location, kind, words) in cases {
            let error = client.post(secure.url(&format!("/to/303?{location}"))).send().await;
            check(&error.unwrap_err(), "BadResponse", kind, words);
        }
        assert_eq!(plain.connections(), 0);
        let upgraded = client.get(plain.url(&format!("/to/301?{}", secure.url("/hops/0"))));
        assert_eq!(text(upgraded).await, "arrived");
    });
}

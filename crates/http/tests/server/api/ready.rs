//! The timeout, the limits and CORS.

use std::time::Duration;

use corering_http::middleware::{Cors, body_limit, concurrency_limit, cors, timeout};
use corering_http::{Method, Request, Response, Router};
use corering_runtime::time::{pause, sleep};
use corering_tests::run;
use futures_util::future::join_all;

use super::{ask, fields, request, respond, summary};
use crate::client::post;
use crate::site::{Counter, SHORT, Site};

fn sleeper(finished: Counter) -> Router {
    Router::new().get("/{seconds}", async move |request: Request| {
        sleep(Duration::from_secs(request.parse_param("seconds")?)).await;
        assert!(request.query().is_none(), "on purpose");
        finished.add();
        Ok("done")
    })
}

#[test]
fn a_timeout_drops_the_handler_and_answers_503() {
    let (finished, count) = Counter::pair();
    let router = sleeper(count).layer(timeout(Duration::from_secs(2)));
    run(async {
        pause();
        assert_eq!(summary(router.call(request("GET /1", &[])).await).await, "200 done");
        let late = summary(router.call(request("GET /3", &[])).await).await;
        assert_eq!(late, "503 no response within 2s");
        sleep(Duration::from_secs(5)).await;
    });
    assert_eq!(finished.get(), 1);
}

#[test]
fn a_timeout_in_the_middle_of_an_upload_keeps_the_connection_in_step() {
    let site = Site::with(|router| router.layer(timeout(SHORT)));
    let mut client = site.send(post("/echo", 6) + "abc");
    assert_eq!(client.reply().status, 503);
    client.send("def").assert_usable();
}

#[test]
fn requests_over_the_concurrency_limit_get_503_and_every_ending_frees_a_place() {
    let guarded = sleeper(Counter::default()).layer(timeout(Duration::from_secs(2)));
    let router = guarded.layer(concurrency_limit(2));
    run(async {
        pause();
        for (line, status) in
            [("GET /1", 200), ("GET /1?panic", 500), ("GET /3", 503), ("GET /1", 200)]
        {
            let all = join_all([(); 3].map(|()| router.call(request(line, &[])))).await;
            let seen =
                all.iter().map(|one| (one.status().as_u16(), fields(one, "retry-after").len()));
            assert_eq!(seen.collect::<Vec<_>>(), [(status, 0), (status, 0), (503, 1)]);
        }
    });
}

#[test]
fn a_body_limit_holds_for_its_routes_alone() {
    let echo = |path| Router::new().post(path, async |request: Request| request.text().await);
    let router = echo("/large").merge(echo("/small").layer(body_limit(2)));
    assert_eq!(ask(&router, request("POST /large", &[]).with_body("abc")), "200 abc");
    let refused = ask(&router, request("POST /small", &[]).with_body("abc"));
    assert_eq!(refused, "413 the body is over the limit of 2 bytes");
}

/// The status and the fields that CORS sets, without their common prefix.
fn granted(policy: &Cors, line: &str, fields: &[&str]) -> String {
    let router = Router::new().layer(cors(policy.clone())).put("/", async |_| Response::default());
    let response = respond(&router, request(line, fields));
    let mut all = response.status().as_str().to_owned();
    for (name, value) in response.headers().iter() {
        if let Some(name) = name.strip_prefix("access-control-") {
            all += &format!(" {name}={}", value.escape_ascii());
        } else if (name, value) == ("vary", b"origin") {
            all += " varies";
        }
    }
    all
}

#[test]
fn cors_grants_only_the_listed_origins() {
    let policy = Cors::origins(["HTTPS://App.example:443/"]).credentials().expose(["a", "b"]);
    let grant =
        "varies allow-origin=https://app.example allow-credentials=true expose-headers=a, b";
    let (origin, asks) = ("Origin: https://app.example", "Access-Control-Request-Method: PUT");
    assert_eq!(granted(&policy, "PUT /", &[origin]), format!("200 {grant}"));
    assert_eq!(granted(&policy, "PUT /missing", &[origin]), format!("404 {grant}"));
    assert_eq!(granted(&policy, "OPTIONS /", &[origin]), format!("405 {grant}"));
    assert_eq!(granted(&policy, "PUT /", &[]), "200 varies");
    for other in ["null", "http://app.example", "https://app.example.net", "https://app.example:1"]
    {
        let other = &format!("Origin: {other}");
        assert_eq!(granted(&policy, "PUT /", &[other]), "200 varies");
        assert_eq!(granted(&policy, "OPTIONS /", &[other, asks]), "403 varies");
    }

    let preflight = [origin, asks, "Access-Control-Request-Headers: x-a,x-b"];
    let open = "204 allow-methods=PUT allow-headers=x-a,x-b max-age=600 allow-origin=*";
    assert_eq!(granted(&Cors::any_origin(), "OPTIONS /", &preflight), open);
    let narrow = policy.methods([Method::DELETE]).headers(["x-a"]).max_age(Duration::from_secs(5));
    let expected = format!("204 allow-methods=DELETE allow-headers=x-a max-age=5 {grant}");
    assert_eq!(granted(&narrow, "OPTIONS /", &preflight), expected);
}

#[test]
fn a_cors_policy_that_cannot_work_or_is_unsafe_is_refused() {
    for origin in ["*", "app.example", "https://*.example", "https://app.example/path", "null"] {
        assert!(std::panic::catch_unwind(|| Cors::origins([origin])).is_err(), "{origin}");
    }
    assert!(std::panic::catch_unwind(|| Cors::any_origin().credentials()).is_err());
    assert!(std::panic::catch_unwind(|| Cors::any_origin().headers(["a, b"])).is_err());
}

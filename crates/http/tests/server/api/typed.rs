//! JSON, forms, queries, cookies, redirects and the `http` crate's types.

use std::collections::BTreeMap;

use corering_http::{
    Body, Cookie, Html, IntoResponse, Json, Method, Redirect, Request, Response, Router, SameSite,
};
use corering_tests::run;
use serde::{Deserialize, Serialize};

use super::{ask, fields, request, respond};
use crate::site::limits;

#[derive(Debug, Deserialize, PartialEq, Serialize)]
struct Item {
    name: String,
    count: Option<u8>,
}

fn router() -> Router {
    Router::new()
        .limits(limits(|limits| limits.body_bytes = 100_000))
        .post("/json", async |request: Request| request.json::<Vec<Item>>().await.map(Json))
        .post("/any", async |request: Request| request.json::<serde_json::Value>().await.map(Json))
        .post("/form", async |request: Request| request.form::<Item>().await.map(Json))
        .get("/query", async |request: Request| request.parse_query::<Item>().map(Json))
        .get("/unwritable", async |_| Json(BTreeMap::from([((1, 2), 3)])))
}

fn post(path: &str, content_type: &str, body: impl Into<Body>) -> String {
    let field = format!("Content-Type: {content_type}");
    ask(&router(), request(&format!("POST {path}"), &[&field]).with_body(body))
}

#[test]
fn json_goes_both_ways_in_every_spelling_of_its_type() {
    let expected = r#"200 [{"name":"Zoë \"","count":null}]"#;
    for content_type in
        ["application/json", "Application/JSON ; charset=utf-8", "application/x+json"]
    {
        for start in ["", "\u{feff}", "\r\n"] {
            let body = format!("{start}[{{\"name\": \"Zoë \\\"\"}}]\r\n");
            assert_eq!(post("/json", content_type, body), expected);
        }
    }
    let items = vec![Item { name: "a".into(), count: Some(1) }];
    let response = respond(&router(), request("POST /json", &[]).with_json(&items).unwrap());
    assert_eq!(fields(&response, "content-type"), ["application/json"]);
    assert_eq!(run(response.json::<Vec<Item>>()).unwrap(), items);
    assert_eq!(ask(&router(), request("GET /unwritable", &[])), "500 internal server error");
}

#[test]
fn bad_json_is_refused_with_its_cause() {
    for (body, cause) in [
        ("", "400 the JSON body is not valid: EOF while parsing a value at line 1 column 0"),
        ("[] x", "400 the JSON body is not valid: trailing characters at line 1 column 4"),
        ("[{}]", "400 the JSON body is not valid: [0]: missing field `name` at line 1 column 3"),
        (r#"[{"count":300}]"#, "400 the JSON body is not valid: [0].count: invalid value: integer"),
        (&" ".repeat(100_001), "413 the body is over the limit of 100000 bytes"),
    ] {
        let answer = post("/json", "application/json", body.to_owned());
        assert!(answer.starts_with(cause), "{answer}");
    }
    assert!(post("/any", "application/json", "[".repeat(50_000)).contains("recursion limit"));
    assert!(post("/json", "application/json", &b"\xff\xfe[\0]\0"[..]).contains("not UTF-8"));
    let long = post("/json", "application/json", format!("\"{}\"", "é".repeat(40_000)));
    assert!(long.len() < 500 && long.contains("expected a sequence"), "{long}");
}

#[test]
fn a_body_of_another_kind_gets_415() {
    let wanted = "415 the content type must be application/json";
    assert_eq!(post("/json", "text/plain; a=json", "[]"), format!("{wanted}, not text/plain"));
    assert_eq!(ask(&router(), request("POST /json", &[])), format!("{wanted}, and none is given"));
    assert!(post("/form", "application/json", "name=a").starts_with("415"));
    let packed =
        request("POST /json", &["Content-Type: application/json", "Content-Encoding: gzip"]);
    assert_eq!(ask(&router(), packed), "415 the content encoding gzip is not supported");
}

#[test]
fn forms_and_queries_are_decoded_and_their_faults_name_the_field() {
    for (pairs, expected) in [
        ("name=a+b%26%C3%AB&count=7&other", r#"200 {"name":"a b&ë","count":7}"#),
        ("name=", r#"200 {"name":"","count":null}"#),
        ("", "400 the WHAT is not valid: missing field `name`"),
        ("name=a&name=b", "400 the WHAT is not valid: duplicate field `name`"),
        ("name=a&count=x", "400 the WHAT is not valid: count: invalid digit found in string"),
        ("name=%EB", "400 the WHAT is not UTF-8: incomplete utf-8 byte sequence from index 5"),
    ] {
        let form = post("/form", "application/x-www-form-urlencoded; charset=UTF-8", pairs);
        assert_eq!(form, expected.replace("WHAT", "form"));
        let query = ask(&router(), request(&format!("GET /query?{pairs}"), &[]));
        assert_eq!(query, expected.replace("WHAT", "query"));
    }
}

#[test]
fn any_text_survives_a_cookie_and_adds_no_attribute() {
    let text = "a; Domain=evil\r\nSet-Cookie: b=\"ë\" 100%+,";
    let response = Response::default().with_cookie(("the name", text)).unwrap();
    let set = response.headers().get_str("set-cookie").unwrap();
    let (pair, attributes) = set.split_once("; ").unwrap();
    assert_eq!(attributes, "HttpOnly; SameSite=Lax; Path=/");

    let mut request =
        request("GET /", &["Cookie: broken; a=1;b=2", &format!("Cookie: {pair}; a=3")]);
    request.headers_mut().append("cookie", b"latin=\xeb; c=4").unwrap();
    assert_eq!(request.cookie("the name").unwrap(), text);
    let found = ["a", "b", "c", "d"].map(|name| request.cookie(name).map(String::from));
    assert_eq!(found, [Some("1".into()), Some("2".into()), Some("4".into()), None]);
}

#[test]
fn a_cookie_keeps_its_own_attributes_unless_they_would_add_others() {
    let open = Cookie::build(("a", "1")).path("/x").http_only(false).same_site(SameSite::None);
    let response = Response::default().with_cookie(open).unwrap();
    let response = response.with_cookie(Cookie::build("b").removal()).unwrap();
    let set = fields(&response, "set-cookie");
    assert_eq!(set[0], "a=1; SameSite=None; Secure; Path=/x");
    assert!(set[1].starts_with("b=; HttpOnly; SameSite=Lax; Path=/; Max-Age=0"), "{set:?}");
    let sly = Cookie::build(("a", "1")).path("/x; Secure").domain("y\r\na: b");
    let set = fields(&Response::default().with_cookie(sly).unwrap(), "set-cookie");
    assert_eq!(set, ["a=1; HttpOnly; SameSite=Lax; Path=/x; Domain=y"]);
    assert!(Response::default().with_cookie(("", "1")).is_err());
}

#[test]
fn a_redirect_encodes_what_a_url_cannot_hold() {
    let redirects = [Redirect::to, Redirect::temporary, Redirect::permanent];
    for (redirect, status) in redirects.into_iter().zip([303, 307, 308]) {
        let response = redirect("/\\ë %41\r\nx: y?a=b#c").into_response();
        assert_eq!(response.status(), status);
        assert_eq!(fields(&response, "location"), ["/%5C%C3%AB%20%41%0D%0Ax:%20y?a=b#c"]);
    }
    assert_eq!(fields(&Html("<p>").into_response(), "content-type"), ["text/html; charset=utf-8"]);
}

#[test]
fn requests_and_responses_convert_to_and_from_the_http_crate() {
    let router = Router::new().put("/a/{b}", async |request: Request| {
        let (head, body) = http::Request::try_from(request)?.into_parts();
        assert_eq!((&head.method, head.version), (&Method::PUT, http::Version::HTTP_2));
        assert_eq!(head.uri, "/a/b%20c?d");
        let mut response = http::Response::builder().status(201).body(body)?;
        *response.headers_mut() = head.headers;
        Ok(response)
    });
    let theirs = http::Request::put("https://user:secret@example.com:8443/a/b%20c?d")
        .version(http::Version::HTTP_2)
        .header("twice", "1")
        .header("twice", &b"\xeb"[..]);
    let response = respond(&router, theirs.body("body").unwrap().try_into().unwrap());
    let (head, body) = http::Response::try_from(response).unwrap().into_parts();
    assert_eq!(head.status, 201);
    assert_eq!(head.headers["host"], "example.com:8443");
    assert!(head.headers.get_all("twice").iter().eq([&b"1"[..], b"\xeb"].iter()));
    assert_eq!(run(body.bytes(4)).unwrap(), "body");

    let refused = http::Request::try_from(Request::new(Method::GET, "/a b")).unwrap_err();
    assert_eq!(refused.status(), 400);
}

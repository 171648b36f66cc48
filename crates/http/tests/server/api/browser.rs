//! Chromium as the client, in a network namespace that has nothing but loopback.

use std::process::Command;
use std::sync::mpsc;

use corering_http::middleware::{Cors, cors, gunzip, gzip};
use corering_http::{Event, Html, IntoResponse, Json, Redirect, Request, Router, Sse};
use corering_tests::{PATIENCE, Process};
use futures_util::stream;

use super::in_child;
use crate::site::Site;

const PAGE: &str = r#"<!doctype html><script type="module">
const other = new URLSearchParams(location.search).get("other"), json = "application/json";
const post = (url, body, headers) => fetch(url, { method: "POST", body, headers });
const text = reply => reply.then(reply => reply.text(), () => "blocked");
const form = new FormData();
form.append("zoë", new File(["a\r\n--b"], "ü.txt"));
const packed = new Blob(['"in"']).stream().pipeThrough(new CompressionStream("gzip"));
const source = new EventSource("/events");
const event = await new Promise(done => source.addEventListener("note", done));
source.close();
post("/report", [
  JSON.stringify([event.data, event.lastEventId]),
  await text(fetch("/login")) + document.cookie,
  await text(post("/upload", form)),
  await text(post("/form", new URLSearchParams({ a: "b &+ë" }))),
  (await text(post("/json", await new Response(packed).blob(),
    { "content-type": json, "content-encoding": "gzip" }))).length,
  await text(post(`${other}/shared/echo`, "shared", { "x-custom": "1" })),
  await text(post(`${other}/foreign/echo`, "foreign", { "x-custom": "1" })),
  await text(post(`${other}/echo`, "private")),
].join("\n"));
</script>"#;

const EXPECTED: &str = r#"["one\n\ntwo","7"]
a; b="ë"
zoë ü.txt "a\r\n--b"
[["a","b &+ë"]]
2002
shared
blocked
blocked"#;

fn routes(router: Router) -> Router {
    router
        .layer(gzip)
        .layer(gunzip)
        .get("/page", async |_| Html(PAGE))
        .get("/events", async |_| {
            Sse::from_events(stream::iter([Event::new("one\n\r\ntwo").name("note").id(7)]))
        })
        .get("/login", async |_| {
            Redirect::to("/me").into_response().with_cookie(("me", "a; b=\"ë\""))
        })
        .get("/me", async |request: Request| request.cookie("me").unwrap_or_default().into_owned())
        .post("/upload", async |request: Request| {
            let mut form = request.multipart()?;
            let mut field = form.next_field().await?.unwrap();
            let text = field.text().await?;
            Ok(format!("{} {} {text:?}", field.name(), field.file_name().unwrap()))
        })
        .post("/form", async |request: Request| {
            request.form::<Vec<(String, String)>>().await.map(Json)
        })
        .post("/json", async |request: Request| {
            Ok(Json(request.json::<String>().await?.repeat(1000)))
        })
}

#[test]
fn chromium_agrees_on_events_cookies_uploads_gzip_and_cors() {
    in_child(&["unshare", "--map-root-user", "--net"], || {
        assert!(Command::new("ip").args(["link", "set", "lo", "up"]).status().unwrap().success());
        let (sender, report) = mpsc::channel();
        let site = Site::with(move |router| {
            let sender = sender.clone();
            routes(router).post("/report", async move |request: Request| {
                Ok(sender.send(request.text().await?)?)
            })
        });
        let origin = format!("http://{}", site.address());
        let page = format!("{origin}/page");
        let other = Site::with(move |router| {
            let open_to = |origin: &str| crate::site::routes().layer(cors(Cors::origins([origin])));
            router.nest("/shared", open_to(&origin)).nest("/foreign", open_to("http://localhost"))
        });
        let home = tempfile::tempdir().unwrap();
        let mut chromium = Command::new("unshare");
        // When the first process of a PID namespace ends, so do all of the browser's others.
        chromium.args(["--pid", "--mount-proc", "--kill-child", "chromium", "--headless"]);
        chromium.args([
            "--no-sandbox",
            "--disable-gpu",
            "--no-proxy-server",
            "--remote-debugging-port=0",
        ]);
        chromium.arg(format!("{page}?other=http://{}", other.address())).env("HOME", home.path());
        let _browser = Process::start(&mut chromium);
        assert_eq!(report.recv_timeout(4 * PATIENCE).unwrap(), EXPECTED);
    });
}

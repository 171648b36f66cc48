//! Server-sent events, and generators as bodies.

use std::time::Duration;

use corering_http::{Body, Error, Event, IntoResponse, Request, Router, Sse, StatusCode};
use corering_runtime::generator::Generator;
use corering_runtime::time::{pause, sleep};
use corering_tests::run;
use futures_util::stream;

use super::fields;
use crate::client::{get, post};
use crate::site::{Counter, Site, Witness};

#[test]
fn no_text_can_start_another_field_or_event() {
    let events = [
        Event::new("a\r\n\nevent: b\r c\n").name("n\ndata: x").id("1\r\0"),
        Event::json(&["a\nb"]).unwrap().retry(Duration::from_secs(2)),
        Event::from(""),
    ];
    let response = Sse::from_events(stream::iter(events)).into_response();
    assert_eq!(fields(&response, "content-type"), ["text/event-stream"]);
    assert_eq!(fields(&response, "cache-control"), ["no-cache"]);
    let expected = "data: a\ndata: \ndata: event: b\ndata:  c\ndata: \n\
                    event: n\u{fffd}data: x\nid: 1\u{fffd}\u{fffd}\n\n\
                    data: [\"a\\nb\"]\nretry: 2000\n\n\
                    data: \n\n";
    assert_eq!(run(response.text()).unwrap(), expected);
}

#[test]
fn a_comment_is_sent_after_each_stretch_of_silence() {
    let text = |keep_alive| {
        let events = Generator::<&str>::new(async |yielder| {
            for seconds in [4, 4, 11] {
                sleep(Duration::from_secs(seconds)).await;
                yielder.yield_("x").await?;
            }
            Ok(())
        });
        run(async {
            pause();
            Sse::new(events).keep_alive(keep_alive).into_response().text().await.unwrap()
        })
    };
    assert_eq!(text(Duration::from_secs(5)), "data: x\n\ndata: x\n\n:\n\n:\n\ndata: x\n\n");
    assert_eq!(text(Duration::MAX), "data: x\n\n".repeat(3));
}

#[test]
fn a_quiet_event_stream_is_dropped_when_its_client_leaves_and_ends_cleanly_at_shutdown() {
    let (dropped, count) = Counter::pair();
    let site = Site::with(move |router: Router| {
        let count = count.clone();
        router.get("/events", async move |_| {
            let witness = Witness(count.clone());
            Sse::new(Generator::<&str>::new(async move |_| {
                let _witness = witness;
                std::future::pending().await
            }))
        })
    });
    let [mut stays, mut leaves] = [(); 2].map(|()| site.send(get("/events")));
    assert_eq!([stays.head().status, leaves.head().status], [200; 2]);
    drop(leaves);
    dropped.wait_for(1);
    site.stop();
    assert_eq!(stays.chunk(), b"");
}

#[test]
fn a_generator_is_a_body_and_an_error_in_it_keeps_its_status() {
    let site = Site::with(|router| {
        router.post("/shout", async |request: Request| {
            Body::from_stream(Generator::<Vec<u8>>::new(async move |yielder| {
                let mut body = request.body()?;
                while let Some(chunk) = body.chunk().await? {
                    if chunk.starts_with(b"!") {
                        return Err(Error::new(StatusCode::CONFLICT, "already loud").into());
                    }
                    yielder.yield_(chunk.to_ascii_uppercase()).await?;
                }
                Ok(())
            }))
        })
    });
    let mut client = site.send(post("/shout", 2) + "hi");
    client.reply().is(200, "HI");
    client.send(post("/shout", 1) + "!").reply().is(409, "already loud\n");
}

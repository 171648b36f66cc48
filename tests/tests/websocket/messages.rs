//! Receiving and sending, with a loop, halves and callbacks.

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use corering::http::websocket::{Acceptor, Callbacks, WebSocket};
use corering::http::{Error, StatusCode};
use corering::time::timeout;
use corering_tests::numbered;

use crate::wire::{BINARY, CLOSE, PING, PONG, TEXT, Wire, frame};
use crate::{SHORT, echo, limited, next, serve};

#[test]
fn messages_of_every_form_of_length_come_back() {
    let server = serve(Acceptor::new(), || echo);
    let mut wire = Wire::open(&server);
    for payload in [0, 125, 126, 65_535, 65_536, 3_000_000].map(numbered) {
        wire.send(frame(BINARY, &payload)).gets(BINARY, &payload);
    }
}

#[test]
fn a_large_message_is_sent_in_fragments_if_that_is_asked_for() {
    let server = serve(limited(|limits| limits.fragment_bytes = 2), || echo);
    Wire::open(&server)
        .send(frame(TEXT, "abcde"))
        .gets(0x01, "ab")
        .gets(0x00, "cd")
        .gets(0x80, "e");
}

#[test]
fn a_receive_that_is_dropped_in_the_middle_of_a_message_loses_nothing() {
    let (dropped, drops) = mpsc::channel();
    let server = serve(Acceptor::new(), move || {
        let dropped = dropped.clone();
        async move |mut socket: WebSocket| loop {
            match timeout(Duration::from_millis(1), socket.recv()).await {
                Ok(received) => match received? {
                    Some(message) => socket.send(message).await?,
                    None => return Ok(()),
                },
                Err(_) => _ = dropped.send(()),
            }
        }
    });
    let mut wire = Wire::open(&server);
    for byte in [frame(0x01, b"cr\xf0\x9f"), frame(0x80, b"\xa6\x80b")].concat() {
        drops.try_iter().for_each(drop);
        next(&drops);
        wire.send([byte]);
    }
    wire.gets(TEXT, "cr🦀b");
}

#[test]
fn halves_outlive_their_handler_in_tasks_of_their_own() {
    let server = serve(Acceptor::new(), || {
        async |socket: WebSocket| {
            let (mut receiver, sender) = socket.split();
            corering::spawn(async move {
                while let Some(message) = receiver.recv().await.unwrap() {
                    if message.text() == Some("bye") {
                        break;
                    }
                    let sender = sender.clone();
                    corering::spawn(async move { sender.send(message).await.unwrap() })
                        .await
                        .unwrap();
                }
            });
            Ok(())
        }
    });
    let mut wire = Wire::open(&server);
    wire.send([frame(TEXT, "a"), frame(TEXT, "b"), frame(TEXT, "c")].concat());
    wire.gets(TEXT, "a").gets(TEXT, "b").gets(TEXT, "c").send(frame(TEXT, "bye")).gets_close(1000);
}

#[test]
fn a_handler_that_only_sends_still_answers_pings_and_a_close() {
    let server = serve(Acceptor::new(), || {
        async |socket: WebSocket| {
            let (_, sender) = socket.split();
            loop {
                sender.send("tick").await?;
            }
        }
    });
    let mut wire = Wire::open(&server);
    wire.send([frame(TEXT, "ignored"), frame(PING, "there?"), frame(CLOSE, b"\x0f\xa0")].concat());
    let others = std::iter::repeat_with(|| wire.read()).filter(|(first, _)| *first != TEXT);
    assert_eq!(
        Vec::from_iter(others.take(2)),
        [(PONG, b"there?".into()), (CLOSE, b"\x0f\xa0".into())]
    );
    wire.gets_eof();
}

#[test]
fn a_peer_that_sends_without_reading_is_held_back() {
    let server = serve(Acceptor::new(), || echo);
    for first in [PING, BINARY] {
        let wire = Wire::open(&server);
        let (mut stream, megabyte) = (wire.stream.get_ref(), frame(first, [0; 125]).repeat(8000));
        stream.set_write_timeout(Some(5 * SHORT)).unwrap();
        assert!((0..100).any(|_| stream.write_all(&megabyte).is_err()));
    }
}

#[test]
fn callbacks_run_in_order_and_on_close_learns_every_ending() {
    let (note, notes) = mpsc::channel();
    let server = serve(Acceptor::new(), move || {
        let (note, mut count) = (note.clone(), 0);
        Callbacks::new()
            .on_open(async |socket| Ok(socket.send("hello").await?))
            .on_message(async move |socket, message| {
                corering::yield_now().await;
                count += 1;
                match message.text() {
                    Some("panic") => panic!("on purpose"),
                    Some("fail") => Err(Error::internal("a secret")),
                    Some("cheat") => Err(Error::new(StatusCode::FORBIDDEN, "no cheating")),
                    _ => Ok(socket.send(count.to_string()).await?),
                }
            })
            .on_close(async move |_, close| note.send(close.to_string()).unwrap())
    });
    for (last, ending) in [
        (frame(CLOSE, b"\x0f\xa0a\nb"), r"code 4000 (a\nb)"),
        (frame(CLOSE, ""), "code 1005"),
        (frame(TEXT, "panic"), "code 1011 (internal server error)"),
        (frame(TEXT, "fail"), "code 1011 (internal server error)"),
        (frame(TEXT, "cheat"), "code 1008 (no cheating)"),
        (frame(TEXT, b"\xff"), "code 1007 (a text is not UTF-8)"),
        (Vec::new(), "code 1006 (the peer hung up without a close frame)"),
    ] {
        let mut wire = Wire::open(&server);
        wire.send(frame(TEXT, "").repeat(2)).gets(TEXT, "hello").gets(TEXT, "1").gets(TEXT, "2");
        if !last.is_empty() {
            assert_eq!(wire.send(last).read().0, CLOSE);
        }
        drop(wire);
        assert_eq!(next(&notes), ending);
    }
    server.stop();
    assert!(notes.try_recv().is_err());
}

//! Sending by id and to topics.

use std::collections::HashSet;
use std::sync::mpsc;

use corering::http::websocket::{Acceptor, Callbacks, Close};
use corering::server::{ConnectionId, Running, Topic};

use crate::wire::{BINARY, TEXT, Wire, frame};
use crate::{limited, next, serve};

/// Greets with the id and the worker, and passes each message on to the others.
fn room(acceptor: Acceptor, topic: &Topic) -> (Running, mpsc::Receiver<Close>) {
    let (topic, (note, closes)) = (topic.clone(), mpsc::channel());
    let server = serve(acceptor, move || {
        let (joined, topic, note) = (topic.clone(), topic.clone(), note.clone());
        Callbacks::new()
            .on_open(async move |socket| {
                socket.subscribe(&joined);
                Ok(socket.send(format!("{} {}", socket.id(), corering::worker_index())).await?)
            })
            .on_message(async move |socket, message| {
                topic.publish(message.except(socket.id())).await;
                Ok(())
            })
            .on_close(async move |_, close| _ = note.send(close))
    });
    (server, closes)
}

fn greeting(wire: &mut Wire) -> (ConnectionId, String) {
    let text = String::from_utf8(wire.read().1).unwrap();
    let (id, worker) = text.split_once(' ').unwrap();
    (id.parse().unwrap(), worker.to_owned())
}

#[test]
fn a_message_reaches_the_other_members_on_every_worker_each_on_its_own_terms() {
    let topic = Topic::new("everybody");
    let (server, _) = room(Acceptor::new().compression(), &topic);
    let (mut plain, mut workers) = (Vec::new(), HashSet::new());
    while workers.len() < 2 {
        plain.push(Wire::open(&server));
        workers.insert(greeting(plain.last_mut().unwrap()).1);
    }
    let mut speaker = Wire::with(&server, "Sec-WebSocket-Extensions: permessage-deflate");
    greeting(&mut speaker);
    speaker.send(frame(TEXT, "hi"));
    plain.iter_mut().for_each(|wire| _ = wire.gets(TEXT, "hi"));
    topic.blocking_publish(vec![7; 10_000]);
    plain.iter_mut().for_each(|wire| _ = wire.gets(BINARY, [7; 10_000]));
    let (first, payload) = speaker.read();
    assert!(first == BINARY | 0x40 && payload.len() < 200, "{first} {payload:?}");
}

#[test]
fn a_plain_thread_sends_to_one_socket_and_closes_it() {
    let (server, closes) = room(Acceptor::new(), &Topic::new("one"));
    let mut wire = Wire::open(&server);
    let (id, _) = greeting(&mut wire);
    id.blocking_send("for you").unwrap();
    assert!(id.close());
    wire.gets(TEXT, "for you").gets_close(1000);
    assert_eq!(next(&closes).code, 1000);
    assert!(id.blocking_send("too late").is_err());
}

#[test]
fn a_member_that_does_not_read_is_disconnected() {
    let topic = Topic::new("stalled");
    let (server, closes) = room(limited(|limits| limits.backlog_bytes = 1 << 20), &topic);
    let mut wire = Wire::open(&server);
    greeting(&mut wire);
    let payload = corering::Bytes::from(vec![0; 1 << 20]);
    (0..100).for_each(|_| topic.blocking_publish(payload.clone()));
    assert_eq!(next(&closes), Close::new(Close::LOST, "the peer reads too slowly"));
}

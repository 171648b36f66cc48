//! The promises of the halves hold under TLS.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use corering::net::tls::is_truncation;
use corering::time::{sleep, timeout};
use corering::{Runtime, spawn, yield_now};
use corering_tests::{numbered, run};
use futures_util::FutureExt;

use crate::{pair, rest_of};

#[test]
fn reads_under_short_timeouts_lose_nothing_of_writes_of_every_size() {
    run(async {
        let (mut server, mut client) = pair().await;
        let data = numbered(6 << 20);
        let sent = data.clone();
        spawn(async move {
            let (mut random, mut rest) = (fastrand::Rng::with_seed(1), &sent[..]);
            let writer = server.split().1;
            while !rest.is_empty() {
                let size = random.choice([1, 100, 16_383, 16_384, 16_385, 40_000, 300_000]);
                let part = rest.split_off(..size.unwrap().min(rest.len())).unwrap();
                match random.u8(..4) {
                    0 => writer.write_all(part).await.unwrap(),
                    1 => writer.write_shared(part.to_vec().into()).await.unwrap(),
                    2 => writer.queue_with(|out| out.extend_from_slice(part)).unwrap(),
                    _ => {
                        writer.queue(part).unwrap();
                        sleep(Duration::from_millis(1)).await;
                    }
                }
            }
        });
        let (mut random, mut all, mut part) = (fastrand::Rng::with_seed(2), vec![], [0; 50_000]);
        loop {
            let read = client.read(&mut part[..random.usize(1..50_000)]);
            match timeout(Duration::from_micros(random.u64(..300)), read).await {
                Ok(Ok(0)) => break,
                Ok(count) => all.extend_from_slice(&part[..count.unwrap()]),
                Err(_) => {}
            }
        }
        assert!(all == data);
    });
}

#[test]
fn frames_of_many_tasks_stay_whole_and_writers_wait_for_a_slow_reader() {
    const FRAME: usize = 20_001;
    run(async {
        let (server, mut client) = pair().await;
        server.options().set_send_buffer_size(16_384).unwrap();
        let (_reader, writer) = server.into_split();
        let tasks = (0..8).map(|task| {
            let writer = writer.clone();
            spawn(async move {
                for _ in 0..25 {
                    writer.write_frame(&[task; FRAME]).await.unwrap();
                    assert!(writer.queued() < 256 * 1024 + 2 * FRAME);
                }
            })
        });
        let tasks: Vec<_> = tasks.collect();
        drop(writer);
        let all = rest_of(&mut client).await;
        assert_eq!(all.len(), 8 * 25 * FRAME);
        assert!(all.chunks(FRAME).all(|frame| frame.iter().all(|&byte| byte == frame[0])));
        for task in tasks {
            task.await.unwrap();
        }
    });
}

#[test]
fn writes_of_one_turn_share_a_record() {
    run(async {
        let (mut server, client) = pair().await;
        let (_reader, writer) = client.into_split();
        writer.flush().await.unwrap();
        (0..100).for_each(|_| writer.queue(b"0123456789").unwrap());
        assert_eq!(writer.queued(), 1000);
        // Looked at between the sealing and the send: a repeating receive may empty the peer's socket.
        let sealed = std::rc::Rc::new(std::cell::Cell::new(0));
        let (seen, clone) = (sealed.clone(), writer.clone());
        corering::runtime::at_turn_end(std::rc::Rc::new(move || seen.set(clone.queued())));
        server.read_exact(&mut [0; 1000]).await.unwrap();
        // A header, the content type and the tag.
        assert_eq!(sealed.get(), 5 + 1000 + 1 + 16);
    });
}

#[test]
fn shutdown_is_a_clean_eof_and_reading_goes_on() {
    run(async {
        let (mut server, mut client) = pair().await;
        client.write_all(b"question").await.unwrap();
        client.shutdown().await.unwrap();
        client.shutdown().await.unwrap();
        assert_eq!(client.write_all(b"more").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert_eq!(rest_of(&mut server).await, b"question");
        server.closed().await;
        server.write_all(b"answer").await.unwrap();
        drop(server);
        assert_eq!(rest_of(&mut client).await, b"answer");
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    });
}

#[test]
fn an_end_without_close_notify_gives_the_data_and_then_a_truncation() {
    run(async {
        let (server, mut client) = pair().await;
        server.write_all(b"half").await.unwrap();
        server.flush().await.unwrap();
        server.options().shutdown(Shutdown::Write).unwrap();
        let mut all = Vec::new();
        for _ in 0..2 {
            let error = client.read_to_end(&mut all).await.unwrap_err();
            assert!(is_truncation(&error) && error.kind() == ErrorKind::UnexpectedEof, "{error}");
        }
        assert_eq!(all, b"half");
    });
}

#[test]
fn a_damaged_record_fails_both_halves_after_the_good_data() {
    run(async {
        let (server, mut client) = pair().await;
        server.write_all(b"good").await.unwrap();
        server.flush().await.unwrap();
        server.options().send(&[&[23, 3, 3, 0, 32][..], &[7; 32]].concat()).unwrap();
        let mut all = Vec::new();
        let error = client.read_to_end(&mut all).await.unwrap_err();
        assert_eq!((error.kind(), &all[..]), (ErrorKind::InvalidData, &b"good"[..]));
        assert_eq!(client.write_all(b"x").await.unwrap_err().kind(), ErrorKind::InvalidData);
    });
}

#[test]
fn abort_is_an_error_on_both_sides() {
    run(async {
        let (server, mut client) = pair().await;
        server.write_all(b"dropped").await.unwrap();
        server.abort();
        assert!(server.write_all(b"x").await.is_err());
        drop(server);
        assert_eq!(client.read(&mut [0; 8]).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn queue_with_keeps_order_when_nested_and_queues_nothing_when_it_panics() {
    run(async {
        let (server, mut client) = pair().await;
        let (_reader, writer) = server.into_split();
        writer.queue(b"a").unwrap();
        let unfinished = |out: &mut Vec<u8>| {
            out.push(b'!');
            panic!("on purpose");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| writer.queue_with(unfinished))).is_err());
        let outer = |out: &mut Vec<u8>| {
            writer.queue(&[b'c'; 40_000]).unwrap();
            out.push(b'b');
        };
        writer.queue_with(outer).unwrap();
        yield_now().await;
        drop(writer);
        assert!(rest_of(&mut client).await == [&b"ab"[..], &[b'c'; 40_000]].concat());
    });
}

#[test]
fn a_stream_can_be_written_and_dropped_outside_its_runtime() {
    let runtime = Runtime::new().unwrap();
    let (server, mut client) = runtime.block_on(pair());
    server.write_all(b"late").now_or_never().unwrap().unwrap();
    drop(server);
    assert_eq!(runtime.block_on(rest_of(&mut client)), b"late");
}

//! What peers do that the kernel reports in unusual ways: half-closing, resetting, urgent data.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use corering::runtime::Readiness;
use corering::time::{sleep, timeout};
use corering::{Bytes, Runtime};
use corering_tests::{eventually, numbered, run};

use crate::{reset, thread_cpu_time, with_peer};

#[test]
fn half_closed_peer_that_does_not_read_leaves_the_worker_idle() {
    let sent = Bytes::from(numbered(16 << 20));
    run(async {
        let (stream, mut peer) = with_peer().await;
        peer.shutdown(Shutdown::Write).unwrap();
        stream.write_shared(sent.clone()).await.unwrap();
        sleep(Duration::from_millis(100)).await;
        let before = thread_cpu_time();
        sleep(Duration::from_millis(500)).await;
        let spent = thread_cpu_time() - before;
        assert!(spent < Duration::from_millis(20), "{spent:?}");

        drop(stream);
        let reading = thread::spawn(move || {
            let mut received = Vec::new();
            peer.read_to_end(&mut received).map(|_| received)
        });
        eventually("the peer has read all", || reading.is_finished()).await;
        assert!(reading.join().unwrap().unwrap() == sent);
    });
}

#[test]
fn half_closed_peers_that_do_not_read_hold_up_no_other() {
    let sent = numbered(1 << 20);
    run(async {
        // More of them than a worker may have kernel threads.
        let mut pairs = Vec::new();
        for _ in 0..24 {
            let (mut stream, peer) = with_peer().await;
            peer.shutdown(Shutdown::Write).unwrap();
            stream.options().set_send_buffer_size(64 << 10).unwrap();
            stream.split().1.write_frame(&sent).await.unwrap();
            sleep(Duration::from_millis(10)).await;
            pairs.push((stream, peer));
        }
        let (_stream, mut peer) = pairs.pop().unwrap();
        let mut received = vec![0; sent.len()];
        let reading = thread::spawn(move || peer.read_exact(&mut received).map(|()| received));
        eventually("the last peer has read all", || reading.is_finished()).await;
        assert!(reading.join().unwrap().unwrap() == sent);
    });
}

#[test]
fn full_socket_is_not_writable_just_because_its_peer_half_closed() {
    run(async {
        let (mut full, mut peer) = std::os::unix::net::UnixStream::pair().unwrap();
        full.set_nonblocking(true).unwrap();
        let filled = std::iter::from_fn(|| full.write(&[0; 4096]).ok()).sum();
        peer.shutdown(Shutdown::Write).unwrap();
        let readiness = Readiness::new(&full).unwrap();
        assert!(timeout(Duration::from_millis(50), readiness.writable()).await.is_err());
        peer.read_exact(&mut vec![0; filled]).unwrap();
        for _ in 0..3 {
            readiness.writable().await.unwrap();
        }
    });
}

#[test]
fn end_that_comes_with_the_last_of_many_small_messages_is_seen() {
    for resets in [false, true] {
        run(async {
            let (mut stream, mut peer) = with_peer().await;
            peer.write_all(b"1").unwrap();
            stream.read_exact(&mut [0]).await.unwrap();
            assert!(timeout(Duration::from_millis(2), stream.fill_buf()).await.is_err());
            peer.write_all(b"last").unwrap();
            if resets {
                reset(peer)
            } else {
                drop(peer)
            }
            let mut received = Vec::new();
            let end = stream.read_to_end(&mut received).await.err().map(|error| error.kind());
            assert_eq!(received, b"last");
            assert_eq!(end, resets.then_some(ErrorKind::ConnectionReset));
        });
    }
}

#[test]
fn bytes_behind_urgent_data_arrive() {
    run(async {
        let (mut stream, mut peer) = with_peer().await;
        assert!(timeout(Duration::from_millis(2), stream.fill_buf()).await.is_err());
        peer.write_all(b"before ").unwrap();
        socket2::SockRef::from(&peer).send_out_of_band(b"!").unwrap();
        peer.write_all(b"after").unwrap();
        let mut received = [0; 12];
        stream.read_exact(&mut received).await.unwrap();
        assert_eq!(&received, b"before after");
    });
}

#[test]
fn reply_and_eof_leave_although_the_runtime_then_lies_idle() {
    let runtime = Runtime::new().unwrap();
    let peer = runtime.block_on(async {
        let (stream, peer) = with_peer().await;
        stream.write_all(b"reply").await.unwrap();
        peer
    });
    assert_eq!(std::io::read_to_string(peer).unwrap(), "reply");
}

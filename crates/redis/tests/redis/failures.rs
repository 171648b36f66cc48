//! Servers that restart, freeze, are full or talk nonsense.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use corering::net::TcpListener;
use corering::redis::{Client, Error, ErrorKind, Outcome, cmd};
use corering::{spawn, yield_now};
use corering_tests::{RedisServer, StalledListener, run};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use rustix::process::Signal;

use crate::{client, until};

fn verdict(error: &Error) -> (ErrorKind, Outcome) {
    (error.kind(), error.outcome())
}

#[test]
fn after_a_restart_the_client_has_its_login_and_database_and_has_sent_no_write_twice() {
    let mut server = RedisServer::start_with(&["--requirepass", "secret"]);
    let url = format!("redis://:secret@{}/5?protocol=3&client_name=mine", server.address);
    run(async {
        let redis = Client::new(&url).unwrap();
        let own = redis.connection().await.unwrap();
        drop(redis.connection().await.unwrap());
        redis.ping().await.unwrap();
        server.signal(Signal::STOP);
        let (lost, ()) = join(redis.incr::<u32>("n", 1), async {
            yield_now().await;
            server.kill();
        })
        .await;
        let lost = lost.unwrap_err();
        assert_eq!(verdict(&lost), (ErrorKind::Connection, Outcome::Unknown));
        assert!(lost.to_string().contains("may or may not"), "{lost}");
        let refused = redis.incr::<u32>("n", 1).await.unwrap_err();
        assert_eq!(verdict(&refused), (ErrorKind::Connection, Outcome::NotSent));
        assert!(refused.to_string().contains(&server.address.to_string()), "{refused}");

        server.restart();
        until("it is back", async || redis.ping().await.is_ok()).await;
        assert!(!redis.exists("n").await.unwrap());
        assert_eq!(own.ping().await.unwrap_err().outcome(), Outcome::NotSent);
        let ask = cmd("CLIENT").arg("INFO").take();
        let pooled = redis.connection().await.unwrap().query::<String>(&ask).await;
        for about in [redis.query::<String>(&ask).await.unwrap(), pooled.unwrap()] {
            let parts = [" db=5 ", " name=mine ", " resp=3"];
            assert!(parts.iter().all(|part| about.contains(part)), "{about}");
        }
    });
}

#[test]
fn a_frozen_server_gives_timeouts_and_the_queue_is_bounded() {
    let server = RedisServer::start();
    run(async {
        let redis = client(&server, "reply_timeout=300ms&max_pending=10");
        until("it answers", async || redis.ping().await.is_ok()).await;
        server.signal(Signal::STOP);
        // Dropped calls count too: their replies are still due.
        (0..4).for_each(|_| assert!(redis.ping().now_or_never().is_none()));
        let errors = join_all((0..9).map(|_| redis.ping().map(Result::unwrap_err))).await;
        let verdicts: Vec<_> = errors.iter().map(verdict).collect();
        assert_eq!(verdicts[..6], [(ErrorKind::TimedOut, Outcome::Unknown); 6]);
        assert_eq!(verdicts[6..], [(ErrorKind::Overloaded, Outcome::NotSent); 3]);
        server.signal(Signal::CONT);
        until("it is back", async || redis.ping().await.is_ok()).await;
    });
}

#[test]
fn writers_wait_for_a_full_outbox_and_are_told_that_nothing_was_sent() {
    let mut server = RedisServer::start();
    let value = vec![0_u8; 1 << 20];
    run(async {
        let redis = client(&server, "");
        redis.ping().await.unwrap();
        server.signal(Signal::STOP);
        let writes = join_all((0..30).map(|key| redis.set(key, &value)));
        let (results, ()) = join(writes, async {
            corering::time::sleep(std::time::Duration::from_millis(50)).await;
            server.kill();
        })
        .await;
        assert_eq!(results[0].as_ref().unwrap_err().outcome(), Outcome::Unknown);
        assert_eq!(results[29].as_ref().unwrap_err().outcome(), Outcome::NotSent);
    });
}

/// Answers the first ping of each connection, and then sends `reply`. Counts closed connections.
async fn mock(reply: Vec<u8>, greeting: &'static [u8]) -> (Client, Rc<Cell<u32>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}?max_reply_bytes=100000", listener.local_addr().unwrap());
    let closed = Rc::new(Cell::new(0));
    let count = closed.clone();
    spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            for answer in [greeting, &reply] {
                let _ = stream.read(&mut [0; 100]).await;
                let _ = stream.write_all(answer).await;
            }
            stream.closed().await;
            count.set(count.get() + 1);
        }
    });
    (Client::new(&url).unwrap(), closed)
}

#[test]
fn a_malformed_oversized_or_too_deep_reply_is_an_error_that_closes_the_connection() {
    run(async {
        for (reply, cause) in [
            ("HTTP/1.1 400 Bad Request\r\n".into(), "not RESP"),
            (":12x\r\n".into(), "malformed integer"),
            ("$-2\r\n".into(), "malformed length"),
            ("$99999999999999999999999\r\n".into(), "malformed length"),
            ("$3\r\nabcd\r\n".into(), "end of a string"),
            ("+OK\n".into(), "line end"),
            ("$100001\r\n".into(), "max_reply_bytes"),
            ("%9223372036854775807\r\n".into(), "max_reply_bytes"),
            ("*1\r\n".repeat(100_000), "nested"),
        ] {
            let (redis, closed) = mock(String::into_bytes(reply), b"+PONG\r\n").await;
            let error = redis.ping().await.unwrap_err();
            assert_eq!(verdict(&error), (ErrorKind::Protocol, Outcome::Unknown));
            assert!(error.to_string().contains(cause), "{error}");
            until("it is closed", async || closed.get() == 1).await;
        }
    });
}

#[test]
fn a_reply_that_nobody_asked_for_reaches_nobody() {
    run(async {
        let (redis, closed) = mock(b":1\r\n:2\r\n".into(), b"+PONG\r\n").await;
        assert_eq!(redis.get::<u32>("first").await.unwrap(), 1);
        until("it is closed", async || closed.get() == 1).await;
        assert_eq!(redis.get::<u32>("second").await.unwrap(), 1);
    });
}

#[test]
fn connects_back_off_and_a_caller_that_never_pauses_starves_nobody() {
    run(async {
        let (redis, attempts) = mock(Vec::new(), b"-LOADING wait\r\n").await;
        let (start, mut calls) = (Instant::now(), 0);
        while attempts.get() < 5 {
            assert_eq!(redis.ping().await.unwrap_err().code(), Some("LOADING"));
            calls += 1;
        }
        // The shortest pauses are 10, 20, 40 and 80 ms.
        assert!(start.elapsed().as_millis() >= 150 && calls > 5);
    });
}

#[test]
fn callers_share_one_connect_timeout() {
    let stalled = StalledListener::bind("127.0.0.1:0".parse().unwrap());
    let redis = Client::new(&format!("redis://{}?connect_timeout=100ms", stalled.address)).unwrap();
    // One timeout after another would take longer than the test may.
    for result in run(join_all((0..1000).map(|_| redis.ping()))) {
        assert_eq!(verdict(&result.unwrap_err()), (ErrorKind::TimedOut, Outcome::NotSent));
    }
}

#[test]
fn a_full_server_says_so_itself_and_an_idle_close_goes_unnoticed() {
    let server = RedisServer::start_with(&["--maxclients", "2"]);
    run(async {
        let (redis, other) = (client(&server, ""), client(&server, ""));
        redis.ping().await.unwrap();
        other.ping().await.unwrap();
        let error = redis.connection().await.unwrap_err();
        assert!(error.to_string().contains("max number of clients"), "{error}");
        assert_eq!(error.outcome(), Outcome::NotSent);
        let () = other.query(cmd("CLIENT").arg(&["KILL", "TYPE", "normal"])).await.unwrap();
        other.ping().await.unwrap();
        redis.ping().await.unwrap();
    });
}

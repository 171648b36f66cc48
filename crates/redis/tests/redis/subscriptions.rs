//! Pub/sub.

use corering::redis::{Client, ErrorKind, Pipeline, Subscription, cmd};
use corering_tests::{RedisServer, run};
use futures_util::future::{Either, select};
use futures_util::{FutureExt, StreamExt};
use rustix::process::Signal;

use crate::{client, drop_after, in_both_protocols, until};

async fn next(subscription: &mut Subscription) -> String {
    let message = subscription.next().await.unwrap().unwrap();
    let parts = [message.pattern.unwrap_or_default(), message.channel, message.payload];
    String::from_utf8(parts.join(&b'|')).unwrap()
}

/// Reads past errors until the server has the subscription to `channel` again.
async fn recover(subscription: &mut Subscription, redis: &Client, channel: &str) {
    let read = async { while subscription.recv().await.is_err() {} };
    let publish = until("it is heard", async || {
        redis.publish(channel, "probe").await.is_ok_and(|heard| heard == 1)
    });
    if let Either::Right(((), read)) = select(Box::pin(read), Box::pin(publish)).await {
        read.await;
    }
}

#[test]
fn channels_and_patterns_come_and_go_without_losing_a_message() {
    in_both_protocols(async |redis, _| {
        let mut news = redis.subscribe(&["a", "b"]).await.unwrap();
        assert_eq!(redis.publish("a", "subscribe").await.unwrap(), 1);
        news.psubscribe("c*").await.unwrap();
        news.unsubscribe("a").await.unwrap();
        for (channel, heard) in [("a", 0), ("cat", 1), ("b", 1)] {
            assert_eq!(redis.publish(channel, "").await.unwrap(), heard);
        }
        news.punsubscribe("c*").await.unwrap();
        assert_eq!(redis.publish("cat", "").await.unwrap(), 0);
        for expected in ["|a|subscribe", "c*|cat|", "|b|"] {
            assert_eq!(next(&mut news).await, expected);
        }
        drop(news);
        until("it is gone", async || redis.publish("b", "").await.unwrap() == 0).await;
    });
}

#[test]
fn dropped_reads_and_changes_lose_nothing() {
    in_both_protocols(async |redis, _| {
        let mut news = redis.psubscribe("n*").await.unwrap();
        redis.ping().await.unwrap();
        let mut all = Pipeline::new();
        (0..3000).for_each(|number| _ = all.publish("n", format!("{number:200}")));
        assert!(redis.run::<()>(&all).now_or_never().is_none());
        let (mut random, mut seen) = (fastrand::Rng::with_seed(1), 0);
        while seen < 3000 {
            if random.u8(..50) == 0 {
                drop_after(1, news.subscribe(seen)).await;
            }
            if let Some(message) = drop_after(1, news.recv()).await {
                assert_eq!(message.unwrap().payload, format!("{seen:200}").as_bytes());
                seen += 1;
            }
        }
    });
}

#[test]
fn a_restart_is_reported_and_then_every_subscription_is_back() {
    for protocol in [2, 3] {
        let mut server = RedisServer::start_with(&["--requirepass", "secret"]);
        run(async {
            let redis = client(&server, &format!("password=secret&protocol={protocol}"));
            let mut news = redis.subscribe(&["a", "gone"]).await.unwrap();
            news.psubscribe("p*").await.unwrap();
            news.unsubscribe("gone").await.unwrap();
            server.kill();
            assert!(news.recv().await.unwrap_err().to_string().contains("may be missed"));
            assert!(news.subscribe("added").await.is_err());
            server.restart();
            recover(&mut news, &redis, "p").await;
            for (channel, heard) in [("a", 1), ("added", 1), ("gone", 0)] {
                assert_eq!(redis.publish(channel, "again").await.unwrap(), heard);
            }
            assert_eq!(next(&mut news).await, "|a|again");
        });
    }
}

#[test]
fn a_quiet_server_is_pinged_and_a_frozen_one_is_given_up() {
    let server = RedisServer::start();
    run(async {
        let redis = client(&server, "");
        let mut news = client(&server, "reply_timeout=400ms").subscribe("a").await.unwrap();
        let pinged = until("it pings", async || {
            let list: String = redis.query(cmd("CLIENT").arg("LIST")).await.unwrap();
            list.lines().any(|line| line.contains(" sub=1 ") && line.contains(" cmd=ping "))
        });
        let first = select(Box::pin(news.recv()), Box::pin(pinged)).await;
        assert!(matches!(first, Either::Right(_)));
        drop(first);
        server.signal(Signal::STOP);
        assert_eq!(news.recv().await.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

#[test]
fn a_forbidden_channel_is_an_error_that_leaves_the_others() {
    let server = RedisServer::start_with(&["--user", "app", "on", ">pw", "&open", "+@all"]);
    run(async {
        let redis = client(&server, "user=app&password=pw");
        let mut news = redis.subscribe("open").await.unwrap();
        assert_eq!(news.subscribe("shut").await.unwrap_err().code(), Some("NOPERM"));
        redis.publish("open", "still").await.unwrap();
        assert_eq!(next(&mut news).await, "|open|still");
    });
}

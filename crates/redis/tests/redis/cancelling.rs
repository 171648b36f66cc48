//! Calls that are dropped.

use std::time::Duration;

use corering::redis::{Pipeline, Script};
use corering::time::timeout;
use corering::{Runtime, spawn};
use corering_tests::{RedisServer, numbered, run};
use futures_util::FutureExt;
use rustix::process::Signal;

use crate::{client, drop_after, in_both_protocols, info, until};

#[test]
fn a_reply_that_comes_after_its_caller_gave_up_reaches_nobody() {
    in_both_protocols(async |redis, server| {
        redis.mset(&[("a", "late"), ("b", "mine")]).await.unwrap();
        server.signal(Signal::STOP);
        let brief = Duration::from_millis(5);
        assert!(timeout(brief, redis.get::<String>("a")).await.is_err());
        assert!(timeout(brief, redis.run::<()>(Pipeline::new().get("a").get("a"))).await.is_err());
        server.signal(Signal::CONT);
        assert_eq!(redis.get::<String>("b").await.unwrap(), "mine");
        assert_eq!(info(&redis, "total_connections_received").await, 1);
    });
}

#[test]
fn every_kind_of_call_can_be_dropped_at_each_await() {
    let server = RedisServer::start();
    let (large, script) = (numbered(2 << 20), Script::new("return redis.call('GET', 'large')"));
    let both = Pipeline::new().atomic().incr("left", 1).incr("right", 1).take();
    run(async {
        for kind in 0..7 {
            for polls in (0..).map(|step: usize| step.max(step * step / 8)) {
                // A new client, so that connecting and logging in are among the awaits.
                let redis = client(&server, "protocol=3&db=1&pool_size=1");
                let call = async {
                    match kind {
                        0 => redis.set("large", &large).await,
                        1 => redis.get("large").await,
                        2 => redis.run(&both).await,
                        3 => redis.invoke(&script.call()).await,
                        4 => redis.blpop("none", Some(Duration::from_millis(1))).await,
                        5 => redis.transaction("left", async |_| Ok(both.clone())).await,
                        _ => redis.connection().await?.get("large").await,
                    }
                };
                let ended = drop_after(polls, call).await;
                let echo = corering::redis::cmd("ECHO").arg(polls).take();
                assert_eq!(redis.query::<usize>(&echo).await.unwrap(), polls);
                let own = redis.connection().await.unwrap();
                assert_eq!(own.query::<usize>(&echo).await.unwrap(), polls);
                let (left, right): (Option<u32>, _) = own.mget(&["left", "right"]).await.unwrap();
                assert_eq!(left, right);
                if ended.is_some() {
                    break;
                }
            }
        }
    });
}

#[test]
fn a_dropped_blpop_stops_waiting_and_takes_nothing() {
    in_both_protocols(async |redis, _| {
        let waiter = redis.clone();
        let task = spawn(async move { waiter.blpop::<()>("list", None).await });
        until("it blocks", async || info(&redis, "blocked_clients").await == 1).await;
        task.cancel();
        until("it is gone", async || info(&redis, "blocked_clients").await == 0).await;
        redis.rpush("list", 7).await.unwrap();
        assert_eq!(redis.blpop::<(String, u32)>("list", None).await.unwrap().1, 7);
    });
}

#[test]
fn callers_too_impatient_for_a_connect_still_get_a_connection() {
    in_both_protocols(async |redis, server| {
        let watcher = client(server, "");
        until("a call is sent", async || {
            let _ = redis.incr::<u32>("n", 1).now_or_never();
            watcher.exists("n").await.unwrap()
        })
        .await;
        assert_eq!(info(&watcher, "total_connections_received").await, 2);
    });
}

#[test]
fn dropping_the_client_closes_its_connections_and_a_client_outlives_its_runtime() {
    let server = RedisServer::start();
    let watcher = client(&server, "");
    Runtime::new().unwrap().block_on(watcher.ping()).unwrap();
    run(async {
        let redis = client(&server, "");
        redis.ping().await.unwrap();
        redis.connection().await.unwrap().ping().await.unwrap();
        until("all are there", async || info(&watcher, "connected_clients").await == 3).await;
        drop(redis);
        until("they close", async || info(&watcher, "connected_clients").await == 1).await;
    });
}

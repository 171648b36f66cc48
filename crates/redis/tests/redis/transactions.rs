//! Commands that block, or that belong to their connection.

use std::time::Duration;

use corering::redis::{ErrorKind, Outcome, Pipeline, Value, cmd};
use corering::spawn;
use corering_tests::{RedisServer, run};
use futures_util::future::try_join_all;

use crate::{client, in_both_protocols, info, until};

#[test]
fn one_tasks_blpop_multi_or_watch_neither_stalls_nor_captures_the_others() {
    in_both_protocols(async |redis, _| {
        let waiter = redis.clone();
        let popped = spawn(async move {
            waiter.query::<(String, u32)>(cmd("blpop").arg("list").arg(0)).await.unwrap()
        });
        until("it blocks", async || info(&redis, "blocked_clients").await == 1).await;
        let own = redis.connection().await.unwrap();
        own.watch("untouched").await.unwrap();
        let () = own.query(&cmd("MULTI")).await.unwrap();
        assert_eq!(own.incr::<String>("n", 10).await.unwrap(), "QUEUED");

        assert_eq!(redis.incr::<u32>("n", 1).await.unwrap(), 1);
        redis.rpush("list", 7).await.unwrap();
        assert_eq!(popped.await.unwrap().1, 7);
        assert_eq!(own.query::<(u32,)>(&cmd("EXEC")).await.unwrap(), (11,));
    });
}

#[test]
fn a_command_that_would_spoil_the_shared_connection_is_refused_or_gets_its_own() {
    in_both_protocols(async |redis, _| {
        for words in ["MULTI", "watch k", "SELECT 1", "WAIT 0 0", "SUBSCRIBE c", "MONITOR", ""] {
            let command = redis::Cmd::new().arg(Vec::from_iter(words.split_whitespace())).take();
            let error = redis.query::<()>(&command).await.unwrap_err();
            assert_eq!((error.kind(), error.outcome()), (ErrorKind::Invalid, Outcome::NotSent));
        }
        let silent = Pipeline::new().query(cmd("CLIENT").arg("REPLY").arg("OFF")).take();
        assert_eq!(redis.run::<()>(&silent).await.unwrap_err().kind(), ErrorKind::Invalid);
        let elsewhere = Pipeline::new().query(cmd("SELECT").arg(3)).set("key", 1).take();
        let () = redis.run(&elsewhere).await.unwrap();
        assert!(!redis.exists("key").await.unwrap());
        assert!(!redis.connection().await.unwrap().exists("key").await.unwrap());
    });
}

#[test]
fn a_connection_goes_back_to_the_pool_only_if_it_is_clean() {
    let server = RedisServer::start();
    run(async {
        let redis = client(&server, "pool_size=1");
        let id = cmd("CLIENT").arg("ID").take();
        for (commands, clean) in [
            ("GET k;BLPOP k 0.002;WAIT 0 0;NONSENSE", true),
            ("WATCH k;UNWATCH", true),
            ("WATCH k;MULTI;EXEC", true),
            ("WATCH k;MULTI;DISCARD", true),
            ("WATCH k", false),
            ("WATCH k;EXEC", false),
            ("WATCH k;UNWATCH too many", false),
            ("MULTI", false),
            ("MULTI;UNWATCH", false),
            ("SELECT 1", false),
        ] {
            let own = redis.connection().await.unwrap();
            let first: u64 = own.query(&id).await.unwrap();
            for words in commands.split(';') {
                let command = redis::Cmd::new().arg(Vec::from_iter(words.split(' '))).take();
                let _ = own.query::<()>(&command).await;
            }
            drop(own);
            let next: u64 = redis.connection().await.unwrap().query(&id).await.unwrap();
            assert_eq!(first == next, clean, "{commands}");
        }
    });
}

#[test]
fn a_transaction_does_nothing_after_a_conflict_or_a_refused_command() {
    in_both_protocols(async |redis, _| {
        let own = redis.connection().await.unwrap();
        own.watch("n").await.unwrap();
        redis.set("n", 1).await.unwrap();
        let mut add = Pipeline::new().atomic().incr("n", 1).blpop("none", None).take();
        assert_eq!(own.run::<()>(&add).await.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(redis.run::<(u32, Value)>(&add).await.unwrap(), (2, Value::Nil));
        let error = redis.run::<()>(add.query(&cmd("GET"))).await.unwrap_err();
        assert!(error.to_string().contains("command 3 of the pipeline: ERR wrong"), "{error}");
        assert_eq!(redis.get::<u32>("n").await.unwrap(), 2);
    });
}

#[test]
fn rival_transactions_lose_no_update() {
    in_both_protocols(async |redis, _| {
        let rivals = (0..40).map(|_| {
            redis.transaction::<()>("n", async |connection| {
                let n: Option<u32> = connection.get("n").await?;
                Ok(Pipeline::new().set("n", n.unwrap_or(0) + 1).take())
            })
        });
        try_join_all(rivals).await.unwrap();
        assert_eq!(redis.get::<u32>("n").await.unwrap(), 40);
    });
}

#[test]
fn a_blocking_command_outlasts_the_reply_timeout_and_the_pool_has_a_limit() {
    let server = RedisServer::start();
    run(async {
        let redis = client(&server, "reply_timeout=50ms&pool_size=1&pool_timeout=20ms");
        let own = redis.connection().await.unwrap();
        let popped = own.blpop::<Value>("none", Some(Duration::from_millis(200))).await;
        assert_eq!(popped.unwrap(), Value::Nil);
        assert_eq!(redis.blpop::<()>("none", None).await.unwrap_err().kind(), ErrorKind::TimedOut);
    });
}

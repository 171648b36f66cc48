//! The Redis client, against real servers. Mocks stand in only for servers that misbehave.

mod cancelling;
mod chat;
mod commands;
mod failures;
mod logins;
mod proto;
mod subscriptions;
mod system_calls;
mod transactions;

use std::pin::pin;
use std::time::{Duration, Instant};

use corering::redis::{Client, Options, cmd};
use corering::time::sleep;
use corering_tests::{PATIENCE, RedisServer, run};

fn client(server: &RedisServer, options: &str) -> Client {
    Client::new(&format!("{}?{options}", server.url())).unwrap()
}

/// Runs `test` with each protocol, on a new server.
fn in_both_protocols(test: impl AsyncFn(Client, &mut RedisServer)) {
    for protocol in ["protocol=2", "protocol=3"] {
        let mut server = RedisServer::start();
        run(test(client(&server, protocol), &mut server));
    }
}

fn url_error(url: &str) -> String {
    url.parse::<Options>().unwrap_err().to_string()
}

/// A figure from `INFO`.
async fn info(client: &Client, name: &str) -> u64 {
    let info: redis::InfoDict = client.query(&cmd("INFO")).await.unwrap();
    info.get(name).unwrap()
}

async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let start = Instant::now();
    while !condition().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(2)).await;
    }
}

/// Polls `future` once a turn, and drops it after `polls`. Returns its output if it had ended.
async fn drop_after<F: Future>(polls: usize, future: F) -> Option<F::Output> {
    let mut future = pin!(future);
    for _ in 0..polls {
        let poll = std::future::poll_fn(|cx| future.as_mut().poll(cx).into()).await;
        if let std::task::Poll::Ready(output) = poll {
            return Some(output);
        }
        sleep(Duration::from_micros(30)).await;
    }
    None
}

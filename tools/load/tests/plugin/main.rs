//! Protocols from outside the crate, plugged in through the public trait.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use corering_load::protocol::{Calls, Connection, Description, Failure, Protocol, Reply, Request};
use corering_load::{Error, Monitor, Plan, Workload};
use corering_runtime::time::sleep;

/// An async client with a login, whose replies depend on the request's number.
#[derive(Default)]
struct Scripted {
    refuses_login: bool,
    logins: Arc<AtomicU64>,
}

impl Protocol for Scripted {
    fn describe(&self) -> Description {
        Description::new(&"mine://user:secret@127.0.0.1:1".parse().unwrap())
    }

    async fn connect(&self, _: usize) -> Result<impl Connection + use<>, Failure> {
        sleep(Duration::from_millis(1)).await;
        self.logins.fetch_add(1, Ordering::Relaxed);
        if self.refuses_login {
            return Err(Failure::new("login", "access denied"));
        }
        Ok(Calls::new(|request: &mut Request| {
            let number = request.number;
            async move {
                match number {
                    3 => Ok(Reply::failed(0, Failure::new("error reply", "no such key"))),
                    5 => std::future::pending().await,
                    8 => {
                        sleep(Duration::from_millis(20)).await;
                        Ok(Reply::ok(1))
                    }
                    _ => Ok(Reply::ok(1)),
                }
            }
        }))
    }
}

fn plan(pipeline: usize) -> Plan {
    let mut plan = Plan::default();
    (plan.connections, plan.requests, plan.pipeline) = (1, Some(1000), Some(pipeline));
    plan.timeout = Duration::from_secs(1);
    plan
}

#[test]
fn an_async_client_is_measured_and_replaced_after_a_timeout() {
    let protocol = Scripted::default();
    let logins = protocol.logins.clone();
    let run = Workload::new(protocol).run(&plan(1), &Monitor::default()).unwrap();
    let requests = run.requests();
    assert_eq!((requests.ok, requests.failed, requests.timed_out), (998, 1, 1));
    assert_eq!(logins.load(Ordering::Relaxed), 2);
    assert!(run.summary().contains("no such key") && !run.to_json().contains("secret"));
}

#[test]
fn replies_may_overtake_each_other() {
    let run = Workload::new(Scripted::default()).run(&plan(4), &Monitor::default()).unwrap();
    assert_eq!((run.requests().ok, run.requests().timed_out), (998, 1));
    assert!(run.latency(1.0).unwrap() >= Duration::from_secs(1));
}

#[test]
fn a_refused_login_ends_the_run_before_it_begins() {
    let workload = Workload::new(Scripted { refuses_login: true, ..Scripted::default() });
    let error = workload.run(&plan(1), &Monitor::default()).unwrap_err();
    assert_eq!(error, Error::Unmeasured("cannot connect to 127.0.0.1:1: access denied".into()));
}

//! The resolver against name servers that are slow, wrong or broken, and its cache.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::time::Duration;

use corering::net::UdpSocket;
use corering::time::{sleep, timeout};
use corering_tests::{eventually, run};
use futures_util::future::join_all;
use simple_dns::rdata::RData;
use simple_dns::{PacketFlag, RCODE, TYPE};

use crate::name_server::{NameServer, address, name, record, wire};
use crate::{asking, ips};

const SHORT: Duration = Duration::from_millis(100);

#[test]
fn replies_with_the_wrong_id_or_question_are_ignored() {
    run(async {
        let server = NameServer::start(|query| {
            let mut wrong: [_; 5] = std::array::from_fn(|_| query.reply(&["127.6.6.6"]));
            wrong[0].set_id(query.packet.id().wrapping_add(1));
            wrong[1].questions[0].qname = name("wex.test");
            wrong[2].questions[0].qtype = TYPE::MX.into();
            wrong[3].questions.clear();
            wrong[4].remove_flags(PacketFlag::RESPONSE);
            let mut right = query.reply(&["127.0.0.7"]);
            right.questions[0].qname = name("WEB.Test");
            right.answers.push(record("other.test", 30, address("127.6.6.6")));
            wrong.iter().map(wire).chain([vec![], vec![0xff; 40], wire(&right)]).collect()
        })
        .await;
        let found = asking(server.address).build().resolve("web.test").await;
        assert_eq!(found.unwrap(), ips(["127.0.0.7"]));
    });
}

#[test]
fn a_truncated_or_oversized_reply_is_asked_again_over_tcp() {
    run(async {
        let server = NameServer::start(|query| match &*query.name {
            "huge.test" if !query.over_tcp => query.answer(&["127.6.6.6"; 400]),
            _ => query.answer_only_over_tcp(&["127.0.0.7"]),
        })
        .await;
        let resolver = asking(server.address).build();
        assert_eq!(resolver.resolve("cut.test").await.unwrap(), ips(["127.0.0.7"]));
        assert_eq!(resolver.resolve("huge.test").await.unwrap(), ips(["127.0.0.7"]));
    });
}

#[test]
fn ids_and_ports_are_random() {
    run(async {
        let server = NameServer::start(|query| query.answer(&["127.0.0.7"])).await;
        let resolver = asking(server.address).cache_entries(0).build();
        for _ in 0..50 {
            resolver.resolve("web.test").await.unwrap();
        }
        let queries = server.queries.take();
        let steps: HashSet<_> = queries
            .windows(2)
            .map(|two| two[0].packet.id().wrapping_sub(two[1].packet.id()))
            .collect();
        let port_steps: HashSet<_> =
            queries.windows(2).map(|two| two[0].port.wrapping_sub(two[1].port)).collect();
        assert!(steps.len() > 80 && port_steps.len() > 80, "{steps:?} {port_steps:?}");
    });
}

#[test]
fn silent_closed_and_failing_servers_are_passed_over() {
    run(async {
        let silent = NameServer::start(|_| vec![]).await;
        let failing = NameServer::start(|query| query.fail(RCODE::ServerFailure)).await;
        let good = NameServer::start(|query| query.answer(&["127.0.0.7"])).await;
        // A socket that is connected elsewhere refuses datagrams, and keeps its port from other tests.
        let closed = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        closed.connect(silent.address).await.unwrap();
        let closed = closed.local_addr().unwrap();

        for (server, kind, text) in [
            (silent.address, ErrorKind::TimedOut, "timed out"),
            (closed, ErrorKind::HostUnreachable, "refused"),
            (failing.address, ErrorKind::Other, "ServerFailure"),
        ] {
            let alone = if kind == ErrorKind::TimedOut { SHORT } else { 100 * SHORT };
            let error =
                asking(server).timeout(alone).build().resolve("web.test").await.unwrap_err();
            let message = error.to_string();
            assert_eq!(error.kind(), kind, "{message}");
            assert!(
                [text, "web.test", &server.to_string()].iter().all(|part| message.contains(part))
            );
        }
        eventually("both attempts have come", || silent.queries.borrow().len() == 4).await;

        let resolver = asking(closed).server(failing.address).server(good.address).build();
        assert_eq!(resolver.resolve("web.test").await.unwrap(), ips(["127.0.0.7"]));

        let resolver = asking(silent.address).server(good.address).timeout(10 * SHORT).build();
        resolver.resolve("first.test").await.unwrap();
        resolver.resolve("second.test").await.unwrap();
        assert!(!silent.take_names().contains(&"second.test".into()), "the good one is remembered");
    });
}

#[test]
fn aliases_are_followed_across_replies_but_not_in_circles() {
    run(async {
        let server = NameServer::start(|query| {
            let alias = |from, to| record(from, 30, RData::CNAME(name(to).into()));
            let mut packet = query.packet.clone();
            packet.answers = match &*query.name {
                "a.test" => vec![alias("b.test", "c.test"), alias("a.test", "b.test")],
                "c.test" => return query.answer(&["127.0.0.7"]),
                "loop.test" => {
                    vec![alias("loop.test", "pool.test"), alias("pool.test", "loop.test")]
                }
                "ping.test" => vec![alias("ping.test", "pong.test")],
                _ => vec![alias("pong.test", "ping.test")],
            };
            vec![wire(&packet)]
        })
        .await;
        let resolver = asking(server.address).build();
        assert_eq!(resolver.resolve("a.test").await.unwrap(), ips(["127.0.0.7"]));
        for host in ["loop.test.", "ping.test."] {
            assert!(resolver.resolve(host).await.unwrap_err().to_string().contains("circle"));
        }
    });
}

#[test]
fn answers_are_kept_for_their_time_to_live_and_failures_are_not() {
    run(async {
        let server = NameServer::start(|query| match &*query.name {
            "missing.test" => query.fail(RCODE::NameError),
            "broken.test" => query.fail(RCODE::ServerFailure),
            "brief.test" => {
                let mut packet = query.reply(&[]);
                packet.answers.push(record("brief.test", 1, RData::CNAME(name("web.test").into())));
                packet.answers.push(record("web.test", 30, address("127.0.0.7")));
                vec![wire(&packet)]
            }
            _ => query.answer(&["127.0.0.7"]),
        })
        .await;
        let resolver = asking(server.address).build();
        let ask_all = async || {
            resolver.resolve("Web.Test.").await.unwrap();
            let missing = resolver.resolve("missing.test.").await.unwrap_err();
            assert_eq!(missing.kind(), ErrorKind::NotFound);
            resolver.resolve("brief.test.").await.unwrap();
            resolver.resolve("broken.test.").await.unwrap_err();
            server.take_names()
        };
        let all = ["web.test", "missing.test", "brief.test", "broken.test", "broken.test"];
        assert_eq!(ask_all().await, all);
        sleep(Duration::from_secs(1)).await;
        assert_eq!(ask_all().await, all[2..]);
    });
}

#[test]
fn the_cache_is_bounded_and_a_burst_of_names_resolves() {
    run(async {
        let server = NameServer::start(|query| query.answer(&["127.0.0.7"])).await;
        let resolver = asking(server.address).cache_entries(100).build();
        let hosts: Vec<_> = (0..1000).map(|number| format!("host{number}.test")).collect();
        for _ in 0..2 {
            server.queries.take();
            let lookups = hosts.iter().cloned().map(|host| {
                let resolver = resolver.clone();
                corering::spawn(async move { resolver.resolve(&host).await.unwrap() })
            });
            assert!(join_all(lookups).await.iter().all(Result::is_ok));
            assert!(server.queries.borrow().len() >= 1900);
        }
    });
}

#[test]
fn tasks_share_one_lookup_which_survives_its_first_caller() {
    run(async {
        let server =
            NameServer::with_ipv6_delay(3 * SHORT, |query| query.answer(&["127.0.0.7", "::1"]))
                .await;
        let resolver = asking(server.address).build();
        let mut first = Box::pin(resolver.resolve("web.test"));
        while server.queries.borrow().len() < 2 {
            let _ = timeout(Duration::from_millis(1), &mut first).await;
        }
        let mut others = Box::pin(join_all((0..20).map(|_| resolver.resolve("web.test"))));
        let early = timeout(Duration::ZERO, &mut others).await;
        drop(first);
        let all = if let Ok(all) = early { all } else { others.await };
        assert!(all.into_iter().all(|found| found.unwrap() == ips(["127.0.0.7", "::1"])));
        assert_eq!(server.queries.borrow().len(), 2);
    });
}

#[test]
fn damaged_replies_never_panic() {
    run(async {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(7));
        let server = NameServer::start(move |query| {
            let mut packet = query.reply(&[]);
            packet.answers.push(record(&query.name, 30, RData::CNAME(name("to.test").into())));
            packet
                .answers
                .extend(["127.0.0.7", "::1"].map(|ip| record("to.test", 30, address(ip))));
            let (mut damaged, mut random) = (wire(&packet), random.borrow_mut());
            for _ in 0..random.usize(1..4) {
                let place = random.usize(2..damaged.len());
                damaged[place] = [0, 0xc0, 0xff, random.u8(..64), random.u8(..)][random.usize(..5)];
            }
            damaged.truncate(random.usize(..4 * damaged.len()));
            vec![damaged, wire(&packet)]
        })
        .await;
        let resolver = asking(server.address).cache_entries(0).build();
        let mut resolved = 0;
        for _ in 0..1000 {
            resolved += usize::from(resolver.resolve("web.test.").await.is_ok());
        }
        assert!((500..1000).contains(&resolved), "{resolved}");
    });
}

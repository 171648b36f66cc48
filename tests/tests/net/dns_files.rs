//! The hosts file and resolv.conf.

use std::fs;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use corering::time::sleep;
use corering_tests::run;
use proptest::prelude::*;
use simple_dns::RCODE;

use crate::name_server::NameServer;
use crate::{asking, file_with, ips, seeded};

async fn knowing_nothing() -> NameServer {
    NameServer::start(|query| query.fail(RCODE::NameError)).await
}

/// The names that are asked for when `host` is looked up under this resolv.conf.
fn asked(resolv_conf: &str, host: &str) -> Vec<String> {
    run(async {
        let (server, file) = (knowing_nothing().await, file_with(resolv_conf));
        let resolver = asking(server.address).resolv_conf(file.path()).build();
        assert_eq!(resolver.resolve(host).await.unwrap_err().kind(), ErrorKind::NotFound);
        server.take_names()
    })
}

#[test]
fn ndots_decides_whether_the_search_list_comes_first() {
    let cluster = "search a.test b.test\noptions ndots:5\n";
    assert_eq!(asked(cluster, "db.prod"), ["db.prod.a.test", "db.prod.b.test", "db.prod"]);
    assert_eq!(asked(cluster, "db.prod."), ["db.prod"]);
    assert_eq!(asked("search a.test", "db.prod"), ["db.prod", "db.prod.a.test"]);
    assert_eq!(asked("search a.test\ndomain b.test.", "db"), ["db.b.test", "db"]);
    assert_eq!(asked("search .", "db"), ["db"]);
}

#[test]
fn unknown_options_and_untidy_lines_are_skipped() {
    for text in [
        "options shiny ndots:x ndots:2 later:1\nnonsense\rsearch a.test",
        "\u{feff}search\tA.Test  # ours\r\n\r\n; old\r\n  options ndots:2\r\n",
    ] {
        assert_eq!(asked(text, "db.prod"), ["db.prod.a.test", "db.prod"]);
    }
}

#[test]
fn the_search_stops_at_the_first_name_with_an_address_and_passes_a_failure() {
    run(async {
        let server = NameServer::start(|query| match &*query.name {
            "db.a.test" => query.fail(RCODE::ServerFailure),
            "db.b.test" => query.answer(&[]),
            "db.c.test" => query.answer(&["::1"]),
            _ => query.answer(&["127.6.6.6"]),
        })
        .await;
        let file = file_with("search a.test b.test c.test d.test");
        let resolver = asking(server.address).resolv_conf(file.path()).build();
        assert_eq!(resolver.resolve("db").await.unwrap(), ips(["::1"]));
    });
}

#[test]
fn options_choose_the_timeout_attempts_transport_and_rotation() {
    run(async {
        let silent = NameServer::start(|_| vec![]).await;
        let file = file_with("options timeout:1 attempts:1 no-aaaa");
        let resolver = asking(silent.address).resolv_conf(file.path()).build();
        let start = std::time::Instant::now();
        assert_eq!(resolver.resolve("web.test").await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert!(start.elapsed() >= Duration::from_secs(1));
        assert_eq!(silent.queries.borrow().len(), 1);

        let (one, two) = (knowing_nothing().await, knowing_nothing().await);
        let file = file_with("options use-vc rotate no-aaaa");
        let resolver = asking(one.address).server(two.address).resolv_conf(file.path()).build();
        for host in ["a.test.", "b.test.", "c.test."] {
            resolver.resolve(host).await.unwrap_err();
        }
        assert!(one.queries.borrow().iter().all(|query| query.over_tcp));
        assert_eq!([one.take_names(), two.take_names()].concat(), ["a.test", "c.test", "b.test"]);
    });
}

#[test]
fn the_hosts_file_localhost_and_literals_need_no_query() {
    run(async {
        let server = knowing_nothing().await;
        let file = file_with(
            b"\xef\xbb\xbf::1 Web.Test\r\n# caf\xe9\n\n127.0.0.7\tweb.test  www # old\nbad web.test\n127.0.0.7 www",
        );
        let resolver = asking(server.address).hosts_file(file.path()).build();
        assert_eq!(resolver.resolve("WEB.test.").await.unwrap(), ips(["127.0.0.7", "::1"]));
        assert_eq!(resolver.resolve("www").await.unwrap(), ips(["127.0.0.7"]));
        for host in ["localhost", "LocalHost.", "app.localhost"] {
            assert_eq!(resolver.resolve(host).await.unwrap(), ips(["127.0.0.1", "::1"]));
        }
        assert_eq!(resolver.resolve("::1").await.unwrap(), ips(["::1"]));
        for host in ["", "a b", "a..b", "127.0.0.256", "bücher.test", &"x".repeat(64)] {
            assert_eq!(resolver.resolve(host).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
        assert!(server.queries.borrow().is_empty());
        resolver.resolve("old").await.unwrap_err();
    });
}

#[test]
fn changes_to_the_files_are_picked_up() {
    run(async {
        let server = NameServer::start(|query| match &*query.name {
            "db.new.test" => query.answer(&["127.0.0.9"]),
            _ => query.fail(RCODE::NameError),
        })
        .await;
        let (hosts, conf) = (file_with("127.0.0.7 web"), file_with("search old.test"));
        let resolver =
            asking(server.address).hosts_file(hosts.path()).resolv_conf(conf.path()).build();
        assert_eq!(resolver.resolve("web").await.unwrap(), ips(["127.0.0.7"]));
        resolver.resolve("db").await.unwrap_err();

        fs::write(&hosts, "127.0.0.88 web").unwrap();
        fs::write(&conf, "search new.test").unwrap();
        sleep(Duration::from_millis(1100)).await;
        assert_eq!(resolver.resolve("web").await.unwrap(), ips(["127.0.0.88"]));
        assert_eq!(resolver.resolve("db").await.unwrap(), ips(["127.0.0.9"]));
    });
}

#[test]
fn a_file_that_is_slow_to_read_does_not_block_the_worker() {
    run(async {
        let (server, folder) = (knowing_nothing().await, tempfile::tempdir().unwrap());
        let pipe = folder.path().join("hosts");
        let resolver = asking(server.address).hosts_file(&pipe).build();
        let missing = resolver.resolve("web").await.unwrap_err().to_string();
        assert!(missing.contains(pipe.to_str().unwrap()), "{missing}");

        rustix::fs::mkfifoat(rustix::fs::CWD, &pipe, rustix::fs::Mode::RWXU).unwrap();
        let lookup = corering::spawn(async move { resolver.resolve("web").await });
        sleep(Duration::from_millis(50)).await;
        assert!(!lookup.is_finished());
        fs::write(&pipe, "127.0.0.7 web").unwrap();
        assert_eq!(lookup.await.unwrap().unwrap(), ips(["127.0.0.7"]));
    });
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn an_entry_is_found_among_any_other_lines(
        noise in prop::collection::vec(any::<u8>(), 0..200),
        options in "((options|search|domain|nameserver|sortlist)( [a-z0-9:.%/-]{0,9}){0,3}\n){0,5}",
        gap in "[ \t]{1,3}",
        end in "(| #.*|\r)",
        ip: Ipv4Addr,
    ) {
        let entry = format!("\n{ip}{gap}other{gap}Web.test{end}\n");
        let hosts = file_with([&noise, entry.as_bytes(), &noise].concat());
        let conf = file_with([options.as_bytes(), &noise].concat());
        let found = run(async {
            let resolver = asking(knowing_nothing().await.address).hosts_file(hosts.path());
            resolver.resolv_conf(conf.path()).build().resolve("web.test").await.unwrap()
        });
        prop_assert_eq!(found, [IpAddr::from(ip)]);
    }
}

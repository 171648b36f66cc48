//! Connecting to names that have several addresses.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use corering::net::{TcpListener, TcpStream, dns};
use corering_tests::{PATIENCE, StalledListener, eventually, run};
use socket2::{Domain, Socket, Type};

use crate::asking;
use crate::name_server::NameServer;

async fn use_server(ipv6_delay: Duration, addresses: &'static [&str]) {
    let server = NameServer::with_ipv6_delay(ipv6_delay, |query| query.answer(addresses)).await;
    dns::set_resolver(asking(server.address).timeout(2 * PATIENCE).build());
}

/// Sockets on one port of both loopback addresses. They refuse connections until they listen.
fn both_families() -> (u16, Socket, Socket) {
    let bind = |address: SocketAddr| {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
        socket.bind(&address.into()).map(|()| socket)
    };
    loop {
        let ipv4 = bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let port = ipv4.local_addr().unwrap().as_socket().unwrap().port();
        match bind((Ipv6Addr::LOCALHOST, port).into()) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {}
            ipv6 => return (port, ipv4, ipv6.unwrap()),
        }
    }
}

/// Whether any IPv6 socket is in the state SYN_SENT towards `port`.
fn is_connecting_to(port: u16) -> bool {
    std::fs::read_to_string("/proc/net/tcp6").unwrap().contains(&format!(":{port:04X} 02 "))
}

#[test]
fn when_one_family_stalls_the_other_wins_and_the_loser_is_closed() {
    run(async {
        use_server(Duration::ZERO, &["127.0.0.1", "::1"]).await;
        dns::resolve("web.test").await.unwrap();
        let (port, ipv4, ipv6) = both_families();
        drop(ipv6);
        let _stalled = StalledListener::bind((Ipv6Addr::LOCALHOST, port).into());
        ipv4.listen(8).unwrap();

        let start = std::time::Instant::now();
        let stream = TcpStream::connect(("web.test", port)).await.unwrap();
        assert!(stream.peer_addr().unwrap().is_ipv4());
        assert!(start.elapsed() >= Duration::from_millis(250), "IPv6 has a head start");
        eventually("the loser is closed", || !is_connecting_to(port)).await;
    });
}

#[test]
fn an_answer_that_never_comes_does_not_hold_up_the_other_family() {
    run(async {
        use_server(2 * PATIENCE, &["127.0.0.1"]).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        TcpStream::connect(("web.test", listener.local_addr().unwrap().port())).await.unwrap();
    });
}

#[test]
fn an_answer_that_comes_late_joins_the_race() {
    run(async {
        use_server(Duration::from_millis(200), &["127.0.0.1", "::1"]).await;
        let (port, _ipv4, ipv6) = both_families();
        ipv6.listen(8).unwrap();
        assert!(
            TcpStream::connect(("web.test", port)).await.unwrap().peer_addr().unwrap().is_ipv6()
        );
    });
}

#[test]
fn localhost_reaches_either_family_and_a_refusal_keeps_its_code() {
    run(async {
        use_server(Duration::ZERO, &[]).await;
        let (port, ipv4, ipv6) = both_families();
        let error = TcpStream::connect(("localhost", port)).await.unwrap_err();
        assert_eq!(error.raw_os_error(), Some(111));
        for (socket, is_ipv6) in [(&ipv6, true), (&ipv4, false)] {
            socket.listen(8).unwrap();
            let stream = TcpStream::connect(("localhost", port)).await.unwrap();
            assert_eq!(stream.peer_addr().unwrap().is_ipv6(), is_ipv6);
        }
        let error = TcpStream::connect("none.test:80").await.unwrap_err();
        assert_eq!(error.to_string(), "cannot resolve \"none.test\": no such host");
    });
}

#[test]
fn the_connect_timeout_covers_the_lookup() {
    run(async {
        let silent = NameServer::start(|_| vec![]).await;
        dns::set_resolver(asking(silent.address).timeout(2 * PATIENCE).build());
        let connect = TcpStream::connect_timeout("web.test:80", Duration::from_millis(50));
        assert_eq!(connect.await.unwrap_err().raw_os_error(), Some(110));
    });
}

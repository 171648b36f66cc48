//! On io_uring, the clients leave all their I/O to the ring.

use corering::net::{TcpListener, TcpStream, UdpSocket, dns};
use corering_tests::{run, socket_calls};

use crate::asking;
use crate::name_server::NameServer;

/// Its peers run on the same worker, so that the whole process can be traced.
#[test]
fn tcp_udp_and_dns_clients_work_by_name() {
    run(async {
        let server = NameServer::start(|query| query.answer_only_over_tcp(&["127.0.0.1"])).await;
        dns::set_resolver(asking(server.address).build());
        let mut buffer = [0; 4];

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let mut client = TcpStream::connect(("tcp.test", port)).await.unwrap();
        let (mut peer, _) = listener.accept().await.unwrap();
        client.write_all(b"ping").await.unwrap();
        peer.read_exact(&mut buffer).await.unwrap();
        peer.write_all(&buffer).await.unwrap();
        assert_eq!(client.fill_buf().await.unwrap(), b"ping");
        let mut bulk = vec![7; 200_000];
        client.write_all(&bulk).await.unwrap();
        peer.read_exact(&mut bulk).await.unwrap();

        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket.send_to(b"pong", ("udp.test", socket.local_addr().unwrap().port())).await.unwrap();
        socket.recv(&mut buffer).await.unwrap();
        assert_eq!(&buffer, b"pong");
    });
}

#[test]
fn on_io_uring_strace_shows_no_epoll_receive_or_send() {
    let test = "system_calls::tcp_udp_and_dns_clients_work_by_name";
    assert_eq!(socket_calls(test, "uring"), [""; 0]);
    let on_epoll = socket_calls(test, "epoll").concat();
    assert!(["epoll_", "recvfrom", "sendmsg", "sendto"].iter().all(|call| on_epoll.contains(call)));
}

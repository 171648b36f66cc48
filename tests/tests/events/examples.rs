//! The examples `chat`, `gateway` and `tcp_proxy`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use corering_tests::{Process, blocking_client, example, numbered};
use socket2::{Domain, SockRef, Socket, Type};

use crate::{Client, Puppet};

fn start(name: &str, backend: Option<SocketAddr>) -> (Process, SocketAddr) {
    let backend = backend.map(|backend| format!("localhost:{}", backend.port()));
    let process = Process::start(example(name).arg("127.0.0.1:0").args(backend));
    let address = process.address();
    (process, address)
}

/// It holds a port, and refuses connections until it listens.
fn not_listening() -> (Socket, SocketAddr) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&"127.0.0.1:0".parse::<SocketAddr>().unwrap().into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn chat_relays_between_all_workers_and_works_with_nc() {
    let (_chat, address) = start("chat", None);
    let mut guests: Vec<Client> = Vec::new();
    for number in 1..=12 {
        let mut guest = Client::connect(address);
        assert_eq!(guest.next().unwrap(), format!("Welcome, guest{number}! Type /exit to leave."));
        for other in &mut guests {
            assert_eq!(other.next().unwrap(), format!("guest{number} has joined"));
        }
        guests.push(guest);
    }

    let mut nc = Command::new("nc");
    nc.args(["127.0.0.1", &address.port().to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut nc = nc.spawn().unwrap();
    nc.stdin.take().unwrap().write_all("héllo\x1b[2J\r\n/exit\nunheard\n".as_bytes()).unwrap();
    let output = String::from_utf8(nc.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(output, "Welcome, guest13! Type /exit to leave.\nGoodbye!\n");
    for guest in &mut guests {
        for expected in ["guest13 has joined", "guest13: héllo [2J", "guest13 has left"] {
            assert_eq!(guest.next().unwrap(), expected);
        }
    }
    guests.pop();
    assert!(guests.iter_mut().all(|guest| guest.next().unwrap() == "guest12 has left"));
}

#[test]
fn gateway_tells_a_reply_from_a_refusal_and_a_timeout() {
    let get = |address: SocketAddr, path: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "-s",
            "--noproxy",
            "*",
            "-w",
            "%{http_code}",
            &format!("http://{address}/{path}"),
        ]);
        String::from_utf8(curl.output().unwrap().stdout).unwrap()
    };
    let (socket, backend) = not_listening();
    let (_gateway, address) = start("gateway", Some(backend));
    assert_eq!(get(address, "hi"), "cannot connect: Connection refused (os error 111)\n502");
    socket.listen(8).unwrap();
    assert_eq!(get(address, "hi"), "timed out: Connection timed out (os error 110)\n504");
    assert!(get(address, "a%0Ab").ends_with("line break\n400"));

    let echo = Puppet::with_workers(1);
    let (_gateway, address) = start("gateway", Some(echo.server.local_addr()));
    // On a busy machine the echo may really take longer than 100 ms.
    corering_tests::wait_until("a reply comes", || get(address, "hi") == "hi\n200");
}

#[test]
fn tcp_proxy_passes_on_data_half_closes_and_resets() {
    let (socket, backend) = not_listening();
    let (_proxy, address) = start("tcp_proxy", Some(backend));
    let is_reset = |stream: &mut dyn Read| {
        stream.read(&mut [0]).unwrap_err().kind() == ErrorKind::ConnectionReset
    };
    match std::net::TcpStream::connect(address) {
        Ok(mut client) => assert!(is_reset(&mut client)),
        Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
    }

    socket.listen(8).unwrap();
    let (listener, data) = (TcpListener::from(socket), numbered(8 << 20));
    for client_ends_first in [true, false] {
        let mut ends = [blocking_client(address), listener.accept().unwrap().0];
        ends.rotate_left(usize::from(client_ends_first));
        for (mut sender, mut receiver) in [(&ends[1], &ends[0]), (&ends[0], &ends[1])] {
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    sender.write_all(&data).and_then(|()| sender.shutdown(Shutdown::Write))
                });
                let mut received = Vec::new();
                receiver.read_to_end(&mut received).unwrap();
                assert!(received == data);
            });
        }
    }

    let (mut client, mut served) = (blocking_client(address), listener.accept().unwrap().0);
    client.write_all(b"x").unwrap();
    served.read_exact(&mut [0]).unwrap();
    SockRef::from(&served).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    drop(served);
    assert!(is_reset(&mut client));
}

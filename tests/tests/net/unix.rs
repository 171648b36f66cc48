//! Unix stream sockets, their files, and servers on several addresses.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::net::{UnixDatagram, UnixListener as StdListener};
use std::path::Path;
use std::time::Duration;

use corering::net::{Stream, TcpStream, UdpSocket, UnixListener, UnixStream, copy};
use corering::time::sleep;
use corering::{Server, spawn};
use corering_tests::{numbered, run};
use futures_util::future::join;

async fn echo<Family>(mut stream: Stream<Family>) -> io::Result<()> {
    let (reader, writer) = stream.split();
    copy(reader, writer).await.map(drop)
}

async fn exchange<Family>(stream: Stream<Family>, request: &[u8]) -> Vec<u8> {
    let ((mut reader, writer), mut reply) = (stream.into_split(), Vec::new());
    let send = async move { writer.write_all(request).await.unwrap() };
    join(send, reader.read_to_end(&mut reply)).await.1.unwrap();
    reply
}

/// What binding gives, which must be the same for a listener and for a server.
fn bind(path: &Path) -> Result<(), ErrorKind> {
    let by_listener = run(async { UnixListener::bind(path).await.map(drop) });
    let by_server = Server::bind_unix(path).workers(1).start(async || Ok(echo)).map(drop);
    let [by_listener, by_server] = [by_listener, by_server].map(|outcome| {
        outcome.map_err(|error| {
            assert!(error.to_string().contains(path.to_str().unwrap()), "{error}");
            error.kind()
        })
    });
    assert_eq!(by_listener, by_server);
    by_server
}

#[test]
fn megabytes_go_both_ways_and_a_half_close_is_seen() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    run(async {
        assert_eq!(UnixStream::connect(&path).await.unwrap_err().kind(), ErrorKind::NotFound);
        let listener = UnixListener::bind(&path).await.unwrap();
        let server = spawn(async move { echo(listener.accept().await?).await });
        let request = numbered(8 << 20);
        assert!(exchange(UnixStream::connect(&path).await.unwrap(), &request).await == request);
        server.await.unwrap().unwrap();
    });
}

#[test]
fn a_stale_socket_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    drop(StdListener::bind(&path).unwrap());
    assert_eq!(bind(&path), Ok(()));
}

#[test]
fn a_live_socket_or_any_other_file_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let _live = (StdListener::bind(at("live")).unwrap(), UnixDatagram::bind(at("dgram")).unwrap());
    fs::write(at("file"), "precious").unwrap();
    fs::create_dir(at("folder")).unwrap();
    drop(StdListener::bind(at("stale")).unwrap());
    std::os::unix::fs::symlink(at("stale"), at("link")).unwrap();

    for name in ["live", "dgram"] {
        assert_eq!(bind(&at(name)), Err(ErrorKind::AddrInUse));
    }
    for name in ["file", "folder", "link"] {
        assert_eq!(bind(&at(name)), Err(ErrorKind::AlreadyExists));
    }
    assert_eq!(bind(&at("missing/socket")), Err(ErrorKind::NotFound));
    assert_eq!(bind(&at(&"long".repeat(30))), Err(ErrorKind::InvalidInput));
    assert_eq!(bind(Path::new("")), Err(ErrorKind::InvalidInput));
    assert_eq!(fs::read_to_string(at("file")).unwrap(), "precious");
    std::os::unix::net::UnixStream::connect(at("live")).unwrap();
}

#[test]
fn a_connect_waits_for_room_in_the_backlog() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = StdListener::bind(&path).unwrap();
    socket2::SockRef::from(&listener).listen(0).unwrap();
    run(async {
        let _first = UnixStream::connect(&path).await.unwrap();
        let second = spawn(UnixStream::connect(path.clone()));
        sleep(Duration::from_millis(20)).await;
        assert!(!second.is_finished());
        let listener = UnixListener::from_std(listener).unwrap();
        listener.accept().await.unwrap();
        second.await.unwrap().unwrap();
    });
}

#[test]
fn writing_to_a_peer_that_has_gone_fails_without_a_signal() {
    run(async {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        let ours = UnixStream::from_std(ours).unwrap();
        drop(theirs);
        ours.closed().await;
        ours.write_all(b"anyone?").await.unwrap();
        assert_eq!(ours.flush().await.unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn one_server_has_a_protocol_for_each_address() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (folder.path().join("first"), folder.path().join("second"));
    let server = Server::bind_unix(&first)
        .workers(2)
        .also_bind("localhost:0", async || {
            Ok(async |stream: TcpStream| stream.write_all(b"tcp").await)
        })
        .also_bind_udp("127.0.0.1:0", async || {
            Ok(async |socket: UdpSocket| {
                let from = socket.receive(&mut []).await?.from;
                socket.queue_to(b"udp", from).await
            })
        })
        .also_bind_unix(&second, async || {
            Ok(async |stream: UnixStream| stream.write_all(b"unix").await)
        })
        .start(async || Ok(echo))
        .unwrap();
    run(async {
        for _ in 0..200 {
            assert_eq!(
                exchange(UnixStream::connect(&first).await.unwrap(), b"echo").await,
                b"echo"
            );
        }
        assert_eq!(exchange(UnixStream::connect(&second).await.unwrap(), b"").await, b"unix");
        assert_eq!(
            exchange(TcpStream::connect(server.local_addr()).await.unwrap(), b"").await,
            b"tcp"
        );
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        socket.send_to(b"", server.addresses()[2].ip().unwrap()).await.unwrap();
        assert_eq!(socket.recv(&mut [0; 8]).await.unwrap(), 3);
    });
}

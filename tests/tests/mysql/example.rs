//! The `cached_pages` example, with curl as its client.

use std::net::SocketAddr;
use std::process::Command;

use corering_tests::{Process, RedisServer, example, run};
use rustix::process::Signal;

use crate::suite::{client, server, sql};

/// The body and then the status. With `body` it is a PUT.
fn curl(address: SocketAddr, page: u8, body: Option<&str>) -> String {
    let mut curl = Command::new("curl");
    curl.args([
        "-sS",
        "--noproxy",
        "*",
        "-w",
        " %{http_code}",
        &format!("http://{address}/pages/{page}"),
    ]);
    curl.args(body.into_iter().flat_map(|body| ["-X", "PUT", "-d", body]));
    String::from_utf8(curl.output().unwrap().stdout).unwrap()
}

fn start(mut command: Command, mysql_url: &str, redis: &RedisServer) -> (Process, SocketAddr) {
    command.arg("127.0.0.1:0").env("MYSQL_URL", mysql_url).env("REDIS_URL", redis.url());
    let process = Process::start(&mut command);
    let address = process.address();
    (process, address)
}

#[test]
fn pages_come_from_the_cache_until_they_change_or_it_fails() {
    let (server, mut redis) = (server(), RedisServer::start());
    let url = run(server.database("pages"));
    let (service, address) = start(example("cached_pages"), &url, &redis);
    assert!(curl(address, 1, None).ends_with(" 404"));
    for text in ["first", "it's 🦀"] {
        assert_eq!(curl(address, 1, Some(text)), " 204");
        assert_eq!(curl(address, 1, None), format!("{text} 200"));
    }
    run(sql(&client(&url, ""), "UPDATE pages SET body = 'behind its back'"));
    assert_eq!(curl(address, 1, None), "it's 🦀 200");
    redis.kill();
    assert_eq!(curl(address, 1, None), "behind its back 200");

    // `?` on either client's error: the caller learns nothing, and the log has the place and cause.
    assert_eq!(curl(address, 1, Some("text")), "internal server error\n 500");
    assert!(service.line("an HTTP request failed").contains("cached_pages.rs"));
    run(sql(&client(&url, ""), "DROP TABLE pages"));
    assert_eq!(curl(address, 1, None), "internal server error\n 500");
    assert!(service.line("an HTTP request failed").contains("doesn't exist"));
}

/// The calls of the service that wait for sockets or move their bytes.
fn socket_calls(backend: &str) -> Vec<String> {
    let (server, redis) = (server(), RedisServer::start());
    let url = run(server.database(&format!("traced_{backend}")));
    let trace = tempfile::NamedTempFile::new().unwrap();
    let mut strace = Command::new("strace");
    // With -D the service itself is the child, so it gets the signal.
    strace.args(["-D", "-f", "-yy", "-e", "trace=/^(epoll_|recv|send|read$|readv|write)", "-o"]);
    strace
        .arg(trace.path())
        .arg(example("cached_pages").get_program())
        .env("CORERING_BACKEND", backend);
    let (mut service, address) = start(strace, &url, &redis);
    assert_eq!(curl(address, 1, Some("text")), " 204");
    for _ in 0..2 {
        assert_eq!(curl(address, 1, None), "text 200");
    }
    service.signal(Signal::TERM);
    assert!(service.wait().success());
    let trace = std::fs::read_to_string(trace.path()).unwrap();
    let on_sockets = trace.lines().filter(|line| line.contains("epoll_") || line.contains("<TCP"));
    on_sockets.map(str::to_owned).collect()
}

#[test]
fn on_io_uring_neither_client_calls_epoll_receive_or_send() {
    assert_eq!(socket_calls("uring"), [""; 0]);
    let to_mysql = format!("->127.0.0.1:{}]", server().port);
    assert!(
        socket_calls("epoll").iter().any(|call| call.contains(&to_mysql)),
        "the trace is blind"
    );
}

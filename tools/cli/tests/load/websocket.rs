//! `corering load ws://` and `wss://`, against the WebSockets of `corering serve`.

use corering::http::websocket::connect;
use corering_tests::{Authority, Certificate, Process, run};

use crate::tool::Tool;

fn serve(tool: &Tool, options: &str) -> (Process, u16) {
    let line = format!("exec corering serve --listen 127.0.0.1:0 {options}");
    let server = Process::start(&mut tool.shell(&line));
    let port = server.address().port();
    (server, port)
}

#[test]
fn echoes_and_own_messages_are_checked_plainly_and_over_tls() {
    let (tool, authority) = (Tool::new(), Authority::generate());
    let Certificate { cert_file, key_file } = authority.localhost();
    let (_plain, port) = serve(&tool, "");
    let (_secure, tls_port) =
        serve(&tool, &format!("--tls-cert {cert_file:?} --tls-key {key_file:?}"));
    let url = format!("ws://127.0.0.1:{port}/ws");
    for (options, good) in [
        (format!("{url} --pipeline 8"), 40),
        (format!("{url} --size 70k --reconnect -H 'Sec-WebSocket-Protocol: a, b'"), 40),
        (format!("{url} --send 'get {{key}}' --expect-body 'get '"), 40),
        (format!("{url} --send 'get {{key}}' --expect-body put"), 0),
        (format!("wss://localhost:{tls_port}/ws --cacert {:?}", authority.ca_file), 40),
    ] {
        let (ran, run) = tool.load(&format!("-c2 -n40 -T20 {options}"));
        assert_eq!((run.outcomes()[0], run.outcomes().iter().sum()), (good, 40u64), "{ran:#?}");
    }
    tool.run(&format!("corering load -n1 {url}/missing")).says("404");
    tool.run(&format!("corering load -n1 {url} --size 17M")).says("close code 1009");
    tool.run(&format!("corering load -n1 {url} --send a --until b")).exits(2).says("one message");
    tool.run(&format!("corering load -n1 {url} --body a")).exits(2).says("--body");
}

#[test]
fn the_room_passes_a_message_to_the_other_members() {
    let (_server, port) = serve(&Tool::new(), "");
    run(async {
        let url = format!("ws://127.0.0.1:{port}/ws/room");
        let (mut first, mut second) = (connect(&url).await.unwrap(), connect(&url).await.unwrap());
        second.send("hello").await.unwrap();
        assert_eq!(first.recv().await.unwrap().unwrap().text(), Some("hello"));
        first.send("welcome").await.unwrap();
        assert_eq!(second.recv().await.unwrap().unwrap().text(), Some("welcome"));
    });
}

//! The examples as processes, with curl as their client.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use corering_tests::{Process, example, numbered, wait_until};
use rustix::process::Signal;

use crate::client::{Client, get, head};

/// The body and then the status.
fn curl(address: SocketAddr, path: &str, options: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.args(["-sS", "--noproxy", "*", "--max-time", "60", "-w", " %{http_code}"]).args(options);
    String::from_utf8(curl.arg(format!("http://{address}{path}")).output().unwrap().stdout).unwrap()
}

#[test]
fn json_api_keeps_notes_for_those_with_the_token() {
    let mut server = Process::start(example("json_api").arg("127.0.0.1:0").env("API_TOKEN", "t0"));
    let address = server.address();
    let api = |path: &str, options: &[&str]| {
        let login = ["-H", "authorization: Bearer t0", "-H", "content-type: application/json"];
        curl(address, &format!("/api/notes{path}"), &[&login, options].concat())
    };
    assert_eq!(curl(address, "/health", &[]), "ok\n 200");
    for token in ["", "Bearer t1", "Bearer t", "Bearer t00"] {
        assert!(
            curl(address, "/api/notes", &["-H", &format!("authorization: {token}")])
                .ends_with("401")
        );
    }
    let milk = r#"{"id":1,"title":"Milk","done":false}"#;
    assert_eq!(api("", &["-d", r#"{"title":"Milk"}"#]), format!("{milk} 201"));
    assert!(api("", &["-d", r#"{"title":7}"#]).contains("title: invalid type"));
    let long = "Eggs ".repeat(300);
    assert!(api("", &["-d", &format!(r#"{{"title":"{long}"}}"#)]).ends_with("201"));
    assert_eq!(api("?contains=Mi", &[]), format!("[{milk}] 200"));
    let packed = api("/2", &["--compressed", "--include"]);
    assert!(packed.contains("content-encoding: gzip") && packed.contains(&long), "{packed}");
    assert_eq!(api("/1", &["-X", "DELETE"]), " 204");
    assert_eq!(api("/1", &[]), "no such note\n 404");

    server.signal(Signal::TERM);
    assert!(server.wait().success());
    server.line("method=GET path=\"/api/notes/1\" status=404");
}

#[test]
fn upload_saves_whole_files_in_constant_memory() {
    let (source, target) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (small, large) = (source.path().join("small"), source.path().join("large"));
    fs::write(&small, numbered(100_000)).unwrap();
    fs::File::create(&large).unwrap().set_len(100 << 20).unwrap();
    let server = Process::start(example("upload").arg(target.path()).arg("127.0.0.1:0"));
    let address = server.address();

    let small = ["-F", "note=hi", "-F", &format!("file=@{};filename=../zoë.bin", small.display())];
    assert_eq!(curl(address, "/", &small), "saved zoë.bin: 100000 bytes\n 200");
    assert!(fs::read(target.path().join("zoë.bin")).unwrap() == numbered(100_000));
    assert_eq!(curl(address, "/", &small), "a file of that name exists\n 409");

    let large = ["-F", &format!("file=@{}", large.display())];
    assert_eq!(curl(address, "/", &large), "saved large: 104857600 bytes\n 200");
    let peak_kib: usize =
        server.of_threads("status", "VmHWM:")[0].replace(" kB", "").parse().unwrap();
    let workers = server.of_threads("comm", "corering-").len();
    assert!(peak_kib < (40 + workers) * 1024, "{peak_kib} KiB");

    let mut client = Client::connect(address);
    let fields = ["Content-Type: multipart/form-data; boundary=b", "Content-Length: 1000"];
    client.send(head("POST /", &fields));
    client.send("--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"half\"\r\n\r\nabc");
    wait_until("the file is begun", || target.path().join("half").exists());
    assert_eq!(client.half_close().reply().status, 400);
    assert!(!target.path().join("half").exists());
}

#[test]
fn server_sent_events_reach_every_reader_and_resume() {
    let mut server = Process::start(example("server_sent_events").arg("127.0.0.1:0"));
    let address = server.address();
    let mut readers = [(); 8].map(|()| Client::connect(address));
    for reader in &mut readers {
        assert_eq!(reader.send(get("/notices")).head().status, 200);
    }
    assert_eq!(curl(address, "/notices", &["--data-binary", "two\nlines"]), " 204");
    let mut event = |reader: &mut Client| {
        std::iter::repeat_with(|| reader.chunk()).find(|chunk| chunk != b":\n\n").unwrap()
    };
    assert_eq!(readers.each_mut().map(&mut event), [b"data: two\ndata: lines\n\n"; 8]);
    let resumed = curl(address, "/count/3", &["-H", "Last-Event-ID: 2"]);
    assert_eq!(resumed, "data: 3 of 3\nevent: count\nid: 3\n\n 200");

    server.signal(Signal::TERM);
    assert_eq!(readers.each_mut().map(&mut event), [b""; 8]);
    assert!(server.wait().success());
}

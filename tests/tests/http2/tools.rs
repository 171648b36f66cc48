//! curl and nghttp against the server, by prior knowledge and by ALPN.

use std::process::Command;
use std::sync::Arc;

use corering::Server;
use corering::server::Running;
use corering_tests::{Authority, numbered};

use crate::peer::{Site, routes};

#[track_caller]
pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[track_caller]
pub(crate) fn curl(arguments: &[&str]) -> String {
    output(Command::new("curl").args(["-qsS", "--noproxy", "*", "-m", "100"]).args(arguments))
}

/// A server under TLS that offers `alpn`, or else what it has, and its URL.
pub(crate) fn secure_site(authority: &Authority, alpn: &[&str]) -> (Running, String) {
    let acceptor = corering::net::tls::Acceptor::builder(authority.localhost().identity());
    let acceptor = acceptor.alpn(alpn).build().unwrap();
    let setup = async move || Ok(routes(Arc::default()).tls(&acceptor));
    let running = Server::bind("127.0.0.1:0").workers(1).start(setup).unwrap();
    let url = format!("https://localhost:{}", running.local_addr().port());
    (running, url)
}

#[test]
fn curl_and_nghttp_choose_their_version_by_alpn() {
    let authority = Authority::generate();
    let ((_server, url), roots) =
        (secure_site(&authority, &[]), authority.ca_file.to_str().unwrap());
    let about = format!("{url}/about");
    assert!(curl(&["--cacert", roots, &about]).starts_with("HTTP/2.0 https /about localhost:"));
    assert!(curl(&["--cacert", roots, "--http1.1", &about]).starts_with("HTTP/1.1 https"));
    assert!(output(Command::new("nghttp").args(["-y", &about])).starts_with("HTTP/2.0 https"));
}

#[test]
fn an_upload_that_expects_continue_gets_it_only_if_it_is_read() {
    let (site, folder) = (Site::new(), tempfile::tempdir().unwrap());
    let file = folder.path().join("body");
    std::fs::write(&file, numbered(100)).unwrap();
    let frames = |path| {
        let mut nghttp = Command::new("nghttp");
        output(nghttp.args(["-vn", "--expect-continue", &site.url(path), "-d"]).arg(&file))
    };
    let (read, ignored) = (frames("/echo"), frames("/ignore"));
    assert!(read.contains(":status: 100") && read.contains(":status: 200"), "{read}");
    assert!(!ignored.contains(":status: 100") && ignored.contains(":status: 200"), "{ignored}");
}

//! OpenSSL at the other end.

use std::io::Write;
use std::process::{Command, Stdio};

use corering::Server;
use corering::net::TcpStream;
use corering_tests::{Authority, numbered};

#[test]
fn openssl_verifies_our_server_and_sees_a_clean_end() {
    let authority = Authority::generate();
    let acceptor = authority.acceptor();
    let server = Server::bind("127.0.0.1:0").workers(1).start(async move || {
        let acceptor = acceptor.clone();
        Ok(async move |stream: TcpStream| {
            let mut stream = acceptor.accept(stream).await?;
            stream.read_exact(&mut [0; 3]).await?;
            stream.write_all(&numbered(1 << 20)).await
        })
    });
    let server = server.unwrap();
    for version in ["-tls1_2", "-tls1_3"] {
        let mut client = Command::new("openssl")
            .args(["s_client", "-quiet", "-verify_return_error", "-verify_ip", "127.0.0.1"])
            .args([version, "-connect", &server.local_addr().to_string(), "-CAfile"])
            .arg(&authority.ca_file)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        client.stdin.take().unwrap().write_all(b"go\n").unwrap();
        let output = client.wait_with_output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !log.contains("error"), "{version}: {log}");
        assert!(output.stdout == numbered(1 << 20));
    }
}

//! The resolver and the `resolve` example against a real name server.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};
use std::process::Command;

use corering::net::{TcpListener, TcpStream, dns};
use corering_tests::{Process, example, run};

use crate::{asking, file_with, ips};

/// It has no server of its own to ask, and reads none of this machine's files.
const OPTIONS: &str = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-facility=- \
    --bind-interfaces --listen-address=127.0.0.1 --local=/test/ --local-ttl=60 \
    --host-record=web.test,127.0.0.1,::1 --host-record=six.test,::1 \
    --cname=www.test,web.test --cname=shop.test,www.test";

fn start() -> (Process, SocketAddr) {
    loop {
        let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("/usr/sbin/dnsmasq");
        command.args(OPTIONS.split(' ')).arg(format!("--port={}", address.port()));
        command.args((1..=200).map(|last| format!("--host-record=many.test,127.0.1.{last}")));
        let process = Process::start(&mut command);
        let first = process.line("dnsmasq");
        if !first.contains("Address already in use") {
            assert!(first.contains("started"), "{first}");
            return (process, address);
        }
    }
}

#[test]
fn dnsmasq_gives_both_families_aliases_and_long_answers() {
    let (_dnsmasq, address) = start();
    run(async {
        dns::set_resolver(asking(address).build());
        for host in ["web.test", "www.test", "shop.test"] {
            assert_eq!(dns::resolve(host).await.unwrap(), ips(["127.0.0.1", "::1"]));
        }
        assert_eq!(dns::resolve("six.test").await.unwrap(), ips(["::1"]));
        assert_eq!(dns::resolve("many.test").await.unwrap().len(), 200);
        assert_eq!(dns::resolve("none.test.").await.unwrap_err().kind(), ErrorKind::NotFound);
        assert!(dns::resolve("a.invalid.").await.unwrap_err().to_string().contains("Refused"));

        let listener = TcpListener::bind("web.test:0").await.unwrap();
        let bound = listener.local_addr().unwrap();
        let stream = TcpStream::connect(format!("shop.test:{}", bound.port())).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), bound);
    });
}

/// Runs the example with namespaces of its own, where dnsmasq has port 53 and /etc has our files.
#[test]
fn the_example_follows_the_files_in_etc_with_either_resolver() {
    let (hosts, nsswitch) = (file_with("127.0.0.9 printer\n"), file_with("hosts: files dns\n"));
    let conf = file_with("nameserver 127.0.0.2\nnameserver 127.0.0.1\nsearch test\n");
    let script = r#"set -e
        ip link set lo up
        mount --bind "$1" /etc/hosts
        mount --bind "$2" /etc/resolv.conf
        mount --bind "$3" /etc/nsswitch.conf
        /usr/sbin/dnsmasq $4 2>/dev/null &
        until ss -Hlun | grep -q :53; do kill -0 $!; sleep 0.01; done
        "$0" www printer none.test. || echo failed
        "$0" --system www printer"#;
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--mount", "--pid", "--fork", "sh", "-c", script])
        .arg(example("resolve").get_program())
        .args([hosts.path(), conf.path(), nsswitch.path()])
        .arg(OPTIONS)
        .output()
        .unwrap();
    let found = "www: 127.0.0.1 ::1\nprinter: 127.0.0.9\n";
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        format!("{found}failed\n{found}"),
        "{stderr}"
    );
    assert_eq!(stderr, "cannot resolve \"none.test.\": no such host\n");
}

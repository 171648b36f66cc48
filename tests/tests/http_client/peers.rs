//! Other people's servers, each in a folder of its own.

use std::fs;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use corering_tests::{Authority, Process, wait_until};
use tempfile::TempDir;

/// A free port below the ephemeral ones, so that no connection takes it meanwhile.
fn free_address() -> SocketAddr {
    let candidates =
        std::iter::repeat_with(|| ([127, 0, 0, 1], fastrand::u16(20_000..32_000)).into());
    candidates.take(100).find(|address| TcpListener::bind(address).is_ok()).expect("a free port")
}

/// Serves and stores the files of `folder`, with and without TLS.
pub(crate) struct Nginx {
    _process: Process,
    pub(crate) urls: [String; 2],
    pub(crate) authority: Authority,
    pub(crate) folder: TempDir,
}

impl Nginx {
    pub(crate) fn start() -> Self {
        let (folder, authority) = (TempDir::new().unwrap(), Authority::generate());
        let (plain, secure, certificate) = (free_address(), free_address(), authority.localhost());
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ {temporary} access_log off; keepalive_requests 20;
                 server {{ listen {plain}; listen {secure} ssl;
                     ssl_certificate {:?}; ssl_certificate_key {:?};
                     root .; dav_methods PUT DELETE; client_max_body_size 8m;
                     gzip on; gzip_types *; add_header x-connection $connection always;
                     location /moved {{ return 302 /hello; }}
                     location /hello {{ return 200 hello; }} }} }}",
            certificate.cert_file, certificate.key_file
        );
        fs::write(folder.path().join("nginx.conf"), settings).unwrap();
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let process = Process::start(&mut command);
        // It writes this once it holds its ports.
        wait_until("nginx listens", || folder.path().join("nginx.pid").exists());
        let urls = [format!("http://{plain}"), format!("https://localhost:{}", secure.port())];
        Self { _process: process, urls, authority, folder }
    }
}

/// A forward proxy that asks for the user `me` and the password `s3cret`.
pub(crate) struct Tinyproxy {
    process: Process,
    pub(crate) address: SocketAddr,
    _folder: TempDir,
}

impl Tinyproxy {
    pub(crate) fn start() -> Self {
        let (folder, address) = (TempDir::new().unwrap(), free_address());
        let path = folder.path().join("tinyproxy.conf");
        let port = address.port();
        let settings = format!("Listen 127.0.0.1\nPort {port}\nTimeout 60\nBasicAuth me s3cret\n");
        fs::write(&path, settings).unwrap();
        let process = Process::start(Command::new("tinyproxy").arg("-d").arg("-c").arg(path));
        process.line("Accepting connections");
        wait_until("tinyproxy listens", || TcpStream::connect(address).is_ok());
        Self { process, address, _folder: folder }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://me:s3cret@{}", self.address)
    }

    /// The first line of the next request in its log.
    pub(crate) fn next_request(&self) -> String {
        let line = self.process.line("Request (file descriptor");
        line.split_once("): ").unwrap().1.trim().to_owned()
    }
}

//! Static files and HTTPS, through curl, wrk, OpenSSL and Chromium.

use std::fs;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::process::Command;

use corering_tests::{Authority, Certificate, Process, blocking_client, numbered, wait_until};
use tempfile::TempDir;

use crate::CORERING;
use crate::http::{curl, output};

const PAGE: &str =
    r#"<link rel="stylesheet" href="a.css"><script type="module" src="a.mjs"></script><p>Zoë</p>"#;
/// A browser takes a module and a style sheet only with the right content types.
const SCRIPT: &str = r#"
const part = new XMLHttpRequest();
part.open("GET", "a.css", false);
part.setRequestHeader("Range", "bytes=4-8");
part.send();
const p = document.querySelector("p");
p.append(` ${getComputedStyle(p).color} ${part.status} ${part.responseText} ${location.protocol}`);
"#;

fn serve() -> Command {
    let mut command = Command::new(CORERING);
    command.args(["serve", "--listen", "127.0.0.1:0", "--workers", "2"]);
    command
}

struct Site {
    server: Process,
    address: SocketAddr,
    url: String,
    folder: TempDir,
    authority: Authority,
    certificate: Certificate,
}

impl Site {
    fn start(scheme: &str) -> Self {
        let (folder, authority) = (TempDir::new().unwrap(), Authority::generate());
        let (certificate, mut command) = (authority.localhost(), serve());
        fs::create_dir(folder.path().join("app")).unwrap();
        for (name, text) in [("index.html", PAGE), ("a.mjs", SCRIPT), ("a.css", "p { color: red }")]
        {
            fs::write(folder.path().join("app").join(name), text).unwrap();
        }
        if scheme == "https" {
            command.arg("--tls-cert").arg(&certificate.cert_file);
            command.arg("--tls-key").arg(&certificate.key_file);
        }
        let server = Process::start(command.arg("--static").arg(folder.path()));
        let address = server.address();
        let url = format!("{scheme}://{address}");
        Self { server, address, url, folder, authority, certificate }
    }

    fn curl(&self, path: &str, options: &[&str]) -> String {
        let (ca, url) = (self.authority.ca_file.to_str().unwrap(), format!("{}{path}", self.url));
        curl(&[options, &["--cacert", ca, &url]].concat())
    }
}

#[test]
fn curl_follows_revalidates_and_resumes() {
    for site in ["http", "https"].map(Site::start) {
        assert_eq!(site.curl("/app", &["-L"]), PAGE);
        assert_eq!(site.curl("/app/", &["--http1.0", "--tls-max", "1.2"]), PAGE);
        assert_eq!(site.curl("/plaintext", &["-w", "%{http_code}"]), "not found\n404");
        let at = |name| site.folder.path().join(name).to_str().unwrap().to_owned();
        site.curl("/app/", &["--etag-save", &at("tag")]);
        assert_eq!(
            site.curl("/app/", &["--etag-compare", &at("tag"), "-w", "%{http_code}"]),
            "304"
        );

        let contents = numbered(3_000_000);
        fs::write(at("large"), &contents).unwrap();
        fs::write(at("copy"), &contents[..1234]).unwrap();
        assert_eq!(
            site.curl("/large", &["-C", "-", "-o", &at("copy"), "-w", "%{http_code}"]),
            "206"
        );
        assert!(fs::read(at("copy")).unwrap() == contents);
    }
}

#[test]
fn wrk_meets_no_error_over_https() {
    let site = Site::start("https");
    let report = output(
        Command::new("wrk").args(["-t1", "-c4", "-d2", "--timeout", "60"]).arg(site.url + "/app/"),
    );
    assert!(report.contains("requests in") && !report.contains(" 0 requests"), "{report}");
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
}

#[test]
fn chromium_runs_a_page_over_https() {
    let site = Site::start("https");
    // It trusts this one key, and can look up no name.
    let script = r#"key=$(openssl pkey -in "$1" -pubout -outform der | openssl sha256 -binary | base64)
        HOME=$PWD exec timeout 120 chromium --headless --no-sandbox --disable-gpu --no-proxy-server \
        --disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' \
        --user-data-dir=.profile --ignore-certificate-errors-spki-list="$key" --dump-dom "$2/app""#;
    let mut command = Command::new("sh");
    command.args(["-c", script, "sh"]).arg(&site.certificate.key_file).arg(&site.url);
    let page = output(command.current_dir(site.folder.path()));
    assert!(page.contains("<p>Zoë rgb(255, 0, 0) 206 color https:</p>"), "{page}");
}

#[test]
fn a_renewed_certificate_is_served_without_a_restart() {
    let site = Site::start("https");
    let renewed = site.authority.issue(&["renewed.test"]);
    fs::copy(renewed.cert_file, &site.certificate.cert_file).unwrap();
    fs::copy(renewed.key_file, &site.certificate.key_file).unwrap();
    let address = site.address.to_string();
    wait_until("OpenSSL sees the new name", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        output(Command::new("openssl").args(["s_client", "-connect", &address]))
            .contains("renewed.test")
    });
}

#[test]
fn a_large_download_takes_constant_memory() {
    let site = Site::start("http");
    fs::File::create(site.folder.path().join("huge")).unwrap().set_len(1 << 32).unwrap();
    let (mut client, before) = (blocking_client(site.address), site.server.resident_bytes());
    client.write_all(b"GET /huge HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(io::copy(&mut (&client).take(200 << 20), &mut io::sink()).unwrap(), 200 << 20);
    assert!(site.server.resident_bytes() < before + (16 << 20));
}

#[test]
fn a_wrong_folder_file_or_key_is_named_at_start_up() {
    let authority = Authority::generate();
    let (one, other) = (authority.localhost(), authority.localhost());
    let [cert, key, other_key] =
        [&one.cert_file, &one.key_file, &other.key_file].map(|path| path.to_str().unwrap());
    for (arguments, named, cause) in [
        (&["--static", "missing"][..], "missing", "No such file"),
        (&["--static", cert], cert, "Not a directory"),
        (&["--static", ".", "--protocol", "tcp"], "--static", "--protocol http"),
        (&["--tls-cert", cert], "--tls-key", "required"),
        (&["--tls-cert", "missing", "--tls-key", key], "missing", "No such file"),
        (&["--tls-cert", key, "--tls-key", cert], key, "no certificate"),
        (&["--tls-cert", cert, "--tls-key", other_key], other_key, "does not belong"),
    ] {
        let ran = serve().args(arguments).output().unwrap();
        let message = String::from_utf8(ran.stderr).unwrap();
        assert!(
            !ran.status.success() && message.contains(named) && message.contains(cause),
            "{message}"
        );
    }
}

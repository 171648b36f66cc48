//! The `axum_app` and `postgres` examples, as processes.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use corering_tests::{Process, example};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::tools::{curl, output};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65_534;

#[test]
fn the_axum_application_keeps_notes_over_both_versions() {
    let server = Process::start(example("axum_app").arg("127.0.0.1:0"));
    let url = format!("http://{}/notes", server.address());
    for (id, version) in ["--http1.1", "--http2-prior-knowledge"].into_iter().enumerate() {
        let ask = |more: &[&str]| curl(&[&[version, "-w", " %{http_code}"], more].concat());
        assert_eq!(ask(&["--json", r#"{"text":"milk"}"#, &url]), format!("{id} 201"));
        assert_eq!(ask(&[&format!("{url}/{id}")]), r#"{"text":"milk"} 200"#);
        assert_eq!(ask(&[&format!("{url}/7")]), " 404");
        assert!(ask(&["--json", "{}", &url]).ends_with(" 422"));
    }
}

/// A private PostgreSQL on loopback, which asks for a password and ends when dropped.
struct Postgres {
    process: Process,
    url: String,
    _folder: TempDir,
}

impl Postgres {
    fn start() -> Self {
        let versions =
            fs::read_dir("/usr/lib/postgresql").expect("Debian's postgresql is installed");
        let programs = versions.map(|version| version.unwrap().path().join("bin"));
        let programs = programs.filter(|folder| folder.join("initdb").exists()).max().unwrap();
        let (folder, is_root) = (TempDir::new().unwrap(), geteuid().is_root());
        fs::write(folder.path().join("password"), "secret").unwrap();
        if is_root {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
            chown(folder.path().join("password"), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |program, arguments: &str| {
            let mut command = Command::new(programs.join(program));
            command.current_dir(folder.path()).env("LC_ALL", "C").args(arguments.split(' '));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        output(&mut command(
            "initdb",
            "-D data -U shop -E UTF8 -A scram-sha-256 --pwfile=password --no-sync",
        ));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let arguments = format!("-D data -F -h 127.0.0.1 -p {port} --unix_socket_directories=");
        let process = Process::start(&mut command("postgres", &arguments));
        process.line("ready to accept connections");
        Self {
            process,
            url: format!("postgres://shop:secret@127.0.0.1:{port}/postgres"),
            _folder: folder,
        }
    }
}

impl Drop for Postgres {
    /// A kill would leave its children and its shared memory behind.
    fn drop(&mut self) {
        self.process.signal(Signal::QUIT);
        self.process.wait();
    }
}

#[test]
fn tokio_postgres_counts_visits_over_our_stream() {
    let postgres = Postgres::start();
    let server = Process::start(example("postgres").args([&postgres.url, "127.0.0.1:0"]));
    let url = format!("http://{}/visits", server.address());
    curl(&["--parallel", "--parallel-immediate", &format!("{url}/home?[1-10]")]);
    assert_eq!(curl(&[&format!("{url}/home")]), "11 visits\n");
    assert_eq!(curl(&[&format!("{url}/it's%20Zo%C3%AB")]), "1 visits\n");

    let mut refused = Process::start(
        example("postgres").args([&postgres.url.replace("secret", "no"), "127.0.0.1:0"]),
    );
    refused.line("password authentication failed");
    assert!(!refused.wait().success());
}

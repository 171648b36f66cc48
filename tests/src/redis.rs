//! A private redis-server.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use crate::Process;

/// A redis-server on loopback and on a Unix socket, which saves nothing and ends when dropped.
#[derive(Debug)]
pub struct RedisServer {
    /// Where it listens.
    pub address: SocketAddr,
    /// Its Unix socket.
    pub socket: PathBuf,
    process: Option<Process>,
    arguments: Vec<String>,
    folder: TempDir,
}

impl RedisServer {
    /// Starts one with the default settings.
    pub fn start() -> RedisServer {
        RedisServer::start_with(&[])
    }

    /// Starts one with further arguments, in which `{port}` stands for its port.
    pub fn start_with(arguments: &[&str]) -> RedisServer {
        let folder = TempDir::new().expect("a temporary folder");
        let mut server = RedisServer {
            address: ([127, 0, 0, 1], 0).into(),
            socket: folder.path().join("redis.sock"),
            process: None,
            arguments: arguments.iter().map(|&argument| argument.to_owned()).collect(),
            folder,
        };
        for _ in 0..20 {
            // Below the ephemeral ports, so that no connection takes it during a restart.
            server.address.set_port(fastrand::u16(20_000..32_000));
            if TcpListener::bind(server.address).is_ok() && server.launch() {
                return server;
            }
        }
        panic!("redis-server found no free port");
    }

    fn launch(&mut self) -> bool {
        let port = self.address.port().to_string();
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port, "--save", ""]);
        command.arg("--dir").arg(self.folder.path()).arg("--unixsocket").arg(&self.socket);
        command.args(self.arguments.iter().map(|argument| argument.replace("{port}", &port)));
        let process = self.process.insert(Process::start(&mut command));
        loop {
            match process.line("") {
                line if line.to_lowercase().contains("ready to accept") => return true,
                line if line.contains("Address already in use") => return false,
                line => assert!(!line.contains("FATAL"), "{line} {}", process.line(">>>")),
            }
        }
    }

    /// `redis://` and its address.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address)
    }

    /// Kills it, with all its data.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Starts it afresh on the same port.
    pub fn restart(&mut self) {
        self.kill();
        assert!(self.launch(), "the port was taken meanwhile");
    }

    /// Sends it a signal: `STOP` freezes it, and `CONT` lets it go on.
    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("a running server").signal(signal);
    }
}

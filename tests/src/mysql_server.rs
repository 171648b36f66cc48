//! Private MariaDB and MySQL servers, on loopback and in temporary folders.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use corering::mysql::Client;

use crate::{Authority, wait_until};

/// Runs a server until its standard input ends, which happens however the tests end. It then
/// removes the folder, unless it has read "keep".
const KEEPER: &str = r#"folder=$1; shift
"$@" </dev/null & trap '' INT TERM; read -r wish; kill -9 $!; wait
[ "$wish" = keep ] || rm -rf "$folder""#;

const ACCOUNT: &str = "CREATE USER IF NOT EXISTS app@'127.0.0.1' IDENTIFIED BY 'p@ss/w:rd';
GRANT ALL ON *.* TO app@'127.0.0.1' WITH GRANT OPTION;
";

/// Whose server it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// Debian's MariaDB.
    MariaDb,
    /// The `mysqld` that `ORACLE_MYSQLD` names.
    Oracle,
}

/// A running server. It offers TLS, and its other network settings and limits are the defaults,
/// apart from a `max_allowed_packet` of 64 MiB.
#[derive(Debug)]
pub struct MySqlServer {
    /// On 127.0.0.1.
    pub port: u16,
    /// Holds `ca.pem`, `cert.pem` and `key.pem` (for 127.0.0.1 only), and `socket`.
    pub folder: PathBuf,
    flavor: Flavor,
    settings: Vec<String>,
    keeper: Option<Child>,
}

impl MySqlServer {
    /// The server that the tests of this process share. They leave its global settings alone.
    pub fn shared(flavor: Flavor) -> &'static MySqlServer {
        static SERVERS: [OnceLock<MySqlServer>; 2] = [const { OnceLock::new() }; 2];
        SERVERS[flavor as usize].get_or_init(|| MySqlServer::start(flavor, &[]))
    }

    /// Starts a server with further command-line `settings`.
    pub fn start(flavor: Flavor, settings: &[&str]) -> MySqlServer {
        let authority = Authority::generate();
        let certificate = authority.issue(&["127.0.0.1"]);
        let folder = tempfile::tempdir().expect("a temporary folder");
        let files = [&authority.ca_file, &certificate.cert_file, &certificate.key_file];
        for file in files {
            fs::copy(file, folder.path().join(file.file_name().expect("a name"))).expect("copy");
        }
        fs::write(folder.path().join("account.sql"), ACCOUNT).expect("write the account");
        let settings = settings.iter().map(|&setting| setting.to_owned()).collect();
        let mut server =
            MySqlServer { port: 0, folder: folder.path().into(), flavor, settings, keeper: None };
        server.create_data();
        let _removed_by_the_keeper = folder.keep();
        // Another process may take the port between its release and the server's bind.
        for _ in 0..5 {
            let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
            server.port = listener.local_addr().expect("its address").port();
            drop(listener);
            if server.launch() {
                return server;
            }
        }
        panic!("the server does not start: {}", server.log());
    }

    /// The URL of a user who may do anything.
    pub fn url(&self, database: &str) -> String {
        format!("mysql://app:p%40ss%2Fw%3Ard@127.0.0.1:{}/{database}", self.port)
    }

    /// Creates a database, and returns its URL. Dropping the future may leave it uncreated.
    pub async fn database(&self, name: &str) -> String {
        let client = Client::new(&self.url("")).expect("a valid URL");
        let create = format!("CREATE DATABASE {name} CHARACTER SET utf8mb4");
        client.text(&create).execute().await.expect("create the database");
        self.url(name)
    }

    /// Kills it, and keeps its data.
    pub fn kill(&mut self) {
        if let Some(mut keeper) = self.keeper.take() {
            let _ = writeln!(keeper.stdin.take().expect("a pipe"), "keep");
            keeper.wait().expect("wait for the server's end");
        }
    }

    /// Starts it again after [`kill`](MySqlServer::kill), on the same port.
    pub fn revive(&mut self) {
        wait_until("the server has its port again", || self.launch());
    }

    fn program(&self) -> PathBuf {
        match self.flavor {
            Flavor::MariaDb => "/usr/sbin/mariadbd".into(),
            Flavor::Oracle => std::env::var_os("ORACLE_MYSQLD")
                .expect("ORACLE_MYSQLD names Oracle's mysqld; tools/check --oracle-mysql sets it")
                .into(),
        }
    }

    fn storage_settings(&self) -> Vec<String> {
        let small: &[&str] = match self.flavor {
            Flavor::MariaDb => &["--innodb-log-file-size=8M", "--debug-no-sync"],
            Flavor::Oracle => &["--innodb-redo-log-capacity=16M", "--skip-log-bin", "--mysqlx=off"],
        };
        let folder = self.folder.display();
        let first = [
            "--no-defaults".into(),
            format!("--datadir={folder}/data"),
            format!("--tmpdir={folder}"),
        ];
        let root = rustix::process::geteuid().is_root().then_some(&"--user=root");
        let rest =
            ["--skip-name-resolve", "--innodb-flush-method=nosync", "--innodb-use-native-aio=0"];
        first
            .into_iter()
            .chain(rest.iter().chain(small).chain(root).map(|&setting| setting.into()))
            .collect()
    }

    fn create_data(&self) {
        let (program, settings): (_, &[&str]) = match self.flavor {
            Flavor::MariaDb => (
                "mariadb-install-db".into(),
                &["--auth-root-authentication-method=normal", "--skip-test-db", "--force"],
            ),
            Flavor::Oracle => (self.program(), &["--initialize-insecure"]),
        };
        let output = Command::new(&program).args(self.storage_settings()).args(settings).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Returns whether it is ready.
    fn launch(&mut self) -> bool {
        let file = |(setting, name)| format!("--{setting}={}", self.folder.join(name).display());
        let files = [
            ("socket", "socket"),
            ("pid-file", "pid"),
            ("init-file", "account.sql"),
            ("ssl-ca", "ca.pem"),
            ("ssl-cert", "cert.pem"),
            ("ssl-key", "key.pem"),
        ];
        let keeper = Command::new("sh")
            .args(["-c", KEEPER, "keeper"])
            .args([&self.folder, &self.program()])
            .args(self.storage_settings())
            .args(files.map(file))
            .args(["--bind-address=127.0.0.1", &format!("--port={}", self.port)])
            .args(["--max-allowed-packet=64M", "--performance-schema=off"])
            .args(&self.settings)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::create(self.folder.join("log")).expect("create the log"))
            .spawn();
        self.keeper = Some(keeper.expect("start a shell"));
        let is_ready = |log: &str| log.contains("ready for connections");
        wait_until("the server is ready", || {
            let log = self.log();
            is_ready(&log) || log.contains("Aborting") || log.contains("not found")
        });
        is_ready(&self.log()) || {
            self.kill();
            false
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap_or_default()
    }
}

impl Drop for MySqlServer {
    fn drop(&mut self) {
        self.kill();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

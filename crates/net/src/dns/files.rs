//! Reading the hosts file and resolv.conf. Everything here blocks.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use super::hosts::Hosts;
use super::settings::Settings;
use crate::bind::with_context;

/// Where the files are, and what overrides them.
#[derive(Clone, Debug, Default)]
pub(super) struct Sources {
    pub(super) hosts_file: Option<PathBuf>,
    pub(super) resolv_conf: Option<PathBuf>,
    pub(super) servers: Vec<SocketAddr>,
    pub(super) timeout: Option<Duration>,
}

/// A file's inode, size and time of change.
type Stamp = Option<(u64, u64, i64, i64)>;

/// What the files said when they were last read.
#[derive(Debug)]
pub(super) struct Files {
    pub(super) hosts: Arc<Hosts>,
    pub(super) settings: Settings,
    hosts_stamp: Stamp,
}

impl Sources {
    pub(super) fn read(&self, earlier: Option<&Files>) -> io::Result<Files> {
        const HOSTS: &str = "/etc/hosts";
        // A hosts file can have a million lines, so it is parsed only when it has changed.
        let hosts_stamp = fs::metadata(self.hosts_file.as_deref().unwrap_or(Path::new(HOSTS)))
            .map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
            .ok();
        let hosts = match earlier.filter(|earlier| earlier.hosts_stamp == hosts_stamp) {
            Some(unchanged) => unchanged.hosts.clone(),
            None => Arc::new(Hosts::parse(&read_text(self.hosts_file.as_deref(), HOSTS)?)),
        };
        let mut settings =
            Settings::parse(&read_text(self.resolv_conf.as_deref(), "/etc/resolv.conf")?);
        if !self.servers.is_empty() {
            settings.servers.clone_from(&self.servers);
        }
        settings.timeout = self.timeout.unwrap_or(settings.timeout);
        Ok(Files { hosts, settings, hosts_stamp })
    }
}

/// The usual file may be missing or forbidden, as in a small container. A chosen one may not.
fn read_text(chosen: Option<&Path>, usual: &str) -> io::Result<String> {
    use io::ErrorKind::{NotFound, PermissionDenied};
    let path = chosen.unwrap_or(Path::new(usual));
    match fs::read(path) {
        Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).replace(['\u{feff}', '\r'], "\n")),
        Err(error) if chosen.is_none() && matches!(error.kind(), NotFound | PermissionDenied) => {
            Ok(String::new())
        }
        Err(error) => Err(with_context(&error, format_args!("cannot read {}", path.display()))),
    }
}

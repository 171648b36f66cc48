//! Keeping an identity up to date with its files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{fs, io, thread};

use corering_runtime::warn;

use super::Identity;
use super::certificates::Current;

const INTERVAL: Duration = Duration::from_secs(1);

impl Identity {
    /// Like [`from_pem_files`](Identity::from_pem_files), and follows the files from then on: new
    /// handshakes use a renewed certificate within about a second, and open connections go on.
    ///
    /// While the files are unusable, the last good pair stays in use, and one warning says why. A
    /// thread reads them, and ends with the last clone of the identity.
    pub fn watch_pem_files(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<Identity> {
        let identity = Identity::from_pem_files(&chain, &key)?;
        let paths = [std::path::absolute(chain)?, std::path::absolute(key)?];
        // A pipe has given all that it had, and opening it again could wait for ever.
        if paths.iter().all(|path| path.is_file()) {
            let watched = Arc::downgrade(&identity.0);
            thread::Builder::new().name("corering-tls".into()).spawn(|| follow(paths, watched))?;
        }
        Ok(identity)
    }
}

/// Compares contents, since a renewal may rewrite a file, rename over it or turn a link on its path.
fn follow(paths: [PathBuf; 2], watched: Weak<Current>) {
    let (mut seen, mut problem) = (None, None);
    loop {
        thread::sleep(INTERVAL);
        let Some(identity) = watched.upgrade().map(Identity) else { return };
        let contents = Some(paths.each_ref().map(|path| fs::read(path).ok()));
        if contents != seen {
            seen = contents;
            let [chain, key] = &paths;
            problem = Identity::from_pem_files(chain, key).map(|new| identity.replace(&new)).err();
        } else if let Some(problem) = problem.take() {
            // Only now, because a renewal writes one file before the other.
            warn!("the TLS certificate was not reloaded, and the old one stays in use: {problem}");
        }
    }
}

//! What the file system knows of a file.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use corering_driver::{FileOp, FileStat};
use rustix::fs::{FileType, StatxFlags, StatxTimestamp};

use super::operation::Operation;
use super::{about, c_path};

/// A file's kind, size, permissions and times.
#[derive(Clone, Debug)]
pub struct Metadata(Box<FileStat>);

/// Looks a file up, following symbolic links. Dropping the future has no effect.
///
/// # Errors
/// If it is missing or out of reach. The message names it.
pub async fn metadata(path: impl AsRef<Path>) -> io::Result<Metadata> {
    let ask = async |path| {
        Metadata::ask(FileOp::Stat { fd: None, path: c_path(path)?, stat: None }).await
    };
    ask(path.as_ref()).await.map_err(about("look up", path.as_ref()))
}

#[expect(clippy::len_without_is_empty, reason = "as in std; files under /proc claim to be empty")]
impl Metadata {
    pub(super) async fn ask(stat: FileOp) -> io::Result<Metadata> {
        match Operation::run(stat).await? {
            FileOp::Stat { stat: Some(stat), .. } => Ok(Metadata(stat)),
            _ => unreachable!("a stat gives its result"),
        }
    }

    /// The size in bytes.
    pub fn len(&self) -> u64 {
        self.0.stx_size
    }

    /// Whether it is a regular file.
    pub fn is_file(&self) -> bool {
        FileType::from_raw_mode(self.0.stx_mode.into()).is_file()
    }

    /// Whether it is a directory.
    pub fn is_dir(&self) -> bool {
        FileType::from_raw_mode(self.0.stx_mode.into()).is_dir()
    }

    /// Its permissions.
    pub fn permissions(&self) -> Permissions {
        Permissions::from_mode(self.0.stx_mode.into())
    }

    /// Its inode number.
    pub fn ino(&self) -> u64 {
        self.0.stx_ino
    }

    /// When its contents last changed.
    ///
    /// # Errors
    /// If the file system does not say.
    pub fn modified(&self) -> io::Result<SystemTime> {
        self.time(StatxFlags::MTIME, self.0.stx_mtime)
    }

    /// When it was last read.
    ///
    /// # Errors
    /// If the file system does not say.
    pub fn accessed(&self) -> io::Result<SystemTime> {
        self.time(StatxFlags::ATIME, self.0.stx_atime)
    }

    /// When it was created.
    ///
    /// # Errors
    /// If the file system does not say.
    pub fn created(&self) -> io::Result<SystemTime> {
        self.time(StatxFlags::BTIME, self.0.stx_btime)
    }

    fn time(&self, field: StatxFlags, stamp: StatxTimestamp) -> io::Result<SystemTime> {
        let (epoch, seconds) =
            (SystemTime::UNIX_EPOCH, Duration::from_secs(stamp.tv_sec.unsigned_abs()));
        (if stamp.tv_sec < 0 { epoch.checked_sub(seconds) } else { epoch.checked_add(seconds) })
            .and_then(|time| time.checked_add(Duration::from_nanos(stamp.tv_nsec.into())))
            .filter(|_| self.0.stx_mask & field.bits() != 0)
            .ok_or_else(|| {
                io::Error::new(
                    io::ErrorKind::Unsupported,
                    "the file system does not keep this time",
                )
            })
    }
}

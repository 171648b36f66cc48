//! Files that never block a worker: ring operations on io_uring, and the blocking pool on epoll.
//!
//! For anything else in [`std::fs`], use [`spawn_blocking`](crate::spawn_blocking).

mod file;
mod lines;
mod metadata;
mod open;
mod operation;

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

pub use self::file::File;
pub use self::lines::Lines;
pub use self::metadata::{Metadata, metadata};
pub use self::open::OpenOptions;

/// Reads a whole file. Dropping the future leaves nothing behind.
///
/// # Errors
/// If the file cannot be opened or read. The message names it.
pub async fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let (path, mut bytes) = (path.as_ref(), Vec::new());
    let mut file = File::open(path).await?;
    file.read_to_end(&mut bytes).await.map_err(about("read", path))?;
    Ok(bytes)
}

/// Reads a whole file as text. Dropping the future leaves nothing behind.
///
/// # Errors
/// If the file cannot be opened or read, or is not UTF-8. The message names it.
pub async fn read_to_string(path: impl AsRef<Path>) -> io::Result<String> {
    String::from_utf8(read(&path).await?).map_err(|error| {
        about("read", path.as_ref())(io::Error::new(io::ErrorKind::InvalidData, error))
    })
}

/// Creates or replaces a file. If the future is dropped, the file may be left with any prefix of
/// `contents`, and one step that is under way may change it a moment later.
///
/// # Errors
/// If the file cannot be opened or written. The message names it.
pub async fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let mut file = File::create(&path).await?;
    let written = file.write_all(contents.as_ref()).await;
    written.and(file.close().await).map_err(about("write", path.as_ref()))
}

/// Adds the path to an error, and keeps its kind.
fn about(action: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {path:?}: {error}"))
}

fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

//! Writing result files. Each appears whole or not at all.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{Run, Source, hgrm, hlog};
use crate::Error;
use crate::error::refuse;

/// The files to save a run to.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Exports {
    /// The run file.
    pub json: Option<PathBuf>,
    /// An HdrHistogram interval log.
    pub hlog: Option<PathBuf>,
    /// A percentile table.
    pub hgrm: Option<PathBuf>,
    /// The HTML report.
    pub html: Option<PathBuf>,
}

type Render = fn(&Run) -> String;

impl Exports {
    fn each(&self) -> impl Iterator<Item = (&Path, Render)> {
        let all: [(_, Render); 4] = [
            (&self.json, Run::to_json),
            (&self.hlog, hlog::write),
            (&self.hgrm, |run| hgrm::write(&run.totals().latency)),
            (&self.html, Run::to_html),
        ];
        all.into_iter().filter_map(|(path, render)| Some((path.as_deref()?, render)))
    }

    /// Refuses paths that cannot be written, so that a long run is not lost at its end. It leaves
    /// existing files as they are.
    pub fn check(&self) -> Result<(), Error> {
        for (index, (path, _)) in self.each().enumerate() {
            if self.each().take(index).any(|(earlier, _)| earlier == path) {
                refuse!("{} is named for two different outputs", path.display());
            }
            stage(path).map_err(|cause| unwritable(path, &cause))?;
        }
        Ok(())
    }

    /// Writes every file that it can, and reports the first that it could not.
    pub fn write(&self, run: &Run) -> Result<(), Error> {
        if run.source == Source::Hgrm && self.each().count() > usize::from(self.html.is_some()) {
            refuse!("a percentile table holds too little for any export but HTML");
        }
        let results: Vec<_> =
            self.each().map(|(path, render)| write_atomically(path, &render(run))).collect();
        results.into_iter().collect()
    }
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    // The kind alone, because the whole error names the temporary file.
    match cause.kind() {
        io::ErrorKind::NotFound => {
            Error::usage(format!("cannot write {}: no such folder", path.display()))
        }
        kind => Error::usage(format!("cannot write {}: {kind}", path.display())),
    }
}

/// A temporary file, and the path that it is to replace. A device or a pipe has none: it is
/// written in place.
fn stage(path: &Path) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    let mut permissions = Permissions::from_mode(0o666);
    match path.metadata() {
        Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => return Ok(None),
        Ok(found) => {
            rustix::fs::access(path, rustix::fs::Access::WRITE_OK)?;
            permissions = found.permissions();
        }
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
        Err(cause) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => return Err(cause),
        Err(_) => {}
    }
    let real = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = real.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    Ok(Some((file, real)))
}

/// Writes a file so that it appears whole or not at all.
pub fn write_atomically(path: &Path, text: &str) -> Result<(), Error> {
    let write = || {
        let Some((mut file, real)) = stage(path)? else { return std::fs::write(path, text) };
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(real)?;
        Ok(())
    };
    write().map_err(|cause| unwritable(path, &cause))
}

//! The one error type of the load tool.

use std::fmt;
use std::path::Path;

/// Why a run, a report or a comparison could not be made. It prints as one line.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// An option, URL or file is wrong, or this machine cannot do what it asks.
    Usage(String),
    /// The request was sound, but nothing could be measured: the server is down, say.
    Unmeasured(String),
}

impl Error {
    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(crate) fn in_file(path: &Path, cause: impl fmt::Display) -> Self {
        Self::Usage(format!("{}: {cause}", path.display()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Usage(message) | Self::Unmeasured(message)) = self;
        f.write_str(&crate::show::printable(message))
    }
}

impl std::error::Error for Error {}

/// Returns an [`Error::Usage`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Error::Usage(format!($($message)*))) };
}
pub(crate) use refuse;

/// Reads a text file, with line feeds for its line ends and without a byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String, Error> {
    let text = std::fs::read_to_string(path).map_err(|cause| Error::in_file(path, cause))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

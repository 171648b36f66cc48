//! Opening files.

use std::io;
use std::path::Path;

use corering_driver::FileOp;
use rustix::fs::OFlags;

use super::operation::Operation;
use super::{File, about, c_path};

/// How to open a file. The settings mean what they do in [`std::fs::OpenOptions`].
#[derive(Clone, Debug)]
pub struct OpenOptions {
    read: bool,
    write: bool,
    flags: OFlags,
    create_new: bool,
    custom_flags: i32,
    mode: u32,
}

impl Default for OpenOptions {
    fn default() -> OpenOptions {
        OpenOptions {
            read: false,
            write: false,
            flags: OFlags::empty(),
            create_new: false,
            custom_flags: 0,
            mode: 0o666,
        }
    }
}

impl OpenOptions {
    /// All settings off.
    pub fn new() -> OpenOptions {
        OpenOptions::default()
    }

    /// Allows reading.
    pub fn read(&mut self, read: bool) -> &mut OpenOptions {
        self.read = read;
        self
    }

    /// Allows writing.
    pub fn write(&mut self, write: bool) -> &mut OpenOptions {
        self.write = write;
        self
    }

    /// Allows writing, and puts every write at the end, whatever its offset.
    pub fn append(&mut self, append: bool) -> &mut OpenOptions {
        self.flags.set(OFlags::APPEND, append);
        self
    }

    /// Empties the file.
    pub fn truncate(&mut self, truncate: bool) -> &mut OpenOptions {
        self.flags.set(OFlags::TRUNC, truncate);
        self
    }

    /// Creates the file if it is missing.
    pub fn create(&mut self, create: bool) -> &mut OpenOptions {
        self.flags.set(OFlags::CREATE, create);
        self
    }

    /// Creates the file, and fails if anything has its name.
    pub fn create_new(&mut self, create_new: bool) -> &mut OpenOptions {
        self.create_new = create_new;
        self
    }

    /// The permissions of a new file, before the umask. Default: `0o666`.
    pub fn mode(&mut self, mode: u32) -> &mut OpenOptions {
        self.mode = mode;
        self
    }

    /// Further flags of open(2), such as `O_NOFOLLOW`. Their access mode is ignored.
    pub fn custom_flags(&mut self, flags: i32) -> &mut OpenOptions {
        self.custom_flags = flags;
        self
    }

    /// Opens the file. If the future is dropped, no descriptor stays open, but the file may still be
    /// created or emptied.
    ///
    /// # Errors
    /// If the settings contradict each other, or the kernel refuses. The message names the file.
    pub async fn open(&self, path: impl AsRef<Path>) -> io::Result<File> {
        let opening = async |path| {
            let (path, flags) = (c_path(path)?, self.all_flags()?);
            match Operation::run(FileOp::Open { path, flags, mode: self.mode, opened: None })
                .await?
            {
                FileOp::Open { opened: Some(fd), .. } => File::from_std(fd),
                _ => unreachable!("an open gives a descriptor"),
            }
        };
        opening(path.as_ref()).await.map_err(about("open", path.as_ref()))
    }

    fn all_flags(&self) -> io::Result<i32> {
        let invalid = |text| Err(io::Error::new(io::ErrorKind::InvalidInput, text));
        let mut flags = self.flags;
        if self.create_new {
            flags |= OFlags::CREATE | OFlags::EXCL;
        } else if flags.contains(OFlags::APPEND | OFlags::TRUNC) {
            return invalid("append and truncate are both set");
        }
        flags |= match (self.read, self.write || flags.contains(OFlags::APPEND)) {
            (true, true) => OFlags::RDWR,
            (false, true) => OFlags::WRONLY,
            (true, false) if flags.is_empty() => OFlags::RDONLY,
            (true, false) => return invalid("creating or truncating needs write or append"),
            (false, false) => return invalid("none of read, write and append is set"),
        };
        Ok(flags.bits() as i32 | self.custom_flags & !(OFlags::ACCMODE.bits() as i32))
    }
}

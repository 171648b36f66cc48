//! Opening a file beneath a folder, and nowhere else.
//!
//! The kernel enforces the bound in the same step that opens the file, so nothing can be swapped in
//! between. The worker itself opens what the kernel has cached on a local file system, which cannot
//! wait. All else goes to the blocking pool.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use corering_runtime::{at_turn_end, spawn_blocking};
use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
/// Without `NONBLOCK`, opening a FIFO would wait for a writer.
const FILE: OFlags = OFlags::NONBLOCK.union(OFlags::NOCTTY).union(OFlags::CLOEXEC);
const BENEATH: ResolveFlags = ResolveFlags::BENEATH.union(ResolveFlags::NO_MAGICLINKS);
/// A rename anywhere in the system makes a lookup fail if it is following a link through `..`.
const ATTEMPTS: usize = 16;

/// ext4, XFS, Btrfs, F2FS, tmpfs and overlayfs, as statfs(2) numbers them. Others, such as NFS and
/// FUSE, may ask a server on each open, stat or close.
const LOCAL_FILE_SYSTEMS: [u32; 6] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

#[derive(Clone, Debug)]
pub(super) struct Root {
    /// Looked up again and again, because a deployment may replace the folder or a link to it.
    path: PathBuf,
    is_local: bool,
    /// The folder as this turn found it. The turn's requests had all arrived by then.
    found: Rc<RefCell<Option<OwnedFd>>>,
}

pub(super) struct Opened {
    pub(super) fd: OwnedFd,
    pub(super) stat: Stat,
    /// Whether the worker can ask about it, and close it, without a wait.
    pub(super) is_local: bool,
}

impl Opened {
    fn new(fd: OwnedFd, is_local: bool) -> Result<Self, Errno> {
        Ok(Self { stat: fs::fstat(&fd)?, fd, is_local })
    }
}

fn is_local(fd: impl AsFd) -> bool {
    fs::fstatfs(fd).is_ok_and(|system| LOCAL_FILE_SYSTEMS.contains(&(system.f_type as u32)))
}

impl Root {
    pub(super) fn new(path: &Path) -> io::Result<Self> {
        let is_local = is_local(fs::open(path, FOLDER, Mode::empty())?);
        Ok(Self { path: std::path::absolute(path)?, is_local, found: Rc::default() })
    }

    /// Opens `path`, whose segments are neither empty nor `..`.
    pub(super) async fn open(&self, path: &[u8]) -> Result<Opened, Errno> {
        if self.is_local
            && let settled @ (Ok(_) | Err(Errno::NOENT | Errno::NOTDIR)) = self.open_cached(path)
        {
            return settled;
        }
        let (root, path) = (self.path.clone(), path.to_vec());
        spawn_blocking(move || open_waiting(&root, &path)).await.unwrap_or(Err(Errno::CANCELED))
    }

    fn open_cached(&self, path: &[u8]) -> Result<Opened, Errno> {
        let folder = match &mut *self.found.borrow_mut() {
            Some(folder) => {
                let resolve = BENEATH | ResolveFlags::CACHED | ResolveFlags::NO_XDEV;
                return Opened::new(fs::openat2(folder, path, FILE, Mode::empty(), resolve)?, true);
            }
            None => fs::openat2(CWD, &self.path, FOLDER, Mode::empty(), ResolveFlags::CACHED)?,
        };
        self.found.replace(Some(folder));
        let found = Rc::clone(&self.found);
        at_turn_end(Rc::new(move || drop(found.take())));
        self.open_cached(path)
    }
}

fn open_waiting(root: &Path, path: &[u8]) -> Result<Opened, Errno> {
    let folder = fs::open(root, FOLDER, Mode::empty())?;
    let mut attempts =
        (0..ATTEMPTS).map(|_| fs::openat2(&folder, path, FILE, Mode::empty(), BENEATH));
    let fd = match attempts.find(|opened| !matches!(opened, Err(Errno::AGAIN | Errno::INTR))) {
        // Linux before 5.6 lacks the call, and older seccomp profiles refuse it.
        Some(Err(Errno::NOSYS | Errno::PERM)) => open_without_links(folder, path)?,
        opened => opened.unwrap_or(Err(Errno::AGAIN))?,
    };
    let is_local = is_local(&fd);
    Opened::new(fd, is_local)
}

fn open_without_links(folder: OwnedFd, path: &[u8]) -> Result<OwnedFd, Errno> {
    let mut names = path.split(|&byte| byte == b'/');
    let last = names.next_back().unwrap_or_default();
    let step =
        |at: OwnedFd, name, flags| fs::openat(at, name, flags | OFlags::NOFOLLOW, Mode::empty());
    step(names.try_fold(folder, |at, name| step(at, name, FOLDER))?, last, FILE)
}

#[test]
fn without_openat2_no_link_is_followed() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("a")).unwrap();
    std::fs::write(root.path().join("a/file"), "").unwrap();
    std::os::unix::fs::symlink("a", root.path().join("b")).unwrap();
    std::os::unix::fs::symlink("file", root.path().join("a/link")).unwrap();
    let folder = || fs::open(root.path(), FOLDER, Mode::empty()).unwrap();
    let errors = ["a/file", "b/file", "a/link"]
        .map(|path| open_without_links(folder(), path.as_bytes()).err());
    assert_eq!(errors, [None, Some(Errno::NOTDIR), Some(Errno::LOOP)]);
}

//! File operations. Each is a value that owns its descriptor and memory, so the same one can go to
//! the ring or be performed on another thread.

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::{io, mem};

pub use rustix::fs::Statx as FileStat;
use slab::Slab;

use crate::backend::{
    Command, Event, FileRequest, MAX_BYTES, Op, Request, Token, from_syscall, to_io_result,
};
use crate::slot::Shared;
use crate::{Backend, Driver};

pub(crate) const STAT_MASK: u32 = libc::STATX_BASIC_STATS | libc::STATX_BTIME;

/// One file operation, with what it works on and, afterwards, what it produced.
///
/// An `offset` of `None` uses and moves the descriptor's own position.
#[derive(Debug)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum FileOp {
    /// open(2), always with `O_CLOEXEC`. The descriptor lands in `opened`.
    Open { path: CString, flags: i32, mode: u32, opened: Option<OwnedFd> },
    /// Appends at most `len` bytes to `buffer`.
    Read { fd: Arc<OwnedFd>, offset: Option<u64>, buffer: Vec<u8>, len: usize },
    /// Writes a prefix of `bytes`.
    Write { fd: Arc<OwnedFd>, offset: Option<u64>, bytes: Vec<u8> },
    /// fsync(2) or fdatasync(2).
    Sync { fd: Arc<OwnedFd>, data_only: bool },
    /// statx(2) of `fd`, or else of `path`, following links. The result lands in `stat`.
    Stat { fd: Option<Arc<OwnedFd>>, path: CString, stat: Option<Box<FileStat>> },
    /// close(2).
    Close { fd: Option<OwnedFd> },
}

impl FileOp {
    /// The pointers are into the heap, so they survive moves of `self`.
    fn request(&mut self) -> (RawFd, FileRequest) {
        // Offsets past `i64::MAX` are invalid; none of them may pass for the marker.
        let position =
            |offset: &Option<u64>| offset.map_or(u64::MAX, |offset| offset.min(u64::MAX - 1));
        match self {
            FileOp::Open { path, flags, mode, .. } => (
                libc::AT_FDCWD,
                FileRequest::Open {
                    path: path.as_ptr(),
                    flags: *flags | libc::O_CLOEXEC,
                    mode: *mode,
                },
            ),
            FileOp::Read { fd, offset, buffer, len } => {
                let len = (*len).min(MAX_BYTES);
                buffer.reserve(len);
                let buffer = buffer.spare_capacity_mut().as_mut_ptr().cast();
                (
                    fd.as_raw_fd(),
                    FileRequest::Read { buffer, len: len as u32, offset: position(offset) },
                )
            }
            FileOp::Write { fd, offset, bytes } => {
                let len = bytes.len().min(MAX_BYTES) as u32;
                (
                    fd.as_raw_fd(),
                    FileRequest::Write { bytes: bytes.as_ptr(), len, offset: position(offset) },
                )
            }
            FileOp::Sync { fd, data_only } => {
                (fd.as_raw_fd(), FileRequest::Sync { data_only: *data_only })
            }
            FileOp::Stat { fd, path, stat } => {
                // SAFETY: a `statx` is all integers, for which zero is valid.
                let into = &raw mut **stat.insert(Box::new(unsafe { mem::zeroed() }));
                let (fd, flags) = fd
                    .as_ref()
                    .map_or((libc::AT_FDCWD, 0), |fd| (fd.as_raw_fd(), libc::AT_EMPTY_PATH));
                (fd, FileRequest::Stat { path: path.as_ptr(), flags, into })
            }
            FileOp::Close { fd } => {
                (fd.take().map_or(-1, IntoRawFd::into_raw_fd), FileRequest::Close)
            }
        }
    }

    /// # Safety
    /// `result` is what the kernel returned for the last `request`.
    unsafe fn finish(&mut self, result: i32) {
        match self {
            FileOp::Open { opened, .. } if result >= 0 => {
                // SAFETY: the open made this descriptor, and nobody else has it.
                *opened = Some(unsafe { OwnedFd::from_raw_fd(result) })
            }
            // SAFETY: the kernel filled that much of the reserved capacity.
            FileOp::Read { buffer, .. } if result >= 0 => unsafe {
                buffer.set_len(buffer.len() + result as usize)
            },
            _ => {}
        }
    }

    /// Whether it changes nothing worth keeping, so that it may be cancelled when nobody waits.
    pub fn is_dispensable(&self) -> bool {
        matches!(self, FileOp::Open { .. } | FileOp::Read { .. } | FileOp::Stat { .. })
    }

    /// The descriptor, if dropping the operation would close it.
    pub fn into_last_descriptor(self) -> Option<OwnedFd> {
        match self {
            FileOp::Open { opened: fd, .. } | FileOp::Close { fd } => fd,
            FileOp::Read { fd, .. } | FileOp::Write { fd, .. } | FileOp::Sync { fd, .. } => {
                Arc::into_inner(fd)
            }
            FileOp::Stat { fd, .. } => fd.and_then(Arc::into_inner),
        }
    }

    /// Performs it on the calling thread, which it blocks. Returns the count of bytes moved.
    pub fn perform(&mut self) -> io::Result<usize> {
        let (fd, request) = self.request();
        // SAFETY: `self` is borrowed throughout, and owns the descriptor and all that is pointed to.
        let returned = unsafe {
            match request {
                FileRequest::Open { path, flags, mode } => {
                    libc::openat(fd, path, flags, mode) as isize
                }
                FileRequest::Read { buffer, len, offset: u64::MAX } => {
                    libc::read(fd, buffer.cast(), len as usize)
                }
                FileRequest::Read { buffer, len, offset } => {
                    libc::pread(fd, buffer.cast(), len as usize, offset as i64)
                }
                FileRequest::Write { bytes, len, offset: u64::MAX } => {
                    libc::write(fd, bytes.cast(), len as usize)
                }
                FileRequest::Write { bytes, len, offset } => {
                    libc::pwrite(fd, bytes.cast(), len as usize, offset as i64)
                }
                FileRequest::Sync { data_only: true } => libc::fdatasync(fd) as isize,
                FileRequest::Sync { data_only: false } => libc::fsync(fd) as isize,
                FileRequest::Stat { path, flags, into } => {
                    libc::syscall(libc::SYS_statx, fd, path, flags, STAT_MASK, into) as isize
                }
                FileRequest::Close => libc::close(fd) as isize,
            }
        };
        let result = from_syscall(returned);
        // SAFETY: that was the request's own result.
        unsafe { self.finish(result) };
        to_io_result(result)
    }
}

enum Progress {
    Awaited(Option<Waker>),
    Abandoned,
    Done(i32),
}

/// The file operations that the ring has, or whose results wait to be fetched.
#[derive(Default)]
pub(crate) struct Jobs {
    table: Slab<(FileOp, Progress)>,
    in_flight: usize,
}

fn cancel(key: usize) -> Command {
    Command { token: Token::new(key as u32, Op::File, 0), fd: -1, request: Request::Cancel }
}

impl Jobs {
    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    fn start(&mut self, mut op: FileOp, progress: Progress, commands: &mut Vec<Command>) -> usize {
        let (fd, request) = op.request();
        // The table owns `op` until its event, which keeps rules 1 to 3.
        let key = self.table.insert((op, progress));
        self.in_flight += 1;
        let token = Token::new(u32::try_from(key).expect("too many file operations"), Op::File, 0);
        commands.push(Command { token, fd, request: Request::File(request) });
        key
    }

    /// Frees a job that has ended unclaimed. A close may block, so the ring does that too.
    fn discard(&mut self, key: usize, commands: &mut Vec<Command>) {
        if let fd @ Some(_) = self.table.remove(key).0.into_last_descriptor() {
            self.start(FileOp::Close { fd }, Progress::Abandoned, commands);
        }
    }

    pub(crate) fn complete(&mut self, event: &Event, shared: &mut Shared) {
        self.in_flight -= 1;
        let (op, progress) = &mut self.table[event.token.key()];
        // SAFETY: the token names this job, which had one request in flight.
        unsafe { op.finish(event.result) };
        match mem::replace(progress, Progress::Done(event.result)) {
            Progress::Awaited(waker) => shared.woken.extend(waker),
            _ => self.discard(event.token.key(), &mut shared.commands),
        }
    }

    pub(crate) fn cancel_all(&self, commands: &mut Vec<Command>) {
        commands.extend(
            self.table
                .iter()
                .filter(|(_, (op, _))| op.is_dispensable())
                .map(|(key, _)| cancel(key)),
        );
    }
}

/// A file operation on the ring. If this is dropped, a write, sync or close still takes place, and
/// the others are cancelled.
#[derive(Debug)]
pub struct FileJob {
    driver: Driver,
    key: Option<usize>,
}

impl Driver {
    /// Starts `op` on the ring.
    ///
    /// # Errors
    /// Gives `op` back if this driver cannot do files: it runs on epoll, or has shut down.
    pub fn start_file(&self, op: FileOp) -> Result<FileJob, FileOp> {
        if self.backend() != Backend::Uring || self.core().shut_down {
            return Err(op);
        }
        let core = &mut *self.core();
        let key = core.jobs.start(op, Progress::Awaited(None), &mut core.shared.commands);
        Ok(FileJob { driver: self.clone(), key: Some(key) })
    }
}

impl Future for FileJob {
    /// The count of bytes moved, and the operation with what it produced.
    type Output = (io::Result<usize>, FileOp);

    fn poll(self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let job = self.get_mut();
        let key = job.key.expect("a file job was polled after it ended");
        let table = &mut job.driver.core().jobs.table;
        match &mut table[key].1 {
            &mut Progress::Done(result) => {
                job.key = None;
                Poll::Ready((to_io_result(result), table.remove(key).0))
            }
            progress => {
                *progress = Progress::Awaited(Some(cx.waker().clone()));
                Poll::Pending
            }
        }
    }
}

impl Drop for FileJob {
    fn drop(&mut self) {
        let Some(key) = self.key else { return };
        let core = &mut *self.driver.core();
        match &mut core.jobs.table[key] {
            (_, Progress::Done(_)) if core.shut_down => drop(core.jobs.table.remove(key)),
            (_, Progress::Done(_)) => core.jobs.discard(key, &mut core.shared.commands),
            (op, progress) => {
                *progress = Progress::Abandoned;
                core.shared.commands.extend(op.is_dispensable().then(|| cancel(key)));
            }
        }
    }
}

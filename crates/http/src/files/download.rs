//! The bytes of an open file, in constant memory.
//!
//! The worker reads what the page cache has, and the blocking pool reads the rest. On a plain
//! connection most of a large file is never read at all: the pool has the kernel send its pages.

use std::cell::RefCell;
use std::io::{self, IoSliceMut};
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use corering_net::WriteHalf;
use corering_runtime::internal::is_sigpipe_ignored;
use corering_runtime::task::RemoteHandle;
use corering_runtime::{budget, spawn_blocking};
use rustix::fs::{Stat, fstat, sendfile};
use rustix::io::{ReadWriteFlags, pread, preadv2};

use super::root::Opened;
use crate::body::{Kind, Source};
use crate::{Body, Error, Result};

const CHUNK_BYTES: u64 = 64 * 1024;
/// A trip to the pool costs about as much as reading this.
const POOL_CHUNK_BYTES: u64 = 256 * 1024;
/// Less than this is copied sooner than the pool has sent it.
const MIN_DIRECT_BYTES: u64 = 256 * 1024;
/// The chunk after each direct send. It goes through the outbox, which knows how to wait for room.
const GAP_BYTES: u64 = 4096;

/// Fewer bytes than this are not worth a whole buffer.
const COPY_BELOW_BYTES: usize = 16 * 1024;
/// The buffers that a worker keeps. Taken from the allocator, they doubled the time of a 200 kB file.
const SPARE_BUFFERS: usize = 64;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// [`CHUNK_BYTES`] of memory that goes back to the worker once it has been sent.
struct Buffer(Vec<u8>);

impl Buffer {
    fn new() -> Self {
        Self(SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| vec![0; CHUNK_BYTES as usize]))
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| {
            if spare.borrow().len() < SPARE_BUFFERS {
                spare.borrow_mut().push(std::mem::take(&mut self.0));
            }
        });
    }
}

/// An open file, and what it was when the head of the reply was made.
struct Handle {
    fd: OwnedFd,
    version: (i64, i64, u64),
    is_local: bool,
}

fn version(stat: &Stat) -> (i64, i64, u64) {
    (stat.st_size, stat.st_mtime, stat.st_mtime_nsec)
}

impl Handle {
    /// The start of `left`, if it can be had without a wait.
    fn read_cached(&self, left: &Range<u64>, limit: u64) -> Option<io::Result<Bytes>> {
        if !self.is_local {
            return None;
        }
        let (mut buffer, length) = (Buffer::new(), limit.min(left.end - left.start) as usize);
        let into = &mut [IoSliceMut::new(&mut buffer.0[..length])];
        let count = preadv2(&self.fd, into, left.start, ReadWriteFlags::NOWAIT).ok()?;
        let mut chunk = match count {
            0 => return None,
            // The outbox counts these bytes, and not the buffer that they would keep.
            1..COPY_BELOW_BYTES => Bytes::copy_from_slice(&buffer.0[..count]),
            _ => Bytes::from_owner(buffer),
        };
        chunk.truncate(count);
        Some(self.checked(left, chunk))
    }

    fn read_waiting(&self, left: &Range<u64>) -> io::Result<Bytes> {
        let mut chunk = vec![0; POOL_CHUNK_BYTES.min(left.end - left.start) as usize];
        let count = rustix::io::retry_on_intr(|| pread(&self.fd, &mut chunk[..], left.start))?;
        chunk.truncate(count);
        self.checked(left, chunk.into())
    }

    /// Holds back the last chunk of a file that was written meanwhile, so that a mix of two versions
    /// cannot pass for either.
    fn checked(&self, left: &Range<u64>, chunk: Bytes) -> io::Result<Bytes> {
        let is_last = chunk.len() as u64 == left.end - left.start;
        if chunk.is_empty() || (is_last && version(&fstat(&self.fd)?) != self.version) {
            let problem =
                "a static file was written while it was being sent; replace files by renaming";
            return Err(io::Error::other(problem));
        }
        Ok(chunk)
    }
}

pub(crate) struct Download {
    /// It is taken only to close it.
    file: Option<Arc<Handle>>,
    left: Range<u64>,
    chunk_bytes: u64,
    reading: Option<RemoteHandle<io::Result<Bytes>>>,
    sending: Option<RemoteHandle<u64>>,
    /// The file was open only for a moment, so this is hardly the close that frees its blocks.
    is_brief: bool,
}

impl Download {
    pub(super) fn new(Opened { fd, stat, is_local }: Opened) -> Self {
        Self {
            file: Some(Arc::new(Handle { fd, version: version(&stat), is_local })),
            left: 0..0,
            chunk_bytes: CHUNK_BYTES,
            reading: None,
            sending: None,
            is_brief: true,
        }
    }

    /// The bytes in `range`. A few that are cached are read now, and the file is closed.
    pub(super) fn into_body(mut self, range: Range<u64>) -> Body {
        let length = range.end - range.start;
        if length == 0 {
            return Body::empty();
        }
        if length <= CHUNK_BYTES
            && let Some(Ok(whole)) = self.file().read_cached(&range, length)
            && whole.len() as u64 == length
        {
            return whole.into();
        }
        (self.left, self.is_brief) = (range, false);
        Body(Kind::Streamed { source: Box::pin(self), length: Some(length) })
    }

    fn file(&self) -> &Arc<Handle> {
        self.file.as_ref().expect("a download has its file")
    }

    /// Whether the next bytes should go out by [`poll_send`](Self::poll_send).
    pub(crate) fn wants_direct_send(&self, writer: &WriteHalf) -> bool {
        // sendfile(2) has no flag to hold that signal back.
        self.sending.is_some()
            || (self.left.end - self.left.start >= MIN_DIRECT_BYTES
                && self.chunk_bytes != GAP_BYTES
                && self.reading.is_none()
                && !writer.is_tls()
                && is_sigpipe_ignored())
    }

    /// Sends what the socket takes, past the outbox, which must be empty. It always leaves a chunk,
    /// whose read or send then meets and reports any failure.
    pub(crate) fn poll_send(&mut self, cx: &mut Context<'_>, writer: &WriteHalf) -> Poll<u64> {
        let job = match &mut self.sending {
            Some(job) => job,
            None => {
                // The job may outlast the connection, whose descriptor's number is then reused.
                let Ok(socket) = writer.as_fd().try_clone_to_owned() else { return Poll::Ready(0) };
                let (file, mut offset) = (Arc::clone(self.file()), self.left.start);
                let count = (self.left.end - offset - GAP_BYTES) as usize;
                self.sending.insert(spawn_blocking(move || {
                    sendfile(socket, &file.fd, Some(&mut offset), count).unwrap_or(0) as u64
                }))
            }
        };
        let count = ready!(Pin::new(job).poll(cx)).unwrap_or(0);
        self.left.start += count;
        (self.sending, self.chunk_bytes) = (None, if count > 0 { GAP_BYTES } else { CHUNK_BYTES });
        Poll::Ready(count)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Bytes>> {
        let job = match &mut self.reading {
            Some(job) => job,
            None => {
                ready!(budget::poll_proceed(cx));
                let limit = std::mem::replace(&mut self.chunk_bytes, CHUNK_BYTES);
                if let Some(chunk) = self.file().read_cached(&self.left, limit) {
                    return Poll::Ready(chunk);
                }
                let (file, left) = (Arc::clone(self.file()), self.left.clone());
                self.reading.insert(spawn_blocking(move || file.read_waiting(&left)))
            }
        };
        let chunk = ready!(Pin::new(job).poll(cx));
        self.reading = None;
        Poll::Ready(chunk.unwrap_or_else(|error| Err(io::Error::other(error.to_string()))))
    }
}

impl Source for Download {
    fn poll_chunk(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes>>> {
        if self.left.is_empty() {
            return Poll::Ready(None);
        }
        self.poll_read(cx).map(|read| {
            Some(match read {
                Ok(chunk) => {
                    self.left.start += chunk.len() as u64;
                    Ok(chunk)
                }
                Err(error) => Err(Error::internal(error)),
            })
        })
    }

    fn as_download(self: Pin<&mut Self>) -> Option<&mut Download> {
        Some(self.get_mut())
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        let Some(file) = self.file.take().and_then(Arc::into_inner) else { return };
        // The last close of a deleted file frees all its blocks.
        let is_linked = || fstat(&file.fd).is_ok_and(|stat| stat.st_nlink > 0);
        if !(file.is_local && (self.is_brief || is_linked())) {
            // A `File` closes in the background.
            drop(corering_runtime::fs::File::from_std(file.fd));
        }
    }
}

//! An open file.
//!
//! The file, not a future, owns the read and the write that are under way. So bytes that a dropped
//! read took from the kernel go to the next read, and a dropped write ends before anything later
//! begins.

use std::cell::Cell;
use std::ffi::CString;
use std::future::poll_fn;
use std::io::{self, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use corering_driver::{FileOp, Interest};
use rustix::fs::{seek, tell};

use super::operation::{Operation, close_later};
use super::{Lines, Metadata, OpenOptions};
use crate::sync::{Mutex, MutexGuard};
use crate::{Readiness, budget};

/// The most that one operation moves. The worker copies these bytes, so it bounds that pause.
const MAX_STEP_BYTES: usize = 512 * 1024;
/// `PIPE_BUF`: what a pipe that is reported writable takes without blocking.
const PIPE_STEP_BYTES: usize = 4096;

/// An open file, pipe or terminal, which stays on its worker.
///
/// Nothing is held back: a write that has returned is with the kernel. Dropping the file closes it
/// in the background.
pub struct File {
    /// It is taken only to close it.
    fd: Option<Arc<OwnedFd>>,
    /// Set for what cannot seek, such as a pipe. That may stay quiet for good, so it is awaited here
    /// and not on a thread, where the wait could not be given up.
    stream: Option<Readiness>,
    /// From `consumed` on, these bytes have left the kernel but not reached the user.
    input: Vec<u8>,
    consumed: usize,
    /// Whether a positional write may have made `input` out of date.
    overwritten: Cell<bool>,
    reading: Option<Operation>,
    writing: Mutex<Option<Operation>>,
}

impl File {
    /// Opens a file for reading. If the future is dropped, no descriptor stays open.
    ///
    /// # Errors
    /// If the kernel refuses. The message names the file.
    pub async fn open(path: impl AsRef<Path>) -> io::Result<File> {
        OpenOptions::new().read(true).open(path).await
    }

    /// Creates or empties a file, for writing. That may still happen if the future is dropped.
    ///
    /// # Errors
    /// If the kernel refuses. The message names the file.
    pub async fn create(path: impl AsRef<Path>) -> io::Result<File> {
        OpenOptions::new().write(true).create(true).truncate(true).open(path).await
    }

    /// Starts a set of [`OpenOptions`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Adopts a [`std::fs::File`], an end of a pipe, a child's output or the like.
    ///
    /// # Errors
    /// If the process is out of descriptors.
    pub fn from_std(file: impl Into<OwnedFd>) -> io::Result<File> {
        let fd = file.into();
        let is_stream = tell(&fd) == Err(rustix::io::Errno::SPIPE);
        Ok(File {
            stream: is_stream.then(|| Readiness::new(&fd)).transpose()?,
            fd: Some(Arc::new(fd)),
            input: Vec::new(),
            consumed: 0,
            overwritten: Cell::new(false),
            reading: None,
            writing: Mutex::new(None),
        })
    }

    /// The process's standard input, be it a file, a pipe or a terminal.
    ///
    /// # Errors
    /// If the process is out of descriptors.
    pub fn stdin() -> io::Result<File> {
        File::from_std(io::stdin().as_fd().try_clone_to_owned()?)
    }

    /// Reads some bytes, and returns how many; 0 at the end. Dropping the future loses none.
    pub async fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll_fn(|cx| self.poll_up_to_date(cx)).await?;
        if self.unread().is_empty() && !buffer.is_empty() {
            poll_fn(|cx| self.poll_fill_more(cx, buffer.len())).await?;
        }
        let count = io::Read::read(&mut self.unread(), buffer)?;
        self.consume(count);
        Ok(count)
    }

    /// Fills `buffer`. Dropping the future loses no bytes, and neither does an error.
    ///
    /// # Errors
    /// `UnexpectedEof` if the file ends first.
    pub async fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        poll_fn(|cx| self.poll_up_to_date(cx)).await?;
        while self.unread().len() < buffer.len() {
            let missing = buffer.len() - self.unread().len();
            let count = poll_fn(|cx| self.poll_fill_more(cx, missing)).await?;
            if count == 0 && self.unread().len() < buffer.len() {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        buffer.copy_from_slice(&self.unread()[..buffer.len()]);
        self.consume(buffer.len());
        Ok(())
    }

    /// Appends the rest of the file to `all`, and returns its length. Dropping the future loses no
    /// bytes: they wait for the next read.
    pub async fn read_to_end(&mut self, all: &mut Vec<u8>) -> io::Result<usize> {
        poll_fn(|cx| self.poll_up_to_date(cx)).await?;
        let step = |file: &File| file.unread().len().max(16 * 1024);
        while poll_fn(|cx| self.poll_fill_more(cx, step(self))).await? > 0 {}
        let mut rest = mem::take(&mut self.input);
        let count = rest.len();
        if all.capacity() == 0 {
            rest.shrink_to_fit();
            *all = rest;
        } else {
            all.append(&mut rest);
        }
        Ok(count)
    }

    /// Reads the rest of the file by lines.
    pub fn lines(self) -> Lines {
        Lines::new(self)
    }

    /// Reads some bytes from `offset`, and returns how many; 0 at the end. It leaves the position
    /// alone, and many can run at once. Dropping the future has no effect.
    pub async fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.require_seekable()?;
        drop(self.after_writes().await?);
        let (fd, len) = (self.fd().clone(), buffer.len().min(MAX_STEP_BYTES));
        let read = FileOp::Read { fd, offset: Some(offset), buffer: Vec::new(), len };
        io::Read::read(&mut &into_buffer(Operation::run(read).await?)[..], buffer)
    }

    /// Fills `buffer` from `offset`, like [`read_at`](File::read_at). Dropping the future has no
    /// effect on the file.
    ///
    /// # Errors
    /// `UnexpectedEof` if the file ends first.
    pub async fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.read_at(&mut buffer[filled..], offset + filled as u64).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        Ok(())
    }

    /// Writes all of `bytes` at the position.
    ///
    /// If the future is dropped, any prefix may be written. Later calls wait for that, and the first
    /// of them reports its failure.
    pub async fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        poll_fn(|cx| self.poll_give_back(cx)).await?;
        self.write_from(bytes, None).await
    }

    /// Writes all of `bytes` at `offset`, and leaves the position alone. Writes to one `File` happen
    /// in the order in which they began. Dropping the future is as for [`write_all`](File::write_all).
    pub async fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.require_seekable()?;
        self.overwritten.set(true);
        self.write_from(bytes, Some(offset)).await
    }

    /// Moves the position, and returns it. If the future is dropped, it stays where it was.
    pub async fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.require_seekable()?;
        poll_fn(|cx| self.poll_give_back(cx)).await?;
        let to = match to {
            SeekFrom::Start(offset) => rustix::fs::SeekFrom::Start(offset),
            SeekFrom::Current(distance) => rustix::fs::SeekFrom::Current(distance),
            // Finding the end may mean asking a server.
            SeekFrom::End(distance) => {
                let metadata = self.metadata().await?;
                if metadata.is_file() {
                    let offset = metadata.len().checked_add_signed(distance);
                    rustix::fs::SeekFrom::Start(offset.ok_or(rustix::io::Errno::INVAL)?)
                } else {
                    rustix::fs::SeekFrom::End(distance)
                }
            }
        };
        Ok(seek(self.fd(), to)?)
    }

    /// Waits until the contents and the metadata are on the storage device. If the future is dropped,
    /// that still happens, unreported.
    pub async fn sync_all(&self) -> io::Result<()> {
        self.sync(false).await
    }

    /// Like [`sync_all`](File::sync_all), also when dropped, but only for the metadata that reading
    /// the contents needs.
    pub async fn sync_data(&self) -> io::Result<()> {
        self.sync(true).await
    }

    /// The file's metadata. Dropping the future has no effect.
    pub async fn metadata(&self) -> io::Result<Metadata> {
        drop(self.after_writes().await?);
        let fd = Some(self.fd().clone());
        Metadata::ask(FileOp::Stat { fd, path: CString::default(), stat: None }).await
    }

    /// Closes the file, and reports what the kernel says to that; network file systems report failed
    /// writes here. If the future is dropped, the file is still closed.
    pub async fn close(mut self) -> io::Result<()> {
        drop(self.after_writes().await?);
        (self.reading, self.stream) = (None, None);
        // A dropped read may still hold the descriptor, and then closes it when it ends.
        let Some(fd) = self.fd.take().and_then(Arc::into_inner) else { return Ok(()) };
        Operation::run(FileOp::Close { fd: Some(fd) }).await.map(drop)
    }

    fn fd(&self) -> &Arc<OwnedFd> {
        self.fd.as_ref().expect("an open file has its descriptor")
    }

    fn require_seekable(&self) -> io::Result<()> {
        self.stream.as_ref().map_or(Ok(()), |_| Err(rustix::io::Errno::SPIPE.into()))
    }

    /// It is empty while a read is under way, because that has the buffer.
    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.input[self.consumed..]
    }

    /// Returns the bytes that it consumed.
    #[inline]
    pub(super) fn consume(&mut self, count: usize) -> &[u8] {
        self.consumed += count;
        &self.input[self.consumed - count..self.consumed]
    }

    /// Appends at most `len` bytes to what is unread, unless another read is already under way.
    pub(super) fn poll_fill_more(
        &mut self,
        cx: &mut Context<'_>,
        len: usize,
    ) -> Poll<io::Result<usize>> {
        loop {
            if self.reading.is_none() {
                ready!(poll_written(self.writing.get_mut(), cx))?;
                if let Some(stream) = &self.stream {
                    ready!(stream.poll(cx, Interest::Readable))?;
                }
                let mut buffer = mem::take(&mut self.input);
                buffer.drain(..mem::take(&mut self.consumed));
                let (fd, len) = (self.fd().clone(), len.min(MAX_STEP_BYTES));
                self.reading =
                    Some(Operation::start(FileOp::Read { fd, offset: None, buffer, len }));
            }
            match ready!(self.poll_read_ended(cx)) {
                Err(error) if self.may_retry(&error) => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn poll_read_ended(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let Some(reading) = &mut self.reading else { return Poll::Ready(Ok(0)) };
        let (result, op) = ready!(Pin::new(reading).poll(cx));
        (self.reading, self.input) = (None, into_buffer(op));
        Poll::Ready(result)
    }

    fn may_retry(&self, error: &io::Error) -> bool {
        self.stream.is_some() && error.kind() == io::ErrorKind::WouldBlock
    }

    /// Lets what is under way end, and moves the kernel's position back to the user's.
    fn poll_give_back(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.stream.is_none() {
            // A read that failed has moved nothing.
            let _ = ready!(self.poll_read_ended(cx));
            ready!(poll_written(self.writing.get_mut(), cx))?;
            if let count @ 1.. = self.unread().len() {
                seek(self.fd(), rustix::fs::SeekFrom::Current(-(count as i64)))?;
                self.consume(count);
            }
        }
        self.overwritten.set(false);
        Poll::Ready(Ok(()))
    }

    /// Every read at the position begins with this.
    #[inline]
    pub(super) fn poll_up_to_date(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.overwritten.get() {
            ready!(self.poll_give_back(cx))?;
        }
        budget::poll_proceed(cx).map(Ok)
    }

    /// Waits for the writes that began earlier, dropped or not. The guard holds up later ones.
    async fn after_writes(&self) -> io::Result<MutexGuard<'_, Option<Operation>>> {
        let mut writing = self.writing.lock().await;
        poll_fn(|cx| poll_written(&mut writing, cx)).await?;
        Ok(writing)
    }

    async fn write_from(&self, mut bytes: &[u8], mut offset: Option<u64>) -> io::Result<()> {
        let mut writing = self.after_writes().await?;
        while !bytes.is_empty() {
            let mut step = MAX_STEP_BYTES;
            if let Some(stream) = &self.stream {
                stream.writable().await?;
                step = PIPE_STEP_BYTES;
            }
            let (fd, part) = (self.fd().clone(), bytes[..step.min(bytes.len())].to_vec());
            *writing = Some(Operation::start(FileOp::Write { fd, offset, bytes: part }));
            match poll_fn(|cx| poll_written(&mut writing, cx)).await {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    bytes = &bytes[count..];
                    offset = offset.map(|offset| offset + count as u64);
                }
                Err(error) if self.may_retry(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn sync(&self, data_only: bool) -> io::Result<()> {
        drop(self.after_writes().await?);
        Operation::run(FileOp::Sync { fd: self.fd().clone(), data_only }).await.map(drop)
    }
}

fn poll_written(writing: &mut Option<Operation>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
    let Some(operation) = writing else { return Poll::Ready(Ok(0)) };
    let (result, _) = ready!(Pin::new(operation).poll(cx));
    *writing = None;
    Poll::Ready(result)
}

fn into_buffer(read: FileOp) -> Vec<u8> {
    let FileOp::Read { buffer, .. } = read else { unreachable!("a read stays a read") };
    buffer
}

impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd().as_fd()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        close_later(self.fd.take().and_then(Arc::into_inner));
    }
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("File").field(&self.as_fd()).finish()
    }
}

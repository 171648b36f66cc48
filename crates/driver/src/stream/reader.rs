//! The receiving side of a stream.

use std::task::{Context, Poll};
use std::{fmt, io, mem};

use super::{Inbox, Stream};
use crate::handle::Handle;
use crate::slot::Access;

/// Reads from a stream. What [`buffer`](Reader::buffer) shows has left the slot and belongs to the
/// reader, so it can be borrowed for as long as a task likes.
pub struct Reader {
    pub(super) handle: Handle,
    held: Inbox,
}

impl Stream {
    /// What a read gets while the inbox is empty.
    #[inline]
    fn poll_end(&mut self, cx: &Context<'_>, access: &mut Access<'_>) -> Poll<io::Result<usize>> {
        if self.input_ended {
            return Poll::Ready(self.status().map(|()| 0));
        }
        // After a failed send, too: the kernel may still hold data that came before the reset.
        access.want(&mut self.receive);
        self.readers.add(cx.waker());
        Poll::Pending
    }
}

impl Reader {
    pub(super) fn new(handle: Handle) -> Reader {
        Reader { handle, held: Inbox::default() }
    }

    /// A reader that takes this one's place, with the bytes that it holds.
    pub fn hand_over(&mut self) -> Reader {
        Reader { handle: self.handle.clone(), held: mem::take(&mut self.held) }
    }

    /// The bytes gathered by [`poll_fill_more`](Reader::poll_fill_more) and not yet consumed.
    #[inline]
    pub fn buffer(&self) -> &[u8] {
        self.held.bytes()
    }

    /// Drops the first `count` bytes of the buffer. Panics if it has fewer.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        if self.held.advance(count) {
            self.held.clear(&mut self.handle.driver.core().shared.pool);
        }
    }

    /// Adds received bytes to the buffer and returns how many; 0 at the end of the stream.
    #[inline]
    pub fn poll_fill_more(&mut self, cx: &Context<'_>) -> Poll<io::Result<usize>> {
        self.handle.stream(|stream, access| {
            if stream.inbox.is_empty() {
                self.held.copy_out(&mut access.shared.pool);
                return stream.poll_end(cx, access);
            }
            let count = stream.inbox.bytes().len();
            self.held.append(mem::take(&mut stream.inbox), &mut access.shared.pool);
            Poll::Ready(Ok(count))
        })?
    }

    /// Moves bytes to `into` and returns how many; 0 at the end of the stream.
    #[inline]
    pub fn poll_read(&mut self, cx: &Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        self.handle.stream(|stream, access| {
            let source = if self.held.is_empty() { &mut stream.inbox } else { &mut self.held };
            if source.is_empty() && !into.is_empty() {
                return stream.poll_end(cx, access);
            }
            Poll::Ready(Ok(source.read(into, &mut access.shared.pool)))
        })?
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Reader").field(&self.handle).finish()
    }
}

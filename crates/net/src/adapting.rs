//! What the adapters for tokio's and hyper's I/O traits share.

use std::io;
use std::task::{Context, Poll, ready};

use crate::ReadHalf;

impl ReadHalf {
    /// Hands `take` up to `room` bytes, and none at EOF. The other side's buffer may be
    /// uninitialized, so safe code can append to it but cannot read into it.
    #[inline]
    pub(crate) fn poll_give(
        &mut self,
        cx: &mut Context<'_>,
        room: usize,
        take: impl FnOnce(&[u8]),
    ) -> Poll<io::Result<()>> {
        if room > 0 {
            ready!(self.poll_fill(cx))?;
            let count = room.min(self.buffer().len());
            take(&self.buffer()[..count]);
            self.consume(count);
        }
        Poll::Ready(Ok(()))
    }
}

/// Implements tokio's or hyper's trait for writing, which have the same methods.
macro_rules! writes_as_futures_io {
    ($trait:ident for $type:ty $(, $parameter:ident)?) => {
        impl$(<$parameter>)? $trait for $type {
            #[inline]
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bytes: &[u8],
            ) -> Poll<io::Result<usize>> {
                futures_io::AsyncWrite::poll_write(self, cx, bytes)
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                parts: &[io::IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                futures_io::AsyncWrite::poll_write_vectored(self, cx, parts)
            }

            fn is_write_vectored(&self) -> bool {
                true
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                futures_io::AsyncWrite::poll_flush(self, cx)
            }

            fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                futures_io::AsyncWrite::poll_close(self, cx)
            }
        }
    };
}

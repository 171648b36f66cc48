//! A connection as `h2` reads and writes it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use corering_net::WriteHalf;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// The halves of a connection. Unlike a stream's, its flush does not wait: `h2` flushes after every
/// few frames, and the outbox sends all that a turn wrote in any case.
#[derive(Debug)]
pub struct Wire<R>(pub R, pub WriteHalf);

impl<R: AsyncRead + Unpin> AsyncRead for Wire<R> {
    #[inline]
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<R> AsyncWrite for Wire<R> {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.1.poll_write(cx, bytes)
    }

    /// The parts are at most one frame beyond `h2`'s own small buffer.
    #[inline]
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.1.poll_ready(cx))?;
        parts.iter().try_for_each(|part| self.1.queue(part))?;
        Poll::Ready(Ok(parts.iter().map(|part| part.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The socket sees its own closing through.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let _ = self.1.poll_shutdown(cx);
        Poll::Ready(Ok(()))
    }
}

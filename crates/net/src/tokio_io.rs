//! Tokio's I/O traits on our streams and their halves. They need no tokio runtime.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use crate::{ReadHalf, Stream, WriteHalf};

impl AsyncRead for ReadHalf {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().poll_give(cx, buffer.remaining(), |bytes| buffer.put_slice(bytes))
    }
}

impl<Family> AsyncRead for Stream<Family> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        AsyncRead::poll_read(Pin::new(self.get_mut().split().0), cx, buffer)
    }
}

macro_rules! buffered_as_futures_io {
    ($type:ty $(, $parameter:ident)?) => {
        impl$(<$parameter>)? AsyncBufRead for $type {
            fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
                futures_io::AsyncBufRead::poll_fill_buf(self, cx)
            }

            fn consume(self: Pin<&mut Self>, count: usize) {
                futures_io::AsyncBufRead::consume(self, count);
            }
        }
    };
}

buffered_as_futures_io!(ReadHalf);
buffered_as_futures_io!(Stream<Family>, Family);

writes_as_futures_io!(AsyncWrite for WriteHalf);
writes_as_futures_io!(AsyncWrite for Stream<Family>, Family);

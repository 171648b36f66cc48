//! Packets over a stream.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};

use corering_net::{ReadHalf, WriteHalf};

use crate::proto::packet::{Frame, Framer};

pub(crate) struct Wire {
    pub(crate) reader: ReadHalf,
    pub(crate) writer: WriteHalf,
    framer: Framer,
    /// The bytes of the current packet, which stay in the reader while they may be borrowed.
    held: usize,
    /// The server's `max_allowed_packet`. It hangs up on a client that reaches it.
    pub(crate) send_limit_bytes: usize,
}

impl Wire {
    pub(crate) fn new((reader, writer): (ReadHalf, WriteHalf), limit_bytes: usize) -> Wire {
        let framer = Framer::new(limit_bytes);
        Wire { reader, writer, framer, held: 0, send_limit_bytes: usize::MAX }
    }

    /// Lets go of the current packet, and waits for the next.
    #[inline]
    pub(crate) fn poll_packet(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.release();
        loop {
            match self.framer.read(self.reader.buffer())? {
                Frame::Last(length) => {
                    self.held = length;
                    return Poll::Ready(Ok(()));
                }
                Frame::Part(length) => self.reader.consume(length),
                Frame::Incomplete => ready!(self.poll_more(cx))?,
            }
        }
    }

    #[inline(never)]
    fn poll_more(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let closed =
            || io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection");
        Poll::Ready(if ready!(self.reader.poll_fill_more(cx))? > 0 {
            Ok(())
        } else {
            Err(closed())
        })
    }

    pub(crate) async fn packet(&mut self) -> io::Result<&[u8]> {
        poll_fn(|cx| self.poll_packet(cx)).await?;
        Ok(self.payload())
    }

    /// Of the current packet.
    #[inline]
    pub(crate) fn payload(&self) -> &[u8] {
        self.framer.payload(&self.reader.buffer()[..self.held])
    }

    #[inline]
    pub(crate) fn release(&mut self) {
        if self.held > 0 {
            self.reader.consume(std::mem::take(&mut self.held));
            self.framer.release();
        }
    }

    /// Queues the packet that opens an exchange, whole or not at all. It need not wait for room,
    /// because a connection has only one exchange at a time.
    #[inline]
    pub(crate) fn open(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.framer.restart();
        self.writer.queue_with(|out| self.framer.write(out, self.send_limit_bytes, write))?
    }

    /// Queues a packet that goes on with the exchange, and is done with the current one.
    pub(crate) fn answer(&mut self, payload: &[u8]) -> io::Result<()> {
        self.release();
        let write = |out: &mut Vec<u8>| io::Write::write_all(out, payload);
        self.writer.queue_with(|out| self.framer.write(out, self.send_limit_bytes, write))?
    }
}

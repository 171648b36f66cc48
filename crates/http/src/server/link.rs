//! The part of a connection that its requests and their bodies share with it.
//!
//! One party reads at a time: the connection between bodies, a body's holder while it is
//! [`Upload::Held`], and the connection again to discard what the holder left.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use corering_net::{ReadHalf, WriteHalf};

use crate::Limits;
use crate::proto::{BodyDecoder, Framing, ProtocolError};

pub(crate) struct Link {
    pub(crate) writer: WriteHalf,
    pub(crate) limits: Rc<Limits>,
    pub(super) intake: RefCell<Intake>,
}

pub(super) struct Intake {
    pub(super) reader: ReadHalf,
    pub(super) decoder: BodyDecoder,
    pub(super) upload: Upload,
    /// The client waits for `100 Continue`, and has had neither that nor the reply.
    pub(super) owes_continue: bool,
    /// A PROXY header said that the client reached the proxy over TLS.
    pub(super) was_tls: bool,
}

/// Where the body of the latest request stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Upload {
    /// It has been read to its end, or there was none.
    Complete,
    /// The user's code may still read more of it.
    Held,
    /// It was dropped before its end.
    Abandoned,
    /// It is malformed, cut short or stalled, so no request can follow it.
    Broken,
}

impl Link {
    pub(super) fn new(reader: ReadHalf, writer: WriteHalf, limits: Rc<Limits>) -> Self {
        let decoder = BodyDecoder::new(Framing::None);
        let intake = Intake {
            reader,
            decoder,
            upload: Upload::Complete,
            owes_continue: false,
            was_tls: false,
        };
        Self { writer, limits, intake: RefCell::new(intake) }
    }

    #[inline]
    pub(super) fn upload(&self) -> Upload {
        self.intake.borrow().upload
    }

    pub(crate) fn is_https(&self) -> bool {
        self.writer.is_tls() || self.intake.borrow().was_tls
    }

    /// Decides, just before the head of a reply, whether another request can follow an upload that
    /// is not complete. A reply that `is_streamed` may yet read the rest of it.
    pub(super) fn settle_upload(&self, is_streamed: bool) -> io::Result<bool> {
        let intake = &mut *self.intake.borrow_mut();
        if intake.upload == Upload::Held && is_streamed {
            intake.send_continue(&self.writer)?;
            return Ok(true);
        }
        // A client that was not told to go on may send the body or the next request.
        let was_told = !std::mem::take(&mut intake.owes_continue);
        if intake.upload != Upload::Abandoned || !was_told || intake.decode(|_| {}).is_err() {
            return Ok(false);
        }
        let is_small = |remaining| remaining <= self.limits.discard_bytes;
        Ok(intake.upload == Upload::Complete || intake.decoder.remaining().is_some_and(is_small))
    }
}

impl Intake {
    /// Hands `each` the body's data that has arrived.
    pub(super) fn decode(&mut self, each: impl FnMut(&[u8])) -> Result<(), ProtocolError> {
        let decoded = self.decoder.decode_all(self.reader.buffer(), each);
        self.reader.consume(decoded.inspect_err(|_| self.upload = Upload::Broken)?);
        if self.decoder.is_done() {
            self.upload = Upload::Complete;
        }
        Ok(())
    }

    /// Sends `100 Continue` if it is owed. Earlier replies are in the outbox by then, because a
    /// request is not read until the one before it has been answered.
    pub(super) fn send_continue(&mut self, writer: &WriteHalf) -> io::Result<()> {
        if std::mem::take(&mut self.owes_continue) {
            writer.queue(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        Ok(())
    }
}

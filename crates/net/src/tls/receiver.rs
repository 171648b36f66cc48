//! The layer inside a `ReadHalf`: records in, plaintext out.

use std::cell::RefCell;
use std::io::{self, BufRead};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use corering_driver::Reader;

use super::session::Session;
use super::{Truncated, spare};

pub(crate) struct Receiver {
    session: Rc<RefCell<Session>>,
    plaintext: Vec<u8>,
    consumed: usize,
}

impl Receiver {
    pub(super) fn new(session: Rc<RefCell<Session>>) -> Receiver {
        Receiver { session, plaintext: Vec::new(), consumed: 0 }
    }

    #[inline]
    pub(crate) fn buffer(&self) -> &[u8] {
        &self.plaintext[self.consumed..]
    }

    pub(crate) fn consume(&mut self, count: usize) {
        assert!(count <= self.buffer().len(), "consumed more bytes than the buffer holds");
        self.consumed += count;
        if self.buffer().is_empty() {
            self.consumed = 0;
            spare::recycle(mem::take(&mut self.plaintext));
        }
    }

    pub(crate) fn poll_read(
        &mut self,
        cx: &Context<'_>,
        socket: &mut Reader,
        into: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        if self.buffer().is_empty() && !into.is_empty() {
            ready!(self.poll_fill_more(cx, socket))?;
        }
        let count = io::Read::read(&mut self.buffer(), into)?;
        self.consume(count);
        Poll::Ready(Ok(count))
    }

    pub(crate) fn poll_fill_more(
        &mut self,
        cx: &Context<'_>,
        socket: &mut Reader,
    ) -> Poll<io::Result<usize>> {
        let before = self.buffer().len();
        // Moving no more than was consumed keeps the work linear.
        if self.consumed >= before {
            self.plaintext.drain(..mem::take(&mut self.consumed));
        }
        loop {
            let ended = self.decrypt(socket);
            // Data comes first. The end, or the error, is met again by the next call.
            let added = self.buffer().len() - before;
            if added > 0 || ended? {
                return Poll::Ready(Ok(added));
            }
            if ready!(socket.poll_fill_more(cx))? == 0 {
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, Truncated)));
            }
        }
    }

    /// Decrypts all that `socket` has buffered. Returns whether `close_notify` has come.
    fn decrypt(&mut self, socket: &mut Reader) -> io::Result<bool> {
        let session = &mut *self.session.borrow_mut();
        session.status()?;
        let mut records = socket.buffer();
        let mut outcome = Ok(());
        let ended = loop {
            let mut decrypted = session.connection.reader();
            match decrypted.fill_buf() {
                Ok([]) => break true,
                Ok(chunk) => {
                    let count = chunk.len();
                    spare::provide(&mut self.plaintext);
                    self.plaintext.extend_from_slice(chunk);
                    decrypted.consume(count);
                }
                Err(_) if records.is_empty() || outcome.is_err() => break false,
                Err(_) => outcome = session.receive_records(&mut records),
            }
        };
        socket.consume(socket.buffer().len());
        outcome.map(|()| ended)
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Tls")
    }
}

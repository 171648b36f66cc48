//! The layer inside a `WriteHalf`: plaintext in, records out.
//!
//! Full records are sealed at once. What is left, always less than a record, waits for the end of
//! the turn, so that many small writes share a record. The outbox alone thus gives back-pressure.

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::rc::Rc;
use std::{fmt, mem};

use corering_runtime::internal::try_at_turn_end;

use super::session::{Negotiated, Session};
use super::spare;

/// The most plaintext that a record holds (RFC 8446, section 5.1).
const RECORD_BYTES: usize = 16 * 1024;
/// How much rustls seals at a time, so that its copy of a large write stays small.
const STEP_BYTES: usize = 4 * RECORD_BYTES;
/// The most that one `write` takes.
const WRITE_BYTES: usize = 16 * RECORD_BYTES;

/// Shared by the clones of a `WriteHalf`. Dropping it ends the output.
pub(crate) struct Sender {
    unsealed: Rc<Unsealed>,
    seal_later: Rc<dyn Fn()>,
}

struct Unsealed {
    session: Rc<RefCell<Session>>,
    plaintext: RefCell<Vec<u8>>,
    /// `seal_later` is due at the end of this turn.
    scheduled: Cell<bool>,
    /// A `queue_with` has taken `plaintext`, and what is written meanwhile must stay behind it.
    lent: Cell<bool>,
}

impl Unsealed {
    fn seal(&self, plaintext: &[u8]) -> io::Result<()> {
        let session = &mut *self.session.borrow_mut();
        plaintext.chunks(STEP_BYTES).try_for_each(|step| {
            session.connection.writer().write_all(step)?;
            session.send_records()
        })
    }

    fn seal_all(&self) -> io::Result<()> {
        if self.lent.get() {
            return Ok(());
        }
        let plaintext = self.plaintext.take();
        let sealed = self.seal(&plaintext);
        spare::recycle(plaintext);
        sealed
    }
}

/// Returns lent plaintext, without the unfinished frame if the writer panicked.
struct Loan<'a> {
    unsealed: &'a Unsealed,
    plaintext: Vec<u8>,
    keep_bytes: usize,
    nested: bool,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.plaintext.truncate(self.keep_bytes);
        self.plaintext.append(&mut self.unsealed.plaintext.borrow_mut());
        self.unsealed.plaintext.replace(mem::take(&mut self.plaintext));
        self.unsealed.lent.set(self.nested);
    }
}

impl Sender {
    pub(super) fn new(session: Rc<RefCell<Session>>) -> Sender {
        let unsealed = Rc::new(Unsealed {
            session,
            plaintext: RefCell::default(),
            scheduled: Cell::new(false),
            lent: Cell::new(false),
        });
        let later = unsealed.clone();
        let seal_later = Rc::new(move || {
            later.scheduled.set(false);
            // The socket and the session keep their errors for the next call.
            let _ = later.seal_all();
        });
        Sender { unsealed, seal_later }
    }

    pub(crate) fn check_writable(&self) -> io::Result<()> {
        let session = self.unsealed.session.borrow();
        session.status()?;
        session.socket.as_ref().ok_or(io::ErrorKind::BrokenPipe)?.check_writable()
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(WRITE_BYTES);
        self.queue(&bytes[..count]).map(|()| count)
    }

    pub(crate) fn queue(&self, mut bytes: &[u8]) -> io::Result<()> {
        if bytes.len() >= RECORD_BYTES && !self.unsealed.lent.get() {
            // Complete the record that was begun, and seal the full ones where they lie.
            let (first, rest) = bytes.split_at((RECORD_BYTES - self.unsealed()) % RECORD_BYTES);
            self.queue_with(|plaintext| plaintext.extend_from_slice(first))?;
            let (full, rest) = rest.split_at(rest.len() - rest.len() % RECORD_BYTES);
            self.unsealed.seal(full)?;
            bytes = rest;
        }
        self.queue_with(|plaintext| plaintext.extend_from_slice(bytes))
    }

    pub(crate) fn queue_with<R>(&self, append: impl FnOnce(&mut Vec<u8>) -> R) -> io::Result<R> {
        self.check_writable()?;
        let unsealed = &*self.unsealed;
        let mut plaintext = unsealed.plaintext.take();
        spare::provide(&mut plaintext);
        let nested = unsealed.lent.replace(true);
        let mut loan = Loan { unsealed, keep_bytes: plaintext.len(), plaintext, nested };
        let result = append(&mut loan.plaintext);
        assert!(loan.plaintext.len() >= loan.keep_bytes, "queue_with may only append");
        loan.keep_bytes = loan.plaintext.len();
        drop(loan);
        if !nested {
            self.seal_full_records()?;
        }
        Ok(result)
    }

    /// Seals the full records now, and the rest at the end of the turn.
    fn seal_full_records(&self) -> io::Result<()> {
        let unsealed = &*self.unsealed;
        let full_bytes = self.unsealed() - self.unsealed() % RECORD_BYTES;
        if full_bytes > 0 {
            let plaintext = &mut *unsealed.plaintext.borrow_mut();
            unsealed.seal(plaintext.drain(..full_bytes).as_slice())?;
        }
        if !unsealed.scheduled.get() {
            if !try_at_turn_end(self.seal_later.clone()) {
                return unsealed.seal_all();
            }
            unsealed.scheduled.set(true);
        }
        Ok(())
    }

    /// Bytes that were written and are not yet in the outbox.
    pub(crate) fn unsealed(&self) -> usize {
        self.unsealed.plaintext.borrow().len()
    }

    /// Moves everything to the outbox.
    pub(crate) fn flush(&self) -> io::Result<()> {
        self.unsealed.session.borrow().status()?;
        self.unsealed.seal_all()
    }

    /// Moves everything to the outbox, followed by `close_notify`.
    pub(crate) fn close(&self) -> io::Result<()> {
        let flushed = self.flush();
        let session = &mut *self.unsealed.session.borrow_mut();
        let closed = flushed.and_then(|()| {
            session.connection.send_close_notify();
            session.send_records()
        });
        session.socket = None;
        closed
    }

    pub(crate) fn negotiated(&self) -> Negotiated {
        self.unsealed.session.borrow().negotiated()
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Tls")
    }
}

//! What stays fixed for the life of a WebSocket.
//!
//! A worker's accepted sockets that have equal terms share them. That saves memory, and it is how a
//! topic knows that it can encode a message once for all of them.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use corering_net::WriteHalf;
use corering_server::internal::{self, Encoded};

use super::{Limits, Message};
use crate::outgoing::COPY_BELOW_BYTES;
use crate::proto::websocket::{Agreement, Encoder, Role};

/// How many different terms a worker remembers. Sockets with others work alike, but share less.
const MAX_KNOWN: usize = 64;

thread_local! {
    static KNOWN: RefCell<Vec<Rc<Terms>>> = const { RefCell::new(Vec::new()) };
}

#[derive(PartialEq)]
pub(super) struct Terms {
    pub(super) encoder: Encoder,
    pub(super) limits: Limits,
    pub(super) protocol: Option<String>,
}

impl Terms {
    pub(super) fn new(role: Role, limits: Limits, agreement: Agreement) -> Rc<Self> {
        let encoder = Encoder::new(role)
            .with_deflate(agreement.deflate)
            .with_fragment_bytes(limits.fragment_bytes);
        let terms = Self { encoder, limits, protocol: agreement.protocol };
        if role == Role::Client {
            // Each of its frames needs a mask of its own.
            return Rc::new(terms);
        }
        KNOWN.with_borrow_mut(|known| {
            known.iter().find(|other| ***other == terms).cloned().unwrap_or_else(|| {
                known.retain(|other| Rc::strong_count(other) > 1);
                known.truncate(MAX_KNOWN - 1);
                known.push(Rc::new(terms));
                Rc::clone(&known[known.len() - 1])
            })
        })
    }

    /// Queues one message for one connection.
    #[inline]
    pub(super) fn queue_message(&self, message: &Message, writer: &WriteHalf) -> io::Result<()> {
        let (payload, is_text) = (message.payload(), message.is_text());
        if payload.len() < COPY_BELOW_BYTES {
            return writer.queue_with(|out| self.encoder.message(payload, is_text, out));
        }
        let rest = writer.queue_with(|out| self.encoder.message_start(payload, is_text, out))?;
        rest.map_or(Ok(()), |payload| writer.queue_shared(payload.clone()))
    }
}

impl internal::Encoder for Terms {
    fn encode(&self, message: &Message, out: &mut Encoded) -> io::Result<()> {
        let rest = self.encoder.message_start(message.payload(), message.is_text(), out.bytes());
        rest.into_iter().for_each(|payload| out.share(payload));
        Ok(())
    }

    fn queue(&self, payload: &[u8], writer: &WriteHalf) -> io::Result<()> {
        writer.queue_with(|out| self.encoder.message(payload, false, out))
    }

    fn has_closing_handshake(&self) -> bool {
        true
    }
}

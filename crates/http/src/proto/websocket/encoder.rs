//! Writing frames.

use super::frame::{Header, MAX_CONTROL_BYTES, Opcode, append_masked, fresh_mask};
use super::{Close, Deflate, Role, deflate};

/// Turns messages and control frames into bytes. It keeps nothing from one to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoder {
    pub(crate) role: Role,
    window_bits: Option<u8>,
    fragment_bytes: usize,
}

impl Encoder {
    /// For the side that has `role`. It neither compresses nor fragments.
    pub fn new(role: Role) -> Self {
        Self { role, window_bits: None, fragment_bytes: usize::MAX }
    }

    /// Compresses those messages that gain from it, if the handshake has agreed on that.
    #[must_use]
    pub fn with_deflate(self, deflate: Option<Deflate>) -> Self {
        Self { window_bits: deflate.map(|deflate| deflate.window_bits), ..self }
    }

    /// Cuts messages into frames of at most this many bytes of payload; 0 counts as 1.
    #[must_use]
    pub fn with_fragment_bytes(self, bytes: usize) -> Self {
        Self { fragment_bytes: bytes.max(1), ..self }
    }

    /// Appends the frames of one message.
    #[inline]
    pub fn message(&self, payload: &[u8], is_text: bool, out: &mut Vec<u8>) {
        if let Some(payload) = self.message_start(payload, is_text, out) {
            out.extend_from_slice(payload);
        }
    }

    /// Like [`message`](Self::message), but where the payload goes on the wire as it is, this appends
    /// only the header and hands the payload back. The caller may be able to add it without a copy.
    #[inline]
    pub(crate) fn message_start<P: AsRef<[u8]>>(
        &self,
        payload: P,
        is_text: bool,
        out: &mut Vec<u8>,
    ) -> Option<P> {
        let (bytes, opcode) =
            (payload.as_ref(), if is_text { Opcode::Text } else { Opcode::Binary });
        let compressed = self.window_bits.and_then(|bits| deflate::compress(bytes, bits));
        if compressed.is_none() && self.role == Role::Server && bytes.len() <= self.fragment_bytes {
            Header::plain(opcode, bytes.len()).encode(out);
            return Some(payload);
        }
        self.fragments(opcode, compressed.is_some(), compressed.as_deref().unwrap_or(bytes), out);
        None
    }

    fn fragments(&self, opcode: Opcode, is_compressed: bool, mut rest: &[u8], out: &mut Vec<u8>) {
        let mut header = Header { is_compressed, ..Header::plain(opcode, 0) };
        loop {
            let fragment;
            (fragment, rest) = rest.split_at(rest.len().min(self.fragment_bytes));
            self.frame(Header { is_final: rest.is_empty(), ..header }, fragment, out);
            if rest.is_empty() {
                return;
            }
            header = Header::plain(Opcode::Continuation, 0);
        }
    }

    /// Appends an empty ping.
    pub fn ping(&self, out: &mut Vec<u8>) {
        self.control(Opcode::Ping, &[], out);
    }

    /// Appends the answer to a ping that had `payload`.
    ///
    /// # Panics
    /// If `payload` has more than 125 bytes, as no ping's does.
    pub fn pong(&self, payload: &[u8], out: &mut Vec<u8>) {
        self.control(Opcode::Pong, payload, out);
    }

    /// Appends a close frame, which is empty if the code is one that may not be sent.
    ///
    /// # Panics
    /// If the reason has been made longer than [`Close::new`] leaves it.
    pub fn close(&self, close: &Close, out: &mut Vec<u8>) {
        self.control(Opcode::Close, &close.payload(), out);
    }

    fn control(&self, opcode: Opcode, payload: &[u8], out: &mut Vec<u8>) {
        assert!(payload.len() <= MAX_CONTROL_BYTES, "a control frame has at most 125 bytes");
        self.frame(Header::plain(opcode, 0), payload, out);
    }

    fn frame(&self, header: Header, payload: &[u8], out: &mut Vec<u8>) {
        let mut mask = (self.role == Role::Client).then(fresh_mask);
        Header { mask, length: payload.len() as u64, ..header }.encode(out);
        append_masked(out, payload, &mut mask);
    }
}

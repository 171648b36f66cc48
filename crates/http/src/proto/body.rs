//! Taking a body out of the bytes that follow a head.

use super::chunked::ChunkedDecoder;
use super::{Framing, ProtocolError};

/// Reads one body of any [`Framing`], from input that may be cut anywhere. It holds no bytes back.
#[derive(Clone, Debug)]
pub struct BodyDecoder(State);

#[derive(Clone, Debug)]
enum State {
    Remaining(u64),
    Chunked(ChunkedDecoder),
    UntilClose,
}

impl BodyDecoder {
    /// A decoder at the start of a body.
    #[inline]
    pub fn new(framing: Framing) -> Self {
        Self(match framing {
            Framing::None => State::Remaining(0),
            Framing::Length(length) => State::Remaining(length),
            Framing::Chunked => State::Chunked(ChunkedDecoder::new()),
            Framing::UntilClose => State::UntilClose,
        })
    }

    /// Whether the whole body has been read. What follows belongs to the next message.
    #[inline]
    pub fn is_done(&self) -> bool {
        match &self.0 {
            State::Remaining(remaining) => *remaining == 0,
            State::Chunked(chunked) => chunked.is_done(),
            State::UntilClose => false,
        }
    }

    /// How many bytes are still to come, if the head gave a length.
    pub fn remaining(&self) -> Option<u64> {
        if let State::Remaining(remaining) = self.0 { Some(remaining) } else { None }
    }

    /// Reads up to the end of the next run of data. Returns how many bytes of `input` were
    /// consumed, and the data among them. It consumes something unless the input is empty or the
    /// body is done.
    ///
    /// # Errors
    /// If a chunked body is malformed. Later calls fail in the same way.
    #[inline]
    pub fn decode<'a>(&mut self, input: &'a [u8]) -> Result<(usize, &'a [u8]), ProtocolError> {
        let data = match &mut self.0 {
            State::Remaining(remaining) => take_data(input, remaining),
            State::Chunked(chunked) => return chunked.decode(input),
            State::UntilClose => input,
        };
        Ok((data.len(), data))
    }

    /// Reads all of `input` that belongs to the body, hands each run of data to `each`, and
    /// returns how many bytes were consumed.
    ///
    /// # Errors
    /// As for [`decode`](Self::decode).
    #[inline]
    pub fn decode_all(
        &mut self,
        input: &[u8],
        mut each: impl FnMut(&[u8]),
    ) -> Result<usize, ProtocolError> {
        let mut at = 0;
        while at < input.len() && !self.is_done() {
            let (consumed, data) = self.decode(&input[at..])?;
            each(data);
            at += consumed;
        }
        Ok(at)
    }

    /// Notes that the peer has closed the connection cleanly.
    ///
    /// # Errors
    /// [`ProtocolError::Incomplete`] if that cuts the body short.
    pub fn end_of_input(&mut self) -> Result<(), ProtocolError> {
        if let State::UntilClose = self.0 {
            self.0 = State::Remaining(0);
        }
        if self.is_done() { Ok(()) } else { Err(ProtocolError::Incomplete) }
    }
}

/// Up to `remaining` bytes from the start of `input`, which are counted off.
#[inline]
pub(super) fn take_data<'a>(input: &'a [u8], remaining: &mut u64) -> &'a [u8] {
    let count = (*remaining).min(input.len() as u64);
    *remaining -= count;
    &input[..count as usize]
}

//! Finding a whole head in a growing buffer, within limits and in linear time.

use http::Method;

use super::{ProtocolError, RequestHead, ResponseHead, response};
use crate::Headers;

/// How large a head may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeadLimits {
    /// The most bytes, from the first line to the blank one. The default is 64 KiB.
    pub bytes: usize,
    /// The most header fields. The default is 256.
    pub fields: usize,
}

impl Default for HeadLimits {
    fn default() -> Self {
        Self { bytes: 64 * 1024, fields: 256 }
    }
}

/// Reads the heads of one connection.
///
/// After `Ok(None)`, call again with the same input and whatever has arrived since. The parser
/// remembers how far it looked, so a head that comes byte by byte still takes linear time.
#[derive(Clone, Debug, Default)]
pub struct HeadParser {
    /// How much input was there at the last call, or 0 at the start of a head.
    seen: usize,
}

impl HeadParser {
    /// Parses the request head at the start of `input` into `head`, and returns its length in
    /// bytes, or `None` if more input is needed. The buffers of `head` are used again.
    ///
    /// # Errors
    /// If the head is malformed, ambiguous or over `limits`.
    #[inline]
    pub fn request(
        &mut self,
        input: &[u8],
        limits: HeadLimits,
        head: &mut RequestHead,
    ) -> Result<Option<usize>, ProtocolError> {
        match self.parse(input, limits, |input| head.parse(input, limits.fields)) {
            Err(ProtocolError::HeadTooLarge) if !input[..limits.bytes].contains(&b'\n') => {
                Err(ProtocolError::TargetTooLong)
            }
            outcome => outcome,
        }
    }

    /// Parses the head at the start of `input`, of a response to a request with `method`, or
    /// returns `None` if more input is needed. Nothing is copied unless `headers` is given.
    ///
    /// # Errors
    /// If the head is malformed, ambiguous or over `limits`.
    #[inline]
    pub fn response(
        &mut self,
        input: &[u8],
        limits: HeadLimits,
        method: &Method,
        headers: Option<&mut Headers>,
    ) -> Result<Option<ResponseHead>, ProtocolError> {
        self.parse(input, limits, |input| response::parse(input, limits.fields, method, headers))
    }

    #[inline]
    fn parse<T>(
        &mut self,
        input: &[u8],
        limits: HeadLimits,
        parse: impl FnOnce(&[u8]) -> Result<Option<T>, ProtocolError>,
    ) -> Result<Option<T>, ProtocolError> {
        let is_full = input.len() >= limits.bytes;
        let input = &input[..input.len().min(limits.bytes)];
        let seen = std::mem::take(&mut self.seen);
        let is_due = seen == 0 || is_full || is_worth_parsing_again(input, seen);
        let outcome = if is_due { parse(input) } else { Ok(None) };
        if let Ok(None) = outcome {
            if is_full {
                return Err(ProtocolError::HeadTooLarge);
            }
            self.seen = input.len();
        }
        outcome
    }
}

/// Whether the head may have ended after the first `seen` bytes. Input that has doubled is parsed
/// too, so that nonsense is refused without waiting for a blank line.
fn is_worth_parsing_again(input: &[u8], seen: usize) -> bool {
    let ends_head = |at: usize| match &input[..at] {
        // Blank lines before the first line end nothing.
        [.., last, b'\n'] | [.., last, b'\n', b'\r'] if *last != b'\r' => *last != b'\n',
        [.., last, b'\r', b'\n'] | [.., last, b'\r', b'\n', b'\r'] => *last != b'\n',
        _ => false,
    };
    let fresh = input.get(seen..).unwrap_or_default();
    input.len().leading_zeros() != seen.leading_zeros()
        || memchr::memchr_iter(b'\n', fresh).any(|at| ends_head(seen + at))
}

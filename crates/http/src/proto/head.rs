//! Finding a whole head in a growing buffer, within limits and in linear time.

use std::mem::MaybeUninit;

use http::{Method, Version};

use super::{ProtocolError, RequestHead, ResponseHead, response};
use crate::Headers;

/// Room for this many fields is on the stack. It costs nothing, as it is not initialised.
const STACK_FIELDS: usize = 64;

/// Room for httparse to list the fields in.
pub(super) type FieldRoom<'input> = [MaybeUninit<httparse::Header<'input>>];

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
        match self.parse(input, limits, |input, room| head.parse(input, room)) {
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
        mut headers: Option<&mut Headers>,
    ) -> Result<Option<ResponseHead>, ProtocolError> {
        self.parse(input, limits, |input, room| {
            response::parse(input, room, method, headers.as_deref_mut())
        })
    }

    #[inline]
    fn parse<'input, T>(
        &mut self,
        input: &'input [u8],
        limits: HeadLimits,
        mut parse: impl FnMut(&'input [u8], &mut FieldRoom<'input>) -> Result<Option<T>, ProtocolError>,
    ) -> Result<Option<T>, ProtocolError> {
        let is_full = input.len() >= limits.bytes;
        let input = &input[..input.len().min(limits.bytes)];
        let seen = std::mem::take(&mut self.seen);
        let mut outcome = Ok(None);
        if seen == 0 || is_full || is_worth_parsing_again(input, seen) {
            let mut room = [const { MaybeUninit::uninit() }; STACK_FIELDS];
            outcome = parse(input, &mut room[..limits.fields.min(STACK_FIELDS)]);
            if matches!(outcome, Err(ProtocolError::TooManyHeaders)) {
                let fields = limits.fields.min(input.len());
                outcome = parse(input, &mut Box::new_uninit_slice(fields));
            }
        }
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

pub(super) fn version(minor: Option<u8>) -> Version {
    if minor == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 }
}

/// Names a fault that httparse found. `first_line` is the name for one in the first line.
#[cold]
pub(super) fn name_fault(error: httparse::Error, first_line: ProtocolError) -> ProtocolError {
    match error {
        httparse::Error::TooManyHeaders => ProtocolError::TooManyHeaders,
        httparse::Error::HeaderName | httparse::Error::HeaderValue => ProtocolError::Header,
        _ => first_line,
    }
}

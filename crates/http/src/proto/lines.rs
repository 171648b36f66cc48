//! Cutting a head into lines and fields (RFC 9112, sections 2.2 and 5).
//!
//! A line ends in CRLF or a bare LF. Any other control character but a tab is a fault, and so are
//! folded lines and space before a colon.

use std::ops::Range;

use super::ProtocolError;
use super::grammar::{is_field_byte, is_token_byte};

/// The width of the vector registers that every 64-bit target has.
const BLOCK_BYTES: usize = 16;

/// Where the first byte from `at` on is for which `stops` holds, or the length of `input`.
///
/// `stops` must be arithmetic with no branch or table, so that it compiles to vector instructions.
#[inline(always)]
pub(super) fn scan(input: &[u8], mut at: usize, stops: impl Fn(u8) -> bool) -> usize {
    let marks = |block: &[u8; BLOCK_BYTES]| {
        let mut marks = [0; BLOCK_BYTES];
        for (mark, &byte) in marks.iter_mut().zip(block) {
            *mark = if stops(byte) { 0xff } else { 0 };
        }
        u128::from_le_bytes(marks)
    };
    while let Some(block) = input[at..].first_chunk() {
        match marks(block) {
            0 => at += BLOCK_BYTES,
            marks => return at + marks.trailing_zeros() as usize / 8,
        }
    }
    input[at..].iter().position(|&byte| stops(byte)).map_or(input.len(), |found| at + found)
}

/// The lines of the head at the start of some input.
pub(super) struct Lines<'input> {
    input: &'input [u8],
    /// Where the next line starts.
    at: usize,
}

impl<'input> Lines<'input> {
    #[inline(always)]
    pub(super) fn new(input: &'input [u8]) -> Self {
        Self { input, at: 0 }
    }

    /// The first line that is not blank, or `None` if it has not ended yet.
    #[inline(always)]
    pub(super) fn first(
        &mut self,
        fault: ProtocolError,
    ) -> Result<Option<Range<usize>>, ProtocolError> {
        loop {
            match self.next(fault)? {
                Some(line) if line.is_empty() => {}
                line => return Ok(line),
            }
        }
    }

    /// Hands `each` the name and the trimmed value of every field, up to `most` of them. Returns
    /// the length of the head, or `None` if it has not ended yet.
    #[inline(always)]
    pub(super) fn fields(
        mut self,
        most: usize,
        mut each: impl FnMut(Range<usize>, Range<usize>) -> Result<(), ProtocolError>,
    ) -> Result<Option<usize>, ProtocolError> {
        let (input, mut left) = (self.input, most);
        loop {
            if let [b'\r', b'\n', ..] = input[self.at..] {
                return Ok(Some(self.at + 2));
            }
            let Some(line) = self.next(ProtocolError::Header)? else { return Ok(None) };
            if line.is_empty() {
                return Ok(Some(self.at));
            }
            left = left.checked_sub(1).ok_or(ProtocolError::TooManyHeaders)?;

            // Both searches end within the line, whose end is neither a letter nor in a token.
            let is_usual = |byte: u8| ((byte | 0x20).wrapping_sub(b'a') < 26) | (byte == b'-');
            let mut colon = scan(input, line.start, |byte| !is_usual(byte));
            while input[colon] != b':' {
                if !is_token_byte(input[colon]) {
                    return Err(ProtocolError::Header);
                }
                colon += 1;
            }
            if colon == line.start {
                return Err(ProtocolError::Header);
            }
            let mut value = colon + 1..line.end;
            while matches!(input[value.start], b' ' | b'\t') {
                value.start += 1;
            }
            while input[value.end - 1] <= b' ' && value.end > value.start {
                value.end -= 1;
            }
            each(line.start..colon, value)?;
        }
    }

    /// The next line without its end, or `None` if it has not ended yet.
    #[inline(always)]
    fn next(&mut self, fault: ProtocolError) -> Result<Option<Range<usize>>, ProtocolError> {
        let end = scan(self.input, self.at, |byte| !is_field_byte(byte));
        let ending = match self.input[end..] {
            [b'\r', b'\n', ..] => 2,
            [b'\n', ..] => 1,
            [] | [b'\r'] => return Ok(None),
            _ => return Err(fault),
        };
        Ok(Some(std::mem::replace(&mut self.at, end + ending)..end))
    }
}

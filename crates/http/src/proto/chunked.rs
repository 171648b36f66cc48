//! The chunked transfer coding (RFC 9112, section 7.1).
//!
//! The decoder is strict, because a proxy and a server that disagree on where a chunk ends can be
//! made to see different requests. Every line ends in CRLF, and a size is bare hexadecimal.
//! Extensions and trailers are checked, bounded and discarded.

use std::io::Write;

use super::ProtocolError;
use super::body::take_data;
use super::grammar::{is_field_byte, is_token_byte};

/// The most bytes in one size line with its extensions, and in the whole trailer section.
const MAX_METADATA_BYTES: u32 = 16 * 1024;

/// What ends a chunked body that has no trailers.
pub const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// Appends `data` as one chunk. Empty data appends nothing, as an empty chunk would end the body.
pub fn encode_chunk(out: &mut Vec<u8>, data: &[u8]) {
    if !data.is_empty() {
        encode_chunk_size(out, data.len());
        out.extend_from_slice(data);
        out.extend_from_slice(b"\r\n");
    }
}

/// Appends the line that opens a chunk. The caller sends `size` bytes after it, and then CRLF.
pub fn encode_chunk_size(out: &mut Vec<u8>, size: usize) {
    write!(out, "{size:x}\r\n").expect("writing to a Vec cannot fail");
}

#[derive(Clone, Debug)]
pub(super) struct ChunkedDecoder {
    expects: Expects,
    /// The size so far while its line is read, then the data that is still to come.
    size: u64,
    metadata_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Expects {
    FirstDigit,
    Digit,
    Semicolon,
    Extension,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    TrailerOrEnd,
    TrailerName,
    TrailerValue,
    TrailerLf,
    EndLf,
    Nothing,
    Failed(ProtocolError),
}

impl ChunkedDecoder {
    pub(super) fn new() -> Self {
        Self { expects: Expects::FirstDigit, size: 0, metadata_bytes: 0 }
    }

    pub(super) fn is_done(&self) -> bool {
        self.expects == Expects::Nothing
    }

    pub(super) fn decode<'a>(
        &mut self,
        input: &'a [u8],
    ) -> Result<(usize, &'a [u8]), ProtocolError> {
        let mut at = 0;
        loop {
            match (self.expects, input.get(at)) {
                (Expects::Failed(error), _) => return Err(error),
                (Expects::Nothing, _) | (_, None) => return Ok((at, &[])),
                (Expects::Data, _) => {
                    let data = take_data(&input[at..], &mut self.size);
                    if self.size == 0 {
                        self.expects = Expects::DataCr;
                    }
                    return Ok((at + data.len(), data));
                }
                (_, Some(&byte)) => {
                    self.expects = self.step(byte).unwrap_or_else(|| self.failure());
                    at += 1;
                }
            }
        }
    }

    /// What is expected after `byte`, or `None` if it cannot stand here.
    fn step(&mut self, byte: u8) -> Option<Expects> {
        use Expects::*;
        self.metadata_bytes += 1;
        if self.metadata_bytes > MAX_METADATA_BYTES {
            return None;
        }
        Some(match (self.expects, byte) {
            (Digit | Extension, b'\r') => SizeLf,
            (Digit | Semicolon, b' ' | b'\t') => Semicolon,
            (Digit | Semicolon, b';') => Extension,
            (FirstDigit | Digit, _) => {
                self.size = self.size.checked_mul(16)? + u64::from(char::from(byte).to_digit(16)?);
                Digit
            }
            (Extension, _) if is_field_byte(byte) => Extension,
            (SizeLf, b'\n') => {
                self.metadata_bytes = 0;
                if self.size == 0 { TrailerOrEnd } else { Data }
            }
            (DataCr, b'\r') => DataLf,
            (DataLf, b'\n') => FirstDigit,
            (TrailerOrEnd, b'\r') => EndLf,
            (TrailerOrEnd | TrailerName, _) if is_token_byte(byte) => TrailerName,
            (TrailerName, b':') => TrailerValue,
            (TrailerValue, b'\r') => TrailerLf,
            (TrailerValue, _) if is_field_byte(byte) => TrailerValue,
            (TrailerLf, b'\n') => TrailerOrEnd,
            (EndLf, b'\n') => Nothing,
            _ => return None,
        })
    }

    fn failure(&self) -> Expects {
        use Expects::*;
        Failed(match self.expects {
            FirstDigit | Digit | Semicolon | Extension | SizeLf => ProtocolError::ChunkSize,
            DataCr | DataLf => ProtocolError::ChunkEnd,
            _ => ProtocolError::Trailer,
        })
    }
}

//! Frames whose header holds their length.

use std::io;

use super::{Codec, Scan, cannot_frame};

/// Frames whose header holds their length, as an unsigned number.
///
/// By default the number is big-endian, and counts the bytes after the header.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LengthField {
    header_bytes: usize,
    offset: usize,
    width: usize,
    keeps_header: bool,
    little_endian: bool,
    counts_header: bool,
}

impl LengthField {
    /// The header is just the length, of `width` bytes. It is removed from frames that are received,
    /// and added to those that are sent.
    ///
    /// # Panics
    /// If `width` is not 1 to 8.
    #[track_caller]
    pub fn new(width: usize) -> LengthField {
        LengthField { keeps_header: false, ..LengthField::in_header(width, 0, width) }
    }

    /// The header has `header_bytes`, among which the length takes `width` bytes from `offset`.
    /// Payloads include the header, in both directions; one with a wrong length is not sent.
    ///
    /// # Panics
    /// If `width` is not 1 to 8, or the field does not fit in the header.
    #[track_caller]
    pub fn in_header(header_bytes: usize, offset: usize, width: usize) -> LengthField {
        assert!((1..=8).contains(&width), "a length field has 1 to 8 bytes, not {width}");
        assert!(
            offset.saturating_add(width) <= header_bytes,
            "{width} bytes at offset {offset} do not fit in a header of {header_bytes}"
        );
        LengthField {
            header_bytes,
            offset,
            width,
            keeps_header: true,
            little_endian: false,
            counts_header: false,
        }
    }

    /// The least significant byte comes first.
    pub fn little_endian(self) -> LengthField {
        LengthField { little_endian: true, ..self }
    }

    /// The length counts the header too.
    pub fn counts_header(self) -> LengthField {
        LengthField { counts_header: true, ..self }
    }

    /// The length of the frame at the start of `input`, with its header, once that is whole.
    #[inline]
    fn frame_bytes(&self, input: &[u8]) -> Option<usize> {
        let field = input.get(..self.header_bytes)?[self.offset..][..self.width].iter();
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        let number = if self.little_endian { field.rfold(0, push) } else { field.fold(0, push) };
        let uncounted = if self.counts_header { 0 } else { self.header_bytes };
        Some(usize::try_from(number).unwrap_or(usize::MAX).saturating_add(uncounted))
    }
}

impl Codec for LengthField {
    #[inline]
    fn scan(&mut self, input: &[u8]) -> io::Result<Scan> {
        let Some(end) = self.frame_bytes(input) else {
            return Ok(Scan::Incomplete { at_least: 0 });
        };
        if end < self.header_bytes {
            let header = self.header_bytes;
            let problem =
                format!("a frame's length is {end}, but its header alone has {header} bytes");
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        let payload = if self.keeps_header { 0 } else { self.header_bytes }..end;
        Ok(if end <= input.len() {
            Scan::Frame { payload, end }
        } else {
            Scan::Incomplete { at_least: payload.len() }
        })
    }

    #[inline]
    fn write_header(&self, payload: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        let (len, width) = (payload.len(), self.width);
        if self.keeps_header {
            return match self.frame_bytes(payload) {
                Some(stated) if stated == len => Ok(()),
                Some(stated) => Err(cannot_frame(format_args!(
                    "it has {len} bytes, but its header means {stated}"
                ))),
                None => Err(cannot_frame("it is shorter than its header")),
            };
        }
        let number = (len + if self.counts_header { width } else { 0 }) as u64;
        if width < 8 && number >> (8 * width) != 0 {
            return Err(cannot_frame(format_args!(
                "{number} does not fit in a {width}-byte length"
            )));
        }
        if self.little_endian {
            out.extend_from_slice(&number.to_le_bytes()[..width]);
        } else {
            out.extend_from_slice(&number.to_be_bytes()[8 - width..]);
        }
        Ok(())
    }
}

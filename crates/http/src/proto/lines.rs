//! Cutting a head into lines and fields (RFC 9112, sections 2.2 and 5).
//!
//! A line ends in CRLF or a bare LF. Any other control character but a tab is a fault, and so are
//! folded lines and space before a colon.

use super::ProtocolError;
use super::words::{line_length, token_length};

/// Takes the next line off `rest` and returns it without its end, or `None` if it has not ended.
#[inline(always)]
fn take_line<'a>(
    rest: &mut &'a [u8],
    fault: ProtocolError,
) -> Result<Option<&'a [u8]>, ProtocolError> {
    let (line, end) = rest.split_at(line_length(rest));
    *rest = match end.strip_prefix(b"\r\n") {
        Some(after) => after,
        None => match end {
            [b'\n', after @ ..] => after,
            [] | [b'\r'] => return Ok(None),
            _ => return Err(fault),
        },
    };
    Ok(Some(line))
}

/// Takes the first line that is not blank off `rest`, or returns `None` if it has not ended.
#[inline(always)]
pub(super) fn take_first_line<'a>(
    rest: &mut &'a [u8],
    fault: ProtocolError,
) -> Result<Option<&'a [u8]>, ProtocolError> {
    loop {
        match take_line(rest, fault)? {
            Some([]) => {}
            line => return Ok(line),
        }
    }
}

/// One field line. The value still has the white space around it.
pub(super) struct Field<'a> {
    /// Where the line starts in the head.
    pub(super) start: usize,
    pub(super) name: &'a [u8],
    pub(super) value: &'a [u8],
}

/// Hands `each` the fields in `rest`, which is the end of `input`, up to `most` of them. Returns
/// the length of the head, or `None` if it has not ended.
#[inline(always)]
pub(super) fn read_fields<'a>(
    input: &[u8],
    mut rest: &'a [u8],
    mut most: usize,
    mut each: impl FnMut(Field<'a>) -> Result<(), ProtocolError>,
) -> Result<Option<usize>, ProtocolError> {
    loop {
        let start = input.len() - rest.len();
        if rest.starts_with(b"\r\n") {
            return Ok(Some(start + 2));
        }
        let colon = token_length(rest);
        let Some(line) = take_line(&mut rest, ProtocolError::Header)? else { return Ok(None) };
        match line.split_at(colon) {
            (name @ [_, ..], [b':', value @ ..]) => {
                most = most.checked_sub(1).ok_or(ProtocolError::TooManyHeaders)?;
                each(Field { start, name, value })?;
            }
            ([], []) => return Ok(Some(start + 1)),
            _ => return Err(ProtocolError::Header),
        }
    }
}

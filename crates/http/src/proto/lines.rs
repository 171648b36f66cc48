//! Cutting a head into lines and fields (RFC 9112, sections 2.2 and 5).
//!
//! A line ends in CRLF or a bare LF. Any other control character but a tab is a fault, and so are
//! folded lines and space before a colon.

use super::ProtocolError;
use super::grammar::{is_field_byte, is_token_byte};

/// `byte` in every place of a word.
const fn repeated(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// How many bytes at the start of `text` are surely at least `least`, and not DEL. It looks at
/// eight at a time, and may stop short; the caller goes on byte by byte.
#[inline(always)]
fn skip_plain(text: &[u8], least: u8) -> usize {
    let words = text.as_chunks::<8>().0;
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // An ASCII byte gains its top bit by the subtraction if it is too small, or by the addition
        // if it is DEL.
        let moved = word.wrapping_sub(repeated(least)) | word.wrapping_add(repeated(1));
        let marks = moved & !word & repeated(0x80);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8
}

/// Splits `text` before its first space or control character.
#[inline(always)]
pub(super) fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let mut end = skip_plain(text, b'!');
    while text.get(end).is_some_and(|&byte| byte > b' ' && byte != 0x7f) {
        end += 1;
    }
    text.split_at(end)
}

/// Takes the next line off `rest` and returns it without its end, or `None` if it has not ended.
#[inline(always)]
fn take_line<'a>(
    rest: &mut &'a [u8],
    fault: ProtocolError,
) -> Result<Option<&'a [u8]>, ProtocolError> {
    let (line, after) = rest.split_at(skip_plain(rest, b' '));
    if let Some(after) = after.strip_prefix(b"\r\n") {
        *rest = after;
        return Ok(Some(line));
    }
    let Some((length, ending)) = find_line_end(rest, line.len(), fault)? else { return Ok(None) };
    let line = &rest[..length];
    *rest = &rest[length + ending..];
    Ok(Some(line))
}

/// The length of the first line of `text` and of its end, given that `from` bytes are in it.
#[inline(never)]
fn find_line_end(
    text: &[u8],
    from: usize,
    fault: ProtocolError,
) -> Result<Option<(usize, usize)>, ProtocolError> {
    let length = from + text[from..].iter().take_while(|&&byte| is_field_byte(byte)).count();
    match text[length..] {
        [b'\r', b'\n', ..] => Ok(Some((length, 2))),
        [b'\n', ..] => Ok(Some((length, 1))),
        [] | [b'\r'] => Ok(None),
        _ => Err(fault),
    }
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
        let Some(line) = take_line(&mut rest, ProtocolError::Header)? else { return Ok(None) };
        let colon = line.iter().take_while(|&&byte| is_token_byte(byte)).count();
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

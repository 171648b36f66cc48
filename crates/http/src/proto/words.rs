//! Searches that look at eight bytes at once, in an ordinary register.
//!
//! The parts of a head are short, so this does as well as vector instructions, whose results take
//! longer to come. In each search, arithmetic sets the top bit of the bytes to stop at. It may
//! stop too early, never too late, and the exact rule goes on from there.

use super::grammar::{is_field_byte, is_token_byte};

/// `byte` in every place of a word.
const fn all(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// How many bytes at the start of `text` surely have no mark. Less than a word is not looked at.
#[inline(always)]
fn skip(text: &[u8], mark: impl Fn(u64) -> u64) -> usize {
    let marks = |word: &[u8; 8]| mark(u64::from_le_bytes(*word)) & all(0x80);
    let first = |marks: u64| marks.trailing_zeros() as usize / 8;
    let (pairs, last) = text.as_chunks().0.as_chunks::<2>();
    let mut at = 0;
    for [low, high] in pairs {
        if let marks @ 1.. = marks(low) {
            return at + first(marks);
        }
        if let marks @ 1.. = marks(high) {
            return at + 8 + first(marks);
        }
        at += 16;
    }
    at + last.first().map_or(0, |word| first(marks(word)))
}

/// The length of the run of bytes that `belong`, given that the first `known` do.
#[inline(always)]
fn finish(text: &[u8], mut known: usize, belongs: impl Fn(u8) -> bool) -> usize {
    while text.get(known).is_some_and(|&byte| belongs(byte)) {
        known += 1;
    }
    known
}

/// Marks the bytes below `least` by the subtraction, DEL by the addition, and all that are not
/// ASCII, which are rare, by one or the other.
#[inline(always)]
fn mark_low(word: u64, least: u8) -> u64 {
    word.wrapping_sub(all(least)) | word.wrapping_add(all(1))
}

/// How many bytes come before the first control character but a tab.
#[inline(always)]
pub(super) fn line_length(text: &[u8]) -> usize {
    finish(text, skip(text, |word| mark_low(word, b' ')), |byte| {
        byte != b'\r' && is_field_byte(byte)
    })
}

/// How many bytes come before the first space or control character.
#[inline(always)]
pub(super) fn word_length(text: &[u8]) -> usize {
    finish(text, skip(text, |word| mark_low(word, b'!')), |byte| byte > b' ' && byte != 0x7f)
}

/// How many bytes at the start of `text` make a token.
#[inline(always)]
pub(super) fn token_length(text: &[u8]) -> usize {
    // Nearly every name has only letters and hyphens.
    let usual = skip(text, |word| {
        let lower = word | all(0x20);
        let not_letter =
            !lower.wrapping_add(all(0x80 - b'a')) | lower.wrapping_add(all(0x7f - b'z'));
        let not_hyphen = (word ^ all(b'-')).wrapping_add(all(0x7f));
        (not_letter & not_hyphen) | word
    });
    finish(text, usual, is_token_byte)
}

/// How many bytes come before the first `?`.
#[inline(always)]
pub(crate) fn path_length(target: &[u8]) -> usize {
    let known = skip(target, |word| (word ^ all(b'?')).wrapping_sub(all(1)) & !word);
    finish(target, known, |byte| byte != b'?')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_search_agrees_with_its_rule_for_every_pair_of_bytes() {
        type Case = (fn(&[u8]) -> usize, fn(u8) -> bool);
        let cases: [Case; 4] = [
            (line_length, is_field_byte),
            (word_length, |byte| byte != b' ' && !byte.is_ascii_control()),
            (token_length, is_token_byte),
            (path_length, |byte| byte != b'?'),
        ];
        for pair in 0..=u16::MAX {
            let (mut text, at) = ([b'a'; 19], usize::from(pair % 17));
            text[at..at + 2].copy_from_slice(&pair.to_le_bytes());
            for (search, belongs) in cases {
                let expected = text.iter().take_while(|&&byte| belongs(byte)).count();
                assert_eq!(search(&text), expected, "{}", text.escape_ascii());
            }
        }
    }
}

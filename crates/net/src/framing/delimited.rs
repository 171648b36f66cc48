//! Frames that end with a mark. However a frame arrives, the time to find its end is linear.

use std::sync::Arc;
use std::{io, mem};

use memchr::memchr;
use memchr::memmem::Finder;

use super::{Codec, Scan, cannot_frame};

/// Lines that end with `\n` or `\r\n`, which is not part of the payload. A last line needs no end.
///
/// A payload that contains `\n` is not sent, since the peer would take it for two lines.
#[derive(Clone, Debug, Default)]
pub struct Lines {
    sends_crlf: bool,
    searched: usize,
}

impl Lines {
    /// Sends `\n` after each line.
    pub fn new() -> Lines {
        Lines::default()
    }

    /// Sends `\r\n` after each line.
    pub fn crlf() -> Lines {
        Lines { sends_crlf: true, searched: 0 }
    }
}

impl Codec for Lines {
    #[inline]
    fn scan(&mut self, input: &[u8]) -> io::Result<Scan> {
        let from = mem::take(&mut self.searched);
        let length_up_to = |end: usize| end - usize::from(input[..end].ends_with(b"\r"));
        Ok(match memchr(b'\n', &input[from..]) {
            Some(at) => Scan::Frame { payload: 0..length_up_to(from + at), end: from + at + 1 },
            None => {
                self.searched = input.len();
                Scan::Incomplete { at_least: length_up_to(input.len()) }
            }
        })
    }

    fn end_completes_frame(&self) -> bool {
        true
    }

    #[inline]
    fn write_header(&self, payload: &[u8], _: &mut Vec<u8>) -> io::Result<()> {
        memchr(b'\n', payload).map_or(Ok(()), |_| Err(cannot_frame("it contains a line break")))
    }

    #[inline]
    fn write_trailer(&self, _: &[u8], out: &mut Vec<u8>) {
        if self.sends_crlf {
            out.push(b'\r');
        }
        out.push(b'\n');
    }
}

/// Frames that end with given bytes, which are not part of the payload.
///
/// A payload in which the peer would find the delimiter too early is not sent.
#[derive(Clone, Debug)]
pub struct Delimiter {
    finder: Arc<Finder<'static>>,
    searched: usize,
}

impl Delimiter {
    /// Frames that end with `delimiter`.
    ///
    /// # Panics
    /// If it is empty.
    #[track_caller]
    pub fn new(delimiter: impl AsRef<[u8]>) -> Delimiter {
        assert!(!delimiter.as_ref().is_empty(), "a delimiter needs at least one byte");
        Delimiter { finder: Arc::new(Finder::new(&delimiter).into_owned()), searched: 0 }
    }

    /// The lengths of the ends of `bytes` with which the delimiter begins, longest first.
    fn beginnings(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let delimiter = self.finder.needle();
        (1..delimiter.len()).rev().filter(move |&len| bytes.ends_with(&delimiter[..len]))
    }
}

impl Codec for Delimiter {
    fn scan(&mut self, input: &[u8]) -> io::Result<Scan> {
        let from = mem::take(&mut self.searched);
        Ok(match self.finder.find(&input[from..]) {
            Some(at) => {
                Scan::Frame { payload: 0..from + at, end: from + at + self.finder.needle().len() }
            }
            None => {
                let undecided = self.beginnings(input).next().unwrap_or(0);
                self.searched = input.len() - undecided;
                Scan::Incomplete { at_least: self.searched }
            }
        })
    }

    fn write_header(&self, payload: &[u8], _: &mut Vec<u8>) -> io::Result<()> {
        let delimiter = self.finder.needle();
        let completed_early = |len: usize| delimiter.starts_with(&delimiter[len..]);
        if self.finder.find(payload).is_some() || self.beginnings(payload).any(completed_early) {
            return Err(cannot_frame("the peer would find the delimiter in it"));
        }
        Ok(())
    }

    fn write_trailer(&self, _: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(self.finder.needle());
    }
}

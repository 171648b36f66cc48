//! Reading a file by lines, in memory that depends only on the longest line.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_core::Stream;

use super::File;

const READ_BYTES: usize = 128 * 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The lines of a [`File`], without their endings. It is also a [`Stream`] of `String`s.
///
/// A line ends at `\n`, `\r\n` or `\r`, or at the end of the file. A UTF-8 byte order mark before the
/// first is skipped. After a line that is too long or not UTF-8, reading can go on with the next.
#[derive(Debug)]
pub struct Lines {
    file: File,
    max_line_bytes: usize,
    /// How many lines have been given or refused.
    number: u64,
    /// How many unread bytes are known to have no line ending.
    searched: usize,
    after_carriage_return: bool,
    /// Whether the unread bytes begin in a line that was refused for its length.
    skipping: bool,
}

impl Lines {
    pub(super) fn new(file: File) -> Lines {
        Lines {
            file,
            max_line_bytes: 16 << 20,
            number: 0,
            searched: 0,
            after_carriage_return: false,
            skipping: false,
        }
    }

    /// Refuses longer lines. Default: 16 MiB.
    #[must_use]
    pub fn max_line_bytes(mut self, limit: usize) -> Lines {
        self.max_line_bytes = limit;
        self
    }

    /// The next line, without a copy; `None` at the end. Dropping the future loses no line.
    ///
    /// # Errors
    /// `InvalidData`, with its number, for a line that is too long or not UTF-8.
    pub async fn next_line(&mut self) -> io::Result<Option<&str>> {
        let span = poll_fn(|cx| self.poll_span(cx)).await?;
        span.map(|span| self.take_text(span)).transpose()
    }

    /// Like [`next_line`](Lines::next_line), also when dropped, for lines that need not be UTF-8.
    pub async fn next_bytes(&mut self) -> io::Result<Option<&[u8]>> {
        Ok(poll_fn(|cx| self.poll_span(cx)).await?.map(|span| self.take(span)))
    }

    #[inline]
    fn take(&mut self, Span { line, ending }: Span) -> &[u8] {
        let bytes = &self.file.consume(line + ending)[..line];
        bytes.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.number == 1).unwrap_or(bytes)
    }

    #[inline]
    fn take_text(&mut self, span: Span) -> io::Result<&str> {
        let number = self.number;
        str::from_utf8(self.take(span))
            .map_err(|error| invalid(format!("line {number} is not UTF-8: {error}")))
    }

    #[inline]
    fn poll_span(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<Span>>> {
        ready!(self.file.poll_up_to_date(cx))?;
        loop {
            if let Some(span) = self.search()? {
                return Poll::Ready(Ok(Some(span)));
            }
            if ready!(self.file.poll_fill_more(cx, READ_BYTES))? == 0 {
                let line = self.file.unread().len();
                return Poll::Ready(Ok((line > 0).then(|| self.found(line, 0))));
            }
        }
    }

    /// Looks for a whole line in what has been read.
    #[inline]
    fn search(&mut self) -> io::Result<Option<Span>> {
        loop {
            let unread = self.file.unread();
            let Some(&first) = unread.first() else { return Ok(None) };
            // A line is given as soon as its `\r` is seen, since a pipe may send nothing after it.
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                self.file.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', &unread[self.searched..]);
            let line = end.map_or(unread.len(), |end| self.searched + end);
            self.after_carriage_return = unread.get(line) == Some(&b'\r');
            if !self.skipping && line <= self.max_line_bytes {
                self.searched = line;
                return Ok(end.map(|_| self.found(line, 1)));
            }
            self.file.consume(line + usize::from(end.is_some()));
            self.searched = 0;
            if !std::mem::replace(&mut self.skipping, end.is_none()) {
                self.number += 1;
                let (number, limit) = (self.number, self.max_line_bytes);
                return Err(invalid(format!("line {number} is longer than {limit} bytes")));
            }
        }
    }

    #[inline]
    fn found(&mut self, line: usize, ending: usize) -> Span {
        (self.number, self.searched) = (self.number + 1, 0);
        Span { line, ending }
    }
}

/// The lengths of the line at the front of the unread bytes, and of its ending.
struct Span {
    line: usize,
    ending: usize,
}

#[cold]
fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

impl Stream for Lines {
    type Item = io::Result<String>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let span = ready!(self.poll_span(cx)).transpose();
        Poll::Ready(span.map(|span| self.take_text(span?).map(str::to_owned)))
    }
}

//! What protocols on a byte stream share: replies in order, found by a framer.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use corering_net::{ReadHalf, TcpStream, WriteHalf, tls};
use memchr::memmem::Finder;

use super::{Connection, Failure, Reply, Request};

/// Writes requests, and finds the ends of replies in bytes that may be cut anywhere.
pub(super) trait Framer: 'static {
    fn write(&mut self, request: &mut Request, out: &WriteHalf) -> io::Result<()>;

    /// Reads on in the oldest reply. Returns the bytes consumed, and the reply if that ends it.
    /// The stream fills in its size.
    fn read(&mut self, input: &[u8]) -> Result<(usize, Option<Reply>), Failure>;

    /// The reply that the end of the stream completes, if it does.
    fn at_end(&mut self) -> Option<Reply> {
        None
    }
}

/// Queues bytes that every thread sends. Small ones are copied, which is cheaper than having the
/// threads contend for their reference count.
#[inline]
pub(super) fn queue(out: &WriteHalf, bytes: &Bytes) -> io::Result<()> {
    if bytes.len() < 16 * 1024 { out.queue(bytes) } else { out.queue_shared(bytes.clone()) }
}

pub(super) struct Stream<F> {
    framer: F,
    reader: ReadHalf,
    writer: WriteHalf,
    awaited: usize,
    /// Bytes consumed of the oldest reply.
    received: usize,
}

impl<F: Framer> Stream<F> {
    pub(super) fn new(stream: TcpStream, framer: F) -> Self {
        let (reader, writer) = stream.into_split();
        Self::on_halves(reader, writer, framer)
    }

    pub(super) fn on_halves(reader: ReadHalf, writer: WriteHalf, framer: F) -> Self {
        Self { framer, reader, writer, awaited: 0, received: 0 }
    }

    #[inline]
    fn finish(&mut self, mut reply: Reply) -> Reply {
        reply.bytes = std::mem::take(&mut self.received);
        self.awaited -= 1;
        // Taking these bytes for the next reply would report a latency that never was.
        if self.awaited == 0 && !self.reader.buffer().is_empty() {
            let surplus = self.reader.buffer().len();
            let failure = Failure::new(
                "surplus bytes",
                format_args!("{surplus} more bytes followed the end of the reply"),
            );
            reply = Reply { last: true, ..Reply::failed(reply.bytes, failure) };
        }
        reply
    }
}

impl<F: Framer> Connection for Stream<F> {
    #[inline]
    fn send(&mut self, request: &mut Request) {
        self.awaited += 1;
        // A socket keeps its first error, and the reader reports it after the data.
        let _ = self.framer.write(request, &self.writer);
    }

    #[inline]
    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<Reply, Failure>> {
        loop {
            let input = self.reader.buffer();
            if !input.is_empty() {
                if self.awaited == 0 {
                    return Poll::Ready(Err(Failure::new(
                        "surplus bytes",
                        "the server spoke unasked",
                    )));
                }
                let (consumed, reply) = self.framer.read(input)?;
                self.reader.consume(consumed);
                self.received += consumed;
                if let Some(reply) = reply {
                    return Poll::Ready(Ok(self.finish(reply)));
                }
            }
            let filled = match ready!(self.reader.poll_fill_more(cx)) {
                // Many servers end TLS without a word, and the framer knows if a reply was cut.
                Err(error) if tls::is_truncation(&error) => 0,
                filled => filled?,
            };
            if filled == 0 {
                let received = self.received + self.reader.buffer().len();
                let reply = self.framer.at_end().map(|reply| self.finish(reply));
                return Poll::Ready(reply.ok_or_else(|| Failure::closed_early(received)));
            }
        }
    }
}

impl<F> Drop for Stream<F> {
    fn drop(&mut self) {
        // A graceful close would hold the descriptor for as long as the server stalls.
        if self.awaited > 0 {
            self.writer.abort();
        }
    }
}

/// Looks for an expected text in a reply that comes in pieces, keeping only enough to span a cut.
#[derive(Debug, Clone)]
pub(super) struct Search {
    finder: Finder<'static>,
    tail: Vec<u8>,
    found: bool,
}

impl Search {
    pub(super) fn new(text: &[u8]) -> Self {
        Self { finder: Finder::new(text).into_owned(), tail: Vec::new(), found: false }
    }

    pub(super) fn text(&self) -> &[u8] {
        self.finder.needle()
    }

    pub(super) fn feed(&mut self, piece: &[u8]) {
        self.found = self.found || self.finder.find(piece).is_some();
        if !self.found {
            let span = self.text().len();
            self.tail.extend_from_slice(&piece[..span.min(piece.len())]);
            self.found = self.finder.find(&self.tail).is_some();
            if piece.len() > span {
                self.tail.extend_from_slice(&piece[piece.len() - span..]);
            }
            self.tail.drain(..self.tail.len().saturating_sub(span));
        }
    }

    /// Ends one reply. Its content is never quoted, since it may hold anything.
    pub(super) fn finish(&mut self) -> Option<Failure> {
        self.tail.clear();
        let found = std::mem::take(&mut self.found) || self.text().is_empty();
        (!found).then(Self::failure)
    }

    /// Like feeding a whole reply and finishing it.
    pub(super) fn in_whole(&self, reply: &[u8]) -> Option<Failure> {
        self.finder.find(reply).is_none().then(Self::failure)
    }

    fn failure() -> Failure {
        Failure::new("unexpected reply", "it does not contain the expected text")
    }
}

/// Feeds `input` to a framer in pieces of `size`, as a stream would, and returns its replies.
#[cfg(test)]
pub(super) fn replies_in_pieces(framer: &mut impl Framer, input: &[u8], size: usize) -> Vec<Reply> {
    let (mut buffer, mut replies) = (Vec::new(), Vec::new());
    for piece in input.chunks(size) {
        buffer.extend_from_slice(piece);
        while !buffer.is_empty() {
            let (consumed, reply) = framer.read(&buffer).unwrap();
            buffer.drain(..consumed);
            let Some(reply) = reply else { break };
            replies.push(reply);
        }
    }
    replies
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_search_in_pieces_equals_a_search_of_the_whole(whole in "[ab]{0,30}", text in "[ab]{1,5}", size in 1..9usize) {
            let mut search = Search::new(text.as_bytes());
            whole.as_bytes().chunks(size).for_each(|piece| search.feed(piece));
            prop_assert_eq!(search.finish().is_none(), whole.contains(&text));
        }
    }
}

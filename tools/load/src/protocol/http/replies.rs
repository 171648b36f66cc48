//! HTTP/1.1 on one connection: sending prepared requests, and checking the replies.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use corering_http::Method;
use corering_http::proto::{BodyDecoder, HeadLimits, HeadParser, ProtocolError, ResponseHead};
use corering_net::WriteHalf;

use super::Script;
use crate::protocol::stream::{Framer, Search, queue};
use crate::protocol::{Failure, Reply, Request};

pub(super) struct Replies {
    script: Arc<Script>,
    /// The targets of the requests in flight.
    awaited: VecDeque<usize>,
    parser: HeadParser,
    /// The last head as it was parsed, with its target and its bytes. Most servers repeat a head
    /// until their clock ticks, and comparing is several times cheaper than parsing.
    known: Option<(ResponseHead, usize)>,
    known_bytes: Vec<u8>,
    /// The reply whose body is being read.
    current: Option<(ResponseHead, BodyDecoder)>,
    search: Option<Box<Search>>,
}

impl Replies {
    pub(super) fn new(script: Arc<Script>) -> Self {
        Self {
            awaited: VecDeque::new(),
            parser: HeadParser::default(),
            known: None,
            known_bytes: Vec::new(),
            current: None,
            search: script.search.clone().map(Box::new),
            script,
        }
    }

    #[inline]
    fn head(&mut self, input: &[u8]) -> Result<Option<ResponseHead>, Failure> {
        let target = self.awaited[0];
        if let Some((head, known_target)) = self.known
            && known_target == target
            && input.starts_with(&self.known_bytes)
        {
            return Ok(Some(head));
        }
        let method: &Method = &self.script.requests[target].method;
        let head = self.parser.response(input, HeadLimits::default(), method, None);
        let head = head.map_err(|error| malformed(error, input))?;
        // Forgetting it at a partial head lets the parser see that head to its end.
        self.known = head.map(|head| (head, target));
        self.known_bytes.clear();
        self.known_bytes.extend_from_slice(&input[..head.map_or(0, |head| head.length)]);
        Ok(head)
    }

    #[inline]
    fn finish(&mut self, head: ResponseHead) -> Reply {
        self.awaited.pop_front();
        let mismatch = self.search.as_mut().and_then(|search| search.finish());
        let failure = self.script.statuses.failure(head.status).or(mismatch);
        Reply { last: !head.keep_alive, ..Reply::unless(failure) }
    }
}

#[cold]
fn malformed(error: ProtocolError, input: &[u8]) -> Failure {
    if error != ProtocolError::StatusLine {
        return Failure::new("malformed reply", error);
    }
    // An echo would hand back our own request line, whose query may hold a secret.
    let line = input.split(|byte| b"\r\n?".contains(byte)).next().unwrap_or_default();
    Failure::new("bad status line", line[..line.len().min(60)].escape_ascii())
}

impl Framer for Replies {
    #[inline]
    fn write(&mut self, request: &mut Request, out: &WriteHalf) -> io::Result<()> {
        self.awaited.push_back(request.target);
        let prepared = &self.script.requests[request.target];
        match prepared.head.fixed() {
            Some(head) => out.queue(head)?,
            None => out.queue_with(|out| prepared.head.render(request, out))?,
        }
        if prepared.body.is_empty() { Ok(()) } else { queue(out, &prepared.body) }
    }

    #[inline]
    fn read(&mut self, input: &[u8]) -> Result<(usize, Option<Reply>), Failure> {
        let mut at = 0;
        let (head, mut body) = loop {
            if let Some(current) = self.current.take() {
                break current;
            }
            let Some(head) = self.head(&input[at..])? else { return Ok((at, None)) };
            at += head.length;
            if !head.is_interim() {
                break (head, BodyDecoder::new(head.framing));
            }
        };
        let look = |data: &[u8]| self.search.iter_mut().for_each(|search| search.feed(data));
        at += body.decode_all(&input[at..], look).map_err(|error| malformed(error, input))?;
        if body.is_done() {
            return Ok((at, Some(self.finish(head))));
        }
        self.current = Some((head, body));
        Ok((at, None))
    }

    fn at_end(&mut self) -> Option<Reply> {
        let (head, mut body) = self.current.take()?;
        body.end_of_input().ok().map(|()| self.finish(head))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::stream::replies_in_pieces;
    use crate::protocol::{Http, HttpOptions};

    const FORMS: [(&str, Option<&str>); 5] = [
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello", None),
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhowdy", Some("unexpected reply")),
        ("HTTP/1.1 503 Busy\r\nContent-Length: 5\r\n\r\nhello", Some("status 503")),
        (
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
            None,
        ),
        (
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Created\r\nContent-Length: 6\r\n\r\n hello",
            None,
        ),
    ];

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn each_reply_is_judged_alike_however_the_stream_is_cut(forms in prop::collection::vec(0..5usize, 1..12), size in 1..200usize) {
            let options = HttpOptions { expect: Some(b"hello".into()), ..HttpOptions::default() };
            let mut framer = Replies::new(Http::new(&"http://h/".parse().unwrap(), &options).unwrap().script);
            framer.awaited.resize(forms.len(), 0);
            let input: String = forms.iter().map(|&form| FORMS[form].0).collect();
            let replies = replies_in_pieces(&mut framer, input.as_bytes(), size);
            let causes = replies.iter().map(|reply| reply.failure.as_ref().map(|failure| &*failure.cause));
            prop_assert!(causes.eq(forms.iter().map(|&form| FORMS[form].1)));
        }
    }
}

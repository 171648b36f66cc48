//! A connection to a server, and when it may carry another request.

use std::cell::RefCell;
use std::io;
use std::task::{Context, Poll, Waker, ready};

use corering_net::pool::Reusable;
use corering_net::{ReadHalf, WriteHalf, tls};
use http::Method;

use super::error::invalid_data;
use crate::Headers;
use crate::proto::{HeadLimits, HeadParser, ResponseHead};
use crate::timer::Timer;

/// A server that sends more 1xx responses than this to one request is not going to answer it.
const MOST_INTERIM_RESPONSES: u8 = 100;

pub(super) struct Connection {
    pub(super) reader: RefCell<ReadHalf>,
    pub(super) writer: WriteHalf,
    /// It stays armed between requests, so that a timeout costs one store.
    pub(super) timer: Timer,
    pub(super) state: State,
}

#[derive(PartialEq, Eq)]
pub(super) enum State {
    Idle,
    /// A request or its response is unfinished.
    Busy,
    /// Its last exchange is over, and no other may follow.
    Spent,
}

impl Connection {
    pub(super) fn new((reader, writer): (ReadHalf, WriteHalf)) -> Box<Self> {
        Box::new(Self { reader: reader.into(), writer, timer: Timer::new(), state: State::Idle })
    }
}

impl Reusable for Box<Connection> {
    /// It also listens while the connection is idle: whatever a server says unasked would
    /// otherwise pass for the next response.
    #[inline]
    fn is_reusable(&self) -> bool {
        let mut reader = self.reader.borrow_mut();
        self.state == State::Idle
            && !self.writer.is_closed()
            && reader.buffer().is_empty()
            && reader.poll_fill_more(&mut Context::from_waker(Waker::noop())).is_pending()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A clean close would go on sending the rest of an upload, and reading a download.
        if self.state == State::Busy {
            self.writer.abort();
        }
    }
}

/// Reads past interim responses to the head of the final one.
#[derive(Default)]
pub(super) struct HeadReader {
    parser: HeadParser,
    interim_responses: u8,
    /// Whether any byte has come.
    pub(super) has_heard: bool,
}

impl HeadReader {
    #[inline]
    pub(super) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        reader: &mut ReadHalf,
        limits: HeadLimits,
        method: &Method,
        headers: &mut Headers,
    ) -> Poll<io::Result<ResponseHead>> {
        loop {
            while !reader.buffer().is_empty() {
                self.has_heard = true;
                let parsed = self.parser.response(reader.buffer(), limits, method, Some(headers));
                let Some(head) = parsed.map_err(invalid_data)? else { break };
                reader.consume(head.length);
                if !head.is_interim() {
                    return Poll::Ready(Ok(head));
                }
                self.interim_responses += 1;
                if self.interim_responses > MOST_INTERIM_RESPONSES {
                    return Poll::Ready(Err(invalid_data("there are too many 1xx responses")));
                }
            }
            match ready!(reader.poll_fill_more(cx)) {
                Ok(1..) => {}
                Err(error) if !tls::is_truncation(&error) => return Poll::Ready(Err(error)),
                _ => {
                    let message = "the connection was closed before a response had come";
                    return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, message)));
                }
            }
        }
    }
}

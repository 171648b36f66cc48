//! A body that arrives on a stream. The peer may send more only as its holder reads.

use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use corering_runtime::budget;
use h2::RecvStream;

use super::to_io_error;
use crate::timer::{Timer, Wait};

pub(crate) struct Receiving {
    /// A failure lasts, so that a part never passes for the whole.
    stream: Result<RecvStream, io::ErrorKind>,
    timer: Timer,
}

impl Receiving {
    pub(crate) fn new(stream: RecvStream) -> Self {
        Self { stream: Ok(stream), timer: Timer::new() }
    }

    /// The next bytes. It fails with `TimedOut` after a wait of `limit`, if there is one.
    pub(crate) fn poll(
        &mut self,
        cx: &mut Context<'_>,
        limit: Option<Duration>,
    ) -> Poll<Option<io::Result<Bytes>>> {
        let stream = self.stream.as_mut().map_err(|kind| io::Error::from(*kind))?;
        let error = loop {
            ready!(budget::poll_proceed(cx));
            match stream.poll_data(cx) {
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(Some(Ok(data))) if data.is_empty() => {}
                Poll::Ready(Some(Ok(data))) => {
                    self.timer.clear();
                    // A stream that has failed says so at the next read.
                    let _ = stream.flow_control().release_capacity(data.len());
                    return Poll::Ready(Some(Ok(data)));
                }
                Poll::Ready(Some(Err(error))) => break to_io_error(error),
                Poll::Pending => {
                    let Some(limit) = limit else { return Poll::Pending };
                    ready!(self.timer.poll(cx, Wait::Body, limit));
                    let message = format!("the body stalled for {limit:?}");
                    break io::Error::new(io::ErrorKind::TimedOut, message);
                }
            }
        };
        Poll::Ready(Some(Err(self.fail(error))))
    }

    /// Lets the stream go, and makes every later read fail as well.
    pub(crate) fn fail(&mut self, error: io::Error) -> io::Error {
        self.stream = Err(error.kind());
        error
    }
}

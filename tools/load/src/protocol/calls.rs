//! A connection made of an async client.

use std::fmt;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::future::{Join, Ready, join, ready};
use futures_util::stream::FuturesUnordered;

use super::{Connection, Failure, Reply, Request};

/// Makes a [`Connection`] of a function that starts a request and returns the future of its
/// reply. With `--pipeline N`, up to N of those futures run at once, and may end in any order.
///
/// A future that returns `Err` gives the whole connection up. After a timeout the function and
/// its futures are dropped, and with them the client that they hold.
pub struct Calls<F, Call: Future> {
    start: F,
    running: FuturesUnordered<Join<Ready<u64>, Call>>,
}

impl<F, Call> Calls<F, Call>
where
    F: FnMut(&mut Request) -> Call,
    Call: Future<Output = Result<Reply, Failure>>,
{
    /// A connection that calls `start` for each request.
    pub fn new(start: F) -> Self {
        Self { start, running: FuturesUnordered::new() }
    }
}

impl<F, Call> Connection for Calls<F, Call>
where
    F: FnMut(&mut Request) -> Call + 'static,
    Call: Future<Output = Result<Reply, Failure>> + 'static,
{
    fn send(&mut self, request: &mut Request) {
        self.running.push(join(ready(request.id), (self.start)(request)));
    }

    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Result<Reply, Failure>> {
        match self.running.poll_next_unpin(cx) {
            Poll::Ready(Some((id, reply))) => {
                Poll::Ready(reply.map(|reply| Reply { id: Some(id), ..reply }))
            }
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }
}

impl<F, Call: Future> fmt::Debug for Calls<F, Call> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").field("running", &self.running.len()).finish_non_exhaustive()
    }
}

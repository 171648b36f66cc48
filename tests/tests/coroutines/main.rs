//! The coroutine toolkit: groups, generators, channels, locks, other workers, files and the paused
//! clock.

mod channels;
mod clock;
mod descriptors;
mod examples;
mod files;
mod generators;
mod groups;
mod lines;
mod locks;
mod threads;

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// Polls by hand, so that a test decides exactly where a future is dropped.
fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// Starts `future`, which must then be waiting.
#[track_caller]
fn waiting<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(poll(&mut future).is_pending());
    future
}

/// Lets `future` run for this many polls, and then drops it.
async fn for_polls<F: Future>(polls: usize, future: F) -> Option<F::Output> {
    let mut future = Box::pin(future);
    for _ in 0..polls {
        corering::time::sleep(std::time::Duration::from_micros(20)).await;
        if let Poll::Ready(output) = poll(&mut future) {
            return Some(output);
        }
    }
    None
}

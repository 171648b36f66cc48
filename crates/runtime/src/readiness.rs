//! Awaiting any descriptor.

use std::future::poll_fn;
use std::io;
use std::os::fd::AsFd;
use std::task::{Context, Poll};

use corering_driver::{Interest, Watched};

use crate::budget;
use crate::runtime::driver;

/// Awaits a pipe, standard input, a C library's socket or any other descriptor, while its owner
/// does the reading and writing.
///
/// Readiness is a level, as with poll(2): a descriptor that stays ready is reported again, and one
/// that has hung up or failed counts as ready. If anything else reads or writes the descriptor,
/// make it non-blocking, since it may no longer be ready by the time that it is used.
#[derive(Debug)]
pub struct Readiness(Watched);

impl Readiness {
    /// Watches a duplicate of `fd`, so the file stays open until this is dropped too.
    ///
    /// # Errors
    /// If the process is out of descriptors.
    ///
    /// # Panics
    /// Outside a runtime.
    #[track_caller]
    pub fn new(fd: impl AsFd) -> io::Result<Readiness> {
        driver().watch(fd.as_fd().try_clone_to_owned()?).map(Readiness)
    }

    /// Waits until a read would not block. Dropping the future has no effect.
    pub async fn readable(&self) -> io::Result<()> {
        self.ready(Interest::Readable).await
    }

    /// Waits until a write would not block. Dropping the future has no effect.
    pub async fn writable(&self) -> io::Result<()> {
        self.ready(Interest::Writable).await
    }

    async fn ready(&self, interest: Interest) -> io::Result<()> {
        self.0.forget(interest);
        poll_fn(|cx| self.poll(cx, interest)).await
    }

    pub(crate) fn poll(&self, cx: &Context<'_>, interest: Interest) -> Poll<io::Result<()>> {
        budget::charge(cx, || self.0.poll_ready(cx, interest))
    }
}

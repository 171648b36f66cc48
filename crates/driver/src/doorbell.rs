//! How another thread ends a worker's wait.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

/// Ends the current or the next wait of one driver, from any thread, also after the driver has gone.
///
/// Backends watch the eventfd's edges and never read it: its 64-bit count cannot fill up.
#[derive(Clone, Debug)]
pub struct Doorbell(Arc<OwnedFd>);

impl Doorbell {
    pub(crate) fn new() -> io::Result<Doorbell> {
        Ok(Doorbell(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }

    /// Rings it, at the cost of one system call.
    pub fn ring(&self) {
        let written = rustix::io::write(&self.0, &1u64.to_ne_bytes());
        debug_assert_eq!(written, Ok(8));
    }

    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

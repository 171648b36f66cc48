//! What can be chosen when a driver is built.

use std::fmt;
use std::time::Duration;

/// The kernel interface that a worker does its I/O through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Backend {
    /// io_uring, on Linux 6.1 and later.
    Uring,
    /// epoll.
    Epoll,
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Backend::Uring => "io_uring",
            Backend::Epoll => "epoll",
        })
    }
}

/// The sizes and limits of one worker's I/O.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Entries in io_uring's submission queue. When it fills, it is submitted early. Default: 512.
    pub submission_entries: u32,
    /// Entries in io_uring's completion queue; no fewer than in the submission queue. The kernel
    /// keeps what overflows for the next turn. Default: 8,192.
    pub completion_entries: u32,
    /// Receive buffers of 16 KiB that the worker's sockets share, rounded up to a power of two. An
    /// eighth as many serve datagrams, and a few large ones bulk streams. Sockets that find none free
    /// queue for the next turn. Default: 256.
    pub receive_buffers: u16,
    /// Bytes in a socket's outbox at which writers wait. Default: 256 KiB.
    pub high_water_bytes: usize,
    /// How long a dropped stream waits for the peer's EOF once the peer has all the data.
    /// Default: 1 s.
    pub linger: Duration,
    /// How long a dropped stream keeps trying to deliver without progress. Bytes that are still
    /// queued then are abandoned with a reset. Default: 60 s.
    pub stall_timeout: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            submission_entries: 512,
            completion_entries: 8192,
            receive_buffers: 256,
            high_water_bytes: 256 * 1024,
            linger: Duration::from_secs(1),
            stall_timeout: Duration::from_secs(60),
        }
    }
}

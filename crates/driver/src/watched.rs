//! The slot of a descriptor that is only watched: its owner does the reading and writing.

use std::io;
use std::os::fd::OwnedFd;
use std::task::{Context, Poll};

use crate::Driver;
use crate::backend::{Event, Op, Request, to_io_result};
use crate::handle::Handle;
use crate::slot::{Access, Kind, Stage, State};
use crate::waiters::Waiters;

/// What a descriptor is awaited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// A read would not block.
    Readable,
    /// A write would not block.
    Writable,
}

/// The poll(2) events of each `Interest`.
const EVENTS: [i16; 2] = [libc::POLLIN, libc::POLLOUT];

#[derive(Default)]
struct Watch {
    stage: Stage,
    result: Option<i32>,
    waiters: Waiters,
}

/// One watch for each `Interest`.
#[derive(Default)]
pub(crate) struct Watches([Watch; 2]);

/// Reports the readiness of any descriptor that poll(2) accepts.
#[derive(Debug)]
pub struct Watched(Handle);

impl Driver {
    /// Takes over a descriptor to watch it.
    pub fn watch(&self, fd: OwnedFd) -> io::Result<Watched> {
        Handle::new(self, fd, Kind::Watched(Box::default())).map(Watched)
    }
}

impl Watched {
    /// Ready once for each time that the kernel was asked and found the descriptor ready, hung up
    /// or failed. Readiness is a level: one that stays ready is reported again.
    pub fn poll_ready(&self, cx: &Context<'_>, interest: Interest) -> Poll<io::Result<()>> {
        self.0.with(|kind, access| {
            let Kind::Watched(watches) = kind else {
                unreachable!("a watch's handle names a watch")
            };
            let watch = &mut watches.0[interest as usize];
            if let Some(result) = watch.result.take() {
                return Poll::Ready(to_io_result(result).map(drop));
            }
            access.want(&mut watch.stage);
            watch.waiters.add(cx.waker());
            Poll::Pending
        })?
    }

    /// Forgets an answer that came after its asker had gone, and may no longer hold.
    pub fn forget(&self, interest: Interest) {
        let _ = self.0.with(|kind, _| {
            if let Kind::Watched(watches) = kind {
                watches.0[interest as usize].result = None;
            }
        });
    }
}

impl State for Watches {
    fn prepare(&mut self, access: &mut Access<'_>) {
        for (watch, events) in self.0.iter_mut().zip(EVENTS) {
            access.start_wanted(&mut watch.stage, Request::Watch(events));
        }
    }

    fn complete(&mut self, event: Event, access: &mut Access<'_>) {
        let watch = &mut self.0[usize::from(event.token.index() == libc::POLLOUT as usize)];
        let is_answer = !event.is_retry() && event.result != i32::from(libc::POLLRDHUP);
        if is_answer {
            watch.result = Some(event.result);
        }
        match (event.last, is_answer) {
            (true, _) => watch.stage = Stage::Idle,
            (false, true) => access.cancel(Op::Watch, event.token.index()),
            (false, false) => return,
        }
        watch.waiters.wake(&mut access.shared.woken);
    }

    fn cancel_all(&mut self, access: &mut Access<'_>) {
        for (_, events) in
            self.0.iter().zip(EVENTS).filter(|(watch, _)| watch.stage == Stage::InFlight)
        {
            access.cancel(Op::Watch, events as usize);
        }
    }
}

//! One file operation under way, on the ring or on the blocking pool.

use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use corering_driver::{FileJob, FileOp};
use rustix::io::{ReadWriteFlags, preadv2};

use crate::blocking::{self, Errand};
use crate::sync::{Shared, oneshot};
use crate::worker::Worker;

/// The count of bytes moved, and the operation with what it produced.
type Outcome = (io::Result<usize>, FileOp);

/// If this is dropped, a write, sync or close still takes place, and the others may not.
#[derive(Debug)]
pub(super) struct Operation {
    stage: Stage,
    _awaited: Errand,
}

#[derive(Debug)]
enum Stage {
    Ring(FileJob),
    Pool(oneshot::Receiver<Unclaimed, Shared>),
    /// It yields once all the same, so that a loop of reads cannot hold up the worker.
    Done(Unclaimed, bool),
}

/// An outcome whose descriptor is not closed on a worker if nobody takes it.
#[derive(Debug)]
struct Unclaimed(Option<Outcome>);

impl Unclaimed {
    fn claim(&mut self) -> Outcome {
        self.0.take().expect("a file operation was polled after it ended")
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        close_later(self.0.take().and_then(|(_, op)| op.into_last_descriptor()));
    }
}

/// A close can wait for a disk or a server, so a worker leaves it to others.
pub(super) fn close_later(fd: Option<OwnedFd>) {
    if fd.is_some() && Worker::try_with(|_| ()).is_some() {
        match Operation::start(FileOp::Close { fd }).stage {
            // It could not start, so there is no other way.
            Stage::Done(mut refused, _) => drop(refused.claim()),
            Stage::Ring(_) | Stage::Pool(_) => {}
        }
    }
}

impl Operation {
    pub(super) fn start(op: FileOp) -> Operation {
        let (started, awaited) =
            Worker::with(|worker| (worker.driver.start_file(op), worker.errands.awaited.clone()));
        let stage = match started {
            Ok(job) => Stage::Ring(job),
            Err(mut op) => match read_cached(&mut op) {
                Some(count) => Stage::Done(Unclaimed(Some((Ok(count), op))), false),
                None => send_to_pool(op),
            },
        };
        Operation { stage, _awaited: awaited }
    }

    /// Performs `op`, and returns it with what it produced.
    pub(super) async fn run(op: FileOp) -> io::Result<FileOp> {
        let (result, op) = Operation::start(op).await;
        result.map(|_| op)
    }
}

/// Reads what the page cache has, which needs no wait and so no other thread.
fn read_cached(op: &mut FileOp) -> Option<usize> {
    let FileOp::Read { fd, offset, buffer, len } = op else { return None };
    // To the kernel, this offset means the descriptor's own position.
    let offset = offset.map_or(Some(u64::MAX), |offset| (offset < u64::MAX).then_some(offset))?;
    let start = buffer.len();
    buffer.resize(start + *len, 0);
    let into = &mut [IoSliceMut::new(&mut buffer[start..])];
    let count = preadv2(Arc::as_ref(fd), into, offset, ReadWriteFlags::NOWAIT).unwrap_or(0);
    buffer.truncate(start + count);
    // On Linux 5.9 and 5.10 such a read may return 0 before the end of the file.
    (count > 0).then_some(count)
}

fn send_to_pool(mut op: FileOp) -> Stage {
    let (sender, receiver) = oneshot::shared();
    let owed = (!op.is_dispensable()).then(|| Worker::with(|worker| worker.errands.owed.clone()));
    let submission = match blocking::prepare() {
        Ok(submission) => submission,
        Err(error) => return Stage::Done(Unclaimed(Some((Err(error), op))), false),
    };
    submission.queue(Box::new(move || {
        if owed.is_none() && sender.is_closed() {
            return;
        }
        let mut result = op.perform();
        // Whatever a close returns, the descriptor is gone.
        while !matches!(op, FileOp::Close { .. })
            && result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
        {
            result = op.perform();
        }
        let _ = sender.send(Unclaimed(Some((result, op))));
    }));
    Stage::Pool(receiver)
}

impl Future for Operation {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        match &mut self.stage {
            Stage::Ring(job) => Pin::new(job).poll(cx),
            Stage::Pool(receiver) => {
                let answer = ready!(Pin::new(receiver).poll(cx));
                Poll::Ready(answer.expect("the pool answers whoever waits").claim())
            }
            Stage::Done(outcome, true) => Poll::Ready(outcome.claim()),
            Stage::Done(_, yielded) => {
                *yielded = true;
                cx.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}

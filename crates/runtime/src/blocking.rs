//! The process's pool of threads for work that blocks.
//!
//! Threads start on demand, up to a cap, and end when idle. Jobs beyond the cap wait in order.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::pin::Pin;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io, thread};

use crate::JoinError;
use crate::sync::{Shared, oneshot};
use crate::task::panic_message;
use crate::workers::unpin_thread;

const DEFAULT_MAX_THREADS: usize = 64;
const IDLE_LIMIT: Duration = Duration::from_secs(10);

struct Pool {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// Threads that have no job in hand.
    idle: usize,
    max_threads: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    jobs: VecDeque::new(),
    threads: 0,
    idle: 0,
    max_threads: DEFAULT_MAX_THREADS,
});
static JOB_ADDED: Condvar = Condvar::new();

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Queues `job`. It fails only if the pool has no thread and cannot start one.
pub(crate) fn submit(job: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    let mut pool = pool();
    if pool.jobs.len() >= pool.idle && pool.threads < pool.max_threads {
        match thread::Builder::new().name("corering-pool".into()).spawn(work) {
            Ok(_) => (pool.threads, pool.idle) = (pool.threads + 1, pool.idle + 1),
            Err(error) if pool.threads == 0 => return Err(error),
            Err(_) => {}
        }
    }
    pool.jobs.push_back(job);
    drop(pool);
    JOB_ADDED.notify_one();
    Ok(())
}

fn work() {
    // If this fails, the thread only shares the core of the worker that started it.
    let _ = unpin_thread();
    let mut state = pool();
    loop {
        state = JOB_ADDED
            .wait_timeout_while(state, IDLE_LIMIT, |pool| pool.jobs.is_empty())
            .unwrap_or_else(PoisonError::into_inner)
            .0;
        state.idle -= 1;
        let Some(job) = state.jobs.pop_front() else {
            state.threads -= 1;
            return;
        };
        drop(state);
        // The destructor of a result that nobody wants may panic too.
        let _ = catch_unwind(AssertUnwindSafe(job));
        state = pool();
        state.idle += 1;
    }
}

/// Caps the threads that the process starts from now on for [`spawn_blocking`], and for files on
/// epoll. Default: 64.
///
/// # Panics
/// If `count` is zero.
#[track_caller]
pub fn set_max_blocking_threads(count: usize) {
    assert!(count > 0, "the blocking pool needs at least one thread");
    pool().max_threads = count;
}

/// Runs `work` on a pool of threads, so that it may block or compute at length while the worker goes
/// on. When all threads are busy, jobs wait their turn in order.
///
/// # Panics
/// If the pool has no thread and the system refuses to start one.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> BlockingHandle<T> {
    let ((sender, receiver), spawned_at) = (oneshot::shared(), Location::caller());
    let job = move || {
        let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
            let message = panic_message(&*payload);
            crate::error!("a blocking job, spawned at {spawned_at}, panicked: {message}");
            JoinError::panicked(payload)
        });
        let _ = sender.send(outcome);
    };
    if let Err(error) = submit(Box::new(job)) {
        panic!("cannot start a thread for blocking work: {error}");
    }
    BlockingHandle(receiver)
}

/// Awaits the result of [`spawn_blocking`], or its panic. Dropping it lets the job run on.
pub struct BlockingHandle<T>(oneshot::Receiver<Result<T, JoinError>, Shared>);

impl<T> Future for BlockingHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map(|sent| sent.unwrap_or(Err(JoinError::cancelled())))
    }
}

impl<T> fmt::Debug for BlockingHandle<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("BlockingHandle").finish_non_exhaustive()
    }
}

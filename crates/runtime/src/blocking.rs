//! The process's pool of threads for work that blocks.
//!
//! Threads start on demand, up to a cap, and end when idle. Jobs beyond the cap wait in order.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::sync::oneshot;
use crate::task::{RemoteHandle, contain};
use crate::worker::Worker;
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

/// Held by each piece of work that a worker has given away, so that they can be counted.
pub(crate) type Errand = Arc<()>;

/// The work that one worker has given to the pool or to the kernel's threads.
#[derive(Default)]
pub(crate) struct Errands {
    /// File operations that a task may be waiting for.
    pub(crate) awaited: Errand,
    /// Jobs that must not be cut short by the end of the process.
    pub(crate) owed: Errand,
}

impl Errands {
    /// If it returns false, the wakes of the jobs that have ended are in the worker's inbox.
    pub(crate) fn any(&self) -> bool {
        let any = Arc::strong_count(&self.awaited) > 1 || Arc::strong_count(&self.owed) > 1;
        fence(Ordering::Acquire);
        any
    }

    /// Blocks until the jobs that are owed have ended, or `deadline`.
    pub(crate) fn finish(&self, deadline: Instant) {
        while let count @ 1.. = Arc::strong_count(&self.owed) - 1 {
            if Instant::now() >= deadline {
                return crate::warn!("{count} blocking jobs were still running at the drain limit");
            }
            thread::sleep(Duration::from_micros(200));
        }
        fence(Ordering::Acquire);
    }
}

/// The right to queue one job, which some thread will run.
pub(crate) struct Submission(MutexGuard<'static, Pool>);

impl Submission {
    pub(crate) fn queue(mut self, job: Box<dyn FnOnce() + Send>) {
        self.0.jobs.push_back(job);
        drop(self);
        JOB_ADDED.notify_one();
    }
}

/// Fails only if the pool has no thread and cannot start one.
pub(crate) fn prepare() -> io::Result<Submission> {
    let mut pool = pool();
    if pool.jobs.len() >= pool.idle && pool.threads < pool.max_threads {
        match thread::Builder::new().name("corering-pool".into()).spawn(work) {
            Ok(_) => (pool.threads, pool.idle) = (pool.threads + 1, pool.idle + 1),
            Err(error) if pool.threads == 0 => return Err(error),
            Err(_) => {}
        }
    }
    Ok(Submission(pool))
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
/// A job cannot be cancelled. A runtime that ends waits for its jobs, up to its
/// [drain timeout](crate::Builder::drain_timeout).
///
/// # Panics
/// If the pool has no thread and the system refuses to start one.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> RemoteHandle<T> {
    let ((sender, receiver), spawned_at) = (oneshot::shared(), Location::caller());
    let owed = Worker::try_with(|worker| worker.errands.owed.clone());
    let job = move || {
        let _ =
            sender.send(contain(format_args!("a blocking job, spawned at {spawned_at},"), work));
        drop(owed);
    };
    prepare().expect("cannot start a thread for blocking work").queue(Box::new(job));
    RemoteHandle(receiver)
}

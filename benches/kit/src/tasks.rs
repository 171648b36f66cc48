//! The task workloads, written once for every runtime.

use std::future::poll_fn;
use std::str::FromStr;
use std::task::Poll;
use std::time::Duration;

use crate::Round;

/// Tasks alive at once: as many as the network cases have connections.
const TASKS: u64 = 256;

/// Waits in the life of a task, enough to make its spawn negligible.
const WAITS: u64 = 500;

/// Long enough that no timeout fires.
const LIMIT: Duration = Duration::from_secs(10);

/// What the workloads need from a runtime.
pub trait Runtime: 'static {
    /// Starts `task` at once, and gives its result when awaited.
    fn spawn(task: impl Future<Output = u64> + 'static) -> impl Future<Output = u64>;

    /// Lets other tasks run. The default is for runtimes that have no such function.
    fn yield_now() -> impl Future<Output = ()> {
        let mut yielded = false;
        poll_fn(move |cx| {
            if std::mem::replace(&mut yielded, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
    }

    /// Says whether `wait` ended within `limit`.
    fn timeout(limit: Duration, wait: impl Future<Output = ()>) -> impl Future<Output = bool>;
}

/// What one operation is.
#[derive(Clone, Copy)]
pub enum Workload {
    /// Spawn a task and join it.
    Spawn,
    /// Yield.
    Yield,
    /// Arm a timeout, yield, and cancel the timeout.
    Timeout,
}

impl FromStr for Workload {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name {
            "spawn" => Ok(Self::Spawn),
            "yield" => Ok(Self::Yield),
            "timeout" => Ok(Self::Timeout),
            _ => Err(()),
        }
    }
}

impl Workload {
    /// Runs one round on `R`.
    pub async fn run<R: Runtime>(self) {
        match self {
            Self::Spawn => batches::<R, _>(1, || async { 1 }).await,
            Self::Yield => batches::<R, _>(WAITS, yields::<R>).await,
            Self::Timeout => batches::<R, _>(WAITS, timeouts::<R>).await,
        }
    }
}

async fn yields<R: Runtime>() -> u64 {
    for _ in 0..WAITS {
        R::yield_now().await;
    }
    WAITS
}

async fn timeouts<R: Runtime>() -> u64 {
    let mut in_time = 0;
    for _ in 0..WAITS {
        in_time += u64::from(R::timeout(LIMIT, R::yield_now()).await);
    }
    in_time
}

/// Spawns and joins batches of tasks, each of which must return `operations`.
async fn batches<R: Runtime, F>(operations: u64, task: impl Fn() -> F)
where
    F: Future<Output = u64> + 'static,
{
    let mut handles = Vec::new();
    let mut round = Round::begin();
    loop {
        handles.extend((0..TASKS).map(|_| R::spawn(task())));
        for handle in handles.drain(..) {
            assert_eq!(handle.await, operations);
        }
        if !round.count(TASKS * operations) {
            return;
        }
    }
}

//! Whether this worker's server is starting, serving or stopping, and waiting for that to change.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use slab::Slab;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Phase {
    Starting,
    Serving,
    Stopping,
}

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Starting) };
    static WAITERS: RefCell<Slab<Waker>> = const { RefCell::new(Slab::new()) };
}

/// Moves the calling worker on to `phase`, unless it is already further.
pub(crate) fn advance(phase: Phase) {
    if PHASE.get() < phase {
        PHASE.set(phase);
        let waiters: Vec<Waker> =
            WAITERS.with_borrow(|waiters| waiters.iter().map(|(_, waker)| waker.clone()).collect());
        waiters.into_iter().for_each(Waker::wake);
    }
}

/// Waits until all workers are set up, or the server stops.
pub(crate) async fn started() {
    let mut waiter = Stopping::new();
    poll_fn(|cx| waiter.poll_phase(cx, Phase::Serving)).await;
}

/// Whether the server on this worker has begun to stop. Its connections then have until the drain
/// limit to finish.
#[inline]
pub fn is_stopping() -> bool {
    PHASE.get() == Phase::Stopping
}

/// Runs `future`, or drops it and returns `None` if the server begins to stop while it waits.
///
/// Put it around the read that waits for a new request, so that idle connections end at once.
pub async fn until_stopping<F: IntoFuture>(future: F) -> Option<F::Output> {
    let (mut future, mut stopping) = (pin!(future.into_future()), Stopping::new());
    poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(&mut stopping).poll(cx).map(|()| None),
    })
    .await
}

/// A future that ends when the server on this worker begins to stop; never, outside a server.
/// Dropping it has no effect.
#[derive(Debug, Default)]
#[must_use = "this does nothing unless awaited"]
pub struct Stopping {
    key: Option<u32>,
    on_this_thread: PhantomData<*const ()>,
}

impl Stopping {
    /// Makes one.
    pub fn new() -> Stopping {
        Stopping::default()
    }

    #[inline]
    fn poll_phase(&mut self, cx: &Context<'_>, phase: Phase) -> Poll<()> {
        if PHASE.get() >= phase {
            return Poll::Ready(());
        }
        WAITERS.with_borrow_mut(|waiters| match self.key {
            Some(key) => waiters[key as usize].clone_from(cx.waker()),
            None => self.key = Some(waiters.insert(cx.waker().clone()) as u32),
        });
        Poll::Pending
    }
}

impl Future for Stopping {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.get_mut().poll_phase(cx, Phase::Stopping)
    }
}

impl Drop for Stopping {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let _ = WAITERS.try_with(|waiters| waiters.borrow_mut().remove(key as usize));
        }
    }
}

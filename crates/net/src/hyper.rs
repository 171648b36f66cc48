//! What hyper needs from a runtime. Streams implement its `Read` and `Write` as they are.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use corering_runtime::{spawn, time};
use hyper::rt::{self, Read, ReadBufCursor, Write};
use send_wrapper::SendWrapper;

use crate::Stream;

/// Runs hyper's tasks on the calling worker, so they need not be `Send`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Executor;

impl<F: Future + 'static> rt::Executor<F> for Executor {
    fn execute(&self, future: F) {
        spawn(future);
    }
}

/// Gives hyper the calling worker's timers. A sleep panics if it is polled or dropped on another
/// thread, which cannot happen to one that belongs to a connection over a [`Stream`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Timer;

impl rt::Timer for Timer {
    fn sleep(&self, duration: Duration) -> Pin<Box<dyn rt::Sleep>> {
        self.sleep_until(time::after(time::now(), duration))
    }

    fn sleep_until(&self, deadline: Instant) -> Pin<Box<dyn rt::Sleep>> {
        Box::pin(Sleep(SendWrapper::new(time::sleep_until(deadline))))
    }

    fn now(&self) -> Instant {
        time::now()
    }

    fn reset(&self, sleep: &mut Pin<Box<dyn rt::Sleep>>, deadline: Instant) {
        match sleep.as_mut().downcast_mut_pin::<Sleep>() {
            Some(ours) => ours.get_mut().0.reset(deadline),
            None => *sleep = self.sleep_until(deadline),
        }
    }
}

struct Sleep(SendWrapper<time::Sleep>);

impl rt::Sleep for Sleep {}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut *self.0).poll(cx)
    }
}

impl<Family> Read for Stream<Family> {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().split().0.poll_give(cx, buffer.remaining(), |bytes| buffer.put_slice(bytes))
    }
}

writes_as_futures_io!(Write for Stream<Family>, Family);

//! Handlers with their types erased, called without an allocation unless they wait.
//!
//! A future cannot move once it has been polled, so it has to start in a box. Each handler keeps
//! one spare: a call that ends at once leaves it in place, and one that waits takes it along.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use crate::{Error, IntoResponse, Request, Response};

/// The rest of a call that had to wait.
pub(crate) type Waiting = Pin<Box<dyn Future<Output = Response>>>;

pub(crate) enum Started {
    Done(Response),
    Waiting(Waiting),
}

pub(crate) trait Handler {
    /// Runs the handler until it ends or first waits. A panic becomes a 500.
    fn start(&self, request: Request, cx: &mut Context<'_>) -> Started;
}

pub(crate) fn erase<R: IntoResponse + 'static>(
    handler: impl AsyncFn(Request) -> R + 'static,
) -> Box<dyn Handler> {
    let handler = Rc::new(handler);
    let call = move |request| {
        // The handler's own future borrows it. Holding both gives one that borrows nothing.
        let handler = Rc::clone(&handler);
        async move { handler(request).await.into_response() }
    };
    Box::new(Erased { call, spare: Cell::new(None) })
}

struct Erased<C, F> {
    call: C,
    spare: Cell<Option<Pin<Box<Call<F>>>>>,
}

impl<C, F> Handler for Erased<C, F>
where
    C: Fn(Request) -> F,
    F: Future<Output = Response> + 'static,
{
    fn start(&self, request: Request, cx: &mut Context<'_>) -> Started {
        let mut call = self.spare.take().unwrap_or_else(|| Box::pin(Call { future: None }));
        call.set(Call { future: Some((self.call)(request)) });
        match call.as_mut().poll(cx) {
            Poll::Ready(response) => {
                self.spare.set(Some(call));
                Started::Done(response)
            }
            Poll::Pending => Started::Waiting(call),
        }
    }
}

pin_project_lite::pin_project! {
    struct Call<F> {
        #[pin]
        future: Option<F>,
    }
}

impl<F: Future<Output = Response>> Future for Call<F> {
    type Output = Response;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Response> {
        let future = self.project().future.as_pin_mut().expect("a call is set before it is polled");
        Error::catch(|| future.poll(cx)).unwrap_or_else(|error| Poll::Ready(error.into_response()))
    }
}

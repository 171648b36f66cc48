//! Coroutines that yield values on demand, and get an answer to each.

use std::cell::Cell;
use std::collections::VecDeque;
use std::error::Error;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use futures_core::Stream;

use crate::budget;

/// An error thrown into a generator, or returned by it. `?` converts any error to it.
pub type Thrown = Box<dyn Error>;

type Answer<S> = Result<Option<S>, Thrown>;
type Body<'a> = Pin<Box<dyn Future<Output = Result<(), Thrown>> + 'a>>;

/// What passes between a generator's body and its caller.
struct Hatch<Y, S> {
    item: Cell<Option<Y>>,
    answer: Cell<Option<Answer<S>>>,
    /// The waker of the waiting yield. Inside a combinator it is not the caller's.
    yielder: Cell<Option<Waker>>,
}

/// A coroutine that runs only while its caller waits for the next item. It may await anything in
/// between. It yields `Y`, can be sent `S`, and is a [`Stream`].
///
/// An error that the body returns, such as a thrown one that it does not handle, is the last item.
/// Dropping the generator drops the body where it is paused.
///
/// ```
/// # use corering_runtime as corering;
/// use corering::generator::Generator;
///
/// corering::block_on(async {
///     let mut total = Generator::new(async |yielder| {
///         let mut sum = 0;
///         while let Some(amount) = yielder.yield_(sum).await? {
///             sum += amount;
///         }
///         Ok(())
///     });
///     assert_eq!(total.next().await.unwrap().unwrap(), 0);
///     assert_eq!(total.send(5).await.unwrap().unwrap(), 5);
///     assert!(total.throw("no more").await.unwrap().is_err());
/// });
/// ```
#[must_use = "a generator does nothing until it is asked for an item"]
pub struct Generator<'a, Y, S = ()> {
    body: Option<Body<'a>>,
    hatch: Rc<Hatch<Y, S>>,
    /// Whether the caller has an item whose yield has had no answer.
    paused: bool,
    answers: VecDeque<Answer<S>>,
    failure: Option<Thrown>,
}

/// How a generator's body yields.
pub struct Yielder<Y, S = ()>(Rc<Hatch<Y, S>>);

impl<Y, S> Yielder<Y, S> {
    /// Hands `item` to the caller, and waits until it asks for another. Returns what it then
    /// [sent](Generator::send), if anything. Once the future has been polled, dropping it loses only
    /// the answer.
    ///
    /// # Errors
    /// What the caller [threw](Generator::throw).
    pub async fn yield_(&mut self, item: Y) -> Result<Option<S>, Thrown> {
        let (hatch, mut item) = (&*self.0, Some(item));
        poll_fn(|cx| {
            let answer = hatch.answer.take();
            if let (None, Some(answer)) = (&item, answer) {
                return Poll::Ready(answer);
            }
            // The item of a dropped yield goes first.
            hatch.item.set(hatch.item.take().or_else(|| item.take()));
            hatch.yielder.set(Some(cx.waker().clone()));
            Poll::Pending
        })
        .await
    }
}

impl<'a, Y: 'a, S: 'a> Generator<'a, Y, S> {
    /// Makes a generator of `body`, none of which runs yet.
    pub fn new(body: impl AsyncFnOnce(&mut Yielder<Y, S>) -> Result<(), Thrown> + 'a) -> Self {
        let hatch = Rc::new(Hatch {
            item: Cell::new(None),
            answer: Cell::new(None),
            yielder: Cell::new(None),
        });
        let mut yielder = Yielder(hatch.clone());
        let body: Body<'a> = Box::pin(async move { body(&mut yielder).await });
        Generator {
            body: Some(body),
            hatch,
            paused: false,
            answers: VecDeque::new(),
            failure: None,
        }
    }
}

impl<Y, S> Generator<'_, Y, S> {
    /// Runs the body to its next yield. Returns `None` once it has ended. Dropping the future loses
    /// no item.
    pub async fn next(&mut self) -> Option<Result<Y, Thrown>> {
        poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }

    /// Answers the last yield with `value`, and goes on like [`next`](Generator::next).
    ///
    /// Answers reach yields in order. So one that comes before the first item is kept for the first
    /// yield, and this call returns that first item. Once the future has been polled, dropping it
    /// loses neither the answer nor an item.
    pub async fn send(&mut self, value: S) -> Option<Result<Y, Thrown>> {
        self.answer(Ok(Some(value))).await
    }

    /// Like [`send`](Generator::send), also when dropped, but the yield returns `error`.
    pub async fn throw(&mut self, error: impl Into<Thrown>) -> Option<Result<Y, Thrown>> {
        self.answer(Err(error.into())).await
    }

    async fn answer(&mut self, answer: Answer<S>) -> Option<Result<Y, Thrown>> {
        self.answers.extend(self.body.is_some().then_some(answer));
        self.next().await
    }

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Y, Thrown>>> {
        if let Some(body) = &mut self.body {
            if std::mem::take(&mut self.paused) {
                self.hatch.answer.set(Some(self.answers.pop_front().unwrap_or(Ok(None))));
                if let Some(yielder) = self.hatch.yielder.take()
                    && !yielder.will_wake(cx.waker())
                {
                    yielder.wake();
                }
            }
            if let Poll::Ready(outcome) = body.as_mut().poll(cx) {
                (self.body, self.failure) = (None, outcome.err());
            }
        }
        match self.hatch.item.take() {
            Some(item) => {
                self.paused = true;
                Poll::Ready(Some(Ok(item)))
            }
            None if self.body.is_some() => Poll::Pending,
            None => Poll::Ready(self.failure.take().map(Err)),
        }
    }
}

impl<Y, S> Unpin for Generator<'_, Y, S> {}

impl<Y, S> Stream for Generator<'_, Y, S> {
    type Item = Result<Y, Thrown>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        budget::charge(cx, || self.poll_item(&mut Context::from_waker(cx.waker())))
    }
}

impl<Y, S> fmt::Debug for Generator<'_, Y, S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Generator").field("has_ended", &self.body.is_none()).finish()
    }
}

impl<Y, S> fmt::Debug for Yielder<Y, S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Yielder").finish_non_exhaustive()
    }
}

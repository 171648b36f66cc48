//! Tasks that end with their owner.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use slab::Slab;

use super::{Id, JoinError, JoinHandle, spawn};

/// Owns tasks, to join or cancel them together. Dropping it cancels those that are left.
#[doc(alias = "JoinSet")]
pub struct TaskGroup<T> {
    children: Slab<JoinHandle<T>>,
    ended: Rc<Ended>,
}

#[derive(Default)]
struct Ended {
    keys: RefCell<VecDeque<usize>>,
    joiner: Cell<Option<Waker>>,
}

/// Dropped with a child's future, however that ends.
struct Farewell(Rc<Ended>, usize);

impl Drop for Farewell {
    fn drop(&mut self) {
        self.0.keys.borrow_mut().push_back(self.1);
        if let Some(joiner) = self.0.joiner.take() {
            joiner.wake();
        }
    }
}

pin_project_lite::pin_project! {
    // An async block would hold the future twice.
    struct Child<F> {
        #[pin]
        future: F,
        farewell: Farewell,
    }
}

impl<F: Future> Future for Child<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        self.project().future.poll(cx)
    }
}

impl<T> TaskGroup<T> {
    /// An empty group.
    pub fn new() -> TaskGroup<T> {
        TaskGroup { children: Slab::new(), ended: Rc::default() }
    }

    /// Starts `future` as a task of this group, which keeps its result until it is joined.
    ///
    /// # Panics
    /// Outside a runtime.
    #[track_caller]
    pub fn spawn(&mut self, future: impl Future<Output = T> + 'static) -> Id {
        let entry = self.children.vacant_entry();
        let farewell = Farewell(self.ended.clone(), entry.key());
        entry.insert(spawn(Child { future, farewell })).id()
    }

    /// How many tasks have yet to be joined.
    pub fn len(&self) -> usize {
        self.children.len()
    }

    /// Whether all have been joined.
    pub fn is_empty(&self) -> bool {
        self.children.is_empty()
    }

    /// Waits for whichever task ends next. Returns `None` if the group is empty. Dropping the future
    /// loses no result.
    pub async fn join_next(&mut self) -> Option<Result<T, JoinError>> {
        self.join_next_with_id().await.map(|(_, outcome)| outcome)
    }

    /// [`join_next`](TaskGroup::join_next), with the task's id. Dropping the future loses no result.
    pub async fn join_next_with_id(&mut self) -> Option<(Id, Result<T, JoinError>)> {
        if self.is_empty() {
            return None;
        }
        poll_fn(|cx| {
            let Some(&key) = self.ended.keys.borrow().front() else {
                self.ended.joiner.set(Some(cx.waker().clone()));
                return Poll::Pending;
            };
            let outcome = ready!(Pin::new(&mut self.children[key]).poll(cx));
            self.ended.keys.borrow_mut().pop_front();
            Poll::Ready(Some((self.children.remove(key).id(), outcome)))
        })
        .await
    }

    /// Waits for all tasks, and returns their results in the order of spawning. Dropping the future
    /// cancels them.
    ///
    /// # Errors
    /// As soon as one panics or is cancelled; the others are first [shut down](TaskGroup::shutdown).
    pub async fn join_all(self) -> Result<Vec<T>, JoinError> {
        self.collect(|outcome| outcome).await
    }

    /// Cancels all tasks. Each can still be joined.
    pub fn cancel_all(&self) {
        self.children.iter().for_each(|(_, child)| child.cancel());
    }

    /// Cancels all tasks, and waits until their destructors have run. If the future is dropped, they
    /// stay cancelled.
    pub async fn shutdown(&mut self) {
        self.cancel_all();
        while self.join_next().await.is_some() {}
    }

    async fn collect<V, E>(
        mut self,
        judge: impl Fn(Result<T, JoinError>) -> Result<V, E>,
    ) -> Result<Vec<V>, E> {
        let mut values = Vec::with_capacity(self.len());
        while let Some((id, outcome)) = self.join_next_with_id().await {
            match judge(outcome) {
                Ok(value) => values.push((id, value)),
                Err(error) => {
                    self.shutdown().await;
                    return Err(error);
                }
            }
        }
        values.sort_unstable_by_key(|&(id, _)| id);
        Ok(values.into_iter().map(|(_, value)| value).collect())
    }
}

impl<T, E: From<JoinError>> TaskGroup<Result<T, E>> {
    /// Like [`join_all`](TaskGroup::join_all), for tasks that can fail. Dropping the future cancels
    /// them.
    ///
    /// # Errors
    /// The first failure, panic or cancellation, once the other tasks are shut down.
    pub async fn try_join_all(self) -> Result<Vec<T>, E> {
        self.collect(|outcome| outcome?).await
    }
}

impl<T> Default for TaskGroup<T> {
    fn default() -> TaskGroup<T> {
        TaskGroup::new()
    }
}

impl<T> Drop for TaskGroup<T> {
    fn drop(&mut self) {
        self.cancel_all();
    }
}

impl<T> fmt::Debug for TaskGroup<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("TaskGroup").field("len", &self.len()).finish()
    }
}

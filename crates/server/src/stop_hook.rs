//! A user's hook for the stop of a worker, which runs after the callbacks that have tasks of their own.

use std::cell::Cell;
use std::pin::Pin;
use std::rc::Rc;

use corering_runtime::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct StopHook {
    hook: Cell<Option<Pin<Box<dyn Future<Output = ()>>>>>,
    callbacks: Rc<Semaphore>,
    max_callbacks: usize,
}

impl StopHook {
    pub(crate) fn new(max_callbacks: usize) -> StopHook {
        StopHook {
            hook: Cell::new(None),
            callbacks: Rc::new(Semaphore::new(max_callbacks)),
            max_callbacks,
        }
    }

    pub(crate) fn set(&self, hook: impl AsyncFnOnce() + 'static) {
        self.hook.set(Some(Box::pin(async move { hook().await })));
    }

    /// Changes how many callbacks may run at once, before any has started.
    pub(crate) fn with_max_callbacks(self, count: usize) -> StopHook {
        StopHook { hook: self.hook, ..StopHook::new(count) }
    }

    /// Waits until another callback may run. The hook waits for the permit to be dropped.
    pub(crate) async fn delay(&self) -> OwnedSemaphorePermit {
        self.callbacks.clone().acquire_owned().await
    }

    pub(crate) fn try_delay(&self) -> Option<OwnedSemaphorePermit> {
        self.callbacks.clone().try_acquire_owned()
    }

    pub(crate) async fn run(&self) {
        drop(self.callbacks.acquire_many(self.max_callbacks).await);
        if let Some(hook) = self.hook.take() {
            hook.await;
        }
    }
}

//! One worker's sharded values, and the batches in which calls travel between workers.
//!
//! All that a turn has for another worker, new calls and the answers to that worker's own, leaves in
//! one message. So a turn wakes each other worker at most once.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use super::{handles, worker_index};
use crate::sync::{Place, Shared, WaitQueue, oneshot};
use crate::worker::Worker;
use crate::{Handle, at_turn_end, spawn};

/// What the clones of one `Sharded` share.
pub(super) struct Definition {
    id: u64,
    make: Box<dyn Fn() -> Rc<dyn Any> + Send + Sync>,
    /// The workers that have made a value.
    holders: Mutex<Vec<Handle>>,
}

impl Definition {
    pub(super) fn new(make: impl Fn() -> Rc<dyn Any> + Send + Sync + 'static) -> Arc<Definition> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Arc::new(Definition { id, make: Box::new(make), holders: Mutex::default() })
    }
}

impl Drop for Definition {
    fn drop(&mut self) {
        let id = self.id;
        for holder in self.holders.get_mut().unwrap_or_else(PoisonError::into_inner) {
            let _ = holder.post(move || {
                drop(Worker::with(|worker| worker.shards.values.borrow_mut().remove(&id)));
            });
        }
    }
}

/// A call, with its types erased.
pub(super) trait Job: Send {
    fn run(&mut self, value: &dyn Fn() -> Rc<dyn Any>);

    /// An `Option` of its result.
    fn outcome(&mut self) -> &mut dyn Any;
}

/// One turn's calls from one worker to another.
#[derive(Default)]
struct Batch {
    /// Counting a reference for each call would make the workers fight over its cache line.
    definitions: Vec<Arc<Definition>>,
    /// Each with its index in `definitions`.
    jobs: Vec<(usize, Box<dyn Job>)>,
}

/// A batch as its callers see it.
#[derive(Default)]
struct Trip {
    /// Empty until the batch is back, and for good if its worker has ended.
    returned: RefCell<Batch>,
    is_over: Cell<bool>,
    callers: WaitQueue,
}

/// Ends a trip when dropped.
struct Underway(Rc<Trip>);

impl Drop for Underway {
    fn drop(&mut self) {
        self.0.is_over.set(true);
        self.0.callers.wake_all();
    }
}

/// A batch and its way back.
type Parcel = (Batch, oneshot::Sender<Batch, Shared>);

/// What waits to go to one other worker.
#[derive(Default)]
struct Outbox {
    calls: Option<(Batch, Underway)>,
    answers: Vec<Parcel>,
}

#[derive(Default)]
pub(crate) struct Shards {
    values: RefCell<BTreeMap<u64, Rc<dyn Any>>>,
    /// By worker index. It is empty unless a flush is due.
    outboxes: RefCell<Vec<Outbox>>,
}

impl Shards {
    #[inline]
    pub(super) fn value(&self, definition: &Definition) -> Rc<dyn Any> {
        let known = self.values.borrow().get(&definition.id).cloned();
        known.unwrap_or_else(|| self.make(definition))
    }

    #[cold]
    fn make(&self, definition: &Definition) -> Rc<dyn Any> {
        let value = (definition.make)();
        definition.holders.lock().unwrap_or_else(PoisonError::into_inner).push(Handle::current());
        self.values.borrow_mut().insert(definition.id, value.clone());
        value
    }

    pub(crate) fn drop_values(&self) {
        drop(self.values.take());
    }

    pub(super) fn send(
        &self,
        to: usize,
        definition: &Arc<Definition>,
        job: Box<dyn Job>,
    ) -> Receipt {
        self.with_outbox(to, |outbox| {
            let (batch, underway) =
                outbox.calls.get_or_insert_with(|| (Batch::default(), Underway(Rc::default())));
            if !batch.definitions.last().is_some_and(|last| Arc::ptr_eq(last, definition)) {
                batch.definitions.push(definition.clone());
            }
            batch.jobs.push((batch.definitions.len() - 1, job));
            Receipt {
                trip: underway.0.clone(),
                index: batch.jobs.len() - 1,
                place: Place::default(),
            }
        })
    }

    fn with_outbox<R>(&self, to: usize, action: impl FnOnce(&mut Outbox) -> R) -> R {
        let mut outboxes = self.outboxes.borrow_mut();
        if outboxes.is_empty() {
            at_turn_end(Rc::new(|| Worker::with(|worker| worker.shards.flush())));
        }
        if outboxes.len() <= to {
            outboxes.resize_with(to + 1, Outbox::default);
        }
        action(&mut outboxes[to])
    }

    fn flush(&self) {
        let from = worker_index();
        for (Outbox { calls, answers }, to) in self.outboxes.take().into_iter().zip(&*handles()) {
            if calls.is_none() && answers.is_empty() {
                continue;
            }
            let calls = calls.map(|(batch, underway)| (batch, await_return(underway)));
            // If that worker has ended, the dropped way back says so.
            let _ = to.post(move || Worker::with(|here| here.shards.receive(from, calls, answers)));
        }
    }

    fn receive(&self, from: usize, calls: Option<Parcel>, answers: Vec<Parcel>) {
        for (batch, way_back) in answers {
            let _ = way_back.send(batch);
        }
        let Some((mut batch, way_back)) = calls else { return };
        for (definition, job) in &mut batch.jobs {
            job.run(&|| self.value(&batch.definitions[*definition]));
        }
        drop(mem::take(&mut batch.definitions));
        self.with_outbox(from, |outbox| outbox.answers.push((batch, way_back)));
    }
}

fn await_return(underway: Underway) -> oneshot::Sender<Batch, Shared> {
    let (way_back, returned) = oneshot::shared();
    spawn(async move {
        underway.0.returned.replace(returned.await.unwrap_or_default());
        drop(underway);
    });
    way_back
}

/// Where one call's outcome will be.
pub(super) struct Receipt {
    trip: Rc<Trip>,
    index: usize,
    place: Place,
}

impl Receipt {
    #[inline]
    pub(super) fn poll_outcome<O: 'static>(&mut self, cx: &Context<'_>) -> Poll<Option<O>> {
        if !self.trip.is_over.get() {
            ready!(self.trip.callers.poll(&mut self.place, cx, || ()));
        }
        let mut batch = self.trip.returned.borrow_mut();
        let job = batch.jobs.get_mut(self.index);
        Poll::Ready(job.and_then(|(_, job)| job.outcome().downcast_mut::<Option<O>>()?.take()))
    }
}

impl Drop for Receipt {
    #[inline]
    fn drop(&mut self) {
        self.trip.callers.leave(&mut self.place);
    }
}

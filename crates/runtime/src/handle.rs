//! How other threads reach a worker: a lock-free inbox, and a doorbell rung only while it sleeps.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use std::sync::{Arc, PoisonError, RwLock};

use corering_driver::Doorbell;
use crossbeam_queue::SegQueue;
use slab::Slab;

use crate::worker::Worker;

pub(crate) enum Message {
    Wake(u32),
    Run(Box<dyn FnOnce() + Send>),
}

struct Mailbox {
    inbox: SegQueue<Message>,
    doorbell: Doorbell,
    sleeping: AtomicBool,
    closed: AtomicBool,
    messages: AtomicU64,
    doorbell_rings: AtomicU64,
}

/// The live workers, by the id that their wakers carry.
static WORKERS: RwLock<Slab<Handle>> = RwLock::new(Slab::new());

/// A way to reach one worker from any thread.
#[derive(Clone)]
pub struct Handle(Arc<Mailbox>);

/// The worker that was asked to do something has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerGone;

impl Handle {
    /// The calling worker's handle.
    ///
    /// # Panics
    /// Outside a runtime.
    #[track_caller]
    pub fn current() -> Handle {
        Worker::with(|worker| worker.handle.clone())
    }

    /// Has the worker call `job` in a new task. Jobs from one thread start in the order posted.
    /// If the worker ends first, the job is dropped without being called.
    ///
    /// # Errors
    /// If the worker has already ended.
    pub fn post(&self, job: impl FnOnce() + Send + 'static) -> Result<(), WorkerGone> {
        self.send(Message::Run(Box::new(job)))
    }

    /// How many wakes and jobs other threads have sent to this worker.
    pub fn cross_thread_messages(&self) -> u64 {
        self.0.messages.load(Ordering::Relaxed)
    }

    /// How many times another thread has woken this worker from its sleep.
    pub fn cross_thread_wakeups(&self) -> u64 {
        self.0.doorbell_rings.load(Ordering::Relaxed)
    }

    /// Makes a handle, and returns it with the worker's id.
    pub(crate) fn register(doorbell: Doorbell) -> (Handle, u32) {
        let handle = Handle(Arc::new(Mailbox {
            inbox: SegQueue::new(),
            doorbell,
            sleeping: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            messages: AtomicU64::new(0),
            doorbell_rings: AtomicU64::new(0),
        }));
        // Each worker has descriptors, so the id fits.
        let id =
            WORKERS.write().unwrap_or_else(PoisonError::into_inner).insert(handle.clone()) as u32;
        (handle, id)
    }

    pub(crate) fn unregister(&self, id: u32) {
        WORKERS.write().unwrap_or_else(PoisonError::into_inner).remove(id as usize);
        self.0.closed.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.discard_inbox();
    }

    pub(crate) fn wake_task(worker_id: u32, task: u32) {
        let handle =
            WORKERS.read().unwrap_or_else(PoisonError::into_inner).get(worker_id as usize).cloned();
        if let Some(handle) = handle {
            let _ = handle.send(Message::Wake(task));
        }
    }

    fn send(&self, message: Message) -> Result<(), WorkerGone> {
        let mailbox = &*self.0;
        mailbox.inbox.push(message);
        // Pairs with the fences in `may_sleep` and `unregister`: either the worker sees the message,
        // or this thread sees the flag.
        fence(Ordering::SeqCst);
        if mailbox.closed.load(Ordering::Relaxed) {
            self.discard_inbox();
            return Err(WorkerGone);
        }
        mailbox.messages.fetch_add(1, Ordering::Relaxed);
        if mailbox.sleeping.swap(false, Ordering::Relaxed) {
            mailbox.doorbell_rings.fetch_add(1, Ordering::Relaxed);
            mailbox.doorbell.ring();
        }
        Ok(())
    }

    fn discard_inbox(&self) {
        while self.0.inbox.pop().is_some() {}
    }

    /// The messages that are there now. Later ones wait, so that a sender cannot hold up the turn.
    pub(crate) fn take_messages(&self) -> impl Iterator<Item = Message> {
        let count = if self.0.inbox.is_empty() { 0 } else { self.0.inbox.len() };
        std::iter::from_fn(|| self.0.inbox.pop()).take(count)
    }

    /// Announces a sleep. Returns false if a message came first.
    pub(crate) fn may_sleep(&self) -> bool {
        self.0.sleeping.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.0.inbox.is_empty()
    }

    pub(crate) fn woke(&self) {
        self.0.sleeping.store(false, Ordering::Relaxed);
    }
}

/// Handles are equal if they reach the same worker.
impl PartialEq for Handle {
    fn eq(&self, other: &Handle) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handle").finish_non_exhaustive()
    }
}

impl fmt::Display for WorkerGone {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the worker has ended")
    }
}

impl std::error::Error for WorkerGone {}

impl From<WorkerGone> for std::io::Error {
    fn from(gone: WorkerGone) -> std::io::Error {
        std::io::Error::other(gone)
    }
}

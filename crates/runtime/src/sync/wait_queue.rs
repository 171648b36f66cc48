//! The queue of waiting tasks that every channel and lock is built on.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use slab::Slab;

const NONE: u32 = u32::MAX;

struct Node<T> {
    /// Gone once the waiter is woken, when it is out of the list too.
    waker: Option<Waker>,
    note: T,
    previous: u32,
    next: u32,
}

/// Waiting tasks, first in, first out, for building one's own locks and pools.
///
/// Each waiter leaves a note of type `T`, which whoever wakes it can read and change: what it
/// needs, or what it was given. Joining, leaving and waking take constant time.
pub struct WaitQueue<T = ()> {
    nodes: RefCell<Slab<Node<T>>>,
    first: Cell<u32>,
    last: Cell<u32>,
}

/// One waiter's place in one [`WaitQueue`], or none. Its owner must call [`WaitQueue::leave`] when
/// it stops polling.
#[derive(Debug, Default)]
pub struct Place(Option<u32>);

impl Place {
    /// Whether it has joined the queue and not yet learnt that it was woken.
    #[inline]
    pub fn is_taken(&self) -> bool {
        self.0.is_some()
    }
}

impl<T> WaitQueue<T> {
    /// An empty queue. It allocates nothing until a task waits.
    pub const fn new() -> WaitQueue<T> {
        WaitQueue {
            nodes: RefCell::new(Slab::new()),
            first: Cell::new(NONE),
            last: Cell::new(NONE),
        }
    }

    /// Whether nobody waits to be woken.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.first.get() == NONE
    }

    /// Joins the queue when first polled, and returns the note once woken.
    ///
    /// Dropping the future leaves the queue. If it had been woken, `missed` gets the note, so that
    /// it can pass the turn on.
    pub async fn wait(&self, note: T, missed: impl FnOnce(T)) -> T {
        let mut note = Some(note);
        let mut waiting = Waiting::new(|place| _ = self.leave(place).map(missed));
        poll_fn(|cx| self.poll(waiting.place(), cx, || note.take().expect("it joins once"))).await
    }

    /// The poll form of [`wait`](WaitQueue::wait). It joins with `note()` if `place` is not taken.
    #[inline]
    pub fn poll(&self, place: &mut Place, cx: &Context<'_>, note: impl FnOnce() -> T) -> Poll<T> {
        let Some(key) = place.0 else {
            place.0 = Some(self.push(note(), cx.waker().clone()));
            return Poll::Pending;
        };
        let mut nodes = self.nodes.borrow_mut();
        let Some(waker) = &mut nodes[key as usize].waker else {
            place.0 = None;
            return Poll::Ready(nodes.remove(key as usize).note);
        };
        let replaced = std::mem::replace(waker, cx.waker().clone());
        drop((nodes, replaced));
        Poll::Pending
    }

    /// Gives up `place`. Returns the note if its waiter had been woken.
    pub fn leave(&self, place: &mut Place) -> Option<T> {
        let mut nodes = self.nodes.borrow_mut();
        let node = nodes.remove(place.0.take()? as usize);
        if node.waker.is_some() {
            self.unlink(&mut nodes, node.previous, node.next);
        }
        drop(nodes);
        node.waker.is_none().then_some(node.note)
    }

    /// Shows the oldest waiter's note to `admit`, which must not use this queue, and wakes that
    /// waiter if it returns true. Returns whether one was woken.
    #[inline]
    pub fn wake_first_if(&self, admit: impl FnOnce(&mut T) -> bool) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut nodes = self.nodes.borrow_mut();
        let node = &mut nodes[self.first.get() as usize];
        if !admit(&mut node.note) {
            return false;
        }
        let (waker, next) = (node.waker.take(), node.next);
        self.unlink(&mut nodes, NONE, next);
        drop(nodes);
        waker.map(Waker::wake).is_some()
    }

    /// Wakes the oldest waiter. Returns whether there was one.
    #[inline]
    pub fn wake_one(&self) -> bool {
        self.wake_first_if(|_| true)
    }

    /// Wakes all waiters, oldest first.
    #[inline]
    pub fn wake_all(&self) {
        while self.wake_one() {}
    }

    #[inline]
    fn push(&self, note: T, waker: Waker) -> u32 {
        let (mut nodes, previous) = (self.nodes.borrow_mut(), self.last.get());
        let key = nodes.insert(Node { waker: Some(waker), note, previous, next: NONE });
        let key = u32::try_from(key).expect("too many waiters in one queue");
        match previous {
            NONE => self.first.set(key),
            _ => nodes[previous as usize].next = key,
        }
        self.last.set(key);
        key
    }

    #[inline]
    fn unlink(&self, nodes: &mut Slab<Node<T>>, previous: u32, next: u32) {
        match previous {
            NONE => self.first.set(next),
            _ => nodes[previous as usize].next = next,
        }
        match next {
            NONE => self.last.set(previous),
            _ => nodes[next as usize].previous = previous,
        }
    }
}

impl<T> Default for WaitQueue<T> {
    fn default() -> WaitQueue<T> {
        WaitQueue::new()
    }
}

impl<T> fmt::Debug for WaitQueue<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("WaitQueue").field("is_empty", &self.is_empty()).finish()
    }
}

/// A place that is given up when the future that holds it is dropped.
pub(crate) struct Waiting<F: FnOnce(&mut Place)> {
    place: Place,
    leave: Option<F>,
}

impl<F: FnOnce(&mut Place)> Waiting<F> {
    #[inline]
    pub(crate) fn new(leave: F) -> Waiting<F> {
        Waiting { place: Place::default(), leave: Some(leave) }
    }

    #[inline]
    pub(crate) fn place(&mut self) -> &mut Place {
        &mut self.place
    }
}

impl<F: FnOnce(&mut Place)> Drop for Waiting<F> {
    #[inline]
    fn drop(&mut self) {
        if self.place.is_taken()
            && let Some(leave) = self.leave.take()
        {
            leave(&mut self.place);
        }
    }
}

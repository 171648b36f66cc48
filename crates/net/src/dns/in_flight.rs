//! Lets all who want the same thing at the same time share one piece of work.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, WeakShared};

/// Work that goes on while any clone is polled, and is dropped with the last of them.
pub(super) type Work<T> = Shared<LocalBoxFuture<'static, T>>;

type Table<K, T> = Rc<RefCell<HashMap<K, WeakShared<LocalBoxFuture<'static, T>>>>>;

pub(super) struct InFlight<K, T>(Table<K, T>);

/// Removes its work from the table, however that ends.
struct Entry<K: Hash + Eq, T>(Table<K, T>, K);

impl<K: Hash + Eq + Clone + 'static, T: Clone + 'static> InFlight<K, T> {
    pub(super) fn new() -> Self {
        InFlight(Rc::default())
    }

    /// Joins the work on `key`. If there is none, `work` becomes it.
    pub(super) fn join(&self, key: K, work: impl Future<Output = T> + 'static) -> Work<T> {
        if let Some(running) = self.0.borrow().get(&key).and_then(WeakShared::upgrade) {
            return running;
        }
        let entry = Entry(self.0.clone(), key.clone());
        let work = work.inspect(move |_| drop(entry)).boxed_local().shared();
        self.0.borrow_mut().extend(work.downgrade().map(|weak| (key, weak)));
        work
    }
}

impl<K: Hash + Eq, T> Drop for Entry<K, T> {
    fn drop(&mut self) {
        self.0.borrow_mut().remove(&self.1);
    }
}

//! Boxes that a worker uses again, so that a steady flow of requests allocates nothing and an idle
//! connection owns nothing.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::thread::LocalKey;

/// How many spare boxes a list keeps after a burst.
const MAX_SPARES: usize = 256;

/// A box whose buffers grew past this is freed, or a few huge heads would pin memory for good.
const MAX_SPARE_BYTES: usize = 8 * 1024;

pub(crate) type FreeList<T> = RefCell<Vec<Box<T>>>;

pub(crate) trait Recycle: Default + 'static {
    fn free_list() -> &'static LocalKey<FreeList<Self>>;

    /// Drops what belongs to one use, and returns about how many bytes its buffers keep.
    fn reset(&mut self) -> usize;
}

/// A box that goes back to its free list. The option is `None` only while that happens.
pub(crate) struct Recycled<T: Recycle>(Option<Box<T>>);

impl<T: Recycle> Default for Recycled<T> {
    #[inline]
    fn default() -> Self {
        let spare = T::free_list().try_with(|list| list.borrow_mut().pop());
        Self(Some(spare.ok().flatten().unwrap_or_default()))
    }
}

impl<T: Recycle> Deref for Recycled<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("the box is there until it is dropped")
    }
}

impl<T: Recycle> DerefMut for Recycled<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("the box is there until it is dropped")
    }
}

impl<T: Recycle> Drop for Recycled<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(mut spare) = self.0.take()
            && spare.reset() <= MAX_SPARE_BYTES
        {
            // While the thread ends the list may be gone, and the box is simply freed.
            let _ = T::free_list().try_with(|list| {
                let mut spares = list.borrow_mut();
                if spares.len() < MAX_SPARES {
                    spares.push(spare);
                }
            });
        }
    }
}

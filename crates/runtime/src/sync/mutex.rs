//! The lock that may be held across an `await`.

use std::cell::{RefCell, RefMut};
use std::ops::{Deref, DerefMut};

use super::{Semaphore, SemaphorePermit};

/// Lets one task at a time use a value, across `await`s, in the order of their arrival.
///
/// Where no `await` happens while the value is in use, a [`RefCell`] is enough.
#[derive(Debug)]
pub struct Mutex<T: ?Sized> {
    turn: Semaphore,
    value: RefCell<T>,
}

/// Access to the value of a [`Mutex`], which is unlocked when this is dropped.
#[derive(Debug)]
#[must_use = "the mutex is unlocked at once unless the guard is kept"]
pub struct MutexGuard<'a, T: ?Sized> {
    value: RefMut<'a, T>,
    _turn: SemaphorePermit<'a>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Mutex<T> {
        Mutex { turn: Semaphore::new(1), value: RefCell::new(value) }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. Dropping the future gives up its place.
    pub async fn lock(&self) -> MutexGuard<'_, T> {
        self.guard(self.turn.acquire().await)
    }

    /// Takes the lock if it is free and nobody waits.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.turn.try_acquire().map(|turn| self.guard(turn))
    }

    /// The value, which needs no lock while the mutex is not shared.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    fn guard<'a>(&'a self, turn: SemaphorePermit<'a>) -> MutexGuard<'a, T> {
        MutexGuard { value: self.value.borrow_mut(), _turn: turn }
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Mutex<T> {
        Mutex::new(T::default())
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

//! Values that belong to a task.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem, thread};

/// Declares task-local values, each a [`LocalKey`](crate::task::LocalKey).
///
/// ```
/// # use corering_runtime as corering;
/// corering::task_local! {
///     static REQUEST_ID: u64;
/// }
///
/// corering::block_on(REQUEST_ID.scope(7, async {
///     corering::yield_now().await;
///     assert_eq!(REQUEST_ID.get(), 7);
/// }));
/// ```
#[macro_export]
macro_rules! task_local {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty);+ $(;)?) => {$(
        $(#[$attribute])*
        $visibility static $name: $crate::task::LocalKey<$type> = {
            ::std::thread_local! {
                static CURRENT: ::std::cell::RefCell<::std::option::Option<$type>> =
                    const { ::std::cell::RefCell::new(::std::option::Option::None) };
            }
            $crate::task::LocalKey { current: CURRENT }
        };
    )+};
}

/// A value that a future and all that it calls can reach, declared by [`task_local!`]. Tasks that it
/// spawns do not inherit the value.
pub struct LocalKey<T: 'static> {
    #[doc(hidden)]
    pub current: thread::LocalKey<RefCell<Option<T>>>,
}

impl<T> LocalKey<T> {
    /// Runs `future` with `value` set. An inner scope hides an outer one. Dropping the result drops
    /// `future`, whose destructors still see the value.
    pub fn scope<F: Future>(&'static self, value: T, future: F) -> impl Future<Output = F::Output> {
        Scope { key: self, value: Some(value), future: Some(future) }
    }

    /// Calls `action` with the value. Returns `None` outside a scope.
    pub fn try_with<R>(&'static self, action: impl FnOnce(&T) -> R) -> Option<R> {
        self.current.try_with(|current| current.borrow().as_ref().map(action)).ok().flatten()
    }

    /// Calls `action` with the value.
    ///
    /// # Panics
    /// Outside a scope.
    #[track_caller]
    pub fn with<R>(&'static self, action: impl FnOnce(&T) -> R) -> R {
        self.try_with(action).expect("this task-local value is not set; call this inside its scope")
    }

    /// A clone of the value.
    ///
    /// # Panics
    /// Outside a scope.
    #[track_caller]
    pub fn get(&'static self) -> T
    where
        T: Clone,
    {
        self.with(T::clone)
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// A scope's value is current until this is dropped, by a panic too.
struct Entered<'a, T: 'static>(&'static LocalKey<T>, &'a mut Option<T>);

impl<'a, T> Entered<'a, T> {
    /// Fails inside `with`, and while the thread exits.
    fn new(key: &'static LocalKey<T>, value: &'a mut Option<T>) -> Option<Self> {
        let swap = |current: &RefCell<_>| {
            current.try_borrow_mut().map(|mut current| mem::swap(&mut *current, value))
        };
        key.current.try_with(swap).ok()?.ok()?;
        Some(Entered(key, value))
    }
}

impl<T> Drop for Entered<'_, T> {
    fn drop(&mut self) {
        self.0.current.with_borrow_mut(|current| mem::swap(current, self.1));
    }
}

pin_project_lite::pin_project! {
    struct Scope<T: 'static, F> {
        key: &'static LocalKey<T>,
        value: Option<T>,
        #[pin]
        future: Option<F>,
    }

    impl<T: 'static, F> PinnedDrop for Scope<T, F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            let _entered = Entered::new(this.key, this.value);
            this.future.set(None);
        }
    }
}

impl<T, F: Future> Future for Scope<T, F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _entered = Entered::new(this.key, this.value)
            .expect("a task-local scope cannot run inside `with` of the same value");
        this.future.as_pin_mut().expect("the future lives as long as its scope").poll(cx)
    }
}

//! Channels and locks for the tasks of one worker.
//!
//! They use no atomic operation, and so cannot be sent to another thread, unless made by `shared`.
//! All serve waiters in the order of their arrival, and any wait can be dropped without harm to the
//! others.

pub mod broadcast;
pub mod channel;
mod errors;
mod mutex;
mod notify;
pub mod oneshot;
mod reach;
mod semaphore;
mod wait_group;
mod wait_queue;

pub use self::mutex::{Mutex, MutexGuard};
pub use self::notify::Notify;
pub use self::reach::{Local, Reach, Shared};
pub use self::semaphore::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
pub use self::wait_group::{WaitGroup, WaitGroupGuard};
pub use self::wait_queue::{Place, WaitQueue};

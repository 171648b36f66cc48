//! A thread-per-core server framework for Linux.
//!
//! One pinned worker on each core runs its own queue of coroutines over io_uring, or over epoll
//! where io_uring is missing or forbidden. Handlers are straight-line async code, and need not be
//! `Send`.
//!
//! ```no_run
//! use corering::{Server, net::TcpStream};
//!
//! fn main() -> std::io::Result<()> {
//!     Server::bind("127.0.0.1:8080").serve(async || {
//!         // Runs once on each worker.
//!         Ok(async |mut stream: TcpStream| {
//!             let mut buffer = [0; 1024];
//!             loop {
//!                 match stream.read(&mut buffer).await? {
//!                     0 => return Ok(()),
//!                     count => stream.write_all(&buffer[..count]).await?,
//!                 }
//!             }
//!         })
//!     })
//! }
//! ```

#![forbid(unsafe_code)]

pub use bytes::Bytes;
#[doc(inline)]
pub use corering_http as http;
#[cfg(feature = "mysql")]
#[doc(inline)]
pub use corering_mysql as mysql;
#[doc(inline)]
pub use corering_net as net;
#[cfg(feature = "redis")]
#[doc(inline)]
pub use corering_redis as redis;
pub use corering_runtime::{
    Backend, Runtime, block_on, spawn, spawn_blocking, worker_count, worker_index, yield_now,
};
pub use corering_runtime::{fs, generator, signal, sync, task, task_local, time, workers};
#[doc(inline)]
pub use corering_server as server;
pub use corering_server::Server;

/// Awaiting several futures within one task, from the `futures` crate.
pub mod future {
    pub use futures_util::future::{Either, join_all, select, select_all, select_ok, try_join_all};
    pub use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
    pub use futures_util::{join, select, select_biased, try_join};
}

/// Building and inspecting a runtime, and the pieces for writing one's own futures.
pub mod runtime {
    pub use corering_runtime::{Backend, Builder, Config, Handle, Readiness, Runtime, WorkerGone};
    pub use corering_runtime::{at_turn_end, backend, budget, probe};
}

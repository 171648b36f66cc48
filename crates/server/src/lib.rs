//! The server of corering: a listener and its own state on each pinned worker, and a coroutine for
//! each connection. Programs use it as `corering::Server` and `corering::server`.

#![forbid(unsafe_code)]

mod accept;
mod connections;
mod endpoint;
mod limit;
mod phase;
mod running;
mod server;
mod service;
mod signals;
mod worker;

pub use limit::default_max_connections;
pub use phase::{Stopping, is_stopping, until_stopping};
pub use running::{ListenAddress, Running, Stopper};
pub use server::Server;
pub use service::{Service, Setup, SetupError, Socket};

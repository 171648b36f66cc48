//! The server of corering: a listener and its own state on each pinned worker, and a coroutine for
//! each connection. Programs use it as `corering::Server` and `corering::server`.

#![forbid(unsafe_code)]

mod accept;
mod connections;
mod endpoint;
mod events;
mod limit;
mod packets;
mod phase;
mod push;
mod running;
mod server;
mod service;
mod signals;
mod stop_hook;
mod worker;

pub use events::{CloseReason, Events, OnClose, OnConnect, OnReceive};
pub use limit::default_max_connections;
pub use packets::{Packet, Packets};
pub use phase::{Stopping, is_stopping, until_stopping};
pub use push::{
    Connection, ConnectionId, Message, Subscription, Topic, slow_disconnections, topic_count,
};
pub use running::{ListenAddress, Running, Stopper};
pub use server::Server;
pub use service::{Service, Setup, SetupError, Socket};

/// What corering's other crates need, and users do not.
#[doc(hidden)]
pub mod internal {
    pub use crate::push::{Encoded, Encoder};
}

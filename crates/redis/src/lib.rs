//! The Redis client of corering. Programs use it as `corering::redis`.
//!
//! The tasks of a worker share one connection, and the commands of one turn leave in one send. Any
//! call can be dropped: its reply is passed over, and never reaches another caller.
//!
//! ```no_run
//! # async fn example() -> corering_redis::Result<()> {
//! let cache = corering_redis::Client::new("redis://127.0.0.1")?;
//! cache.set("greeting", "hello").await?;
//! let greeting: Option<String> = cache.get("greeting").await?;
//! # Ok(()) }
//! ```
//!
//! Arguments, values and their conversions are those of the [`redis`] crate.

#![forbid(unsafe_code)]

mod backoff;
mod client;
mod commands;
mod connection;
mod error;
mod link;
mod options;
mod pipeline;
pub mod proto;
mod scan;
mod script;
mod shared;
mod subscription;
mod wire;

pub use client::Client;
pub use connection::Connection;
pub use error::{Error, ErrorKind, Outcome, Result};
pub use options::Options;
pub use pipeline::Pipeline;
pub use redis::{
    Cmd, Direction, ExistenceCheck, FromRedisValue, ParsingError, RedisWrite, SetExpiry,
    SetOptions, ToRedisArgs, ToSingleRedisArg, Value, cmd, geo, streams,
};
pub use scan::Scan;
pub use script::{Invocation, Script};
pub use subscription::{Message, Subscription};

/// What corering's other crates need, and users do not.
#[doc(hidden)]
pub mod internal {
    pub use crate::error::checked;
    pub use crate::wire::Wire;
}

//! RESP2 and RESP3, without I/O.

mod class;
mod decode;
mod encode;

pub use class::Class;
pub(crate) use decode::push_kind;
pub use decode::{Decoder, ProtocolError};
pub use encode::{Arguments, write_command};

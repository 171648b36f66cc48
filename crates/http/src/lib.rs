//! HTTP for corering.

#![forbid(unsafe_code)]

mod free_list;
mod headers;
pub mod proto;

pub use headers::{Headers, InvalidHeader};
pub use http::{Method, StatusCode, Version};

//! The HTTP server of corering: HTTP/1.1 and 1.0 by RFC 9112, with a router and async handlers.
//!
//! A [`Router`] is a service for [`corering_server::Server`]:
//!
//! ```no_run
//! use corering_http::{Request, Router};
//! use corering_server::Server;
//!
//! Server::bind("127.0.0.1:8080").serve(async || {
//!     Ok(Router::new().get("/hello/{name}", async |request: Request| {
//!         Ok(format!("Hello, {}!\n", request.param("name")?))
//!     }))
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```

#![forbid(unsafe_code)]

mod body;
mod error;
mod free_list;
mod handler;
mod headers;
mod limits;
mod outgoing;
mod params;
pub mod proto;
mod request;
mod response;
mod router;
mod server;
mod timer;

pub use body::Body;
pub use bytes::Bytes;
pub use error::{Error, Result};
pub use headers::{Headers, InvalidHeader};
pub use http::{Method, StatusCode, Version};
pub use limits::Limits;
pub use request::Request;
pub use response::{IntoResponse, Response};
pub use router::Router;

//! The HTTP server of corering: HTTP/1.1 and 1.0 by RFC 9112, with a router and async handlers.
//! With the feature `http2`, the same router also serves HTTP/2.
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
#[cfg(feature = "client")]
pub mod client;
#[cfg(any(feature = "serde", feature = "multipart"))]
mod content;
mod convert;
#[cfg(feature = "cookies")]
mod cookies;
mod error;
mod files;
mod free_list;
mod gather;
#[cfg(feature = "gzip")]
mod gzip;
mod handler;
mod headers;
#[cfg(feature = "http2")]
#[doc(hidden)]
pub mod http2;
mod limits;
pub mod middleware;
#[cfg(feature = "multipart")]
mod multipart;
mod outgoing;
mod params;
pub mod proto;
mod proxies;
mod request;
mod response;
mod router;
mod server;
mod sse;
mod timer;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "serde")]
mod typed;
#[cfg(feature = "websocket")]
pub mod websocket;

pub use body::Body;
pub use bytes::Bytes;
#[cfg(feature = "cookies")]
pub use cookie::{self, Cookie, SameSite};
pub use error::{Error, Result};
pub use files::Files;
pub use headers::{Headers, InvalidHeader};
pub use http::{Method, StatusCode, Version};
pub use limits::Limits;
#[cfg(feature = "multipart")]
pub use multipart::{Field, Multipart};
pub use proxies::TrustedProxies;
pub use request::Request;
pub use response::{Html, IntoResponse, Redirect, Response};
pub use router::{Next, Router};
pub use server::HttpService;
pub use sse::{Event, Sse};
#[cfg(feature = "serde")]
pub use typed::Json;

//! The server on real sockets, spoken to byte by byte.

mod client;
mod endings;
mod example;
mod exchanges;
mod limits;
mod routing;
mod site;
mod streams;
mod uploads;

//! HTTP/2 as a server and as a client, and other people's libraries on our workers.

mod adapters;
mod client;
mod examples;
mod peer;
mod server;
mod tools;

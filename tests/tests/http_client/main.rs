//! The HTTP client: against scripted servers for faults, and against corering, nginx and tinyproxy.
//!
//! Every client here is given its proxies, or runs in a child process with its own environment.

mod bodies;
mod failures;
mod peers;
mod proxies;
mod real_servers;
mod redirects;
mod requests;
mod reuse;
mod reverse_proxy;
mod script;

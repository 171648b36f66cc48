//! The `corering` command. It uses the library's public interface only.

#![forbid(unsafe_code)]

mod doctor;
mod options;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A thread-per-core server framework on io_uring, with an epoll fallback
#[derive(Parser)]
#[command(name = "corering", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the built-in server
    Serve(serve::Serve),
    /// Say which backend would run here, what limits it, and how to lift those limits
    Doctor,
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().command {
        Command::Serve(serve) => serve.run().map(|()| ExitCode::SUCCESS),
        Command::Doctor => doctor::run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("corering: {error}");
        ExitCode::FAILURE
    })
}

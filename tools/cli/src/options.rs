//! Options and wording that several subcommands share.

use clap::ValueEnum;
use corering::Backend;
use corering::runtime::Builder;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum BackendChoice {
    /// io_uring where it works, and epoll elsewhere
    Auto,
    #[value(alias = "io_uring")]
    Uring,
    Epoll,
}

/// Applies a `--backend` flag, which is stronger than `CORERING_BACKEND`.
pub(crate) fn with_backend(runtime: Builder, flag: Option<BackendChoice>) -> Builder {
    match flag {
        None => runtime,
        Some(BackendChoice::Auto) => runtime.force_backend(None),
        Some(BackendChoice::Uring) => runtime.force_backend(Some(Backend::Uring)),
        Some(BackendChoice::Epoll) => runtime.force_backend(Some(Backend::Epoll)),
    }
}

/// Such as `2, pinned to CPUs 0,1`.
pub(crate) fn describe_workers(cpus: &[Option<usize>]) -> String {
    let pinned: Vec<String> = cpus.iter().flatten().map(usize::to_string).collect();
    match pinned.len() {
        0 => format!("{}, not pinned", cpus.len()),
        1 => format!("1, pinned to CPU {}", pinned[0]),
        count => format!("{count}, pinned to CPUs {}", pinned.join(",")),
    }
}

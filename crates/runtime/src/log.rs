//! Warnings and errors go through `tracing`, and to standard error while it has no subscriber.

use std::fmt;
use std::io::Write;

/// Writes the line if nothing listens to `tracing`.
pub fn to_standard_error(level: &str, message: fmt::Arguments<'_>) {
    if tracing::dispatcher::get_default(|dispatch| {
        dispatch.is::<tracing::subscriber::NoSubscriber>()
    }) {
        // One write, so that the lines of different workers stay whole.
        let _ = std::io::stderr().write_all(format!("corering {level}: {message}\n").as_bytes());
    }
}

/// Logs a warning. Takes the arguments of `format!`.
#[doc(hidden)]
#[macro_export]
macro_rules! warn {
    ($($message:tt)+) => {{
        $crate::internal::tracing::warn!($($message)+);
        $crate::internal::to_standard_error("warning", format_args!($($message)+));
    }};
}

/// Logs an error. Takes the arguments of `format!`.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($($message:tt)+) => {{
        $crate::internal::tracing::error!($($message)+);
        $crate::internal::to_standard_error("error", format_args!($($message)+));
    }};
}

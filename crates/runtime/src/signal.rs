//! Awaiting Unix signals.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::FORBIDDEN;
pub use signal_hook::consts::signal::{
    SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH,
};
use signal_hook::{SigId, flag, low_level};

use crate::Readiness;

/// Receives signals. Every `Signals` in the process gets each one that it asked for.
///
/// As with Tokio, a signal's default action does not come back after this is dropped.
#[derive(Debug)]
pub struct Signals {
    pending: Vec<(i32, Arc<AtomicBool>)>,
    hooks: Vec<SigId>,
    pipe: UnixStream,
    readiness: Readiness,
}

impl Signals {
    /// Starts to catch these signals, such as [`SIGHUP`].
    ///
    /// # Errors
    /// If one of them does not exist or cannot be caught.
    ///
    /// # Panics
    /// Outside a runtime.
    #[track_caller]
    pub fn new(signals: impl IntoIterator<Item = i32>) -> io::Result<Signals> {
        let (pipe, handler_end) = UnixStream::pair()?;
        pipe.set_nonblocking(true)?;
        let mut this = Signals {
            pending: Vec::new(),
            hooks: Vec::new(),
            readiness: Readiness::new(&pipe)?,
            pipe,
        };
        for signal in signals {
            if FORBIDDEN.contains(&signal) {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    format!("signal {signal} cannot be caught"),
                ));
            }
            let raised = Arc::new(AtomicBool::new(false));
            // Hooks run in this order, so the flag is set by the time that the pipe is readable.
            this.hooks.push(flag::register(signal, raised.clone())?);
            this.hooks.push(low_level::pipe::register(signal, handler_end.try_clone()?)?);
            this.pending.push((signal, raised));
        }
        if this.pending.is_empty() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "no signal was named"));
        }
        Ok(this)
    }

    /// Waits for a signal and returns its number. Several of one kind that arrive between two calls
    /// count once. Dropping the future loses none.
    pub async fn recv(&mut self) -> io::Result<i32> {
        loop {
            if let Some(index) =
                self.pending.iter().position(|(_, raised)| raised.swap(false, Ordering::SeqCst))
            {
                let signal = self.pending[index].0;
                // So that a frequent signal cannot hide the others.
                self.pending.rotate_left(index + 1);
                return Ok(signal);
            }
            self.readiness.readable().await?;
            while self.pipe.read(&mut [0; 64]).is_ok_and(|count| count == 64) {}
        }
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.hooks.drain(..).for_each(|hook| _ = low_level::unregister(hook));
    }
}

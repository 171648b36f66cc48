//! The paused clock, for tests.

use std::cell::Cell;
use std::time::{Duration, Instant};

use corering_driver::Wait;

use crate::worker::Worker;

/// An answer over loopback arrives within this many turns.
const QUIET_TURNS: u8 = 3;
/// How often the worker looks whether other threads have finished their work for it.
const RECHECK: Duration = Duration::from_millis(1);
/// That work may never end, and a timeout around it must.
const MAX_HOLD: Duration = Duration::from_secs(5);

/// Stops the calling worker's clock for the rest of its life, so that tests need not wait.
///
/// [`now`](super::now) then stands still while tasks run. When all of them wait, it jumps to the next
/// timer's exact deadline. File operations and `spawn_blocking` jobs hold a jump back for as long as
/// it would really take, or 5 s at most. Other threads and processes do not.
///
/// # Panics
/// Outside a runtime.
#[track_caller]
pub fn pause() {
    Worker::with(|worker| worker.timers.pause());
}

/// Decides when a paused clock jumps.
#[derive(Default)]
pub(super) struct Pause {
    quiet_turns: Cell<u8>,
    /// In the machine's time.
    held_since: Cell<Option<Instant>>,
}

impl Pause {
    /// How long a worker with a timer and no ready task may sleep.
    pub(super) fn wait(&self) -> Wait {
        self.held_since.get().map_or(Wait::No, |_| Wait::Until(Instant::now() + RECHECK))
    }

    /// Notes a turn, and returns whether to jump by `distance` now.
    pub(super) fn may_jump(&self, is_quiet: bool, is_held: bool, distance: Duration) -> bool {
        let since = is_held.then(|| self.held_since.get().unwrap_or_else(Instant::now));
        self.held_since.set(since);
        let is_free = since.is_none_or(|since| since.elapsed() >= distance.min(MAX_HOLD));
        self.quiet_turns.update(|turns| if is_quiet && is_free { turns + 1 } else { 0 });
        if self.quiet_turns.get() < QUIET_TURNS {
            return false;
        }
        self.quiet_turns.set(0);
        self.held_since.set(None);
        true
    }
}

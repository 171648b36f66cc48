//! One worker's clock and timers.

use std::cell::{Cell, RefCell};
use std::task::Waker;
use std::time::{Duration, Instant};

use corering_driver::Wait;

use super::wheel::Wheel;

/// A tick is 1,024 ns.
const TICK_BITS: u32 = 10;

pub(crate) struct Timers {
    pub(super) wheel: RefCell<Wheel>,
    origin: Instant,
    recent: Cell<Instant>,
    fired: Cell<Vec<Waker>>,
}

impl Timers {
    pub(crate) fn new() -> Timers {
        let origin = Instant::now();
        Timers {
            wheel: RefCell::new(Wheel::new()),
            origin,
            recent: Cell::new(origin),
            fired: Cell::default(),
        }
    }

    /// The time as tasks see it.
    #[inline]
    pub(super) fn now(&self) -> Instant {
        self.read_clock()
    }

    #[inline]
    pub(super) fn recent(&self) -> Instant {
        self.recent.get()
    }

    /// Reads the machine's clock, and refreshes `recent`.
    #[inline]
    pub(crate) fn read_clock(&self) -> Instant {
        let now = Instant::now();
        self.recent.set(now);
        now
    }

    #[inline]
    fn nanos(&self, instant: Instant) -> u64 {
        let elapsed = instant.saturating_duration_since(self.origin);
        elapsed
            .as_secs()
            .saturating_mul(1_000_000_000)
            .saturating_add(elapsed.subsec_nanos().into())
    }

    /// The first tick that is not before `deadline`.
    #[inline]
    pub(super) fn tick(&self, deadline: Instant) -> u64 {
        self.nanos(deadline).div_ceil(1 << TICK_BITS)
    }

    /// Wakes the tasks whose timers are due. Returns the machine's time.
    pub(crate) fn fire_due(&self) -> Instant {
        let now = self.read_clock();
        let mut fired = self.fired.take();
        self.wheel.borrow_mut().advance(self.nanos(now) >> TICK_BITS, &mut fired);
        fired.drain(..).for_each(Waker::wake);
        self.fired.set(fired);
        now
    }

    /// How long a worker with no ready task may sleep.
    pub(crate) fn next_wait(&self) -> Wait {
        let Some(tick) = self.wheel.borrow().next_tick() else { return Wait::Forever };
        Wait::Until(self.origin + Duration::from_nanos(tick.saturating_mul(1 << TICK_BITS)))
    }
}

//! Measuring whether a generator thread gets the CPU that it needs.

use rustix::time::{ClockId, clock_gettime};

use crate::run::Pressure;

/// A shorter span gives shares that are mostly noise.
const SHORTEST_SPAN: u64 = 50_000_000;
/// A heartbeat that is later than this was held up by more than a long turn.
const STALL: u64 = 20_000_000;

/// The calling thread's nanoseconds on a CPU, and waiting for one.
fn usage() -> (u64, u64) {
    let running = clock_gettime(ClockId::ThreadCPUTime);
    let stats = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let waiting = stats.split(' ').nth(1).and_then(|field| field.parse().ok());
    (running.tv_sec as u64 * 1_000_000_000 + running.tv_nsec as u64, waiting.unwrap_or(0))
}

#[derive(Debug)]
pub(super) struct Gauge {
    start: u64,
    since: u64,
    usage: (u64, u64),
    stalled: u64,
    last_beat: u64,
    last: Pressure,
}

impl Gauge {
    /// `start` is when the warm-up ends.
    pub(super) fn new(start: u64) -> Self {
        Self {
            start,
            since: 0,
            usage: usage(),
            stalled: 0,
            last_beat: 0,
            last: Pressure::default(),
        }
    }

    /// Notes a heartbeat. Their gaps show stalls that the scheduler does not count, such as a
    /// spent cgroup quota or a paused virtual machine.
    pub(super) fn beat(&mut self, now: u64) {
        let late =
            (now - self.last_beat).saturating_sub(crate::units::nanos(crate::monitor::HEARTBEAT));
        self.stalled += if late > STALL { late } else { 0 };
        self.last_beat = now;
        if now < self.start {
            (self.since, self.usage, self.stalled) = (now, usage(), 0);
        }
    }

    /// The pressure since the last reading.
    pub(super) fn read(&mut self, now: u64) -> Pressure {
        self.beat(now);
        if now - self.since >= SHORTEST_SPAN {
            let before = std::mem::replace(&mut self.usage, usage());
            let (running, waiting) =
                (self.usage.0 - before.0, self.usage.1.saturating_sub(before.1));
            let span = (now - std::mem::replace(&mut self.since, now)) as f64;
            let share = |ns: u64| ((ns as f64 / span).min(1.0) * 1e3).round() / 1e3;
            let starved = waiting.max(std::mem::take(&mut self.stalled).saturating_sub(running));
            self.last = Pressure { busy: share(running + starved), starved: share(starved) };
        }
        self.last
    }
}

//! Which request comes next, and when it is due.
//!
//! All the requests of a run form one numbered sequence, whatever the connections. Each lane (one
//! thread of one shard) takes every so-manyth of them. A schedule is worked out as it is consumed,
//! so a backlog takes no memory. Times are nanoseconds since the warm-up began.

use std::sync::Arc;

use crate::plan::{Arrivals, Plan, Rate};
use crate::protocol::{Target, mix};

/// The right to make one request.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket {
    pub(super) number: u64,
    pub(super) target: usize,
    pub(super) due: u64,
}

/// What a schedule has to offer at some moment.
#[derive(Debug)]
pub(super) enum Next {
    Now(Ticket),
    At(u64),
    Done,
}

/// The requests that one lane makes to one host.
#[derive(Debug)]
pub(super) struct Schedule {
    rate: Option<Rate>,
    gaps: Option<fastrand::Rng>,
    targets: Arc<[Target]>,
    host: usize,
    lane: u64,
    lanes: u64,
    start: u64,
    end: u64,
    limit: u64,
    warming: bool,
    /// The next request's number, which starts again after the warm-up.
    number: u64,
    /// How many requests the rate has called for when the next one is due.
    position: f64,
}

/// Numbers of warm-up requests start here, so that they do not prime a cache with the run's keys.
const WARMUP_NUMBERS: u64 = 1 << 48;

impl Schedule {
    pub(super) fn new(plan: &Plan, thread: usize, targets: Arc<[Target]>, host: usize) -> Self {
        let shard = plan.own_shard();
        let lane = (shard.place() + shard.count * thread) as u64;
        let (start, end) = plan.span();
        let poisson = plan.arrivals == Arrivals::Poisson;
        let mut schedule = Self {
            rate: plan.rate,
            gaps: poisson.then(|| fastrand::Rng::with_seed(mix(!plan.seed, lane))),
            targets,
            host,
            lane,
            lanes: (shard.count * plan.own_threads()) as u64,
            start,
            end,
            limit: plan.requests.unwrap_or(u64::MAX),
            warming: false,
            number: 0,
            position: 0.0,
        };
        schedule.begin(start > 0);
        schedule
    }

    fn begin(&mut self, warming: bool) {
        self.warming = warming;
        self.number = self.lane + if warming { WARMUP_NUMBERS } else { 0 };
        self.position = if self.gaps.is_some() { self.gap() } else { self.lane as f64 };
    }

    fn gap(&mut self) -> f64 {
        self.lanes as f64 * self.gaps.as_mut().map_or(1.0, |rng| -(1.0 - rng.f64()).ln())
    }

    #[inline]
    fn advance(&mut self, steps: u64) {
        self.number += self.lanes * steps;
        if self.rate.is_some() {
            self.position += if steps == 1 { self.gap() } else { (self.lanes * steps) as f64 };
        }
    }

    /// Goes round the targets. The round shifts now and then, or with two lanes and two targets
    /// each lane would keep to one of them, and a closed loop would favour the faster.
    #[inline]
    fn target(&self) -> usize {
        match self.targets.len() as u64 {
            1 => 0,
            count => ((self.number + self.number / (self.lanes * count)) % count) as usize,
        }
    }

    /// When the rate's integral reaches `position`.
    #[inline(never)]
    fn due(&self, rate: Rate) -> u64 {
        let (base, slope) = match self.warming {
            true => (0, 0.0),
            false => (self.start, (rate.to - rate.from) * 1e9 / (self.end - self.start) as f64),
        };
        let rate_then = (rate.from * rate.from + 2.0 * slope * self.position).sqrt();
        let seconds = match 2.0 * self.position / (rate.from + rate_then) {
            _ if self.position == 0.0 => 0.0,
            // A falling ramp never gets that far.
            seconds if seconds.is_nan() => f64::INFINITY,
            seconds => seconds,
        };
        base.saturating_add((seconds * 1e9).round() as u64)
    }

    /// The next request, due or not, without taking it.
    #[inline(always)]
    fn peek(&mut self, now: u64) -> Option<Ticket> {
        loop {
            let due = self.rate.map_or(now, |rate| self.due(rate));
            // What the warm-up still owes is dropped: the run starts with no backlog.
            if self.warming && due.max(now) >= self.start {
                self.begin(false);
                continue;
            }
            if due >= self.end || (!self.warming && self.number >= self.limit) {
                return None;
            }
            let target = self.target();
            if self.targets[target].host == self.host {
                return Some(Ticket { number: self.number, target, due });
            }
            self.advance(1);
        }
    }

    #[inline]
    pub(super) fn take(&mut self, now: u64) -> Next {
        match self.peek(now) {
            Some(ticket) if ticket.due <= now => {
                self.advance(1);
                Next::Now(ticket)
            }
            Some(ticket) => Next::At(ticket.due),
            None => Next::Done,
        }
    }

    /// Hands over the requests that were due by `now` and never taken, each with a weight. A huge
    /// backlog comes in groups, so that an absurd rate does not take minutes to account for.
    pub(super) fn backlog(&mut self, now: u64, mut each: impl FnMut(Ticket, u64)) {
        let Some(rate) = self.rate else { return };
        let mut handed = 0u64;
        while let Some(ticket) = self.peek(now).filter(|ticket| ticket.due <= now) {
            // The group must end inside the run, even where the rate is at its lowest.
            let seconds_left = (now.min(self.end) - ticket.due) as f64 / 1e9;
            let sure = (seconds_left * rate.from.min(rate.to).max(rate.mean() / 1e3)) as u64;
            let sure = sure.min(self.limit.saturating_sub(self.number)) / self.lanes;
            let grouped = handed >= 100_000 && self.targets.iter().all(|t| t.host == self.host);
            let weight = if grouped { (sure / 2_000) | 1 } else { 1 };
            each(ticket, weight);
            self.advance(weight);
            handed += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn plan(rate: &str, threads: usize) -> Plan {
        Plan { rate: Some(rate.parse().unwrap()), threads: Some(threads), ..Plan::default() }
    }

    fn targets(count: usize) -> Arc<[Target]> {
        (0..count).map(|_| Target::new("")).collect()
    }

    /// Every ticket of the plan's shard, in order of time.
    fn tickets(plan: &Plan, target_count: usize) -> Vec<Ticket> {
        let mut all = Vec::new();
        for thread in 0..plan.own_threads() {
            let (mut schedule, mut now) =
                (Schedule::new(plan, thread, targets(target_count), 0), 0);
            loop {
                match schedule.take(now) {
                    Next::Now(ticket) => all.push(ticket),
                    Next::At(due) => now = due,
                    Next::Done => break,
                }
            }
        }
        all.sort_by_key(|ticket| ticket.due);
        all
    }

    fn gaps(tickets: &[Ticket]) -> Vec<u64> {
        tickets.windows(2).map(|pair| pair[1].due - pair[0].due).collect()
    }

    #[test]
    fn threads_and_shards_interleave_into_one_even_schedule() {
        let shard = |text: &str| Plan { shard: Some(text.parse().unwrap()), ..plan("1k", 3) };
        let mut all = [tickets(&shard("1/2"), 1), tickets(&shard("2/2"), 1)].concat();
        all.sort_by_key(|ticket| ticket.due);
        assert_eq!(gaps(&all), vec![1_000_000; 9_999]);
    }

    #[test]
    fn poisson_gaps_are_exponential_and_seeded() {
        let poisson = Plan { arrivals: Arrivals::Poisson, ..plan("2k", 2) };
        let found = gaps(&tickets(&poisson, 1));
        assert!((19_400..20_600).contains(&found.len()), "{}", found.len());
        let above_mean = found.iter().filter(|&&gap| gap > 500_000).count() as f64;
        assert!((above_mean / found.len() as f64 - (-1f64).exp()).abs() < 0.015);
        assert_eq!(found, gaps(&tickets(&poisson, 1)));
        assert_ne!(found, gaps(&tickets(&Plan { seed: 2, ..poisson }, 1)));
    }

    #[test]
    fn ramps_rise_and_fall_in_a_straight_line() {
        for (ramp, first_half) in [("0..1k", 1_250), ("1k..0", 3_750)] {
            let all = tickets(&plan(ramp, 2), 1);
            assert_eq!(all.len(), 5_000);
            assert_eq!(all.iter().filter(|ticket| ticket.due < 5_000_000_000).count(), first_half);
        }
    }

    #[test]
    fn the_warmup_does_not_count_toward_the_requests() {
        let plan = Plan { warmup: Duration::from_secs(1), requests: Some(7), ..plan("100", 2) };
        let all = tickets(&plan, 1);
        assert_eq!(all.len(), 107);
        assert_eq!(all[100].due, 1_000_000_000);
    }

    #[test]
    fn targets_take_turns_in_the_whole_and_in_each_lane() {
        let all = tickets(&Plan { requests: Some(400), ..plan("1k", 2) }, 4);
        for round in all.chunks(4) {
            assert_eq!(round.iter().map(|ticket| 1 << ticket.target).sum::<u32>(), 0b1111);
        }
        assert_eq!(all.iter().step_by(2).filter(|ticket| ticket.target == 1).count(), 50);
    }

    #[test]
    fn a_backlog_of_billions_is_counted_exactly_in_few_steps() {
        let (mut total, mut steps) = (0, 0);
        Schedule::new(&plan("500M", 1), 0, targets(1), 0).backlog(11_000_000_000, |_, weight| {
            total += weight;
            steps += 1;
        });
        assert_eq!(total, 5_000_000_000);
        assert!(steps < 200_000, "{steps}");
    }
}

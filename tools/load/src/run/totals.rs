//! A run's totals, and what they say about whether to believe it.

use super::{Interval, Pressure, Run, Source, Tally};
use crate::histogram::{Histogram, Packed, value_at};
use crate::protocol::CLIENT_LIMITS;
use crate::units::{counted, show_count, show_rate, show_share, show_time};

/// A thread this busy has no time left to keep up with a faster server.
const SATURATED: f64 = 0.9;
/// A thread kept off its CPU for this share of the time adds its waits to the latencies.
const STARVED: f64 = 0.25;
/// Lag below this is the ordinary cost of waking up.
const NOTICEABLE_LAG_NS: u64 = 1_000_000;

#[derive(Debug, Clone)]
pub(crate) struct Totals {
    pub(crate) tally: Tally,
    /// How long load was sent for.
    pub(crate) duration_s: f64,
    pub(crate) rate: f64,
    pub(crate) generator: Pressure,
    pub(crate) latency: Histogram,
    pub(crate) service: Histogram,
    pub(crate) lag: Histogram,
}

impl Totals {
    pub(super) fn of(intervals: &[Interval]) -> Self {
        let mut tally = Tally::default();
        intervals.iter().for_each(|interval| tally.add(&interval.tally));
        let sending = || intervals.iter().filter(|interval| !interval.drain);
        let duration_s: f64 = sending().map(|interval| interval.length_s).sum();
        let elapsed_s: f64 = intervals.iter().map(|interval| interval.length_s).sum();
        let per = |amount: f64, seconds: f64| if seconds > 0.0 { amount / seconds } else { 0.0 };
        let mean = |share: fn(Pressure) -> f64| {
            per(sending().map(|each| share(each.generator) * each.length_s).sum(), duration_s)
        };
        let ok_in_time: u64 = sending().map(|interval| interval.tally.requests.ok).sum();
        Self {
            duration_s,
            // Both are successes over the time in which they came, so neither flatters. The first
            // is too low where replies take much of the run, the second where one straggles.
            rate: per(ok_in_time as f64, duration_s).max(per(tally.requests.ok as f64, elapsed_s)),
            generator: Pressure {
                busy: mean(|each| each.busy),
                starved: mean(|each| each.starved),
            },
            latency: Packed::sum(intervals.iter().map(|interval| &interval.latency)),
            service: Packed::sum(intervals.iter().map(|interval| &interval.service)),
            lag: Packed::sum(intervals.iter().map(|interval| &interval.lag)),
            tally,
        }
    }

    /// Failures that are the client's own, with what it ran out of.
    pub(crate) fn client_failures(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        let count = |&(cause, remedy)| Some((cause, remedy, *self.tally.errors.get(cause)?));
        CLIENT_LIMITS.iter().filter_map(count)
    }

    pub(crate) fn is_short_of_cpu(&self) -> bool {
        self.generator.busy >= SATURATED || self.generator.starved >= STARVED
    }
}

impl Run {
    /// How the generator, and not the server, set these figures, if it did.
    pub fn generator_limit(&self) -> Option<String> {
        let totals = self.totals();
        let Pressure { busy, starved } = totals.generator;
        if let Some((cause, remedy, count)) = totals.client_failures().next() {
            return Some(format!("it ran {cause} for {}; {remedy}", counted(count, "request")));
        }
        if starved >= STARVED {
            return Some(format!(
                "it was short of CPU, and kept waiting for {} of the time; give it cores of its own",
                show_share(starved.min(1.0))
            ));
        }
        // A server with no time to spare is at its peak, however busy that keeps the generator.
        let server_is_full =
            !self.is_paced() && self.server.as_ref().is_some_and(|server| server.busy >= SATURATED);
        if busy >= SATURATED && !server_is_full {
            return Some(format!(
                "it was short of CPU, with a thread {} busy; give it more threads and cores",
                show_share(busy.min(1.0))
            ));
        }
        let (lag, latency) = (value_at(&totals.lag, 0.99)?, value_at(&totals.latency, 0.99)?);
        (lag >= NOTICEABLE_LAG_NS && lag >= latency / 2).then(|| {
            let lag = show_time(lag as f64);
            format!("it sent late, by {lag} at p99; give it a CPU of its own")
        })
    }

    pub(crate) fn is_on_unconfirmed_backend(&self) -> bool {
        self.server
            .as_ref()
            .is_some_and(|server| server.backend_seen.as_ref() != Some(&server.backend_asked))
    }

    /// How many connections the asked rate needs, where there were too few.
    pub(crate) fn connections_needed(&self) -> Option<u64> {
        let (settings, totals) = (self.settings.as_ref()?, self.totals());
        let rate = settings.rate?;
        // Little's law: requests in flight are the rate times the time that each takes.
        let in_flight = rate.from.max(rate.to) * totals.service.mean() / 1e9;
        let needed = (in_flight / settings.pipeline.max(1) as f64).ceil() as u64;
        (needed > settings.connections as u64 && !totals.is_short_of_cpu()).then_some(needed)
    }

    /// All that a reader must know before believing the figures.
    pub fn warnings(&self) -> Vec<String> {
        let totals = self.totals();
        let requests = totals.tally.requests;
        let mut warnings = Vec::new();
        if self.interrupted {
            warnings.push(format!(
                "The run was interrupted after {}.",
                show_time(totals.duration_s * 1e9)
            ));
        }
        if requests.ok == 0 {
            let lack = if self.source == Source::Load {
                "No request succeeded"
            } else {
                "It has no samples"
            };
            warnings.push(format!("{lack}, so this run proves nothing."));
        }
        warnings.extend(
            self.generator_limit().map(|how| format!("The generator was the limit: {how}.")),
        );
        if let (Some(needed), Some(settings), 1..) =
            (self.connections_needed(), &self.settings, requests.ok)
        {
            warnings.push(format!(
                "At {} a reply, {} needs at least {} connections, and -c is {}.",
                show_time(totals.service.mean()),
                show_rate(settings.rate.map_or(0.0, |rate| rate.from.max(rate.to))),
                show_count(needed),
                settings.connections,
            ));
        }
        if requests.unsent > 0 {
            warnings.push(format!(
                "{} came due but never left. The latencies include their wait up to the end.",
                counted(requests.unsent, "request")
            ));
        }
        if self.is_on_unconfirmed_backend() {
            warnings.push("The server's backend was not confirmed to be the one asked for.".into());
        }
        warnings.extend(self.missing_shards());
        warnings.extend(self.notes.iter().cloned());
        warnings
    }
}

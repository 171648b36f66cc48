//! A finished run: what was asked, and what happened in each second.
//!
//! The intervals are the record. Every total and percentile is worked out from them, so merging
//! and cutting runs is exact.

mod export;
mod file;
mod hgrm;
mod hlog;
mod merge;
mod settings;
mod totals;

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::export::{Exports, write_atomically};
pub use self::file::Reader;
pub(crate) use self::hgrm::write as percentile_table;
pub(crate) use self::merge::refuse_repeats;
pub(crate) use self::settings::{Machine, Settings};
pub(crate) use self::totals::Totals;
use crate::histogram::{Packed, value_at};
use crate::plan::Shard;

/// The result of a load test, or of several merged.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Run {
    pub(crate) label: String,
    #[serde(default)]
    pub(crate) source: Source,
    pub(crate) started_unix_s: f64,
    pub(crate) interrupted: bool,
    pub(crate) settings: Option<Settings>,
    pub(crate) machine: Option<Machine>,
    /// The generator's backend.
    pub(crate) backend: Option<String>,
    #[serde(default)]
    pub(crate) shards: Vec<Shard>,
    pub(crate) server: Option<Served>,
    #[serde(default)]
    pub(crate) warmup_requests: u64,
    /// What a reader must know about where the figures came from.
    #[serde(default)]
    pub(crate) notes: Vec<String>,
    /// The first example of each cause of failure.
    #[serde(default)]
    pub(crate) examples: BTreeMap<String, String>,
    #[serde(default, skip_serializing)]
    pub(crate) targets: Vec<TargetRecord>,
    #[serde(skip_serializing)]
    pub(crate) intervals: Vec<Interval>,
    /// Whether it comes straight from the engine, where being one shard is no lack.
    #[serde(skip)]
    pub(crate) live: bool,
    #[serde(skip)]
    pub(crate) totals: OnceLock<Totals>,
}

impl Run {
    /// What became of the requests.
    pub fn requests(&self) -> Requests {
        self.totals().tally.requests
    }

    /// Successful requests a second.
    pub fn rate(&self) -> f64 {
        self.totals().rate
    }

    /// The latency at a quantile from 0 to 1, unless nothing was timed.
    pub fn latency(&self, quantile: f64) -> Option<Duration> {
        value_at(&self.totals().latency, quantile).map(Duration::from_nanos)
    }

    /// Whether it was stopped before its end.
    pub fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    /// Gives the run another name in reports.
    pub fn set_label(&mut self, label: impl Into<String>) {
        self.label = label.into();
    }

    pub(crate) fn totals(&self) -> &Totals {
        self.totals.get_or_init(|| Totals::of(&self.intervals))
    }

    /// Whether requests followed a schedule.
    pub(crate) fn is_paced(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.rate.is_some())
    }
}

/// Where a run's figures came from, which decides what they can tell.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    #[default]
    Load,
    /// An interval log: latencies over time, with no failures.
    Hlog,
    /// A percentile table: no more than its rows.
    Hgrm,
}

/// What `corering backends` saw of the server during a run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Served {
    pub(crate) backend_asked: String,
    pub(crate) backend_seen: Option<String>,
    pub(crate) cpu_ns_per_request: Option<f64>,
    /// Its CPU time, as a share of all that its CPUs had.
    #[serde(default)]
    pub(crate) busy: f64,
    /// Runs that share this were made back to back, and are compared as a pair.
    pub(crate) round: String,
}

/// What became of the scheduled requests. Each is counted in exactly one field.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Requests {
    /// Answered as expected.
    pub ok: u64,
    /// Answered wrongly, or cut off.
    pub failed: u64,
    /// Not answered within the timeout.
    pub timed_out: u64,
    /// In flight when the run was interrupted.
    pub unfinished: u64,
    /// Due, but still waiting for a connection when the run ended.
    pub unsent: u64,
}

impl Requests {
    /// All of them.
    pub fn scheduled(&self) -> u64 {
        self.ok + self.errors() + self.unfinished
    }

    /// Those that failed, timed out or were never sent.
    pub fn errors(&self) -> u64 {
        self.failed + self.timed_out + self.unsent
    }

    pub(crate) fn error_share(&self) -> f64 {
        self.errors() as f64 / self.scheduled().max(1) as f64
    }
}

impl AddAssign for Requests {
    fn add_assign(&mut self, other: Self) {
        self.ok += other.ok;
        self.failed += other.failed;
        self.timed_out += other.timed_out;
        self.unfinished += other.unfinished;
        self.unsent += other.unsent;
    }
}

/// Everything that is counted, and so adds up over threads, seconds and shards.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub(crate) requests: Requests,
    pub(crate) bytes_read: u64,
    /// Replies that came after the reply to a later request.
    pub(crate) reordered: u64,
    /// Replies to requests that had timed out or been answered already.
    pub(crate) stray: u64,
    /// Failed requests by cause.
    pub(crate) errors: BTreeMap<String, u64>,
}

impl Tally {
    pub(crate) fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.bytes_read += other.bytes_read;
        self.reordered += other.reordered;
        self.stray += other.stray;
        for (cause, count) in &other.errors {
            *self.errors.entry(cause.clone()).or_default() += count;
        }
    }
}

/// How hard pressed the generator's worst thread was, as shares of the time.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pressure {
    /// Running, or ready to run.
    pub(crate) busy: f64,
    /// Kept from running.
    pub(crate) starved: f64,
}

impl Pressure {
    pub(crate) fn max(self, other: Self) -> Self {
        Self { busy: self.busy.max(other.busy), starved: self.starved.max(other.starved) }
    }
}

/// The requests that ended in one second of a run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub(crate) start_s: f64,
    pub(crate) length_s: f64,
    /// The wait for the last replies, after sending has stopped.
    #[serde(default)]
    pub(crate) drain: bool,
    #[serde(flatten)]
    pub(crate) tally: Tally,
    #[serde(default)]
    pub(crate) generator: Pressure,
    pub(crate) latency: Packed,
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    pub(crate) service: Packed,
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    pub(crate) lag: Packed,
}

/// One target's figures over the whole run.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct TargetRecord {
    pub(crate) name: String,
    pub(crate) requests: Requests,
    pub(crate) latency: Packed,
}

#[cfg(test)]
impl Run {
    /// A run of one second in which every request succeeded, in these many nanoseconds.
    pub(crate) fn of_samples(samples: impl IntoIterator<Item = u64>) -> Self {
        let mut latency = crate::histogram::empty();
        samples.into_iter().for_each(|ns| crate::histogram::record(&mut latency, ns, 1));
        let mut interval =
            Interval { length_s: 1.0, latency: Packed::new(&latency), ..Interval::default() };
        interval.tally.requests.ok = latency.len();
        Self { settings: Some(Settings::default()), intervals: vec![interval], ..Self::default() }
    }
}

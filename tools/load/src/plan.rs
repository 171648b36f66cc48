//! What load to make: how much, for how long and on what schedule.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use corering_runtime::Backend;
use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::{Error, units};

/// The shape of a run. Start from [`Plan::default`], which has wrk's defaults.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Plan {
    /// Generator threads. `None` is one for each of `cpus`, or else two.
    pub threads: Option<usize>,
    /// Connections to each host, over all threads and shards.
    pub connections: usize,
    /// Requests in flight on one connection. `None` leaves it to the protocol.
    pub pipeline: Option<usize>,
    /// How long to send for. `None` is until `requests` are done, or else ten seconds.
    pub duration: Option<Duration>,
    /// How many requests to make at most, over all threads and shards.
    pub requests: Option<u64>,
    /// The schedule. `None` is a closed loop: each reply releases the next request.
    pub rate: Option<Rate>,
    /// How the requests of a schedule are spaced.
    pub arrivals: Arrivals,
    /// How long a request may take once it is sent, connecting included.
    pub timeout: Duration,
    /// Load before the run, which is not recorded.
    pub warmup: Duration,
    /// Whether each request opens a connection of its own.
    pub reconnect: bool,
    /// Fixes random keys and Poisson gaps.
    pub seed: u64,
    /// The CPUs to pin threads to, in turn. Empty leaves them unpinned.
    pub cpus: Vec<usize>,
    /// The generator's own backend. `None` is the runtime's choice.
    pub backend: Option<Backend>,
    /// The part of the load that this process makes.
    pub shard: Option<Shard>,
    /// When to begin, so that shards begin together.
    pub start_at: Option<SystemTime>,
    /// A name for the run in reports.
    pub label: Option<String>,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            threads: None,
            connections: 10,
            pipeline: None,
            duration: None,
            requests: None,
            rate: None,
            arrivals: Arrivals::Even,
            timeout: Duration::from_secs(2),
            warmup: Duration::ZERO,
            reconnect: false,
            seed: 1,
            cpus: Vec::new(),
            backend: None,
            shard: None,
            start_at: None,
            label: None,
        }
    }
}

impl Plan {
    /// The time limit, where there is one.
    pub fn time_limit(&self) -> Option<Duration> {
        self.duration.or(self.requests.is_none().then_some(Duration::from_secs(10)))
    }

    /// When recording starts and sending ends, in nanoseconds since the warm-up began.
    pub(crate) fn span(&self) -> (u64, u64) {
        let start = units::nanos(self.warmup);
        (start, self.time_limit().map_or(u64::MAX, |time| start + units::nanos(time)))
    }

    pub(crate) fn own_shard(&self) -> Shard {
        self.shard.unwrap_or(Shard { index: 0, count: 1 })
    }

    /// This shard's connections to each host.
    pub(crate) fn own_connections(&self) -> usize {
        let shard = self.own_shard();
        share(self.connections, shard.place(), shard.count)
    }

    pub(crate) fn own_threads(&self) -> usize {
        let cpus = corering_runtime::workers::usable_cpus();
        let usual = if self.cpus.is_empty() { cpus.min(2) } else { self.cpus.len() };
        self.threads.unwrap_or(usual).min(self.own_connections())
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Self { connections, .. } = *self;
        if self.timeout.is_zero() || self.duration.is_some_and(|time| time.is_zero()) {
            refuse!("the duration and the timeout must be above zero");
        }
        if [self.threads, self.pipeline, Some(connections)].contains(&Some(0)) {
            refuse!("threads, connections and the pipeline must be at least 1");
        }
        if let Some(threads) = self.threads.filter(|&threads| threads > connections.min(1024)) {
            refuse!(
                "{threads} threads are too many: at most one a connection (-c {connections}), and 1024"
            );
        }
        if self.pipeline > Some(65_536) {
            refuse!("--pipeline is at most 65536");
        }
        if self.own_shard().count > connections {
            refuse!("-c {connections} is the total over all shards, and leaves some with none");
        }
        if self.reconnect && self.pipeline > Some(1) {
            refuse!("--pipeline needs connections that stay open, so not --reconnect");
        }
        match self.rate {
            None if self.arrivals == Arrivals::Poisson => {
                refuse!("Poisson arrivals need a rate (-R)")
            }
            Some(rate) if rate.from != rate.to && self.time_limit().is_none() => {
                refuse!("a ramp needs a duration (-d)")
            }
            _ => Ok(()),
        }
    }
}

/// The size of part `index` when `total` is dealt out among `parts`.
pub(crate) fn share(total: usize, index: usize, parts: usize) -> usize {
    total / parts + usize::from(index < total % parts)
}

/// Requests a second: steady (`10k`), or a straight ramp over the run (`1k..20k`).
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub(crate) from: f64,
    pub(crate) to: f64,
}

impl Rate {
    pub(crate) fn steady(rate: f64) -> Self {
        Self { from: rate, to: rate }
    }

    pub(crate) fn mean(self) -> f64 {
        self.from.midpoint(self.to)
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bare = text.trim().trim_end_matches("/s");
        let (from, to) = bare.split_once("..").unwrap_or((bare, bare));
        let rate = Self { from: units::number(from)?, to: units::number(to)? };
        if !(0.001..=1e9).contains(&rate.from.max(rate.to)) {
            refuse!("a rate is from 0.001 to 1G a second; leave it out for a closed loop");
        }
        Ok(rate)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.from != self.to {
            write!(f, "{} to ", units::show_rate(self.from))?;
        }
        f.write_str(&units::show_rate(self.to))
    }
}

/// How the requests of a schedule are spaced.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Arrivals {
    /// Equal gaps.
    #[default]
    Even,
    /// Random gaps, as from many independent users.
    Poisson,
}

impl FromStr for Arrivals {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_lowercase().as_str() {
            "even" => Ok(Self::Even),
            "poisson" => Ok(Self::Poisson),
            _ => refuse!("arrivals are 'even' or 'poisson'; a ramp is a rate such as -R 1k..20k"),
        }
    }
}

/// One of several processes that make a load together, written `I/N`.
///
/// Shards count from 0 or from 1, as the user likes: `N/N` is another name for `0/N`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Shard {
    pub(crate) index: usize,
    pub(crate) count: usize,
}

impl Shard {
    pub(crate) fn place(self) -> usize {
        self.index % self.count
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = |part: &str| part.trim().parse::<u16>().ok().map(usize::from);
        match text.split_once('/').map(|(index, count)| (number(index), number(count))) {
            Some((Some(index), Some(count))) if count > 0 && index <= count => {
                Ok(Self { index, count })
            }
            _ => refuse!("'{text}' is not a shard such as 2/4: shard I of N, with I at most N"),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl TryFrom<String> for Shard {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Shard> for String {
    fn from(shard: Shard) -> Self {
        shard.to_string()
    }
}

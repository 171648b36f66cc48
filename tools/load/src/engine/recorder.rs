//! One thread's measurements, handed to the collector a second at a time.

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;

use super::Message;
use super::pressure::Gauge;
use super::schedule::Ticket;
use crate::histogram::{self, Histogram, record};
use crate::protocol::Failure;
use crate::run::{Pressure, Requests, Tally};

pub(super) const SECOND: u64 = 1_000_000_000;
/// Targets beyond this many share one last set of figures, which bounds memory.
pub(super) const MOST_TARGETS: usize = 256;
/// Likewise for causes of failure, whose wording a server may control.
const MOST_CAUSES: usize = 64;

/// How a request ended.
#[derive(Debug, Clone, Copy)]
pub(super) enum End<'a> {
    Ok,
    Failed(&'a Failure),
    TimedOut,
    Unfinished,
}

/// What ended in one second, or in the drain.
#[derive(Debug)]
pub(super) struct Slice {
    /// Which second of the run. The drain is `u64::MAX`.
    pub(super) second: u64,
    pub(super) length: u64,
    pub(super) tally: Tally,
    pub(super) pressure: Pressure,
    pub(super) latency: Histogram,
    pub(super) service: Histogram,
    pub(super) lag: Histogram,
}

impl Slice {
    pub(super) const DRAIN: u64 = u64::MAX;

    fn new(second: u64) -> Self {
        let [latency, service, lag] = [(); 3].map(|()| histogram::empty());
        Self {
            second,
            length: 0,
            tally: Tally::default(),
            pressure: Pressure::default(),
            latency,
            service,
            lag,
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.length = self.length.max(other.length);
        self.tally.add(&other.tally);
        self.pressure = self.pressure.max(other.pressure);
        histogram::add(&mut self.latency, &other.latency);
        histogram::add(&mut self.service, &other.service);
        histogram::add(&mut self.lag, &other.lag);
    }
}

/// What a thread keeps for the whole run.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub(super) warmup_requests: u64,
    pub(super) interrupted: bool,
    /// How many seconds it has reported, not counting the drain.
    pub(super) seconds: u64,
    pub(super) examples: BTreeMap<String, String>,
    /// Empty where there is only one target.
    pub(super) targets: Vec<(Requests, Histogram)>,
}

/// Times are nanoseconds since the warm-up began.
pub(super) struct Recorder {
    out: Sender<Message>,
    paced: bool,
    start: u64,
    end: u64,
    slice: Slice,
    slice_start: u64,
    slice_end: u64,
    ledger: Ledger,
    pub(super) gauge: Gauge,
}

impl Recorder {
    pub(super) fn new(
        out: Sender<Message>,
        paced: bool,
        (start, end): (u64, u64),
        targets: usize,
    ) -> Self {
        let kept = if targets > 1 { targets.min(MOST_TARGETS + 1) } else { 0 };
        let targets = vec![(Requests::default(), histogram::empty()); kept];
        let (slice, ledger) = (Slice::new(0), Ledger { targets, ..Ledger::default() });
        let slice_end = end.min(start + SECOND);
        Self {
            out,
            paced,
            start,
            end,
            slice,
            slice_start: start,
            slice_end,
            ledger,
            gauge: Gauge::new(start),
        }
    }

    /// Closes the seconds that have passed.
    #[inline]
    pub(super) fn advance(&mut self, now: u64) {
        while now >= self.slice_end {
            self.close(self.slice_end, now);
        }
    }

    #[cold]
    fn close(&mut self, at: u64, now: u64) {
        let drains = at >= self.end;
        let next = Slice::new(if drains { Slice::DRAIN } else { self.slice.second + 1 });
        let mut slice = std::mem::replace(&mut self.slice, next);
        slice.length = at.saturating_sub(self.slice_start);
        self.ledger.seconds += u64::from(slice.second != Slice::DRAIN);
        slice.pressure = self.gauge.read(now);
        // The collector outlives the threads.
        let _ = self.out.send(Message::Slice(Box::new(slice)));
        self.slice_start = at;
        self.slice_end = if drains { u64::MAX } else { self.end.min(at + SECOND) };
    }

    /// Counts on the current second.
    #[inline]
    pub(super) fn tally(&mut self) -> &mut Tally {
        &mut self.slice.tally
    }

    #[inline]
    pub(super) fn is_measured(&self, ticket: &Ticket) -> bool {
        ticket.due >= self.start
    }

    #[inline]
    pub(super) fn sent(&mut self, ticket: &Ticket, lag: u64) {
        if !self.is_measured(ticket) {
            self.ledger.warmup_requests += 1;
        } else if self.paced {
            record(&mut self.slice.lag, lag, 1);
        }
    }

    /// A request that did not finish goes into the latencies at its age so far. One that failed
    /// does not: refusing is quick, and must not make a server look fast.
    #[inline]
    pub(super) fn ended(&mut self, ticket: &Ticket, sent: u64, now: u64, end: End<'_>) {
        if !self.is_measured(ticket) {
            return;
        }
        let mut one = Requests::default();
        match end {
            End::Ok => one.ok = 1,
            End::TimedOut => one.timed_out = 1,
            End::Unfinished => one.unfinished = 1,
            End::Failed(failure) => {
                one.failed = 1;
                self.note(failure);
                return self.count(ticket.target, one, None);
            }
        }
        if self.paced {
            record(&mut self.slice.service, now - sent, 1);
        }
        self.count(ticket.target, one, Some((now - ticket.due, 1)));
    }

    pub(super) fn unsent(&mut self, ticket: &Ticket, weight: u64, now: u64) {
        if self.is_measured(ticket) {
            self.count(
                ticket.target,
                Requests { unsent: weight, ..Requests::default() },
                Some((now - ticket.due, weight)),
            );
        }
    }

    #[inline]
    fn count(&mut self, target: usize, requests: Requests, latency: Option<(u64, u64)>) {
        let add = |sum: &mut Requests, histogram: &mut Histogram| {
            *sum += requests;
            latency.into_iter().for_each(|(ns, count)| record(histogram, ns, count));
        };
        add(&mut self.slice.tally.requests, &mut self.slice.latency);
        if let Some((sum, histogram)) = self.ledger.targets.get_mut(target.min(MOST_TARGETS)) {
            add(sum, histogram);
        }
    }

    #[cold]
    fn note(&mut self, failure: &Failure) {
        let examples = &mut self.ledger.examples;
        let cause = if examples.len() < MOST_CAUSES || examples.contains_key(&*failure.cause) {
            &failure.cause
        } else {
            "other"
        };
        match self.slice.tally.errors.get_mut(cause) {
            Some(count) => *count += 1,
            None => {
                examples.entry(cause.into()).or_insert_with(|| failure.example.clone());
                self.slice.tally.errors.insert(cause.into(), 1);
            }
        }
    }

    /// Closes the last second at `at`, which is later than `now` where a schedule ended early.
    pub(super) fn finish(&mut self, at: u64, now: u64, interrupted: bool) -> Ledger {
        self.advance(at);
        if self.slice.tally.requests.scheduled() > 0
            || self.slice.second != Slice::DRAIN && at > self.slice_start
        {
            self.end = 0;
            self.close(at, now);
        }
        Ledger { interrupted, ..std::mem::take(&mut self.ledger) }
    }
}

//! Joining the threads' seconds into a run's intervals as they come in, and reporting progress.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::recorder::{Ledger, MOST_TARGETS, Slice};
use crate::histogram::{self, Packed, value_at};
use crate::monitor::{Monitor, Progress};
use crate::protocol::Target;
use crate::run::{Interval, Run, TargetRecord};
use crate::units::{counted, show_count, show_rate, show_time};

pub(super) struct Collector<'a> {
    monitor: &'a Monitor,
    threads: usize,
    /// The seconds that some thread has yet to report, each with how many have.
    open: BTreeMap<u64, (usize, Box<Slice>)>,
    /// For each thread that has ended, how many seconds it reported.
    ended: Vec<u64>,
    intervals: Vec<Interval>,
    ledger: Ledger,
    errors: u64,
}

impl<'a> Collector<'a> {
    pub(super) fn new(monitor: &'a Monitor, threads: usize) -> Self {
        let (open, ledger) = (BTreeMap::new(), Ledger::default());
        Self { monitor, threads, open, ended: Vec::new(), intervals: Vec::new(), ledger, errors: 0 }
    }

    pub(super) fn add_slice(&mut self, slice: Box<Slice>) {
        match self.open.entry(slice.second) {
            Entry::Vacant(entry) => _ = entry.insert((1, slice)),
            Entry::Occupied(entry) => {
                let (reports, sum) = entry.into_mut();
                *reports += 1;
                sum.add(&slice);
            }
        }
        self.close_complete();
    }

    pub(super) fn add_ledger(&mut self, ledger: Ledger) {
        self.ended.push(ledger.seconds);
        self.ledger.warmup_requests += ledger.warmup_requests;
        self.ledger.interrupted |= ledger.interrupted;
        for (cause, example) in ledger.examples {
            self.ledger.examples.entry(cause).or_insert(example);
        }
        self.ledger.targets.resize(ledger.targets.len(), (Default::default(), histogram::empty()));
        for (sum, (requests, latency)) in self.ledger.targets.iter_mut().zip(ledger.targets) {
            sum.0 += requests;
            histogram::add(&mut sum.1, &latency);
        }
        self.close_complete();
    }

    fn close_complete(&mut self) {
        while let Some(first) = self.open.first_entry() {
            let absent = self.ended.iter().filter(|&&seconds| seconds <= *first.key()).count();
            let reports = if *first.key() == Slice::DRAIN { 0 } else { first.get().0 };
            if reports + absent < self.threads {
                return;
            }
            let slice = first.remove().1;
            self.close(*slice);
        }
    }

    fn close(&mut self, slice: Slice) {
        let start_s = self.intervals.last().map_or(0.0, |last| last.start_s + last.length_s);
        let (length_s, drain) = (slice.length as f64 / 1e9, slice.second == Slice::DRAIN);
        self.errors += slice.tally.requests.errors();
        if length_s == 1.0 && !drain {
            let [p50, p99] = [0.5, 0.99].map(|at| {
                value_at(&slice.latency, at).map_or("-".into(), |ns| show_time(ns as f64))
            });
            let (rate, errors) =
                (show_rate(slice.tally.requests.ok as f64), counted(self.errors, "error"));
            let line = format!(
                "{:4} s {rate:>12}   p50 {p50:>7}   p99 {p99:>7}   {errors}",
                slice.second + 1
            );
            self.monitor.report(Progress::Second(&line));
        }
        self.intervals.push(Interval {
            start_s,
            length_s,
            drain,
            tally: slice.tally,
            generator: slice.pressure,
            latency: Packed::new(&slice.latency),
            service: Packed::new(&slice.service),
            lag: Packed::new(&slice.lag),
        });
    }

    /// The measured part of the run.
    pub(super) fn finish(self, targets: &[Target]) -> Run {
        let kept = &targets[..targets.len().min(MOST_TARGETS + 1)];
        let name = |index: usize| match &kept[index].name {
            _ if index == MOST_TARGETS => {
                format!("the other {}", show_count((targets.len() - index) as u64))
            }
            name if kept.iter().filter(|other| other.name == *name).count() > 1 => {
                format!("{name} (#{})", index + 1)
            }
            name => name.clone(),
        };
        let record = |(index, (requests, latency))| TargetRecord {
            name: name(index),
            requests,
            latency: Packed::new(&latency),
        };
        Run {
            interrupted: self.ledger.interrupted,
            warmup_requests: self.ledger.warmup_requests,
            examples: self.ledger.examples,
            targets: self.ledger.targets.into_iter().enumerate().map(record).collect(),
            intervals: self.intervals,
            live: true,
            ..Run::default()
        }
    }
}

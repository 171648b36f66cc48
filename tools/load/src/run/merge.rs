//! Merging runs and cutting them to a window. Histograms are added, never averaged.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Interval, Run, Source, TargetRecord};
use crate::Error;
use crate::error::refuse;
use crate::histogram::Packed;
use crate::units::show_time;

impl Run {
    /// Joins runs into one, as if one generator had recorded all their requests. Runs that
    /// overlap in time add their rates; runs that follow each other add their durations.
    ///
    /// A run or a shard that is given twice is refused.
    pub fn merge(mut runs: Vec<Run>) -> Result<Run, Error> {
        if runs.len() < 2 {
            return runs.pop().ok_or_else(|| Error::usage("there is no run to report"));
        }
        if let Some(table) = runs.iter().find(|run| run.source == Source::Hgrm) {
            refuse!("{} is a percentile table, which cannot be merged; use compare", table.label);
        }
        runs.sort_by(|a, b| a.started_unix_s.total_cmp(&b.started_unix_s));
        refuse_repeats(&runs)?;
        Ok(Self::pool(&runs))
    }

    /// Merges runs, of which there is at least one, without asking whether they belong together.
    pub(crate) fn pool(runs: &[Run]) -> Run {
        let first = &runs[0];
        let started = runs.iter().map(|run| run.started_unix_s);
        let (earliest, latest) =
            (started.clone().fold(f64::MAX, f64::min), started.fold(0.0, f64::max));
        let mut merged = Run {
            label: first.label.clone(),
            source: runs
                .iter()
                .map(|run| run.source)
                .find(|&s| s != Source::Load)
                .unwrap_or_default(),
            started_unix_s: earliest,
            settings: first.settings.clone(),
            machine: first.machine.clone(),
            backend: first.backend.clone(),
            intervals: timeline(runs, earliest),
            ..Run::default()
        };
        let mut note = |text: String| {
            if !merged.notes.contains(&text) {
                merged.notes.push(text);
            }
        };
        for run in runs {
            run.notes.iter().cloned().for_each(&mut note);
            if let (Some(ours), Some(theirs)) = (&first.settings, &run.settings) {
                let differences = ours.differences(theirs);
                if !differences.is_empty() {
                    note(format!(
                        "The merged runs had different loads: {}.",
                        differences.join(", ")
                    ));
                }
            }
        }
        if !first.shards.is_empty() && latest - earliest > 1.0 {
            let apart = show_time((latest - earliest) * 1e9);
            note(format!(
                "The shards started {apart} apart; --start-at makes them start together."
            ));
        }
        if runs.iter().any(|run| run.label != first.label) {
            merged.label = format!("{} and {} more", first.label, runs.len() - 1);
        }
        for run in runs {
            merged.interrupted |= run.interrupted;
            merged.warmup_requests += run.warmup_requests;
            merged.shards.extend(&run.shards);
            for (cause, example) in &run.examples {
                merged.examples.entry(cause.clone()).or_insert_with(|| example.clone());
            }
            run.targets.iter().for_each(|target| add_target(&mut merged.targets, target));
        }
        merged.shards.sort_by_key(|shard| shard.index);
        merged
    }

    /// Keeps the intervals whose middle is in a window, counted from the start of the run.
    pub fn cut(mut self, from: Duration, to: Option<Duration>) -> Result<Run, Error> {
        if self.source == Source::Hgrm {
            refuse!("{} is a percentile table, which has no times to cut by", self.label);
        }
        let end = self.end_s();
        let window = from.as_secs_f64()..to.map_or(f64::INFINITY, |to| to.as_secs_f64());
        // The last replies belong with the last second, however long they took.
        let place =
            |each: &Interval| each.start_s + if each.drain { -1e-3 } else { each.length_s / 2.0 };
        self.intervals.retain(|interval| window.contains(&place(interval)));
        let Some(start) = self.intervals.iter().find(|each| !each.drain).map(|each| each.start_s)
        else {
            refuse!(
                "the window holds no interval of the run, which lasts {}",
                show_time(end * 1e9)
            );
        };
        let kept = (start, self.end_s());
        if let Some(settings) = &mut self.settings {
            settings.window_s = Some(kept);
        }
        if !std::mem::take(&mut self.targets).is_empty() {
            self.notes
                .push("Figures per target cover whole runs only, so they are left out.".into());
        }
        self.server = None;
        self.totals.take();
        Ok(self)
    }

    /// When sending stopped, in seconds from the start.
    fn end_s(&self) -> f64 {
        let sending = self.intervals.iter().filter(|interval| !interval.drain);
        sending.map(|interval| interval.start_s + interval.length_s).fold(0.0, f64::max)
    }

    /// Names the shards that a sharded run lacks.
    pub(crate) fn missing_shards(&self) -> Option<String> {
        let count = self.shards.first().filter(|_| !self.live)?.count;
        let from_one = self.shards.iter().any(|shard| shard.index == count);
        let missing: Vec<String> = (0..count)
            .filter(|&place| self.shards.iter().all(|shard| shard.place() != place))
            .map(|place| match place {
                0 if !from_one => format!("0/{count} (or {count}/{count})"),
                _ => format!("{place}/{count}"),
            })
            .collect();
        let shards = if missing.len() == 1 { "shard" } else { "shards" };
        (!missing.is_empty()).then(|| {
            format!("This is only part of the load: missing {shards} {}.", missing.join(", "))
        })
    }
}

pub(crate) fn refuse_repeats(runs: &[Run]) -> Result<(), Error> {
    let mut seen = BTreeMap::new();
    let mut shards = runs.iter().flat_map(|run| &run.shards).peekable();
    let first = shards.peek().copied();
    for shard in shards {
        if let Some(first) = first.filter(|first| first.count != shard.count) {
            refuse!("shards {first} and {shard} are parts of different runs");
        }
        if seen.insert(shard.place(), ()).is_some() {
            refuse!("shard {shard} is repeated");
        }
    }
    let same = |a: &Run, b: &Run| {
        let latencies = |run: &'_ Run| {
            run.intervals.iter().map(|each| each.latency.clone()).collect::<Vec<_>>()
        };
        a.started_unix_s == b.started_unix_s && a.shards == b.shards && latencies(a) == latencies(b)
    };
    match runs.iter().enumerate().find(|&(at, run)| runs[..at].iter().any(|other| same(run, other)))
    {
        Some((_, run)) => refuse!("the run {} is repeated", run.label),
        None => Ok(()),
    }
}

fn add_target(targets: &mut Vec<TargetRecord>, part: &TargetRecord) {
    match targets.iter_mut().find(|target| target.name == part.name) {
        Some(target) => {
            target.requests += part.requests;
            target.latency = Packed::new(&Packed::sum([&target.latency, &part.latency]));
        }
        None => targets.push(part.clone()),
    }
}

/// Lays the runs' intervals on one clock. Runs that overlap form a group, in which each is moved
/// by less than half a second so that their seconds coincide.
fn timeline(runs: &[Run], earliest: f64) -> Vec<Interval> {
    let mut in_order: Vec<&Run> = runs.iter().collect();
    in_order.sort_by(|a, b| a.started_unix_s.total_cmp(&b.started_unix_s));
    // By group, whether it is the drain, and second: each interval with its run and its start.
    let mut seconds = BTreeMap::<_, Vec<(usize, f64, &Interval)>>::new();
    let (mut group, mut group_start, mut group_end) = (0, 0.0, 0.0);
    for (index, run) in in_order.into_iter().enumerate() {
        let start = run.started_unix_s - earliest;
        if start >= group_end {
            (group, group_start) = (index, start);
        }
        group_end = f64::max(group_end, start + run.end_s());
        for interval in &run.intervals {
            let offset = (start - group_start).round() + interval.start_s;
            let second = if interval.drain { 0 } else { offset.round() as u64 };
            let part = (index, group_start + offset, interval);
            seconds.entry((group, interval.drain, second)).or_default().push(part);
        }
    }
    seconds.values().map(|parts| join(parts)).collect()
}

fn join(parts: &[(usize, f64, &Interval)]) -> Interval {
    let &(_, start_s, first) = &parts[0];
    if parts.len() == 1 {
        return Interval { start_s, ..first.clone() };
    }
    let sum = |pick: fn(&Interval) -> &Packed| {
        Packed::new(&Packed::sum(parts.iter().map(|part| pick(part.2))))
    };
    let each_run = parts.chunk_by(|a, b| a.0 == b.0);
    let mut joined = Interval {
        start_s: if first.drain {
            parts.iter().map(|part| part.1).fold(0.0, f64::max)
        } else {
            start_s
        },
        length_s: each_run
            .map(|own| own.iter().map(|part| part.2.length_s).sum())
            .fold(0.0, f64::max),
        drain: first.drain,
        latency: sum(|interval| &interval.latency),
        service: sum(|interval| &interval.service),
        lag: sum(|interval| &interval.lag),
        ..Interval::default()
    };
    for (_, _, part) in parts {
        joined.tally.add(&part.tally);
        joined.generator = joined.generator.max(part.generator);
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(name: &str, samples: impl IntoIterator<Item = u64>) -> Run {
        Run { shards: vec![name.parse().unwrap()], ..Run::of_samples(samples) }
    }

    #[test]
    fn a_fast_and_a_slow_shard_equal_one_histogram_of_all_samples() {
        let (fast, slow) =
            ((0..9_000).map(|n| 50_000 + n * 7), (0..300).map(|n| 80_000_000 + n * 999_983));
        let late = Run { started_unix_s: 0.3, ..shard("1/2", slow.clone()) };
        let merged = Run::merge(vec![shard("0/2", fast.clone()), late]).unwrap();
        assert_eq!(merged.totals().latency, Run::of_samples(fast.chain(slow)).totals().latency);
        assert_eq!(merged.rate(), 9_300.0);
        assert_eq!(merged.warnings(), [""; 0]);
    }

    #[test]
    fn runs_that_follow_each_other_add_their_time_and_can_be_cut_apart() {
        let second = Run { started_unix_s: 1.2, ..Run::of_samples([900; 30]) };
        let merged = Run::merge(vec![second, Run::of_samples([100; 10])]).unwrap();
        assert_eq!(merged.rate(), 20.0);
        let tail = merged.clone().cut(Duration::from_secs(1), None).unwrap();
        assert_eq!((tail.rate(), tail.latency(0.0)), (30.0, Some(Duration::from_nanos(900))));
        assert!(merged.cut(Duration::from_secs(9), None).is_err());
    }

    #[test]
    fn missing_and_repeated_shards_are_named() {
        let merge =
            |names: &[&str]| Run::merge(names.iter().map(|name| shard(name, [1])).collect());
        assert!(merge(&["1/3", "3/3"]).unwrap().missing_shards().unwrap().contains("shard 2/3"));
        assert_eq!(merge(&["1/2", "2/2"]).unwrap().missing_shards(), None);
        assert_eq!(merge(&["0/3", "1/3", "1/3"]).unwrap_err().to_string(), "shard 1/3 is repeated");
        assert!(merge(&["0/2", "1/3"]).is_err());
        assert!(Run::merge(vec![Run::of_samples([5]), Run::of_samples([5])]).is_err());
    }
}

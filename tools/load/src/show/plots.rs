//! What the report's four charts show.

use super::chart::{Chart, Scale, Series, Spacing};
use crate::histogram::{Histogram, Packed, log_bins, value_at};
use crate::run::{Interval, Run, Source};
use crate::units::{show_rate, show_share, show_time};

/// A long run is drawn in at most this many steps, each the sum of several intervals.
const MOST_STEPS: usize = 300;
const BINS: usize = 80;

const LATENCY: Scale = Scale { title: "latency", spacing: Spacing::Log, show: show_time };
const TIME: Scale = Scale {
    title: "seconds of load",
    spacing: Spacing::FromZero,
    show: |s| ((s * 1e4).round() / 1e4).to_string(),
};

pub(super) fn all(runs: &[(String, Run)]) -> [Chart; 4] {
    [by_percentile(runs), histograms(runs), rate_over_time(runs), latency_over_time(runs)]
}

fn series(label: impl Into<String>, colour: usize, points: Vec<(f64, f64)>) -> Series {
    Series { label: label.into(), colour, faint: false, points }
}

/// Each run's latencies; a run on its own also shows its service times.
fn distributions(runs: &[(String, Run)]) -> Vec<(&str, &Histogram)> {
    let mut all: Vec<_> =
        runs.iter().map(|(label, run)| (label.as_str(), &run.totals().latency)).collect();
    if let [(_, run)] = runs {
        all.push(("service time", &run.totals().service));
    }
    all
}

fn by_percentile(runs: &[(String, Run)]) -> Chart {
    // The x axis counts nines: 1 is the 90th percentile, and 2 the 99th.
    let curve = |histogram: &Histogram| {
        let last = (histogram.len() as f64).log10().ceil().clamp(1.0, 6.0);
        let point = |step| {
            let nines = last * f64::from(step) / 200.0;
            Some((nines, value_at(histogram, 1.0 - 10f64.powf(-nines))? as f64))
        };
        (0..=200).filter_map(point).collect()
    };
    let show = |nines: f64| {
        format!("{:.*}%", (nines as usize).saturating_sub(2), 100.0 - 10f64.powf(2.0 - nines))
    };
    let curves = distributions(runs).into_iter().enumerate();
    Chart {
        title: "Latency by percentile",
        x: Scale { title: "percentile", spacing: Spacing::Whole, show },
        y: LATENCY,
        series: curves
            .map(|(index, (label, histogram))| series(label, index, curve(histogram)))
            .collect(),
    }
}

fn histograms(runs: &[(String, Run)]) -> Chart {
    let all = distributions(runs);
    let timed = || all.iter().enumerate().filter(|(_, (_, histogram))| !histogram.is_empty());
    let low = timed().map(|(_, (_, histogram))| histogram.min().max(1)).min().unwrap_or(1) as f64;
    let high = (timed().map(|(_, (_, histogram))| histogram.max()).max().unwrap_or(1) as f64)
        .max(low * 1.5);
    let edge = |bin: usize| low * (high / low).powf(bin as f64 / BINS as f64);
    let outline = |histogram| {
        let steps = log_bins(histogram, low, high, BINS).into_iter().enumerate();
        let steps = steps.flat_map(|(bin, share)| [(edge(bin), share), (edge(bin + 1), share)]);
        [(low, 0.0)].into_iter().chain(steps).chain([(high, 0.0)]).collect()
    };
    Chart {
        title: "Latency histogram",
        x: LATENCY,
        y: Scale { title: "share of requests", spacing: Spacing::FromZero, show: show_share },
        series: timed()
            .map(|(index, &(label, histogram))| series(label, index, outline(histogram)))
            .collect(),
    }
}

/// The run in steps, each with the time of its middle. Pauses between merged runs are left out.
fn steps(run: &Run, with_drain: bool) -> Vec<(f64, Vec<&Interval>)> {
    let shown = |each: &&Interval| run.source != Source::Hgrm && (with_drain || !each.drain);
    let intervals: Vec<&Interval> = run.intervals.iter().filter(shown).collect();
    let mut groups: Vec<Vec<&Interval>> = Vec::new();
    for interval in intervals.iter().copied() {
        let is_full = |group: &Vec<_>| group.len() >= intervals.len().div_ceil(MOST_STEPS);
        match groups.last_mut() {
            // A sliver of a second would only add noise as a step of its own.
            Some(group)
                if interval.drain
                    || interval.length_s < group[0].length_s / 2.0
                    || !is_full(group) =>
            {
                group.push(interval);
            }
            _ => groups.push(vec![interval]),
        }
    }
    let mut clock = run.intervals.first().map_or(0.0, |first| first.start_s);
    let place = |group: Vec<_>| {
        let length = length(&group);
        clock += length;
        (clock - length / 2.0, group)
    };
    groups.into_iter().map(place).collect()
}

fn length(group: &[&Interval]) -> f64 {
    group.iter().filter(|each| !each.drain).map(|each| each.length_s).sum()
}

fn rate_over_time(runs: &[(String, Run)]) -> Chart {
    let mut all = Vec::new();
    for (index, (label, run)) in runs.iter().enumerate() {
        let line = |count: fn(&Interval) -> u64| {
            let rate = |group: &[&Interval]| {
                group.iter().copied().map(count).sum::<u64>() as f64 / length(group)
            };
            steps(run, false)
                .iter()
                .map(|(at, group)| (*at, rate(group)))
                .filter(|at| at.1.is_finite())
                .collect()
        };
        let name =
            |what: &str| if runs.len() == 1 { what.to_owned() } else { format!("{label} {what}") };
        all.push(series(name("successes"), index, line(|each| each.tally.requests.ok)));
        if run.requests().errors() > 0 {
            all.push(Series {
                faint: true,
                ..series(name("errors"), index, line(|each| each.tally.requests.errors()))
            });
        }
    }
    let y = Scale { title: "requests", spacing: Spacing::FromZero, show: show_rate };
    Chart { title: "Rate over time", x: TIME, y, series: all }
}

fn latency_over_time(runs: &[(String, Run)]) -> Chart {
    let mut all = Vec::new();
    for (index, (label, run)) in runs.iter().enumerate() {
        let (mut tail, mut median) = (Vec::new(), Vec::new());
        for (at, group) in steps(run, true) {
            let latency = Packed::sum(group.iter().map(|each| &each.latency));
            tail.extend(value_at(&latency, 0.99).map(|ns| (at, ns as f64)));
            median.extend(value_at(&latency, 0.5).map(|ns| (at, ns as f64)));
        }
        all.push(series(format!("{label} p99"), index, tail));
        all.push(Series { faint: true, ..series(format!("{label} p50"), index, median) });
    }
    Chart { title: "Latency over time", x: TIME, y: LATENCY, series: all }
}

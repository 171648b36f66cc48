//! HdrHistogram percentile tables (`.hgrm`), as wrk2 and the Java library print them.

use std::fmt::Write;
use std::time::Duration;

use super::{Interval, Run, Source};
use crate::histogram::{self, Histogram, LARGEST, Packed};

const UNIT_NOTE: &str = "#[Values are in milliseconds]";

/// The table in milliseconds, with enough decimals to lose nothing.
pub(crate) fn write(histogram: &Histogram) -> String {
    let mut text = format!(
        "{:>12} {:>14} {:>10} {:>14}\n\n",
        "Value", "Percentile", "TotalCount", "1/(1-Percentile)"
    );
    let mut total = 0;
    for step in histogram.iter_quantiles(5) {
        total += step.count_since_last_iteration();
        let (ms, quantile) = (step.value_iterated_to() as f64 / 1e6, step.quantile_iterated_to());
        let _ = write!(text, "{ms:12.6} {quantile:14.12} {total:10}");
        if quantile < 1.0 {
            let _ = write!(text, " {:14.2}", 1.0 / (1.0 - quantile));
        }
        text.push('\n');
    }
    let [mean, deviation, max] =
        [histogram.mean(), histogram.stdev(), histogram.max() as f64].map(|ns| ns / 1e6);
    let _ = writeln!(text, "#[Mean    = {mean:12.6}, StdDeviation   = {deviation:12.6}]");
    let _ = writeln!(text, "#[Max     = {max:12.6}, Total count    = {total:12}]");
    let _ = writeln!(text, "#[Buckets = {:12}, SubBuckets     = {:12}]", histogram.buckets(), 2048);
    text + UNIT_NOTE + "\n"
}

pub(super) fn is_heading(line: &str) -> bool {
    let line = line.to_lowercase();
    ["value", "percentile", "totalcount"].iter().all(|word| line.contains(word))
}

/// Reads the first table in the text, which may be all that wrk2 printed. Each row's samples are
/// put at that row's value, so a percentile between two rows reads as the higher one.
pub(super) fn read(text: &str, unit: Option<Duration>) -> Result<Run, String> {
    let mut lines = text.lines().map(str::trim).zip(1..).skip_while(|(line, _)| !is_heading(line));
    let commas = lines.next().is_some_and(|(heading, _)| heading.contains(','));
    let stated = text.contains(UNIT_NOTE);
    let unit_ns = unit.filter(|_| !stated).map_or(1e6, |unit| unit.as_secs_f64() * 1e9);
    let (mut latency, mut last_ns, mut whole) = (histogram::empty(), 0.0, false);
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        let mut cells = line
            .split(|c: char| c.is_whitespace() || (commas && c == ','))
            .filter(|c| !c.is_empty());
        let mut cell = || {
            cells.next()?.parse::<f64>().ok().filter(|value| (0.0..LARGEST as f64).contains(value))
        };
        let (Some(value), Some(quantile @ ..=1.0), Some(total)) = (cell(), cell(), cell()) else {
            if whole {
                break;
            }
            return Err(format!(
                "line {number}: expected a value, a percentile from 0 to 1 and a count"
            ));
        };
        let ns = (value * unit_ns).round();
        let added = (total as u64)
            .checked_sub(latency.len())
            .filter(|_| (last_ns..LARGEST as f64).contains(&ns));
        let added =
            added.ok_or_else(|| format!("line {number}: values and counts must not fall"))?;
        if added > 0 {
            histogram::record(&mut latency, ns as u64, added);
        }
        (last_ns, whole) = (ns, quantile == 1.0);
    }
    if !whole {
        return Err("the table is empty or cut short: it has no row for percentile 1.0".into());
    }
    let mut interval = Interval { latency: Packed::new(&latency), ..Interval::default() };
    interval.tally.requests.ok = latency.len();
    let mut run = Run { source: Source::Hgrm, intervals: vec![interval], ..Run::default() };
    if unit.is_none() && !stated {
        run.notes.push(
            "The table stores no unit, and was read as milliseconds; --unit changes that.".into(),
        );
    }
    Ok(run)
}

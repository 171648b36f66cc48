//! HdrHistogram interval logs (`.hlog`).

use std::collections::BTreeSet;
use std::time::Duration;

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{
    IntervalLogIterator, IntervalLogWriterBuilder, LogEntry,
};

use super::{Interval, Reader, Run, Source};
use crate::histogram::{self, Histogram, LARGEST, Packed};
use crate::units::{from_unix, nanos};

/// Without a `BaseTime`, the Java library takes a timestamp this far before the start as relative.
const YEAR_S: f64 = 365.0 * 24.0 * 3600.0;

/// The run's latencies in nanoseconds, as one untagged series.
pub(super) fn write(run: &Run) -> String {
    let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let start = from_unix(run.started_unix_s);
    let mut log = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment("[Latencies in nanoseconds, logged with corering]")
        .with_start_time(start)
        .with_base_time(start)
        .with_max_value_divisor(1e6)
        .begin_log_with(&mut bytes, &mut serializer)
        .expect("writing to memory");
    for interval in &run.intervals {
        let [start, length] = [interval.start_s, interval.length_s].map(Duration::from_secs_f64);
        log.write_histogram(&interval.latency.unpack(), start, length, None)
            .expect("writing to memory");
    }
    String::from_utf8(bytes).expect("a log is ASCII")
}

pub(super) fn read(text: &str, reader: &Reader) -> Result<Run, String> {
    let (mut start, mut base) = (None, None);
    let mut series: Vec<(Option<String>, usize, Interval, String)> = Vec::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        // One line at a time, so that blank lines and a missing last line end do no harm.
        let line = format!("{}\n", line.trim());
        match IntervalLogIterator::new(line.as_bytes()).next() {
            None => {}
            Some(Ok(LogEntry::StartTime(time))) => start = Some(time.as_secs_f64()),
            Some(Ok(LogEntry::BaseTime(time))) => base = Some(time.as_secs_f64()),
            Some(Ok(LogEntry::Interval(entry)))
                if entry.duration().max(entry.start_timestamp()).as_secs() < 1 << 36 =>
            {
                let stamp = entry.start_timestamp().as_secs_f64();
                let start = *start.get_or_insert(stamp);
                let base = *base.get_or_insert(if stamp < start - YEAR_S { start } else { 0.0 });
                let length_s = entry.duration().as_secs_f64();
                let interval = Interval { start_s: base + stamp, length_s, ..Interval::default() };
                let tag = entry.tag().map(|tag| tag.as_str().to_owned());
                series.push((tag, index + 1, interval, entry.encoded_histogram().to_owned()));
            }
            Some(_) => {
                return Err(format!(
                    "line {}: expected START,LENGTH,MAX,HISTOGRAM or a # comment",
                    index + 1
                ));
            }
        }
    }

    let tags: BTreeSet<Option<String>> = series.iter().map(|(tag, ..)| tag.clone()).collect();
    let named = tags.iter().flatten().cloned().collect::<Vec<_>>().join(", ");
    let wanted = match &reader.tag {
        None if tags.len() == 1 => tags.first().cloned().flatten(),
        tag if tags.contains(tag) => tag.clone(),
        _ if tags.is_empty() => return Err("the log has no intervals".into()),
        _ if named.is_empty() => return Err("the log has no tags, so leave out --tag".into()),
        _ => return Err(format!("choose one of the log's series with --tag: {named}")),
    };
    series.retain(|(tag, ..)| *tag == wanted);
    let first = series.iter().map(|(_, _, interval, _)| interval.start_s).fold(f64::MAX, f64::min);
    let started_unix_s = start.unwrap_or(first).min(first);
    let mut run = Run { source: Source::Hlog, started_unix_s, ..Run::default() };
    if tags.len() > 1 && wanted.is_none() {
        run.notes.push(format!(
            "Only the log's untagged series is shown; --tag picks another: {named}."
        ));
    }
    for (_, line, mut interval, encoded) in series {
        let latency = histogram::decode(&encoded)
            .and_then(|values| in_nanoseconds(&values, reader.unit.map_or(1, nanos)))
            .map_err(|cause| format!("line {line}: {cause}"))?;
        interval.start_s -= started_unix_s;
        interval.tally.requests.ok = latency.len();
        interval.latency = Packed::new(&latency);
        run.intervals.push(interval);
    }
    Ok(run)
}

fn in_nanoseconds(values: &Histogram, unit_ns: u64) -> Result<Histogram, &'static str> {
    if values.max().saturating_mul(unit_ns) > LARGEST {
        return Err("the histogram's values are too large for that unit");
    }
    let mut scaled = histogram::empty();
    for step in values.iter_recorded() {
        let value = values.lowest_equivalent(step.value_iterated_to());
        histogram::record(&mut scaled, value * unit_ns, step.count_at_value());
    }
    Ok(scaled)
}

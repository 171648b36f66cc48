//! The lines of wrk and wrk2, in their layout and units, for scripts that scrape them.

use std::fmt::{self, Write};

use super::printable;
use crate::histogram::{self, Histogram};
use crate::protocol::{CONNECT_PREFIX, STATUS_PREFIX};
use crate::run::{Run, percentile_table};

/// How much of the latency distribution [`Run::to_wrk`] prints.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WrkDetail {
    /// None of it.
    Summary,
    /// What `--latency` prints: wrk's four percentiles, or wrk2's tables for a run with a rate.
    Latency,
    /// That, and service times, which wrk2's `-U` calls uncorrected latency.
    Uncorrected,
}

/// Moves up a unit at 85% of the next, as wrk does.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while unit + 1 < units.len() && value >= step * 0.85 {
        value /= step;
        unit += 1;
    }
    format!("{value:.2}{}", units[unit])
}

fn time(ns: f64) -> String {
    if ns < 1e9 {
        scaled(ns / 1e3, 1000.0, &["us", "ms"])
    } else {
        scaled(ns / 1e9, 60.0, &["s", "m", "h"])
    }
}

fn bytes(count: f64) -> String {
    scaled(count, 1024.0, &["B", "KB", "MB", "GB", "TB"])
}

fn statistics(
    out: &mut String,
    name: &str,
    values: &Histogram,
    show: fn(f64) -> String,
) -> fmt::Result {
    let (mean, deviation) = (values.mean(), values.stdev());
    let near = values.count_between((mean - deviation) as u64, (mean + deviation) as u64);
    let near = 100.0 * near as f64 / values.len().max(1) as f64;
    let [mean, deviation, max] = [mean, deviation, values.max() as f64].map(show);
    writeln!(out, "    {name:<9} {mean:>8} {deviation:>9} {max:>8} {near:>7.2}%")
}

fn spectrum(out: &mut String, name: &str, values: &Histogram) -> fmt::Result {
    writeln!(out, "  Latency Distribution (HdrHistogram - {name})")?;
    for percent in [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 99.999, 100.0] {
        writeln!(out, "{percent:7.3}% {:>9}", time(values.value_at_percentile(percent) as f64))?;
    }
    writeln!(
        out,
        "\n  Detailed Percentile spectrum:\n{}{}",
        percentile_table(values),
        "-".repeat(58)
    )
}

impl Run {
    /// The summary in wrk's layout. Unlike wrk's, its `Requests/sec` counts successes only, and
    /// there are no latency lines where nothing was timed.
    pub fn to_wrk(&self, detail: WrkDetail) -> String {
        let mut out = String::new();
        self.write_wrk(&mut out, detail).expect("writing to memory");
        out
    }

    fn write_wrk(&self, out: &mut String, detail: WrkDetail) -> fmt::Result {
        let (totals, settings) = (self.totals(), self.settings.clone().unwrap_or_default());
        let (tally, seconds) = (&totals.tally, totals.duration_s);
        let asked = settings.duration_s.unwrap_or(seconds.ceil());
        writeln!(out, "Running {asked}s test @ {}", printable(&settings.url))?;
        writeln!(out, "  {} threads and {} connections", settings.threads, settings.connections)?;
        writeln!(out, "  Thread Stats   Avg      Stdev     Max   +/- Stdev")?;
        if !totals.latency.is_empty() {
            statistics(out, "Latency", &totals.latency, time)?;
        }
        let mut rates = histogram::empty();
        for interval in self.intervals.iter().filter(|interval| !interval.drain) {
            let thread_seconds = interval.length_s.max(1e-6) * settings.threads.max(1) as f64;
            histogram::record(
                &mut rates,
                (interval.tally.requests.ok as f64 / thread_seconds) as u64,
                1,
            );
        }
        statistics(out, "Req/Sec", &rates, |rate| scaled(rate, 1000.0, &["", "k", "M", "G"]))?;

        match detail {
            _ if totals.latency.is_empty() => {}
            WrkDetail::Summary => {}
            _ if self.is_paced() => {
                spectrum(out, "Recorded Latency", &totals.latency)?;
                if detail == WrkDetail::Uncorrected {
                    spectrum(out, "Uncorrected Latency", &totals.service)?;
                }
            }
            _ => {
                writeln!(out, "  Latency Distribution")?;
                for percent in [50.0, 75.0, 90.0, 99.0] {
                    writeln!(
                        out,
                        "{percent:7}% {:>9}",
                        time(totals.latency.value_at_percentile(percent) as f64)
                    )?;
                }
            }
        }

        let failed_by = |prefix: &str| -> u64 {
            tally
                .errors
                .iter()
                .filter(|(cause, _)| cause.starts_with(prefix))
                .map(|(_, count)| count)
                .sum()
        };
        let own: u64 = totals.client_failures().map(|(_, _, count)| count).sum();
        let (status, connect) = (failed_by(STATUS_PREFIX), failed_by(CONNECT_PREFIX) + own);
        let (read, timeout) =
            (tally.requests.failed.saturating_sub(status + connect), tally.requests.timed_out);
        let read_bytes = tally.bytes_read as f64;
        writeln!(
            out,
            "  {} requests in {}, {} read",
            tally.requests.ok + status,
            time(seconds * 1e9),
            bytes(read_bytes)
        )?;
        if connect + read + timeout > 0 {
            writeln!(
                out,
                "  Socket errors: connect {connect}, read {read}, write 0, timeout {timeout}"
            )?;
        }
        if status > 0 {
            writeln!(out, "  Non-2xx or 3xx responses: {status}")?;
        }
        writeln!(out, "Requests/sec: {:9.2}", totals.rate)?;
        writeln!(out, "Transfer/sec: {:>11}", bytes(read_bytes / seconds.max(1e-9)))
    }
}

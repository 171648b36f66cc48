//! The figures that come out of rounds, and how they are summarised, compared and written.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};
use serde::Deserialize;

/// What one round of one contestant measured.
#[derive(Clone, Default)]
pub(crate) struct Sample {
    pub(crate) operations: f64,
    pub(crate) seconds: f64,
    /// Exact, unlike its parts.
    pub(crate) cpu_seconds: f64,
    pub(crate) user_seconds: f64,
    /// CPU time as a share of what the contestant's cores had.
    pub(crate) busy: f64,
    /// The same for the client or the supporting server, if there is one.
    pub(crate) other_busy: Option<f64>,
    pub(crate) base_bytes: f64,
    pub(crate) grown_bytes: f64,
    pub(crate) peak_bytes: f64,
    pub(crate) reported: BTreeMap<String, f64>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Figure {
    Rate,
    Time,
    Cpu,
    User,
    System,
    Memory,
    BaseMemory,
    PeakMemory,
    /// One that the program measures itself.
    #[serde(untagged)]
    Reported(String),
}

/// A value, and the lowest and highest that a single round gave.
pub(crate) struct Summary {
    pub(crate) value: f64,
    /// `None` after one round, and for figures that mean something only over all rounds.
    pub(crate) range: Option<(f64, f64)>,
}

impl Summary {
    pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let last = values.len() - 1;
        let value = values[last / 2].midpoint(values[last.div_ceil(2)]);
        Self { value, range: (last > 0).then_some((values[0], values[last])) }
    }
}

/// Writes it as a ratio.
impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.2}x", self.value)?;
        self.range.map_or(Ok(()), |(low, high)| write!(out, " ({low:.2} to {high:.2})"))
    }
}

impl Figure {
    pub(crate) fn heading(&self, operation: &str) -> String {
        match self {
            Self::Rate => "Rate".to_owned(),
            Self::Time => format!("Time per {operation}"),
            Self::Cpu => format!("CPU per {operation}"),
            Self::User => "User CPU".to_owned(),
            Self::System => "System CPU".to_owned(),
            Self::Memory => format!("Memory per {operation}"),
            Self::BaseMemory => "Memory at start".to_owned(),
            Self::PeakMemory => "Peak memory".to_owned(),
            Self::Reported(name) => name.clone(),
        }
    }

    pub(crate) fn is_memory(&self) -> bool {
        matches!(self, Self::Memory | Self::BaseMemory | Self::PeakMemory)
    }

    /// The kernel splits CPU time by where its ticks land, and a round has too few of them.
    fn is_sampled(&self) -> bool {
        matches!(self, Self::User | Self::System)
    }

    fn of(&self, sample: &Sample) -> Result<f64> {
        Ok(match self {
            Self::Rate => sample.operations / sample.seconds,
            Self::Time => sample.seconds / sample.operations,
            Self::Cpu => sample.cpu_seconds / sample.operations,
            Self::User => sample.user_seconds / sample.operations,
            Self::System => (sample.cpu_seconds - sample.user_seconds) / sample.operations,
            Self::Memory => sample.grown_bytes / sample.operations,
            Self::BaseMemory => sample.base_bytes,
            Self::PeakMemory => sample.peak_bytes,
            Self::Reported(name) => *sample.reported.get(name).with_context(|| {
                format!("{name} is neither a built-in figure nor one that the program reports")
            })?,
        })
    }

    fn each(&self, rounds: &[Sample]) -> Result<Vec<f64>> {
        rounds.iter().map(|sample| self.of(sample)).collect()
    }

    /// The median over `rounds`; or, for a sampled figure, their total time per total operations.
    pub(crate) fn value(&self, rounds: &[Sample]) -> Result<f64> {
        let each = self.each(rounds)?;
        if !self.is_sampled() {
            return Ok(Summary::median(each).value);
        }
        let operations = rounds.iter().map(|sample| sample.operations);
        let seconds: f64 = operations.clone().zip(each).map(|(count, each)| count * each).sum();
        Ok((seconds / operations.sum::<f64>()).max(0.0))
    }

    /// How many times better `ours` is than `theirs`.
    pub(crate) fn advantage(&self, ours: f64, theirs: f64) -> f64 {
        if *self == Self::Rate { ours / theirs } else { theirs / ours }
    }

    /// The median of the advantages in each round; or, for a sampled figure, that of the totals.
    pub(crate) fn compare(&self, ours: &[Sample], theirs: &[Sample]) -> Result<Summary> {
        if self.is_sampled() {
            let value = self.advantage(self.value(ours)?, self.value(theirs)?);
            return Ok(Summary { value, range: None });
        }
        let pairs = self.each(ours)?.into_iter().zip(self.each(theirs)?);
        Ok(Summary::median(pairs.map(|(ours, theirs)| self.advantage(ours, theirs))))
    }

    /// The value over `rounds` with its unit, and the standard error of user time.
    pub(crate) fn cell(&self, rounds: &[Sample]) -> Result<String> {
        let value = self.value(rounds)?;
        if self.is_sampled() && value == 0.0 {
            return Ok("no ticks".to_owned());
        }
        let mut text = self.format(value);
        if *self == Self::User && rounds.len() > 1 {
            let count = rounds.len() as f64;
            let squares: f64 = self.each(rounds)?.iter().map(|each| (each - value).powi(2)).sum();
            let error = (squares / (count - 1.0) / count).sqrt();
            text += &format!(" ±{:.0}%", 100.0 * error / value);
        }
        Ok(text)
    }

    /// `value` to three digits, with its unit.
    pub(crate) fn format(&self, value: f64) -> String {
        let (mut value, units): (f64, &[&str]) = match self {
            Self::Rate => (value, &["/s", "k/s", "M/s", "G/s"]),
            Self::Reported(_) => (value, &[""]),
            _ if self.is_memory() => (value, &[" B", " kB", " MB", " GB"]),
            _ => (value * 1e9, &[" ns", " µs", " ms", " s"]),
        };
        let mut unit = 0;
        while value >= 999.5 && unit + 1 < units.len() {
            (value, unit) = (value / 1000.0, unit + 1);
        }
        let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
        format!("{value:.decimals$}{}", units[unit])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn round(operations: f64, user_seconds: f64) -> Sample {
        Sample { operations, seconds: 1.0, user_seconds, ..Sample::default() }
    }

    #[test]
    fn ratios_are_taken_within_each_round() {
        let ours = [round(20.0, 0.0), round(30.0, 0.0), round(90.0, 0.0)];
        let theirs = [round(10.0, 0.0), round(30.0, 0.0), round(30.0, 0.0)];
        for figure in [Figure::Rate, Figure::Time] {
            assert_eq!(figure.compare(&ours, &theirs).unwrap().to_string(), "2.00x (1.00 to 3.00)");
        }
    }

    #[test]
    fn user_time_is_summed_over_rounds() {
        let rounds = [round(1e6, 0.0), round(1e6, 0.0), round(2e6, 0.01)];
        assert_eq!(Figure::User.format(Figure::User.value(&rounds).unwrap()), "2.50 ns");
    }
}

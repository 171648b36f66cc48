//! The ratio of two sets of runs, with its uncertainty.
//!
//! The run is the sample: requests within one run share the machine's mood, so millions of them
//! say little about the next run. The interval is Student's t on logarithms, Welch's unless the
//! runs come in pairs.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Runs may agree exactly, but only to the 0.1% that a histogram resolves.
const LEAST_ERROR: f64 = 0.0005;

#[derive(Debug, Clone, Copy)]
pub(super) struct Ratio {
    /// Of the geometric means, new over base.
    pub(super) value: f64,
    /// The standard error of its logarithm and the degrees of freedom, given two runs a side.
    spread: Option<(f64, f64)>,
}

impl Ratio {
    /// `None` unless every value is above zero.
    pub(super) fn of(base: &[f64], new: &[f64], paired: bool) -> Option<Self> {
        let logs = |values: &[f64]| {
            values.iter().map(|&v| (v > 0.0).then(|| v.ln())).collect::<Option<Vec<_>>>()
        };
        let (base, new) = (logs(base)?, logs(new)?);
        // The variance of the mean, and its degrees of freedom.
        let doubt = |logs: &[f64]| {
            (
                (logs.variance() / logs.len() as f64).max(LEAST_ERROR.powi(2)),
                logs.len() as f64 - 1.0,
            )
        };
        let spread = (base.len() > 1 && new.len() > 1).then(|| {
            if paired {
                return doubt(
                    &base.iter().zip(&new).map(|(base, new)| new - base).collect::<Vec<_>>(),
                );
            }
            let ((a, a_freedom), (b, b_freedom)) = (doubt(&base), doubt(&new));
            (a + b, (a + b).powi(2) / (a * a / a_freedom + b * b / b_freedom))
        });
        let spread = spread.map(|(variance, freedom)| (variance.sqrt(), freedom));
        Some(Self { value: (new.mean() - base.mean()).exp(), spread })
    }

    /// The interval that misses the true ratio with probability `risk`.
    pub(super) fn interval(self, risk: f64) -> Option<(f64, f64)> {
        let (error, freedom) = self.spread?;
        let t = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - risk / 2.0);
        Some((self.value / (t * error).exp(), self.value * (t * error).exp()))
    }

    /// `0.82x (0.75 to 0.90)`, with the 95% interval.
    pub(super) fn show(self) -> String {
        let figure = |ratio: f64| match ratio {
            ..0.0001 | 1e5.. => format!("{ratio:.0e}"),
            ..0.1 => format!("{ratio:.4}"),
            100.0.. => format!("{ratio:.0}"),
            _ => format!("{ratio:.2}"),
        };
        match self.interval(0.05) {
            Some((low, high)) => {
                format!("{}x ({} to {})", figure(self.value), figure(low), figure(high))
            }
            None => format!("{}x", figure(self.value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_match_the_t_table() {
        // Logarithms 0, 1, 2 against 1, 2, 3: a standard error of sqrt(2/3), and t(4) is 2.776.
        let (base, new) = ([0.0, 1.0, 2.0].map(f64::exp), [1.0, 2.0, 3.0].map(f64::exp));
        let (low, high) = Ratio::of(&base, &new, false).unwrap().interval(0.05).unwrap();
        assert!(
            (high.ln() - 3.267).abs() < 1e-3 && (low.ln() + 1.267).abs() < 1e-3,
            "{low} {high}"
        );
        // In pairs the difference is 1 every time.
        let (low, _) = Ratio::of(&base, &new, true).unwrap().interval(0.05).unwrap();
        assert!(low.ln() > 0.99);
        assert!(Ratio::of(&[1.0], &new, false).unwrap().interval(0.05).is_none());
    }
}

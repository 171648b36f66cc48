//! Numbers and times as people type and read them.

use std::time::{Duration, SystemTime};

use crate::Error;
use crate::error::refuse;

/// Keeps every sum of times far inside 64 bits of nanoseconds.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

/// Splits `1.5ms` into its number and its unit.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    Some((text[..end].parse().ok()?, text[end..].trim_start()))
}

/// Reads a number with an optional `k`, `M` or `G` in either case, as wrk does.
pub fn number(text: &str) -> Result<f64, Error> {
    let scaled = split(text).and_then(|(number, unit)| match unit {
        "" => Some(number),
        "k" | "K" => Some(number * 1e3),
        "m" | "M" => Some(number * 1e6),
        "g" | "G" => Some(number * 1e9),
        _ => None,
    });
    match scaled {
        Some(number) if number <= 1e15 => Ok(number),
        Some(_) => refuse!("{text} is too large"),
        None => refuse!("'{text}' is not a number such as 500 or 10k"),
    }
}

/// Reads a whole [`number`] above zero.
pub fn count(text: &str) -> Result<u64, Error> {
    let number = number(text)?;
    if number < 1.0 || (number - number.round()).abs() > 1e-6 {
        refuse!("'{text}' is not a whole number above zero");
    }
    Ok(number.round() as u64)
}

/// Reads a time such as `500ms` or `1m30s`. A bare number is seconds, as in wrk.
pub fn duration(text: &str) -> Result<Duration, Error> {
    let spelled = match split(text) {
        Some((seconds, "")) => format!("{seconds:.9}s"),
        // humantime takes `M` for months, where wrk takes it for minutes.
        _ => text.to_lowercase().replace(['µ', 'μ'], "u"),
    };
    match humantime::parse_duration(&spelled) {
        Ok(time) if time <= LONGEST => Ok(time),
        Ok(_) => refuse!("{text} is longer than a year"),
        Err(_) => refuse!("'{text}' is not a time such as 30, 500ms or 2m"),
    }
}

/// Reads a moment: seconds since 1970, or RFC 3339 in UTC.
pub fn moment(text: &str) -> Result<SystemTime, Error> {
    let moment = match split(text) {
        Some((seconds, "")) if seconds < 1e11 => Some(from_unix(seconds)),
        _ => humantime::parse_rfc3339(text.trim()).ok(),
    };
    moment.ok_or_else(|| {
        Error::usage(format!(
            "'{text}' is neither a UTC time such as 2030-01-31T12:00:00Z nor seconds since 1970"
        ))
    })
}

pub(crate) fn from_unix(seconds: f64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs_f64(seconds.clamp(0.0, 1e11))
}

pub(crate) fn to_unix(moment: SystemTime) -> f64 {
    moment.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

pub(crate) fn nanos(time: Duration) -> u64 {
    time.as_secs() * 1_000_000_000 + u64::from(time.subsec_nanos())
}

/// A rate of at least 1 with only so many significant digits, so that it can be typed.
pub(crate) fn rounded(rate: f64, digits: usize) -> f64 {
    format!("{rate:.*e}", digits - 1).parse().unwrap_or(rate)
}

/// Three significant digits, or more where the whole part has more.
fn digits(value: f64) -> String {
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$}")
}

pub(crate) fn show_time(ns: f64) -> String {
    match ns {
        ..999.5 => format!("{ns:.0} ns"),
        ..999.5e3 => format!("{} µs", digits(ns / 1e3)),
        ..999.5e6 => format!("{} ms", digits(ns / 1e6)),
        _ => format!("{} s", digits(ns / 1e9)),
    }
}

pub(crate) fn show_count(count: u64) -> String {
    let mut text = count.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

pub(crate) fn show_rate(rate: f64) -> String {
    let number =
        if rate < 99.95 && rate > 0.0 { digits(rate) } else { show_count(rate.round() as u64) };
    format!("{number}/s")
}

/// A share as a percentage that shows as zero only when it is.
pub(crate) fn show_share(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.005 => "<0.01%".into(),
        percent => format!("{}%", digits(percent)),
    }
}

/// `1 run`, `2 runs`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", show_count(count), if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn wrk_spellings_mean_what_they_mean_there() {
        assert_eq!(count("10k"), Ok(10_000));
        assert_eq!(count("1.1K"), Ok(1_100));
        assert_eq!(count("2m"), Ok(2_000_000));
        for (text, ms) in
            [("30", 30_000), ("0.1", 100), ("2M", 120_000), ("500ms", 500), ("1.5s", 1_500)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(ms)), "{text}");
        }
        assert_eq!(duration("250µs"), Ok(Duration::from_micros(250)));
        for bad in ["", "0", "-1", "1.5", "1,000", "ten", "nan"] {
            assert!(count(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn moments_are_utc_or_unix_seconds() {
        assert_eq!(moment("1970-01-01T00:01:00Z"), moment("60"));
        assert!(moment("2030-01-31 12:00:00").is_err(), "a time with no zone is ambiguous");
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(show_time(999_600.0), "1.00 ms");
        assert_eq!(show_time(45_600.0), "45.6 µs");
        assert_eq!(show_count(1_234_567), "1,234,567");
        assert_eq!(show_count(123), "123");
        assert_eq!(show_share(1e-7), "<0.01%");
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn what_is_accepted_is_in_range(text in "[0-9.]{0,25}[a-zA-Zµ ]{0,3}") {
            prop_assert!(duration(&text).unwrap_or_default() <= LONGEST);
            prop_assert!(count(&text).unwrap_or(1) >= 1);
            prop_assert!(moment(&text).map_or(0.0, to_unix) <= 1e11);
        }
    }
}

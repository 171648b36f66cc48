//! Dates and times as MySQL has them: no time zone, zeros allowed, and times beyond a day.

use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use crate::error::invalid;

/// A `DATE`, written `2024-02-29`. Any field can be 0, as in `0000-00-00`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date {
    /// Up to 9999.
    pub year: u16,
    /// Up to 12.
    pub month: u8,
    /// Up to 31.
    pub day: u8,
}

/// A `DATETIME`, or a `TIMESTAMP` in the session's time zone, written `2024-02-29 23:59:59.5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DateTime {
    /// The day.
    pub date: Date,
    /// Up to 23.
    pub hour: u8,
    /// Up to 59.
    pub minute: u8,
    /// Up to 59.
    pub second: u8,
    /// Up to 999,999.
    pub microsecond: u32,
}

/// A `TIME`: a time of day or a span, written `-838:59:59.5`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Time {
    /// Whether the span is below zero.
    pub negative: bool,
    /// Up to 838.
    pub hours: u32,
    /// Up to 59.
    pub minute: u8,
    /// Up to 59.
    pub second: u8,
    /// Up to 999,999.
    pub microsecond: u32,
}

impl Date {
    /// Whether 31 April exists is left to the server, whose `sql_mode` decides it.
    pub(crate) fn is_valid(self) -> bool {
        self.year <= 9999 && self.month <= 12 && self.day <= 31
    }
}

impl DateTime {
    pub(crate) fn is_valid(self) -> bool {
        self.date.is_valid() && self.hour < 24 && self.time().is_valid()
    }

    fn time(self) -> Time {
        let DateTime { hour, minute, second, microsecond, .. } = self;
        Time { negative: false, hours: hour.into(), minute, second, microsecond }
    }
}

impl Time {
    pub(crate) fn is_valid(self) -> bool {
        self.hours <= 838 && self.minute < 60 && self.second < 60 && self.microsecond < 1_000_000
    }

    pub(crate) fn to_duration(self) -> Option<Duration> {
        let minutes = u64::from(self.hours) * 60 + u64::from(self.minute);
        let whole = Duration::from_secs(minutes * 60 + u64::from(self.second));
        (!self.negative).then(|| whole + Duration::from_micros(self.microsecond.into()))
    }
}

impl From<Date> for DateTime {
    /// Midnight at the start of that day.
    fn from(date: Date) -> DateTime {
        DateTime { date, ..DateTime::default() }
    }
}

fn digits<T: FromStr>(text: &str) -> Option<T> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn three<A: FromStr>(text: &str, separator: char) -> Option<(A, u8, u8)> {
    let (first, rest) = text.split_once(separator)?;
    let (second, third) = rest.split_once(separator)?;
    Some((digits(first)?, digits(second)?, digits(third)?))
}

fn date(text: &str) -> Option<Date> {
    three(text, '-').map(|(year, month, day)| Date { year, month, day })
}

fn time(text: &str) -> Option<Time> {
    let (negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let (hours, minute, second) = three(whole, ':')?;
    let scale = 10u32.pow(6usize.checked_sub(fraction.len())? as u32);
    Some(Time { negative, hours, minute, second, microsecond: digits::<u32>(fraction)? * scale })
}

fn date_time(text: &str) -> Option<DateTime> {
    let (day, clock) = text.split_once([' ', 'T'])?;
    let Time { negative: false, hours, minute, second, microsecond } = time(clock)? else {
        return None;
    };
    Some(DateTime { date: date(day)?, hour: hours.try_into().ok()?, minute, second, microsecond })
}

macro_rules! from_str {
    ($($type:ty: $parse:ident, $example:literal;)*) => {$(
        impl FromStr for $type {
            type Err = io::Error;

            fn from_str(text: &str) -> io::Result<$type> {
                let parsed = $parse(text).filter(|parsed| parsed.is_valid());
                parsed.ok_or_else(|| invalid(concat!("expected something like ", $example)))
            }
        }
    )*};
}

from_str! {
    Date: date, "2024-02-29";
    DateTime: date_time, "2024-02-29 23:59:59";
    Time: time, "23:59:59";
}

impl fmt::Display for Date {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }
}

impl fmt::Display for DateTime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.date, self.time())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.negative { "-" } else { "" };
        write!(formatter, "{sign}{:02}:{:02}:{:02}", self.hours, self.minute, self.second)?;
        match self.microsecond {
            0 => Ok(()),
            fraction => write!(formatter, ".{fraction:06}"),
        }
    }
}

//! Sizes, times, rates and frequencies, in the ways that people write them. Each displays in one way that reads back.

use std::{fmt, str::FromStr};

/// A size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

/// A time, in picoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// The latest time in any run: 100 days.
    pub const MAX: Self = Self(100 * 86_400 * 1_000_000_000_000);
    /// What a time-out may be: from a millisecond to an hour.
    pub(crate) const WAITS: std::ops::RangeInclusive<Self> = Self(1_000_000_000)..=Self::seconds(3600);

    pub(crate) const fn seconds(seconds: u64) -> Self {
        Self(seconds * 1_000_000_000_000)
    }
}

impl From<Time> for std::time::Duration {
    fn from(time: Time) -> Self {
        Self::from_nanos(time.0 / 1000)
    }
}

/// A rate per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    /// Of bits.
    Bits(f64),
    /// Of packets or requests.
    Packets(f64),
}

impl Rate {
    /// As a rate of requests is written.
    pub fn of_requests(self) -> String {
        let text = self.to_string();
        text.strip_suffix("pps").map_or(text.clone(), |amount| format!("{} IOPS", amount.replace(' ', "")))
    }

    /// The time between two packets or requests, if it counts those; or else 0.
    pub fn period_seconds(self) -> f64 {
        if let Self::Packets(rate) = self { rate.recip() } else { 0.0 }
    }

    /// Where each packet or request has `bytes`.
    pub fn bits_per_second(self, bytes: u32) -> f64 {
        match self {
            Self::Bits(rate) => rate,
            Self::Packets(rate) => 8.0 * rate * f64::from(bytes),
        }
    }
}

/// A clock's frequency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hertz(pub u64);

/// The number at the start of `text`, and its unit without spaces.
fn split(text: &str) -> Result<(f64, String), String> {
    let text = text.trim();
    if text.contains(',') {
        return Err("a comma could be a decimal point or a thousands separator: write 1.5 or 1500".into());
    }
    let starts_exponent =
        |at: usize| text[at + 1..].trim_start_matches(['+', '-']).starts_with(|c: char| c.is_ascii_digit());
    let ends_number = |&(at, c): &(usize, char)| {
        !(c.is_ascii_digit() || "._+-".contains(c) || "eE".contains(c) && starts_exponent(at))
    };
    let (number, unit) = text.split_at(text.char_indices().find(ends_number).map_or(text.len(), |(at, _)| at));
    let number: f64 = number.replace('_', "").parse().map_err(|_| "it does not start with a number")?;
    if number < 0.0 || !number.is_finite() {
        return Err("it is negative or too large".into());
    }
    Ok((number, unit.split_whitespace().collect()))
}

/// The factor of the prefix at the start of `unit`, if it has one, and the rest. `m` is mega, as in "mbps".
fn prefix(unit: &str) -> (f64, &str) {
    for (power, names) in (1..).zip([
        ["kibi", "ki", "kilo", "k"],
        ["mebi", "mi", "mega", "m"],
        ["gibi", "gi", "giga", "g"],
        ["tebi", "ti", "tera", "t"],
    ]) {
        for form in [0, 2, 1, 3] {
            let Some((start, rest)) = unit.split_at_checked(names[form].len()) else { continue };
            // "kIOPS" is a thousand requests, not 1,024 of "OPS".
            if start.eq_ignore_ascii_case(names[form]) && !(form == 1 && rest.eq_ignore_ascii_case("ops")) {
                return (if form < 2 { 1024f64 } else { 1000f64 }.powi(power), rest);
            }
        }
    }
    (1.0, unit)
}

fn unknown(unit: &str) -> String {
    if unit.is_empty() { "it has no unit".into() } else { format!("`{unit}` is not a unit for this") }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split(text)?;
        let (factor, rest) = prefix(&unit);
        match rest.to_lowercase().as_str() {
            "" if factor % 1000.0 == 0.0 => {
                Err(format!("`{unit}` could count in 1,000s or in 1,024s: write {unit}B or {unit}iB"))
            }
            "" | "b" | "byte" | "bytes" if factor == 1.0 && number.fract() != 0.0 => {
                Err("it is not a whole number of bytes".into())
            }
            "" | "b" | "byte" | "bytes" => Ok(Self((number * factor).round() as u64)),
            _ => Err(unknown(&unit)),
        }
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split(text)?;
        let name = unit.to_lowercase().replace(['µ', 'μ'], "u");
        let picoseconds = match name.strip_suffix('s').filter(|singular| singular.len() > 1).unwrap_or(&name) {
            "" if number == 0.0 => 0.0,
            "ps" | "psec" | "picosecond" => 1.0,
            "ns" | "nsec" | "nanosecond" => 1e3,
            "us" | "usec" | "microsecond" => 1e6,
            "ms" | "msec" | "millisecond" => 1e9,
            "s" | "sec" | "second" => 1e12,
            "min" | "minute" => 60e12,
            "h" | "hr" | "hour" => 3600e12,
            "d" | "day" => 86_400e12,
            _ => return Err(unknown(&unit)),
        };
        let time = Self((number * picoseconds).round() as u64);
        if time > Self::MAX { Err("it is longer than the limit of 100 days".into()) } else { Ok(time) }
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split(text)?;
        let (factor, rest) = prefix(&unit);
        let (amount, lower) = (number * factor, rest.to_lowercase());
        let per_second =
            ["/second", "/sec", "/s", "persecond", "ps"].iter().find_map(|suffix| lower.strip_suffix(suffix));
        let rate = match per_second.unwrap_or(&lower) {
            "b" if rest.starts_with("BP") => return Err("it could be bits or bytes: write bit/s or B/s".into()),
            "b" if per_second.is_some() && rest.starts_with('B') => Self::Bits(8.0 * amount),
            "b" if per_second.is_some() => Self::Bits(amount),
            "bit" | "bits" | "be" => Self::Bits(amount),
            "byte" | "bytes" if per_second.is_some() => Self::Bits(8.0 * amount),
            "p" | "pkt" | "pkts" | "packet" | "packets" | "io" | "op" | "ops" if per_second.is_some() => {
                Self::Packets(amount)
            }
            _ => return Err(unknown(&unit)),
        };
        if (1e-3..=1e15).contains(&amount) {
            Ok(rate)
        } else {
            Err("a rate is above zero, and at most 10^15 a second".into())
        }
    }
}

impl FromStr for Hertz {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split(text)?;
        let (factor, rest) = prefix(&unit);
        if rest.eq_ignore_ascii_case("hz") { Ok(Self((number * factor).round() as u64)) } else { Err(unknown(&unit)) }
    }
}

/// Writes `value` in the largest of `units` that divides it.
fn exact(f: &mut fmt::Formatter<'_>, mut value: u64, step: u64, units: &[&str]) -> fmt::Result {
    let mut unit = 0;
    while value != 0 && value.is_multiple_of(step) && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    write!(f, "{value} {}", units[unit])
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        exact(f, self.0, 1024, &["B", "KiB", "MiB", "GiB"])
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        exact(f, self.0, 1000, &["ps", "ns", "us", "ms", "s"])
    }
}

impl fmt::Display for Hertz {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        exact(f, self.0, 1000, &["Hz", "kHz", "MHz", "GHz"])
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, unit) = match *self {
            Self::Bits(amount) => (amount, "bit/s"),
            Self::Packets(amount) => (amount, "pps"),
        };
        let (factor, prefix) =
            [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|step| amount >= step.0).unwrap_or((1.0, ""));
        // The division's rounding would show in the last digits.
        let scaled: f64 = format!("{:.14e}", amount / factor).parse().map_err(|_| fmt::Error)?;
        write!(f, "{scaled} {prefix}{unit}")
    }
}

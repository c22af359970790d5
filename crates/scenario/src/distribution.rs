//! Cumulative distributions of message sizes, in the layouts that researchers pass around.

use std::path::Path;

use crate::fields::choices;
use crate::{Error, Place, Result};

/// A file with three columns counts packets of this size.
const PACKET_BYTES: f64 = 1460.0;
const MAX_MESSAGE_BYTES: f64 = 1e12;

/// What lies between two points of a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    /// Nothing: only the listed sizes occur.
    Steps,
    /// A straight line.
    Interpolated,
}

choices!(Reading { "steps" => Steps, "interpolated" => Interpolated });

/// Sizes, each with the fraction of messages that are no larger.
#[derive(Clone, Debug)]
pub struct Distribution {
    points: Vec<(f64, f64)>,
    reading: Reading,
}

struct Row {
    numbers: Vec<f64>,
    place: Place,
}

impl Distribution {
    /// Reads `text` as the file at `path`. A row is a size in bytes and a fraction or percentage; or a size in
    /// packets, a constant and a fraction. Titles, comments and a first row with the mean alone are passed over.
    pub fn parse(text: &str, path: &Path, reading: Reading) -> Result<Self> {
        let start = Place::start_of(path.display().to_string(), text);
        let rows = rows(text, &start)?;
        let refuse = |row: &Row, cause: &str, remedy: &str| Err(Error::new(cause).at(&row.place, "").remedy(remedy));
        let rows = if rows.first().is_some_and(|row| row.numbers.len() == 1) { &rows[1..] } else { &rows[..] };
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else {
            return Err(Error::new("this distribution has no rows").at(&start, "").remedy(LAYOUT));
        };
        let mut points: Vec<(f64, f64)> = Vec::new();
        for row in rows {
            let point = match (&*row.numbers, &*first.numbers) {
                (&[bytes, share], [_, _]) => (bytes, share),
                (&[packets, constant, share], &[_, expected, _]) if constant == expected => {
                    (packets * PACKET_BYTES, share)
                }
                _ => return refuse(row, "this row does not have the columns of a distribution", LAYOUT),
            };
            let before = points.last().copied().unwrap_or_default();
            if !(before.0..=MAX_MESSAGE_BYTES).contains(&point.0) || !(before.1..).contains(&point.1) {
                return refuse(
                    row,
                    "sizes and shares must rise from zero, and sizes stay under 1 TB",
                    "sort the rows, and make the shares cumulative",
                );
            }
            points.push(point);
        }
        let total = points[points.len() - 1].1;
        if [1.0, 100.0].iter().all(|whole| (total / whole - 1.0).abs() > 1e-6) {
            return refuse(
                last,
                &format!("this distribution stops at {total}"),
                "add the missing rows, up to 1 or 100",
            );
        }
        points.iter_mut().for_each(|point| point.1 /= total);
        Ok(Self { points, reading })
    }

    /// The size in bytes below which lies `fraction` of the messages.
    pub fn quantile(&self, fraction: f64) -> f64 {
        let at = self.points.partition_point(|point| point.1 <= fraction).min(self.points.len() - 1);
        let (size, share) = self.points[at];
        match at.checked_sub(1).map(|before| self.points[before]) {
            Some((smaller, less)) if self.reading == Reading::Interpolated && share > less => {
                smaller + (size - smaller) * (fraction - less) / (share - less)
            }
            _ => size,
        }
    }

    /// The mean size, in bytes.
    pub fn mean(&self) -> f64 {
        let steps = self.points.windows(2).map(|pair| {
            let size = if self.reading == Reading::Steps { pair[1].0 } else { (pair[0].0 + pair[1].0) / 2.0 };
            size * (pair[1].1 - pair[0].1)
        });
        self.points[0].0 * self.points[0].1 + steps.sum::<f64>()
    }
}

const LAYOUT: &str = "write a size in bytes and a cumulative share on each row, as in `1500 0.75`, with a point for decimals and no thousands separator";

fn rows(text: &str, start: &Place) -> Result<Vec<Row>> {
    let (mut rows, mut at) = (Vec::<Row>::new(), 0);
    for line in text.split_inclusive(['\n', '\r']) {
        let place = start.with(at..at + line.trim_end().len());
        at += line.len();
        let content = line.split('#').next().unwrap_or_default().trim();
        // A comma separates columns only where nothing else does: "10 0,5" has a decimal comma.
        let spaced = |c: char| c.is_whitespace() || c == ';';
        let mut cells: Vec<_> =
            content.split(spaced).map(|cell| cell.trim_matches(',')).filter(|cell| !cell.is_empty()).collect();
        if let [only] = *cells {
            cells = only.split(',').collect();
        }
        let numbers: Vec<_> =
            cells.iter().map(|cell| cell.trim_matches('"').trim_end_matches('%').parse::<f64>().ok()).collect();
        let is_title = rows.iter().all(|row| row.numbers.len() == 1)
            && content.contains(char::is_alphabetic)
            && !content.starts_with(|c: char| c.is_ascii_digit());
        match numbers.into_iter().collect::<Option<Vec<_>>>() {
            Some(numbers) if numbers.is_empty() => {}
            // The mean stands alone: "64;" is a row that has lost its share.
            Some(numbers) if numbers.len() == 1 && (rows.len() == 1 || content.contains([',', ';'])) => {
                return Err(Error::new("this row has one column").at(&place, "").remedy(LAYOUT));
            }
            Some(numbers) => rows.push(Row { numbers, place }),
            None if is_title => {}
            None => {
                return Err(Error::new("this row holds something other than numbers").at(&place, "").remedy(LAYOUT));
            }
        }
    }
    Ok(rows)
}

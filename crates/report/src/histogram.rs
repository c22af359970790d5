//! A distribution in bounded memory.

use crate::Summary;

const BATCH: usize = 13;
/// Those from which a distribution is drawn.
pub const QUANTILES: [f64; 13] = [0.0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 0.999, 0.9999];

/// Takes little memory until it has been given a batch of values. Its minimum, mean and maximum are exact.
#[derive(Clone, Debug)]
pub struct Histogram {
    /// The buckets of thousands of tenants do not stay in the host's cache, so they are visited a batch at a time.
    batch: [u32; BATCH],
    batched: u8,
    digits: u8,
    counts: Option<Box<Counts>>,
}

#[derive(Clone, Debug)]
struct Counts {
    buckets: hdrhistogram::Histogram<u64>,
    min: u64,
    max: u64,
    sum: u128,
}

impl Counts {
    fn quantile(&self, fraction: f64) -> u64 {
        self.buckets.median_equivalent(self.buckets.value_at_quantile(fraction)).clamp(self.min, self.max)
    }
}

impl Histogram {
    /// Percentiles will be right to `digits` significant digits.
    pub fn new(digits: u8) -> Self {
        Self { batch: [0; BATCH], batched: 0, digits, counts: None }
    }

    /// Adds a value.
    #[inline]
    pub fn record(&mut self, value: u64) {
        match (self.batch.get_mut(usize::from(self.batched)), u32::try_from(value)) {
            (Some(place), Ok(value)) => (*place, self.batched) = (value, self.batched + 1),
            _ => self.flush(Some((value, 1))),
        }
    }

    /// Adds a value so many times.
    #[inline]
    pub fn record_many(&mut self, value: u64, count: u64) {
        if count == 1 { self.record(value) } else { self.flush(Some((value, count))) }
    }

    /// Gives all that it has, and starts again.
    #[must_use]
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.digits))
    }

    /// Adds all that `other` has.
    pub fn absorb(&mut self, mut other: Self) {
        other.flush(None);
        match (&mut self.counts, other.counts) {
            (Some(counts), Some(more)) => {
                counts.buckets.add(&more.buckets).expect("it grows to fit");
                (counts.min, counts.max) = (counts.min.min(more.min), counts.max.max(more.max));
                counts.sum += more.sum;
            }
            (counts, more) => *counts = counts.take().or(more),
        }
    }

    #[inline(never)]
    fn flush(&mut self, last: Option<(u64, u64)>) {
        let batch = &self.batch[..std::mem::take(&mut self.batched).into()];
        let runs = batch.chunk_by(|a, b| a == b).map(|run| (u64::from(run[0]), run.len() as u64));
        for (value, count) in runs.chain(last) {
            let counts = self.counts.get_or_insert_with(|| {
                let buckets = hdrhistogram::Histogram::new(self.digits).expect("the digits are at most 5");
                Box::new(Counts { buckets, min: value, max: value, sum: 0 })
            });
            counts.buckets.record_n(value, count).expect("it grows to fit any time in a run");
            (counts.min, counts.max) = (counts.min.min(value), counts.max.max(value));
            counts.sum += u128::from(value) * u128::from(count);
        }
    }

    /// Its value at each of [`QUANTILES`], multiplied by `scale`; or none, if it is empty.
    pub fn quantiles(&mut self, scale: f64) -> Vec<u64> {
        self.flush(None);
        let all = self.counts.iter().flat_map(|counts| QUANTILES.map(|fraction| counts.quantile(fraction)));
        all.map(|value| (value as f64 * scale).round() as u64).collect()
    }

    /// Its figures, each multiplied by `scale`. All are zero if it is empty.
    pub fn summary(mut self, scale: f64) -> Summary {
        self.flush(None);
        let Some(counts) = self.counts else { return Summary::default() };
        let scaled = |value: u64| (value as f64 * scale).round() as u64;
        let quantile = |fraction| scaled(counts.quantile(fraction));
        let (min, max) = (scaled(counts.min), scaled(counts.max));
        let mean = (counts.sum as f64 / counts.buckets.len() as f64 * scale).clamp(min as f64, max as f64);
        Summary { min, mean, p50: quantile(0.5), p99: quantile(0.99), p999: quantile(0.999), max }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_the_digits_and_the_rest_is_exact() {
        let mut histogram = Histogram::new(2);
        (1..=100_000).flat_map(|value| [value; 3]).for_each(|value| histogram.record(value));
        let summary = histogram.summary(1.0);
        assert_eq!((summary.min, summary.mean, summary.max), (1, 50_000.5, 100_000));
        assert!(summary.p50.abs_diff(50_000) < 250 && summary.p99.abs_diff(99_000) < 500, "{summary:?}");
    }
}

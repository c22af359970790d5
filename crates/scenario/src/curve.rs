//! An accelerator's throughput, by the size of a request.

use crate::fields::{Field, out_of_range};
use crate::tree::{Node, Value};
use crate::units::{Bytes, Rate};
use crate::{Error, Result};

const MAX_POINTS: usize = 1024;
/// The size of a region of the guest's address space.
const SIZES: std::ops::RangeInclusive<Bytes> = Bytes(1)..=Bytes(128 << 20);
const MIN_BITS_PER_SECOND: f64 = 1e6;

/// Sizes in rising order, each with its bits per second.
#[derive(Clone, Debug)]
pub struct Curve(pub(crate) Vec<(u32, f64)>);

impl Curve {
    /// How long a request of `bytes` holds the accelerator. Between two points that time is linear in the size, and
    /// beyond the ends the rate is the nearest point's.
    pub fn seconds(&self, bytes: u32) -> f64 {
        let seconds = |bytes: u32, rate: f64| 8.0 * f64::from(bytes) / rate;
        let above = self.0.partition_point(|point| point.0 < bytes);
        match (above.checked_sub(1).map(|below| self.0[below]), self.0.get(above)) {
            (Some((low, low_rate)), Some(&(high, high_rate))) => {
                let part = f64::from(bytes - low) / f64::from(high - low);
                (1.0 - part) * seconds(low, low_rate) + part * seconds(high, high_rate)
            }
            _ => seconds(bytes, self.0[above.min(self.0.len() - 1)].1),
        }
    }

    /// The sizes that it has rates for, in rising order.
    pub fn sizes(&self) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
        self.0.iter().map(|point| point.0)
    }

    /// Its largest size.
    pub fn largest(&self) -> u32 {
        self.0[self.0.len() - 1].0
    }
}

impl Field for Curve {
    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": "array", "description": "pairs of a size and a rate" })
    }

    fn read(node: &Node) -> Result<Self> {
        const WANTED: &str = "sizes with their rates, as in [[64, \"2Gbit/s\"], [4096, \"20Gbit/s\"]]";
        let refuse = |node: &Node, cause: &str| Error::new(cause).at(&node.place, "").remedy(format!("write {WANTED}"));
        let Value::List(items) = &node.value else { return Err(node.expected(WANTED)) };
        if !(1..=MAX_POINTS).contains(&items.len()) {
            return Err(refuse(node, &format!("a curve has 1 to {MAX_POINTS} points")));
        }
        let mut points = Vec::new();
        for item in items {
            let Value::List(pair) = &item.value else { return Err(item.expected(WANTED)) };
            let [size, rate] = &pair[..] else { return Err(refuse(item, "a point is one size and one rate")) };
            let bytes = Bytes::read(size)?;
            if !SIZES.contains(&bytes) {
                return Err(out_of_range(&size.place, bytes, &SIZES));
            }
            let bits_per_second = Rate::read(rate)?.bits_per_second(bytes.0 as u32);
            if bits_per_second < MIN_BITS_PER_SECOND {
                return Err(refuse(rate, &format!("a curve's rates start at {}", Rate::Bits(MIN_BITS_PER_SECOND))));
            } else if points.iter().any(|&(earlier, _)| u64::from(earlier) == bytes.0) {
                return Err(refuse(size, &format!("the curve has two rates for {bytes}")));
            }
            points.push((bytes.0 as u32, bits_per_second));
        }
        points.sort_by_key(|point| point.0);
        Ok(Self(points))
    }

    fn to_json(&self) -> serde_json::Value {
        self.0.iter().map(|&(bytes, rate)| serde_json::json!([bytes, Rate::Bits(rate).to_string()])).collect()
    }
}

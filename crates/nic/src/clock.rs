//! Converts between a device's cycles and the picoseconds of wires and scenarios.

use fairlane_scenario::units::{Hertz, Time};

const PICOSECONDS: u128 = 1_000_000_000_000;

/// A device's clock.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    hertz: u64,
    /// Cycles per picosecond, in units of 2^-70 and rounded up: a multiplication in place of a division per packet.
    factor: u64,
}

impl Clock {
    /// For a frequency of up to 15 GHz.
    pub fn new(Hertz(hertz): Hertz) -> Self {
        Self {
            hertz,
            factor: (u128::from(hertz) << 70).div_ceil(PICOSECONDS).try_into().expect("the clock is in range"),
        }
    }

    /// The cycle in which `picoseconds` falls.
    #[inline]
    pub fn cycle_of(&self, picoseconds: u64) -> u64 {
        ((u128::from(picoseconds) * u128::from(self.factor)) >> 70) as u64
    }

    /// The cycle in which `time` falls.
    pub fn cycles(&self, time: Time) -> u64 {
        self.cycle_of(time.0)
    }

    /// The cycles in `time`, if they are a whole number.
    pub(crate) fn whole_cycles(&self, time: Time) -> Option<u64> {
        let product = u128::from(time.0) * u128::from(self.hertz);
        product.is_multiple_of(PICOSECONDS).then_some((product / PICOSECONDS) as u64)
    }

    /// The first picosecond of `cycle`.
    pub fn picoseconds(&self, cycle: u64) -> u64 {
        (u128::from(cycle) * PICOSECONDS).div_ceil(self.hertz.into()).try_into().unwrap_or(u64::MAX)
    }

    /// The nanosecond in which `cycle` starts.
    pub fn nanoseconds(&self, cycle: u64) -> u64 {
        ((u128::from(cycle) * PICOSECONDS).div_ceil(self.hertz.into()) / 1000) as u64
    }

    /// The length of a cycle.
    pub fn period_ns(&self) -> f64 {
        1e9 / self.hertz as f64
    }
}

//! What requests to accelerators take of each station on their way. Admission and the simulator both go by this.

mod course;
mod cutter;
mod link;
mod sizing;

use fairlane_scenario::units::Time;
use fairlane_scenario::{Rings, Scenario, Sharing};

pub use course::{Course, Hop, MAX_HOPS, Station};
pub use cutter::{Cutter, Piece};
pub use link::{Hold, Link, Load};
use sizing::Sizing;

/// A tenant that was kept waiting makes up for this long.
pub const CATCH_UP: Time = Time(1_000_000_000);
const PICOSECONDS: f64 = 1e12;

/// A device's link, rings, wire and accelerators.
#[derive(Debug)]
pub struct Costs {
    /// To the host.
    pub link: Link,
    /// Whether the shaper schedules that and the wire: it does if any shaped accelerator has requests on them.
    pub is_link_shaped: bool,
    rings: Rings,
    wire_byte_ps: f64,
    mtu: u32,
    frame_overhead: u32,
    accelerators: Vec<Sizing>,
}

impl Costs {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        let (device, sources) = (&scenario.device, &scenario.request_sources);
        Self {
            link: Link::new(device),
            is_link_shaped: sources.iter().any(|source| scenario.sharing(source.target) == Sharing::Shaped),
            rings: device.rings,
            wire_byte_ps: 8.0 * PICOSECONDS / device.link_bits_per_second,
            mtu: device.mtu,
            frame_overhead: device.frame_overhead,
            accelerators: scenario.accelerators.iter().map(Sizing::new).collect(),
        }
    }

    /// How long the wire takes over `bytes` in so many `frames`.
    pub fn wire_ps(&self, bytes: u64, frames: u64) -> u64 {
        ((bytes + frames * u64::from(self.frame_overhead)) as f64 * self.wire_byte_ps) as u64
    }
}

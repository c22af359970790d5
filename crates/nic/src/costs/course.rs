//! The stations that a request passes, in order.

use fairlane_scenario::units::Rate;
use fairlane_scenario::{AcceleratorKind, MAX_STAGES, Scenario, Sharing, Side};

use super::Costs;

/// The stages, and the link and wire around them.
pub const MAX_HOPS: usize = MAX_STAGES + 3;
/// A capped tenant's batch is what its `max` allows in this time, unless its `burst` is more.
const CAPPED_BATCH_SECONDS: f64 = 10e-6;
const BATCH_REQUESTS: u32 = 32;
const BATCH_BYTES: u32 = 8192;

/// Something that serves one request at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Station {
    FromHost,
    ToHost,
    FromWire,
    ToWire,
    /// By its place in the scenario.
    Accelerator(usize),
}

impl Station {
    /// Those of a device with so many accelerators, in the order of [`index`](Self::index).
    pub fn all(accelerators: usize) -> impl Iterator<Item = Self> {
        let links = [Self::FromHost, Self::ToHost, Self::FromWire, Self::ToWire];
        links.into_iter().chain((0..accelerators).map(Self::Accelerator))
    }

    /// Its place among [`all`](Self::all).
    #[inline]
    pub const fn index(self) -> usize {
        match self {
            Self::FromHost => 0,
            Self::ToHost => 1,
            Self::FromWire => 2,
            Self::ToWire => 3,
            Self::Accelerator(index) => 4 + index,
        }
    }

    /// As a message calls it.
    pub fn name(self, scenario: &Scenario) -> String {
        match self {
            Self::FromHost => "the link from the host".into(),
            Self::ToHost => "the link to the host".into(),
            Self::FromWire => "the wire into the device".into(),
            Self::ToWire => "the wire out of the device".into(),
            Self::Accelerator(index) => format!("accelerator \"{}\"", scenario.accelerators[index].name.escape_debug()),
        }
    }
}

/// One station of a course.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    /// Which.
    pub station: Station,
    /// What a request takes there beyond the time for which it holds it.
    pub latency_ps: u64,
}

/// The way of one tenant's requests to one target.
#[derive(Clone, Debug)]
pub struct Course {
    /// No station is there twice.
    pub hops: Vec<Hop>,
    /// Whether requests are batched, split and padded.
    pub is_shaped: bool,
    /// The place of the first accelerator among `hops`.
    pub first_stage: usize,
    pub(super) stages: Vec<usize>,
    /// Where the input is, unless the device has it already, and where the output goes.
    pub(super) from: Option<Side>,
    pub(super) to: Side,
    /// The most requests, and bytes, that go under one doorbell and one write of completions.
    pub(super) batch: (u32, u32),
}

impl Course {
    /// `sides` are where input and output are; `None` for a kernel's requests, which stay on the device.
    pub(crate) fn new(
        (scenario, costs): (&Scenario, &Costs),
        (requester, target): (usize, usize),
        sides: Option<(Side, Side)>,
    ) -> Self {
        let (stages, link) = (scenario.targets[target].stages.clone(), &costs.link);
        let (is_shaped, hop) =
            (scenario.sharing(target) == Sharing::Shaped, |station, latency_ps| Hop { station, latency_ps });
        let has_input = scenario.accelerators[stages[0]].kind != AcceleratorKind::DmaWrite;
        let (from, to) = (sides.map(|sides| sides.0).filter(|_| has_input), sides.map_or(Side::Host, |sides| sides.1));
        let has_rings = sides.is_some_and(|sides| sides != (Side::Wire, Side::Wire));
        // A doorbell comes, the descriptors are read, and only then can the input be.
        let fetch_ps = link.write_latency_ps + link.read_latency_ps * (1 + u64::from(from == Some(Side::Host)));
        let mut hops = Vec::from_iter(has_rings.then(|| hop(Station::FromHost, fetch_ps)));
        hops.extend((from == Some(Side::Wire)).then(|| hop(Station::FromWire, 0)));
        let first_stage = hops.len();
        hops.extend(stages.iter().map(|&at| hop(Station::Accelerator(at), scenario.accelerators[at].latency.0)));
        hops.extend((to == Side::Wire).then(|| hop(Station::ToWire, 0)));
        hops.extend(has_rings.then(|| hop(Station::ToHost, link.write_latency_ps)));
        let capped = scenario.requesters[requester].allotment(target).filter(|_| is_shaped).and_then(|allotment| {
            let seconds = allotment.burst_seconds().max(CAPPED_BATCH_SECONDS);
            Some(match allotment.max? {
                Rate::Bits(rate) => (BATCH_REQUESTS, BATCH_BYTES.min((rate * seconds / 8.0) as u32)),
                Rate::Packets(rate) => (BATCH_REQUESTS.min((rate * seconds) as u32), BATCH_BYTES),
            })
        });
        let batch = if sides.is_some() { capped.unwrap_or((BATCH_REQUESTS, BATCH_BYTES)) } else { (1, 0) };
        Self { hops, is_shaped: is_shaped && sides.is_some(), first_stage, stages, from, to, batch }
    }
}

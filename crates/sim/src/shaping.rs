//! Minimums and caps on what shares send.

use fairlane_nic::Plan;
use fairlane_scenario::Scenario;
use fairlane_sched::{Bounds, Clocks, Pace, Shaper};

use crate::engine::quantum_bytes;

/// A share can make up for a pause of this long: more than a packet's way through the device.
const SLACK_CYCLES: u32 = 2000;

pub(crate) struct Shaping {
    pub(crate) shaper: Shaper,
    lanes: Vec<(Bounds, Clocks)>,
}

impl Shaping {
    /// `None` if no share has a bound.
    pub(crate) fn new(scenario: &Scenario, plan: &Plan, weights: &[u32]) -> Option<Box<Self>> {
        let Scenario { device, policy, .. } = scenario;
        let bounds = plan.shares.iter().map(|share| share.bounds(device.clock.0, SLACK_CYCLES));
        plan.shares.iter().any(|share| share.egress.min.or(share.egress.max).is_some()).then(|| {
            let shaper = Shaper::new(policy.io, weights, quantum_bytes(device, policy.fragment));
            Box::new(Self { shaper, lanes: bounds.map(|bounds| (bounds, bounds.clocks())).collect() })
        })
    }

    #[inline(never)]
    pub(crate) fn wake(&mut self, lane: usize, order: u64, now: u64) {
        self.shaper.wake(lane, order, self.lanes[lane].1, now);
    }

    #[inline(never)]
    pub(crate) fn served(&mut self, lane: usize, next: Option<u64>, bytes: u32, now: u64) {
        let (bounds, clocks) = &mut self.lanes[lane];
        *clocks = bounds.advance(*clocks, bytes, now);
        self.shaper.served(lane, next, *clocks, now);
    }

    /// If it has a cap: whether it has less than half of its slack left.
    pub(crate) fn is_at_cap(&self, lane: usize, now: u64) -> Option<bool> {
        let before = now.saturating_sub(u64::from(SLACK_CYCLES) / 2);
        self.lanes[lane].1.cap.map(|clock| Pace::wait_ticks(clock, before) > 0)
    }
}

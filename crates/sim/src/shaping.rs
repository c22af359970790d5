//! Minimums and caps on what shares get of an engine.

use fairlane_nic::Plan;
use fairlane_scenario::Scenario;
use fairlane_sched::{Bounds, Clocks, IoPolicy, Pace, Shaper};

/// A share can make up for a pause of this long: more than a packet's way through the device.
pub(crate) const SLACK_CYCLES: u32 = 2000;

pub(crate) struct Shaping {
    pub(crate) shaper: Shaper,
    lanes: Vec<(Bounds, Clocks)>,
}

impl Shaping {
    pub(crate) fn new(policy: IoPolicy, weights: &[u32], quantum: u32, bounds: impl Iterator<Item = Bounds>) -> Self {
        Self {
            shaper: Shaper::new(policy, weights, quantum),
            lanes: bounds.map(|bounds| (bounds, bounds.clocks())).collect(),
        }
    }

    /// `None` if no share has a bound on what it sends.
    pub(crate) fn of_egress(scenario: &Scenario, plan: &Plan, weights: &[u32]) -> Option<Box<Self>> {
        let Scenario { device, policy, .. } = scenario;
        let bounds = plan.shares.iter().map(|share| share.bounds(device.clock.0, SLACK_CYCLES));
        plan.shares
            .iter()
            .any(|share| share.egress.min.or(share.egress.max).is_some())
            .then(|| Box::new(Self::new(policy.io, weights, policy.quantum_bytes(device.beat), bounds)))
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

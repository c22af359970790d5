//! Jain's index of use over weight, period by period, among the shares that wanted more.

use fairlane_report::jain;
use fairlane_scenario::units::Time;

use super::{Account, Resource, stretch};
use crate::{Clock, Plan};

const RESOURCES: [Resource; 3] = [Resource::Compute, Resource::Dma, Resource::Egress];

/// Use, and cycles spent waiting, of each resource.
type Totals = [(u64, u64); 3];

#[derive(Clone)]
pub(crate) struct Fairness {
    length: Time,
    share_of: Vec<usize>,
    weights: Vec<[u32; 3]>,
    /// Each tenant's totals when its last period closed.
    before: Vec<Totals>,
    /// Each share's in the period being closed, and which shares have any.
    period_totals: Vec<Option<Totals>>,
    present: Vec<usize>,
    /// The open period, from when some tenant was first active in it.
    period: Option<std::ops::Range<u64>>,
    /// The sum and number of each resource's indices.
    indices: [(f64, u64); 3],
}

impl Fairness {
    pub(super) fn new(plan: &Plan, length: Time) -> Self {
        Self {
            length,
            share_of: plan.tenants.iter().map(|tenant| tenant.share).collect(),
            weights: plan
                .shares
                .iter()
                .map(|share| [share.weights.compute, share.weights.dma, share.weights.egress])
                .collect(),
            before: vec![Totals::default(); plan.tenants.len()],
            period_totals: vec![None; plan.shares.len()],
            present: Vec::new(),
            period: None,
            indices: Default::default(),
        }
    }

    /// Goes on with the tenants of `plan`, given where each was before.
    pub(super) fn follow(&mut self, plan: &Plan, previous: &[Option<usize>]) {
        let before = previous.iter().map(|index| index.map(|index| self.before[index]).unwrap_or_default()).collect();
        *self = Self { before, period: self.period.take(), indices: self.indices, ..Self::new(plan, self.length) };
    }

    /// Gives the end of the period.
    pub(super) fn open(&mut self, clock: &Clock, now: u64) -> u64 {
        self.period.get_or_insert_with(|| now..stretch(clock, self.length, now).1).end
    }

    pub(super) fn period_end(&self) -> u64 {
        self.period.as_ref().map_or(u64::MAX, |period| period.end)
    }

    pub(super) fn close(&mut self, now: u64, counts: bool, active: &[usize], accounts: &[Account]) {
        let Some(period) = self.period.take() else { return };
        for &tenant in active {
            let totals =
                RESOURCES.map(|resource| (accounts[tenant].used(resource), accounts[tenant].waited_cycles(resource)));
            let share = self.period_totals[self.share_of[tenant]].get_or_insert_with(|| {
                self.present.push(self.share_of[tenant]);
                Totals::default()
            });
            for ((share, now), before) in
                share.iter_mut().zip(totals).zip(std::mem::replace(&mut self.before[tenant], totals))
            {
                *share = (share.0 + now.0 - before.0, share.1.max(now.1 - before.1));
            }
        }
        for (resource, (sum, periods)) in self.indices.iter_mut().enumerate().filter(|_| counts) {
            // One that waited only now and then had all that it asked for, however little that was.
            // A queue for the cores has to last the whole period. A core's commands come one after another, with gaps.
            let tenths = if RESOURCES[resource] == Resource::Compute { 10 } else { 9 };
            let waiting = self.present.iter().filter_map(|&share| {
                let (used, waited) = self.period_totals[share]?[resource];
                (10 * waited >= tenths * (now - period.start).max(1))
                    .then(|| used as f64 / f64::from(self.weights[share][resource]))
            });
            if let Some(index) = jain(waiting) {
                (*sum, *periods) = (*sum + index, *periods + 1);
            }
        }
        self.present.drain(..).for_each(|share| self.period_totals[share] = None);
    }

    pub(crate) fn report(&self) -> fairlane_report::Fairness {
        let [compute, dma, egress] =
            self.indices.map(|(sum, periods)| if periods == 0 { 1.0 } else { sum / periods as f64 });
        fairlane_report::Fairness { compute, dma, egress }
    }
}

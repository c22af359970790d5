//! Frames that wait for a port, in a lane for each share; and the rates that all of a node's workers draw on.

use std::sync::atomic::{AtomicU64, Ordering};

use fairlane_nic::Plan;
use fairlane_sched::{Bounds, Clocks, Pace, Shaper};
use fairlane_traffic::Class;
use rustc_hash::FxHashMap;

use super::frames::FrameQueue;
use crate::generation::{Generation, PortFacts};
use crate::port::Batch;

/// A lane that holds this much takes no more, and the runs that would add to it wait.
const LANE_BYTES: usize = 64 << 10;
const QUANTUM_BYTES: u32 = 2048;
const HERTZ: u64 = 1_000_000_000;
/// A worker that sleeps can wake this late, and still make up its rate.
const SLACK_NS: u32 = 4_000_000;

type FloorAndCap = [AtomicU64; 2];

/// The clocks of every bound on egress.
pub(crate) struct Paces {
    /// For each share that has bounds, its clocks on each outlet.
    shares: Vec<Option<(Bounds, Box<[FloorAndCap]>)>>,
    /// For each outlet.
    outlets: Vec<Option<(Pace, AtomicU64)>>,
}

fn advance(clock: &AtomicU64, step: impl Fn(u64) -> u64) {
    clock.try_update(Ordering::Relaxed, Ordering::Relaxed, |clock| Some(step(clock))).ok();
}

impl Paces {
    pub(crate) fn new(plan: &Plan, ports: &[PortFacts], now: u64) -> Self {
        let clock = || AtomicU64::new(Pace::clock_at(now));
        let shares = plan.shares.iter().map(|share| {
            let clocks = || (0..2 * ports.len()).map(|_| [clock(), clock()]).collect();
            share.egress.min.or(share.egress.max).map(|_| (share.bounds(HERTZ, SLACK_NS), clocks()))
        });
        let pace =
            |port: &PortFacts| port.bits_per_second.map(|rate| (Pace::new(rate as u64, HERTZ, SLACK_NS), clock()));
        Self { shares: shares.collect(), outlets: ports.iter().flat_map(|port| [pace(port), None]).collect() }
    }

    /// Takes over what is owed under each cap and rate that stays as it was, so that a change forgives no debt.
    pub(crate) fn inherit(&self, plan: &Plan, previous: &[Option<usize>], before: &Generation) {
        let copy = |to: &AtomicU64, from: &AtomicU64| to.store(from.load(Ordering::Relaxed), Ordering::Relaxed);
        let earlier = &before.admission.plan;
        for (share, bounds) in plan.shares.iter().zip(&self.shares) {
            let was = share.members.iter().find_map(|&member| previous[member]).map(|at| earlier.tenants[at].share);
            let was = was.filter(|&was| earlier.shares[was].egress.max == share.egress.max);
            if let Some(((_, new), (_, old))) =
                bounds.as_ref().zip(was.and_then(|was| before.paces.shares[was].as_ref()))
            {
                new.iter().zip(old).for_each(|([_, new], [_, old])| copy(new, old));
            }
        }
        for (new, old) in self.outlets.iter().zip(&before.paces.outlets) {
            new.iter().zip(old).for_each(|(new, old)| copy(&new.1, &old.1));
        }
    }

    pub(super) fn is_shaped(&self, share: usize) -> bool {
        self.shares[share].is_some()
    }

    pub(super) fn is_paced(&self, outlet: usize) -> bool {
        self.outlets[outlet].is_some()
    }

    fn wait_ns(&self, outlet: usize, now: u64) -> u64 {
        self.outlets[outlet].as_ref().map_or(0, |(_, clock)| Pace::wait_ticks(clock.load(Ordering::Relaxed), now))
    }

    fn clocks(&self, share: usize, outlet: usize) -> Clocks {
        let Some((bounds, clocks)) = &self.shares[share] else { return Clocks::default() };
        let [floor, cap] = clocks[outlet].each_ref().map(|clock| clock.load(Ordering::Relaxed));
        Clocks { floor: bounds.floor.map(|_| floor), cap: bounds.cap.map(|_| cap) }
    }

    fn charge(&self, share: usize, outlet: usize, bytes: u32, now: u64) {
        self.outlets[outlet].iter().for_each(|(pace, clock)| advance(clock, |clock| pace.advance(clock, bytes, now)));
        if let Some((bounds, clocks)) = &self.shares[share] {
            let [floor, cap] = &clocks[outlet];
            bounds.floor.iter().for_each(|pace| advance(floor, |clock| pace.advance_floor(clock, bytes, now)));
            bounds.cap.iter().for_each(|pace| advance(cap, |clock| pace.advance(clock, bytes, now)));
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Waiting {
    pub(super) order: u64,
    pub(super) size: u32,
    pub(super) tenant: u16,
}

#[derive(Default)]
struct Lane {
    frames: FrameQueue<Waiting>,
    bytes: usize,
    /// The tenants that have found it full.
    blocked: Vec<u16>,
}

/// One outlet's.
pub(super) struct EgressLanes {
    outlet: usize,
    shaper: Shaper,
    lanes: FxHashMap<usize, Lane>,
    /// In all of them.
    frames: usize,
}

/// A small frame takes memory too.
fn lane_bytes(frame: &[u8]) -> usize {
    frame.len() + 64
}

impl EgressLanes {
    pub(super) fn new(generation: &Generation, outlet: usize) -> Self {
        let weights: Vec<_> = generation.admission.plan.shares.iter().map(|share| share.weights.egress).collect();
        let shaper = Shaper::new(generation.admission.scenario.policy.io, &weights, QUANTUM_BYTES);
        Self { outlet, shaper, lanes: FxHashMap::default(), frames: 0 }
    }

    /// Whether `tenant` can add to its share's lane. If not, it is among those that [`pump`](Self::pump) will free.
    pub(super) fn admits(&mut self, share: usize, tenant: u16) -> bool {
        let full = self.lanes.get_mut(&share).filter(|lane| lane.bytes >= LANE_BYTES);
        full.map(|lane| lane.blocked.push(tenant)).is_none()
    }

    pub(super) fn push(&mut self, paces: &Paces, share: usize, (waiting, frame): (Waiting, &[u8]), now: u64) {
        let lane = self.lanes.entry(share).or_default();
        lane.frames.push(waiting, frame);
        self.frames += 1;
        lane.bytes += lane_bytes(frame);
        if lane.frames.len() == 1 {
            self.shaper.wake(share, waiting.order, paces.clocks(share, self.outlet), now);
        }
    }

    /// Moves what may leave to `outbox`, and adds to the tenants that are `freed`. Gives when more may leave: `now` if
    /// it only lacks room, and `None` if the lanes are empty.
    pub(super) fn pump(&mut self, paces: &Paces, outbox: &mut Batch, freed: &mut Vec<u16>, now: u64) -> Option<u64> {
        while outbox.room() > 0 {
            let size = |share| self.lanes[&share].frames.front().map_or(0, |(waiting, _)| waiting.size);
            // A minimum does not wait for the port's rate, which other workers may be using up. They pay for it later.
            let wait_ns = paces.wait_ns(self.outlet, now);
            let granted = if wait_ns > 0 { self.shaper.grant_below_floor(now) } else { self.shaper.grant(now, size) };
            let Some(share) = granted else {
                let is_waiting = wait_ns > 0 && self.frames > 0;
                let times =
                    [self.shaper.next_release(), self.shaper.next_below_floor(), is_waiting.then_some(now + wait_ns)];
                return times.into_iter().flatten().min();
            };
            self.frames -= 1;
            let lane = self.lanes.get_mut(&share).expect("a lane that is granted exists");
            let (Waiting { size, tenant, .. }, frame) = lane.frames.front().expect("and has a frame");
            outbox.push_copy(frame, size, Class { tenant: Some(tenant), ..Class::default() });
            lane.bytes -= lane_bytes(frame);
            lane.frames.pop();
            if lane.bytes <= LANE_BYTES / 2 {
                freed.append(&mut lane.blocked);
            }
            paces.charge(share, self.outlet, size, now);
            let next = lane.frames.front().map(|(waiting, _)| waiting.order);
            self.shaper.served(share, next, paces.clocks(share, self.outlet), now);
        }
        Some(now)
    }

    /// Gives every frame to `take`, each lane's in order, and adds to the tenants that are `freed`.
    pub(super) fn empty(self, freed: &mut Vec<u16>, mut take: impl FnMut(Waiting, &[u8])) {
        for mut lane in self.lanes.into_values() {
            freed.append(&mut lane.blocked);
            while let Some((waiting, frame)) = lane.frames.front() {
                take(waiting, frame);
                lane.frames.pop();
            }
        }
    }
}

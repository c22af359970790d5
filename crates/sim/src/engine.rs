//! An engine for DMA or egress: a queue of commands for each share, and an arbiter that grants the bus a piece at a
//! time.

use fairlane_nic::Transfer;
use fairlane_scenario::{Device, EngineTiming, Policy};
use fairlane_sched::{Arbiter, Fragmenter};

use crate::egress_tree::EgressTree;
use crate::shaping::Shaping;

const NONE: u32 = u32::MAX;

/// One send or DMA of one slot.
#[derive(Clone, Copy, Default)]
pub(crate) struct Command {
    pub(crate) transfer: Transfer,
    pub(crate) handle: u32,
    /// It reaches its engine this long after its call. It is queued at the call, and the delay added at its end.
    issue_cycles: u32,
    /// The command behind it in its lane.
    next: u32,
    order: u64,
    /// `u64::MAX` until its last piece has been granted.
    pub(crate) ends: u64,
}

impl Command {
    #[inline]
    pub(crate) fn new(transfer: Transfer, handle: u32, issue_cycles: u32) -> Self {
        Self { transfer, handle, issue_cycles, next: NONE, order: 0, ends: u64::MAX }
    }
}

/// A piece that has had the bus.
pub(crate) struct Granted {
    pub(crate) command: usize,
    pub(crate) bytes: u32,
    pub(crate) beats: u32,
    /// The size of the packet that it completes.
    pub(crate) packet_bytes: Option<u32>,
    /// Whether it is its command's last.
    pub(crate) is_last: bool,
    /// When its last byte is at the far end.
    pub(crate) arrives: u64,
}

pub(crate) struct Engine {
    pub(crate) timing: EngineTiming,
    /// When the bus can take another piece.
    pub(crate) free_at: u64,
    /// Whether it has an event in the calendar.
    pub(crate) is_due: bool,
    pub(crate) queued: u32,
    arbiter: Arbiter,
    /// Takes the arbiter's place, where shares have minimums or caps.
    pub(crate) shaping: Option<Box<Shaping>>,
    /// Chooses each share's first command, where its cores have a queue each.
    pub(crate) tree: Option<Box<EgressTree>>,
    /// Whether its pieces go on through the datapath.
    pub(crate) crosses: bool,
    /// Each share's first and last command.
    lanes: Vec<(u32, u32)>,
    fragmenter: Fragmenter,
    beat_shift: u32,
    issued: u64,
}

impl Engine {
    pub(crate) fn new(timing: EngineTiming, beat: u32, policy: &Policy, weights: &[u32]) -> Self {
        Self {
            timing,
            free_at: 0,
            is_due: false,
            queued: 0,
            arbiter: Arbiter::new(policy.io, weights, policy.quantum_bytes(beat)),
            shaping: None,
            tree: None,
            crosses: false,
            lanes: vec![(NONE, NONE); weights.len()],
            fragmenter: Fragmenter::new(policy.fragment),
            beat_shift: beat.ilog2(),
            issued: 0,
        }
    }

    #[inline]
    pub(crate) fn beats(&self, bytes: u32) -> u32 {
        (bytes + (1 << self.beat_shift) - 1) >> self.beat_shift
    }

    /// Takes the bus from `at`, or from when it is next free, and gives the time of the last beat's end.
    #[inline]
    pub(crate) fn occupy(&mut self, at: u64, beats: u32) -> u64 {
        let start = at.max(self.free_at);
        self.free_at = start + u64::from((beats + self.timing.piece_cycles).max(self.timing.min_piece_cycles));
        start + u64::from(beats)
    }

    #[inline]
    pub(crate) fn submit(
        &mut self,
        (lane, core): (usize, usize),
        (index, command): (usize, Command),
        commands: &mut [Command],
        now: u64,
    ) {
        self.issued += 1;
        self.queued += 1;
        commands[index] = Command { order: self.issued, ..command };
        let (first, last) = &mut self.lanes[lane];
        if *first == NONE {
            *first = index as u32;
            match &mut self.shaping {
                None => self.arbiter.wake(lane, self.issued),
                Some(shaping) => shaping.wake(lane, self.issued, now),
            }
        } else if self.tree.is_none() {
            commands[*last as usize].next = index as u32;
        }
        *last = index as u32;
        if let Some(tree) = &mut self.tree {
            tree.push(lane, core, index as u32);
            if tree.commands(lane) == 1 {
                self.choose_in_tree(lane, false, commands);
            }
        }
    }

    /// Gives the lane another first command, now that the last has had a piece, and maybe `has_ended`.
    #[inline(never)]
    fn choose_in_tree(&mut self, lane: usize, has_ended: bool, commands: &[Command]) {
        let Some(tree) = &mut self.tree else { return };
        if has_ended {
            tree.finish(lane);
        }
        let piece_bytes =
            |index: u32| commands[index as usize].transfer.piece_bytes(self.fragmenter).max(1 << self.beat_shift);
        self.lanes[lane].0 = tree.choose(lane, piece_bytes).unwrap_or(NONE);
    }

    /// Grants the next piece, unless every share that waits is at its cap.
    #[inline(always)]
    pub(crate) fn grant(&mut self, commands: &mut [Command], now: u64) -> Option<Granted> {
        let piece_bytes = |lane: usize| commands[self.lanes[lane].0 as usize].transfer.piece_bytes(self.fragmenter);
        // A piece takes a beat however small it is, so that is the least that it is charged.
        let charge = |lane| piece_bytes(lane).max(1 << self.beat_shift);
        let lane = match &mut self.shaping {
            None => self.arbiter.grant(charge),
            Some(shaping) => shaping.shaper.grant(now, charge),
        }?;
        let (index, bytes) = (self.lanes[lane].0 as usize, piece_bytes(lane));
        let packet_bytes = commands[index].transfer.advance(bytes);
        let is_last = commands[index].transfer.is_done();
        if is_last {
            self.lanes[lane].0 = commands[index].next;
            self.queued -= 1;
        }
        if self.tree.is_some() {
            self.choose_in_tree(lane, is_last, commands);
        }
        let next = commands.get(self.lanes[lane].0 as usize).map(|command| command.order);
        match &mut self.shaping {
            None => self.arbiter.served(lane, next),
            Some(shaping) => shaping.served(lane, next, bytes, now),
        }
        let beats = self.beats(bytes);
        let arrives = self.occupy(now, beats) + u64::from(commands[index].issue_cycles + self.timing.latency_cycles);
        Some(Granted { command: index, bytes, beats, packet_bytes, is_last, arrives })
    }

    #[inline]
    pub(crate) fn is_empty(&self, lane: usize) -> bool {
        self.lanes[lane].0 == NONE
    }

    /// If `lane` has a cap: whether that holds up two of its commands or more.
    #[inline]
    pub(crate) fn is_held(&self, lane: usize, now: u64) -> Option<bool> {
        let is_at_cap = self.shaping.as_ref()?.is_at_cap(lane, now)?;
        let (first, last) = self.lanes[lane];
        Some(is_at_cap && self.tree.as_ref().map_or(first != NONE && first != last, |tree| tree.commands(lane) > 1))
    }
}

/// The egress link. Times are in 2^-32 cycles.
pub(crate) struct Wire {
    per_byte: u128,
    overhead_bytes: u32,
    free_at: u128,
    /// When the link will have carried all the pieces that have been granted.
    granted_until: u128,
}

/// The bus may run this far ahead of the link: enough to keep the link busy, and too little for a queue to form
/// behind the arbiter's back.
const LEAD_CYCLES: u64 = 16;

impl Wire {
    pub(crate) fn new(device: &Device) -> Self {
        let per_byte = (8.0 * device.clock.0 as f64 / device.link_bits_per_second * (1u64 << 32) as f64).ceil() as u128;
        Self { per_byte, overhead_bytes: device.frame_overhead, free_at: 0, granted_until: 0 }
    }

    /// How long `bytes` take, in cycles.
    #[inline]
    pub(crate) fn cycles(&self, bytes: u32) -> u64 {
        ((self.per_byte * u128::from(bytes)) >> 32) as u64
    }

    /// Counts a piece, and gives the earliest time for the next.
    #[inline]
    pub(crate) fn pace(&mut self, piece: &Granted, now: u64) -> u64 {
        let bytes = piece.bytes + piece.packet_bytes.map_or(0, |_| self.overhead_bytes);
        self.granted_until = self.granted_until.max(u128::from(now) << 32) + self.per_byte * u128::from(bytes);
        ((self.granted_until >> 32) as u64).saturating_sub(LEAD_CYCLES)
    }

    /// Sends a whole packet that is ready `at`, and gives the cycle in which it starts.
    #[inline]
    pub(crate) fn send(&mut self, bytes: u32, at: u64) -> u64 {
        let start = self.free_at.max(u128::from(at) << 32);
        self.free_at = start + self.per_byte * u128::from(bytes + self.overhead_bytes);
        (start >> 32) as u64
    }
}

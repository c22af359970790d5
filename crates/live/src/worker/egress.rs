//! A worker's ways out. Each port has two *outlets*: its own, and one into the host's stack.
//!
//! A frame is built in its outlet's outbox, which is sent after the batch or the turn. Only while the port is behind,
//! or a rate applies, do frames wait in [`EgressLanes`] for the shaper.

use std::sync::Arc;

use fairlane_report::PortCounts;
use fairlane_traffic::Class;

use super::lanes::{EgressLanes, Waiting};
use super::tap::Tap;
use super::tenant::Terms;
use crate::generation::Generation;
use crate::port::{BATCH_FRAMES, Batch, Frame, Link, Port};

const OUTBOX_FRAMES: usize = 2 * BATCH_FRAMES;

/// Where a name in `forward_to` leads.
#[derive(Clone, Copy)]
pub(crate) enum Forward {
    Port(usize),
    /// The host's stack, behind the port that the packet came in at.
    Host,
}

#[inline(always)]
pub(super) fn outlet_of(to: Forward, from_port: usize) -> usize {
    match to {
        Forward::Port(port) => 2 * port,
        Forward::Host => 2 * from_port + 1,
    }
}

#[inline(always)]
pub(super) fn port_of(outlet: usize) -> usize {
    outlet / 2
}

/// Where a frame goes first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Outbox,
    Lane,
    /// The worker has no queue there.
    Nowhere,
}

pub(super) struct Outlet {
    /// The worker receives from all, and sends on the first.
    pub(super) queues: Vec<Box<dyn Port>>,
    pub(super) counts: PortCounts,
    outbox: Batch,
    lanes: Option<Box<EgressLanes>>,
    /// Whether even frames that no rate applies to have to wait their turn.
    is_congested: bool,
    /// When it next has something to send, if it is among the pending.
    due: Option<u64>,
}

pub(super) struct Egress {
    pub(super) outlets: Vec<Outlet>,
    /// The outlets that hold frames.
    pub(super) pending: Vec<usize>,
    /// Tenants that were blocked and are no more; and one for each frame that was lost.
    pub(super) freed: Vec<u16>,
    pub(super) losers: Vec<u16>,
    pub(super) tap: Option<Tap>,
    generation: Arc<Generation>,
    /// For a frame that is not built in an outbox.
    scratch: Batch,
    order: u64,
}

impl Egress {
    pub(super) fn new(generation: &Arc<Generation>, tap: Option<Tap>) -> Self {
        let (outlets, pending, freed, losers) = Default::default();
        let scratch = Batch::new(1, generation.admission.scenario.device.mtu);
        Self { outlets, pending, freed, losers, tap, generation: Arc::clone(generation), scratch, order: 0 }
    }

    /// Goes on in another generation, given each tenant's `next` place. What those that have left had waiting is lost.
    pub(super) fn follow(&mut self, generation: &Arc<Generation>, next: &[Option<u16>], now: u64) {
        self.generation = Arc::clone(generation);
        self.outlets.resize_with(2 * generation.ports.len(), || {
            let (queues, counts, lanes, is_congested, due) = Default::default();
            Outlet { queues, counts, outbox: Batch::new(0, 0), lanes, is_congested, due }
        });
        for (index, outlet) in self.outlets.iter_mut().enumerate() {
            let follow = |tenant: u16| next[usize::from(tenant)];
            outlet.outbox.frames.iter_mut().for_each(|frame| frame.class.tenant = frame.class.tenant.and_then(follow));
            outlet.is_congested |= generation.paces.is_paced(index);
            let Some(before) = outlet.lanes.take() else { continue };
            before.empty(&mut Vec::new(), |waiting, frame| {
                let Some(tenant) = follow(waiting.tenant) else { return outlet.counts.unsent += 1 };
                let lanes = outlet.lanes.get_or_insert_with(|| Box::new(EgressLanes::new(generation, index)));
                let share = generation.admission.plan.tenants[usize::from(tenant)].share;
                lanes.push(&generation.paces, share, (Waiting { tenant, ..waiting }, frame), now);
                (outlet.is_congested, outlet.due) = (true, outlet.due.map(|_| now));
            });
        }
    }

    /// A port's own outlet.
    #[inline(always)]
    pub(super) fn port(&mut self, port: usize) -> &mut Outlet {
        &mut self.outlets[outlet_of(Forward::Port(port), port)]
    }

    /// Gives a port other queues, and gives back those that it had. What was waiting for those is lost.
    pub(super) fn relink(&mut self, port: usize, link: Link) -> Link {
        let [queues, to_host] = [(2 * port, link.queues), (2 * port + 1, link.to_host)].map(|(index, queues)| {
            self.discard(index);
            let (outlet, frames) = (&mut self.outlets[index], if queues.is_empty() { 0 } else { OUTBOX_FRAMES });
            outlet.outbox = Batch::new(frames, self.generation.admission.scenario.device.mtu);
            std::mem::replace(&mut outlet.queues, queues)
        });
        Link { queues, to_host }
    }

    /// Gives up all that an outlet holds.
    pub(super) fn discard(&mut self, index: usize) {
        let (outlet, before) = (&mut self.outlets[index], self.losers.len());
        self.losers.extend(outlet.outbox.frames.iter().filter_map(|frame| frame.class.tenant));
        outlet.outbox.clear();
        if let Some(lanes) = outlet.lanes.take() {
            lanes.empty(&mut self.freed, |waiting, _| self.losers.push(waiting.tenant));
        }
        outlet.counts.unsent += (self.losers.len() - before) as u64;
        outlet.is_congested = self.generation.paces.is_paced(index);
    }

    /// Where a tenant's next frame goes. If there is no room: whether it is blocked until it is among the `freed`,
    /// and not just until the outbox has been sent.
    #[inline(always)]
    pub(super) fn room(&mut self, outlet: usize, terms: &Terms) -> Result<Room, bool> {
        let outlet = &mut self.outlets[outlet];
        if outlet.queues.is_empty() {
            Ok(Room::Nowhere)
        } else if !outlet.is_congested && !terms.is_shaped {
            if outlet.outbox.room() > 0 { Ok(Room::Outbox) } else { Err(false) }
        } else if outlet.lanes.as_mut().is_none_or(|lanes| lanes.admits(terms.share as usize, terms.index)) {
            Ok(Room::Lane)
        } else {
            Err(true)
        }
    }

    /// Likewise for a relay, which takes all that it is given, and to which no rate applies.
    pub(super) fn room_to_host(&self, outlet: usize) -> Result<Room, bool> {
        let outlet = &self.outlets[outlet];
        match outlet.outbox.room() {
            _ if outlet.queues.is_empty() => Ok(Room::Nowhere),
            0 => Err(false),
            _ => Ok(Room::Outbox),
        }
    }

    /// Sends a frame for which a relay has room, and says whether it was short enough.
    pub(super) fn commit_to_host(&mut self, index: usize, frame: &[u8], class: Class) -> bool {
        let outbox = &mut self.outlets[index].outbox;
        let fits = frame.len() <= outbox.space().len();
        if fits {
            outbox.push_copy(frame, frame.len() as u32, class);
            self.make_due(index);
        }
        fits
    }

    #[inline(always)]
    pub(super) fn space(&mut self, outlet: usize, room: Room) -> &mut [u8] {
        if room == Room::Outbox { self.outlets[outlet].outbox.space() } else { self.scratch.space() }
    }

    /// Sends the first `len` bytes of the [`space`](Self::space), which count as `size`.
    #[inline(always)]
    pub(super) fn commit(&mut self, (index, room): (usize, Room), (len, size): (usize, u32), terms: &Terms, now: u64) {
        match room {
            Room::Outbox => {
                self.outlets[index].outbox.push(len, size, Class { tenant: Some(terms.index), ..Class::default() });
            }
            Room::Lane => self.add_to_lane(index, (len, size), terms, now),
            Room::Nowhere => return self.outlets[index].counts.unsent += 1,
        }
        self.make_due(index);
    }

    #[inline(never)]
    fn add_to_lane(&mut self, index: usize, (len, size): (usize, u32), terms: &Terms, now: u64) {
        self.order += 1;
        let lanes =
            self.outlets[index].lanes.get_or_insert_with(|| Box::new(EgressLanes::new(&self.generation, index)));
        let waiting = Waiting { order: self.order, size, tenant: terms.index };
        lanes.push(&self.generation.paces, terms.share as usize, (waiting, &self.scratch.space()[..len]), now);
    }

    #[inline(always)]
    fn make_due(&mut self, index: usize) {
        if self.outlets[index].due.replace(0).is_none() {
            self.pending.push(index);
        }
    }

    /// Hands a frame that is no tenant's to the host's stack, if the port has a way there. It is lost unless it
    /// `may_pass`.
    pub(super) fn pass_to_host(&mut self, port: usize, frame: &[u8], may_pass: bool) {
        let index = outlet_of(Forward::Host, port);
        let outlet = &mut self.outlets[index];
        if may_pass && outlet.outbox.room() > 0 {
            outlet.outbox.push_copy(frame, frame.len() as u32, Class::default());
            self.make_due(index);
        } else if !outlet.queues.is_empty() {
            outlet.counts.unsent += 1;
        }
    }

    /// Sends what a pending outlet has that is due, and gives the frames that its port has taken. They stay at the
    /// front of its outbox until [`settle`](Self::settle).
    #[inline(always)]
    pub(super) fn transmit(&mut self, index: usize, now: u64) -> &[Frame] {
        let (outlet, paces) = (&mut self.outlets[index], &self.generation.paces);
        if outlet.due.is_some_and(|due| due > now) {
            return &[];
        }
        outlet.due =
            outlet.lanes.as_mut().and_then(|lanes| lanes.pump(paces, &mut outlet.outbox, &mut self.freed, now));
        let has_frames = !outlet.outbox.frames.is_empty();
        let taken = if has_frames { outlet.queues[0].transmit(&mut outlet.outbox) } else { 0 };
        if taken < outlet.outbox.frames.len() {
            outlet.due = Some(now);
        }
        outlet.is_congested = outlet.due == Some(now) || paces.is_paced(index);
        &outlet.outbox.frames[..taken]
    }

    /// Counts the frames that were `taken`, and says whether the outlet is still pending.
    #[inline(always)]
    pub(super) fn settle(&mut self, index: usize, taken: usize, now: u64) -> bool {
        let outlet = &mut self.outlets[index];
        for frame in &outlet.outbox.frames[..taken] {
            if frame.has_failed {
                outlet.counts.unsent += 1;
                self.losers.extend(frame.class.tenant);
            } else {
                outlet.counts.sent.add(frame.size);
            }
        }
        if let Some(tap) = self.tap.as_mut().filter(|_| self.generation.ports[port_of(index)].host_of.is_none()) {
            let sent = outlet.outbox.frames[..taken].iter().filter(|it| !it.has_failed && it.class.tenant.is_some());
            sent.for_each(|frame| tap.add(now, outlet.outbox.bytes(frame)));
        }
        outlet.outbox.remove(taken);
        outlet.due.is_some()
    }

    /// When a pending outlet next has something to send.
    pub(super) fn next_due(&self) -> Option<u64> {
        self.pending.iter().filter_map(|&index| self.outlets[index].due).min()
    }

    /// What has passed through each port since this was last asked.
    pub(super) fn take_counts(&mut self) -> Vec<PortCounts> {
        let counts = |[own, host]: &mut [Outlet; 2]| {
            let (mut counts, to_host) = (std::mem::take(&mut own.counts), std::mem::take(&mut host.counts));
            counts.missed += own.queues.iter_mut().map(|queue| queue.missed()).sum::<u64>();
            (counts.to_host, counts.unsent) = (to_host.sent.packets, counts.unsent + to_host.unsent);
            counts
        };
        self.outlets.as_chunks_mut().0.iter_mut().map(counts).collect()
    }
}

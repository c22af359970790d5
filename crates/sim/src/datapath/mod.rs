//! The way of requests through the link to the host, the accelerators and the wire. It has events of its own, in
//! picoseconds, and runs ahead of the cores until it has something to tell them.

mod build;
mod gate;
mod rings;
mod route;
mod station;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use fairlane_nic::costs::{self, Piece};
use fairlane_nic::{Clock, Nic, Promises};
use fairlane_report::{Busy, Span, Track};
use fairlane_scenario::{Scenario, Sharing};
use fairlane_sched::Work;
pub(crate) use gate::{Asker, Gate};
use rings::{Buffer, Feeder, QueuePair};
use route::Route;
use slab::Slab;
use station::{Job, Rule, Station};

use crate::engine::Granted;
use crate::io::{EGRESS, TO_HOST};
use crate::shaping::SLACK_CYCLES;

const LINK_IN: usize = costs::Station::FromHost.index();
const LINK_OUT: usize = costs::Station::ToHost.index();
const WIRE_IN: usize = costs::Station::FromWire.index();
const WIRE_OUT: usize = costs::Station::ToWire.index();
const FIRST_ACCELERATOR: usize = costs::Station::Accelerator(0).index();

/// Unless it is not shared out at all, an accelerator turns to other tenants after this long; and a shaped link or wire
/// after that.
const ACCELERATOR_SLICE_PS: u64 = 20_000_000;
const LINK_SLICE_PS: u64 = 4_000_000;
/// It gives way after this many events, so that progress is seen.
const EVENTS_AT_ONCE: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// An item reaches its next station.
    Arrive(u32),
    /// An item asks for tokens again.
    Retry(u32),
    /// A feeder has a request.
    Due(u32),
}

/// Who sent an item.
#[derive(Clone, Copy)]
pub(crate) enum Owner {
    QueuePair(usize),
    /// A kernel, as this command.
    Request(usize),
    /// An engine; with the command that it is the last piece of, and the cycle in which that would otherwise end.
    Engine(usize, Option<(usize, u64)>),
}

struct Item {
    piece: Piece,
    route: usize,
    /// In its route's window.
    weight: u64,
    owner: Owner,
    /// For how long its tenant has been waiting for it.
    since: u64,
    /// Its place on its route.
    stop: usize,
    is_buffered: bool,
    /// Its requester, and what links its way in a trace.
    traced: (usize, u64),
}

impl Item {
    fn new(piece: Piece, (route, weight): (usize, u64), owner: Owner, since: u64, traced: (usize, u64)) -> Self {
        Self { piece, route, weight, owner, since, stop: 0, is_buffered: false, traced }
    }
}

pub(crate) struct Datapath<'a> {
    scenario: &'a Scenario,
    promises: &'a Promises,
    clock: Clock,
    now: u64,
    end: u64,
    stations: Vec<Station>,
    /// When each station is to be served next.
    dues: Vec<u64>,
    routes: Vec<Route>,
    /// For each stream that a kernel can send on, and for each engine whose pieces go on here.
    kernel_routes: Vec<Option<usize>>,
    crossings: [Option<usize>; 3],
    /// Each accelerator's.
    pub(crate) gates: Vec<Option<Gate>>,
    buffers: Vec<Buffer>,
    feeders: Vec<Feeder<'a>>,
    queue_pairs: Vec<QueuePair<'a>>,
    items: Slab<Item>,
    /// By time, and then in the order of their making.
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    scheduled: u64,
    /// The items of kernels and engines that have passed their last station, and the cycle in which each ends.
    pub(crate) ended: VecDeque<(Owner, u64)>,
    /// What packets have been charged of the incoming wire.
    packets_ps: u64,
    /// Each station's use when the warm-up ended.
    warm_busy_ps: Option<Vec<u64>>,
    /// The cycle of the latest completion on a ring, and how many there have been.
    pub(crate) last_end: u64,
    pub(crate) completed: u64,
}

fn track_of(station: usize) -> Track {
    match station {
        LINK_IN => Track::LinkFromHost,
        LINK_OUT => Track::LinkToHost,
        WIRE_IN => Track::FromWire,
        WIRE_OUT => Track::ToWire,
        _ => Track::Accelerator((station - FIRST_ACCELERATOR) as u32),
    }
}

impl Datapath<'_> {
    /// The first cycle that does not start before `time`.
    #[inline]
    fn cycle_of(&self, time: u64) -> u64 {
        time.checked_sub(1).map_or(0, |before| self.clock.cycle_of(before) + 1)
    }

    #[inline]
    fn schedule(&mut self, at: u64, event: Event) {
        self.scheduled += 1;
        self.events.push(Reverse((at, self.scheduled, event)));
    }

    /// When the next thing happens, and the station that is then served, unless it is an event.
    #[inline]
    fn next(&self) -> (u64, Option<usize>) {
        let event = self.events.peek().map_or(u64::MAX, |event| event.0.0);
        let earlier = |first: (u64, _), (station, &due)| if due < first.0 { (due, Some(station)) } else { first };
        self.dues.iter().enumerate().fold((event, None), earlier)
    }

    /// The cycle in which it has something to do, or `u64::MAX`.
    pub(crate) fn due_cycle(&self) -> u64 {
        match self.next().0 {
            u64::MAX => u64::MAX,
            time => self.cycle_of(time),
        }
    }

    /// Goes on for a while, to `last_cycle` at most, and no further than when something has `ended`. Gives its cycle.
    pub(crate) fn advance(&mut self, last_cycle: u64, nic: &mut Nic) -> u64 {
        for _ in 0..EVENTS_AT_ONCE {
            let (time, station) = self.next();
            if time == u64::MAX || self.cycle_of(time) > last_cycle || !self.ended.is_empty() {
                break;
            } else if self.warm_busy_ps.is_none() && time >= self.scenario.run.warmup.0 {
                self.warm_busy_ps = Some(self.busy_ps(self.scenario.run.warmup.0, nic));
            }
            self.now = time;
            match station.ok_or_else(|| self.events.pop().expect("it is the next").0.2) {
                Ok(station) => self.serve(station, nic),
                Err(Event::Arrive(item)) => self.visit(item as usize, nic),
                Err(Event::Retry(item)) => self.pass_gates(item as usize),
                Err(Event::Due(feeder)) => self.feed(feeder as usize),
            }
        }
        self.cycle_of(self.now)
    }

    /// Queues the item at its station, or lets it by if it has nothing to do there and nothing to wait for.
    fn visit(&mut self, index: usize, nic: &mut Nic) {
        let item = &self.items[index];
        let stop = self.routes[item.route].stops[item.stop];
        let is_idle = item.piece.costs_ps[item.stop] == 0 && stop.station < FIRST_ACCELERATOR;
        if is_idle && self.stations[stop.station].is_empty(stop.lane) {
            self.leave(index, self.now, nic)
        } else {
            self.arrive(index)
        }
    }

    fn arrive(&mut self, index: usize) {
        let Item { piece, route, since, stop: at, .. } = &self.items[index];
        let (stop, cost_ps) = (self.routes[*route].stops[*at], piece.costs_ps[*at]);
        let station = &mut self.stations[stop.station];
        let slice_ps = match (stop.station.checked_sub(FIRST_ACCELERATOR), station.rule) {
            (Some(at), _) if self.scenario.accelerators[at].sharing == Sharing::None => u64::MAX,
            (Some(_), _) => ACCELERATOR_SLICE_PS,
            (None, Rule::Shaped) => LINK_SLICE_PS,
            (None, _) if stop.station <= LINK_OUT => cost_ps.div_ceil(piece.turns[stop.station].into()),
            (None, _) => self.promises.costs.wire_ps(self.scenario.device.mtu.into(), 1).max(1),
        };
        let work = Work { cost_ticks: cost_ps, bytes: piece.bytes, requests: piece.requests };
        station.push(stop.lane, Job { item: index, work, slice_ps, since: (*since).min(self.now) }, self.now);
        self.dues[stop.station] = self.dues[stop.station].min(station.free_at.max(self.now));
    }

    fn serve(&mut self, index: usize, nic: &mut Nic) {
        if index == WIRE_IN {
            self.count_packets(nic);
        }
        let (station, now) = (&mut self.stations[index], self.now);
        if station.free_at > now {
            return self.dues[index] = station.free_at;
        }
        let Some(slice) = station.grant(now) else {
            return self.dues[index] = station.next_release(now).unwrap_or(u64::MAX);
        };
        let is_raw_link = station.rule == Rule::InTurn && index <= LINK_OUT && slice.cost_ps > 0;
        let (time_ps, delay_ps) =
            if is_raw_link { self.transfer(index, slice.item, slice.cost_ps) } else { (slice.cost_ps, 0) };
        let station = &mut self.stations[index];
        station.occupy(now, time_ps);
        self.dues[index] = if station.has_jobs() { station.free_at } else { u64::MAX };
        let (left, item) = (station.free_at.saturating_add(delay_ps), &mut self.items[slice.item]);
        nic.trace(|_| {
            let ((tenant, id), ends) = (item.traced, now.saturating_add(time_ps));
            Span {
                track: track_of(index),
                tenant,
                id,
                start_ns: now / 1000,
                end_ns: ends / 1000,
                bytes: item.piece.bytes,
            }
        });
        if index >= FIRST_ACCELERATOR && std::mem::take(&mut item.is_buffered) {
            let bytes = item.piece.bytes;
            self.fill_buffer(index - FIRST_ACCELERATOR, bytes);
        }
        if slice.is_last {
            self.leave(slice.item, left, nic);
        }
    }

    /// One turn on a link that is not shaped: for how long it holds its direction, and by how much it is late. Read
    /// requests take the other direction, behind the writes that are queued there.
    fn transfer(&mut self, station: usize, item: usize, slice_ps: u64) -> (u64, u64) {
        let (link, Item { piece, stop, .. }) = (&self.promises.costs.link, &self.items[item]);
        let (part, load) = (slice_ps as f64 / piece.costs_ps[*stop] as f64, piece.loads[station]);
        if station == LINK_OUT {
            return (self.stations[LINK_OUT].transfer_ps(link.to_host(load), part, self.now), 0);
        }
        let delay_ps = self.stations[LINK_OUT].queued_ps.min(link.send_queue_ps);
        self.stations[LINK_OUT].occupy(self.now, (part * link.to_host(link.asking(load)).lanes_ps).round() as u64);
        (self.stations[LINK_IN].transfer_ps(link.from_host(load, delay_ps), part, self.now), delay_ps)
    }

    /// Packets do not wait for requests on the incoming wire.
    fn count_packets(&mut self, nic: &Nic) {
        let (bytes, packets) = nic.arrived();
        let all_ps = self.promises.costs.wire_ps(bytes, packets);
        self.stations[WIRE_IN].occupy(0, all_ps - std::mem::replace(&mut self.packets_ps, all_ps));
    }

    /// The item's station has done with it `at` that time.
    fn leave(&mut self, index: usize, at: u64, nic: &mut Nic) {
        let item = &mut self.items[index];
        let (route, owner, is_first) = (&mut self.routes[item.route], item.owner, item.stop == 0);
        let stop = &mut route.stops[item.stop];
        stop.last_left = stop.last_left.max(at.saturating_add(stop.latency_ps));
        let arrives = stop.last_left;
        item.stop += 1;
        if item.stop < route.stops.len() {
            self.schedule(arrives, Event::Arrive(index as u32));
            if let (Owner::QueuePair(queue_pair), true) = (owner, is_first) {
                self.fetch(queue_pair);
            }
            return;
        }
        let completions = item.piece.completions;
        route.window.leave(item.weight);
        self.items.remove(index);
        match owner {
            Owner::QueuePair(queue_pair) => self.complete(queue_pair, completions, arrives, nic),
            _ => self.ended.push_back((owner, self.cycle_of(arrives))),
        }
    }

    fn send(&mut self, item: Item, cycle: u64) -> usize {
        self.routes[item.route].window.enter(item.weight);
        let index = self.items.insert(item);
        self.schedule(self.clock.picoseconds(cycle).max(self.now), Event::Arrive(index as u32));
        index
    }

    /// Who a tenant's kernel is to an accelerator that it can call.
    pub(crate) fn asker(&self, requester: usize, accelerator: usize) -> Asker {
        let found =
            self.promises.streams.binary_search_by_key(&(requester, accelerator), |it| (it.requester, it.target));
        Asker { requester, stream: found.expect("each has a stream") }
    }

    /// Sends a kernel's request of `bytes`, which it `called` for and holds the accelerator for `cycles`. Gives its item.
    pub(crate) fn request(
        &mut self,
        (asker, command, job): (Asker, usize, &fairlane_nic::Job),
        (bytes, cycles): (u32, u32),
        (called, now): (u64, u64),
    ) -> usize {
        let mut piece = Piece { bytes: bytes.max(1), requests: Piece::REQUEST, ..Piece::default() };
        piece.costs_ps[0] = self.clock.picoseconds(cycles.into());
        let route = self.kernel_routes[asker.stream].expect("its tenant has a kernel");
        self.send(
            Item::new(
                piece,
                (route, 0),
                Owner::Request(command),
                self.clock.picoseconds(called),
                (job.tenant(), job.trace_id()),
            ),
            now,
        )
    }

    /// Gives up a kernel's request.
    pub(crate) fn cancel(&mut self, index: usize) {
        let item = &mut self.items[index];
        let stop = self.routes[item.route].stops[0];
        item.piece = Piece::default();
        self.stations[stop.station].cancel(stop.lane, index);
    }

    /// Whether the engine's pieces go on here.
    pub(crate) fn is_crossed_by(&self, engine: usize) -> bool {
        self.crossings.get(engine).is_some_and(Option::is_some)
    }

    /// Whether another of those may.
    pub(crate) fn has_room(&self, engine: usize) -> bool {
        self.crossings[engine].is_none_or(|route| self.routes[route].window.has_room())
    }

    /// Takes a piece that has had the engine's bus.
    pub(crate) fn cross(&mut self, engine: usize, granted: &Granted, job: &fairlane_nic::Job, now: u64) {
        let (costs, mut piece) = (&self.promises.costs, Piece::default());
        if engine == EGRESS {
            piece.costs_ps[0] = costs.wire_ps(granted.bytes.into(), granted.packet_bytes.is_some().into());
        } else {
            let (read, written) = if engine == TO_HOST { (0, granted.bytes) } else { (granted.bytes, 0) };
            piece.loads = [costs.link.read(read), costs.link.write(written)];
            [piece.costs_ps[1], piece.costs_ps[0]] = costs.links_ps(piece.loads);
            piece.turns = costs.turns(piece.loads);
        }
        let (route, weight) = (self.crossings[engine].expect("it crosses"), piece.costs_ps[0].max(piece.costs_ps[1]));
        let owner = Owner::Engine(engine, granted.is_last.then_some((granted.command, granted.arrives)));
        self.send(
            Item::new(
                piece,
                (route, weight),
                owner,
                self.clock.picoseconds(now.saturating_sub(SLACK_CYCLES.into())),
                (job.tenant(), job.trace_id()),
            ),
            now,
        );
    }

    fn busy_ps(&mut self, time: u64, nic: &Nic) -> Vec<u64> {
        if self.scenario.request_sources.iter().any(|source| source.from == fairlane_scenario::Side::Wire) {
            self.count_packets(nic);
        }
        self.stations.iter().map(|station| station.busy_ps(time)).collect()
    }

    /// The use of each station between the warm-up and the cycle `end`.
    pub(crate) fn busy(&mut self, end: u64, nic: &Nic) -> Busy {
        let (start, end) = (self.scenario.run.warmup.0, self.clock.picoseconds(end));
        let before = self.warm_busy_ps.take().unwrap_or_else(|| self.busy_ps(start, nic));
        let after = self.busy_ps(end, nic);
        let part = |station: usize| match end.saturating_sub(start) {
            0 => 0.0,
            all_ps => (after[station].saturating_sub(before[station]) as f64 / all_ps as f64).min(1.0),
        };
        let accelerators = self.scenario.accelerators.iter().zip(FIRST_ACCELERATOR..);
        Busy {
            accelerators: accelerators
                .map(|(accelerator, station)| (accelerator.name.clone(), part(station)))
                .collect(),
            from_host: part(LINK_IN),
            to_host: part(LINK_OUT),
            from_wire: part(WIRE_IN),
            to_wire: part(WIRE_OUT),
        }
    }
}

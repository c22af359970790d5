//! Requests from the host or the wire: from their sources onto queue pairs, and their completions back.

use std::collections::VecDeque;

use fairlane_accel::Outcome;
use fairlane_nic::costs::{Cutter, Piece};
use fairlane_nic::{Nic, Stream};
use fairlane_scenario::Scenario;
use fairlane_scenario::units::Rate;
use fairlane_traffic::{Drawn, RequestFeed};

use super::gate::{Asker, Gate};
use super::{Datapath, Event, Item, Owner};

/// One stream's sources.
pub(super) struct Feeder<'a> {
    stream: &'a Stream,
    asker: Asker,
    max: Option<Rate>,
    feed: RequestFeed,
    /// Its queue pairs that could take a request, and whether it has an event for when one is due.
    idle: VecDeque<usize>,
    is_due: bool,
}

impl<'a> Feeder<'a> {
    pub(super) fn new(
        (scenario, stream): (&Scenario, &'a Stream),
        index: usize,
        feed: RequestFeed,
        idle: VecDeque<usize>,
    ) -> Self {
        let (asker, max) =
            (Asker { requester: stream.requester, stream: index }, stream.allotment(scenario).and_then(|it| it.max));
        Self { stream, asker, max, feed, idle, is_due: true }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It is among its feeder's `idle`.
    Idle,
    /// An item has yet to pass the first station.
    Fetching,
    /// Its window has no room.
    Full,
}

pub(super) struct QueuePair<'a> {
    feeder: usize,
    route: usize,
    cutter: Cutter<'a>,
    state: State,
    /// The requests that have no completion yet.
    under_way: VecDeque<Drawn>,
    /// When the latest batch's first request was wanted.
    since: u64,
}

impl<'a> QueuePair<'a> {
    pub(super) fn new(feeder: usize, route: usize, cutter: Cutter<'a>) -> Self {
        Self { feeder, route, cutter, state: State::Idle, under_way: VecDeque::new(), since: 0 }
    }
}

/// Where an accelerator keeps the input of unshaped requests. It takes one while it has any room, from queue pairs in
/// turn.
pub(super) struct Buffer {
    room_bytes: i64,
    waiting: VecDeque<usize>,
}

impl Buffer {
    pub(super) fn new(bytes: u32) -> Self {
        Self { room_bytes: bytes.into(), waiting: VecDeque::new() }
    }
}

impl Datapath<'_> {
    /// A request of the feeder's is due.
    pub(super) fn feed(&mut self, index: usize) {
        for _ in 0..self.feeders[index].idle.len() {
            let feeder = &mut self.feeders[index];
            if feeder.feed.peek(self.now).is_none_or(|(due, _)| due > self.now) {
                break;
            }
            let queue_pair = feeder.idle.pop_front().expect("they were counted");
            self.fetch(queue_pair);
        }
        self.feeders[index].is_due = false;
        self.await_request(index);
    }

    fn await_request(&mut self, index: usize) {
        let feeder = &mut self.feeders[index];
        if !feeder.is_due
            && !feeder.idle.is_empty()
            && let Some((due, _)) = feeder.feed.peek(self.now)
        {
            feeder.is_due = true;
            self.schedule(due.max(self.now), Event::Due(index as u32));
        }
    }

    /// Starts the queue pair's next item, if it has one and room for it.
    pub(super) fn fetch(&mut self, index: usize) {
        let (now, sources) = (self.now, &self.scenario.request_sources);
        let QueuePair { feeder: feeder_index, route, cutter, state, under_way, since } = &mut self.queue_pairs[index];
        let (feeder, window, known) =
            (&mut self.feeders[*feeder_index], &mut self.routes[*route].window, under_way.len());
        if !window.has_room() {
            return *state = State::Full;
        }
        let piece = cutter.cut(|most_bytes| {
            feeder.feed.take(most_bytes, now).inspect(|&drawn| under_way.push_back(drawn)).map(|drawn| drawn.bytes)
        });
        let Some(piece) = piece else {
            let feeder_index = *feeder_index;
            *state = State::Idle;
            feeder.idle.push_back(index);
            return self.await_request(feeder_index);
        };
        if let Some(&Drawn { source, called, .. }) = under_way.get(known) {
            *since = if sources[source].rate.is_some() { called } else { sources[source].start.0 };
        }
        let is_shaped = feeder.stream.course.is_shaped;
        let weight = if is_shaped { time_ps(&piece, feeder.max) } else { piece.bytes.into() };
        *state = State::Fetching;
        window.enter(weight);
        self.scheduled += 1;
        let traced = (feeder.asker.requester, self.scheduled);
        let item = self.items.insert(Item::new(piece, (*route, weight), Owner::QueuePair(index), *since, traced));
        if is_shaped { self.arrive(item) } else { self.pass_gates(item) }
    }

    /// Lets an unshaped request on to its accelerator's buffer, or makes it wait for tokens.
    pub(super) fn pass_gates(&mut self, item: usize) {
        let Item { piece, owner: Owner::QueuePair(queue_pair), .. } = &self.items[item] else { return };
        let Feeder { stream, asker, .. } = self.feeders[self.queue_pairs[*queue_pair].feeder];
        let (stages, cycle) = (&self.scenario.targets[stream.target].stages, self.cycle_of(self.now));
        let asked = stages.iter().map_while(|&stage| Some(self.gates[stage].as_mut()?.ask(asker, None, cycle)));
        match asked.collect::<Result<Vec<_>, _>>() {
            Err(wait_cycles) => {
                let at = self.clock.picoseconds(cycle.saturating_add(wait_cycles));
                return self.schedule(at, Event::Retry(item as u32));
            }
            Ok(buckets) => {
                for ((&stage, bucket), cost_ps) in
                    stages.iter().zip(buckets).zip(&piece.costs_ps[stream.course.first_stage..])
                {
                    let cycles = Gate::cycles(self.scenario.device.clock.0, *cost_ps as f64 / 1e12);
                    self.gates[stage]
                        .iter_mut()
                        .for_each(|gate| gate.charge((asker, bucket), piece.bytes, cycles, cycle));
                }
            }
        }
        if self.scenario.accelerators[stages[0]].kind.is_dma() {
            return self.schedule(self.now, Event::Arrive(item as u32));
        }
        self.buffers[stages[0]].waiting.push_back(item);
        self.fill_buffer(stages[0], 0);
    }

    /// The accelerator has taken `freed_bytes` out of its buffer.
    pub(super) fn fill_buffer(&mut self, accelerator: usize, freed_bytes: u32) {
        self.buffers[accelerator].room_bytes += i64::from(freed_bytes);
        while self.buffers[accelerator].room_bytes > 0
            && let Some(item) = self.buffers[accelerator].waiting.pop_front()
        {
            self.buffers[accelerator].room_bytes -= i64::from(self.items[item].piece.bytes);
            self.items[item].is_buffered = true;
            self.schedule(self.now, Event::Arrive(item as u32));
        }
    }

    /// An item of the queue pair's has passed its last station, and the host will know of that at `ends`.
    pub(super) fn complete(&mut self, index: usize, completions: u32, ends: u64, nic: &mut Nic) {
        let (ended, QueuePair { feeder, cutter, state, under_way, .. }) =
            (self.cycle_of(ends), &mut self.queue_pairs[index]);
        let (done, stream) = (under_way.drain(..completions as usize), self.feeders[*feeder].stream);
        if completions > 0 && ends <= self.end {
            let (requests, warmup_end) = nic.requests(stream.requester, stream.target);
            for Drawn { bytes, called, .. } in done {
                let outcome = Outcome { result: Ok(()), output_bytes: cutter.output_bytes(bytes), work_bytes: bytes };
                requests.add(bytes, outcome, (self.clock.cycle_of(called), ended), ended >= warmup_end);
            }
            (self.last_end, self.completed) = (self.last_end.max(ended), self.completed + u64::from(completions));
        } else {
            drop(done);
        }
        if *state == State::Full {
            self.fetch(index);
        }
    }
}

/// The least time that a stream needs for a piece: at its slowest station, or at its cap.
#[inline]
fn time_ps(piece: &Piece, max: Option<Rate>) -> u64 {
    let seconds = match max {
        Some(Rate::Bits(rate)) => 8.0 * f64::from(piece.bytes) / rate,
        Some(Rate::Packets(rate)) => f64::from(piece.requests) / f64::from(Piece::REQUEST) / rate,
        None => 0.0,
    };
    piece.costs_ps.into_iter().fold((seconds.min(1.0) * 1e12) as u64, u64::max)
}

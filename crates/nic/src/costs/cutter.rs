//! Turns requests into the pieces that stations serve.

use fairlane_scenario::{MAX_STAGES, Side};

use super::link::LINE_BYTES;
use super::sizing::Sizing;
use super::{Costs, Course, Load, MAX_HOPS, Station};

/// A larger request is shaped in pieces of this size.
const PIECE_BYTES: u32 = 16 << 10;
/// A batch grows no further once it takes this long on accelerators that gain nothing by it.
const BATCH_PS: f64 = 2e6;

/// A batch of requests, one request, or a part of one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Piece {
    /// Of input.
    pub bytes: u32,
    /// Counted in [`Piece::REQUEST`]s, of which a part has its fraction.
    pub requests: u32,
    /// The requests whose completions it brings: the oldest that are under way.
    pub completions: u32,
    /// For how long it holds each station of its course.
    pub costs_ps: [u64; MAX_HOPS],
    /// What it reads from the host and writes to it.
    pub loads: [Load; 2],
    /// The turns that its queue pair needs for each of those, where the link is not shaped.
    pub turns: [u32; 2],
}

impl Piece {
    /// One request.
    pub const REQUEST: u32 = 1 << 16;
}

/// What requests take, but for their descriptors and completions.
#[derive(Clone, Copy, Default)]
struct Usage {
    bytes: u32,
    output_bytes: u32,
    /// For each stage: the time with each request on its own, and their size when joined.
    stages: [(f64, u32); MAX_STAGES],
    unjoined_ps: f64,
    loads: [Load; 2],
    wires_ps: [u64; 2],
}

/// Cuts one queue of requests.
pub struct Cutter<'a> {
    costs: &'a Costs,
    course: &'a Course,
    piece_bytes: u32,
    /// Shaped: the request that it is in the middle of, and how far it has got.
    begun: (u32, u32),
    /// Unshaped: the requests whose descriptors came together, and how many of those have gone.
    fetched: (Vec<u32>, usize),
    /// Of the last whole request, since the next is mostly as large.
    last: Usage,
}

impl<'a> Cutter<'a> {
    /// For requests that take this course.
    pub fn new(costs: &'a Costs, course: &'a Course) -> Self {
        Self {
            costs,
            course,
            piece_bytes: PIECE_BYTES,
            begun: (0, 0),
            fetched: (Vec::new(), 0),
            last: Usage::default(),
        }
    }

    /// One that leaves large requests whole, which cost what their pieces would together.
    pub(crate) fn without_parts(costs: &'a Costs, course: &'a Course) -> Self {
        Self { piece_bytes: u32::MAX, ..Self::new(costs, course) }
    }

    /// The next piece. `take` gives the size of the next request, if there is one of no more than so many bytes.
    pub fn cut(&mut self, take: impl FnMut(u32) -> Option<u32>) -> Option<Piece> {
        if self.course.is_shaped { self.shape(take) } else { self.pass_on(take) }
    }

    /// What a request of `bytes` yields.
    #[inline]
    pub fn output_bytes(&self, bytes: u32) -> u32 {
        if bytes == self.last.bytes {
            return self.last.output_bytes;
        }
        self.course.stages.iter().fold(bytes, |bytes, &stage| self.costs.accelerators[stage].output_bytes(bytes, true))
    }

    fn shape(&mut self, mut take: impl FnMut(u32) -> Option<u32>) -> Option<Piece> {
        if self.begun.1 == self.begun.0 {
            let first = take(u32::MAX)?;
            if first <= self.piece_bytes {
                return Some(self.batch(first, take));
            }
            self.begun = (first, 0);
        }
        let (size, start) = self.begun;
        let end = size.min(start + self.piece_bytes);
        self.begun.1 = end;
        let [before, after] =
            [start, end].map(|at| (u64::from(at) * u64::from(Piece::REQUEST) / u64::from(size)) as u32);
        Some(self.piece(&self.usage(size, start, end), after - before, (start == 0).into(), (end == size).into()))
    }

    fn batch(&mut self, first: u32, mut take: impl FnMut(u32) -> Option<u32>) -> Piece {
        let (mut all, mut count, course) = (*self.whole(first), 1, self.course);
        while count < course.batch.0
            && all.unjoined_ps < BATCH_PS
            && let Some(bytes) = take(course.batch.1.saturating_sub(all.bytes))
        {
            let more = self.whole(bytes);
            (count, all.bytes, all.unjoined_ps) = (count + 1, all.bytes + bytes, all.unjoined_ps + more.unjoined_ps);
            for (stage, more) in all.stages.iter_mut().zip(&more.stages[..course.stages.len()]) {
                *stage = (stage.0 + more.0, stage.1.saturating_add(more.1));
            }
            for way in 0..2 {
                all.loads[way] += more.loads[way];
                all.wires_ps[way] += more.wires_ps[way];
            }
        }
        for (&stage, (time_ps, joined_bytes)) in course.stages.iter().zip(&mut all.stages) {
            let accelerator = &self.costs.accelerators[stage];
            if accelerator.can_join && count > 1 {
                *time_ps = time_ps.min(accelerator.shaped_ps(*joined_bytes));
            }
        }
        self.piece(&all, count * Piece::REQUEST, count, count)
    }

    /// Each request is a piece. The first of a batch fetches all their descriptors, and the last completes them all.
    fn pass_on(&mut self, mut take: impl FnMut(u32) -> Option<u32>) -> Option<Piece> {
        let ((sizes, gone), (most_requests, most_bytes)) = (&mut self.fetched, self.course.batch);
        if *gone == sizes.len() {
            let mut bytes = take(u32::MAX)?;
            *gone = 0;
            sizes.splice(.., [bytes]);
            while sizes.len() < most_requests as usize
                && let Some(more) = take(most_bytes.saturating_sub(bytes))
            {
                bytes += more;
                sizes.push(more);
            }
        }
        let (bytes, count) = (sizes[*gone], sizes.len());
        *gone += 1;
        let [descriptors, completions] = [1, count].map(|place| if *gone == place { count as u32 } else { 0 });
        self.whole(bytes);
        Some(self.piece(&self.last, Piece::REQUEST, descriptors, completions))
    }

    #[inline]
    fn whole(&mut self, bytes: u32) -> &Usage {
        if self.last.bytes != bytes {
            self.last = self.usage(bytes, 0, bytes);
        }
        &self.last
    }

    /// Of the bytes from `start` to `end` of a request of `size`.
    fn usage(&self, mut size: u32, mut start: u32, mut end: u32) -> Usage {
        let (Self { costs, course, .. }, is_last) = (self, end == size);
        let mut usage = Usage { bytes: end - start, ..Usage::default() };
        let on_wire = |start: u32, end: u32| {
            costs.wire_ps((end - start).into(), (end.div_ceil(costs.mtu) - start.div_ceil(costs.mtu)).into())
        };
        match course.from {
            Some(Side::Host) => usage.loads[0] = costs.link.read(end - start),
            Some(Side::Wire) => usage.wires_ps[0] = on_wire(start, end),
            None => {}
        }
        for (&stage, used) in course.stages.iter().zip(&mut usage.stages) {
            let accelerator = &costs.accelerators[stage];
            let all_ps = if course.is_shaped { accelerator.shaped_ps(size) } else { accelerator.plain_ps(size) };
            *used = (all_ps * f64::from(end - start) / f64::from(size), Sizing::joined_bytes(size));
            usage.unjoined_ps += if accelerator.can_join { 0.0 } else { used.0 };
            (start, end) = (accelerator.output_bytes(start, false), accelerator.output_bytes(end, is_last));
            size = accelerator.output_bytes(size, true);
        }
        usage.output_bytes = size;
        if course.to == Side::Wire {
            usage.wires_ps[1] = on_wire(start, end);
        } else {
            // Only full packets leave before the request's end.
            let packed = |at: u32| at - at % costs.link.max_payload;
            let padded = if course.is_shaped { end.next_multiple_of(LINE_BYTES) } else { end };
            usage.loads[1] = costs.link.write(if is_last { padded } else { packed(end) } - packed(start));
        }
        usage
    }

    fn piece(&self, usage: &Usage, requests: u32, descriptors: u32, completions: u32) -> Piece {
        let (Costs { link, rings, .. }, mut loads) = (self.costs, usage.loads);
        let turns = self.costs.turns(loads);
        if descriptors > 0 {
            loads[0] += link.doorbell();
            loads[0] += link.read(descriptors * rings.descriptor);
        }
        loads[1] += link.write((completions * rings.completion).next_multiple_of(LINE_BYTES));
        let (links_ps, mut stages) = (self.costs.links_ps(loads), usage.stages.iter());
        let mut piece = Piece { bytes: usage.bytes, requests, completions, loads, turns, ..Piece::default() };
        for (hop, cost_ps) in self.course.hops.iter().zip(&mut piece.costs_ps) {
            *cost_ps = match hop.station {
                Station::FromHost => links_ps[0],
                Station::ToHost => links_ps[1],
                Station::FromWire => usage.wires_ps[0],
                Station::ToWire => usage.wires_ps[1],
                Station::Accelerator(_) => stages.next().map_or(0, |stage| stage.0.round() as u64),
            };
        }
        piece
    }
}

impl Costs {
    /// For how long these reads and writes hold each direction. The shaper leaves room for read requests on the way to
    /// the host; without it, they take that as they come.
    pub fn links_ps(&self, [reads, mut writes]: [Load; 2]) -> [u64; 2] {
        if self.is_link_shaped {
            writes += self.link.asking(reads);
        }
        [self.link.from_host(reads, 0), self.link.to_host(writes)].map(|hold| hold.longest_ps().round() as u64)
    }

    /// The turns that a queue pair needs for these reads and writes.
    pub fn turns(&self, [reads, writes]: [Load; 2]) -> [u32; 2] {
        [(reads, self.link.max_read_request), (writes, self.link.max_payload)]
            .map(|(load, packet_bytes)| load.packets.div_ceil((self.rings.turn / packet_bytes).max(1)).max(1))
    }
}

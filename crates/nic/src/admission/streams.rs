//! Who can send requests where, and what each bit or request of theirs takes on its way.

use std::collections::BTreeMap;

use fairlane_scenario::units::Rate;
use fairlane_scenario::{
    AcceleratorKind, Allotment, Error, Generated, Result, Scenario, Sharing, Side, Size, SourceKind,
};
use fairlane_traffic::RequestFeed;

use crate::costs::{Costs, Course, Cutter, MAX_HOPS, Piece, Station};

/// A mix of sizes is judged by this many requests, and taken to cost this much more than their mean: over a short time
/// it may.
const SAMPLES: usize = 4096;
const MIX_MARGIN: f64 = 1.06;

/// One tenant's requests to one target.
#[derive(Debug)]
pub struct Stream {
    /// Whose they are.
    pub requester: usize,
    /// What they ask.
    pub target: usize,
    /// Its places among the scenario's `request_sources`.
    pub sources: Vec<usize>,
    /// Where input and output are, unless all come from a kernel.
    pub sides: Option<(Side, Side)>,
    /// Its way.
    pub course: Course,
    /// Its floor, if that has an effect.
    pub min: Option<Rate>,
    /// The mean size that it is admitted for.
    pub size: u32,
    /// For each hop, the seconds that one request takes there if `min` is in requests, or else one bit.
    pub(super) seconds: Vec<f64>,
    /// For each hop, the part of its time that is set aside for `min`, out of [`Tempo::WHOLE`](fairlane_sched::Tempo).
    pub shares: Vec<u32>,
}

impl Stream {
    /// Its terms, if the tenant lists the target.
    pub fn allotment<'a>(&self, scenario: &'a Scenario) -> Option<&'a Allotment> {
        scenario.requesters[self.requester].allotment(self.target)
    }

    /// Each of its stations, with the part of that one's time which `min` takes.
    pub fn needs(&self) -> impl Iterator<Item = (Station, f64)> {
        let amount = self.min.map_or(0.0, |(Rate::Bits(amount) | Rate::Packets(amount))| amount);
        self.course.hops.iter().zip(&self.seconds).map(move |(hop, seconds)| (hop.station, amount * seconds))
    }
}

/// In the order of requesters, and then of targets.
pub(super) fn list(scenario: &Scenario, costs: &Costs) -> Result<Vec<Stream>> {
    let mut pairs = BTreeMap::<_, Vec<usize>>::new();
    for (index, source) in scenario.request_sources.iter().enumerate() {
        pairs.entry((source.requester, source.target)).or_default().push(index);
    }
    let mut kinds = Vec::from_iter(scenario.accelerators.iter().map(|it| it.kind).filter(|kind| !kind.is_dma()));
    kinds.sort_by_key(|&kind: &AcceleratorKind| kind as u8);
    kinds.dedup();
    for (index, requester) in scenario.requesters.iter().enumerate() {
        let called = kinds.iter().filter(|_| index < scenario.tenants.len());
        let called = called.filter_map(|&kind| scenario.accelerator_for(index, kind));
        for target in requester.allotments.iter().map(|allotment| allotment.target).chain(called) {
            pairs.entry((index, target)).or_default();
        }
    }
    // A kernel's request is taken to be as large as the smallest packet of one size that is generated for it.
    let mut packet_sizes = vec![None::<u32>; scenario.requesters.len()];
    for source in &scenario.sources {
        if let SourceKind::Generated(Generated { tenant, size: Size::Fixed(size), .. }) = source.kind {
            packet_sizes[tenant] = Some(packet_sizes[tenant].map_or(size, |least| least.min(size)));
        }
    }
    pairs.into_iter().map(|(pair, sources)| stream((scenario, costs), pair, sources, packet_sizes[pair.0])).collect()
}

fn stream(
    (scenario, costs): (&Scenario, &Costs),
    (requester, target): (usize, usize),
    sources: Vec<usize>,
    packet_size: Option<u32>,
) -> Result<Stream> {
    let allotment = scenario.requesters[requester].allotment(target);
    let is_for_kernel =
        requester < scenario.tenants.len() && scenario.accelerators.get(target).is_some_and(|it| !it.kind.is_dma());
    let stated = sources.first().map(|&first| &scenario.request_sources[first]).map(|it| (it.from, it.to));
    let sides = stated.or((!is_for_kernel).then_some((Side::Host, Side::Host)));
    let course = Course::new((scenario, costs), (requester, target), sides);
    let (min, max) = allotment.map_or((None, None), |allotment| (allotment.min, allotment.max));
    let curve = &scenario.accelerators[scenario.targets[target].stages[0]].curve;
    let unstated = Size::Fixed(packet_size.filter(|_| is_for_kernel).unwrap_or(curve.largest()));
    let declared = allotment.and_then(|it| it.size).map(Size::Fixed).or(sources.is_empty().then_some(unstated));
    let mixes = declared.as_ref().map_or_else(|| mixes(scenario, &sources), |size| vec![vec![size]]);
    let (mut seconds, mut size, sharing) = (vec![0.0; course.hops.len()], u32::MAX, scenario.sharing(target));
    for mix in mixes {
        let (costs_ps, bytes, requests) = measure(costs, &course, &mix);
        let (count, mean) = (if let Some(Rate::Packets(_)) = min { requests } else { 8.0 * bytes }, bytes / requests);
        size = size.min(mean.round() as u32);
        for (most, cost_ps) in seconds.iter_mut().zip(costs_ps) {
            *most = f64::max(*most, cost_ps / 1e12 / count);
        }
        if let Some(allotment) = allotment
            && min
                .zip(max)
                .is_some_and(|(min, max)| min.bits_per_second(mean as u32) > max.bits_per_second(mean as u32))
        {
            let error = Error::new("`min` is above `max`");
            let error = error.at(&allotment.place, format!("for requests of {mean:.0} bytes"));
            return Err(error.remedy("lower one, or raise the other"));
        }
    }
    let min = min.filter(|_| sharing != Sharing::None && scenario.nodes.is_empty());
    Ok(Stream { requester, target, sources, sides, course, min, size, seconds, shares: Vec::new() })
}

/// The sizes that a promise must hold for. Sources that always have a request, and for the same time, take turns; of any
/// others each may be on its own.
fn mixes<'a>(scenario: &'a Scenario, sources: &[usize]) -> Vec<Vec<&'a Size>> {
    let sources = Vec::from_iter(sources.iter().map(|&source| &scenario.request_sources[source]));
    let first = sources[0];
    let sizes = sources.iter().map(|source| &source.size);
    if sources.iter().all(|it| (it.rate, it.requests, it.start, it.stop) == (None, None, first.start, first.stop)) {
        vec![sizes.collect()]
    } else {
        sizes.map(|size| vec![size]).collect()
    }
}

/// The picoseconds that a backlog of these sizes, in turn, takes at each hop; with its bytes and its requests.
fn measure(costs: &Costs, course: &Course, mix: &[&Size]) -> ([f64; MAX_HOPS], f64, f64) {
    let is_even = matches!(mix, [Size::Fixed(_)]);
    let mut samples = Vec::from_iter(mix.iter().map(|size| RequestFeed::sample(size)));
    let mut sizes = (0..mix.len()).cycle().filter_map(|at| samples[at].next()).peekable();
    let (mut cutter, mut costs_ps, mut bytes, mut requests) =
        (Cutter::without_parts(costs, course), [0.0; MAX_HOPS], 0.0, 0.0);
    while requests < if is_even { 1.0 } else { SAMPLES.next_multiple_of(mix.len()) as f64 } {
        let piece = cutter.cut(|most| sizes.next_if(|&bytes| bytes <= most)).expect("the sizes have no end");
        let margin = if is_even { 1.0 } else { MIX_MARGIN };
        costs_ps.iter_mut().zip(piece.costs_ps).for_each(|(sum, cost_ps)| *sum += margin * cost_ps as f64);
        (bytes, requests) = (bytes + f64::from(piece.bytes), requests + f64::from(piece.requests / Piece::REQUEST));
    }
    (costs_ps, bytes, requests)
}

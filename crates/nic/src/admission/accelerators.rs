//! Whether all minimums at accelerators can be kept, and what is set aside for each.

use fairlane_scenario::units::Rate;
use fairlane_scenario::{Error, Result, Scenario, Sharing};
use fairlane_sched::{MAX_QUEUES, Tempo};

use super::Share;
use super::streams::{self, Stream};
use crate::costs::{Costs, Station};

/// A minimum may take this much more time than its declared sizes would, out of all but that part of what minimums leave.
const HEADROOM: f64 = 1.25;
const KEPT_FROM_STRAYS: f64 = 0.1;
/// Minimums that add up to exactly all fit, however their sum was rounded.
const ROUNDING: f64 = 1e-5;

/// What has been promised of the device's accelerators and of the ways to them. A node has none of these.
#[derive(Debug)]
pub struct Promises {
    /// What requests take.
    pub costs: Costs,
    /// In the order of requesters, and then of targets.
    pub streams: Vec<Stream>,
    /// For each [`Station`], the part of its time that minimums take.
    pub taken: Vec<f64>,
    /// The part of the incoming wire that packets take, and of the outgoing one that they were promised.
    packets: [f64; 2],
}

impl Promises {
    pub(super) fn new(scenario: &Scenario, shares: &[Share]) -> Result<Self> {
        let costs = Costs::new(scenario);
        let mut streams = streams::list(scenario, &costs)?;
        streams.retain(|_| scenario.nodes.is_empty());
        check_queue_pairs(scenario, &streams)?;
        check_lanes(scenario, &streams)?;
        let mut taken = Vec::from_iter(Station::all(scenario.accelerators.len()).map(|_| 0.0));
        streams.iter().flat_map(Stream::needs).for_each(|(station, need)| taken[station.index()] += need);
        let is_inline = streams.iter().flat_map(Stream::needs).any(|(station, _)| station == Station::FromWire);
        let arriving = if is_inline { fairlane_traffic::wire_load(scenario) } else { 0.0 };
        let sent =
            shares.iter().filter_map(|share| share.egress.min).sum::<f64>() / scenario.device.link_bits_per_second;
        let packets = [arriving, sent].map(|part| part.min(1.0));
        let mut promises = Self { costs, streams, taken, packets };
        let fullest = Station::all(scenario.accelerators.len())
            .max_by(|&one, &other| promises.fullness(one).total_cmp(&promises.fullness(other)));
        if let Some(bottleneck) = fullest.filter(|&station| promises.fullness(station) > 1.0 + ROUNDING) {
            return Err(promises.refusal(scenario, bottleneck));
        }
        for index in 0..promises.streams.len() {
            let room = |fullness: f64| (1.0 - KEPT_FROM_STRAYS * (1.0 - fullness).max(0.0)) / fullness;
            let share =
                |(station, need)| need * HEADROOM.min(room(promises.fullness(station))) * f64::from(Tempo::WHOLE);
            promises.streams[index].shares =
                promises.streams[index].needs().map(|it| (share(it) as u32).max(1)).collect();
        }
        Ok(promises)
    }

    /// The part of the station's time that requests can have.
    pub fn capacity(&self, station: Station) -> f64 {
        match station {
            Station::FromWire => 1.0 - self.packets[0],
            Station::ToWire => 1.0 - self.packets[1],
            _ => 1.0,
        }
    }

    /// The part of that which minimums take.
    fn fullness(&self, station: Station) -> f64 {
        let taken = self.taken[station.index()];
        if taken > 0.0 { taken / self.capacity(station) } else { 0.0 }
    }

    /// The largest `min` that the others leave room for, to four digits, and the station that allows no more.
    pub fn most(&self, stream: &Stream) -> (Rate, Station) {
        let limits = stream.needs().zip(&stream.seconds).filter(|(_, seconds)| **seconds > 0.0);
        let limits = limits.map(|((station, need), seconds)| {
            ((self.capacity(station) - self.taken[station.index()] + need).max(0.0) / seconds, station)
        });
        let first = (0.0, stream.course.hops[stream.course.first_stage].station);
        let (amount, station) = limits.min_by(|one, other| one.0.total_cmp(&other.0)).unwrap_or(first);
        let step = 10f64.powi((amount.max(1.0).log10() as i32 - 3).max(0));
        let amount = (amount * (1.0 + ROUNDING / 2.0) / step).floor() * step;
        (if let Some(Rate::Packets(_)) = stream.min { Rate::Packets(amount) } else { Rate::Bits(amount) }, station)
    }

    fn refusal(&self, scenario: &Scenario, bottleneck: Station) -> Error {
        let percent = |part: f64| format!("{:.1}%", 100.0 * part);
        let need = |stream: &Stream| stream.needs().find(|it| it.0 == bottleneck).map_or(0.0, |it| it.1);
        let largest = self.streams.iter().max_by(|one, other| need(one).total_cmp(&need(other)));
        let largest = largest.expect("some minimum takes its time");
        let allotment = largest.allotment(scenario).expect("it has a minimum");
        let (taken, capacity) = (self.taken[bottleneck.index()], self.capacity(bottleneck));
        let has = if capacity < 1.0 { format!("packets leave {}", percent(capacity)) } else { "it has 100%".into() };
        let name = scenario.requesters[largest.requester].name.escape_debug();
        let (own, left) = (percent(need(largest)), percent((capacity - taken + need(largest)).max(0.0)));
        let one = match self.most(largest).0 {
            Rate::Bits(0.0) | Rate::Packets(0.0) => String::new(),
            most => format!("{} to \"{name}\" beside the others, or ", most.of_requests()),
        };
        let all = (1000.0 * (1.0 + ROUNDING / 2.0) * capacity / taken).floor() / 10.0;
        Error::new(format!("minimums take {} of the time of {}, but {has}", percent(taken), bottleneck.name(scenario)))
            .at(
                &allotment.place,
                format!("\"{name}\" needs {own} for requests of {} bytes; the others leave {left}", largest.size),
            )
            .remedy(format!("lower a `min`: the most that could be promised is {one}{all:.1}% of each `min`"))
    }

    /// The part of the accelerator's time, from 0 to 1, that each requester has under `tokens`, or when all are busy:
    /// what its minimums take, or else its weight's part of what the others' leave.
    pub fn parts(&self, scenario: &Scenario, accelerator: usize) -> Vec<f64> {
        let (station, count) = (Station::Accelerator(accelerator), scenario.requesters.len());
        let (mut parts, mut weights) = (vec![0.0; count], vec![0.0; count]);
        for stream in &self.streams {
            if let Some((_, need)) = stream.needs().find(|it| it.0 == station) {
                parts[stream.requester] += need / self.fullness(station).max(1.0);
                weights[stream.requester] = f64::from(scenario.requesters[stream.requester].weight);
            }
        }
        if scenario.accelerators[accelerator].sharing == Sharing::Tokens {
            weights.iter_mut().zip(&parts).filter(|(_, part)| **part > 0.0).for_each(|(weight, _)| *weight = 0.0);
        }
        let each = (1.0 - self.taken[station.index()]).max(0.0) / weights.iter().sum::<f64>().max(1.0);
        parts.iter().zip(weights).map(|(part, weight)| part + weight * each).collect()
    }
}

fn check_queue_pairs(scenario: &Scenario, streams: &[Stream]) -> Result<()> {
    let mut count = 0;
    for allotment in streams.iter().filter(|it| !it.sources.is_empty()).filter_map(|it| it.allotment(scenario)) {
        count += allotment.queue_pairs as usize;
        if count > MAX_QUEUES {
            let error = Error::new(format!("the device has {MAX_QUEUES} queue pairs, and tenants ask for more"));
            return Err(error.at(&allotment.place, "").remedy("lower some `queue_pairs`"));
        }
    }
    Ok(())
}

fn check_lanes(scenario: &Scenario, streams: &[Stream]) -> Result<()> {
    /// Kernels' host DMA has two more.
    const MOST: usize = MAX_QUEUES - 2;
    let mut counts = Vec::from_iter(Station::all(scenario.accelerators.len()).map(|station| (0, station)));
    streams.iter().flat_map(Stream::needs).for_each(|(station, _)| counts[station.index()].0 += 1);
    counts.into_iter().find(|it| it.0 > MOST).map_or(Ok(()), |(count, station)| {
        let error = format!("tenants have {count} ways through {}, which serves {MOST}", station.name(scenario));
        Err(Error::new(error).remedy("list fewer in their `accelerators`"))
    })
}

//! Lays out the stations, and a lane at each for everything that passes it.

use std::collections::VecDeque;

use fairlane_nic::costs::{self, Cutter, Hop, Piece};
use fairlane_nic::{Clock, Plan, Stream};
use fairlane_scenario::units::Rate;
use fairlane_scenario::{Scenario, Sharing, Side};
use fairlane_sched::{Cap, Floor, Tempo, Terms};
use fairlane_traffic::RequestFeed;

use super::gate::Gate;
use super::rings::{Buffer, Feeder, QueuePair};
use super::route::{Route, Stop, Window};
use super::station::{Rule, Station};
use super::{ACCELERATOR_SLICE_PS, Datapath, Event};
use crate::io::{EGRESS, FROM_HOST, TO_HOST};

const SECOND_PS: u64 = 1_000_000_000_000;
/// An engine runs this far ahead of the link: enough to keep that busy, and too little for a queue to form behind its
/// arbiter's back.
const ENGINE_LEAD_PS: u64 = 1_000_000;

pub(super) fn tempo(rate: Rate) -> Tempo {
    match rate {
        Rate::Bits(rate) => Tempo::bytes(rate.round() as u64, 8 * SECOND_PS),
        Rate::Packets(rate) => Tempo::requests((rate * f64::from(Piece::REQUEST)).round() as u64, SECOND_PS),
    }
}

/// The stations' rules and lanes, while those are being added.
struct Layout {
    stations: Vec<(Rule, Vec<Terms>)>,
    routes: Vec<Route>,
}

impl Layout {
    fn stop(&mut self, Hop { station, latency_ps }: Hop, terms: Terms) -> Stop {
        let lanes = &mut self.stations[station.index()].1;
        lanes.push(terms);
        Stop { station: station.index(), lane: lanes.len() - 1, latency_ps, last_left: 0 }
    }

    fn route(&mut self, stops: Vec<Stop>, window: Window) -> usize {
        self.routes.push(Route { stops, window });
        self.routes.len() - 1
    }

    /// A lane at each of the stream's stations. Its cap is at its first accelerator, where its kernel's requests join it.
    fn stops(&mut self, scenario: &Scenario, stream: &Stream) -> Vec<Stop> {
        let cap = stream.allotment(scenario).and_then(|allotment| {
            Some(Cap { tempo: tempo(allotment.max?), burst_ticks: (allotment.burst_seconds() * 1e12).min(1e18) as u64 })
        });
        let is_shaped = scenario.sharing(stream.target) == Sharing::Shaped;
        let hops = stream.course.hops.iter().zip(&stream.shares).enumerate();
        Vec::from_iter(hops.map(|(at, (&hop, &share))| {
            let floor = stream.min.filter(|_| is_shaped).map(|min| Floor {
                tempo: tempo(min),
                share,
                period_ticks: (1e12 * min.period_seconds()) as u64,
            });
            let weight = scenario.requesters[stream.requester].weight;
            self.stop(hop, Terms { weight, floor, cap: cap.filter(|_| at == stream.course.first_stage) })
        }))
    }

    /// A route for each of the stream's queue pairs. The shaper pulls from them all as from one.
    fn queue_pairs(&mut self, scenario: &Scenario, stream: &Stream, stops: &[Stop]) -> Vec<usize> {
        if stream.course.is_shaped {
            // Enough to keep the slowest station busy while others' slices hold up the rest.
            let slices_ps = ACCELERATOR_SLICE_PS * scenario.targets[stream.target].stages.len() as u64;
            let time_ps = slices_ps + stops.iter().map(|stop| stop.latency_ps).sum::<u64>();
            return vec![self.route(stops.into(), Window::new(2 * stops.len()..=usize::MAX, time_ps))];
        }
        let (rings, count) = (scenario.device.rings, stream.allotment(scenario).map_or(1, |it| it.queue_pairs));
        Vec::from_iter((0..count).map(|_| {
            let own = stops.iter().zip(&stream.course.hops).map(|(&stop, &hop)| match self.stations[stop.station].0 {
                Rule::InTurn => self.stop(hop, Terms { weight: 1, floor: None, cap: None }),
                _ => stop,
            });
            let own = own.collect();
            self.route(own, Window::new(2..=rings.entries as usize, rings.buffer.into()))
        }))
    }

    /// Routes for kernels' sends and host DMA, by engine, where those share a station with requests or have a link.
    fn crossings(&mut self, scenario: &Scenario, plan: &Plan) -> [Option<usize>; 3] {
        let (link, sources) = (&plan.promises.costs.link, &scenario.request_sources);
        let has_link = scenario.device.pcie.is_some() || !sources.is_empty();
        let hop = |station, latency_ps| Hop { station, latency_ps };
        let mut routes = [None; 3];
        for (engine, is_shared, hops) in [
            (EGRESS, sources.iter().any(|it| it.to == Side::Wire), &[hop(costs::Station::ToWire, 0)][..]),
            (TO_HOST, has_link, &[hop(costs::Station::ToHost, link.write_latency_ps)]),
            (
                FROM_HOST,
                has_link,
                &[hop(costs::Station::ToHost, 0), hop(costs::Station::FromHost, link.read_latency_ps)],
            ),
        ] {
            let weights =
                plan.shares.iter().map(|it| if engine == EGRESS { it.weights.egress } else { it.weights.dma });
            if let Some(weight) = weights.max().filter(|_| is_shared) {
                let share = ((1.0 - plan.promises.capacity(hops[0].station)) * f64::from(Tempo::WHOLE)) as u32;
                let floor = (share > 0).then(|| Floor { tempo: Tempo::share(share), share, period_ticks: 0 });
                let stops = hops.iter().map(|&hop| self.stop(hop, Terms { weight, floor, cap: None })).collect();
                routes[engine] = Some(self.route(stops, Window::new(2..=usize::MAX, ENGINE_LEAD_PS)));
            }
        }
        routes
    }
}

impl<'a> Datapath<'a> {
    /// `None` if the device has neither an accelerator nor a link.
    pub(crate) fn new(scenario: &'a Scenario, plan: &'a Plan, clock: Clock) -> Option<Box<Self>> {
        if scenario.accelerators.is_empty() && scenario.device.pcie.is_none() {
            return None;
        }
        let (promises, accelerators) = (&plan.promises, &scenario.accelerators);
        let rules = costs::Station::all(accelerators.len()).map(|station| match station {
            costs::Station::Accelerator(at) if accelerators[at].sharing == Sharing::Shaped => Rule::Shaped,
            costs::Station::Accelerator(_) => Rule::FirstCome,
            costs::Station::ToWire if promises.capacity(station) < 1.0 => Rule::Shaped,
            _ if promises.costs.is_link_shaped => Rule::Shaped,
            _ => Rule::InTurn,
        });
        let mut layout = Layout { stations: rules.map(|rule| (rule, Vec::new())).collect(), routes: Vec::new() };
        let (mut feeders, mut queue_pairs, mut kernel_routes) = (Vec::new(), Vec::new(), Vec::new());
        for (index, stream) in promises.streams.iter().enumerate() {
            let has_kernel = stream.requester < scenario.tenants.len() && stream.target < accelerators.len();
            let stops =
                if has_kernel || !stream.sources.is_empty() { layout.stops(scenario, stream) } else { Vec::new() };
            kernel_routes
                .push(has_kernel.then(|| layout.route(vec![stops[stream.course.first_stage]], Window::default())));
            if !stream.sources.is_empty() {
                let first = queue_pairs.len();
                queue_pairs.extend(
                    layout.queue_pairs(scenario, stream, &stops).into_iter().map(|route| {
                        QueuePair::new(feeders.len(), route, Cutter::new(&promises.costs, &stream.course))
                    }),
                );
                let (feed, idle) =
                    (RequestFeed::new(scenario, &stream.sources), VecDeque::from_iter(first..queue_pairs.len()));
                feeders.push(Feeder::new((scenario, stream), index, feed, idle));
            }
        }
        let crossings = layout.crossings(scenario, plan);
        let gate = |at: usize| (accelerators[at].sharing == Sharing::Tokens).then(|| Gate::new(scenario, plan, at));
        let mut datapath = Box::new(Self {
            scenario,
            promises,
            clock,
            now: 0,
            end: scenario.run.duration.map_or(u64::MAX, |duration| duration.0),
            dues: vec![u64::MAX; layout.stations.len()],
            stations: layout.stations.into_iter().map(|(rule, lanes)| Station::new(rule, lanes)).collect(),
            routes: layout.routes,
            kernel_routes,
            crossings,
            gates: (0..accelerators.len()).map(gate).collect(),
            buffers: accelerators.iter().map(|_| Buffer::new(scenario.device.rings.buffer)).collect(),
            feeders,
            queue_pairs,
            items: Default::default(),
            events: Default::default(),
            scheduled: 0,
            ended: VecDeque::new(),
            packets_ps: 0,
            warm_busy_ps: None,
            last_end: 0,
            completed: 0,
        });
        (0..datapath.feeders.len()).for_each(|feeder| datapath.schedule(0, Event::Due(feeder as u32)));
        Some(datapath)
    }
}

//! Whether all minimums fit on a node's workers, and what each worker's shaper is told of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use fairlane_accel::Patterns;
use fairlane_nic::Plan;
use fairlane_scenario::units::Rate;
use fairlane_scenario::{AcceleratorKind, Allotment, Error, Result, Scenario};
use fairlane_sched::{Cap, Floor, MAX_QUEUES, MAX_WEIGHT, Tempo, Terms};
use fairlane_traffic::RequestFeed;
use rustc_hash::FxHashMap;

/// The part of a worker that minimums may take. The rest is for its chores, and for the noise in a profile.
const USABLE: f64 = 0.95;
/// A minimum may take so many times what it should, as far as others leave room: if its costs were measured, and if not.
const MEASURED_MARGIN: f64 = 2.0;
const GUESSED_MARGIN: f64 = 16.0;
/// Rates are given to the shaper as counts in so many nanoseconds, which keeps their fractions.
const TEMPO_NS: u64 = 10_000_000_000_000;
/// The requests of a source from which its mean size is taken.
const SAMPLE: usize = 256;

/// What one tenant is promised of one accelerator, on each node.
pub(crate) struct Promise {
    /// Its place among the scenario's `requesters`.
    pub(crate) requester: usize,
    /// Likewise, among its `targets`.
    pub(super) target: usize,
    /// The size of request that it is meant for.
    pub(super) size: u32,
    /// How long such a request takes, by the profiles.
    pub(super) seconds: f64,
    /// How many workers its `min` keeps busy.
    workers: f64,
    is_measured: bool,
    pub(super) stages: Vec<AcceleratorKind>,
    pub(super) patterns: Patterns,
}

/// A promise for each lane.
pub struct Promises {
    all: Vec<Promise>,
    /// By the names of their tenants, and then of their accelerators.
    places: HashMap<String, BTreeMap<String, usize>>,
    /// Those that a kernel's requests go through, by their requesters and targets.
    of_kernels: FxHashMap<(usize, usize), usize>,
    /// The workers that kernels have as their `cores`, and the sum of their weights.
    kernels: (f64, u32),
}

impl Promise {
    fn new<'a>(
        scenario: &'a Scenario,
        (requester, target): (usize, usize),
        played_size: Option<u32>,
        known: &mut Compiled<'a>,
    ) -> Result<Self> {
        let allotment = scenario.requesters[requester].allotment(target);
        let stages = || scenario.targets[target].stages.iter().map(|&stage| &scenario.accelerators[stage]);
        let largest = stages().next().map_or(1, |first| first.curve.largest());
        let size = allotment.and_then(|it| it.size).or(played_size).unwrap_or(largest);
        let (mut seconds, mut input) = (0.0, size);
        for stage in stages() {
            seconds += stage.curve.seconds(stage.yields().work_bytes(input));
            input = stage.yields().output_bytes(input).max(1);
        }
        let bits = allotment.and_then(|it| it.min).map_or(0.0, |min| min.bits_per_second(size));
        Ok(Self {
            requester,
            target,
            size,
            seconds,
            workers: seconds * bits / 8.0 / f64::from(size),
            is_measured: stages().all(|stage| stage.profile.is_some()),
            stages: stages().map(|stage| stage.kind).collect(),
            patterns: allotment.map(|it| patterns(it, known)).transpose()?.unwrap_or_default(),
        })
    }

    /// Its terms in the scenario. A replay's sources need none.
    pub(super) fn allotment<'a>(&self, scenario: &'a Scenario) -> Option<&'a Allotment> {
        scenario.requesters[self.requester].allotment(self.target)
    }

    /// The names of its tenant and its accelerator.
    pub(super) fn names<'a>(&self, scenario: &'a Scenario) -> [&'a str; 2] {
        [&scenario.requesters[self.requester].name, &scenario.targets[self.target].name]
    }
}

/// Tenants that have the same patterns share them.
type Compiled<'a> = HashMap<&'a [String], Patterns>;

fn patterns<'a>(
    Allotment { patterns: (texts, place), .. }: &'a Allotment,
    known: &mut Compiled<'a>,
) -> Result<Patterns> {
    let patterns = known.get(&texts[..]).cloned().map_or_else(|| Patterns::new(texts), Ok).map_err(|error| {
        Error::new(format!("cannot use these patterns: {error}")).at(place, "").remedy("write fewer or simpler ones")
    })?;
    known.insert(texts, patterns.clone());
    Ok(patterns)
}

/// For each requester, whether it is on a node and has functions or a socket.
fn have_processes(scenario: &Scenario) -> impl Iterator<Item = bool> {
    let with_functions: HashSet<_> = scenario.chains.iter().map(|chain| &chain.name).collect();
    scenario.requesters.iter().enumerate().map(move |(index, requester)| {
        let socket = scenario.tenants.get(index).map_or(&requester.socket, |tenant| &tenant.socket);
        !scenario.nodes.is_empty() && (socket.is_some() || with_functions.contains(&requester.name))
    })
}

impl Promises {
    /// Refuses minimums that do not fit the smallest node. A replay has been admitted to its device.
    pub(crate) fn new(scenario: &Scenario, plan: &Plan) -> Result<Self> {
        let mut lanes = BTreeMap::new();
        for (index, (requester, has_processes)) in scenario.requesters.iter().zip(have_processes(scenario)).enumerate()
        {
            // In a replay, a promise that nothing draws on would only take room from the others.
            let can_ask = !scenario.nodes.is_empty() || index < scenario.tenants.len();
            let allotments = requester.allotments.iter().filter(|it| has_processes || can_ask && it.is_bounded());
            lanes.extend(allotments.map(|allotment| ((index, allotment.target), None)));
        }
        for source in &scenario.request_sources {
            let mean =
                (RequestFeed::sample(&source.size).take(SAMPLE).map(u64::from).sum::<u64>() / SAMPLE as u64) as u32;
            let least: &mut Option<u32> = lanes.entry((source.requester, source.target)).or_default();
            *least = Some(least.unwrap_or(mean).min(mean).max(1));
        }
        // Kernels have a lane too.
        if lanes.len() >= MAX_QUEUES {
            let error =
                format!("tenants use {} accelerators between them, and a node serves {}", lanes.len(), MAX_QUEUES - 1);
            return Err(Error::new(error).remedy("list fewer in their `accelerators`"));
        }
        let known = &mut Compiled::new();
        let all: Vec<_> =
            lanes.into_iter().map(|(lane, size)| Promise::new(scenario, lane, size, known)).collect::<Result<_>>()?;
        let mut places: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for (place, [tenant, target]) in all.iter().map(|promise| promise.names(scenario)).enumerate() {
            places.entry(tenant.into()).or_default().insert(target.into(), place);
        }
        let cores = if scenario.nodes.is_empty() { 0 } else { plan.shares.iter().map(|share| share.cores).sum() };
        let weight = plan.shares.iter().map(|share| share.weights.compute).fold(0, u32::saturating_add);
        let is_of_kernel = |it: &Promise| {
            it.requester < scenario.tenants.len()
                && it.target < scenario.accelerators.len()
                && it.allotment(scenario).is_some_and(Allotment::is_bounded)
        };
        let of_kernels = all
            .iter()
            .zip(0..)
            .filter(|(it, _)| is_of_kernel(it))
            .map(|(it, place)| ((it.requester, it.target), place))
            .collect();
        let promises = Self { all, places, of_kernels, kernels: (cores.into(), weight) };
        promises.admit(scenario).map(|()| promises)
    }

    fn admit(&self, scenario: &Scenario) -> Result<()> {
        let Some(node) = scenario.nodes.iter().min_by_key(|node| node.workers) else { return Ok(()) };
        let (room, asked) = (USABLE * (f64::from(node.workers) - self.kernels.0), self.asked());
        let Some(most) = self.all.iter().max_by(|a, b| a.workers.total_cmp(&b.workers)).filter(|_| asked > room) else {
            return Ok(());
        };
        let Some(Allotment { min: Some(min), size, place, .. }) = most.allotment(scenario) else { return Ok(()) };
        let ([tenant, target], left) = (most.names(scenario).map(str::escape_debug), room - (asked - most.workers));
        let scaled = |part: f64| match *min {
            Rate::Bits(rate) => Rate::Bits(round_down(rate * part)).of_requests(),
            Rate::Packets(rate) => Rate::Packets(round_down(rate * part)).of_requests(),
        };
        let could = match left > 0.0 {
            true => format!("beside the others, it could be promised {}", scaled(left / most.workers)),
            false => "the others leave it nothing".into(),
        };
        Err(Error::new(format!(
            "the workers of node \"{}\" are the bottleneck: minimums need {asked:.2} of them, and can have {room:.2}",
            node.name.escape_debug()
        ))
        .at(
            place,
            format!(
                "\"{tenant}\" needs {:.2} for \"{target}\", in requests of {} bytes; {could}",
                most.workers, most.size
            ),
        )
        .remedy(format!(
            "lower every `min` to {}% of what it is, {}or raise the node's `workers`{}",
            round_down(100.0 * room / asked),
            if matches!((min, size), (Rate::Bits(_), Some(_))) { "state a larger `size`, " } else { "" },
            if self.kernels.0 > 0.0 { "; kernels' `cores` come first" } else { "" }
        )))
    }

    /// The workers that all minimums keep busy.
    fn asked(&self) -> f64 {
        self.all.iter().map(|promise| promise.workers).sum()
    }

    /// What each tenant is promised, and how many workers that takes. `None` if no tenant has a lane.
    pub fn table(&self, scenario: &Scenario) -> Option<String> {
        let rows = self.all.iter().map(|promise| {
            let rates = promise.allotment(scenario).map_or([None; 2], |it| [it.min, it.max]);
            let rates = rates.map(|rate| rate.map_or("-".into(), Rate::of_requests));
            let costs = [fairlane_report::size(promise.size.into()), format!("{:.2}", promise.workers)];
            [promise.names(scenario).map(String::from), rates, costs].concat()
        });
        let headings = ["<tenant", "<accelerator", "min", "max", "size", "workers for min"];
        (!self.all.is_empty()).then(|| fairlane_report::table(&headings, rows))
    }

    /// In the order of their tenants.
    pub(crate) fn all(&self) -> &[Promise] {
        &self.all
    }

    pub(super) fn find(&self, [tenant, target]: [&str; 2]) -> Option<usize> {
        self.places.get(tenant)?.get(target).copied()
    }

    /// The lane for a kernel's requests to that accelerator, if its tenant has a `min` or a `max` there.
    #[inline]
    pub(crate) fn of_kernel(&self, tenant: usize, accelerator: usize) -> Option<usize> {
        self.of_kernels.get(&(tenant, accelerator)).copied()
    }

    pub(super) fn targets_of(&self, tenant: &str) -> impl Iterator<Item = &str> {
        self.places.get(tenant).into_iter().flat_map(|targets| targets.keys().map(String::as_str))
    }

    /// What is allowed, but may not be what was meant.
    pub(crate) fn warnings(&self, scenario: &Scenario) -> impl Iterator<Item = String> {
        let guessed = self.all.iter().find(|promise| promise.workers > 0.0 && !promise.is_measured);
        let guessed = guessed.map(|promise| {
            let target = promise.names(scenario)[1].escape_debug();
            format!("\"{target}\" has no `profile`, so its minimums may not fit this machine: write one with `fairlane calibrate`")
        });
        let mut others = scenario.requesters.iter().zip(have_processes(scenario)).skip(scenario.tenants.len());
        let idle = others.find(|(_, has_processes)| !has_processes && !scenario.nodes.is_empty()).map(|(it, _)| {
            format!("\"{}\" has no way to send requests: give it a `socket`, or `functions`", it.name.escape_debug())
        });
        let is_divided = scenario.nodes.iter().any(|node| node.workers > 1) && !self.of_kernels.is_empty();
        let divided =
            "each worker keeps an equal part of an accelerator's `min` and `max`, so a kernel needs flows on all";
        let (asked, cpus) = (self.asked(), std::thread::available_parallelism().map_or(1, usize::from));
        let crowded = (asked > cpus as f64)
            .then(|| format!("minimums keep {asked:.2} workers busy, and this machine has only {cpus} CPUs for them"));
        guessed.into_iter().chain(idle).chain(crowded).chain(is_divided.then(|| divided.into()))
    }

    /// For each lane, the part of a worker that its minimum may take. They add up to no more than kernels' `cores` leave.
    fn parts(&self, workers: u32) -> impl Iterator<Item = f64> {
        let margin = |it: &Promise| it.workers * (if it.is_measured { MEASURED_MARGIN } else { GUESSED_MARGIN } - 1.0);
        // Strays must not take all that tenants without a minimum have, and a replay may ask for more than there is.
        let (room, asked, margins) =
            (USABLE * (f64::from(workers) - self.kernels.0), self.asked(), self.all.iter().map(margin).sum::<f64>());
        let (of_needs, of_margins) = ((room / asked).min(1.0), ((room - asked).max(0.0) / margins).min(1.0));
        self.all.iter().map(move |it| (of_needs * it.workers + of_margins * margin(it)) / f64::from(workers))
    }

    /// What kernels have of each worker when every lane is busy.
    pub(crate) fn kernels_part(&self, scenario: &Scenario, workers: u32) -> f64 {
        if self.all.is_empty() {
            return 1.0;
        }
        let (own, weight) = (self.kernels.0 / f64::from(workers), f64::from(self.kernels.1.min(MAX_WEIGHT)));
        let others: f64 = self.all.iter().map(|it| f64::from(scenario.requesters[it.requester].weight)).sum();
        own + (1.0 - own - self.asked() / f64::from(workers)).max(1.0 - USABLE) * weight / (weight + others)
    }

    /// For one of so many `workers`: each lane's terms, and last those of all kernels together.
    pub(super) fn terms(&self, scenario: &Scenario, workers: u32) -> Vec<Terms> {
        let tempo = |rate| match rate {
            Rate::Bits(rate) => Tempo::bytes((rate / 8e9 * TEMPO_NS as f64 / f64::from(workers)) as u64, TEMPO_NS),
            Rate::Packets(rate) => {
                Tempo::requests((rate / 1e9 * TEMPO_NS as f64 / f64::from(workers)) as u64, TEMPO_NS)
            }
        };
        let share = |part: f64| ((part * f64::from(Tempo::WHOLE)) as u32).max(1);
        let lanes = self.all.iter().zip(self.parts(workers)).map(|(promise, part)| {
            let allotment = promise.allotment(scenario);
            let cap = |it: &Allotment| {
                Some(Cap { tempo: tempo(it.max?), burst_ticks: (1e9 * it.burst_seconds()).min(TEMPO_NS as f64) as u64 })
            };
            Terms {
                weight: scenario.requesters[promise.requester].weight,
                floor: allotment.and_then(|it| it.min).map(|min| Floor {
                    tempo: tempo(min),
                    share: share(part),
                    period_ticks: (1e9 * min.period_seconds() * f64::from(workers)) as u64,
                }),
                cap: allotment.and_then(cap),
            }
        });
        let cores = (self.kernels.0 > 0.0).then(|| share(self.kernels.0 / f64::from(workers)));
        let floor = cores.map(|share| Floor { tempo: Tempo::share(share), share, period_ticks: 0 });
        lanes.chain([Terms { weight: self.kernels.1.clamp(1, MAX_WEIGHT), floor, cap: None }]).collect()
    }
}

/// To three digits, so that what a refusal offers is admitted.
fn round_down(value: f64) -> f64 {
    let exponent = value.max(f64::MIN_POSITIVE).log10().floor() as i32 - 2;
    let digits = (value / 10f64.powi(exponent) * (1.0 - 1e-9)).floor();
    format!("{digits}e{exponent}").parse().unwrap_or(0.0)
}

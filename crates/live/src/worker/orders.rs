//! What a worker and its node say to each other, and how a worker goes from one generation to the next.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use fairlane_kernel::{Compiler, Engine, Program};
use fairlane_nic::{Ledger, Shares, Tally};
use fairlane_report::{Histogram, PortCounts, Volume};
use fairlane_sched::{Capacity, ComputePolicy, MAX_WEIGHT, Share};
use fairlane_traffic::Classifier;

use super::balance::Scale;
use super::run::Run;
use super::tenant::{Code, Details, Guest, Tenant};
use super::{LONE_TURN_NS, Order, PACKET_TURN_NS, Phase, TURN_NS, Worker};
use crate::clock::Clock;
use crate::generation::Generation;
use crate::port::Link;

/// How long a worker that is told to drain goes on receiving, for what was already on its way.
const SWEEP_NS: u64 = 20_000_000;

pub(crate) enum Command {
    /// A port has other queues.
    Link(usize, Link),
    /// Receive no more, and finish what there is.
    Drain,
    /// Answer with [`Note::Collected`]. So do the two below.
    Collect,
    Switch(Box<Equipment>),
    Exit,
}

pub(crate) enum Note {
    Sample(Sample),
    /// The notes before it are of the generation that it is of.
    Collected(Collected),
    Drained,
    /// What takes too long to drop on a worker.
    Retired(#[allow(dead_code, reason = "it is only dropped")] Box<dyn Send>),
}

/// One period's counts, or a part of them.
pub(crate) struct Sample {
    /// A time within that period.
    pub(crate) at: u64,
    pub(crate) tallies: Vec<(usize, Tally)>,
    pub(crate) unmatched: Volume,
    pub(crate) has_faults: bool,
}

/// What only a report needs.
pub(crate) struct Collected {
    pub(crate) ports: Vec<PortCounts>,
    pub(crate) tenants: Vec<(usize, [Histogram; 2], Details)>,
    /// For each tenant, the packets that it holds, and whether it is suspended.
    pub(crate) standings: Vec<(u64, bool)>,
}

/// All that a worker needs for a generation and that can be made for it elsewhere.
pub(crate) struct Equipment {
    pub(super) generation: Arc<Generation>,
    /// For each kernel that the generation before did not have.
    pub(super) programs: Vec<Option<Program>>,
    pub(super) classifier: Classifier,
    pub(super) shares: Shares,
}

impl Order {
    pub(super) fn of(generation: &Generation) -> Self {
        let scenario = &generation.admission.scenario;
        match scenario.policy.compute {
            _ if scenario.tenants.len() == 1 => Self::Fair,
            // One source has nobody to be fair to but itself, and so its order is kept.
            _ if scenario.sources.len() == 1 => Self::Arrival,
            ComputePolicy::Fair | ComputePolicy::Static => Self::Fair,
            ComputePolicy::Fifo => Self::Arrival,
            _ => Self::ByPacket,
        }
    }
}

impl Equipment {
    pub(crate) fn new(generation: &Arc<Generation>, before: Option<&Generation>, compiler: &Compiler) -> Box<Self> {
        let (scenario, plan) = (&generation.admission.scenario, &generation.admission.plan);
        let known = before.iter().flat_map(|before| &before.admission.plan.kernels).map(Arc::as_ptr);
        let (known, timing) = (known.collect::<rustc_hash::FxHashSet<_>>(), generation.timing());
        let programs = plan.kernels.iter().map(|kernel| {
            let program = || Program::new(kernel, &timing, Engine::Jit).compiled_by(compiler.clone());
            (!known.contains(&Arc::as_ptr(kernel))).then(program)
        });
        // A worker is one core, so a floor of cores becomes a weight.
        let has_floors = plan.shares.iter().any(|share| share.cores > 0);
        let most = plan.shares.iter().map(|share| share.promised).fold(f64::MIN_POSITIVE, f64::max);
        let promises = plan.shares.iter().map(|share| {
            let by_promise = ((share.promised / most * f64::from(MAX_WEIGHT)) as u32).max(1);
            Share { weight: if has_floors { by_promise } else { share.weights.compute }, cores: 0 }
        });
        let policy = match Order::of(generation) {
            Order::Fair => ComputePolicy::Fair,
            Order::Arrival => ComputePolicy::Fifo,
            Order::ByPacket => scenario.policy.compute,
        };
        let shares =
            Shares::new(policy, &promises.collect::<Vec<_>>(), Capacity { cores: 1, slots: 1 }, scenario, plan);
        let classifier = Classifier::new(Arc::clone(&generation.admission.matcher), vec![true; plan.tenants.len()]);
        Box::new(Self { generation: Arc::clone(generation), programs: programs.collect(), classifier, shares })
    }
}

impl<C: Clock> Worker<C> {
    pub(super) fn obey(&mut self, command: Command) {
        match command {
            Command::Link(port, link) => {
                let own = &mut self.core.egress.outlets[2 * port];
                own.counts.missed += own.queues.iter_mut().map(|queue| queue.missed()).sum::<u64>();
                self.poll.replace(port, &own.queues, link.queues.len(), self.core.now);
                let retired = self.core.egress.relink(port, link);
                self.tell(Note::Retired(Box::new(retired)));
            }
            Command::Drain => self.phase = Phase::Sweeping(self.core.now + if self.is_replay { 0 } else { SWEEP_NS }),
            Command::Collect => self.collect(),
            Command::Switch(equipment) => self.switch(*equipment),
            Command::Exit => {
                (0..self.core.egress.outlets.len()).for_each(|outlet| self.core.egress.discard(outlet));
                self.hear_from_egress();
                self.collect();
                self.phase = Phase::Over;
            }
        }
        self.hear_from_egress();
    }

    pub(super) fn tell(&self, note: Note) {
        self.notes.send(note).ok();
    }

    /// Hands in the counts so far. Tenants that still have work stay active.
    pub(super) fn sample(&mut self) {
        let (now, mut tallies) = (self.core.now, Vec::with_capacity(self.active.len()));
        self.active.retain(|&index| {
            let Tenant { guest, queued_since, held_bytes, .. } = &mut self.tenants[index];
            let fresh = Tally { since: now, peak_bytes: *held_bytes, ..Tally::default() };
            let mut tally = std::mem::replace(&mut guest.tally, fresh);
            if let Some(since) = queued_since {
                tally.queued_ns += now.saturating_sub(since.get());
                *since = now.try_into().unwrap_or(*since);
            }
            if guest.is_blocked {
                tally.blocked_ns += now - std::mem::replace(&mut guest.rare.blocked_since, now);
            }
            tallies.push((index, tally));
            (guest.is_active, guest.was_active) = (queued_since.is_some(), true);
            guest.is_active
        });
        let (unmatched, has_faults) =
            (std::mem::take(&mut self.unmatched), std::mem::take(&mut self.core.turn.has_faulted));
        if !tallies.is_empty() || unmatched.packets > 0 {
            self.tell(Note::Sample(Sample {
                at: self.period_end - Ledger::NODE_PERIOD_NS,
                tallies,
                unmatched,
                has_faults,
            }));
        }
        self.core.egress.tap.iter_mut().for_each(|tap| tap.flush());
    }

    fn collect(&mut self) {
        self.sample();
        let (now, count) = (self.core.now, self.tenants.len());
        let (mut tenants, mut standings) = (Vec::new(), Vec::with_capacity(count));
        for (index, Tenant { guest, queue, .. }) in self.tenants.iter_mut().enumerate() {
            standings.push((queue.len() as u64, (now + 1..Guest::STOPPED).contains(&guest.closed_until)));
            if std::mem::take(&mut guest.was_active) {
                let distributions = guest.distributions.each_mut().map(Histogram::take);
                tenants.push((index, distributions, std::mem::replace(&mut guest.rare.details, Details::new(count))));
            }
        }
        let ports = self.core.egress.take_counts();
        self.tell(Note::Collected(Collected { ports, tenants, standings }));
    }

    fn switch(&mut self, Equipment { generation, programs, mut classifier, shares }: Equipment) {
        let mut next = vec![None; self.tenants.len()];
        generation.previous.iter().zip(0..).for_each(|(at, index)| at.iter().for_each(|&at| next[at] = Some(index)));
        (0..next.len()).filter(|&index| next[index].is_none()).for_each(|index| self.stop(index));
        self.collect();
        classifier.succeed(&mut self.classifier);
        let retired =
            (std::mem::replace(&mut self.classifier, classifier), std::mem::replace(&mut self.shares, shares));
        self.tell(Note::Retired(Box::new((retired, Arc::clone(&self.core.generation)))));
        self.install(&generation, programs, &next);
    }

    /// Drops a tenant's work, and takes no more.
    pub(super) fn stop(&mut self, index: usize) {
        self.activate(index);
        self.tenants[index].guest.closed_until = Guest::STOPPED;
        self.reconsider(index);
    }

    /// Takes up a generation, whose scheduler and classifier are in place. `next` has each present tenant's place in it.
    pub(super) fn install(
        &mut self,
        generation: &Arc<Generation>,
        programs: Vec<Option<Program>>,
        next: &[Option<u16>],
    ) {
        let (scenario, plan, worker) = (&generation.admission.scenario, &generation.admission.plan, self.core.worker);
        let mut known: HashMap<_, _> = self.codes.drain(..).map(|code| (Arc::as_ptr(&code.kernel), code)).collect();
        let codes = programs.into_iter().zip(&plan.kernels).map(|(program, kernel)| match program {
            Some(program) => Rc::new(Code { program: RefCell::new(program), kernel: Arc::clone(kernel) }),
            None => known.remove(&Arc::as_ptr(kernel)).expect("the generation before had it"),
        });
        self.codes = codes.collect();
        let mut before: Vec<_> = self.tenants.drain(..).map(Some).collect();
        self.tenants.extend(generation.previous.iter().enumerate().map(|(index, previous)| {
            let code = Rc::clone(&self.codes[plan.tenants[index].program]);
            let Some(mut tenant) = previous.and_then(|at| before[at].take()) else {
                return Tenant::new(generation, (worker, index), code);
            };
            tenant.follow(generation, (worker, index), code);
            tenant
        }));
        drop(before);
        let retired: Vec<_> = known.into_values().filter_map(Rc::into_inner).map(|code| code.program).collect();
        self.tell(Note::Retired(Box::new(retired)));
        // A run keeps the memory of its last tenant.
        (self.core.run, self.core.spare_runs) = (Run::new(generation, worker), Vec::new());
        self.core.generation = Arc::clone(generation);
        self.core.egress.follow(generation, next, self.core.now);

        self.order = Order::of(generation);
        self.turn_ns = match self.order {
            _ if plan.tenants.len() == 1 => LONE_TURN_NS,
            Order::Fair => TURN_NS,
            _ => PACKET_TURN_NS,
        };
        let accounts = if generation.workers > 1 { plan.shares.len() + plan.tenants.len() } else { 0 };
        self.scales = vec![Scale::ONE; accounts];
        self.active = self.active.iter().filter_map(|&index| next[index].map(usize::from)).collect();
        let has_times = |&index: &usize| {
            let (tenant, entries) = (&scenario.tenants[index], plan.tenants[index].entries);
            tenant.join.0 > 0 || tenant.leave.is_some() || entries[0].or(entries[2]).is_some()
        };
        (self.timed, self.next_timer) = ((0..plan.tenants.len()).filter(has_times).collect(), 0);
        self.waiting = 0;
        for (index, tenant) in scenario.tenants.iter().enumerate() {
            let state = &mut self.tenants[index];
            (state.is_waiting, state.guest.is_blocked) = (false, false);
            let used = generation.residents[index].cycles.load(std::sync::atomic::Ordering::Relaxed);
            if tenant.total_cycle_limit.is_some_and(|limit| used >= limit) {
                self.stop(index);
            }
            self.reconsider(index);
        }
        self.attend_timers();
    }
}

//! How a worker goes from one generation to the next.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use fairlane_accel::Unit;
use fairlane_kernel::{Compiler, Engine, Program};
use fairlane_nic::Shares;
use fairlane_sched::{Capacity, ComputePolicy, MAX_WEIGHT, Share};
use fairlane_traffic::Classifier;

use super::balance::Scale;
use super::run::Run;
use super::tenant::{Code, Tenant};
use super::turn::{LONE_FUEL, MOST_FUEL};
use super::{LONE_TURN_NS, Note, Order, PACKET_TURN_NS, TURN_NS, Worker};
use crate::clock::Clock;
use crate::generation::Generation;
use crate::requests::Lanes;

/// So many tenants can be in the middle of a request before a worker has to make a unit itself, which takes 0.5 ms.
const WARM_UNITS: usize = 16;

/// All that a worker needs for a generation and that can be made for it elsewhere.
pub(crate) struct Equipment {
    pub(super) generation: Arc<Generation>,
    /// For each kernel that the generation before did not have.
    pub(super) programs: Vec<Option<Program>>,
    pub(super) classifier: Classifier,
    pub(super) shares: Shares,
    pub(super) units: Vec<Unit>,
    pub(super) lanes: Lanes,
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
            Shares::new((policy, None), &promises.collect::<Vec<_>>(), Capacity { cores: 1, slots: 1 }, scenario, plan);
        let classifier = Classifier::new(Arc::clone(&generation.admission.matcher), plan.tenants.len());
        let units = if scenario.accelerators.is_empty() { 0 } else { plan.tenants.len().min(WARM_UNITS) };
        let units = std::iter::repeat_with(Unit::warm).take(units).collect();
        let lanes = Lanes::new(&generation.admission, generation.workers, generation.made_at);
        Box::new(Self {
            generation: Arc::clone(generation),
            programs: programs.collect(),
            classifier,
            shares,
            units,
            lanes,
        })
    }
}

impl<C: Clock> Worker<C> {
    pub(super) fn switch(
        &mut self,
        Equipment { generation, programs, mut classifier, shares, units, lanes }: Equipment,
    ) {
        let mut next = vec![None; self.tenants.len()];
        generation.previous.iter().zip(0..).for_each(|(at, index)| at.iter().for_each(|&at| next[at] = Some(index)));
        (0..next.len()).filter(|&index| next[index].is_none()).for_each(|index| self.stop(index));
        self.collect();
        self.switch_lanes(lanes);
        classifier.succeed(&mut self.classifier);
        let retired =
            (std::mem::replace(&mut self.classifier, classifier), std::mem::replace(&mut self.shares, shares));
        let units = std::mem::replace(&mut self.core.spare_units, units);
        self.tell(Note::Retired(Box::new((retired, units, Arc::clone(&self.core.generation)))));
        self.install(&generation, programs, &next);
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
        self.core.turn.most_fuel = if plan.tenants.len() == 1 { LONE_FUEL } else { MOST_FUEL };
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
            state.guest.parked.iter_mut().for_each(|run| run.leave_lane());
            let used = generation.residents[index].cycles.load(std::sync::atomic::Ordering::Relaxed);
            if tenant.total_cycle_limit.is_some_and(|limit| used >= limit) {
                self.stop(index);
            }
            self.reconsider(index);
        }
        self.attend_timers();
    }
}

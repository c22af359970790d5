//! What one node's workers share, from one change of its tenants to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fairlane_kernel::layout::SCRATCHPADS;
use fairlane_kernel::{Memory, Sizes, Timing};
use fairlane_nic::{Call, Log, Task, node_memory, set_up};
use fairlane_scenario::{Error, HOST, Result};
use fairlane_shm::HostMemory;

use crate::Admission;
use crate::worker::{Forward, Paces, Published};

/// What a tenant has on one node. It outlasts generations.
#[derive(Clone)]
pub(crate) struct Resident {
    /// A new one comes with each kernel.
    pub(crate) memory: Arc<Memory>,
    pub(crate) host: Arc<HostMemory>,
    /// Towards its `total_cycle_limit`.
    pub(crate) cycles: Arc<AtomicU64>,
    pub(crate) home_cluster: u32,
    /// As its memory was made with, so that its heap stays where it is.
    sizes: Sizes,
}

impl Resident {
    /// The tenant at `index`, with fresh device memory, and all else that it had `before`.
    fn new(admission: &Admission, index: usize, workers: u32, before: Option<&Self>) -> Result<Self> {
        let (tenant, admitted) = (&admission.scenario.tenants[index], &admission.plan.tenants[index]);
        let device = &admission.scenario.device;
        let create = || HostMemory::new(admitted.sizes.host, workers, device.mtu).map(Arc::new);
        let host = before.map_or_else(create, |before| Ok(Arc::clone(&before.host))).map_err(|cause| {
            Error::new(format!("cannot make the host memory of \"{}\": {cause}", tenant.name.escape_debug()))
                .remedy("lower its `memory.host`, or raise the limit on open files")
                .of_machine()
        })?;
        let (mapping, offset) = host.memory();
        let memory = node_memory(index, tenant, admitted, (Arc::clone(mapping.pages()), offset), before.is_none())?;
        let home_cluster = Task::home_cluster(index, device);
        let (cycles, home_cluster) =
            before.map_or((Arc::default(), home_cluster), |it| (Arc::clone(&it.cycles), it.home_cluster));
        Ok(Self { memory: Arc::new(memory), host, cycles, home_cluster, sizes: admitted.sizes })
    }

    /// What a handler of the tenant at `index` is told on a worker, but for its packet.
    pub(crate) fn task(&self, admission: &Admission, index: usize, worker: u32) -> Task {
        Task {
            core: worker,
            core_in_cluster: worker / SCRATCHPADS as u32,
            cluster: worker % SCRATCHPADS as u32,
            view: admission.scenario.tenants[index].view,
            sizes: self.sizes,
            packet_bytes: 0,
            home_cluster: self.home_cluster,
            flow_id: 0,
        }
    }

    /// Runs its hooks before any worker has it, and gives what they printed. A kernel whose hook faults is refused.
    fn set_up(&self, admission: &Admission, index: usize, workers: u32, now: u64) -> Result<Log> {
        let (scenario, admitted) = (&admission.scenario, &admission.plan.tenants[index]);
        let (tasks, mut log) =
            ((0..workers).map(|worker| self.task(admission, index, worker)), Log::new(scenario.tenants.len()));
        let Some(faults) = set_up(admitted, (&self.memory, scenario.device.stack), tasks, &mut log, now)? else {
            return Ok(log);
        };
        let (tenant, event) = (&scenario.tenants[index], &faults.report(&admitted.kernel, |time| time)[0]);
        let (name, cause) = (tenant.name.escape_debug(), fairlane_report::printable(&event.message));
        Err(Error::new(format!("the kernel of \"{name}\" cannot be set up: {cause}"))
            .at(tenant.kernel.place(), "")
            .remedy("mend its hook; `fairlane sim` runs that too, and shows what it prints"))
    }
}

/// What workers need to know of a port.
#[derive(Clone, Default)]
pub(crate) struct PortFacts {
    pub(crate) name: String,
    pub(crate) is_udp: bool,
    pub(crate) bits_per_second: Option<f64>,
    /// For a relay: the tenant whose host it leads to, while that has it.
    pub(crate) host_of: Option<u16>,
}

pub(crate) struct Generation {
    pub(crate) admission: Admission,
    pub(crate) workers: u32,
    pub(crate) made_at: u64,
    /// What kernels have of each worker when accelerators' clients are busy.
    pub(crate) kernels_part: f64,
    pub(crate) ports: Vec<PortFacts>,
    /// Each tenant's port to its host.
    pub(crate) relays: Vec<Option<usize>>,
    pub(crate) residents: Vec<Resident>,
    /// Each tenant's place in the generation before.
    pub(crate) previous: Vec<Option<usize>>,
    /// What the hooks of the tenants that have new memories printed.
    pub(crate) setup_logs: Vec<(usize, Log)>,
    pub(crate) published: Published,
    pub(crate) paces: Paces,
}

fn relays(ports: &[PortFacts], tenants: usize) -> Vec<Option<usize>> {
    let mut relays = vec![None; tenants];
    ports.iter().zip(0..).for_each(|(port, at)| port.host_of.iter().for_each(|&it| relays[usize::from(it)] = Some(at)));
    relays
}

impl Generation {
    /// The tenants go on from where they were `before`, by name. It changes nothing of that.
    pub(crate) fn new(
        admission: &Admission,
        (workers, ports): (u32, Vec<PortFacts>),
        before: Option<&Self>,
        now: u64,
    ) -> Result<Self> {
        let earlier = before.iter().flat_map(|before| &before.admission.scenario.tenants);
        let places: std::collections::HashMap<_, _> = earlier.map(|tenant| &tenant.name).zip(0..).collect();
        let previous: Vec<_> =
            admission.scenario.tenants.iter().map(|tenant| places.get(&tenant.name).copied()).collect();
        let mut setup_logs = Vec::new();
        let resident = |(index, &previous): (usize, &Option<usize>)| {
            let before = before.zip(previous);
            let is_kept = |&(before, at): &(&Self, usize)| {
                let [old, new] = [&before.admission.plan.tenants[at], &admission.plan.tenants[index]];
                let has_same_flows =
                    before.admission.scenario.tenants[at].flows == admission.scenario.tenants[index].flows;
                Arc::ptr_eq(&old.kernel, &new.kernel) && old.entries == new.entries && has_same_flows
            };
            if let Some((before, at)) = before.filter(is_kept) {
                return Ok(before.residents[at].clone());
            }
            let resident = Resident::new(admission, index, workers, before.map(|(before, at)| &before.residents[at]))?;
            setup_logs.push((index, resident.set_up(admission, index, workers, now)?));
            Ok(resident)
        };
        let residents = previous.iter().enumerate().map(resident).collect::<Result<_>>()?;
        let paces = Paces::new(&admission.plan, &ports, now);
        before.iter().for_each(|before| paces.inherit(&admission.plan, &previous, before));
        Ok(Self {
            admission: admission.clone(),
            workers,
            made_at: now,
            kernels_part: admission.promises.kernels_part(&admission.scenario, workers),
            residents,
            previous,
            setup_logs,
            published: Published::new(&admission.plan, workers),
            relays: relays(&ports, admission.plan.tenants.len()),
            paces,
            ports,
        })
    }

    /// A command has ended by the time that its call returns, so there is never anything to wait for.
    pub(crate) fn timing(&self) -> Timing {
        Timing::of_node(self.workers > 1, Call::WAIT)
    }

    /// Where each name in a tenant's `forward_to` leads. A replay has one port, for all.
    pub(crate) fn forwards(&self, tenant: usize) -> Vec<Forward> {
        let forward = |name: &String| match self.ports.iter().position(|port| port.name == *name) {
            None if name == HOST && !self.admission.is_replay() => Forward::Host,
            port => Forward::Port(port.unwrap_or(0)),
        };
        self.admission.scenario.tenants[tenant].forward_to.0.iter().map(forward).collect()
    }
}

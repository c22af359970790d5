//! What one node's workers share, from one change of its tenants to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use fairlane_kernel::{Memory, Timing};
use fairlane_nic::{Call, Task, node_memory};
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
        Ok(Self { memory: Arc::new(memory), host, cycles, home_cluster })
    }
}

/// What workers need to know of a port.
#[derive(Clone, Default)]
pub(crate) struct PortFacts {
    pub(crate) name: String,
    pub(crate) is_udp: bool,
    pub(crate) bits_per_second: Option<f64>,
}

pub(crate) struct Generation {
    pub(crate) admission: Admission,
    pub(crate) workers: u32,
    pub(crate) ports: Vec<PortFacts>,
    pub(crate) residents: Vec<Resident>,
    /// Each tenant's place in the generation before.
    pub(crate) previous: Vec<Option<usize>>,
    pub(crate) published: Published,
    pub(crate) paces: Paces,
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
        let resident = |(index, &previous): (usize, &Option<usize>)| {
            let Some((before, at)) = before.zip(previous) else {
                return Resident::new(admission, index, workers, None);
            };
            let [old, new] = [&before.admission.plan.tenants[at], &admission.plan.tenants[index]];
            if Arc::ptr_eq(&old.kernel, &new.kernel) && old.entries == new.entries {
                Ok(before.residents[at].clone())
            } else {
                Resident::new(admission, index, workers, Some(&before.residents[at]))
            }
        };
        let paces = Paces::new(&admission.plan, &ports, now);
        before.iter().for_each(|before| paces.inherit(&admission.plan, &previous, before));
        Ok(Self {
            admission: admission.clone(),
            workers,
            residents: previous.iter().enumerate().map(resident).collect::<Result<_>>()?,
            previous,
            published: Published::new(&admission.plan, workers),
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

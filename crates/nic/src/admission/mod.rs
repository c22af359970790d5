//! Decides whether the tenants fit the device, or the nodes if there are any, and what each gets.

mod accelerators;
mod colours;
mod patterns;
mod pool;
mod shares;
mod sizes;
mod streams;
mod terms;
mod warnings;

use std::ops::Range;
use std::sync::Arc;

use fairlane_accel::Patterns;
use fairlane_kernel::{Kernel, Sizes};
use fairlane_scenario::{Buffers, Error, Result, Scenario, Tenant};
use rustc_hash::FxHashMap;

pub use accelerators::Promises;
pub use shares::Share;
pub(crate) use sizes::DEFAULT_L1_BYTES;
use sizes::bytes;
pub use streams::Stream;

use crate::buffers::UNIT_BYTES;
use crate::memory::Needs;
use crate::{handlers, memory};

/// What one tenant gets.
#[derive(Debug)]
pub struct Admitted {
    /// Its kernel.
    pub kernel: Arc<Kernel>,
    /// That kernel's place in [`Plan::kernels`].
    pub program: usize,
    /// The address of each [`Handler`](crate::Handler).
    pub entries: handlers::Entries,
    /// Its memories.
    pub sizes: Sizes,
    /// The most packet memory that it may hold; on a node, on each worker.
    pub buffer_bytes: u64,
    /// The share that it draws on.
    pub share: usize,
    /// Its fraction of the cores when every tenant is busy.
    pub promised: f64,
    /// Those of the L2 cache in which its memory lies.
    pub colours: Range<u32>,
    /// What its requests to a `regex` accelerator look for.
    pub patterns: Patterns,
}

impl Admitted {
    /// The largest packet that both the MTU and its whole buffer allow.
    pub fn max_size(&self, scenario: &Scenario) -> u32 {
        (self.buffer_bytes / UNIT_BYTES * UNIT_BYTES).min(scenario.device.mtu.into()) as u32
    }
}

/// A scenario's tenants, fitted to its device.
#[derive(Debug)]
pub struct Plan {
    /// In the scenario's order.
    pub tenants: Vec<Admitted>,
    /// Each binary once, however many tenants run it.
    pub kernels: Vec<Arc<Kernel>>,
    /// In the order of their first tenants.
    pub shares: Vec<Share>,
    /// Of accelerators.
    pub promises: Promises,
    /// What is allowed, but may not be what was meant.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Admits the tenants, given each one's kernel. Those that share a binary must share its `Arc`.
    pub fn new(scenario: &Scenario, kernels: Vec<Arc<Kernel>>) -> Result<Self> {
        let needs = scenario.tenants.iter().zip(&kernels).map(|(tenant, kernel)| needs(scenario, tenant, kernel));
        let needs: Vec<_> = needs.collect::<Result<_>>()?;
        Self::with_needs(scenario, kernels, &needs)
    }

    /// The same tenants, of which one has another kernel. Nothing of the others' is read again, and no memory shrinks.
    pub fn with_kernel(&self, scenario: &Scenario, tenant: usize, kernel: Arc<Kernel>) -> Result<Self> {
        let held = |Admitted { sizes, .. }: &Admitted| Needs {
            l1: sizes.scratchpad.into(),
            l2: sizes.handler.into(),
            dram: sizes.dram.into(),
            host: sizes.host,
            loaded: sizes.loaded,
        };
        let (mut kernels, mut all): (Vec<_>, Vec<_>) =
            self.tenants.iter().map(|it| (Arc::clone(&it.kernel), held(it))).unzip();
        let new = needs(scenario, &scenario.tenants[tenant], &kernel)?;
        (all[tenant].l2, all[tenant].loaded) = (all[tenant].l2.max(new.l2), new.loaded);
        kernels[tenant] = kernel;
        Ok(Self { warnings: self.warnings.clone(), ..Self::with_needs(scenario, kernels, &all)? })
    }

    fn with_needs(scenario: &Scenario, kernels: Vec<Arc<Kernel>>, needs: &[Needs]) -> Result<Self> {
        let tenants = &scenario.tenants;
        let divide = if scenario.nodes.is_empty() { sizes::on_device } else { sizes::on_nodes };
        let sizes = divide(scenario, &kernels, needs)?;
        let (shares, share_of) = shares::divide(scenario)?;
        let (colours, promises) = (colours::divide(scenario)?, Promises::new(scenario, &shares)?);
        let patterns = patterns::compile(scenario)?;
        let member_weights: Vec<f64> = shares
            .iter()
            .map(|share| share.members.iter().map(|&member| f64::from(tenants[member].weights.compute)).sum())
            .collect();
        let (mut distinct, mut places) = (Vec::new(), FxHashMap::default());
        let admit = |(index, kernel): (usize, Arc<Kernel>)| {
            let program = *places.entry(Arc::as_ptr(&kernel)).or_insert_with(|| {
                distinct.push(Arc::clone(&kernel));
                distinct.len() - 1
            });
            let (tenant, share) = (&tenants[index], share_of[index]);
            Ok(Admitted {
                entries: handlers::find(tenant, &kernel)?,
                kernel,
                program,
                sizes: sizes[index].0,
                buffer_bytes: sizes[index].1,
                share,
                promised: shares[share].promised * f64::from(tenant.weights.compute) / member_weights[share],
                colours: colours[index].clone(),
                patterns: patterns[index].clone(),
            })
        };
        let tenants: Vec<_> = kernels.into_iter().enumerate().map(admit).collect::<Result<_>>()?;
        Ok(Self { warnings: warnings::all(scenario, &tenants), tenants, kernels: distinct, shares, promises })
    }

    /// Adds the sizes that were left to it to the resolved scenario.
    pub fn resolve(&self, scenario: &mut Scenario) {
        for (tenant, admitted) in scenario.tenants.iter().zip(&self.tenants) {
            let (resolved, sizes) = (&mut scenario.resolved["tenants"][&tenant.name], admitted.sizes);
            let on_device = [("l1", sizes.scratchpad), ("l2", sizes.handler), ("dram", sizes.dram)];
            for (key, bytes) in
                on_device.map(|(key, bytes)| (key, bytes.into())).into_iter().chain([("host", sizes.host)])
            {
                resolved["memory"][key] = bytes.into();
            }
            if scenario.policy.buffers == Buffers::PerTenant {
                resolved["packet_buffer"] = admitted.buffer_bytes.into();
            }
        }
    }
}

fn needs(scenario: &Scenario, tenant: &Tenant, kernel: &Kernel) -> Result<Needs> {
    check_code_size(tenant, kernel, scenario.device.code_memory)?;
    memory::needs(tenant, kernel, sizes::default_dram_bytes(scenario) > 0)
}

fn check_code_size(tenant: &Tenant, kernel: &Kernel, device_limit: u32) -> Result<()> {
    let (limit, key) = match tenant.code_limit {
        Some((limit, _)) if limit <= device_limit.into() => (limit, "memory.code"),
        _ => (device_limit.into(), "device.code_memory"),
    };
    if kernel.code().len() as u64 <= limit {
        return Ok(());
    }
    Err(Error::new(format!("the kernel has {} bytes of code, and the limit is {}", kernel.code().len(), bytes(limit)))
        .at(tenant.kernel.place(), "")
        .remedy(format!("make the kernel smaller, for one with `fairlane cc -Os`, or raise `{key}`")))
}

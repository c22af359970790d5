//! Decides whether the tenants fit the device, and what each gets of it.

use std::sync::Arc;

use fairlane_kernel::{Kernel, Sizes};
use fairlane_scenario::units::Bytes;
use fairlane_scenario::{Buffers, Error, Generated, Place, Result, Scenario, SourceKind, Tenant, Weights};
use fairlane_sched::ComputePolicy;
use rustc_hash::FxHashMap;

use crate::buffers::UNIT_BYTES;
use crate::{handlers, memory};

pub(crate) const DEFAULT_L1_BYTES: u64 = 16 << 10;
const DEFAULT_L2_BYTES: u64 = 256 << 10;
const DEFAULT_HOST_BYTES: u64 = 1 << 20;
/// An unstated size shrinks no further than one word.
const WORD_BYTES: u64 = 4;

/// What one tenant gets.
#[derive(Debug)]
pub struct Admitted {
    /// Its kernel.
    pub kernel: Arc<Kernel>,
    /// That kernel's place in [`Plan::kernels`].
    pub(crate) program: usize,
    pub(crate) entries: [Option<u32>; 3],
    /// Its memories.
    pub sizes: Sizes,
    /// The most packet memory that it may hold.
    pub buffer_bytes: u64,
    /// The share that it draws on.
    pub share: usize,
    /// Its fraction of the cores when every tenant is busy.
    pub promised: f64,
}

impl Admitted {
    /// The largest packet that both the MTU and its whole buffer allow.
    pub fn max_size(&self, scenario: &Scenario) -> u32 {
        (self.buffer_bytes / UNIT_BYTES * UNIT_BYTES).min(scenario.device.mtu.into()) as u32
    }
}

/// What the schedulers divide among: a group, or a tenant that is in none.
#[derive(Debug)]
pub struct Share {
    /// Its tenants.
    pub members: Vec<usize>,
    /// Its weights.
    pub weights: Weights,
    /// All that it gets under `static`, and a floor under `fair`.
    pub cores: u32,
    /// Its fraction of the cores when every share is busy.
    pub promised: f64,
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
    /// What is allowed, but may not be what was meant.
    pub warnings: Vec<String>,
}

/// One claim on something that is divided.
struct Claim<'a> {
    name: &'a str,
    stated: Option<(u64, &'a Place)>,
    /// Taken besides, whatever is stated.
    extra: u64,
    /// The least and most that it gets if it states nothing.
    unstated: (u64, u64),
    place: &'a Place,
}

/// Something that is divided among claims.
struct Pool<'a> {
    what: &'a str,
    total: u64,
    /// Unstated sizes are a multiple of this, where they can be.
    unit: u64,
    show: fn(u64) -> String,
    remedy: &'a str,
}

impl Pool<'_> {
    /// Gives each claim what it states, and the others equal parts of the rest.
    fn divide(&self, claims: &[Claim]) -> Result<Vec<u64>> {
        let least = |claim: &Claim| claim.extra + claim.stated.map_or(claim.unstated.0, |stated| stated.0);
        let (show, mut left) = (self.show, self.total);
        // Those that state nothing go first, so that the blame falls on a size that can be changed.
        let by_blame = claims
            .iter()
            .filter(|claim| claim.stated.is_none())
            .chain(claims.iter().filter(|claim| claim.stated.is_some()));
        for claim in by_blame {
            left = left.checked_sub(least(claim)).ok_or_else(|| {
                let (asked, has) = (show(claims.iter().map(least).sum()), show(self.total));
                let label = format!(
                    "\"{}\" needs {}; the others leave {}",
                    claim.name.escape_debug(),
                    show(least(claim)),
                    show(left)
                );
                Error::new(format!("tenants ask for {asked} of {}, but the device has {has}", self.what))
                    .at(claim.stated.map_or(claim.place, |stated| stated.1), label)
                    .remedy(self.remedy)
            })?;
        }
        let mut sizes: Vec<_> = claims.iter().map(|claim| least(claim) - claim.extra).collect();
        let mut open: Vec<_> = (0..claims.len()).filter(|&index| claims[index].stated.is_none()).collect();
        // From the neediest down, so that one whose least is above an equal part takes it out of the others' parts.
        open.sort_by_key(|&index| std::cmp::Reverse(sizes[index]));
        left += open.iter().map(|&index| sizes[index]).sum::<u64>();
        let mut part = 0;
        for (done, &index) in open.iter().enumerate() {
            if part == 0 && sizes[index] <= left / (open.len() - done) as u64 {
                part = left / (open.len() - done) as u64;
                part -= part % if part >= self.unit { self.unit } else { WORD_BYTES };
            }
            sizes[index] = sizes[index].max(part.min(claims[index].unstated.1));
            left -= sizes[index];
        }
        Ok(sizes)
    }
}

fn bytes(count: u64) -> String {
    Bytes(count).to_string()
}

fn stated(size: &Option<(u64, Place)>) -> Option<(u64, &Place)> {
    size.as_ref().map(|(bytes, place)| (*bytes, place))
}

impl Plan {
    /// Admits the tenants, given each one's kernel. Those that share a binary must share its `Arc`.
    pub fn new(scenario: &Scenario, kernels: Vec<Arc<Kernel>>) -> Result<Self> {
        let Scenario { device, tenants, .. } = scenario;
        let mut needs = Vec::with_capacity(tenants.len());
        for (tenant, kernel) in tenants.iter().zip(&kernels) {
            check_code_size(tenant, kernel, device.code_memory)?;
            needs.push(memory::needs(tenant, kernel)?);
        }
        let (l1, l2) = divide_memories(scenario, &kernels, &needs)?;
        let buffers = divide_packet_memory(scenario)?;
        let (shares, share_of) = shares(scenario)?;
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
            let host = tenant.memory.host.as_ref().map_or(DEFAULT_HOST_BYTES.max(needs[index].host), |stated| stated.0);
            Ok(Admitted {
                entries: handlers::find(tenant, &kernel)?,
                kernel,
                program,
                sizes: Sizes { scratchpad: l1[index] as u32, handler: l2[index] as u32, host },
                buffer_bytes: buffers[index],
                share,
                promised: shares[share].promised * f64::from(tenant.weights.compute) / member_weights[share],
            })
        };
        let tenants: Vec<_> = kernels.into_iter().enumerate().map(admit).collect::<Result<_>>()?;
        Ok(Self { warnings: warnings(scenario, &tenants), tenants, kernels: distinct, shares })
    }

    /// Adds the sizes that were left to it to the resolved scenario.
    pub fn resolve(&self, scenario: &mut Scenario) {
        for (tenant, admitted) in scenario.tenants.iter().zip(&self.tenants) {
            let (resolved, sizes) = (&mut scenario.resolved["tenants"][&tenant.name], admitted.sizes);
            for (key, bytes) in [("l1", sizes.scratchpad.into()), ("l2", sizes.handler.into()), ("host", sizes.host)] {
                resolved["memory"][key] = bytes.into();
            }
            if scenario.policy.buffers == Buffers::PerTenant {
                resolved["packet_buffer"] = admitted.buffer_bytes.into();
            }
        }
    }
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

fn divide_memories(
    scenario: &Scenario,
    kernels: &[Arc<Kernel>],
    needs: &[memory::Needs],
) -> Result<(Vec<u64>, Vec<u64>)> {
    let Scenario { device, tenants, .. } = scenario;
    let (mut l1_claims, mut l2_claims) = (Vec::new(), Vec::new());
    for ((tenant, kernel), needs) in tenants.iter().zip(kernels).zip(needs) {
        let claim = |size, extra, least: u64, default| Claim {
            name: &tenant.name,
            stated: stated(size),
            extra,
            unstated: (least.max(WORD_BYTES), default),
            place: &tenant.place,
        };
        let data_bytes = u64::from(kernel.globals_bytes()) + kernel.constants().len() as u64;
        l1_claims.push(claim(&tenant.memory.l1, 0, needs.l1, DEFAULT_L1_BYTES));
        l2_claims.push(claim(&tenant.memory.l2, data_bytes, needs.l2, DEFAULT_L2_BYTES));
    }
    let reserved = u64::from(device.l1_packets) + u64::from(device.slots_per_cluster) * u64::from(device.stack);
    let l1 = Pool {
        what: "each cluster's L1 memory, beside its stacks and packets",
        total: device.l1_memory.saturating_sub(reserved),
        unit: 64,
        show: bytes,
        remedy: "lower a tenant's `memory.l1`, or raise `device.l1_memory`",
    };
    let remedy =
        "lower a tenant's `memory.l2`, or raise `device.l2_memory`; a kernel's globals and constants count too";
    let l2 = Pool { what: "L2 memory", total: device.l2_memory, remedy, ..l1 };
    Ok((l1.divide(&l1_claims)?, l2.divide(&l2_claims)?))
}

fn divide_packet_memory(scenario: &Scenario) -> Result<Vec<u64>> {
    let total = scenario.device.packet_memory;
    let claims = scenario.tenants.iter().map(|tenant| Claim {
        name: &tenant.name,
        stated: stated(&tenant.packet_buffer),
        extra: 0,
        unstated: (UNIT_BYTES, u64::MAX),
        place: &tenant.place,
    });
    let remedy = "lower a tenant's `packet_buffer`, or raise `device.packet_memory`";
    let pool = Pool { what: "packet memory", total, unit: UNIT_BYTES, show: bytes, remedy };
    match scenario.policy.buffers {
        Buffers::PerTenant => pool.divide(&claims.collect::<Vec<_>>()),
        Buffers::Shared => Ok(claims.map(|_| total).collect()),
    }
}

/// The shares, and each tenant's.
fn shares(scenario: &Scenario) -> Result<(Vec<Share>, Vec<usize>)> {
    let (mut shares, mut claims, mut share_of) = (Vec::<Share>::new(), Vec::new(), Vec::new());
    let mut of_group = vec![None; scenario.groups.len()];
    let is_static = scenario.policy.compute == ComputePolicy::Static;
    for (index, tenant) in scenario.tenants.iter().enumerate() {
        let share = tenant.group.map_or(shares.len(), |group| *of_group[group].get_or_insert(shares.len()));
        if share == shares.len() {
            let (name, place, weights, cores) = match tenant.group.map(|group| &scenario.groups[group]) {
                Some(group) => (&group.name, &group.place, group.weights, &group.cores),
                None => (&tenant.name, &tenant.place, tenant.weights, &tenant.cores),
            };
            let stated = cores.as_ref().map(|(cores, place)| (u64::from(*cores), place));
            claims.push(Claim { name, stated, extra: 0, unstated: (is_static.into(), is_static.into()), place });
            shares.push(Share { members: Vec::new(), weights, cores: 0, promised: 0.0 });
        }
        shares[share].members.push(index);
        share_of.push(share);
    }
    let total = scenario.device.cores();
    let remedy =
        "lower a tenant's `cores`, or raise `device.clusters`; under \"static\" every tenant needs one at least";
    let pool = Pool { what: "the cores", total: total.into(), unit: 1, show: |cores| cores.to_string(), remedy };
    let reserved = pool.divide(&claims)?;
    if is_static || scenario.policy.compute == ComputePolicy::Fair {
        shares.iter_mut().zip(reserved).for_each(|(share, cores)| share.cores = cores as u32);
    }
    if is_static {
        // Each core that is left goes to whichever of those without `cores` has the fewest for its weight.
        for _ in shares.iter().map(|share| share.cores).sum()..total {
            let open =
                shares.iter_mut().zip(&claims).filter(|(_, claim)| claim.stated.is_none()).map(|(share, _)| share);
            let fewest =
                open.min_by_key(|share| (u64::from(2 * share.cores + 1) << 32) / u64::from(share.weights.compute));
            fewest.into_iter().for_each(|share| share.cores += 1);
        }
    }
    promise(&mut shares, total, is_static);
    Ok((shares, share_of))
}

/// Each share is promised its floor, or its weight's part of what the floors above theirs leave.
fn promise(shares: &mut [Share], cores: u32, is_static: bool) {
    let mut by_floor: Vec<_> = shares.iter_mut().collect();
    let floor_per_weight = |share: &Share| f64::from(share.cores) / f64::from(share.weights.compute);
    by_floor.sort_by(|a, b| floor_per_weight(b).total_cmp(&floor_per_weight(a)));
    let (mut left, mut weight) =
        (f64::from(cores), by_floor.iter().map(|share| f64::from(share.weights.compute)).sum::<f64>());
    for share in by_floor {
        let weighted = if is_static { 0.0 } else { left * f64::from(share.weights.compute) / weight };
        let own = weighted.max(share.cores.into());
        (left, weight, share.promised) =
            (left - own, weight - f64::from(share.weights.compute), own / f64::from(cores));
    }
}

fn warnings(scenario: &Scenario, admitted: &[Admitted]) -> Vec<String> {
    let any = |has: fn(&Tenant) -> bool| scenario.tenants.iter().any(has);
    let keeps_cores = matches!(scenario.policy.compute, ComputePolicy::Fair | ComputePolicy::Static);
    let cases = [
        (scenario.sources.is_empty(), "there is no [[traffic]], so no packet will arrive"),
        (!keeps_cores && any(|tenant| tenant.cores.is_some()), "`cores` has no effect under this `policy.compute`"),
        (
            scenario.policy.buffers == Buffers::Shared && any(|tenant| tenant.packet_buffer.is_some()),
            "`packet_buffer` has no effect while `policy.buffers` is \"shared\"",
        ),
    ];
    let name = |tenant: usize| scenario.tenants[tenant].name.escape_debug();
    let too_large = scenario.sources.iter().find_map(|source| {
        let SourceKind::Generated(Generated { tenant, size, .. }) = &source.kind else { return None };
        let (most, largest) = (admitted[*tenant].max_size(scenario), size.largest(scenario.device.mtu));
        (largest > most).then(|| {
            let key = if most < scenario.device.mtu { "its `packet_buffer`" } else { "`device.mtu`" };
            format!(
                "\"{}\" gets packets of up to {largest} bytes, and drops those above {most}: raise {key}",
                name(*tenant)
            )
        })
    });
    let never_marked = (0..admitted.len())
        .find(|&tenant| scenario.tenants[tenant].ecn_threshold.is_some_and(|at| at >= admitted[tenant].buffer_bytes))
        .map(|tenant| {
            format!("the `ecn_threshold` of \"{}\" is not below its buffer, so nothing is marked", name(tenant))
        });
    cases.iter().filter(|case| case.0).map(|case| case.1.into()).chain(too_large).chain(never_marked).collect()
}

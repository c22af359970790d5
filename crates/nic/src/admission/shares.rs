//! What each tenant or group is promised of the cores and the links.

use fairlane_scenario::units::Rate;
use fairlane_scenario::{Egress, Result, Scenario, Weights};
use fairlane_sched::{Bounds, ComputePolicy, Pace};

use super::pool::{Claim, Pool};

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
    /// Its rates on each link.
    pub egress: Egress,
}

impl Share {
    /// Its rates for a shaper, whose clock ticks at `hertz`. See [`Pace`] for `slack_ticks`.
    pub fn bounds(&self, hertz: u64, slack_ticks: u32) -> Bounds {
        let pace = |rate: f64| Pace::new(rate as u64, hertz, slack_ticks);
        Bounds { floor: self.egress.min.map(pace), cap: self.egress.max.map(pace) }
    }
}

/// The shares, and each tenant's.
pub(super) fn divide(scenario: &Scenario) -> Result<(Vec<Share>, Vec<usize>)> {
    let (mut shares, mut claims, mut share_of) = (Vec::<Share>::new(), Vec::new(), Vec::new());
    let mut of_group = vec![None; scenario.groups.len()];
    let is_partitioned = scenario.policy.compute == ComputePolicy::Static;
    // A node has too few workers to give each tenant its own.
    let is_static = is_partitioned && scenario.nodes.is_empty();
    for (index, tenant) in scenario.tenants.iter().enumerate() {
        let share = tenant.group.map_or(shares.len(), |group| *of_group[group].get_or_insert(shares.len()));
        if share == shares.len() {
            let (name, place, weights, cores, egress) = match tenant.group.map(|group| &scenario.groups[group]) {
                Some(group) => (&group.name, &group.place, group.weights, &group.cores, &group.egress),
                None => (&tenant.name, &tenant.place, tenant.weights, &tenant.cores, &tenant.egress),
            };
            let stated = cores.as_ref().map(|(cores, place)| (u64::from(*cores), place));
            claims.push(Claim { name, stated, extra: 0, unstated: (is_static.into(), is_static.into()), place });
            shares.push(Share { members: Vec::new(), weights, cores: 0, promised: 0.0, egress: egress.clone() });
        }
        shares[share].members.push(index);
        share_of.push(share);
    }
    admit_minimums(scenario, &shares, &claims)?;
    let (total, owner, remedy) = match scenario.nodes.iter().min_by_key(|node| node.workers) {
        Some(node) => (
            node.workers,
            format!("node \"{}\"", node.name.escape_debug()),
            "lower a tenant's `cores`, or raise the node's `workers`",
        ),
        None => (
            scenario.device.cores(),
            "the device".into(),
            "lower a tenant's `cores`, or raise `device.clusters` or `device.cores`; under \"static\" every tenant needs one at least",
        ),
    };
    let show = |cores: u64| cores.to_string();
    let pool = Pool { what: "the cores", owner: &owner, total: total.into(), unit: 1, show, remedy };
    let reserved = pool.divide(&claims)?;
    if is_partitioned || scenario.policy.compute == ComputePolicy::Fair {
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

/// Every link must be able to carry all the minimums at once. A port without a `rate` is taken to have the device's.
fn admit_minimums(scenario: &Scenario, shares: &[Share], of_cores: &[Claim]) -> Result<()> {
    let link = scenario.device.link_bits_per_second;
    let ports = scenario.nodes.iter().flat_map(|node| &node.ports);
    let rates = ports.map(|port| (port.bits_per_second.unwrap_or(link), port));
    let (rate, owner, remedy) = match rates.min_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((rate, port)) => (
            rate,
            format!("port \"{}\"", port.name.escape_debug()),
            "lower an `egress.min`, or raise the port's `rate`",
        ),
        None => (link, "the link".into(), "lower an `egress.min`, or raise `device.link`"),
    };
    let claims = shares.iter().zip(of_cores).map(|(Share { egress, .. }, claim)| Claim {
        stated: egress.min.map(|min| (min as u64, &egress.place)),
        unstated: (0, 0),
        ..*claim
    });
    let show = |rate: u64| Rate::Bits(rate as f64).to_string();
    let pool = Pool { what: "egress", owner: &owner, total: rate as u64, unit: 1, show, remedy };
    pool.divide(&claims.collect::<Vec<_>>()).map(drop)
}

//! The service as a cluster sees it: something that takes scenarios and peers.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fairlane_cluster::{Applied, Membership, Served, Stored};
use fairlane_kernel::Kernel;
use fairlane_report::{Engine, Report};
use fairlane_scenario::units::Bytes;
use fairlane_scenario::{Chain, Error, Program, Purpose, Result, Scenario, Written, in_real_folder};

use super::apply::{Likes, check_sizes};
use super::{Service, Shared, stopping};
use crate::Admission;
use crate::control::{pack, unpack};

/// For the links to its peers, before a node says that it is ready.
const MEETING_PATIENCE: Duration = Duration::from_secs(1);

/// What the nodes of `own` would be with a scenario of the cluster's, and its tenants' kernels.
fn compose(own: &Written, shared: &Written, stored: &Stored) -> Result<(Scenario, Vec<Arc<Kernel>>)> {
    let scenario = Scenario::in_cluster(own, Some(shared))?;
    unpack(&stored.kernels, &stored.kernel_of, &scenario).map(|kernels| (scenario, kernels))
}

impl Admission {
    /// The same nodes, with no tenants. So those of a cluster start.
    pub(crate) fn vacated(&self) -> Result<Self> {
        self.beside(Scenario::in_cluster(&self.scenario.written, None)?, Vec::new())
    }

    /// Admits another scenario to the same nodes.
    fn beside(&self, mut scenario: Scenario, kernels: Vec<Arc<Kernel>>) -> Result<Self> {
        scenario.keep_nodes(|node| self.scenario.nodes.iter().any(|served| served.name == node.name));
        Self::new(scenario, kernels, None)
    }

    /// As a cluster keeps it.
    pub(crate) fn stored(&self) -> Stored {
        let (kernels, kernel_of) = pack(self.plan.tenants.iter().map(|tenant| &tenant.kernel));
        Stored::new(self.scenario.written.clone(), kernels, kernel_of)
    }

    pub(crate) fn has_tenants(&self) -> bool {
        !self.scenario.tenants.is_empty() || !self.scenario.chains.is_empty() || !self.scenario.requesters.is_empty()
    }

    fn has_tenants_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|admission| &admission.scenario);
        // The resolved scenario hides the values in `env`.
        let environments = |scenario: &Scenario| -> BTreeSet<_> {
            let functions = scenario.chains.iter().flat_map(|chain| chain.functions.iter().map(move |it| (chain, it)));
            let named = functions.map(|(chain, it)| (chain.name.clone(), it.name.clone(), it.grants.env.clone()));
            named.collect()
        };
        let (mut likes, mut pairs) = (Likes::default(), self.plan.tenants.iter().zip(&other.plan.tenants));
        ["policy", "groups", "accelerators", "tenants"].iter().all(|key| own.resolved[key] == others.resolved[key])
            && environments(own) == environments(others)
            && pairs.all(|(one, other)| Arc::ptr_eq(&likes.first(&one.kernel), &likes.first(&other.kernel)))
    }

    /// The size of the pool that a tenant of that name has here, if that differs.
    fn other_pool(&self, chain: &Chain) -> Option<u64> {
        self.scenario
            .chains
            .iter()
            .find(|old| old.name == chain.name)
            .map(|old| old.pool.0)
            .filter(|&old| old != chain.pool.0)
    }

    /// Refuses to change a pool, on whichever nodes it is.
    fn check_pools(&self, next: &Self) -> Result<()> {
        for chain in &next.scenario.chains {
            if let Some(old) = self.other_pool(chain) {
                return Err(Error::new(format!("{:?} cannot be resized while it runs", chain.name))
                    .at(&chain.pool.1, format!("its `pool` is {}", Bytes(old)))
                    .remedy("keep the size; or remove the tenant with one `apply`, and add it with the next"));
            }
        }
        Ok(())
    }
}

impl Service {
    /// Admits `scenario` as [`apply`](Self::apply) would, and changes nothing.
    fn rehearse(&self, scenario: Scenario, kernels: Vec<Arc<Kernel>>) -> Result<()> {
        if self.is_draining {
            return Err(stopping());
        }
        let next = self.admission.beside(scenario, kernels)?;
        check_sizes(&self.admission, &next).and_then(|()| self.admission.check_pools(&next))?;
        self.functions.prepare(&next.scenario)?;
        self.doors.prepare(&next.scenario).map(drop)
    }
}

impl Served for Shared {
    fn adopt(&self, stored: &Stored, is_next: bool) -> Result<Vec<String>> {
        let current = self.lock().admission.clone();
        let (own, shared) = (&current.scenario.written, stored.written());
        if !is_next && current.has_tenants() {
            // A tenant with other sizes was removed and added while this node was not following.
            let next = compose(own, &shared, stored).and_then(|(next, kernels)| current.beside(next, kernels))?;
            let (mut kept, mut kernels) = compose(own, &shared, stored)?;
            kept.chains.retain(|chain| current.other_pool(chain).is_none());
            if check_sizes(&current, &next).is_err() {
                (kept.tenants, kept.groups, kernels) = Default::default();
            }
            if (kept.chains.len(), kept.tenants.len()) != (next.scenario.chains.len(), next.scenario.tenants.len()) {
                tracing::warn!("a tenant was resized in revisions that this node missed, so it starts afresh");
                self.lock().apply(kept, kernels)?;
            }
        }
        let (scenario, kernels) = compose(own, &shared, stored)?;
        self.lock().apply(scenario, kernels).map(|(_, warnings)| warnings)
    }

    fn settle(&self) -> Vec<String> {
        Self::settle(self)
    }

    fn meet(&self, members: &[(String, SocketAddr)]) {
        self.lock().functions.meet(members);
    }
}

impl Shared {
    /// Takes the cluster's tenants, which may not be those of the nodes' own `file`.
    pub(crate) fn join(self: &Arc<Self>, membership: &Membership, file: &Admission) -> Result<()> {
        let addresses = self.lock().functions.addresses();
        membership.join(self.clone(), &addresses, &file.stored())?;
        if file.has_tenants() && !file.has_tenants_of(&self.lock().admission) {
            let (path, revision) = (file.scenario.written.path.display(), membership.report().revision);
            tracing::warn!(
                "the tenants in {path} differ from the cluster's revision {revision}, which this node serves; \
                 `fairlane ctl SOCKET apply` changes the cluster's"
            );
        }
        let begun = Instant::now();
        while !has_met_all(&self.lock().report()) && begun.elapsed() < MEETING_PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Has every node serve what is `written`. Gives where it does, and the warnings.
    pub(crate) fn apply_to_cluster(
        &self,
        membership: &Membership,
        written: &Written,
        stored: Stored,
    ) -> Result<(String, Vec<String>)> {
        // Such is the file of a node that has only joined.
        if written.keys()?.get("tenants").is_none() {
            return Err(Error::new(format!("{} says nothing of tenants", written.path.display()))
                .remedy("apply the file that has the cluster's; to remove them all, write the line `[tenants]`"));
        }
        let own = self.lock().admission.scenario.written.clone();
        let (scenario, _) = compose(&own, written, &stored)?;
        let alone = Scenario::parse(&written.text, &written.path, &written.settings, Purpose::Serve).ok();
        let clusters = alone.as_ref().and_then(|alone| alone.cluster.as_ref()).zip(scenario.cluster.as_ref());
        if let Some((meant, own)) = clusters.filter(|(meant, own)| meant.name != own.name) {
            return Err(Error::new(format!("that is for cluster {}, and this node is in {}", meant.name, own.name))
                .at(&meant.place, "")
                .remedy("apply it at a node of that cluster, or take its `[cluster]` out"));
        }
        let check = || compose(&own, written, &stored).and_then(|(next, kernels)| self.lock().rehearse(next, kernels));
        let Applied { revision, members, serving, mut warnings } = membership.apply(stored.clone(), check)?;
        warnings.extend(misplaced(&scenario, &members).chain(passed_over(&scenario, written, alone.as_ref())));
        let nodes = if serving.is_empty() { "no node yet".into() } else { serving.join(", ") };
        Ok((format!("cluster as revision {revision}, on {nodes}"), warnings))
    }
}

fn has_met_all(report: &Report) -> bool {
    let members = || report.cluster.iter().flat_map(|cluster| &cluster.members);
    report.engines.iter().all(|Engine { node, links, .. }| {
        links.iter().all(|link| link.up)
            && members().all(|member| member.node == *node || links.iter().any(|link| link.peer == member.node))
    })
}

fn misplaced<'a>(scenario: &'a Scenario, members: &'a BTreeSet<String>) -> impl Iterator<Item = String> + 'a {
    let functions = scenario.chains.iter().flat_map(|chain| &chain.functions);
    let named = BTreeSet::from_iter(functions.flat_map(|function| function.placement.nodes.iter().flatten()));
    let absent = named.into_iter().filter(|node| !members.contains(*node));
    absent.map(|node| format!("functions are placed on node {node:?}, which the cluster does not have at present"))
}

/// Where the file that was applied says something else than comes of it in `scenario`.
fn passed_over(scenario: &Scenario, written: &Written, alone: Option<&Scenario>) -> Vec<String> {
    let mut warnings = Vec::new();
    for (name, table) in alone.iter().filter_map(|alone| alone.resolved["nodes"].as_object()).flatten() {
        if scenario.resolved["nodes"].get(name).is_some_and(|own| own != table) {
            warnings.push(format!("the table of node {name:?} is not applied: a node reads its own as it starts"));
        }
    }
    let mut functions = scenario.chains.iter().flat_map(|chain| &chain.functions);
    let [own, applied] = [&scenario.written, written].map(|it| in_real_folder(&it.path));
    if own.parent() != applied.parent()
        && functions.any(|it| matches!(&it.program.0, Program::Named(name) if Path::new(name).is_relative()))
    {
        warnings.push(format!("in a cluster, paths are relative to each node's own file, such as {}", own.display()));
    }
    warnings
}

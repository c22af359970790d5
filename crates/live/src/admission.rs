//! Whether a scenario can be served, and how a node departs from the device that it describes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fairlane_kernel::Kernel;
use fairlane_nic::Plan;
use fairlane_scenario::{
    Buffers, Error, HOST, Node, Overflow, Port, PortKind, Result, Scenario, Side, Source, SourceKind, Tenant, UDP,
    suggest,
};
use fairlane_sched::ComputePolicy;
use fairlane_traffic::Matcher;

use crate::Promises;

/// A scenario whose tenants fit its nodes, or its device if it has none.
#[derive(Clone)]
pub struct Admission {
    /// With the sizes that were left to the plan.
    pub scenario: Arc<Scenario>,
    /// What each tenant gets.
    pub plan: Arc<Plan>,
    /// What their processes get of accelerators.
    pub promises: Arc<Promises>,
    pub(crate) matcher: Arc<Matcher>,
}

impl Admission {
    /// For the node that is `picked`, or for all. See [`Plan::new`] for `kernels`.
    pub fn new(mut scenario: Scenario, kernels: Vec<Arc<Kernel>>, picked: Option<&str>) -> Result<Self> {
        if let Some(name) = picked {
            let remedy = suggest(name, scenario.nodes.iter().map(|node| node.name.as_str()));
            scenario.keep_nodes(|node| node.name == name);
            if scenario.nodes.is_empty() {
                return Err(Error::new(format!("there is no node \"{}\"", name.escape_debug())).remedy(remedy));
            }
        }
        if let Some(cluster) = scenario.cluster.as_ref().filter(|_| scenario.nodes.is_empty()) {
            return Err(Error::new("there is no node to join the cluster")
                .at(&cluster.place, "")
                .remedy("add this machine's, as `[nodes.NAME]` with a `fabric` and a `fabric_secret`"));
        }
        let machine = rustix::system::sysinfo();
        let part = machine.totalram as u64 * u64::from(machine.mem_unit) / scenario.nodes.len().max(1) as u64;
        scenario.nodes.iter_mut().for_each(|node| node.memory = node.memory.or(Some(part)));
        let (mut plan, matcher) = (plan(&scenario, kernels)?, Arc::new(Matcher::new(&scenario.tenants)?));
        let promises = Arc::new(Promises::new(&scenario, &plan)?);
        plan.warnings.extend(promises.warnings(&scenario));
        plan.resolve(&mut scenario);
        Ok(Self { scenario: Arc::new(scenario), plan: Arc::new(plan), promises, matcher })
    }

    /// The same, but for one tenant's kernel.
    pub(crate) fn with_kernel(&self, tenant: usize, kernel: Arc<Kernel>) -> Result<Self> {
        Ok(Self { plan: Arc::new(self.plan.with_kernel(&self.scenario, tenant, kernel)?), ..self.clone() })
    }

    /// Whether its packets come from `[[traffic]]`.
    pub(crate) fn is_replay(&self) -> bool {
        self.scenario.nodes.is_empty()
    }

    pub(crate) fn tenant(&self, name: &str) -> Result<usize> {
        let mut names = self.scenario.tenants.iter().map(|tenant| tenant.name.as_str());
        let remedy = names.clone();
        names.position(|known| known == name).ok_or_else(|| {
            if self.scenario.requesters.iter().any(|requester| requester.name == name) {
                return Error::new(format!("\"{}\" has no kernel", name.escape_debug()))
                    .remedy("give it one, with `apply`");
            }
            Error::new(format!("there is no tenant \"{}\"", name.escape_debug())).remedy(suggest(name, remedy))
        })
    }
}

/// Checks what nodes read only as they start. It contacts nobody.
pub fn check_credentials(scenario: &Scenario) -> Result<()> {
    fairlane_chain::check_credentials(scenario)?;
    fairlane_cluster::Applicant::new(scenario).map(drop)
}

/// A tenant has its socket and its saved memories on each node. If the scenario has several, the node's name ends each.
pub(crate) fn on_node(path: &Path, scenario: &Scenario, node: &Node) -> PathBuf {
    let (mut path, nodes) = (path.as_os_str().to_owned(), scenario.resolved["nodes"].as_object());
    path.extend([".", &node.name].map(OsStr::new).into_iter().filter(|_| nodes.is_some_and(|nodes| nodes.len() > 1)));
    path.into()
}

/// Two `udp` ports among `nodes` that cannot both be open on one machine.
fn clash(nodes: &[Node]) -> Option<[&Port; 2]> {
    let mut by_number: HashMap<u16, Vec<(IpAddr, &Port)>> = HashMap::new();
    nodes.iter().flat_map(|node| &node.ports).find_map(|port| {
        let PortKind::Udp { listen } = port.kind else { return None };
        let covers =
            |wide: IpAddr, other: IpAddr| wide == other || wide.is_unspecified() && (wide.is_ipv6() || other.is_ipv4());
        let (earlier, own) = (by_number.entry(listen.port()).or_default(), listen.ip());
        let first =
            earlier.iter().find(|(it, _)| listen.port() != 0 && (covers(*it, own) || covers(own, *it))).map(|it| it.1);
        earlier.push((own, port));
        Some([first?, port])
    })
}

fn plan(scenario: &Scenario, kernels: Vec<Arc<Kernel>>) -> Result<Plan> {
    let (mut plan, policy, is_live) = (Plan::new(scenario, kernels)?, scenario.policy, !scenario.nodes.is_empty());
    if let Some([first, second]) = scenario.nodes.chunks(1).find_map(clash) {
        let error = Error::new("two ports of a node listen on one address").at(&first.place, "").at(&second.place, "");
        return Err(error.remedy("remove one; 0.0.0.0 and [::] take in every address"));
    }
    let has_xdp =
        scenario.nodes.iter().flat_map(|node| &node.ports).any(|port| matches!(port.kind, PortKind::Xdp { .. }));
    let names_host = scenario.tenants.iter().any(|tenant| tenant.forward_to.0.iter().any(|name| name == HOST));
    let any = |has: fn(&Tenant) -> bool| scenario.tenants.iter().any(has);
    let is_from_host = |source: &Source| matches!(&source.kind, SourceKind::Generated(it) if it.from == Side::Host);
    let cases = [
        (
            is_live && any(|tenant| tenant.host.as_ref().is_some_and(|host| host.address.is_none())),
            "a `host` needs an `address` on a node, or what is sent to it is lost",
        ),
        (
            !is_live && (any(|tenant| tenant.host.is_some()) || scenario.sources.iter().any(is_from_host)),
            "a replay has no host: what is sent there is lost, and nothing comes from there",
        ),
        (any(|tenant| tenant.colours.is_some()), "a node does not partition its cache, so `colours` has no effect"),
        (
            !is_live && scenario.sources.is_empty() && scenario.request_sources.is_empty(),
            "to serve real packets, add a node: the line `[nodes.here]` is enough",
        ),
        (
            clash(&scenario.nodes).is_some(),
            "two nodes listen on one address: give them other `ports`, or a machine each",
        ),
        (
            is_live && names_host && !has_xdp,
            "only an `xdp` port has a way to \"host\", so what is forwarded there is lost",
        ),
        (policy.compute == ComputePolicy::Static, "a node serves \"static\" as \"fair\", and lends what is idle"),
        (is_live && policy.overflow == Overflow::Pause, "a node cannot pause its senders, so a full buffer drops"),
        (is_live && policy.buffers == Buffers::Shared, "on a node, each tenant has a buffer of its own"),
    ];
    plan.warnings.extend(fairlane_chain::admit(scenario)?);
    plan.warnings.extend(cases.iter().filter(|case| case.0).map(|case| case.1.into()));
    let unreachable = scenario.tenants.iter().find(|tenant| !scenario.nodes.iter().any(|node| reaches(node, tenant)));
    plan.warnings.extend(unreachable.filter(|_| is_live).map(|tenant| {
        let name = tenant.name.escape_debug();
        format!("no port can bring a packet that \"{name}\" matches: add one that listens on its `dst_port`")
    }));
    Ok(plan)
}

fn reaches(node: &Node, tenant: &Tenant) -> bool {
    node.ports.iter().any(|port| {
        let PortKind::Udp { listen } = port.kind else { return true };
        tenant.rules.iter().any(|rule| {
            rule.proto.is_none_or(|proto| proto == UDP)
                && rule.dst.is_none_or(|net| listen.ip().is_unspecified() || net.contains(&listen.ip()))
                && rule
                    .dst_port
                    .is_none_or(|(first, last)| listen.port() == 0 || (first..=last).contains(&listen.port()))
        })
    })
}

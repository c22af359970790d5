//! What is allowed, but may not be what was meant.

use std::collections::HashSet;

use fairlane_scenario::{Answers, Buffers, Generated, KernelSource, Scenario, Side, SourceKind, Tenant};
use fairlane_sched::ComputePolicy;

use super::{Admitted, terms};
use crate::Handler;

/// What `builtin:kvs` needs.
const KVS_MTU: u32 = 1480;
const KVS_STACK_BYTES: u32 = 2560;

pub(super) fn all(scenario: &Scenario, admitted: &[Admitted]) -> Vec<String> {
    let any = |has: fn(&Tenant) -> bool| scenario.tenants.iter().any(has);
    let keeps_cores = matches!(scenario.policy.compute, ComputePolicy::Fair | ComputePolicy::Static);
    let is_shared = scenario.policy.buffers == Buffers::Shared && scenario.nodes.is_empty();
    let is_quiet = scenario.sources.is_empty() && scenario.request_sources.is_empty() && scenario.nodes.is_empty();
    let cases = [
        (is_quiet, "there is no [[traffic]], so no packet will arrive"),
        (!keeps_cores && any(|tenant| tenant.cores.is_some()), "`cores` has no effect under this `policy.compute`"),
        (
            is_shared && any(|tenant| tenant.packet_buffer.is_some()),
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
    let from_host = scenario.sources.iter().filter_map(|source| match source.kind {
        SourceKind::Generated(Generated { tenant, from: Side::Host, .. }) => Some(tenant),
        _ => None,
    });
    let answered = (0..admitted.len())
        .filter(|&tenant| scenario.tenants[tenant].host.as_ref().is_some_and(|host| host.answers != Answers::Nothing));
    let unheard = from_host.chain(answered).find(|&it| admitted[it].entries[Handler::FromHost as usize].is_none()).map(
        |tenant| {
            format!("\"{}\" has no handler `fairlane_from_host`, so packets from its host go no further", name(tenant))
        },
    );
    let others = [too_large, never_marked, unheard, of_idle(scenario).filter(|_| !is_quiet), of_kvs(scenario)];
    let cases = cases.iter().filter(|case| case.0).map(|case| case.1.into());
    cases.chain(others.into_iter().flatten()).chain(terms::warnings(scenario)).collect()
}

/// A forgotten `kernel` leaves a tenant that does nothing.
fn of_idle(Scenario { tenants, requesters, request_sources, nodes, .. }: &Scenario) -> Option<String> {
    let sending: HashSet<_> = request_sources.iter().map(|source| source.requester).collect();
    let is_idle = |&index: &usize| !sending.contains(&index) && requesters[index].allotments.is_empty();
    let name =
        requesters[(tenants.len()..requesters.len()).find(is_idle).filter(|_| nodes.is_empty())?].name.escape_debug();
    Some(format!("\"{name}\" has neither a kernel nor requests to an accelerator, so it does nothing"))
}

fn of_kvs(Scenario { tenants, device, nodes, .. }: &Scenario) -> Option<String> {
    let is_kvs = |tenant: &&Tenant| matches!(&tenant.kernel, KernelSource::Builtin(name, _) if name == "kvs");
    tenants.iter().filter(is_kvs).find_map(|tenant| {
        let has_server =
            tenant.host.as_ref().is_some_and(|host| !nodes.is_empty() || host.answers == Answers::Memcached);
        let needs = [
            (has_server, "`host = { address = \"127.0.0.1:11212\", answers = \"memcached\" }`, or the like".into()),
            (device.mtu >= KVS_MTU, format!("a `device.mtu` of {KVS_MTU}")),
            (device.stack >= KVS_STACK_BYTES, format!("a `device.stack` of {KVS_STACK_BYTES}")),
        ];
        let (_, lacking): (bool, String) = needs.into_iter().find(|(has, _)| !has)?;
        Some(format!("\"{}\" runs `builtin:kvs`, which needs {lacking}", tenant.name.escape_debug()))
    })
}

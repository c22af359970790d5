//! Changes the tenants of running nodes. All that can fail is done first, on the side; then each worker switches
//! between two turns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fairlane_kernel::Kernel;
use fairlane_nic::write_params;
use fairlane_scenario::{Error, Result, Scenario};

use super::crew::Crew;
use super::ports::Change;
use super::{Service, stopping};
use crate::Admission;
use crate::clock::Clock;
use crate::generation::Generation;
use crate::worker::{Command, Equipment};

/// What a kernel does: its sections, the size of its globals, and its symbols. Two builds of one source can differ in
/// the rest, such as the folder that they were made in.
type Essence<'a> = ([&'a [u8]; 4], u32, Vec<(&'a str, u32)>);

/// Kernels that do the same.
#[derive(Default)]
pub(super) struct Likes<'a> {
    by_essence: HashMap<Essence<'a>, &'a Arc<Kernel>>,
    by_address: HashMap<*const Kernel, &'a Arc<Kernel>>,
}

impl<'a> Likes<'a> {
    /// The first that it has been given of those like `kernel`.
    pub(super) fn first(&mut self, kernel: &'a Arc<Kernel>) -> Arc<Kernel> {
        Arc::clone(self.by_address.entry(Arc::as_ptr(kernel)).or_insert_with(|| {
            let sections = [kernel.code(), kernel.constants(), kernel.globals(), kernel.handler_data()];
            self.by_essence.entry((sections, kernel.globals_bytes(), kernel.symbols().collect())).or_insert(kernel)
        }))
    }
}

impl Service {
    /// Serves `scenario` from now on. Gives what changed, and its warnings.
    pub(crate) fn apply(&mut self, mut scenario: Scenario, kernels: Vec<Arc<Kernel>>) -> Result<(String, Vec<String>)> {
        let current = self.admission.clone();
        check_fixed(&current.scenario, &scenario)?;
        // Nodes are known by their places from here on.
        let place = |name: &String| current.scenario.nodes.iter().position(|served| served.name == *name);
        scenario.keep_nodes(|node| place(&node.name).is_some());
        scenario.nodes.sort_by_cached_key(|node| place(&node.name));
        let running = current.scenario.tenants.iter().zip(&current.plan.tenants);
        let running: HashMap<_, _> = running.map(|(tenant, admitted)| (&tenant.name, &admitted.kernel)).collect();
        let mut likes = Likes::default();
        // What a tenant has brought is never given to another.
        for (tenant, admitted) in current.scenario.tenants.iter().zip(&current.plan.tenants) {
            likes.first(self.overridden.get(&tenant.name).unwrap_or(&admitted.kernel));
        }
        let (mut chosen, mut overridden) = (Vec::new(), HashMap::new());
        for (tenant, given) in scenario.tenants.iter().zip(&kernels) {
            let (given, earlier) = (likes.first(given), self.overridden.get(&tenant.name));
            let is_overridden = earlier.is_some_and(|earlier| Arc::ptr_eq(&likes.first(earlier), &given));
            overridden.extend(is_overridden.then(|| (tenant.name.clone(), Arc::clone(&given))));
            let own = running
                .get(&tenant.name)
                .filter(|own| is_overridden || earlier.is_none() && Arc::ptr_eq(&likes.first(own), &given));
            chosen.push(own.map_or(given, |&own| Arc::clone(own)));
        }
        let admission = Admission::new(scenario, chosen, None)?;
        let (functions, gaps) = (self.functions.prepare(&admission.scenario)?, self.functions.gaps());
        let mut changes = self.switch(&admission)?;
        let [added, removed, replaced] = self.functions.commit(functions);
        if !(current.scenario.chains.is_empty() && admission.scenario.chains.is_empty()) {
            let of_functions = format!("functions: {added} added, {removed} removed, {replaced} replaced");
            tracing::info!("{of_functions}");
            let has_kernels = !(current.scenario.tenants.is_empty() && admission.scenario.tenants.is_empty());
            changes = if has_kernels { format!("{changes}; and to the {of_functions}") } else { of_functions };
        }
        self.swapped = overridden.keys().cloned().collect();
        self.overridden = overridden;
        let new_gaps = self.functions.gaps().into_iter().filter(|gap| !gaps.contains(gap));
        Ok((changes, admission.plan.warnings.iter().cloned().chain(new_gaps).collect()))
    }

    /// Gives one tenant another kernel. One that `is_its_own` outlasts an `apply` that brings nothing new for it.
    pub(crate) fn swap(&mut self, tenant: usize, kernel: Kernel, is_its_own: bool) -> Result<()> {
        let before = Arc::clone(&self.admission.plan.tenants[tenant].kernel);
        self.switch(&self.admission.with_kernel(tenant, Arc::new(kernel))?)?;
        let name = &self.admission.scenario.tenants[tenant].name;
        self.swapped.insert(name.clone());
        if is_its_own {
            self.overridden.entry(name.clone()).or_insert(before);
        } else {
            self.overridden.remove(name);
        }
        Ok(())
    }

    fn switch(&mut self, admission: &Admission) -> Result<String> {
        if self.is_draining {
            return Err(stopping());
        }
        let (current, now) = (self.admission.clone(), self.clock.now());
        check_sizes(&current, admission)?;
        let (mut generations, mut news) = (Vec::new(), Vec::new());
        for (node, crew) in self.crews.iter().enumerate() {
            let (scenario, has) = (&admission.scenario, (&crew.generation.ports[..], &crew.ports[..]));
            let Change { facts, added, news: more } = Change::new(&scenario.nodes[node], &scenario.tenants, has)?;
            let shape = (crew.generation.workers, facts);
            generations.push(Arc::new(Generation::new(admission, shape, Some(&crew.generation), now)?));
            news.push((added, more));
        }
        let doors = self.doors.prepare(&admission.scenario)?;
        let equip = |(crew, generation): (&Crew, _)| -> Vec<_> {
            crew.workers.iter().map(|_| Equipment::new(generation, Some(&crew.generation), &self.compiler)).collect()
        };
        let mut equipment: Vec<_> = self.crews.iter().zip(&generations).map(equip).collect();

        self.crews.iter().zip(&generations).for_each(|(crew, generation)| update_params(&crew.generation, generation));
        self.collect(|node| Command::Switch(equipment[node].pop().expect("each worker has its own")))?;
        self.reception.follow(admission);
        self.doors.commit(doors);
        self.books.follow((&current, admission), &generations[0].previous);
        generations.iter().for_each(|generation| self.books.add_setup_logs(generation));
        self.admission = admission.clone();
        let changes = describe(&self.crews[0].generation, &generations[0]);
        for ((crew, generation), (added, news)) in self.crews.iter_mut().zip(generations).zip(news) {
            crew.generation = generation;
            crew.filters.iter().for_each(|filter| filter.set(&admission.scenario.tenants));
            crew.ports.extend(added);
            news.into_iter().for_each(|news| crew.hear(news));
        }
        // An answer shows that every worker has its ports, and has let go of what is no more.
        self.collect(|_| Command::Collect)?;
        Ok(changes)
    }
}

/// What was settled when the node opened its ports.
fn check_fixed(current: &Scenario, next: &Scenario) -> Result<()> {
    if let Some(cluster) = next.cluster.as_ref().filter(|_| current.cluster.is_none()) {
        return Err(Error::new("a node cannot join a cluster while it runs")
            .at(&cluster.place, "")
            .remedy("start it again, with `[cluster]` in its own file"));
    }
    for node in &current.nodes {
        let [old, new] = [current, next].map(|scenario| &scenario.resolved["nodes"][&node.name]);
        let name = node.name.escape_debug();
        let Some(place) = next.nodes.iter().find(|it| it.name == node.name).map(|it| &it.place) else {
            return Err(Error::new(format!("the scenario has no node \"{name}\", which is the one that runs"))
                .remedy("keep its table in `[nodes]`, and give the same `--set` as to `fairlane serve`"));
        };
        let keys = [old, new].into_iter().filter_map(|table| table.as_object()).flat_map(|table| table.keys());
        if let Some(key) = keys.into_iter().find(|&key| old[key] != new[key]) {
            return Err(Error::new(format!("node \"{name}\" cannot change its `{key}` while it runs"))
                .at(place, format!("it has {}", old[key]))
                .remedy("put that back, with the same `--set` as to `fairlane serve`; or start the node again"));
        }
    }
    if (current.device.mtu, current.device.stack) != (next.device.mtu, next.device.stack) {
        return Err(Error::new("`device.mtu` and `device.stack` cannot change while a node runs")
            .remedy("put them back, or start the node again"));
    }
    Ok(())
}

pub(super) fn check_sizes(current: &Admission, next: &Admission) -> Result<()> {
    let sizes = |admitted: &fairlane_nic::Admitted| {
        let sizes = admitted.sizes;
        [sizes.scratchpad.into(), sizes.handler.into(), sizes.dram.into(), sizes.host, admitted.buffer_bytes]
    };
    let before = current.scenario.tenants.iter().zip(&current.plan.tenants);
    let before: HashMap<_, _> = before.map(|(tenant, admitted)| (&tenant.name, sizes(admitted))).collect();
    for (tenant, admitted) in next.scenario.tenants.iter().zip(&next.plan.tenants) {
        let pairs = before.get(&tenant.name).into_iter().flat_map(|&old| old.into_iter().zip(sizes(admitted)));
        let keys = ["memory.l1", "memory.l2", "memory.dram", "memory.host", "packet_buffer"];
        if let Some(((old, new), key)) = pairs.zip(keys).find(|((old, new), _)| old != new) {
            let [old, new] = [old, new].map(fairlane_scenario::units::Bytes);
            return Err(Error::new(format!("\"{}\" cannot be resized while it runs", tenant.name.escape_debug()))
                .at(&tenant.place, format!("its `{key}` is {old}, and would be {new}"))
                .remedy("keep the size; or remove the tenant with one `apply`, and add it with the next"));
        }
    }
    Ok(())
}

/// A new memory has its `params` already.
fn update_params(before: &Generation, after: &Generation) {
    for ((tenant, resident), previous) in
        after.admission.scenario.tenants.iter().zip(&after.residents).zip(&after.previous)
    {
        let kept = previous.filter(|&at| Arc::ptr_eq(&before.residents[at].memory, &resident.memory));
        if kept.is_some_and(|at| before.admission.scenario.tenants[at].params != tenant.params) {
            write_params(tenant, &resident.memory);
        }
    }
}

/// Logs the first few tenants of each kind of change, and sums all up.
fn describe(before: &Generation, after: &Generation) -> String {
    let [old, new] = [before, after].map(|generation| &generation.admission.scenario);
    let [old_tables, new_tables] = [old, new].map(|it| it.resolved["tenants"].as_object().cloned().unwrap_or_default());
    let with_new_kernel: HashSet<_> = (new.tenants.iter().zip(&after.residents).zip(&after.previous))
        .filter(|((_, it), previous)| previous.is_none_or(|at| !Arc::ptr_eq(&before.residents[at].memory, &it.memory)))
        .map(|((tenant, _), _)| &tenant.name)
        .collect();
    let (mut added, mut swapped, mut changed) = (Vec::new(), Vec::new(), Vec::new());
    for (name, table) in &new_tables {
        match old_tables.get(name) {
            None => added.push(name),
            Some(_) if with_new_kernel.contains(name) => swapped.push(name),
            Some(old_table) => changed.extend((old_table != table).then_some(name)),
        }
    }
    let removed = old_tables.keys().filter(|&name| !new_tables.contains_key(name)).collect();
    let kinds =
        [(added, "added"), (removed, "removed"), (swapped, "with a new kernel"), (changed, "with new settings")];
    for (names, what) in kinds.iter().filter(|kind| !kind.0.is_empty()) {
        tracing::info!(
            "tenants {what}: {:?}{}",
            &names[..names.len().min(8)],
            if names.len() > 8 { " and more" } else { "" }
        );
    }
    format!("tenants: {}", kinds.map(|(names, what)| format!("{} {what}", names.len())).join(", "))
}

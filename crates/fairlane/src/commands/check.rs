//! `fairlane check`.

use fairlane_nic::costs::Station;
use fairlane_nic::{Plan, Stream};
use fairlane_report::{count, table};
use fairlane_scenario::units::Rate;
use fairlane_scenario::{CacheSharing, Purpose, Result, Scenario, Sharing, Side};
use fairlane_traffic::Traffic;
use fairlane_workbench::{kernels, output};

use super::{ScenarioArguments, warn};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scenario: ScenarioArguments,
    /// Print only the register writes that configure the RTL for it
    #[arg(long)]
    registers: bool,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        if self.registers {
            let (scenario, plan) = kernels::admit(self.scenario.read(Purpose::Sim)?)?;
            let configuration = fairlane_rtl::Configuration::new(&scenario, &plan)?;
            warn(&configuration.warnings);
            return output::print(&configuration.to_string());
        }
        let written = self.scenario.load()?;
        let simulated = written.read(Purpose::Sim);
        match written.read(Purpose::Serve) {
            #[cfg(target_os = "linux")]
            Ok(served) if !served.nodes.is_empty() || served.cluster.is_some() => {
                return self.for_nodes(served, simulated);
            }
            Ok(served) => warn(
                (served.nodes.is_empty() && !served.chains.is_empty())
                    .then_some("its functions cannot be served until it has `[nodes]`"),
            ),
            Err(error) => return Err(error),
        }
        self.for_device(simulated?)
    }

    /// A file with traffic is for the simulator too, but it can be served whether or not that takes it.
    #[cfg(target_os = "linux")]
    fn for_nodes(&self, scenario: Scenario, simulated: Result<Scenario>) -> Result<()> {
        let (kernels, name) = (kernels::load(&scenario)?, self.scenario.scenario.display().to_string());
        let fairlane_live::Admission { scenario, plan, promises, .. } =
            fairlane_live::Admission::new(scenario, kernels, None)?;
        fairlane_live::check_credentials(&scenario)?;
        warn(&plan.warnings);
        let rows = scenario.tenants.iter().zip(&plan.tenants).map(|(tenant, admitted)| {
            let (sizes, egress) = (admitted.sizes, &plan.shares[admitted.share].egress);
            let sizes = [sizes.scratchpad.into(), sizes.handler.into(), sizes.host, admitted.buffer_bytes];
            let mut row = vec![tenant.name.clone(), format!("{:.1}%", 100.0 * admitted.promised)];
            row.extend(sizes.map(fairlane_report::size));
            row.extend(
                [egress.min, egress.max].map(|rate| rate.map_or("-".into(), |rate| Rate::Bits(rate).to_string())),
            );
            row
        });
        let nodes = scenario.nodes.iter().map(|node| {
            let mut ports: Vec<_> =
                node.ports.iter().map(|port| format!("{} {}", port.kind.name(), port.name)).collect();
            ports.extend(node.ingress.iter().map(|ingress| format!("ingress {}", ingress.listen.0)));
            ports.extend(
                node.fabric.address.iter().map(|(address, _)| format!("fabric {}://{address}", node.fabric.scheme())),
            );
            vec![node.name.clone(), node.workers.to_string(), ports.join(", ")]
        });
        let mut parts = vec![
            format!("{} can be served.", fairlane_report::printable(&name)),
            table(&["<node", "workers", "<ports"], nodes),
        ];
        parts.extend(scenario.cluster.iter().map(|cluster| {
            let etcd = Vec::from_iter(cluster.etcd.iter().map(ToString::to_string)).join(", ");
            format!("It joins cluster {} through {etcd}, which has not been contacted.", cluster.name)
        }));
        if scenario.chains.is_empty() && scenario.cluster.is_none() && scenario.requesters.is_empty()
            || !scenario.tenants.is_empty()
        {
            parts.push(table(&["<tenant", "promised", "L1", "L2", "host", "buffer", "egress min", "max"], rows));
        }
        parts.extend(promises.table(&scenario));
        parts.extend((!scenario.chains.is_empty()).then(|| functions(&scenario)));
        output::print(&(parts.join("\n\n") + "\n"))?;
        if !simulated.as_ref().is_ok_and(|it| it.sources.is_empty() && it.request_sources.is_empty()) {
            output::print("\n")?;
            let outcome = simulated.and_then(|simulated| self.for_device(simulated));
            warn(outcome.err().map(|error| format!("it cannot be simulated: {error}")));
        }
        Ok(())
    }

    fn for_device(&self, scenario: Scenario) -> Result<()> {
        let (scenario, plan) = kernels::admit(scenario)?;
        let mut traffic = Traffic::new(&scenario)?;
        let (loads, device) = (traffic.survey(&scenario)?, &scenario.device);
        warn(plan.warnings.iter().cloned().chain(traffic.warnings()));
        let rows = scenario.tenants.iter().zip(&plan.tenants).zip(loads).map(|((tenant, admitted), load)| {
            let sizes = [
                admitted.kernel.code().len() as u64,
                admitted.sizes.scratchpad.into(),
                admitted.sizes.handler.into(),
                admitted.buffer_bytes,
            ];
            let cores = admitted.promised * f64::from(device.cores());
            let mut row = vec![tenant.name.clone(), format!("{cores:.2}")];
            row.extend(sizes.map(fairlane_report::size));
            if load.packets_per_second > 0.0 {
                row.extend([load.bits_per_second / 1e9, load.packets_per_second / 1e6].map(fairlane_report::rate));
                row.extend(
                    [cores, device.cores().into()].map(|cores| budget(cores, device.clock.0, load.packets_per_second)),
                );
            } else {
                row.extend(["0", "0", "-", "-"].map(String::from));
            }
            row
        });
        let headings = ["<tenant", "cores", "code", "L1", "L2", "buffer", "Gbit/s", "Mpps", "budget", "alone"];
        let name = fairlane_report::printable(&self.scenario.scenario.display().to_string());
        let link = Rate::Bits(device.link_bits_per_second);
        let mut parts = if scenario.tenants.is_empty() && !scenario.requesters.is_empty() {
            vec![format!("{name} fits the device.")]
        } else {
            let of_cores = [
                format!("{name} fits {} cores at {} on {link}.", device.cores(), device.clock),
                table(&headings, rows),
                "budget: the cycles per packet that the tenant's promised cores allow at its rate\n\
                 alone: the same with all the cores"
                    .into(),
            ];
            of_cores.into_iter().chain(resources(&scenario, &plan)).collect()
        };
        parts.extend(promises(&scenario, &plan));
        output::print(&(parts.join("\n\n") + "\n"))
    }
}

/// What each tenant has been promised of the accelerators that it lists or has traffic for, and what it could be.
fn promises(scenario: &Scenario, Plan { promises, .. }: &Plan) -> Option<String> {
    let is_shown = |stream: &&Stream| !stream.sources.is_empty() || stream.allotment(scenario).is_some();
    let side = |side| if side == Side::Host { "host" } else { "wire" };
    let rows = Vec::from_iter(promises.streams.iter().filter(is_shown).map(|stream| {
        let has_promise = scenario.sharing(stream.target) != Sharing::None;
        let max = stream.allotment(scenario).and_then(|allotment| allotment.max).filter(|_| has_promise);
        let most = has_promise.then(|| promises.most(stream));
        let mut row = vec![
            scenario.requesters[stream.requester].name.clone(),
            scenario.targets[stream.target].name.clone(),
            stream.sides.map_or("kernel".into(), |(from, to)| format!("{} to {}", side(from), side(to))),
            fairlane_report::size(stream.size.into()),
        ];
        row.extend([stream.min, max, most.map(|it| it.0)].map(|rate| rate.map_or("-".into(), Rate::of_requests)));
        row.push(most.map_or("-".into(), |it| it.1.name(scenario)));
        row
    }));
    let taken = Station::all(scenario.accelerators.len()).zip(&promises.taken).filter(|it| *it.1 > 0.0);
    let taken =
        Vec::from_iter(taken.map(|(station, part)| format!("{:.1}% of {}", 100.0 * part, station.name(scenario))));
    let defaults = scenario.accelerators.iter().filter(|it| it.has_default_curve && !it.kind.is_dma());
    let defaults = Vec::from_iter(defaults.map(|it| fairlane_report::printable(&it.name)));
    let headings = ["<tenant", "<accelerator", "<way", "size", "min", "max", "most", "<limited by"];
    let mut text = (!rows.is_empty()).then(|| table(&headings, rows))?;
    text += "\n\nmost: the largest `min` that the others' leave room for";
    if !taken.is_empty() {
        text += &format!("\nMinimums take {}.", taken.join(", "));
    }
    if !defaults.is_empty() {
        text += &format!("\nThese have our default `curve`, which measures no device: {}.", defaults.join(", "));
    }
    Some(text)
}

/// What each tenant has of the caches, the DRAM and the accelerators, if the device has any.
fn resources(scenario: &Scenario, plan: &Plan) -> Option<String> {
    let (hierarchy, accelerators) = (scenario.device.hierarchy, &scenario.accelerators);
    let of_memory = hierarchy.iter().flat_map(|_| ["DRAM", "its GB/s", "colours", "L2 cache"]).map(String::from);
    let of_accelerators = accelerators.iter().map(|it| format!("of {}", fairlane_report::printable(&it.name)));
    let headings = Vec::from_iter(["<tenant".into()].into_iter().chain(of_memory).chain(of_accelerators));
    let parts = Vec::from_iter((0..accelerators.len()).map(|at| plan.promises.parts(scenario, at)));
    let all_weight: f64 = plan.shares.iter().map(|share| f64::from(share.weights.dram)).sum();
    let rows = scenario.tenants.iter().zip(&plan.tenants).enumerate().map(|(index, (tenant, admitted))| {
        let mut row = vec![tenant.name.clone()];
        if let Some(hierarchy) = hierarchy {
            let part = f64::from(plan.shares[admitted.share].weights.dram) / all_weight;
            let (colours, is_own) =
                (admitted.colours.len(), tenant.colours.is_some() && scenario.policy.cache == CacheSharing::Coloured);
            row.extend([
                fairlane_report::size(admitted.sizes.dram.into()),
                fairlane_report::rate(part * hierarchy.dram_bits_per_second / 8e9),
                format!("{colours}{}", if is_own { "" } else { ", shared" }),
                fairlane_report::size(colours as u64 * hierarchy.colour_bytes()),
            ]);
        }
        row.extend(accelerators.iter().zip(&parts).map(|(accelerator, parts)| match accelerator.sharing {
            Sharing::None => "-".into(),
            _ => format!("{:.1}%", 100.0 * parts[index]),
        }));
        row
    });
    (headings.len() > 1).then(|| table(&Vec::from_iter(headings.iter().map(String::as_str)), rows))
}

#[cfg(target_os = "linux")]
fn functions(scenario: &Scenario) -> String {
    use fairlane_scenario::Program;
    let rows = scenario.chains.iter().flat_map(|chain| {
        chain.functions.iter().enumerate().map(move |(at, function)| {
            let (min, max) = (function.replicas.min, function.replicas.max);
            let replicas = if min == max { min.to_string() } else { format!("{min} to {max}") };
            let program = match &function.program.0 {
                Program::Stock(stock) => format!("builtin:{}", stock.name()),
                Program::Named(name) => name.clone(),
            };
            let routes = chain.routes.iter().filter(|route| route.function == at);
            let routes: Vec<_> =
                routes.map(|it| format!("{}{:/<1}", it.host.as_deref().unwrap_or_default(), it.path)).collect();
            vec![
                format!("{}/{}", chain.name, function.name),
                function.placement.to_string(),
                replicas,
                program,
                routes.join(", "),
            ]
        })
    });
    table(&["<function", "<node", "replicas", "<program", "<routes"], rows)
}

fn budget(cores: f64, hertz: u64, packets_per_second: f64) -> String {
    let cycles = cores * hertz as f64 / packets_per_second;
    if cycles < 10.0 { format!("{cycles:.2}") } else { count(cycles.round() as u64) }
}

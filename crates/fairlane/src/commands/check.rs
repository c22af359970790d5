//! `fairlane check`.

use fairlane_report::{count, table};
use fairlane_scenario::units::Rate;
use fairlane_scenario::{NO_FUNCTIONS, Purpose, Result, Scenario};
use fairlane_traffic::Traffic;

use super::{ScenarioArguments, warn};
use crate::{kernels, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scenario: ScenarioArguments,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (path, settings) = (&self.scenario.scenario, &self.scenario.settings);
        let text = Scenario::text(path)?;
        let simulated = Scenario::parse(&text, path, settings, Purpose::Sim);
        match Scenario::parse(&text, path, settings, Purpose::Serve) {
            #[cfg(target_os = "linux")]
            Ok(served) if !served.nodes.is_empty() => return self.for_nodes(served, simulated),
            Ok(_) => {}
            Err(error) if error.cause() == NO_FUNCTIONS => warn([format!("it cannot be served: {error}")]),
            Err(error) => return Err(error),
        }
        self.for_device(simulated?)
    }

    /// A file with traffic is for the simulator too, but it can be served whether or not that takes it.
    #[cfg(target_os = "linux")]
    fn for_nodes(&self, scenario: Scenario, simulated: Result<Scenario>) -> Result<()> {
        let (kernels, name) = (kernels::load(&scenario)?, self.scenario.scenario.display().to_string());
        let fairlane_live::Admission { scenario, plan, .. } = fairlane_live::Admission::new(scenario, kernels, None)?;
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
            let ports: Vec<_> = node.ports.iter().map(|port| format!("{} {}", port.kind.name(), port.name)).collect();
            vec![node.name.clone(), node.workers.to_string(), ports.join(", ")]
        });
        output::print(&format!(
            "{} can be served.\n\n{}\n\n{}\n",
            fairlane_report::printable(&name),
            table(&["<node", "workers", "<ports"], nodes),
            table(&["<tenant", "promised", "L1", "L2", "host", "buffer", "egress min", "max"], rows),
        ))?;
        if !simulated.as_ref().is_ok_and(|simulated| simulated.sources.is_empty()) {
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
        output::print(&format!(
            "{} fits {} cores at {} on {}.\n\n{}\n\n\
             budget: the cycles per packet that the tenant's promised cores allow at its rate\n\
             alone: the same with all the cores\n",
            fairlane_report::printable(&self.scenario.scenario.display().to_string()),
            device.cores(),
            device.clock,
            Rate::Bits(device.link_bits_per_second),
            table(&headings, rows),
        ))
    }
}

fn budget(cores: f64, hertz: u64, packets_per_second: f64) -> String {
    let cycles = cores * hertz as f64 / packets_per_second;
    if cycles < 10.0 { format!("{cycles:.2}") } else { count(cycles.round() as u64) }
}

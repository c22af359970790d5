//! `fairlane check`.

use fairlane_report::{count, table};
use fairlane_scenario::Result;
use fairlane_scenario::units::Rate;
use fairlane_traffic::Traffic;

use super::{ScenarioArguments, warn};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scenario: ScenarioArguments,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        let (scenario, plan) = self.scenario.load()?;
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

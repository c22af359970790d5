//! Fits a preset to what packets cost on some machine. The preset knows no kernel: it has a clock, a bus, and costs for
//! kinds of instruction and call.

mod fit;
mod probes;
pub mod trials;

use std::fmt::Write;

use fairlane_report::{duration, table};
use fairlane_scenario::{Error, Purpose, Result, Written};
use rayon::prelude::*;

pub use self::probes::Probe;

/// The keys that are not fitted, one on a line.
const FIXED: &str = include_str!("fixed.toml");
/// And more of them, if the scenario has DRAM.
const DRAM: &str = include_str!("dram.toml");
const BEATS: [u32; 9] = [1024, 512, 256, 128, 64, 32, 16, 8, 4];
/// The range of a device's clock, as the length of a cycle; and that with which costs are first simulated.
const CYCLES_NS: std::ops::RangeInclusive<f64> = 0.1..=1000.0;
const FIRST_CYCLE_NS: f64 = 0.25;
/// A probe is simulated for about so long.
const SIMULATED_NS: f64 = 300_000.0;

/// Keys that have one value between them, in cycles.
struct Cost {
    keys: &'static [&'static str],
    /// By how much it is raised from 1, to see what it adds; and the most that it can be.
    step: u32,
    most: u32,
}

const fn of_instruction(keys: &'static [&'static str]) -> Cost {
    Cost { keys, step: 8, most: 200 }
}

const fn of_call(keys: &'static [&'static str]) -> Cost {
    Cost { keys, step: 400, most: 1_000_000 }
}

const COSTS: [Cost; 10] = [
    of_call(&["dispatch.copy_cycles"]),
    of_call(&["dispatch.choice_cycles"]),
    of_call(&["egress.issue_cycles"]),
    of_call(&["dma_to_host.issue_cycles", "dma_from_host.issue_cycles", "local_dma.issue_cycles"]),
    of_instruction(&["pipeline.taken_branch_cycles", "pipeline.jump_cycles"]),
    of_instruction(&["pipeline.multiply_cycles"]),
    of_instruction(&["pipeline.load_use_cycles"]),
    of_instruction(&["l1.load_cycles", "remote_l1.load_cycles", "l2.load_cycles", "l2_packet.load_cycles"]),
    of_instruction(&["l1.store_cycles", "remote_l1.store_cycles", "l2.store_cycles", "l2_packet.store_cycles"]),
    of_instruction(&["l1.atomic_cycles", "remote_l1.atomic_cycles", "l2.atomic_cycles", "l2_packet.atomic_cycles"]),
];

#[derive(Clone, Copy)]
struct Parameters {
    cycle_ns: f64,
    beat: u32,
    has_dram: bool,
    costs: [u32; COSTS.len()],
}

impl Parameters {
    fn text(&self) -> String {
        let mut text = format!("clock = \"{:.0}MHz\"\nbeat = {}\n", 1e3 / self.cycle_ns, self.beat);
        for (key, cycles) in
            COSTS.iter().zip(self.costs).flat_map(|(cost, it)| cost.keys.iter().map(move |key| (key, it)))
        {
            writeln!(text, "{key} = {cycles}").ok();
        }
        text + "\n" + FIXED + if self.has_dram { DRAM } else { "" }
    }

    /// What a packet of the probe takes on such a device.
    fn simulate(&self, probe: &Probe, measured_ns: f64) -> Result<f64> {
        let (text, packets) = (self.text(), (SIMULATED_NS / measured_ns).clamp(4.0, 400.0).round());
        let device = text.lines().filter(|line| line.contains(" = ")).map(|line| format!("device.{line}"));
        let others = [format!("traffic.0.packets={packets}"), "policy.overflow=pause".into()];
        let limits = probe.tenants.iter().map(|name| format!("tenants.{name}.cycle_limit={}", u32::MAX));
        let scenario = probe.written.with(device.chain(others).chain(limits)).read(Purpose::Sim)?;
        let report = crate::whole_report(scenario, &|| false)?;
        Ok(report.duration_ns as f64 / report.offered.packets as f64)
    }
}

/// A scenario's probes, which wait for their measurements.
pub struct Calibration {
    /// Each is to be measured on one worker.
    pub probes: Vec<Probe>,
    /// If some tenants have none.
    pub warning: Option<String>,
    has_dram: bool,
}

/// A preset's text, and how near it comes.
pub struct Fitted {
    /// For `device.preset`.
    pub preset: String,
    /// Each probe as it was measured, and as the preset has it.
    pub table: String,
    /// The largest of the scenario's own probes' errors, as a fraction.
    pub worst_error: f64,
}

impl Calibration {
    /// For the kernels of that scenario.
    pub fn of(written: &Written) -> Result<Self> {
        // It may name the preset that is yet to be written.
        let scenario =
            written.read(Purpose::Sim).or_else(|_| written.with(["device.preset=pspin".into()]).read(Purpose::Sim))?;
        let has_dram = scenario.device.hierarchy.is_some()
            || scenario.tenants.iter().any(|tenant| tenant.memory.dram.as_ref().is_some_and(|(bytes, _)| *bytes > 0));
        probes::of(written, &scenario, has_dram).map(|(probes, warning)| Self { probes, warning, has_dram })
    }

    fn simulate(&self, parameters: Parameters, measured_ns: &[f64]) -> Result<Vec<f64>> {
        self.probes
            .par_iter()
            .zip(measured_ns)
            .map(|(probe, &measured_ns)| parameters.simulate(probe, measured_ns))
            .collect()
    }

    /// Given what a packet of each probe has taken. A packet's time is nearly linear in the costs, so the simulator says
    /// what each adds, and least squares finds them.
    pub fn fit(&self, measured_ns: &[f64]) -> Result<Fitted> {
        let has_dram = self.has_dram;
        let least = Parameters { cycle_ns: FIRST_CYCLE_NS, beat: BEATS[0], has_dram, costs: [1; _] };
        let cycles = |parameters| {
            Ok::<_, Error>(Vec::from_iter(self.simulate(parameters, measured_ns)?.iter().map(|ns| ns / FIRST_CYCLE_NS)))
        };
        let (base, mut added) = (cycles(least)?, Vec::new());
        for (at, cost) in COSTS.iter().enumerate() {
            let mut raised = least;
            raised.costs[at] += cost.step;
            added.push(Vec::from_iter(
                cycles(raised)?.iter().zip(&base).map(|(it, base)| (it - base).max(0.0) / f64::from(cost.step)),
            ));
        }
        let (floors, mut best) = ([&[*CYCLES_NS.start()][..], &[0.0; COSTS.len()]].concat(), (least, f64::INFINITY));
        for beat in BEATS {
            // The unknowns are the length of a cycle, and the time of each cost beyond its first cycle.
            let rows = cycles(Parameters { beat, ..least })?.into_iter().enumerate().map(|(at, base)| {
                let (row, weight) =
                    ([base].into_iter().chain(added.iter().map(|it| it[at])), self.probes[at].weight.sqrt());
                (row.map(|cycles| weight * cycles / measured_ns[at]).collect(), weight)
            });
            let (times, error) = fit::solve(&Vec::from_iter(rows), &floors);
            let costs = std::array::from_fn(|at| COSTS[at].most.min(1 + (times[1 + at] / times[0]).round() as u32));
            best = if error < best.1 {
                (Parameters { cycle_ns: times[0].min(*CYCLES_NS.end()), beat, has_dram, costs }, error)
            } else {
                best
            };
        }
        // The clock takes up what rounding has lost.
        let ratios =
            self.simulate(best.0, measured_ns)?.into_iter().zip(measured_ns).map(|(it, measured)| it / measured);
        let sums = ratios
            .zip(&self.probes)
            .fold((0.0, 0.0), |sums, (it, probe)| (sums.0 + probe.weight * it, sums.1 + probe.weight * it * it));
        let cycle_ns = (best.0.cycle_ns * sums.0 / sums.1).clamp(*CYCLES_NS.start(), *CYCLES_NS.end());
        self.describe(Parameters { cycle_ns, ..best.0 }, measured_ns)
    }

    fn describe(&self, parameters: Parameters, measured_ns: &[f64]) -> Result<Fitted> {
        let all = Vec::from_iter(self.probes.iter().zip(measured_ns).zip(self.simulate(parameters, measured_ns)?));
        let rows = all.iter().map(|&((probe, &measured), simulated)| {
            let [error, times @ ..] = [100.0 * (simulated / measured - 1.0), measured, simulated];
            [probe.name.clone()]
                .into_iter()
                .chain(times.map(|ns| duration(ns.round() as u64)))
                .chain([format!("{error:+.0}%")])
                .collect()
        });
        let errors = all
            .iter()
            .filter(|it| it.0.0.weight == 1.0)
            .map(|((_, measured), simulated)| (simulated / *measured - 1.0).abs());
        let table = table(&["<a packet of", "measured", "simulated", "error"], rows);
        Ok(Fitted { preset: parameters.text(), table, worst_error: errors.fold(0.0, f64::max) })
    }
}

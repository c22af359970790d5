//! Runs a built-in scenario, and measures it packet by packet as the papers do.

use std::ops::ControlFlow;

use fairlane_nic::{Options, Plan};
use fairlane_report::{Report, jain};
use fairlane_scenario::{Purpose, Result, Scenario};

/// A scenario from `examples/`, built in.
pub(super) struct Lab {
    pub(super) path: &'static str,
    pub(super) text: &'static str,
}

macro_rules! lab {
    ($name:literal) => {
        $crate::reproduce::Lab {
            path: concat!("examples/", $name),
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/", $name)),
        }
    };
}
pub(super) use lab;

/// A packet whose handler has run. Times are in nanoseconds.
#[derive(serde::Deserialize)]
pub(super) struct Packet {
    pub(super) tenant: String,
    pub(super) size: u32,
    arrival_ns: usize,
    pub(super) start_ns: usize,
    pub(super) end_ns: usize,
}

pub(super) struct Trial {
    pub(super) report: Report,
    pub(super) packets: Vec<Packet>,
}

impl Lab {
    /// Each of `settings` holds `--set` arguments, between spaces.
    pub(super) fn admit(&self, settings: &[&str]) -> Result<(Scenario, Plan)> {
        let settings: Vec<_> = settings
            .iter()
            .flat_map(|several| several.split(' '))
            .filter(|one| !one.is_empty())
            .map(String::from)
            .collect();
        fairlane_workbench::kernels::admit(Scenario::parse(self.text, self.path.as_ref(), &settings, Purpose::Sim)?)
    }

    fn simulate(&self, settings: &[&str], packets: Option<&mut Vec<u8>>) -> Result<Report> {
        let (scenario, plan) = self.admit(settings)?;
        let options = Options { packets: packets.map(|log| log as _), ..Options::default() };
        Ok(fairlane_sim::simulate(&scenario, &plan, options, &mut |_| ControlFlow::Continue(()))?.0)
    }

    /// With such settings.
    pub(super) fn report(&self, settings: &[&str]) -> Result<Report> {
        self.simulate(settings, None)
    }

    /// The same, for a scenario in which every packet completes.
    pub(super) fn trial(&self, settings: &[&str]) -> Result<Trial> {
        let mut log = Vec::new();
        let report = self.simulate(settings, Some(&mut log))?;
        let packets = csv::Reader::from_reader(&*log).deserialize().collect::<std::result::Result<_, _>>();
        Ok(Trial { report, packets: packets.expect("every packet has run") })
    }
}

impl Trial {
    /// For each nanosecond, the sum of `amount` over the tenant's packets whose `span` holds it.
    fn series(
        &self,
        tenant: &str,
        span: impl Fn(&Packet) -> (usize, usize),
        amount: impl Fn(&Packet) -> f64,
    ) -> Vec<f64> {
        let mut changes = vec![0.0; self.report.duration_ns as usize + 1];
        for packet in self.packets.iter().filter(|packet| packet.tenant == tenant) {
            changes[span(packet).0] += amount(packet);
            changes[span(packet).1] -= amount(packet);
        }
        changes.iter().scan(0.0, |sum, change| Some(*sum + change).inspect(|next| *sum = *next)).collect()
    }

    /// For each nanosecond and tenant, the sum of `amount` over its running handlers, if it has a packet waiting.
    fn while_waiting(&self, amount: impl Fn(&Packet) -> f64) -> impl Iterator<Item = Vec<Option<f64>>> {
        let tenants: Vec<_> = (self.report.tenants.keys())
            .map(|name| {
                let waiting = self.series(name, |packet| (packet.arrival_ns, packet.start_ns), |_| 1.0);
                (waiting, self.series(name, |packet| (packet.start_ns, packet.end_ns), &amount))
            })
            .collect();
        (0..self.report.duration_ns as usize).map(move |at| {
            tenants.iter().map(|(waiting, used)| (waiting[at] > 0.0).then(|| used[at].max(0.0))).collect()
        })
    }

    /// Jain's index of that sum in each nanosecond, over the tenants that wait; the mean, while two or more do.
    pub(super) fn fairness(&self, amount: impl Fn(&Packet) -> f64) -> f64 {
        mean(self.while_waiting(amount).filter_map(|tenants| jain(tenants.into_iter().flatten())))
    }

    /// The cores that a tenant has while every tenant waits.
    pub(super) fn contended_cores(&self, tenant: &str) -> f64 {
        let index = self.report.tenants.get_index_of(tenant).expect("the scenario has this tenant");
        mean(
            self.while_waiting(|_| 1.0)
                .filter(|tenants| tenants.iter().all(Option::is_some))
                .filter_map(|tenants| tenants[index]),
        )
    }

    /// Packets per microsecond, from the first handler's start to the last one's end.
    pub(super) fn mpps(&self) -> f64 {
        let (first, last) =
            super::extremes(self.packets.iter().flat_map(|packet| [packet.start_ns as f64, packet.end_ns as f64]));
        1000.0 * self.packets.len() as f64 / (last - first)
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

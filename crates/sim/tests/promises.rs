//! What admission promises of accelerators is kept, in seeded random scenarios.

use std::fmt::Write;
use std::ops::{ControlFlow, RangeInclusive};

use fairlane_nic::{Options, Plan};
use fairlane_report::Report;
use fairlane_scenario::units::Rate;
use fairlane_scenario::{Purpose, Scenario};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

const KINDS: [&str; 8] = ["deflate", "inflate", "aes-ctr", "aes-gcm", "sha3-512", "regex", "dma-read", "dma-write"];
/// Runs start at this length, and double until each tenant with a minimum has had so many of its largest requests.
const REQUESTS: f64 = 200.0;
const LEAST_SECONDS: f64 = 2e-3;

#[derive(Clone)]
struct Tenant {
    target: String,
    /// Its keys but for these, and its `[[traffic]]`.
    terms: String,
    traffic: String,
    largest: u32,
    counts_requests: bool,
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Clone)]
struct Case {
    device: String,
    tenants: Vec<Tenant>,
}

fn log_uniform(random: &mut Random, range: RangeInclusive<f64>) -> f64 {
    random.random_range(range.start().ln()..=range.end().ln()).exp()
}

impl Case {
    fn draw(random: &mut Random, largest: u32) -> Self {
        let preset = ["arria10", "connectx6", "pspin"][random.random_range(0..3)];
        let mut device = format!("seed = {}\ndevice.preset = '{preset}'\n", random.random::<u32>());
        let kinds = Vec::from_iter((0..random.random_range(1..=3)).map(|_| KINDS[random.random_range(0..KINDS.len())]));
        let mut targets = Vec::new();
        for (index, kind) in kinds.iter().enumerate() {
            writeln!(device, "accelerators.x{index}.kind = '{kind}'").unwrap();
            if random.random_bool(0.5) {
                let rates = [(64, 0.5..=8.0), (4096, 8.0..=100.0), (65_536, 8.0..=100.0)];
                let curve = rates.map(|(size, rates)| format!("[{size}, '{:.3}Gbit/s']", log_uniform(random, rates)));
                writeln!(device, "accelerators.x{index}.curve = [{}]", curve.join(", ")).unwrap();
            }
            targets.push((format!("x{index}"), !kind.starts_with("dma")));
        }
        if targets.len() > 1 && targets[0].1 && targets[1].1 {
            device += "accelerators.both.stages = ['x0', 'x1']\n";
            targets.push(("both".into(), true));
        }
        let tenants = (0..log_uniform(random, 2.0..=64.99) as usize).map(|_| {
            let (target, can_be_inline) = targets[random.random_range(0..targets.len())].clone();
            let [from, to] = [(); 2].map(|()| if can_be_inline && random.random_bool(0.25) { "wire" } else { "host" });
            let largest = log_uniform(random, 16.0..=f64::from(largest)).round() as u32;
            let size = match random.random_bool(0.2) {
                true => format!("{{ min = {}, max = {largest} }}", random.random_range(16..=largest)),
                false => largest.to_string(),
            };
            Tenant {
                terms: format!(
                    "weight = {}, accelerators.{target}.queue_pairs = {}",
                    random.random_range(1..=4),
                    random.random_range(1..=16)
                ),
                traffic: format!("accelerator = '{target}', from = '{from}', to = '{to}', size = {size}"),
                target,
                largest,
                counts_requests: random.random_bool(0.3),
                min: None,
                max: None,
            }
        });
        Self { tenants: tenants.collect(), device }
    }

    fn text(&self, seconds: f64) -> String {
        let (mut text, mut traffic) =
            (format!("{}run.duration = '{:.0}us'\n", self.device, seconds * 1e6), String::new());
        for (index, Tenant { target, terms, counts_requests, min, max, .. }) in self.tenants.iter().enumerate() {
            let unit = if *counts_requests { " IOPS" } else { "bit/s" };
            let bounds = [("min", min), ("max", max)].map(|(key, rate)| {
                rate.map_or(String::new(), |rate| format!(", accelerators.{target}.{key} = '{rate:.6}{unit}'"))
            });
            writeln!(text, "tenants.t{index} = {{ {terms}{} }}", bounds.concat()).unwrap();
            writeln!(traffic, "  {{ tenant = 't{index}', {} }},", self.tenants[index].traffic).unwrap();
        }
        format!("{text}traffic = [\n{traffic}]\n")
    }

    fn admit(&self, seconds: f64) -> Option<(Scenario, Plan)> {
        let scenario = Scenario::parse(&self.text(seconds), "random.toml".as_ref(), &[], Purpose::Sim).unwrap();
        let plan = Plan::new(&scenario, Vec::new()).ok()?;
        Some((scenario, plan))
    }

    /// The part of the bottleneck that minimums take, if they are admitted.
    fn promised(&self) -> Option<f64> {
        Some(self.admit(1.0)?.1.promises.taken.into_iter().fold(0.0, f64::max))
    }

    fn scaled(&self, factor: f64) -> Self {
        let scale = |tenant: &Tenant| Tenant {
            min: tenant.min.map(|it| it * factor),
            max: tenant.max.map(|it| it * factor),
            ..tenant.clone()
        };
        Self { device: self.device.clone(), tenants: self.tenants.iter().map(scale).collect() }
    }

    /// Gives most tenants a minimum and some a maximum, so that about `wanted` of the bottleneck is promised.
    fn promise(mut self, random: &mut Random, wanted: f64) -> Self {
        let (promises, count) = (self.admit(1.0).unwrap().1.promises, self.tenants.len() as f64);
        let largest = self.tenants.iter().map(|tenant| tenant.largest).max().unwrap();
        for (index, (tenant, stream)) in self.tenants.iter_mut().zip(&promises.streams).enumerate() {
            let (Rate::Bits(alone), _) = promises.most(stream) else { panic!("without a `min`, it is in bits") };
            let each = if tenant.counts_requests { 8.0 * f64::from(stream.size) } else { 1.0 };
            // Larger requests have larger parts, which shortens the run.
            let part = random.random_range(0.2..1.0) * (0.1 + f64::from(tenant.largest) / f64::from(largest));
            let rate = alone / each * part / count;
            tenant.min = (index == 0 || random.random_bool(0.8)).then_some(rate);
            tenant.max = random.random_bool(0.4).then(|| rate * random.random_range(1.0..3.0));
        }
        // A cap makes batches smaller, so what a minimum takes is not in proportion to it.
        let (mut low, mut high) = (1e-3, 1e3);
        for _ in 0..16 {
            let middle = f64::sqrt(low * high);
            *if self.scaled(middle).promised().is_some_and(|part| part <= wanted) { &mut low } else { &mut high } =
                middle;
        }
        self.scaled(low)
    }

    fn run(&self, seconds: f64) -> Report {
        let ((scenario, plan), watch) = (self.admit(seconds).unwrap(), &mut |_| ControlFlow::Continue(()));
        fairlane_sim::simulate(&scenario, &plan, Options::default(), watch).unwrap().0
    }
}

/// The least of any minimum that was got, the most of any maximum, and the least use of a bottleneck.
fn check(seed: u64, largest: u32) -> [f64; 3] {
    let random = &mut Random::seed_from_u64(seed);
    let wanted = if seed.is_multiple_of(2) { random.random_range(0.81..1.0) } else { random.random_range(0.1..0.8) };
    let case = Case::draw(random, largest).promise(random, wanted);
    assert_eq!(case.promised() > Some(0.8), seed.is_multiple_of(2));
    let (mut worst, mut bold) = ([f64::MAX, 0.0, 1.0], case.clone());
    for seconds in (0..).map(|doublings| LEAST_SECONDS * 2f64.powi(doublings)) {
        let (report, mut is_over) = (case.run(seconds), true);
        for ((tenant, bold), got) in case.tenants.iter().zip(&mut bold.tenants).zip(report.tenants.values()) {
            let got = &got.accelerators[&tenant.target];
            let (over_run, own) = match tenant.counts_requests {
                true => (got.requests as f64 / seconds, got.iops),
                false => (8.0 * got.bytes_in as f64 / seconds, got.gbps * 1e9),
            };
            bold.min = (over_run > 0.0).then_some(0.9 * over_run);
            // It is judged once it has had its requests, or should have.
            let amount = if tenant.counts_requests { 1.0 } else { 8.0 * f64::from(tenant.largest) };
            if over_run.max(tenant.min.unwrap_or(0.0)) * seconds < REQUESTS * amount {
                is_over &= tenant.min.is_none();
                continue;
            }
            worst[0] = tenant.min.map_or(worst[0], |min| worst[0].min(over_run.min(own) / min));
            worst[1] = tenant.max.map_or(worst[1], |max| worst[1].max(over_run.max(own) / max));
        }
        if is_over && case.tenants.iter().any(|tenant| tenant.max.is_none()) {
            let busy = report.busy.unwrap();
            let links = [busy.from_host, busy.to_host, busy.from_wire, busy.to_wire];
            worst[2] = busy.accelerators.into_values().chain(links).fold(0.0, f64::max);
        }
        let is_kept = worst[0] >= 0.99 && worst[1] <= 1.01 && worst[2] >= 0.95;
        assert!(is_kept, "seed {seed}: {worst:?}\n{}", case.text(seconds));
        if is_over {
            break;
        }
    }
    assert!(bold.admit(1.0).is_some(), "seed {seed} is refused at 90% of what was done:\n{}", bold.text(1.0));
    worst
}

fn check_all(seeds: u64, largest: u32) {
    let worst = (0..seeds).map(|seed| check(seed, largest));
    let [min, max, busy] =
        worst.fold([f64::MAX, 0.0, 1.0], |all, one| [all[0].min(one[0]), all[1].max(one[1]), all[2].min(one[2])]);
    println!(
        "{seeds} scenarios: at least {min:.4} of a minimum, at most {max:.4} of a maximum, {busy:.4} busy at least"
    );
}

#[test]
fn minimums_and_maximums_hold_and_nothing_is_wasted() {
    check_all(60, 32 << 10);
}

#[test]
#[ignore = "long: run it with --release"]
fn a_thousand_scenarios_with_small_requests() {
    check_all(1000, 32 << 10);
}

#[test]
#[ignore = "long: run it with --release"]
fn a_thousand_scenarios_with_requests_of_up_to_a_mebibyte() {
    check_all(1000, 1 << 20);
}

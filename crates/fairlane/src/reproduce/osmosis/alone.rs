//! One workload alone: Figures 3, 7 and 11.

use fairlane_scenario::Result;

use super::DESIGNS;
use crate::reproduce::{Figure, Lab, extremes, is_near};

const COMPUTE: [&str; 3] = ["aggregate", "reduce", "histogram"];
const IO: [&str; 3] = ["filter", "host-write", "IO read"];

fn workload(name: &str, size: u32) -> String {
    let kernel = match name {
        "IO read" => format!("transfer traffic.0.payload.words=[4,{size},{}]", size / 1024 + 1),
        _ => name.into(),
    };
    format!("traffic.0.size={size} tenants.workload.kernel=builtin:{kernel}")
}

/// The cycles for which a packet takes a core on an idle device, and the device's cores.
fn service(lab: &Lab, name: &str, size: u32) -> Result<(f64, f64)> {
    let report = lab.report(&[&workload(name, size), "traffic.0.rate=50kpps traffic.0.packets=4"])?;
    let turnaround = report.scenario["device"]["dispatch"]["turnaround_cycles"].as_f64().expect("the preset has it");
    Ok((report.tenants[0].handler_cycles.mean + turnaround, report.cores.into()))
}

/// The paper's per-packet budget, at 1 GHz.
fn budget(cores: f64, size: u32, gbps: f64) -> f64 {
    cores * 8.0 * f64::from(size) / gbps
}

pub(super) fn service_times(lab: &Lab, figure: &mut Figure) -> Result<()> {
    const SIZES: [u32; 7] = [64, 128, 256, 512, 1024, 2048, 4096];
    figure.columns(SIZES);
    let cores = service(lab, "empty", 64)?.1;
    figure.row("budget", SIZES.map(|size| budget(cores, size, 400.0)));
    let mut cases = Vec::new();
    for name in COMPUTE.into_iter().chain(IO) {
        let cycles = SIZES.iter().map(|&size| Ok(service(lab, name, size)?.0)).collect::<Result<Vec<_>>>()?;
        cases.extend(
            SIZES.iter().zip(&cycles).map(|(&size, &cycles)| (name, size, cycles <= budget(cores, size, 400.0))),
        );
        figure.row(name, cycles);
    }
    let mut claim = |subject, should_fit: bool, chosen: fn(&str, u32) -> bool| {
        let fits: Vec<_> = cases.iter().filter(|case| chosen(case.0, case.1)).map(|case| case.2).collect();
        let ours = format!("{} of {} fit", fits.iter().filter(|&&fits| fits).count(), fits.len());
        figure.claim(
            "3",
            subject,
            if should_fit { "all fit" } else { "none fits" },
            ours,
            fits.iter().all(|&fits| fits == should_fit),
        );
    };
    claim("workloads at 64 B", false, |_, size| size <= 64);
    claim("compute-bound, at any size", false, |name, _| COMPUTE.contains(&name));
    claim("I/O-bound, above 256 B", true, |name, size| IO.contains(&name) && size > 256);
    Ok(())
}

pub(super) fn budgets(lab: &Lab, figure: &mut Figure) -> Result<()> {
    const SIZES: [u32; 5] = [64, 128, 512, 2048, 4096];
    figure.columns(SIZES);
    for gbps in [400.0, 800.0, 1600.0] {
        for clusters in [4.0, 16.0] {
            figure.row(
                format!("{clusters} clusters at {gbps} Gbit/s"),
                SIZES.map(|size| budget(8.0 * clusters, size, gbps)),
            );
        }
    }
    let cycles = SIZES.iter().map(|&size| Ok(service(lab, "reduce", size)?.0)).collect::<Result<Vec<_>>>()?;
    let needed =
        SIZES.iter().zip(&cycles).map(|(&size, cycles)| (cycles / budget(8.0, size, 400.0)).ceil()).collect::<Vec<_>>();
    let up_to_512 =
        extremes(SIZES.iter().zip(&needed).filter(|(size, _)| **size <= 512).map(|(_, &clusters)| clusters)).1;
    figure.row("reduce takes", cycles);
    figure.row("clusters that it needs at 400 Gbit/s", needed);
    figure.claim("6.1", "clusters for reduce, up to 512 B", "4", up_to_512.to_string(), up_to_512 <= 4.0);
    Ok(())
}

pub(super) fn throughput(lab: &Lab, figure: &mut Figure) -> Result<()> {
    const SIZES: [u32; 5] = [64, 512, 1024, 2048, 4096];
    figure.columns(SIZES);
    let mut results = Vec::new();
    for name in COMPUTE.into_iter().chain(IO) {
        let mut by_design = Vec::new();
        for (design, settings) in DESIGNS {
            // The authors' I/O kernels cut their own transfers.
            let twin = if design == "wlbvt" { "policy.fragment_in=software" } else { "" };
            let mpps = SIZES
                .iter()
                .map(|&size| Ok(lab.trial(&[&workload(name, size), settings, twin])?.mpps()))
                .collect::<Result<Vec<_>>>()?;
            figure.row(format!("{name}, {design}"), mpps.clone());
            by_design.push(mpps);
        }
        results.extend(
            by_design[0]
                .iter()
                .zip(&by_design[1])
                .map(|(baseline, &osmosis)| (name, osmosis, 100.0 * (1.0 - osmosis / baseline))),
        );
    }
    let overheads =
        |names: [&str; 3]| extremes(results.iter().filter(|result| names.contains(&result.0)).map(|result| result.2));
    let best = |name| extremes(results.iter().filter(|result| result.0 == name).map(|result| result.1)).1;
    let ((compute_least, compute_most), (io_least, io_most)) = (overheads(COMPUTE), overheads(IO));
    let within_three = compute_least >= -3.0 && compute_most <= 3.0;
    figure.claim(
        "6.4",
        "overhead, compute-bound",
        "within ±3%",
        format!("{compute_least:.1}% to {compute_most:.1}%"),
        within_three,
    );
    figure.claim(
        "6.4",
        "overhead, I/O-bound",
        "2% to 23%",
        format!("{io_least:.1}% to {io_most:.1}%"),
        is_near(io_most, 23.0),
    );
    for (subject, name, paper, mpps) in
        [("best of aggregate", "aggregate", "310 Mpps", 310.0), ("best of IO write", "host-write", "332 Mpps", 332.0)]
    {
        figure.claim("6.4", subject, paper, format!("{:.0} Mpps", best(name)), is_near(best(name), mpps));
    }
    Ok(())
}

//! Small transfers behind large ones: Figures 5 and 10.

use fairlane_scenario::Result;

use super::DESIGNS;
use crate::reproduce::{Figure, Lab, extremes, is_near};

const SIZES: [u32; 5] = [64, 256, 1024, 2048, 4096];
/// In the order of the `transfer` kernel's kinds.
const KINDS: [&str; 4] = ["send", "host write", "host read", "L2 read"];

/// The victim's mean handler cycles, and the congestor's Gbit/s of sends, at each size.
fn sweep(lab: &Lab, kind: usize, settings: &str) -> Result<(Vec<f64>, Vec<f64>)> {
    let measure = |size| {
        let report = lab.report(&[
            settings,
            &format!("traffic.0.payload.words=[{kind},{size},4] traffic.1.payload.words=[{kind},64,1]"),
        ])?;
        let congestor = &report.tenants["congestor"];
        Ok((
            report.tenants["victim"].handler_cycles.mean,
            8.0 * congestor.bytes.egress as f64 / congestor.completion_ns as f64,
        ))
    };
    SIZES.into_iter().map(measure).collect()
}

pub(super) fn blocking(lab: &Lab, figure: &mut Figure) -> Result<()> {
    figure.columns(SIZES);
    let mut at_largest = Vec::new();
    for (kind, name) in KINDS.into_iter().enumerate() {
        for (design, settings) in DESIGNS {
            let cycles = sweep(lab, kind, settings)?.0;
            figure.row(format!("{name}, {design}"), cycles.iter().map(|time| time / cycles[0]));
            at_largest.extend((design == "rr").then_some(cycles[SIZES.len() - 1] / cycles[0]));
        }
    }
    let (least, most) = extremes(at_largest);
    let agrees = is_near(least, 4.0) && is_near(most, 15.0);
    figure.claim("3", "slow-down beside 4096 B, rr", "4× to 15×", format!("{least:.1}× to {most:.1}×"), agrees);
    Ok(())
}

pub(super) fn fragments(lab: &Lab, figure: &mut Figure) -> Result<()> {
    figure.columns(SIZES);
    let cut = |place, bytes| {
        (format!("{place} {bytes}"), format!("policy.io=wrr policy.fragment_in={place} policy.fragment={bytes}"))
    };
    let whole = ("whole".into(), String::new());
    let ways = [
        whole,
        cut("hardware", 64),
        cut("hardware", 512),
        cut("software", 64),
        cut("software", 512),
        ("fair".into(), DESIGNS[2].1.into()),
    ];
    let results = ways.iter().map(|way| sweep(lab, 0, &way.1)).collect::<Result<Vec<_>>>()?;
    ways.iter()
        .zip(&results)
        .for_each(|(way, result)| figure.row(format!("victim's cycles, {}", way.0), result.0.clone()));
    ways.iter()
        .zip(&results)
        .for_each(|(way, result)| figure.row(format!("congestor's Gbit/s, {}", way.0), result.1.clone()));
    let (largest, fragmented) = (SIZES.len() - 1, &results[1..ways.len() - 1]);
    let gain = extremes(fragmented.iter().map(|result| results[0].0[largest] / result.0[largest])).1;
    let loss = extremes(fragmented.iter().map(|result| results[0].1[largest] / result.1[largest])).1;
    figure.claim(
        "6.3",
        "victim's time cut, at best",
        "an order of magnitude",
        format!("{gain:.1}×"),
        (5.0..50.0).contains(&gain),
    );
    figure.claim("6.3", "congestor slowed, at worst", "around 2×", format!("{loss:.2}×"), is_near(loss, 2.0));
    Ok(())
}

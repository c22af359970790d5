//! An FPGA's reads and writes of the host's memory: Observations 7 to 10.

use fairlane_scenario::Result;

use super::contest::{MODES, Mode, Sides, claim_even, contest, is_even, size_columns};
use crate::reproduce::{Figure, Lab, extremes, is_near};

/// What the tenant of large transfers is promised beside small ones.
const PROTECTED_GBPS: u32 = 45;

/// Adds a row of ratios: unshaped in requests and in bits, and then shaped for each of those.
fn fairness_row(lab: &Lab, figure: &mut Figure, sides: Sides) -> Result<[f64; 4]> {
    let [plain, requests, bits] =
        [Mode::Unshaped, Mode::ShapedInIops, Mode::Shaped].map(|mode| contest(lab, sides, mode, ""));
    let (plain, requests, bits) = (plain?, requests?, bits?);
    let [iops, gbps] = [plain[0].iops / plain[1].iops, plain[0].gbps / plain[1].gbps];
    let ratios = [iops, gbps, requests[0].iops / requests[1].iops, bits[0].gbps / bits[1].gbps];
    figure.row(format!("{}s of {} and {} B", sides[0].0, sides[0].1, sides[1].1), ratios);
    Ok(ratios)
}

const FAIRNESS_COLUMNS: [&str; 4] =
    ["IOPS, unshaped", "Gbit/s, unshaped", "IOPS, shaped in IOPS", "Gbit/s, shaped in bits"];

/// Claims that all these rows are fair or not, in requests and in bits.
fn claim_fair(
    figure: &mut Figure,
    (subject, paper): (&'static str, &'static str),
    rows: &[[f64; 4]],
    wanted: [bool; 2],
) {
    let is_fair = |ratio: f64| is_even((ratio, ratio));
    let agrees = rows.iter().all(|row| [is_fair(row[0]), is_fair(row[1])] == wanted);
    let ours = Vec::from_iter(rows.iter().map(|row| format!("{:.2}× and {:.2}×", row[0], row[1])));
    figure.claim("3.4", subject, paper, ours.join("; "), agrees);
}

fn shaped(rows: &[[f64; 4]]) -> (f64, f64) {
    extremes(rows.iter().flat_map(|row| [row[2], row[3]]))
}

pub(super) fn metrics(lab: &Lab, figure: &mut Figure) -> Result<()> {
    figure.columns(FAIRNESS_COLUMNS);
    let rows = [(512, 64), (1024, 4096)].map(|(a, b)| fairness_row(lab, figure, [("read", a), ("read", b)]));
    let rows = rows.into_iter().collect::<Result<Vec<_>>>()?;
    claim_fair(figure, ("512 B and 64 B", "fair in IOPS, not in Gbit/s"), &rows[..1], [true, false]);
    claim_fair(figure, ("1 KiB and 4 KiB", "fair in Gbit/s, not in IOPS"), &rows[1..], [false, true]);
    claim_even(figure, "shaped, in what was promised", shaped(&rows));
    Ok(())
}

pub(super) fn boundaries(lab: &Lab, figure: &mut Figure) -> Result<()> {
    figure.columns(FAIRNESS_COLUMNS);
    let mut rows = Vec::new();
    // Reads are cut at 512 bytes, and writes at 256.
    for cases in [[(512, 128), (256, 128)], [(1024, 2048), (512, 2048)], [(128, 2048), (128, 2048)]] {
        for (way, (a, b)) in ["read", "write"].into_iter().zip(cases) {
            rows.push(fairness_row(lab, figure, [(way, a), (way, b)])?);
        }
    }
    claim_fair(figure, ("both within it", "fair in IOPS, not in Gbit/s"), &rows[..2], [true, false]);
    claim_fair(figure, ("both above it", "fair in Gbit/s, not in IOPS"), &rows[2..4], [false, true]);
    claim_fair(figure, ("one of each", "unpredictable: fair in neither"), &rows[4..], [false, false]);
    claim_even(figure, "shaped, in what was promised", shaped(&rows));
    Ok(())
}

pub(super) fn duplex(lab: &Lab, figure: &mut Figure) -> Result<()> {
    const SIZES: [u32; 5] = [256, 512, 1024, 2048, 4096];
    size_columns(figure, &SIZES);
    let mut spreads = Vec::new();
    for (mode, name) in MODES {
        for (case, size, way) in [("case 1", 4096, "write"), ("case 2", 64, "write"), ("case 2 as printed", 64, "read")]
        {
            let runs = SIZES.map(|other| contest(lab, [("read", size), (way, other)], mode, ""));
            let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
            spreads.push([(0, "A reads".into()), (1, format!("B {way}s"))].map(|(tenant, who): (usize, String)| {
                figure.row(format!("{case}, {name}: {who}"), runs.iter().map(|run| run[tenant].gbps));
                let (least, greatest) = extremes(runs.iter().map(|run| run[tenant].gbps));
                100.0 * (1.0 - least / greatest)
            }));
        }
    }
    for (subject, paper, tenant, most) in
        [("the reader varies by", "nearly nothing", 0, 2.0), ("the writer varies by", "10% at most", 1, 10.0)]
    {
        let (first, second) = (spreads[0][tenant], spreads[1][tenant]);
        figure.claim("3.4", subject, paper, format!("{first:.1}% and {second:.1}%"), first.max(second) <= most);
    }
    Ok(())
}

/// Adds rows for each small size, and gives the unshaped totals and the least that the large tenant kept when shaped.
fn small(lab: &Lab, figure: &mut Figure, way: &str, sizes: [u32; 3]) -> Result<[f64; 3]> {
    figure.columns([
        "large, unshaped",
        "small",
        "both",
        &format!("large, with a min of {PROTECTED_GBPS}"),
        "small",
        "both",
    ]);
    let (mut totals, mut kept) = ([0.0; 3], f64::INFINITY);
    for (total, size) in totals.iter_mut().zip(sizes) {
        let runs = [Mode::Unshaped, Mode::Protecting(PROTECTED_GBPS)]
            .map(|mode| contest(lab, [(way, 4096), (way, size)], mode, ""));
        let [plain, shaped] =
            runs.map(|run| run.map(|[large, small]| [large.gbps, small.gbps, large.gbps + small.gbps]));
        let (plain, shaped) = (plain?, shaped?);
        figure.row(format!("{size} B"), plain.into_iter().chain(shaped));
        (*total, kept) = (plain[2], kept.min(shaped[0]));
    }
    let part = kept / f64::from(PROTECTED_GBPS);
    figure.claim(
        "4",
        "the large tenant's min, shaped",
        "kept, it proposes",
        format!("{:.0}% at least", 100.0 * part),
        part >= 0.99,
    );
    Ok(totals)
}

pub(super) fn small_writes(lab: &Lab, figure: &mut Figure) -> Result<()> {
    let totals = small(lab, figure, "write", [64, 32, 16])?;
    let part = 100.0 * totals[0] / contest(lab, [("write", 4096), ("write", 0)], Mode::Unshaped, "")?[0].gbps;
    figure.claim("3.4", "both, with 64 B", "51", format!("{:.0}", totals[0]), is_near(totals[0], 51.0));
    figure.claim("3.4", "that, of 4 KiB writes alone", "94%", format!("{part:.0}%"), is_near(part, 94.0));
    for (subject, paper, wanted, total) in [
        ("the drop with 32 B, which the preset is fitted to", "28%", 28.0, totals[1]),
        ("with 16 B", "85%", 85.0, totals[2]),
    ] {
        let drop = 100.0 * (1.0 - total / totals[0]);
        figure.claim("3.4", subject, paper, format!("{drop:.0}%"), is_near(drop, wanted));
    }
    Ok(())
}

pub(super) fn small_reads(lab: &Lab, figure: &mut Figure) -> Result<()> {
    let totals = small(lab, figure, "read", [256, 128, 32])?;
    let drops = [totals[1], totals[2]].map(|total| 100.0 * (1.0 - total / totals[0]));
    let (ours, agrees) =
        (format!("{:.0}% and {:.0}%", drops[0], drops[1]), is_near(drops[0], 28.0) && is_near(drops[1], 85.0));
    figure.claim("3.4", "the drops with 128 B and 32 B", "similar to those of writes", ours, agrees);
    Ok(())
}

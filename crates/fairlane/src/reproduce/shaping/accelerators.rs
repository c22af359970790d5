//! What accelerators themselves do to a share: Table 1, and Observations 1 to 3.

use fairlane_scenario::Result;

use super::contest::{MODES, Mode, claim_even, contest, range, ratio_row, report, size_columns};
use crate::reproduce::{Figure, Lab, extremes, is_near};

pub(super) fn ratios(lab: &Lab, figure: &mut Figure) -> Result<()> {
    const SIZES: [u32; 5] = [512, 1024, 4096, 8192, 16_384];
    size_columns(figure, &SIZES);
    let mut shaped = Vec::new();
    for (kind, subject, paper, (least, greatest)) in [
        ("deflate", "compression", "0.5× to 5.1×", (0.5, 5.1)),
        ("regex", "regular expressions", "0.31× to 6.5×", (0.31, 6.5)),
        ("sha3-512", "hashing", "0.25× to 8.4×", (0.25, 8.4)),
    ] {
        let (cases, more) =
            (SIZES.map(|size| [("unit", 4096), ("unit", size)]), format!("accelerators.unit.kind={kind}"));
        let ours = ratio_row((lab, figure), format!("{kind}, unshaped"), cases, (Mode::Unshaped, &more))?;
        figure.claim("1", subject, paper, range(ours), is_near(ours.0, least) && is_near(ours.1, greatest));
        shaped.extend(<[f64; 2]>::from(ratio_row(
            (lab, figure),
            format!("{kind}, shaped"),
            cases,
            (Mode::Shaped, &more),
        )?));
    }
    claim_even(figure, "all three, shaped", extremes(shaped));
    Ok(())
}

const SIZES: [u32; 6] = [64, 256, 1024, 4096, 16_384, 65_536];

/// Adds a row of what one tenant gets alone at each size, and gives it.
fn alone_row(lab: &Lab, figure: &mut Figure, label: String, (mode, more): (Mode, &str)) -> Result<Vec<f64>> {
    let rates = SIZES.map(|size| contest(lab, [("unit", size), ("unit", 0)], mode, more).map(|[a, _]| a.gbps));
    let rates = rates.into_iter().collect::<Result<Vec<_>>>()?;
    figure.row(label, rates.iter().copied());
    Ok(rates)
}

pub(super) fn sizes(lab: &Lab, figure: &mut Figure) -> Result<()> {
    size_columns(figure, &SIZES);
    let (mut gains, mut batched) = (Vec::new(), 0.0);
    for kind in ["aes-ctr", "deflate", "sha3-512", "regex"] {
        let more = format!("accelerators.unit.kind={kind}");
        let [plain, shaped] =
            MODES.map(|(mode, name)| alone_row(lab, figure, format!("{kind}, {name}"), (mode, &more)));
        let (plain, shaped) = (plain?, shaped?);
        gains.push(plain[SIZES.len() - 1] / plain[0]);
        batched = f64::max(batched, shaped[0] / plain[0]);
    }
    let gains = extremes(gains);
    let is_bent = gains.0 > 1.25 && gains.1 < 1024.0 / 1.25 && gains.1 > 1.25 * gains.0;
    figure.claim("3.2", "64 KiB over 64 B", "not linear, and each kind's own", range(gains), is_bent);
    figure.claim("5", "batching a cipher's 64 B", "helps, it proposes", format!("{batched:.1}×"), batched > 1.25);
    Ok(())
}

pub(super) fn outputs(lab: &Lab, figure: &mut Figure) -> Result<()> {
    figure.columns(["output over input", "Gbit/s of input", "% from the host", "% to the host"]);
    let mut ratios = Vec::new();
    for kind in ["aes-ctr", "inflate", "deflate", "sha3-512"] {
        for (mode, name) in MODES {
            let report = report(lab, [("unit", 4096), ("unit", 0)], mode, &format!("accelerators.unit.kind={kind}"))?;
            let (used, busy) = (report.tenants["a"].accelerators["unit"], report.busy.unwrap_or_default());
            let ratio = used.bytes_out as f64 / used.bytes_in as f64;
            figure.row(format!("{kind}, {name}"), [ratio, used.gbps, 100.0 * busy.from_host, 100.0 * busy.to_host]);
            ratios.extend((mode == Mode::Unshaped).then_some(ratio));
        }
    }
    figure.claim("3.2", "AES-CTR", "R = 1", format!("{:.2}", ratios[0]), ratios[0] == 1.0);
    figure.claim("3.2", "decompression", "R > 1", format!("{:.2}, our default", ratios[1]), ratios[1] > 1.0);
    figure.claim("3.2", "compression", "R < 1", format!("{:.2}, our default", ratios[2]), ratios[2] < 1.0);
    figure.claim("3.2", "SHA-3-512", "64 B", format!("{:.0} B", ratios[3] * 4096.0), ratios[3] * 4096.0 == 64.0);
    Ok(())
}

pub(super) fn implementations(lab: &Lab, figure: &mut Figure) -> Result<()> {
    size_columns(figure, &SIZES);
    let mut rows = Vec::new();
    for (label, curve) in [
        ("slow to start", "[[64,'0.25Gbit/s'],[65536,'40Gbit/s']]"),
        ("best at 4 KiB", "[[64,'2Gbit/s'],[4096,'20Gbit/s'],[65536,'12Gbit/s']]"),
    ] {
        for (mode, name) in MODES {
            rows.push(alone_row(
                lab,
                figure,
                format!("{label}, {name}"),
                (mode, &format!("accelerators.unit.curve={curve}")),
            )?);
        }
    }
    let (ratios, split) =
        (extremes(rows[0].iter().zip(&rows[2]).map(|(one, other)| one / other)), rows[3][5] / rows[2][5]);
    figure.claim(
        "3.2",
        "the first over the second",
        "differs by size",
        range(ratios),
        ratios.0 < 0.75 && ratios.1 > 1.25,
    );
    figure.claim("5", "splitting the second's 64 KiB", "helps, it proposes", format!("{split:.1}×"), split > 1.25);
    Ok(())
}

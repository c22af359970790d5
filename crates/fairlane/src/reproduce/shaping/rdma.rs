//! A commercial NIC's queue pairs and link: Observations 4 to 6.

use fairlane_scenario::Result;

use super::contest::{MODES, Mode, claim_even, contest, is_even, range, ratio_row, size_columns};
use crate::reproduce::{Figure, Lab, extremes, is_near};

const SIZES: [u32; 6] = [256, 512, 1024, 2048, 4096, 8192];

fn pairs(first: u32, (accelerator, second): (&str, u32)) -> String {
    format!(
        "tenants.a.accelerators.write.queue_pairs={first} tenants.b.accelerators.{accelerator}.queue_pairs={second}"
    )
}

pub(super) fn queue_pairs(lab: &Lab, figure: &mut Figure) -> Result<()> {
    figure.columns(["A, unshaped", "B", "A, shaped", "B"]);
    let (mut rows, cases) = (Vec::new(), [(2, 1), (8, 4), (1, 1), (3, 5), (16, 1)]);
    for (first, second) in cases {
        let [plain, shaped] =
            MODES.map(|(mode, _)| contest(lab, [("write", 4096); 2], mode, &pairs(first, ("write", second))));
        let rates = Vec::from_iter(plain?.iter().chain(&shaped?).map(|used| used.gbps));
        figure.row(format!("{first} and {second}"), rates.iter().copied());
        rows.push(rates);
    }
    let followed = extremes(
        rows.iter().zip(cases).map(|(row, (first, second))| row[0] / row[1] * f64::from(second) / f64::from(first)),
    );
    figure.claim("3.3", "their ratio over that of the queue pairs", "1×", range(followed), is_even(followed));
    for (subject, row) in [("2 and 1", &rows[0]), ("8 and 4", &rows[1])] {
        let (ours, agrees) =
            (format!("{:.0} and {:.0}", row[0], row[1]), is_near(row[0], 52.0) && is_near(row[1], 26.0));
        figure.claim("3.3", subject, "about 52 and 26", ours, agrees);
    }
    claim_even(figure, "shaped", extremes(rows.iter().map(|row| row[2] / row[3])));
    Ok(())
}

pub(super) fn sizes(lab: &Lab, figure: &mut Figure) -> Result<()> {
    size_columns(figure, &SIZES);
    let (cases, more) = (SIZES.map(|size| [("write", 4096), ("write", size)]), pairs(1, ("write", 1)));
    let [plain, shaped] = MODES.map(|(mode, name)| ratio_row((lab, figure), name.into(), cases, (mode, &more)));
    let plain = plain?;
    figure.claim("3.3", "unshaped", "0.83× to 10.5×", range(plain), is_near(plain.0, 0.83) && is_near(plain.1, 10.5));
    claim_even(figure, "shaped", shaped?);
    Ok(())
}

pub(super) fn directions(lab: &Lab, figure: &mut Figure) -> Result<()> {
    size_columns(figure, &SIZES);
    let mut row = |other, mode, name| {
        let cases = SIZES.map(|size| [("write", size), (other, size)]);
        ratio_row((lab, figure), format!("beside {other}s, {name}"), cases, (mode, &pairs(2, (other, 2))))
    };
    let (alike, unlike) = (row("write", Mode::Unshaped, "unshaped")?, row("read", Mode::Unshaped, "unshaped")?);
    let shaped = [row("write", Mode::Shaped, "shaped")?, row("read", Mode::Shaped, "shaped")?];
    figure.claim("3.3", "beside writes", "even", range(alike), is_even(alike));
    figure.claim(
        "3.3",
        "beside reads",
        "1.08× to 3.39×",
        range(unlike),
        is_near(unlike.0, 1.08) && is_near(unlike.1, 3.39),
    );
    claim_even(figure, "shaped", extremes(shaped.into_iter().flat_map(<[f64; 2]>::from)));
    Ok(())
}

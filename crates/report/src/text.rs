//! Numbers, names and tables for a terminal.

use comfy_table::{CellAlignment, Table, presets};

/// With a comma between thousands.
pub fn count(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// To two decimals, or to two digits if it is smaller than those show.
pub fn rate(value: f64) -> String {
    if value > 0.0 && value < 0.01 { format!("{value:.1e}") } else { format!("{value:.2}") }
}

/// To one decimal, or to more if it is below 1%.
pub fn percent(fraction: f64) -> String {
    let more = [0.009995, 0.0009995].iter().filter(|&&below| fraction > 0.0 && fraction < below).count();
    format!("{:.*}%", 1 + more, 100.0 * fraction)
}

/// For a CSV file: with a `'` before what a spreadsheet would run as a formula.
pub fn as_cell(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.into() }
}

/// To one decimal at most, with a unit.
pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(3);
    let tenths = (10.0 * bytes as f64 / f64::from(1 << (10 * power))).round();
    format!("{} {}", tenths / 10.0, ["B", "KiB", "MiB", "GiB"][power as usize])
}

/// To about three digits, with a unit.
pub fn duration(nanoseconds: u64) -> String {
    let Some((factor, unit)) =
        [(1e9, "s"), (1e6, "ms"), (1e3, "µs")].into_iter().find(|step| nanoseconds as f64 >= step.0)
    else {
        return format!("{nanoseconds} ns");
    };
    let value = nanoseconds as f64 / factor;
    format!("{value:.*} {unit}", 2usize.saturating_sub(value.log10() as usize))
}

/// A tenant's text, with whatever could steer a terminal escaped.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Columns are aligned right, but for those whose heading starts with `<`.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings.iter().map(|heading| heading.trim_start_matches('<')));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2)).set_cell_alignment(if heading.starts_with('<') {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

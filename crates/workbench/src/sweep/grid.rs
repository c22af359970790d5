//! The points of a sweep.

use fairlane_scenario::{Error, Result};

/// The most simulations in one sweep.
const MOST_RUNS: usize = 100_000;

/// One key, and the values that it takes, each as `--set` would have it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl Axis {
    /// From `KEY=A,B,…`. A comma within brackets or quotes is part of its value.
    pub fn parse(setting: &str) -> Result<Self> {
        let refusal = || {
            Error::new(format!("`{}` is not a key, `=` and values between commas", setting.escape_debug()))
                .remedy("write it as in `policy.compute=rr,fair` or `traffic.0.size=64,512,1500`")
        };
        let (key, values) = setting.split_once('=').ok_or_else(refusal)?;
        let (mut depth, mut quote, mut is_escaped) = (0, None, false);
        let values = values.split(|c: char| {
            match (quote, c) {
                (Some(open), _) if c == open && !is_escaped => quote = None,
                (None, '"' | '\'') => quote = Some(c),
                (None, '[' | '{') => depth += 1,
                (None, ']' | '}') => depth -= 1,
                _ => {}
            }
            is_escaped = c == '\\' && quote == Some('"') && !is_escaped;
            c == ',' && depth == 0 && quote.is_none()
        });
        let values = Vec::from_iter(values.map(|value| value.trim().to_owned()));
        if values.iter().any(String::is_empty) { Err(refusal()) } else { Ok(Self { key: key.trim().into(), values }) }
    }
}

/// Every combination of the axes' values, as indices. The last axis changes fastest.
pub(super) fn points(axes: &[Axis], seeds: usize) -> Result<Vec<Vec<usize>>> {
    let runs = axes.iter().fold(seeds, |runs, axis| runs.saturating_mul(axis.values.len()));
    if !(1..=MOST_RUNS).contains(&runs) {
        let error = Error::new(format!("a sweep has 1 to {MOST_RUNS} runs, and this one would have {runs}"));
        return Err(error.remedy("change the number of values or of seeds"));
    } else if let Some(axis) = (0..axes.len())
        .find(|&at| axes[..at].iter().any(|it| it.key == axes[at].key && it.values.len() + axes[at].values.len() > 2))
    {
        let error = Error::new(format!("`{}` is set twice", axes[axis].key.escape_debug()));
        return Err(error.remedy("list all its values once, between commas"));
    }
    Ok(axes.iter().fold(vec![Vec::new()], |points, axis| {
        points
            .iter()
            .flat_map(|point| (0..axis.values.len()).map(move |value| [&point[..], &[value]].concat()))
            .collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_part_values_but_not_within_one() {
        let axis = Axis::parse(r#"a.b = rr, [1,2],{ x = 1, y = "}," },'\',"\",",4 KiB"#).unwrap();
        assert_eq!(axis.key, "a.b");
        assert_eq!(axis.values, ["rr", "[1,2]", r#"{ x = 1, y = "}," }"#, r"'\'", r#""\",""#, "4 KiB"]);
        assert!(["a", "a=", "a=1,,2", "a=1,"].iter().all(|it| Axis::parse(it).is_err()));
    }
}

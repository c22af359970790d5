//! What each tenant has of each accelerator.

use std::collections::HashMap;

use fairlane_accel::Patterns;
use fairlane_scenario::units::Rate;
use fairlane_scenario::{AcceleratorKind, Allotment, Error, Generated, Result, Scenario, Sharing, Size, SourceKind};
use fairlane_sched::Tokens;

use super::pool::{Claim, Pool};

/// One tenant's part of one accelerator.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Of its time, out of [`Tokens::WHOLE`]: what its `min` takes, or else its weight's part of what those leave.
    pub time: u32,
    /// Whether it has a `min`.
    pub is_floor: bool,
    /// Its cap.
    pub max: Option<Rate>,
}

impl Part {
    /// Its `time`, from 0 to 1.
    pub fn fraction(&self) -> f64 {
        f64::from(self.time) / f64::from(Tokens::WHOLE)
    }
}

/// For each accelerator, each tenant's part.
pub(super) fn divide(scenario: &Scenario) -> Result<Vec<Vec<Part>>> {
    // A request is taken to be as large as the smallest packet of one size that is generated for its tenant.
    let mut sizes = vec![None::<u32>; scenario.requesters.len()];
    for source in &scenario.sources {
        if let SourceKind::Generated(Generated { tenant, size: Size::Fixed(size), .. }) = source.kind {
            sizes[tenant] = Some(sizes[tenant].map_or(size, |least| least.min(size)));
        }
    }
    let mut all = (0..scenario.accelerators.len()).map(|index| divide_one(scenario, index, &sizes));
    if scenario.nodes.is_empty() { all.collect() } else { all.try_for_each(|one| one.map(drop)).map(|()| Vec::new()) }
}

fn divide_one(scenario: &Scenario, index: usize, sizes: &[Option<u32>]) -> Result<Vec<Part>> {
    let (accelerator, whole) = (&scenario.accelerators[index], f64::from(Tokens::WHOLE));
    let is_shared_out = accelerator.sharing != Sharing::None && scenario.nodes.is_empty();
    let (mut parts, mut claims) = (Vec::new(), Vec::new());
    for (tenant, &size) in scenario.requesters.iter().zip(sizes) {
        parts.push(Part { time: 0, is_floor: false, max: None });
        let Some(allotment) = tenant.allotment(index) else {
            continue;
        };
        let size = allotment.size.or(size).unwrap_or(accelerator.curve.largest());
        let [min, max] = [allotment.min, allotment.max].map(|rate| rate.map(|rate| rate.bits_per_second(size)));
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            let error =
                Error::new("`min` is above `max`").at(&allotment.place, format!("for requests of {size} bytes"));
            return Err(error.remedy("lower one, or raise the other"));
        } else if is_shared_out {
            let time = min.map(|min| (whole * accelerator.curve.seconds(size) * min / 8.0 / f64::from(size)) as u64);
            let (name, place) = (&tenant.name, &allotment.place);
            claims.push(Claim { name, stated: time.map(|time| (time, place)), extra: 0, unstated: (0, 0), place });
            let part = Part { time: time.unwrap_or(0) as u32, is_floor: time.is_some(), max: allotment.max };
            *parts.last_mut().expect("it has just been added") = part;
        }
    }
    let pool = Pool {
        what: &format!("the time of accelerator \"{}\"", accelerator.name.escape_debug()),
        owner: "it",
        total: Tokens::WHOLE.into(),
        unit: 1,
        show: |time| format!("{:.1}%", 100.0 * time as f64 / f64::from(Tokens::WHOLE)),
        remedy: "lower a tenant's `min`, state a larger `size` for its requests, or raise the accelerator's `curve`",
    };
    pool.divide(&claims)?;
    let left = u64::from(Tokens::WHOLE - parts.iter().map(|part| part.time).sum::<u32>());
    let weights = scenario.requesters.iter().map(|tenant| u64::from(tenant.weight));
    let open: Vec<_> = parts.iter_mut().zip(weights).filter(|(part, _)| !part.is_floor).collect();
    let all_weight: u64 = open.iter().map(|(_, weight)| weight).sum();
    open.into_iter().for_each(|(part, weight)| part.time = (left * weight / all_weight) as u32);
    Ok(parts)
}

/// Each tenant's, compiled. Tenants that have the same share them.
pub(super) fn patterns(scenario: &Scenario) -> Result<Vec<Patterns>> {
    let mut known = HashMap::new();
    let of_tenants = (0..scenario.tenants.len()).map(|tenant| {
        let called = scenario.accelerator_for(tenant, AcceleratorKind::Regex);
        let Some(Allotment { patterns: (texts, place), .. }) =
            called.and_then(|called| scenario.requesters[tenant].allotment(called))
        else {
            return Ok(Patterns::default());
        };
        known.entry(texts).or_insert_with(|| Patterns::new(texts)).as_ref().cloned().map_err(|error| {
            let which =
                error.pattern.map_or("these patterns".into(), |index| format!("pattern {index}, counted from 0"));
            Error::new(format!("cannot use {which}: {}", error.cause))
                .at(place, "")
                .remedy("write fewer or simpler regular expressions, in single quotes, without look-around")
        })
    });
    of_tenants.collect()
}

pub(super) fn warning(scenario: &Scenario) -> Option<String> {
    let mut bounded =
        scenario.requesters.iter().flat_map(|tenant| &tenant.allotments).filter(|it| it.min.or(it.max).is_some());
    let is_ignored = |index: usize| scenario.sharing(index) == Sharing::None && scenario.nodes.is_empty();
    let name = scenario.targets[bounded.find(|it| is_ignored(it.target))?.target].name.escape_debug();
    Some(format!("`min` and `max` have no effect at \"{name}\", while its `sharing` is \"none\""))
}

//! What tenants' requests to a `regex` accelerator look for.

use std::collections::HashMap;

use fairlane_accel::Patterns;
use fairlane_scenario::{AcceleratorKind, Allotment, Error, Result, Scenario};

/// Each tenant's, compiled. Tenants that have the same share them.
pub(super) fn compile(scenario: &Scenario) -> Result<Vec<Patterns>> {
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

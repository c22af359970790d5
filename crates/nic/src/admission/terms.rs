//! Terms at accelerators that may not do what was meant.

use fairlane_scenario::units::Rate;
use fairlane_scenario::{Allotment, RequestSource, Scenario, Sharing, Size};

/// One of each kind at most.
pub(super) fn warnings(scenario: &Scenario) -> impl Iterator<Item = String> {
    let of_device = [ignored, unshaped_link, stray].into_iter().filter(|_| scenario.nodes.is_empty());
    of_device.chain([bypassed as fn(&Scenario) -> _]).filter_map(|find| find(scenario))
}

fn tenant(scenario: &Scenario, requester: usize) -> impl std::fmt::Display {
    scenario.requesters[requester].name.escape_debug()
}

fn target(scenario: &Scenario, target: usize) -> impl std::fmt::Display {
    scenario.targets[target].name.escape_debug()
}

/// The sources of requests that have a `min`, with that and their terms.
fn promised(scenario: &Scenario) -> impl Iterator<Item = (&RequestSource, Rate, &Allotment)> {
    scenario.request_sources.iter().filter_map(|source| {
        let allotment = scenario.requesters[source.requester].allotment(source.target)?;
        Some((source, allotment.min?, allotment))
    })
}

fn ignored(scenario: &Scenario) -> Option<String> {
    scenario.requesters.iter().flat_map(|tenant| &tenant.allotments).find_map(|it| {
        let (keys, sharing) = match scenario.sharing(it.target) {
            Sharing::None if it.is_bounded() => ("`min` and `max` have", "none"),
            Sharing::Tokens if it.burst > 0 => ("`burst` has", "tokens"),
            _ => return None,
        };
        Some(format!("{keys} no effect at \"{}\", while its `sharing` is \"{sharing}\"", target(scenario, it.target)))
    })
}

fn unshaped_link(scenario: &Scenario) -> Option<String> {
    let (source, ..) = promised(scenario).find(|it| scenario.sharing(it.0.target) == Sharing::Tokens)?;
    Some(format!(
        "\"tokens\" does not share out the way to \"{}\", where others can keep \"{}\" from its `min`: choose \"shaped\"",
        target(scenario, source.target),
        tenant(scenario, source.requester)
    ))
}

fn stray(scenario: &Scenario) -> Option<String> {
    promised(scenario).find_map(|(source, min, allotment)| {
        let (Size::Fixed(size), Some(declared)) = (&source.size, allotment.size) else { return None };
        let is_dearer = if let Rate::Bits(_) = min { *size < declared } else { *size > declared };
        let name = tenant(scenario, source.requester);
        is_dearer.then(|| {
            format!("the `min` of \"{name}\" is for requests of {declared} bytes, so those of {size} may get less")
        })
    })
}

/// Terms belong to one name of an accelerator.
fn bypassed(scenario: &Scenario) -> Option<String> {
    let listed = scenario.requesters.iter().enumerate();
    let listed = listed.flat_map(|(index, tenant)| tenant.allotments.iter().map(move |it| (index, it.target)));
    let sent = scenario.request_sources.iter().map(|source| (source.requester, source.target));
    listed.chain(sent).find_map(|(requester, used)| {
        let terms = |target| scenario.requesters[requester].allotment(target).filter(|it| it.is_bounded());
        let &stage = scenario.targets[used].stages.iter().find(|&&it| terms(used).is_none() && terms(it).is_some())?;
        Some(format!(
            "the `min` and `max` of \"{}\" at \"{}\" do not hold for its requests to \"{}\": state them there too",
            tenant(scenario, requester),
            target(scenario, stage),
            target(scenario, used)
        ))
    })
}

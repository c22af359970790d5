//! More of one tenant: a higher load, or a second tenant like it.

use fairlane_scenario::units::Rate;
use fairlane_scenario::{Error, Result, Scenario, dotted, inline, suggest};
use serde_json::{Value, json};

use super::Found;
use super::judge::{Judge, Trial};

/// The load is looked for between so many times less and more.
const MOST_FACTOR: f64 = 4096.0;
const PRECISION: f64 = 1.01;

fn as_list(traffic: &Value) -> &[Value] {
    traffic.as_array().map_or(if traffic.is_null() { &[] } else { std::slice::from_ref(traffic) }, Vec::as_slice)
}

/// The places in `[[traffic]]` of the sources that are that tenant's alone. It must have an `expect`.
fn sources_of(scenario: &Scenario, tenant: &str) -> Result<Vec<usize>> {
    let names = scenario.requesters.iter().map(|tenant| tenant.name.as_str());
    if !names.clone().any(|name| name == tenant) {
        return Err(
            Error::new(format!("there is no tenant \"{}\"", tenant.escape_debug())).remedy(suggest(tenant, names))
        );
    }
    if scenario.resolved["tenants"][tenant].get("expect").is_none() {
        let error =
            Error::new(format!("\"{}\" has no `expect`, so it could lose all that it gains", tenant.escape_debug()));
        return Err(error.remedy("give it one, as in `expect.loss = 0`"));
    }
    let is_own = |source: &Value| source.get("tenant").map_or(scenario.requesters.len() == 1, |name| name == tenant);
    let own = Vec::from_iter(
        as_list(&scenario.resolved["traffic"]).iter().enumerate().filter(|it| is_own(it.1)).map(|it| it.0),
    );
    if own.is_empty() {
        let error = Error::new(format!("\"{}\" has no traffic of its own", tenant.escape_debug()));
        return Err(error.remedy("give it a `[[traffic]]` that names it as its `tenant`"));
    }
    Ok(own)
}

/// Each of the tenant's rates, with its key.
fn rates_of(scenario: &Scenario, tenant: &str) -> Result<Vec<(String, Rate)>> {
    let is_list = scenario.written.keys()?["traffic"].is_array();
    let rate = |index: usize| {
        let key = if is_list { format!("traffic.{index}.rate") } else { "traffic.rate".into() };
        let rate = scenario.resolved["traffic"][index]["rate"].as_str().and_then(|rate| rate.parse().ok());
        let missing =
            || Error::new(format!("there is no `{key}` to raise")).remedy("state the source's present `rate`");
        Ok((key.clone(), rate.ok_or_else(missing)?))
    };
    sources_of(scenario, tenant)?.into_iter().map(rate).collect()
}

/// To three digits.
fn scaled(rate: Rate, factor: f64) -> String {
    let rounded = |amount: f64| format!("{:.2e}", amount * factor).parse().unwrap_or(amount);
    let rate = match rate {
        Rate::Bits(amount) => Rate::Bits(rounded(amount)),
        Rate::Packets(amount) => Rate::Packets(rounded(amount)),
    };
    rate.to_string().replace(' ', "")
}

/// The highest factor on the tenant's rates.
pub(super) fn highest(judge: &Judge, scenario: &Scenario, tenant: &str) -> Result<Found> {
    let (rates, name) = (rates_of(scenario, tenant)?, tenant.escape_debug());
    let attempt = |factor: f64| {
        (judge.progress)(&format!("{factor:.2}× its load"));
        judge.judge(rates.iter().map(|(key, rate)| format!("{key}={}", scaled(*rate, factor))).collect())
    };
    let (mut good, mut bad, mut factor) = (None::<(f64, Trial)>, None, 1.0);
    let (cores, own) = (scenario.device.cores(), attempt(1.0)?);
    loop {
        let trial = if factor == 1.0 { own.clone() } else { attempt(factor)? };
        *if trial.is_good() { &mut good } else { &mut bad } = Some((factor, trial.clone()));
        factor = match (&good, &bad) {
            (Some((good, _)), Some((bad, _))) if bad / good > PRECISION => (good * bad).sqrt(),
            (Some(_), None) if factor < MOST_FACTOR => 2.0 * factor,
            (None, Some(_)) if factor > 1.0 / MOST_FACTOR => factor / 2.0,
            _ => break,
        };
    }
    let Some((factor, trial)) = good else {
        return Ok(Found {
            trial: own,
            summary: format!("No load of \"{name}\" keeps every promise."),
            cores,
            load: None,
            beyond: None,
        });
    };
    let beyond = bad.and_then(|(factor, trial)| Some(format!("At {factor:.3}×, {}", trial.miss?)));
    let summary =
        format!("\"{name}\" can have {factor:.3}× its load{}.", if beyond.is_none() { ", at least" } else { "" });
    Ok(Found { trial, summary, cores, load: Some(factor), beyond })
}

/// The settings that add a copy of the tenant with its traffic, and that copy's name.
pub(super) fn copy_of(scenario: &Scenario, tenant: &str) -> Result<(Vec<String>, String)> {
    let (keys, own) = (scenario.written.keys()?, sources_of(scenario, tenant)?);
    let mut names = (2u16..).map(|number| (number, format!("{tenant}-{number}")));
    let (number, name) = names.find(|it| keys["tenants"].get(&it.1).is_none()).expect("some name is free");
    let mut table = keys["tenants"][tenant].as_object().cloned().unwrap_or_default();
    // Two tenants cannot have the same of these.
    table.retain(|key, _| !["match", "save", "socket", "socket_user", "routes"].contains(&key.as_str()));
    if table.contains_key("kernel") {
        // These addresses are set aside for benchmarks.
        let (rules, [high, low]) = (scenario.tenants.iter().flat_map(|tenant| &tenant.rules), number.to_be_bytes());
        let priority = rules.map(|rule| rule.priority.saturating_add(1)).max();
        table.insert(
            "match".into(),
            json!({ "proto": "udp", "dst": format!("198.18.{high}.{low}"), "priority": priority }),
        );
    }
    let mut traffic = as_list(&keys["traffic"]).to_vec();
    for index in own {
        traffic[index]["tenant"] = tenant.into();
        traffic.push(traffic[index].clone());
        traffic.last_mut().expect("it has been added")["tenant"] = name.as_str().into();
    }
    let settings = [
        format!("{}={}", dotted(["tenants", &name]), inline(&table.into())?),
        format!("traffic={}", inline(&traffic.into())?),
    ];
    Ok((settings.into(), name))
}

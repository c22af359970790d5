//! Small scenarios of one kernel each, whose cost a packet is measured.

use fairlane_scenario::{Error, Result, Scenario, Written, inline};
use serde_json::{Value, json};

/// Tenants beyond so many different ones are not measured.
const MOST_TENANTS: usize = 16;
/// The keys of a tenant that bear on what a packet costs it.
const TENANT_KEYS: [&str; 11] = [
    "kernel",
    "match",
    "view",
    "cycle_limit",
    "memory",
    "load",
    "params",
    "handlers",
    "flows",
    "send_from",
    "forward_to",
];
const SOURCE_KEYS: [&str; 4] = ["size", "payload", "flows", "message_packets"];
const SIZES: [u32; 2] = [64, 1500];
/// A packet costs a worker more among another tenant's, so a kernel is also run as two tenants, with packets of this size.
const TWINS_SIZE: u32 = 400;
const NAMES: [&str; 2] = ["probe", "twin"];
/// Two tenants cannot have the same of these.
const UNSHARED_KEYS: [&str; 4] = ["match", "flows", "send_from", "forward_to"];
/// What a stock kernel's measurement counts for, beside one of the scenario's. They only settle what those leave open.
const STOCK_WEIGHT: f64 = 0.1;

/// One tenant or two alike, with one source, which has yet to be given its `packets`.
pub struct Probe {
    /// The kernel and the packets' size, in words.
    pub name: String,
    /// The scenario.
    pub written: Written,
    /// The size of its kernel's code; 0 for the stock ones, which are small.
    pub code_bytes: usize,
    pub(super) tenants: &'static [&'static str],
    pub(super) weight: f64,
}

fn only(table: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|&key| Some((key, table.get(key)?.clone()))).collect()
}

/// A tenant, with the keys that bear on its cost.
struct Subject<'a> {
    name: &'a str,
    table: Value,
    source: Value,
    code_bytes: usize,
    weight: f64,
}

/// The different tenants, each with its first source; and how many are left out.
fn subjects<'a>(scenario: &'a Scenario, keys: &Value) -> Result<(Vec<Subject<'a>>, usize)> {
    let (mut subjects, mut left_out) = (Vec::<Subject<'_>>::new(), 0);
    for (tenant, kernel) in scenario.tenants.iter().zip(crate::kernels::load(scenario)?) {
        let is_own = |source: &&Value| {
            source.get("tenant").is_none_or(|it| it == &tenant.name)
                && ["pcap", "accelerator"].iter().all(|key| source.get(key).is_none())
        };
        let source = scenario.resolved["traffic"].as_array().into_iter().flatten().find(is_own);
        let (table, source) =
            (only(&keys["tenants"][&tenant.name], &TENANT_KEYS), only(source.unwrap_or(&Value::Null), &SOURCE_KEYS));
        let is_same =
            |other: &Subject<'_>| TENANT_KEYS.iter().all(|&key| key == "match" || other.table[key] == table[key]);
        match subjects.iter().any(is_same) {
            false if subjects.len() < MOST_TENANTS => {
                subjects.push(Subject {
                    name: &tenant.name,
                    table,
                    source,
                    code_bytes: kernel.code().len(),
                    weight: 1.0,
                });
            }
            is_known => left_out += usize::from(!is_known),
        }
    }
    Ok((subjects, left_out))
}

impl Subject<'_> {
    /// Its source as it is, with small and with large packets, and beside a twin: each one's size, and its tenants.
    fn variants(&self, mtu: u32) -> Vec<(Option<Value>, &'static [&'static str])> {
        let own = self.source.get("size").cloned();
        // A workload's packets are as long as its requests.
        if self.source["payload"].get("keys").is_some() || self.source["payload"] == "ycsb-b" {
            return vec![(own, &NAMES[..1])];
        }
        let sized = |size: u32| Some(json!(size.min(mtu)));
        let others = SIZES.map(sized).into_iter().filter(|size| *size != own);
        let alone = own.clone().map(Some).into_iter().chain(others).map(|size| (size, &NAMES[..1]));
        let can_be_twins = UNSHARED_KEYS.iter().all(|key| self.table.get(key).is_none());
        alone.chain(can_be_twins.then(|| (sized(TWINS_SIZE), &NAMES[..]))).collect()
    }
}

/// With a warning, if some tenants have none.
pub(super) fn of(written: &Written, scenario: &Scenario, has_dram: bool) -> Result<(Vec<Probe>, Option<String>)> {
    let keys = written.keys()?;
    let (mut subjects, left_out) = subjects(scenario, &keys)?;
    if subjects.is_empty() {
        return Err(Error::new("the scenario has no kernel to measure").remedy("give a tenant a `kernel`"));
    }
    for name in ["builtin:empty", "builtin:echo", "builtin:aggregate"] {
        subjects.push(Subject {
            name,
            table: json!({ "kernel": name }),
            source: json!({}),
            code_bytes: 0,
            weight: STOCK_WEIGHT,
        });
    }
    let (mut probes, mut device) = (Vec::new(), only(&keys["device"], &["mtu", "stack"]));
    if has_dram {
        device["dram"] = json!({ "size": "256GiB" });
    }
    for subject in subjects {
        for (size, tenants) in subject.variants(scenario.device.mtu) {
            let (mut source, mut name) = (subject.source.clone(), subject.name.to_string());
            let mut tables: Value = tenants.iter().map(|&name| (name, subject.table.clone())).collect();
            if let Some(size) = size {
                (name, source["size"]) = (format!("{name}, size {}", inline(&size)?), size);
            }
            if tenants.len() > 1 {
                name += ", as two tenants";
            } else if scenario.tenants.len() > 1 {
                // A worker looks at the clock far less often for a node's only tenant.
                tables["idle"] = json!({ "kernel": "builtin:empty", "match": [] });
                source["tenant"] = json!(tenants[0]);
            }
            let settings = [
                ("tenants", tables),
                ("traffic", json!([source])),
                ("device", device.clone()),
                ("accelerators", keys.get("accelerators").cloned().unwrap_or(json!({}))),
            ];
            let settings =
                settings.iter().map(|(key, value)| Ok(format!("{key}={}", inline(value)?))).collect::<Result<_>>()?;
            let written = Written { path: written.path.clone(), text: String::new(), settings };
            probes.push(Probe { name, written, code_bytes: subject.code_bytes, tenants, weight: subject.weight });
        }
    }
    Ok((
        probes,
        (left_out > 0).then(|| format!("only {MOST_TENANTS} different tenants are measured; {left_out} are left out")),
    ))
}

//! Small scenarios of one kernel each, whose cost a packet is measured.

use fairlane_scenario::{Error, Purpose, Result, Written, inline};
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
    pub(super) tenants: &'static [&'static str],
    pub(super) weight: f64,
}

fn only(table: &Value, keys: &[&str]) -> Value {
    keys.iter().filter_map(|&key| Some((key, table.get(key)?.clone()))).collect()
}

/// For each different tenant, its first source as it is, with small and with large packets, and beside a twin.
pub(super) fn of(written: &Written) -> Result<(Vec<Probe>, Option<String>)> {
    let (scenario, keys) = (written.with(["device.preset=pspin".into()]).read(Purpose::Sim)?, written.keys()?);
    let (mut tenants, mut left_out) = (Vec::<(&str, Value, Value, f64)>::new(), 0);
    for tenant in &scenario.tenants {
        let is_own = |source: &&Value| {
            source.get("tenant").is_none_or(|it| it == &tenant.name)
                && ["pcap", "accelerator"].iter().all(|key| source.get(key).is_none())
        };
        let source = scenario.resolved["traffic"].as_array().into_iter().flatten().find(is_own);
        let (table, source) =
            (only(&keys["tenants"][&tenant.name], &TENANT_KEYS), only(source.unwrap_or(&Value::Null), &SOURCE_KEYS));
        let is_same =
            |other: &(_, Value, _, _)| TENANT_KEYS.iter().all(|&key| key == "match" || other.1[key] == table[key]);
        match tenants.iter().any(is_same) {
            false if tenants.len() < MOST_TENANTS => tenants.push((&tenant.name, table, source, 1.0)),
            is_known => left_out += usize::from(!is_known),
        }
    }
    if tenants.is_empty() {
        return Err(Error::new("the scenario has no kernel to measure").remedy("give a tenant a `kernel`"));
    }
    for kernel in ["builtin:empty", "builtin:echo", "builtin:aggregate"] {
        tenants.push((kernel, json!({ "kernel": kernel }), json!({}), STOCK_WEIGHT));
    }
    let (mut probes, mtu) = (Vec::<Probe>::new(), scenario.device.mtu);
    for (name, table, source, weight) in tenants {
        // A workload's packets are as long as its requests.
        let is_sized = source["payload"].get("keys").is_none() && source["payload"] != "ycsb-b";
        let own = source.get("size").cloned();
        let others =
            SIZES.map(|size| json!(size.min(mtu))).into_iter().filter(|size| is_sized && Some(size) != own.as_ref());
        let alone = (own.is_some() || !is_sized).then_some(own.clone()).into_iter().chain(others.map(Some));
        let twins = (is_sized && UNSHARED_KEYS.iter().all(|key| table.get(key).is_none()))
            .then(|| (Some(json!(TWINS_SIZE.min(mtu))), &NAMES[..]));
        for (size, tenants) in alone.map(|size| (size, &NAMES[..1])).chain(twins) {
            let mut source = source.clone();
            size.iter().for_each(|size| source["size"] = size.clone());
            let settings = [
                ("tenants", tenants.iter().map(|&name| (name, table.clone())).collect()),
                ("traffic", json!([source])),
                ("device", only(&keys["device"], &["mtu", "stack"])),
                ("accelerators", keys.get("accelerators").cloned().unwrap_or(json!({}))),
            ];
            let settings =
                settings.iter().map(|(key, value)| Ok(format!("{key}={}", inline(value)?))).collect::<Result<_>>()?;
            let name: String =
                size.map_or(Ok(name.into()), |size| inline(&size).map(|size| format!("{name}, size {size}")))?;
            probes.push(Probe {
                name: if tenants.len() > 1 { format!("{name}, as two tenants") } else { name },
                tenants,
                written: Written { path: written.path.clone(), text: String::new(), settings },
                weight,
            });
        }
    }
    Ok((
        probes,
        (left_out > 0).then(|| format!("only {MOST_TENANTS} different tenants are measured; {left_out} are left out")),
    ))
}

//! The writes that make the top, just after its reset, do what a scenario says.

use std::fmt;

use fairlane_nic::{Clock, Plan, costs};
use fairlane_scenario::units::Rate;
use fairlane_scenario::{Error, Result, Rule, Scenario, Sharing};
use fairlane_sched::{Arbiter, Circuit, ComputePolicy, IoPolicy, Setting, Share, Tempo};
use fairlane_traffic::Matcher;
use ipnet::IpNet;

use crate::map::{Block, DEVICE, LIMITER, PERIOD_FRACTION_BITS, POLICIES, QUEUE, RULE};

/// The deepest queue that the top can be built with.
const MOST_DEPTH: u64 = 1 << 15;
/// Below this, rounding can move a stride by over 1%.
const LEAST_EXACT_STRIDE: u32 = 50;

struct Write {
    address: u32,
    value: u32,
    comment: String,
}

/// It is shown as a line for each write, after comments on what the top must be built with.
pub struct Configuration {
    /// What the scenario says, and the top does not do.
    pub warnings: Vec<String>,
    parameters: String,
    writes: Vec<Write>,
}

/// One copy of a block, and whose it is.
struct Instance<'a> {
    block: &'static Block,
    index: usize,
    owner: String,
    writes: &'a mut Vec<Write>,
}

impl<'a> Instance<'a> {
    fn new(block: &'static Block, index: usize, owner: String, writes: &'a mut Vec<Write>) -> Result<Self> {
        if index >= block.most as usize {
            let error = Error::new(format!("the register map has room for {} {}s", block.most, block.name));
            return Err(error.remedy("use fewer"));
        }
        Ok(Self { block, index, owner, writes })
    }

    /// The value is one that any scenario keeps within the register.
    fn set(&mut self, name: &str, value: impl Into<u128>) {
        let (register, value) = (self.block.register(name), value.into());
        assert!(value <= register.most(), "{name} holds {value}");
        let comment = match self.block.most {
            1 => name.into(),
            _ => format!("{}[{}].{name}, {}", self.block.name, self.index, self.owner),
        };
        self.writes.extend((0..register.words()).map(|word| Write {
            address: self.block.address(self.index, register) + 4 * word,
            value: (value >> (32 * word)) as u32,
            comment: comment.clone(),
        }));
    }

    fn try_set(&mut self, name: &str, value: impl Into<u128>, remedy: &str) -> Result<()> {
        let (most, value) = (self.block.register(name).most(), value.into());
        if value > most {
            let cause = format!("the RTL's register `{name}` holds up to {most}, and {} needs {value}", self.owner);
            return Err(Error::new(cause).remedy(remedy));
        }
        self.set(name, value);
        Ok(())
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.escape_debug())
}

impl Configuration {
    /// Refuses a scenario that the top could only follow by sharing its cores or its bus in another way.
    pub fn new(scenario: &Scenario, plan: &Plan) -> Result<Self> {
        let (policy, device) = (policy_number(scenario, plan)?, &scenario.device);
        let mut writes = Vec::new();
        let strides = set_queues(scenario, plan, &mut writes)?;
        let (rules, limiters) = (set_rules(scenario, &mut writes)?, set_limiters(scenario, &mut writes)?);
        let mut own = Instance::new(&DEVICE, 0, "the device".into(), &mut writes)?;
        own.try_set("catch_up", Clock::new(device.clock).cycles(costs::CATCH_UP), "lower `device.clock`")?;
        own.try_set("cores", device.cores(), "lower `device.clusters`")?;
        let parameters = format!(
            "Policy={policy} BeatBytes={}, and at least Queues={} Rules={} Limiters={} Cores={} Depth={}",
            device.beat,
            scenario.tenants.len().max(2),
            rules.max(1),
            limiters.max(1),
            device.cores(),
            (0..plan.tenants.len()).map(|it| descriptors(scenario, plan, it)).fold(2, u64::max).next_power_of_two()
        );
        Ok(Self { warnings: warnings(scenario, plan, &strides), parameters, writes })
    }
}

fn policy_number(scenario: &Scenario, plan: &Plan) -> Result<usize> {
    let refuse = |what: &str, remedy| Err(Error::new(format!("the RTL has no {what}")).remedy(remedy));
    match POLICIES.iter().position(|it| it.0 == scenario.policy.compute) {
        None => refuse("such `policy.compute`", "choose \"fair\", \"wlbvt\", \"wrr\" or \"rr\""),
        _ if scenario.policy.io != IoPolicy::Dwrr => refuse("such `policy.io`", "choose \"dwrr\""),
        _ if plan.shares.iter().any(|share| share.members.len() > 1) => {
            refuse("groups", "give each tenant a `weight` of its own")
        }
        Some(number) => Ok(number),
    }
}

/// The largest packets that fit the tenant's buffer.
fn descriptors(scenario: &Scenario, plan: &Plan, tenant: usize) -> u64 {
    (plan.tenants[tenant].buffer_bytes / u64::from(scenario.device.mtu)).clamp(1, MOST_DEPTH)
}

/// Gives the strides.
fn set_queues(scenario: &Scenario, plan: &Plan, writes: &mut Vec<Write>) -> Result<Vec<u32>> {
    let (policy, device) = (&scenario.policy, &scenario.device);
    let shares = Vec::from_iter(plan.shares.iter().map(|it| Share { weight: it.weights.compute, cores: it.cores }));
    let settings = Setting::all(&shares, Some(Circuit::DEFAULT));
    let weights = Vec::from_iter(plan.shares.iter().map(|share| share.weights.egress));
    let quanta = Arbiter::quanta(&weights, policy.quantum_bytes(device.beat));
    for (index, ((tenant, setting), quantum)) in scenario.tenants.iter().zip(&settings).zip(quanta).enumerate() {
        let mut queue = Instance::new(&QUEUE, index, quoted(&tenant.name), writes)?;
        queue.set("weight", setting.weight);
        queue.set("stride", setting.stride);
        queue.try_set("floor", setting.cores, "lower its `cores`")?;
        queue.set("most_descriptors", descriptors(scenario, plan, index));
        queue.try_set("cycle_limit", tenant.cycle_limit, "lower its `cycle_limit`")?;
        queue.try_set("quantum", quantum, "lower `policy.fragment`, or bring the `egress` weights closer")?;
        queue.set("fragment", policy.fragment.map_or(0, |bytes| bytes.max(device.beat)));
    }
    Ok(settings.iter().map(|setting| setting.stride).collect())
}

/// Gives their number.
fn set_rules(scenario: &Scenario, writes: &mut Vec<Write>) -> Result<usize> {
    let matcher = Matcher::new(&scenario.tenants)?;
    for (index, (queue, number)) in matcher.ranking().enumerate() {
        let tenant = &scenario.tenants[queue];
        let Rule { proto, src, dst, src_port, dst_port, vlan, dst_mac, .. } = tenant.rules[number];
        let mut rule = Instance::new(&RULE, index, quoted(&tenant.name), writes)?;
        let is_needed = |flag: &&str| match *flag {
            "dst_mac" => dst_mac.is_some(),
            "vlan" => vlan.is_some(),
            "ipv4" => matches!(src.or(dst), Some(IpNet::V4(_))),
            "ipv6" => matches!(src.or(dst), Some(IpNet::V6(_))),
            "proto" => proto.is_some(),
            _ => src_port.or(dst_port).is_some(),
        };
        rule.set("queue", queue as u32);
        rule.set(
            "needs",
            RULE.register("needs").flags.iter().rev().fold(0, |bits, it| bits << 1 | u32::from(is_needed(it))),
        );
        rule.set("dst_mac", dst_mac.into_iter().flatten().fold(0, |number, byte| number << 8 | u64::from(byte)));
        rule.set("vlan", vlan.unwrap_or(0));
        rule.set("proto", proto.unwrap_or(0));
        for (side, network, ports) in [("src", src, src_port), ("dst", dst, dst_port)] {
            let (address, prefix) = match network {
                Some(IpNet::V4(network)) => (network.addr().to_bits().into(), 96 + network.prefix_len()),
                Some(IpNet::V6(network)) => (network.addr().to_bits(), network.prefix_len()),
                None => (0, 0),
            };
            let (first, last) = ports.unwrap_or((0, u16::MAX));
            rule.set(side, address);
            rule.set(&format!("{side}_prefix"), prefix);
            rule.set(&format!("{side}_ports"), u32::from(last) << 16 | u32::from(first));
        }
        rule.set("enabled", true);
    }
    Ok(matcher.ranking().count())
}

/// Gives their number.
fn set_limiters(scenario: &Scenario, writes: &mut Vec<Write>) -> Result<usize> {
    let all = scenario.requesters.iter().flat_map(|tenant| tenant.allotments.iter().map(move |it| (tenant, it)));
    let capped = all.filter(|(_, it)| scenario.sharing(it.target) != Sharing::None);
    let (capped, hertz) = (capped.filter_map(|(tenant, it)| Some((tenant, it, it.max?))), scenario.device.clock.0);
    for (index, (tenant, allotment, max)) in capped.clone().enumerate() {
        let owner = format!("{} at {}", quoted(&tenant.name), quoted(&scenario.targets[allotment.target].name));
        let mut limiter = Instance::new(&LIMITER, index, owner, writes)?;
        // A thousand seconds keep the fraction of a low rate.
        let tempo = match max {
            Rate::Bits(rate) => Tempo::bytes((rate * 1e3) as u64, 8000 * hertz),
            Rate::Packets(rate) => Tempo::requests((rate * 1e3) as u64, 1000 * hertz),
        };
        let placed = |error: Error| error.at(&allotment.place, "");
        limiter.try_set("period", tempo.period(PERIOD_FRACTION_BITS), "raise its `max`").map_err(placed)?;
        limiter.set("counts_requests", matches!(max, Rate::Packets(_)));
        limiter
            .try_set("burst", (allotment.burst_seconds() * hertz as f64) as u64, "lower its `burst`")
            .map_err(placed)?;
    }
    Ok(capped.count())
}

fn warnings(scenario: &Scenario, plan: &Plan, strides: &[u32]) -> Vec<String> {
    let (policy, tenants) = (&scenario.policy, || scenario.tenants.iter());
    let mut allotments = scenario.requesters.iter().flat_map(|tenant| &tenant.allotments);
    let ignored = [
        ("`egress.min` and `max`", plan.shares.iter().any(|share| share.egress.min.or(share.egress.max).is_some())),
        ("an accelerator's `min`", allotments.any(|allotment| allotment.min.is_some())),
        ("`total_cycle_limit`", tenants().any(|tenant| tenant.total_cycle_limit.is_some())),
        ("`ecn_threshold`", tenants().any(|tenant| tenant.ecn_threshold.is_some())),
        ("`join` and `leave`", tenants().any(|tenant| tenant.join.0 > 0 || tenant.leave.is_some())),
        ("`policy.overflow`", policy.overflow != fairlane_scenario::Overflow::Drop),
        ("`policy.buffers`", policy.buffers != fairlane_scenario::Buffers::PerTenant),
    ];
    let ignored = ignored.into_iter().filter(|it| it.1).map(|(keys, _)| format!("the RTL has no register for {keys}"));
    let is_odd = policy.fragment.is_some_and(|bytes| !bytes.is_multiple_of(scenario.device.beat));
    let is_coarse = policy.compute == ComputePolicy::Fair && strides.iter().any(|&stride| stride < LEAST_EXACT_STRIDE);
    ignored
        .chain(is_odd.then(|| "the RTL rounds `policy.fragment` to whole beats".into()))
        .chain(is_coarse.then(|| "the weights lie so far apart that the RTL's may be off by over 1%".into()))
        .collect()
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# For fairlane_top with {}.", self.parameters)?;
        writeln!(f, "# After its reset, write each 32-bit value to its address, in this order.")?;
        self.writes.iter().try_for_each(|it| writeln!(f, "{:#07x} {:#010x}  # {}", it.address, it.value, it.comment))
    }
}

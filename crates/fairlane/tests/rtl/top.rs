//! The top, configured over AXI4-Lite by what `fairlane check --registers` prints.

use std::collections::VecDeque;

use fairlane_rtl::map::{BLOCKS, Block, DEVICE, Kind, QUEUE};
use fairlane_scenario::{Purpose, Scenario};
use fairlane_sched::{Capacity, Circuit, ComputePolicy};
use fairlane_traffic::{Flow, Matcher};
use rand::RngExt;

use crate::model::{Design, Model, assert_caught, has_tools};
use crate::shadow::{Shadow, number};
use crate::support::{Folder, text};
use crate::{Random, seeded};

const CORES: usize = 8;
const SCENARIO: &str = "device.clusters = 1
accelerators.zip.kind = 'deflate'
[tenants.a]
kernel = 'builtin:empty'
weight = { compute = 3, egress = 2 }
match = [{ proto = 'udp', dst_port = '3-5' }, { dst = 'fd00::/126', src_port = 2, priority = 3 }]
accelerators.zip.max = '4Gbit/s'
[tenants.b]
kernel = 'builtin:empty'
cycle_limit = 150
packet_buffer = 20_000
match = [{ proto = 'udp', dst_port = 4, src = '10.0.0.4/30' }, { proto = 'icmp' }, { vlan = 1, priority = 1 }]
accelerators.zip = { max = '10M IOPS', burst = 5 }
[tenants.c]
kernel = 'builtin:empty'
match = [{ dst_mac = '02:00:00:00:00:01', priority = 2 }, { dst = '0.0.0.0/0', proto = 'tcp' }]
";

/// Addresses and values.
pub struct Writes(Vec<(u32, u32)>);

impl Writes {
    pub fn of(scenario: &str, arguments: &[&str]) -> Self {
        let text =
            Folder::new().write("s.toml", scenario).ok(&[&["check", "s.toml", "--registers"], arguments].concat());
        let write = |line: &str| {
            let mut numbers = line.split(' ').map(|word| u32::from_str_radix(word.strip_prefix("0x")?, 16).ok());
            numbers.next()?.zip(numbers.next()?)
        };
        Self(text.lines().filter(|line| !line.starts_with('#')).map(|line| write(line).unwrap()).collect())
    }

    fn find(&self, queue: usize, name: &str) -> Option<u32> {
        self.0.iter().find(|write| write.0 == QUEUE.address(queue, QUEUE.register(name))).map(|write| write.1)
    }

    pub fn of_queue(&self, queue: usize, name: &str) -> u32 {
        self.find(queue, name).unwrap()
    }

    pub fn queues(&self) -> usize {
        (0..).take_while(|&queue| self.find(queue, "weight").is_some()).count()
    }
}

fn design(policy: ComputePolicy) -> Design {
    let sizes = [("Queues", 3), ("Rules", 7), ("Limiters", 2), ("Cores", 9), ("Depth", 4), ("BeatBytes", 8)];
    Design::new("fairlane_top", &[&sizes[..], &[("Policy", number(policy))]].concat())
}

/// The top, with its cores and with the software's scheduler beside its own.
struct Bench {
    model: Model,
    shadow: Shadow,
    random: Random,
    /// For each queue, the cycles that its jobs take; and for each core, its job's queue and start.
    costs: [u64; 3],
    cores: [Option<(usize, u64)>; CORES],
    /// The descriptors that have yet to come out: each queue's, and those that match nothing.
    expected: [VecDeque<u64>; 4],
    /// For each queue: offered, dropped, completed, killed and core cycles.
    counts: [[u64; 5]; 3],
    stalls: bool,
}

impl Bench {
    fn new(design: &Design) -> Self {
        let capacity = Capacity { cores: CORES as u32, slots: CORES as u32 };
        let (model, shadow) =
            (design.start(0), Shadow::new("u_dispatcher.u_scheduler", design, capacity, Circuit::DEFAULT));
        let (cores, expected, counts) = Default::default();
        Self { model, shadow, random: seeded(0), costs: [40, 200, 100], cores, expected, counts, stalls: true }
    }

    fn configured(design: &Design) -> Self {
        let mut bench = Self::new(design);
        Writes::of(SCENARIO, &[]).0.into_iter().for_each(|(address, value)| assert!(bench.write(address, value, 15)));
        bench
    }

    /// One cycle. Gives what `look` sees in it.
    fn step<T>(&mut self, look: impl FnOnce(&Model) -> T) -> T {
        let Self { model, random, cores, expected, counts, .. } = self;
        for name in ["unmatched_ready_i", "drop_ready_i", "job_ready_i", "bready_i", "rready_i"] {
            model.set(name, !self.stalls || random.random_bool(0.8));
        }
        let is_over = |core: usize| cores[core].is_some_and(|(queue, start)| model.cycle >= start + self.costs[queue]);
        let done = (0..CORES).find(|&core| is_over(core) || model.has("kill_o", core));
        model.set("done_valid_i", done.is_some());
        model.set("done_core_i", done.unwrap_or(0));
        model.settle();
        self.shadow.watch(model);
        if let Some(core) = done.filter(|_| model.is("done_ready_o")) {
            let (queue, start) = cores[core].take().unwrap();
            let limit = if queue == 1 { 150 } else { 1_000_000 };
            assert_eq!(model.has("kill_o", core), model.cycle - start >= limit);
            counts[queue][2 + usize::from(model.has("kill_o", core))] += 1;
            counts[queue][4] += limit.min(model.cycle - start);
        }
        if model.is("unmatched_valid_o") && model.is("unmatched_ready_i") {
            assert_eq!(expected[3].pop_front(), Some(model.get("unmatched_descriptor_o")));
        }
        if model.is("drop_valid_o") && model.is("drop_ready_i") {
            let queue = model.get("drop_queue_o") as usize;
            let place = expected[queue].iter().position(|&it| it == model.get("drop_descriptor_o"));
            expected[queue].remove(place.expect("it is this queue's"));
            counts[queue][1] += 1;
        }
        if model.is("job_valid_o") && model.is("job_ready_i") {
            // One that was dropped before it may not have come out yet.
            let (queue, descriptor) = (model.get("job_queue_o") as usize, model.get("job_descriptor_o"));
            let place = expected[queue].iter().take(2).position(|&it| it == descriptor);
            expected[queue].remove(place.expect("it is this queue's next"));
            assert_eq!(cores[model.get("job_core_o") as usize].replace((queue, model.cycle)), None);
        }
        let seen = look(model);
        model.clock();
        seen
    }

    /// Raises `valid` until the handshake.
    fn offer(&mut self, valid: &'static str, ready: &'static str) {
        self.model.set(valid, true);
        assert!((0..1000).any(|_| self.step(|model| model.is(ready))), "{ready} stays low");
        self.model.set(valid, false);
    }

    /// The response's data, if it is OKAY.
    fn answer(&mut self, [valid, ready, response]: [&'static str; 3]) -> Option<u32> {
        let look =
            |model: &Model| (model.is(valid) && model.is(ready)).then(|| (model.get(response), model.get("rdata_o")));
        let (response, data) = (0..1000).find_map(|_| self.step(look)).expect("it answers");
        (response == 0).then_some(data as u32)
    }

    fn write(&mut self, address: u32, value: u32, strobes: u8) -> bool {
        self.model.set("awaddr_i", address);
        self.model.set("wdata_i", value);
        self.model.set("wstrb_i", strobes);
        let mut channels = [("awvalid_i", "awready_o"), ("wvalid_i", "wready_o")];
        channels.rotate_left(self.random.random_range(0..2));
        channels.into_iter().for_each(|(valid, ready)| self.offer(valid, ready));
        self.answer(["bvalid_o", "bready_i", "bresp_o"]).is_some()
    }

    fn read(&mut self, address: u32) -> Option<u32> {
        self.model.set("araddr_i", address);
        self.offer("arvalid_i", "arready_o");
        self.answer(["rvalid_o", "rready_i", "rresp_o"])
    }

    fn counter(&mut self, block: &Block, index: usize, name: &str) -> u64 {
        let address = block.address(index, block.register(name));
        u64::from(self.read(address + 4).unwrap()) << 32 | u64::from(self.read(address).unwrap())
    }

    fn send(&mut self, flow: &Flow, tenant: Option<usize>) {
        let (model, (src_port, dst_port)) = (&mut self.model, flow.ports.unwrap_or_default());
        model.set("packet_dst_mac_i", flow.dst_mac.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)));
        model.set("packet_has_vlan_i", flow.vlan.is_some());
        model.set("packet_vlan_i", flow.vlan.unwrap_or(1));
        model.set("packet_is_ipv4_i", flow.version == 4);
        model.set("packet_is_ipv6_i", flow.version == 6);
        model.set("packet_proto_i", flow.proto);
        model.set("packet_src_i", flow.src);
        model.set("packet_dst_i", flow.dst);
        model.set("packet_has_ports_i", flow.ports.is_some());
        model.set("packet_src_port_i", src_port);
        model.set("packet_dst_port_i", dst_port);
        model.set("packet_payload_i", model.cycle);
        self.expected[tenant.unwrap_or(3)].push_back(model.cycle);
        tenant.into_iter().for_each(|queue| self.counts[queue][0] += 1);
        self.offer("packet_valid_i", "packet_ready_o");
    }
}

/// One that is near the rules' edges.
fn any_flow(random: &mut Random) -> Flow {
    let (version, proto) = ([0, 4, 4, 6][random.random_range(0..4)], [17, 17, 6, 1, 132][random.random_range(0..5)]);
    let [src, dst] =
        [(); 2].map(|()| if version == 4 { 0x0a00_0000 } else { 0xfd00 << 112 } + random.random_range(0..10));
    let ports =
        (proto != 1 && random.random_ratio(9, 10)).then(|| (random.random_range(1..4), random.random_range(2..7)));
    let (dst_mac, vlan) =
        ([2, 0, 0, 0, 0, random.random_range(0..9)], random.random_ratio(1, 4).then(|| random.random_range(0..3)));
    if version == 0 {
        Flow { dst_mac, vlan, ..Flow::default() }
    } else {
        Flow { dst_mac, vlan, version, proto, src, dst, ports }
    }
}

fn carry_packets(design: &Design) {
    let tenants = Scenario::parse(SCENARIO, "s.toml".as_ref(), &[], Purpose::Sim).unwrap().tenants;
    let (mut bench, matcher, mut unmatched) = (Bench::configured(design), Matcher::new(&tenants).unwrap(), 0);
    for packet in 0..6000 {
        let flow = any_flow(&mut bench.random);
        let tenant = matcher.classify(&flow, |_| true);
        bench.send(&flow, tenant);
        unmatched += u64::from(tenant.is_none());
        (0..packet / 500 % 2 * 10).for_each(|_| bench.step(|_| ()));
        if packet % 100 == 0 {
            let (register, value) =
                (QUEUE.register(["weight", "stride", "floor"][packet / 100 % 3]), bench.random.random_range(0..4));
            assert!(bench.write(QUEUE.address(packet / 300 % 3, register), value, 15));
        }
    }
    (0..2000).for_each(|_| bench.step(|_| ()));
    assert!(bench.expected.iter().all(VecDeque::is_empty) && bench.shadow.decisions > 1000);
    for queue in 0..3 {
        let counted =
            ["offered", "dropped", "completed", "killed", "core_cycles"].map(|name| bench.counter(&QUEUE, queue, name));
        assert_eq!(counted, bench.counts[queue]);
        assert!(counted[1] > 0 && (counted[3] > 0) == (queue == 1), "{counted:?}");
    }
    assert_eq!(bench.counter(&DEVICE, 0, "unmatched"), unmatched);
}

#[test]
fn slow_each_packet_goes_where_the_software_sends_it_and_planted_faults_are_caught() {
    let faults = [
        ("ingress/fairlane_matcher.sv", "port <= range[31:16]", "port < range[31:16]"),
        ("cores/fairlane_dispatcher.sv", "idle_q[idle_core] <= 1'b0;", ""),
    ];
    if has_tools() {
        assert_caught(&design(ComputePolicy::Fair), &faults, carry_packets);
        [ComputePolicy::Wrr, ComputePolicy::Wlbvt].map(design).iter().for_each(carry_packets);
    }
}

#[test]
fn slow_a_decision_takes_the_presets_cycles() {
    let preset = Scenario::parse(SCENARIO, "s.toml".as_ref(), &[], Purpose::Sim).unwrap().device.dispatch;
    for policy in [ComputePolicy::Fair, ComputePolicy::Wlbvt].into_iter().filter(|_| has_tools()) {
        let mut bench = Bench { stalls: false, ..Bench::configured(&design(policy)) };
        bench.send(&Flow { vlan: Some(1), ..Flow::default() }, Some(1));
        bench.step(|_| ());
        // It is pushed two cycles after it came.
        assert_eq!(
            (0..20).position(|_| bench.step(|model| model.is("job_valid_o"))),
            Some(preset.decision_cycles as usize)
        );
    }
}

#[test]
fn slow_fair_gives_cores_by_the_scenarios_weights_whatever_jobs_cost() {
    if has_tools() {
        let mut bench = Bench { costs: [60, 0, 700], ..Bench::configured(&design(ComputePolicy::Fair)) };
        let udp = Flow { version: 4, proto: 17, ports: Some((1, 3)), ..Flow::default() };
        for _ in 0..10_000 {
            bench.send(&udp, Some(0));
            bench.send(&Flow { proto: 6, ..udp }, Some(2));
        }
        let ratio = bench.counts[0][4] as f64 / bench.counts[2][4] as f64;
        assert!((2.6..3.1).contains(&ratio), "{ratio}");
    }
}

#[test]
fn slow_egress_and_limiters_keep_to_the_scenarios_rates() {
    if !has_tools() {
        return;
    }
    let (mut bench, mut gone) = (Bench::configured(&design(ComputePolicy::Fair)), [0; 2]);
    (0..1000).for_each(|_| bench.step(|_| ()));
    for (name, value) in
        [("length_valid_i", 7), ("s_tvalid_i", 7), ("m_tready_i", 1), ("waiting_i", 3), ("work_valid_i", 1)]
    {
        bench.model.set(name, value);
    }
    [100, 2000, 64]
        .into_iter()
        .enumerate()
        .for_each(|(lane, length)| bench.model.set_lane("length_i", (lane, 3), length));
    bench.model.set("work_bytes_i", 100);
    bench.model.set("work_is_last_i", true);
    for cycle in 0..40_000 {
        bench.model.set("work_lane_i", cycle % 2);
        gone[cycle % 2] += bench.step(|model| model.get("work_ready_o"));
    }
    // In 40 µs, and with what the second had saved up.
    assert_eq!(gone, [200, 405]);
    let [a, b, c] = [0, 1, 2].map(|queue| bench.counter(&QUEUE, queue, "egress_bytes") as f64);
    assert!(
        (a / b - 2.0).abs() < 0.03 && (b / c - 1.0).abs() < 0.02 && a + b + c > 0.9 * 8.0 * 40_000.0,
        "{a} {b} {c}"
    );
}

fn keep_registers(design: &Design) {
    let mut bench = Bench::new(design);
    let mut written = Vec::new();
    for block in BLOCKS {
        let count = if block.most == 1 { 1 } else { design.parameter(block.count) as usize };
        for (index, register) in (0..count).flat_map(|index| block.registers.iter().map(move |it| (index, it))) {
            for (word, address) in (0..register.words()).map(|word| (word, block.address(index, register) + 4 * word)) {
                let (before, value) = (bench.read(address).unwrap(), bench.random.random());
                if let Kind::Setting(first) | Kind::Constant(first) = register.kind {
                    assert_eq!(before, if word == 0 { first } else { 0 });
                }
                let is_setting = matches!(register.kind, Kind::Setting(_));
                assert_eq!([bench.write(address, value, 15), bench.write(address, !value, 7)], [is_setting, false]);
                written
                    .push((address, if is_setting { value & (register.most() >> (32 * word)) as u32 } else { before }));
            }
        }
        for address in [block.base + 1, block.base + block.spacing - 4, block.base + block.spacing * count as u32] {
            assert!(bench.read(address).is_none() && !bench.write(address, 0, 15));
        }
    }
    written.iter().for_each(|&(address, value)| assert_eq!(bench.read(address), Some(value), "{address:#x}"));
    assert_eq!(Vec::from_iter(written[..8].iter().map(|it| it.1)), [1, 3, 3, 7, 2, 9, 4, 8]);
}

#[test]
fn slow_every_register_is_as_the_map_says_and_a_planted_fault_is_caught() {
    let fault = ("registers/fairlane_window.sv", "< AddressBits'(Count)", "<= AddressBits'(Count)");
    if has_tools() {
        assert_caught(&design(ComputePolicy::Fair), &[fault], keep_registers);
    }
}

#[test]
fn check_refuses_what_the_rtl_cannot_do_and_warns_of_what_it_leaves_out() {
    let folder = Folder::new();
    let check = |setting| folder.write("s.toml", SCENARIO).run(&["check", "s.toml", "--registers", "--set", setting]);
    for (setting, status, part) in [
        ("policy.compute=fifo", 2, "no such `policy.compute`"),
        ("policy.io=wrr", 2, "no such `policy.io`"),
        ("device.clusters=16", 2, "holds up to 127"),
        ("tenants.a.cycle_limit=20000000", 2, "lower its `cycle_limit`"),
        ("tenants.a.accelerators.zip.max=100bit/s", 2, "raise its `max`"),
        ("tenants.a.weight=60000", 2, "`egress` weights"),
        ("tenants.a.weight.compute=60000", 0, "off by over 1%"),
        ("tenants.a.egress.min=1Gbit/s", 0, "no register for `egress.min`"),
        ("policy={ precision = 'rtl', compute = 'static' }", 2, "choose another"),
        ("tenants.a.ecn_threshold=1000", 0, "no register for `ecn_threshold`"),
        ("policy.fragment=100", 0, "whole beats"),
    ] {
        let output = check(setting);
        assert!(
            output.status.code() == Some(status) && text(&output.stderr).contains(part),
            "{}",
            text(&output.stderr)
        );
    }
}

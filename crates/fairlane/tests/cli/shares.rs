//! Who gets the cores and the buffers.

use crate::support::*;

fn two_costs(policy: &str) -> f64 {
    let tenants = spinner("cheap", 500, "") + &spinner("dear", 1000, "");
    core_share(
        &Folder::new()
            .sim(&format!("policy.compute = '{policy}'\nrun.duration = '300us'\n{tenants}[[traffic]]\nsize = 256")),
        "dear",
    )
}

#[test]
fn twice_the_cost_takes_two_thirds_under_rr_and_half_under_wlbvt_and_fair() {
    assert_near(two_costs("rr"), 2.0 / 3.0, 0.01);
    assert_near(two_costs("fifo"), 2.0 / 3.0, 0.01);
    assert_near(two_costs("wlbvt"), 0.5, 0.03);
    assert_near(two_costs("fair"), 0.5, 0.01);
}

#[test]
fn weights_count_under_wrr_wlbvt_and_fair() {
    let tenants = spinner("a", 1000, "weight = { compute = 3 }") + &spinner("b", 1000, "");
    for (policy, share) in [("rr", 0.5), ("wrr", 0.75), ("wlbvt", 0.75), ("fair", 0.75)] {
        let report = Folder::new()
            .sim(&format!("policy.compute = '{policy}'\nrun.duration = '300us'\n{tenants}[[traffic]]\nsize = 256"));
        assert_near(core_share(&report, "a"), share, 0.01);
        assert_near(report["fairness"]["compute"].as_f64().unwrap(), if policy == "rr" { 0.8 } else { 1.0 }, 0.01);
    }
}

#[test]
fn every_tenant_has_its_share_in_every_window_after_eight_join_one() {
    let mut scenario = String::from("run = { duration = '1ms', window = '20us' }\n");
    for tenant in 0..9 {
        let start = if tenant == 0 { 0 } else { 200 };
        scenario += &spinner(
            &format!("t{tenant}"),
            1000,
            &format!("[[traffic]]\ntenant = 't{tenant}'\nstart = '{start}us'\nrate = '40Gbit/s'"),
        );
    }
    let report = Folder::new().sim(&scenario);
    for tenant in 0..9 {
        let windows = series(&report, &format!("t{tenant}.timeline.core_cycles"));
        assert!(windows[10..].iter().all(|&cycles| cycles >= 0.9 * 32.0 * 20_000.0 / 9.0), "t{tenant}: {windows:?}");
    }
}

#[test]
fn a_tenant_keeps_its_share_when_a_neighbour_s_cost_jumps() {
    let folder = Folder::new();
    folder.kernel("jump.c", "", "rt_time_wait_cycles(amo_add(task->scratchpad[0], 1) < 10000 ? 170 : 100000);");
    for cost in [200, 1000] {
        let scenario = "run = { duration = '1ms', window = '20us' }\n[[traffic]]\nrate = '100Gbit/s'\n[tenants.jump]\nkernel = 'jump.c'\n";
        let report = folder.sim(&(scenario.to_string() + &spinner("steady", cost, "")));
        assert!(number(&report, "jump.handler_cycles.max") > 100_000.0);
        let windows = series(&report, "steady.timeline.core_cycles");
        assert!(windows.iter().all(|&cycles| cycles >= 0.9 * 16.0 * 20_000.0), "{windows:?}");
    }
}

#[test]
fn slow_forty_tenants_of_mixed_weights_and_costs_get_their_shares_of_busy_cores() {
    let (weight, cost) =
        (|tenant: u32| 1 + tenant * 5 % 8, |tenant: u32| (50.0 * 1000f64.powf(f64::from(tenant) / 39.0)) as u32);
    let mut scenario = String::from("run.duration = '50ms'\npolicy.overflow = 'pause'\n[[traffic]]\n");
    scenario.extend(
        (0..40).map(|tenant| spinner(&format!("t{tenant}"), cost(tenant), &format!("weight = {}", weight(tenant)))),
    );
    let (report, all_weight) = (Folder::new().sim(&scenario), (0..40).map(weight).sum::<u32>());
    let (mut cycles, mut packets) = (0.0, 0.0);
    for tenant in 0..40 {
        assert_near(
            core_share(&report, &format!("t{tenant}")) * f64::from(all_weight) / f64::from(weight(tenant)),
            1.0,
            0.03,
        );
        cycles += number(&report, &format!("t{tenant}.core_cycles"));
        packets += number(&report, &format!("t{tenant}.packets.completed"));
    }
    // Nobody is charged for the four cycles of a release.
    assert_near((cycles + 4.0 * packets) / (32.0 * 50e6), 1.0, 0.001);
}

#[test]
fn under_fair_no_packet_waits_while_a_core_idles() {
    let (_, rows) = Folder::new().packets(&(spinner("a", 50_000, "") + "[[traffic]]\npackets = 32"));
    assert!(rows.iter().all(|row| row.start_ns.unwrap() < 200), "{rows:?}");
}

#[test]
fn static_gives_each_its_own_cores_and_no_more() {
    let tenants = spinner("a", 1000, "cores = 4") + &spinner("b", 1000, "") + &spinner("idle", 1000, "weight = 3");
    let traffic = "[[traffic]]\ntenant = 'a'\npackets = 500\n[[traffic]]\ntenant = 'b'\npackets = 500";
    let (report, rows) = Folder::new().packets(&format!("policy.compute = 'static'\n{tenants}{traffic}"));
    let cores = |name| {
        rows.iter()
            .filter(|row| row.tenant == name)
            .map(|row| row.core.unwrap())
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!((cores("a"), cores("b")), ((0..4).collect(), (4..11).collect()));
    assert_eq!(field(&report, "a.bottleneck"), "share");
}

#[test]
fn cores_are_a_floor_under_fair() {
    for (weight, share) in [(1, 0.25), (30, 0.75)] {
        let tenants = spinner("a", 800, &format!("cores = 8\nweight = {weight}")) + &spinner("b", 1500, "weight = 10");
        let report = Folder::new().sim(&format!("run.duration = '500us'\n{tenants}[[traffic]]\nsize = 256"));
        assert_near(core_share(&report, "a"), share, 0.015);
        assert_near(number(&report, "a.share.promised"), share, 1e-9);
    }
}

#[test]
fn more_kernels_buy_a_group_no_more_cores() {
    let members = [("a", 1), ("b", 1), ("c", 2)]
        .map(|(name, weight)| spinner(name, 700, &format!("group = 'acme'\nweight = {weight}")))
        .concat();
    let report = Folder::new().sim(&format!(
        "run.duration = '500us'\n[groups.acme]\n{members}{}[[traffic]]\nsize = 256",
        spinner("lone", 900, "")
    ));
    for (tenant, share) in [("a", 0.125), ("b", 0.125), ("c", 0.25), ("lone", 0.5)] {
        assert_near(core_share(&report, tenant), share, 0.01);
    }
    assert_near(report["groups"]["acme"]["share"]["used"].as_f64().unwrap(), 0.5, 0.01);
}

#[test]
fn a_tenant_has_packets_only_between_joining_and_leaving() {
    let tenants = spinner("guest", 1000, "join = '100us'\nleave = '200us'") + &spinner("host", 1000, "");
    let report = Folder::new()
        .sim(&format!("run = {{ duration = '300us', window = '50us' }}\n{tenants}[[traffic]]\nrate = '50Mpps'"));
    assert_eq!(
        (number(&report, "guest.packets.offered"), report["unmatched"]["packets"].as_f64()),
        (5000.0, Some(10_000.0))
    );
    assert!(number(&report, "guest.drops.stopped") > 3000.0 && number(&report, "guest.packets.in_flight") == 0.0);
    for (cycles, cores) in
        series(&report, "host.timeline.core_cycles").into_iter().zip([32.0, 32.0, 16.0, 16.0, 32.0, 32.0])
    {
        assert_near(cycles / 50_000.0, cores, 0.6);
    }
}

#[test]
fn a_flood_overflows_only_its_own_buffer_unless_buffers_are_shared() {
    let tenants = spinner("flood", 20_000, "") + &spinner("quiet", 100, "");
    let traffic = "[[traffic]]\ntenant = 'flood'\nsize = 1024\nrate = '300Gbit/s'\n[[traffic]]\ntenant = 'quiet'\nsize = 1024\nrate = '10Gbit/s'";
    let run = |policy| Folder::new().sim(&format!("run.duration = '400us'\npolicy.{policy}\n{tenants}{traffic}"));
    let (own, shared, paused) = (run("buffers = 'per-tenant'"), run("buffers = 'shared'"), run("overflow = 'pause'"));
    assert!(number(&own, "flood.drops.buffer_full") > 0.0 && number(&own, "quiet.packets.dropped") == 0.0);
    assert_eq!(number(&own, "flood.memory.packet_buffer_peak"), 2_097_152.0);
    assert!(number(&shared, "quiet.packets.dropped") > 0.0);
    assert!(number(&paused, "flood.packets.dropped") == 0.0 && number(&paused, "flood.pauses") > 0.0);
    assert_eq!(number(&paused, "quiet.packets.offered"), number(&own, "quiet.packets.offered"));
}

#[test]
fn packets_above_the_threshold_are_marked() {
    let folder = Folder::new();
    folder.kernel("k.c", "", "rt_time_wait_cycles(2000); spin_send_packet(packet, size, 0);");
    let (report, frames) =
        folder.egress("[tenants.a]\nkernel = 'k.c'\necn_threshold = 6400\n[[traffic]]\npackets = 150");
    frames.iter().for_each(|frame| drop(valid_udp(&frame.1)));
    assert_eq!(
        (number(&report, "a.ecn_marked"), frames.iter().filter(|frame| frame.1[15] & 3 == 3).count()),
        (49.0, 49)
    );
}

#[test]
fn thousands_of_tenants_run() {
    let tenants: String = (0..4096).map(|tenant| format!("tenants.t{tenant}.kernel = 'builtin:echo'\n")).collect();
    let report = Folder::new().sim(&format!("{tenants}[[traffic]]\npackets = 3\nrate = '10Mbit/s'"));
    assert!(report["tenants"].as_object().unwrap().values().all(|tenant| tenant["packets"]["completed"] == 3));
}

#[test]
fn the_report_names_each_kind_of_bottleneck() {
    let folder = Folder::new();
    folder.kernel("l2.c", "", "for (int i = 0; i < 8; i++) amo_add((int32_t *)memory, 1);");
    folder.kernel(
        "flood.c",
        "",
        "for (int i = 0; i < 4; i++) { spin_send_packet(packet, size, &command); spin_cmd_wait(command); }",
    );
    let cases = [
        ("none", "kernel = 'builtin:empty'", "rate = '1Gbit/s'"),
        ("link", "kernel = 'builtin:empty'", "size = 1024"),
        ("cores", "kernel = 'builtin:aggregate'", "size = 1024"),
        ("buffer", "kernel = 'builtin:aggregate'\npacket_buffer = 4096", "size = 1024"),
        ("l2", "kernel = 'l2.c'", ""),
        ("dma", "kernel = 'builtin:host-write'", ""),
        ("egress", "kernel = 'flood.c'", "size = 1024"),
    ];
    for (bottleneck, tenant, traffic) in cases {
        let report = folder.sim(&format!("run.duration = '50us'\n[tenants.a]\n{tenant}\n[[traffic]]\n{traffic}"));
        assert_eq!(field(&report, "a.bottleneck"), bottleneck);
    }
}

#[test]
fn slow_fair_as_in_gates_keeps_each_tenant_within_a_core_of_its_share() {
    use rand::{RngExt, SeedableRng};
    for seed in 0..30 {
        let random = &mut rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut one_of = |values: &[u32]| values[random.random_range(0..values.len())];
        let count = one_of(&[2, 3, 5, 8, 20, 100]);
        let tenants = Vec::from_iter((0..count).map(|_| (one_of(&[1, 2, 3, 8]), one_of(&[200, 500, 3000, 20_000]))));
        let cores = |weight| 32.0 * f64::from(weight) / f64::from(tenants.iter().map(|it| it.0).sum::<u32>());
        let scenario = String::from_iter(tenants.iter().enumerate().map(|(index, &(weight, cycles))| {
            let mpps = f64::max(2e3 * cores(weight) / f64::from(cycles), 0.05);
            spinner(&format!("t{index}"), cycles, &format!("weight = {weight}"))
                + &format!("[[traffic]]\ntenant = 't{index}'\nrate = '{mpps:.3}Mpps'\n")
        }));
        let report = Folder::new().sim_set(&scenario, "policy.precision=rtl run.duration=3ms");
        for (index, &(weight, _)) in tenants.iter().enumerate() {
            assert_near(32.0 * core_share(&report, &format!("t{index}")), cores(weight), 1.0);
        }
    }
}

#[test]
fn a_choice_takes_its_cycles_only_while_another_tenant_waits() {
    let scenario = "device = { clusters = 1, cores_per_cluster = 1, slots_per_cluster = 1 }
        policy.compute = 'rr'
        tenants = { a.kernel = 'builtin:empty', b.kernel = 'builtin:empty' }
        traffic = [{ tenant = 'a', packets = 100 }, { tenant = 'b', packets = 30, start = '10ns' }]";
    let duration = |settings| Folder::new().sim_set(scenario, settings)["duration_ns"].as_u64().unwrap();
    // The first of a's packets has no rival, nor have those after b's last.
    assert_eq!(duration("device.dispatch.choice_cycles=50") - duration("device.dispatch.choice_cycles=0"), 50 * 59);
}

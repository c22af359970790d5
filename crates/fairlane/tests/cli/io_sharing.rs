//! Who gets DMA and egress.

use crate::support::*;

const FLOOD: &str = "for (int i = 0; i < 4; i++) { spin_send_packet(packet, size, &command); spin_cmd_wait(command); }";

#[test]
fn dwrr_and_fragments_cut_a_small_sender_s_latency_to_a_fifth() {
    let folder = Folder::new();
    folder.kernel("flood.c", "", FLOOD);
    let median = |policy: &str| {
        let tenants = "tenants.small.kernel = 'builtin:echo'\ntenants.large.kernel = 'flood.c'";
        let traffic =
            "traffic = [{ tenant = 'small', rate = '1Mpps' }, { tenant = 'large', size = 4096, rate = '300Gbit/s' }]";
        let report = folder.sim(&format!("run.duration = '300us'\npolicy = {{ {policy} }}\n{tenants}\n{traffic}"));
        assert!(
            number(&report, "large.bytes.egress") * 8.0 / 300_000.0 > 380.0,
            "the link is not saturated under {policy}"
        );
        number(&report, "small.latency_ns.p50")
    };
    let blocked = median("io = 'fifo', fragment = 'off'");
    let (hardware, software) = (median("fragment_in = 'hardware'"), median("fragment_in = 'software'"));
    assert!(hardware <= blocked / 5.0, "{hardware} against {blocked}");
    // In software the large sender's runs interleave and end in bunches, so the small one waits longer for a core.
    assert!(software <= blocked / 3.0, "{software} against {blocked}");
}

#[test]
fn each_engine_is_shared_by_its_own_weight_whatever_the_sizes() {
    let folder = Folder::new();
    folder.kernel("egress.c", "", FLOOD);
    folder.kernel("dma.c", "", "for (int i = 0; i < 8; i++) { spin_dma_to_host(host, (uint32_t)packet, size, 0, &command); spin_cmd_wait(command); }");
    for (resource, ratio) in [("egress", 3.0), ("dma", 0.5)] {
        let tenants = format!(
            "tenants.a = {{ kernel = '{resource}.c', weight = {{ egress = 3 }} }}\ntenants.b = {{ kernel = '{resource}.c', weight = {{ dma = 2 }} }}"
        );
        let report = folder.sim(&format!("run.duration = '200us'\n{tenants}\ntraffic = [{{ tenant = 'a', size = 512 }}, {{ tenant = 'b', size = 4096 }}]"));
        assert_near(
            number(&report, &format!("a.bytes.{resource}")) / number(&report, &format!("b.bytes.{resource}")),
            ratio,
            0.02 * ratio,
        );
        assert_near(report["fairness"][resource].as_f64().unwrap(), 1.0, 0.01);
    }
}

#[test]
fn fragmented_packets_leave_whole_and_no_faster_than_the_link() {
    let folder = Folder::new();
    folder.kernel("flood.c", "", FLOOD);
    for place in ["hardware", "software"] {
        let settings = format!("device.link = '100Gbit/s'\npolicy = {{ fragment = 64, fragment_in = '{place}' }}");
        let (_, frames) = folder.egress(&format!("{settings}\ntenants.a.kernel = 'flood.c'\ntenants.b.kernel = 'flood.c'\n[[traffic]]\nsize = 1000\npackets = 20"));
        assert!(frames.len() == 160 && frames.iter().all(|frame| valid_udp(&frame.1).2.len() == 972));
        assert!(frames.windows(2).all(|pair| pair[1].0 - pair[0].0 >= 79));
    }
}

#[test]
fn a_packet_is_released_only_when_its_io_has_ended() {
    let folder = Folder::new();
    folder.kernel("k.c", "", "spin_dma_to_host(host, (uint32_t)memory, 64000, 0, 0);");
    let (_, rows) = folder.packets("tenants.a.kernel = 'k.c'\n[[traffic]]\npackets = 1");
    assert!(rows[0].end_ns.unwrap() < 200 && rows[0].release_ns.unwrap() > 1000, "{rows:?}");
}

#[test]
fn a_put_is_cut_into_frames_that_hold_all_its_bytes() {
    let folder = Folder::new();
    let data: Vec<_> = (0..3000u32).map(|at| (at % 251) as u8).collect();
    folder.kernel("k.c", "", "spin_rdma_put(7, (void *)memory, 3000, &command);").write("data", &data);
    let (report, frames) =
        folder.egress("device.mtu = 1032\ntenants.a = { kernel = 'k.c', load.l2 = 'data' }\n[[traffic]]\npackets = 1");
    assert_eq!(frames.iter().flat_map(|frame| &frame.1[14 + 32..]).copied().collect::<Vec<_>>(), data);
    assert_eq!(
        (frames.len(), &frames[1].1[12..22], number(&report, "a.bytes.egress")),
        (3, &[0x88, 0xb5, 0, 0, 0, 7, 0, 0, 3, 232][..], 3096.0)
    );
}

/// Two tenants that echo at 100 Gbit/s each, `a` with more keys.
fn senders(keys: &str) -> String {
    format!(
        "run = {{ duration = '2ms', warmup = '100us' }}\n\
         [tenants.a]\nkernel = 'builtin:echo'\n{keys}\n[tenants.b]\nkernel = 'builtin:echo'\n\
         [[traffic]]\nsize = 1000\nrate = '100Gbit/s'\n"
    )
}

#[test]
fn a_cap_holds_a_tenant_s_egress_and_costs_its_neighbour_nothing() {
    for cap in [1.0, 10.0, 80.0] {
        let report = Folder::new().sim(&senders(&format!("egress.max = '{cap}Gbit/s'")));
        assert_near(number(&report, "a.gbps") / cap, 1.0, 0.02);
        assert_near(number(&report, "b.gbps"), 100.0, 0.5);
        assert!(number(&report, "b.latency_ns.p99") < 1000.0 && number(&report, "a.packets.faulted") == 0.0);
    }
}

#[test]
fn a_minimum_lifts_a_tenant_above_its_weight_and_is_no_bonus_below_it() {
    // Each packet makes its tenant send eight, so that the link out is what runs out.
    let folder = Folder::new();
    folder.kernel("k.c", "", "for (int i = 0; i < 8; i++) spin_send_packet(packet, size, 0);");
    for (min, part) in [(300, 0.75), (100, 0.5)] {
        let report = folder.sim(&senders(&format!("egress.min = '{min}Gbit/s'")).replace("builtin:echo", "k.c"));
        let [a, b] = ["a.bytes.egress", "b.bytes.egress"].map(|path| number(&report, path));
        assert_near(a / (a + b), part, 0.02);
    }
}

#[test]
fn minimums_that_the_link_cannot_carry_are_refused() {
    let message = Folder::new().refused(&senders("egress.min = '401Gbit/s'"));
    assert!(message.contains("401 Gbit/s of egress, but the link has 400 Gbit/s"), "{message}");
}

//! Replaying captures, and matching their packets.

use crate::support::*;

fn arrivals(folder: &Folder, more: &str) -> Vec<u64> {
    let rows = folder
        .packets(&format!("tenants.a = {{ kernel = 'builtin:empty', match = {{}} }}\n[[traffic]]\npcap = 'in'\n{more}"))
        .1;
    let mut times: Vec<_> = rows.iter().map(|row| row.arrival_ns).collect();
    times.sort_unstable();
    times
}

#[test]
fn every_public_capture_is_read_as_tshark_reads_it() {
    let Some(captures) = shared("captures") else { return };
    for row in csv::Reader::from_path(captures.join("expected.csv")).unwrap().records().map(Result::unwrap) {
        let rule = if row[4].is_empty() {
            "proto = 'udp'".into()
        } else {
            format!("proto = '{}', dst_port = {}", &row[4], &row[5])
        };
        let tenant = format!("tenants.a = {{ kernel = 'builtin:echo', match = {{ {rule} }} }}");
        let report = Folder::new().sim(&format!("{tenant}\n[[traffic]]\npcap = {:?}", captures.join(&row[0])));
        // tshark was told not to follow fragments, and we do.
        let matched = if &row[0] == "ipv6-fragments.pcap" { 4.0 } else { row[6].parse().unwrap_or(0.0) };
        let ours = [&report["offered"]["packets"], &report["offered"]["bytes"]].map(ToString::to_string);
        assert_eq!(
            (ours, number(&report, "a.packets.offered")),
            ([&row[1], &row[2]].map(String::from), matched),
            "{}",
            &row[0]
        );
        assert_eq!(number(&report, "a.packets.faulted"), 0.0, "{}", &row[0]);
    }
    let folder = Folder::new();
    folder.write("in", std::fs::read(captures.join("ng-tsresol-pow2-and-ms.pcapng")).unwrap());
    assert_eq!(arrivals(&folder, ""), [0, 250_000_000, 500_000_000, 750_000_000]);
}

#[test]
fn times_are_kept_clamped_scaled_and_looped() {
    let folder = Folder::new();
    folder.write("in", pcap([5000, 6000, 5500, 8000].map(|time| (time, udp(1, 2, &[0; 83])))));
    assert_eq!(arrivals(&folder, "start = '1us'"), [1000, 2000, 2002, 4000]);
    assert_eq!(arrivals(&folder, "loops = 2")[3..6], [3000, 4000, 5000]);
    assert_eq!(
        arrivals(&folder, "rate = '10Gbit/s'\nloops = 3\npackets = 9"),
        [0, 100, 102, 300, 400, 500, 502, 700, 800]
    );
    folder.write("in", pcap([0; 3].map(|time| (time, udp(1, 2, &[])))));
    assert_eq!(arrivals(&folder, "rate = '1Mpps'\nloops = 2\nstop = '5us'"), [0, 1000, 2000, 3000, 4000]);
}

#[test]
fn a_wrong_snap_length_is_ignored_and_cut_bytes_read_as_zero() {
    for snap_length in [10u32, u32::MAX] {
        let (folder, mut capture) = (Folder::new(), pcap([(0, udp(1, 10_000, &[7; 20]))]));
        capture[16..20].copy_from_slice(&snap_length.to_le_bytes());
        capture[32] -= 5;
        let (_, frames) = folder
            .write("in", &capture[..capture.len() - 5])
            .egress("tenants.a.kernel = 'builtin:echo'\n[[traffic]]\npcap = 'in'");
        assert_eq!(frames[0].1[42..], [&[7; 15][..], &[0; 5]].concat());
    }
}

#[test]
fn a_capture_that_is_cut_off_is_used_as_far_as_it_is_whole() {
    let (folder, capture) = (Folder::new(), pcap([0, 1, 2].map(|time| (time, udp(1, 2, &[0; 8])))));
    for cut in [1, 55] {
        let report = folder.write("in", &capture[..capture.len() - cut]).sim("[[traffic]]\npcap = 'in'");
        assert!(
            report["offered"]["packets"] == 2 && report["warnings"][0].as_str().unwrap().contains("offset 156"),
            "{}",
            report["warnings"]
        );
    }
}

#[test]
fn a_frame_above_the_mtu_is_offered_and_dropped_even_when_lossless() {
    let folder = Folder::new();
    folder.write("in", pcap([1458, 1459].map(|payload| (0, udp(1, 10_000, &vec![0; payload])))));
    let report = folder.sim(
        "device.mtu = 1500\npolicy.overflow = 'pause'\ntenants.a.kernel = 'builtin:echo'\n[[traffic]]\npcap = 'in'",
    );
    assert_eq!(
        ["a.packets.completed", "a.drops.too_large", "a.bytes.egress"].map(|path| number(&report, path)),
        [1.0, 1.0, 1500.0]
    );
}

#[test]
fn the_most_specific_or_highest_rule_wins() {
    let folder = Folder::new();
    folder.write("in", pcap([(1, 53), (1, 60), (1, 200), (9, 53)].map(|(src, dst)| (0, udp(src, dst, &[])))));
    let rules = [
        "{}",
        "{ proto = 'udp' }",
        "{ proto = 'udp', dst_port = '50-99' }",
        "{ proto = 'udp', dst_port = 53, dst = '10.0.0.0/8' }",
        "{ src_port = 9, priority = 1 }",
    ];
    let tenants: String = rules
        .iter()
        .zip(0..)
        .map(|(rule, number)| format!("tenants.t{number} = {{ kernel = 'builtin:empty', match = [{rule}] }}\n"))
        .collect();
    let (_, mut rows) = folder.packets(&format!("{tenants}[[traffic]]\npcap = 'in'\nrate = '1Mpps'"));
    rows.sort_by_key(|row| row.arrival_ns);
    assert_eq!(rows.iter().map(|row| &row.tenant).collect::<Vec<_>>(), ["t3", "t2", "t1", "t4"]);
}

#[test]
fn a_split_keeps_each_flow_with_one_tenant() {
    let folder = Folder::new();
    folder.write("in", pcap((0..900).map(|number| (0, udp(number % 300, 80, &vec![0; usize::from(number % 300)])))));
    let tenants = ["a", "b", "c"].map(|name| spinner(name, 0, "")).concat();
    let (report, rows) = folder.packets(&format!("{tenants}[[traffic]]\npcap = 'in'\nsplit = ['a', 'c']"));
    assert_eq!(rows.iter().map(|row| (row.size, &row.tenant)).collect::<std::collections::HashSet<_>>().len(), 300);
    assert_near(number(&report, "a.packets.completed"), 450.0, 90.0);
    assert_eq!(number(&report, "b.packets.offered"), 0.0);
}

#[test]
fn a_paused_tenant_s_packets_wait_in_order_while_the_capture_goes_on() {
    let folder = Folder::new();
    folder.write(
        "in",
        pcap(
            (0..4000u16)
                .map(|number| (100 * u64::from(number), udp(number, 10_000 + number % 2, &[number as u8; 300]))),
        ),
    );
    folder.kernel("slow.c", "", "rt_time_wait_cycles(1000); spin_send_packet(packet, size, 0);");
    let tenants = "tenants.slow = { kernel = 'slow.c', packet_buffer = 400 }\ntenants.quick.kernel = 'builtin:empty'";
    let (report, frames) = folder.egress(&format!("policy.overflow = 'pause'\n{tenants}\n[[traffic]]\npcap = 'in'"));
    assert!(number(&report, "quick.completion_ns") < 400_100.0 && number(&report, "slow.completion_ns") > 2_000_000.0);
    let expected = (0..4000u16).step_by(2).map(|number| udp(number, 10_000, &[number as u8; 300])[12..].to_vec());
    assert!(frames.iter().map(|frame| frame.1[12..].to_vec()).eq(expected));
}

//! `serve` without `[nodes]`, against `sim`.

use etherparse::PacketBuilder;
use rand::{RngExt, SeedableRng};

use super::*;

/// The report and the frames of `serve`.
fn replay(folder: &Folder, scenario: &str) -> (Value, Vec<Vec<u8>>) {
    let report = folder.write("s.toml", scenario).ok(&["serve", "s.toml", "--json", "-", "--egress-pcap", "out.pcap"]);
    let report = serde_json::from_str(&report).unwrap();
    assert_conserved(&report);
    (report, folder.frames("out.pcap").into_iter().map(|frame| frame.1).collect())
}

/// UDP and TCP in both versions of IP, with tags, runts and noise, to ports 0 to 3.
fn mixed_capture() -> Vec<u8> {
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(4);
    pcap((0..3000).map(|number| {
        let (mut frame, payload) = (Vec::new(), vec![number as u8; random.random_range(0..1400)]);
        let (link, port) =
            (PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]), random.random_range(0..4));
        match random.random_range(0..5) {
            0 => link.ipv6([1; 16], [2; 16], 9).udp(7, port).write(&mut frame, &payload).unwrap(),
            1 => link.ipv4([10, 0, 0, 1], [10, 0, 0, 2], 9).tcp(7, port, 1, 1).write(&mut frame, &payload).unwrap(),
            2 => {
                let tagged = link.single_vlan(5.try_into().unwrap()).ipv4([10, 0, 0, 1], [10, 0, 0, 2], 9);
                tagged.udp(7, port).write(&mut frame, &payload).unwrap();
            }
            _ => frame = udp(random.random(), port, &payload),
        }
        if random.random_ratio(1, 10) {
            frame[random.random_range(12..40)] = random.random();
            frame.truncate(random.random_range(1..200));
        }
        (number * 50_000, frame)
    }))
}

#[test]
fn a_capture_gives_the_frames_that_one_simulated_core_does_in_the_same_order() {
    let folder = Folder::new();
    let twice = "spin_send_packet(packet, size, &command); spin_cmd_wait(command); if (size > 900) { \
        for (uint32_t i = 60; i < size; i++) packet[i] ^= task->flow_id + i; spin_rdma_put(3, packet, size, &command); }";
    folder.write("in.pcap", mixed_capture()).kernel("twice.c", "", twice);
    for view in ["ip", "ethernet", "pspin"] {
        let tenants =
            [("a", "builtin:echo", "dst_port = 0"), ("b", "twice.c", "dst_port = '1-2'"), ("c", "builtin:echo", "")]
                .map(|(name, kernel, rule)| tenant(name, kernel, &format!("view = '{view}'\nmatch = {{ {rule} }}")));
        let scenario = format!(
            "device = {{ clusters = 1, cores_per_cluster = 1 }}\ntraffic = [{{ pcap = 'in.pcap' }}]\n{}",
            tenants.concat()
        );
        let ((simulated, expected), (served, frames)) = (folder.egress(&scenario), replay(&folder, &scenario));
        assert!(frames.len() > 3000 && frames.iter().eq(expected.iter().map(|frame| &frame.1)), "under {view}");
        for path in ["a.packets", "b.packets", "c.packets", "b.bytes", "b.instructions"] {
            assert_eq!(field(&served, path), field(&simulated, path), "{path} under {view}");
        }
    }
}

#[test]
fn many_sources_lose_nothing_and_give_the_simulators_frames() {
    let (folder, mut scenario) = (Folder::new(), "policy.overflow = 'pause'\n".to_owned());
    for (name, kernel) in [("a", "builtin:echo"), ("b", "builtin:host-read"), ("c", "builtin:spin")] {
        scenario += &tenant(name, kernel, "params = [3000]\npacket_buffer = '4KiB'");
        scenario += &format!("[[traffic]]\ntenant = '{name}'\nsize = {{ min = 64, max = 1500 }}\npackets = 5000\n");
    }
    let mut expected: Vec<_> = folder.egress(&scenario).1.into_iter().map(|frame| frame.1).collect();
    let (report, mut frames) = replay(&folder, &scenario);
    [&mut expected, &mut frames].into_iter().for_each(|frames| frames.sort());
    assert!(frames == expected && frames.len() == 10_000);
    assert_eq!(["a", "b", "c"].map(|name| number(&report, &format!("{name}.packets.completed"))), [5000.0; 3]);
}

#[test]
fn messages_long_transfers_and_faults_leave_what_the_simulator_does() {
    let folder = Folder::new();
    let others = "__handler__ void hh(handler_args_t *args) { ((uint32_t *)args->task->handler_mem)[0]++; }\n\
        __handler__ void th(handler_args_t *args) { ((uint32_t *)args->task->handler_mem)[1]++; }";
    let body = "uint32_t count = ++memory[2]; memory[100 + count] = count; uint8_t *all = task->handler_mem; \
        spin_dma(all + 400, all + 404 + count % 2 * 9000, 30000, 0, 0, &command); spin_dma(all + 9500, all + 9400, 30000, 0, 0, &command); \
        spin_dma_to_host(host + count, (uint32_t)all, 50000, false, &command); rt_time_wait_cycles(300); \
        if (count == 7) for (;;) memory[3] = 1; if (count == 9) spin_dma_to_host(host, (uint32_t)all, 1 << 30, false, &command);";
    let keys = "save = { l2 = 'l2.bin', host = 'host.bin' }";
    let scenario = "device = { clusters = 1, cores_per_cluster = 1 }\n".to_owned()
        + &tenant("a", "k.c", keys)
        + "[[traffic]]\ntenant = 'a'\npackets = 50\nmessage_packets = 8\nrate = '100pps'";
    let simulated = folder.kernel("k.c", others, body).sim(&scenario);
    let expected = ["l2.bin", "host.bin"].map(|name| folder.read(name));
    let served = replay(&folder, &scenario).0;
    assert_eq!(folder.words("l2.bin")[..3], [7, 7, 50]);
    assert!(["l2.bin", "host.bin"].map(|name| folder.read(name)) == expected);
    for path in ["a.packets", "a.events.0.kind", "a.events.1.message"] {
        assert_eq!(field(&served, path), field(&simulated, path), "{path}");
    }
}

#[test]
fn a_missed_expectation_is_status_1_and_a_duration_cuts_a_replay_short() {
    let folder = Folder::new();
    let scenario = tenant("a", "builtin:echo", "expect = { p99 = '1ns' }")
        + "[[traffic]]\ntenant = 'a'\npackets = 1_000_000_000_000";
    let output = folder.write("s.toml", scenario).run(&["serve", "s.toml", "--duration", "100ms", "--json", "-"]);
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["interrupted"]), (Some(1), &true.into()));
    assert_eq!(report["sources"][0]["packets"], *field(&report, "a.packets.completed"));
}

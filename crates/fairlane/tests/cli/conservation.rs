//! What holds of every run, on seeded random scenarios.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use crate::support::*;

/// Does something different for each packet, by its random payload.
const ERRATIC: &str = "uint32_t choice = packet[size - 1];
    if (choice & 1) spin_lock_lock(memory);
    for (uint32_t i = 0; i < (choice >> 1 & 7); i++) spin_dma_to_host(host, (uint32_t)memory, 700 * i, 0, &command);
    if (choice & 16) spin_send_packet(packet, size, &command);
    if (choice & 32) { spin_dma(packet, (void *)(memory + 1), 28, 0, 0, &command); spin_cmd_wait(command); }
    if (choice % 23 == 0) packet[size] = 0;
    if (choice % 29 == 0) spin_rdma_put(0, packet, size + choice % 2, 0);
    while (choice % 31 == 0) amo_add(task->scratchpad[args->cluster_id], 1);
    if (choice & 1) spin_lock_unlock(memory);";

fn scenario(random: &mut Random) -> String {
    let mut pick = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let mut text = [
        pick(&["", "run.duration = '15us'", "run = { duration = '40us', warmup = '7us', window = '3us' }"]),
        pick(&[
            "",
            "device.clusters = 1",
            "device = { clusters = 5, clock = '1.5GHz', link = '25Gbit/s', mtu = 1000 }",
            "device.packet_memory = '32KiB'",
        ]),
        "[groups.g]\n[policy]",
        pick(&[
            "",
            "",
            "compute = 'rr'",
            "compute = 'wrr'",
            "compute = 'fifo'",
            "compute = 'wlbvt'",
            "compute = 'static'",
        ]),
        pick(&["", "io = 'fifo'", "io = 'wrr'"]),
        pick(&["", "fragment = 'off'", "fragment = 64\nfragment_in = 'software'"]),
        pick(&["", "overflow = 'pause'"]),
        pick(&["", "buffers = 'shared'", "open_messages = 2", "message_timeout = '300ns'"]),
        "[[traffic]]\npcap = 'in'\n",
    ]
    .join("\n");
    for tenant in 0..pick(&["1", "2", "5"]).parse().unwrap() {
        let kernel = pick(&[
            "erratic.elf",
            "erratic.elf",
            "messages.elf",
            "messages.elf",
            "builtin:echo",
            "builtin:reduce",
            "builtin:host-read",
        ]);
        let keys = [
            pick(&["", "weight = 3", "group = 'g'", "cores = 1"]),
            pick(&["", "packet_buffer = 2048", "ecn_threshold = 512"]),
            pick(&["", "", "leave = '6us'", "join = '2us'", "total_cycle_limit = 20_000"]),
            pick(&["cycle_limit = 3000", "cycle_limit = 150"]),
            pick(&["", "view = 'pspin'", "view = 'ethernet'"]),
            &format!("[[traffic]]\ntenant = 't{tenant}'"),
            pick(&["packets = 300", "stop = '3us'"]),
            pick(&["", "size = 'imix'", "size = { min = 60, max = 3000 }"]),
            pick(&["", "rate = '20Mpps'\narrivals = 'poisson'", "flows = 7\nmessage_packets = 3"]),
        ]
        .join("\n");
        text += &format!("[tenants.t{tenant}]\nkernel = '{kernel}'\n{keys}\n");
    }
    text
}

#[test]
fn every_packet_is_accounted_for_and_one_seed_gives_the_same_bytes_under_any_engine() {
    let (folder, mut random) = (Folder::new(), Random::seed_from_u64(0));
    let others = "void ph(handler_args_t *args); void hh(handler_args_t *args) { ph(args); } void th(handler_args_t *args) { ph(args); }";
    folder.kernel("erratic.c", "", ERRATIC).kernel("messages.c", others, ERRATIC);
    for name in ["erratic", "messages"] {
        folder.ok(&["cc", &format!("{name}.c"), "-o", &format!("{name}.elf")]);
    }
    folder.write(
        "in",
        pcap((0..400).map(|number| {
            (20 * number, udp(random.random_range(1..5), random.random_range(10_000..10_006), &[random.random(); 90]))
        })),
    );
    for seed in 0..150 {
        let text = format!("seed = {seed}\n{}", scenario(&mut random));
        println!("{text}");
        let (report, rows) = folder.packets(&text);
        for (name, tenant) in report["tenants"].as_object().unwrap() {
            let count = |outcome: &str| tenant["packets"][outcome].as_u64().unwrap();
            let outcomes = ["completed", "dropped", "faulted", "in_flight"];
            assert_eq!(count("offered"), outcomes.map(count).iter().sum::<u64>());
            assert_eq!(
                outcomes.map(count),
                outcomes
                    .map(|outcome| rows.iter().filter(|row| row.tenant == *name && row.outcome == outcome).count()
                        as u64)
            );
            assert!(text.contains("duration") || count("in_flight") == 0);
            assert!(!text.contains("pause") || tenant["drops"]["buffer_full"] == 0);
            for (windows, total) in
                [("core_cycles", "core_cycles"), ("completed", "packets.completed"), ("egress_bytes", "bytes.egress")]
            {
                assert_eq!(
                    series(&report, &format!("{name}.timeline.{windows}")).iter().sum::<f64>(),
                    number(&report, &format!("{name}.{total}"))
                );
            }
        }
        assert_eq!(report["offered"]["packets"], rows.len());
        assert!(text.contains("duration") || report["sources"][0]["packets"] == 400);
        let mut runs: Vec<_> = rows.iter().filter_map(|row| Some((row.core?, row.start_ns?, row.end_ns?))).collect();
        runs.sort_unstable();
        assert!(
            runs.windows(2).all(|pair| pair[0].0 != pair[1].0 || pair[0].2 <= pair[1].1),
            "two runs overlap on one core"
        );
        assert!(
            rows.iter().all(|row| [Some(row.arrival_ns), row.start_ns, row.end_ns, row.release_ns]
                .iter()
                .flatten()
                .is_sorted())
        );
        if seed % 5 == 0 {
            let outputs = |engine: &[&str]| {
                let report =
                    folder
                        .ok(&[&["sim", "s.toml", "--json", "-", "--packets", "p", "--egress-pcap", "e"], engine]
                            .concat());
                (report, folder.read("p"), folder.read("e"))
            };
            assert!(outputs(&[]) == outputs(&["--interpret"]));
        }
    }
}

#[test]
fn another_seed_gives_other_packets_and_another_source_changes_none() {
    let sizes = |seed, more| {
        let tenants = spinner("a", 0, "") + &spinner("b", 0, "");
        let rows = Folder::new()
            .packets(&format!(
                "seed = {seed}\n{tenants}[[traffic]]\ntenant = 'a'\nsize = 'imix'\nrate = '1Mpps'\npackets = 50\n{more}"
            ))
            .1;
        rows.iter().filter(|row| row.tenant == "a").map(|row| row.size).collect::<Vec<_>>()
    };
    assert_ne!(sizes(1, ""), sizes(2, ""));
    assert_eq!(sizes(1, ""), sizes(1, "[[traffic]]\ntenant = 'b'\nsize = 'imix'\npackets = 50"));
}

//! Wrong input is refused with its place, its cause and a remedy.

use crate::support::*;

const A: &str = "[tenants.a]\nkernel = 'builtin:echo'\n";
const B: &str = "[tenants.b]\nkernel = 'builtin:echo'\n";

#[test]
fn a_wrong_scenario_is_refused() {
    let cases = [
        ("[tenants.a".into(), "1:11", "not valid TOML"),
        ("run.seed = 1\nrun.duration =\u{a0}'1ms'".into(), "2:", "U+00A0"),
        ("run.\u{200b}seed = 1".into(), "1:", "U+200B"),
        ("version = 2".into(), "1:11", "another version"),
        ("[tenants.a]\nkernal = 'x'".into(), "2:1", "did you mean `kernel`?"),
        ("[tenants.a]".into(), "1:10", "has no kernel"),
        ("device.l2.load_cycle = 3".into(), "1:11", "did you mean `load_cycles`?"),
        ("policy.compute = 'wlbt'".into(), "1:18", "did you mean `wlbvt`?"),
        ("run.duration = 10".into(), "1:16", "it has no unit"),
        ("run.duration = '1,5 ms'".into(), "1:16", "decimal point or a thousands separator"),
        ("device.l2_memory = '4M'".into(), "1:20", "write MB or MiB"),
        ("device.clusters = 0".into(), "1:19", "from 1 to 256"),
        ("run = { duration = '1s', window = '1ns' }".into(), "1:35", "windows"),
        ("tenants.a.kernel = 'builtin:eco'".into(), "1:20", "did you mean `echo`?"),
        ("tenants.a.kernel = 'absent.c'".into(), "1:20", "cannot read the kernel"),
        (format!("{A}weight = -1"), "3:10", "from 1 to 65535"),
        (format!("{A}match = {{ dst = '10.0.0.300' }}"), "3:17", "an address or a prefix"),
        (format!("{A}match = {{ proto = 'icmp', dst_port = 1 }}"), "3:9", "no packet"),
        (format!("{A}match = {{ dst = '10.1.0.0/16' }}\n{B}"), "4:10", "to 10.1.0.1:10001"),
        (format!("{A}match = {{}}\n{B}match = {{}}"), "6:9", "both match"),
        (
            format!("{A}memory.l2 = '3MiB'\n{B}memory.l2 = '2MiB'"),
            "6:13",
            "ask for 5 MiB of L2 memory, but the device has 4 MiB",
        ),
        (format!("{A}memory.l1 = '1MiB'"), "3:13", "L1 memory"),
        (format!("{A}packet_buffer = '5MiB'"), "3:17", "packet memory"),
        (format!("{A}cores = 20\n{B}cores = 13"), "6:9", "33 of the cores"),
        (format!("{A}memory.code = 16"), "2:10", "bytes of code"),
        (format!("{A}memory.l2 = 4\nparams = [1, 2]"), "3:13", "`params` has 8 B"),
        (format!("{A}handlers.payload = 'p'"), "3:20", "its symbols are"),
        (format!("{A}[[traffic]]"), "3:1", "never ends"),
        (format!("{A}[[traffic]]\ntenant = 'A'"), "4:10", "did you mean `a`?"),
        (format!("{A}[[traffic]]\npackets = 1\nsize = 27"), "5:8", "at least 28"),
        (format!("{A}[[traffic]]\npcap = 'absent'"), "4:8", "cannot read the capture"),
        (format!("{A}[[traffic]]\npcap = 's.toml'"), "4:8", "not a capture"),
        (
            (0..16_385).map(|tenant| format!("tenants.t{tenant}.kernel = 'k'\n")).collect(),
            "16385:9",
            "the limit is 16384",
        ),
        (format!("a = {}{}", "[".repeat(5000), "]".repeat(5000)), "1:", "error"),
    ];
    for (scenario, place, words) in cases {
        let message = Folder::new().refused(&scenario);
        assert!(
            message.contains(&format!("s.toml:{place}")) && message.contains(words) && message.contains("\n  = "),
            "{message}"
        );
    }
}

#[test]
fn a_wrong_kernel_is_refused() {
    let (folder, stock) = (Folder::new(), std::fs::read(repository().join("kernels/prebuilt/echo.elf")).unwrap());
    let changed = |at: usize, byte| [&stock[..at], &[byte], &stock[at + 1..]].concat();
    let note = stock.windows(9).position(|name| name == b"Fairlane\0").unwrap();
    let cases = [
        (b"text".into(), "not an ELF"),
        (changed(4, 2), "32-bit"),
        (stock[..300].into(), "cut off"),
        (changed(note + 12, 9), "version 9"),
        (changed(95, 0x70), "memory map"),
    ];
    for (binary, words) in cases {
        let message = folder.write("k.elf", binary).refused("tenants.a.kernel = 'k.elf'");
        assert!(message.contains("k.elf is not a kernel") && message.contains(words), "{message}");
    }
    assert!(folder.kernel("k.c", "", "oops;").refused("tenants.a.kernel = 'k.c'").contains("k.c:4:1"));
    assert!(
        folder
            .write("k.s", ".globl ph\nph: .skip 300000\n")
            .refused("tenants.a.kernel = 'k.s'")
            .contains("the limit is 262144")
    );
}

#[test]
fn outputs_survive_a_run_that_fails_midway() {
    let (folder, mut capture) = (Folder::new(), pcap([0, 1000, 2000].map(|time| (time, udp(1, 10_000, &[0; 8])))));
    capture[156 + 8..156 + 12].fill(0xff);
    let message = folder.write("in", capture).refused(&format!("{A}save.l2 = 'l2'\n[[traffic]]\npcap = 'in'"));
    assert!(message.contains("packet 3, at offset 156"), "{message}");
    let files = ["json", "pcap", "csv", "l2"].map(|name| (name, folder.write(name, "old")).0);
    assert_eq!(
        folder.run(&["sim", "s.toml", "--json", "json", "--egress-pcap", "pcap", "--packets", "csv"]).status.code(),
        Some(2)
    );
    assert!(files.iter().all(|name| folder.read(name) == b"old"));
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 6);
}

#[test]
fn an_output_may_overwrite_no_input_and_no_other_output() {
    let folder = Folder::new();
    folder.write("in", pcap([])).write("s.toml", "[[traffic]]\npcap = 'in'");
    for outputs in [
        &["--egress-pcap", "./in"][..],
        &["--json", "s.toml"],
        &["--json", "-", "--packets", "-"],
        &["--json", "absent/r.json"],
    ] {
        assert_eq!(folder.run(&[&["sim", "s.toml"], outputs].concat()).status.code(), Some(2), "{outputs:?}");
    }
}

#[test]
fn a_scenario_means_the_same_however_it_is_saved_or_spelled() {
    let scenario = |time, size, rate| format!("run.duration = {time}\n{A}[[traffic]]\nsize = {size}\nrate = {rate}\n");
    let (folder, clean) = (Folder::new(), scenario("'10us'", "1024", "'8Gbit/s'"));
    let expected = folder.sim(&clean);
    let spellings = [
        ("'10 µs'", "'1KiB'", "'8 Gbps'"),
        ("'0.01ms'", "'1.024 kB'", "'1GB/s'"),
        ("'1e4 ns'", "'1024 bytes'", "'8000 mbps'"),
        ("'10 Microseconds'", "1024.0", "'8 Gb/s'"),
    ];
    for (time, size, rate) in spellings {
        assert_eq!(folder.sim(&scenario(time, size, rate)), expected);
    }
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(
            folder.write("s.toml", bytes).ok(&["sim", "s.toml", "--json", "-"]).parse::<serde_json::Value>().unwrap(),
            expected
        );
    }
}

#[test]
fn a_distribution_means_the_same_however_it_is_saved_or_else_is_refused() {
    let (folder, scenario) = (Folder::new(), format!("{A}[[traffic]]\npackets = 1\nsize.file = 'd'"));
    for file in [
        "100 0.5\n300 1",
        "\u{feff}Sizes\r\nbytes,share\r\n100,50%\r\n\r\n300,100%,,\r\n",
        "200\n100;0.5 # half\n300;1",
        "\"100\"\t.5\r3e2, 1",
    ] {
        assert_eq!(folder.write("d", file).sim(&scenario)["sources"][0]["mean_message_bytes"], 200.0, "{file}");
    }
    for file in [
        "100 0,5\n300 1,0",
        "1,000 0.5\n3,000 1",
        "100,0,5\n300,1,0",
        "300 0.5\n100 1",
        "100 0.5\nx 0.7\n300 1",
        "100 nan\n300 1",
        "100,\n300,1",
        "bytes;share\n100;#N/A\n300;1",
    ] {
        assert!(folder.write("d", file).refused(&scenario).contains("─ d:"), "{file}");
    }
}

#[test]
fn tenants_text_stays_text() {
    let folder = Folder::new();
    folder.kernel("k.c", "", r#"printf("\033[2J\xff");"#);
    let (report, rows) = folder.packets("[tenants.\"=a,\\\"b\\u001b\"]\nkernel = 'k.c'\n[[traffic]]\npackets = 1");
    assert!(
        rows[0].tenant == "'=a,\"b\u{1b}" && report["tenants"]["=a,\"b\u{1b}"]["log"]["text"] == "\u{1b}[2J\u{fffd}"
    );
    assert!(!folder.ok(&["sim", "s.toml"]).contains('\u{1b}'));
}

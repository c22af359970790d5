//! Accelerators: their results, and how they are shared.

use std::io::{Read, Write};

use serde_json::Value;

use crate::support::*;

pub const ALL: &str = "[accelerators]\nzip.kind = 'deflate'\nunzip.kind = 'inflate'\nctr.kind = 'aes-ctr'\n\
    gcm.kind = 'aes-gcm'\nsha.kind = 'sha3-512'\nre.kind = 'regex'\n";

/// A payload is an operation, the size of the key, and the room for the output in two bytes; then the input. The key
/// and the nonce are zeros. It leaves the status in the first byte, and the output behind that.
pub const REQUEST: &str = "static uint8_t zeros[40]; uint8_t *out = (uint8_t *)memory; memcpy(out, packet, 28); \
    fairlane_request_t r = { .operation = packet[28], .input = packet + 32, .input_size = size - 32, .output = out + 29, \
    .output_capacity = packet[30] | packet[31] << 8, .key = zeros, .key_size = packet[29], .nonce = zeros }; \
    out[28] = fairlane_accelerate(&r); packet = out; size = 29 + r.output_size; \
    packet[2] = size >> 8; packet[3] = size; packet[24] = (size - 20) >> 8; packet[25] = size - 20;";

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bytes(digits: &str) -> Vec<u8> {
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// Checks every operation against published vectors or another library, given a way to ask a kernel of [`REQUEST`].
pub fn check_results(mut ask_all: impl FnMut(&[Vec<u8>]) -> Vec<Vec<u8>>) {
    let request =
        |operation: u8, key: u8, room: u16, input: &[u8]| [&[operation, key][..], &room.to_le_bytes(), input].concat();
    let text = b"the quick brown fox jumps over the lazy dog. ".repeat(100);
    // GCM's test case 2, the block of zeros under AES-128, and the hash of nothing.
    let sealed = bytes("0388dace60b6a392f328c2b971b2fe78ab6e47d42cec13bdf53a67b21257bddf");
    let hash = "a69f73cca23a9ac5c8b567dc185a756e97c982164fe25859e0d1dcc1475c80a615b2123af1f5f94c11e3e9402c3ac558\
        f500199d95b6d3e301758586281dcd26";
    let cases: [(_, u8, Vec<u8>); 12] = [
        (request(2, 0, 4500, &deflated(&text)), 0, text.clone()),
        (request(2, 0, 4499, &deflated(&text)), 2, vec![]),
        (request(2, 0, 8000, &deflated(&vec![0; 4 << 20])), 2, vec![]),
        (request(2, 0, 8000, &[0xff; 40]), 1, vec![]),
        (request(3, 16, 16, &[0; 16]), 0, bytes("66e94bd4ef8a2c3b884cfa59ca342b2e")),
        (request(3, 33, 16, &[0; 16]), 3, vec![]),
        (request(4, 16, 32, &[0; 16]), 0, sealed.clone()),
        (request(5, 16, 16, &sealed), 0, vec![0; 16]),
        (request(5, 16, 16, &[&[1], &sealed[1..]].concat()), 1, vec![]),
        (request(6, 0, 64, b""), 0, bytes(hash)),
        (request(7, 0, 8, &text), 0, [1u32, 19].map(u32::to_le_bytes).concat()),
        (request(7, 0, 8, b"nothing here"), 0, vec![]),
    ];
    let requests: Vec<_> = cases.iter().map(|case| case.0.clone()).chain([request(1, 0, 4500, &text)]).collect();
    let answers = ask_all(&requests);
    for ((request, status, output), answer) in cases.iter().zip(&answers) {
        assert_eq!((&answer[0], &answer[1..]), (status, &output[..]), "{:?}", &request[..4]);
    }
    let (packed, mut unpacked) = (&answers[cases.len()][1..], Vec::new());
    flate2::read::DeflateDecoder::new(packed).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == text && packed.len() < 1500);
}

pub const PATTERNS: &str = "accelerators.re.patterns = ['lazy \\w+', 'f[aeiou]x']";

#[test]
fn results_are_real_and_a_bad_input_fails_its_request_alone() {
    for preset in ["pspin", "liquidio"] {
        let folder = Folder::new();
        folder.kernel("k.c", "", &format!("{REQUEST} spin_send_packet(packet, size, &command);"));
        check_results(|requests| {
            folder
                .write("in.pcap", pcap(requests.iter().zip(0..).map(|(it, at)| (at * 1_000_000, udp(5, 10_000, it)))));
            let scenario = format!(
                "device.preset = '{preset}'\ntraffic = [{{ pcap = 'in.pcap' }}]\n{ALL}[tenants.a]\nkernel = 'k.c'\n{PATTERNS}"
            );
            let (report, frames) = folder.egress(&scenario);
            let counts =
                ["requests", "failed", "bytes_out"].map(|key| number(&report, &format!("a.accelerators.unzip.{key}")));
            assert_eq!((counts, number(&report, "a.packets.faulted")), ([4.0, 3.0, 4500.0], 0.0));
            frames.into_iter().map(|frame| frame.1[42..].to_vec()).collect()
        });
    }
}

#[test]
fn a_request_outside_the_tenants_memory_or_for_what_is_not_there_is_a_fault() {
    let folder = Folder::new();
    for (fields, kind, cause) in [
        (".operation = 1, .input = packet, .input_size = size + 1", "dma_fault", "a request's input"),
        (".operation = 1, .output = (void *)\"constant\", .output_capacity = 4", "dma_fault", "a request's output"),
        (".operation = 1, .output = packet, .output_capacity = -1", "dma_fault", "a request's output"),
        (".operation = 3, .key_size = 16", "dma_fault", "a request's key"),
        (".operation = 6", "illegal_instruction", "kind = \"sha3-512\""),
        (".operation = 1, .reserved = { 0, 1 }", "illegal_instruction", "`reserved`"),
        (".operation = 0", "illegal_instruction", "no accelerator has an operation 0"),
    ] {
        folder.kernel("k.c", "", &format!("fairlane_request_t r = {{ {fields} }}; fairlane_accelerate(&r);"));
        let report = folder.sim("accelerators = { zip.kind = 'deflate', ctr.kind = 'aes-ctr' }\ntenants.a.kernel = 'k.c'\ntraffic = [{ packets = 1 }]");
        let event = field(&report, "a.events.0");
        assert!(event["kind"] == kind && event["message"].as_str().unwrap().contains(cause), "{event}");
    }
}

/// Two tenants that always have a request for a cipher of 10 Gbit/s.
fn contest(sharing: &str, (terms, size): (&str, u32), hog_size: u32, settings: &str) -> Value {
    let tenant = |name, size| {
        format!("[tenants.{name}]\nkernel = 'builtin:accelerate'\nparams = [3, {size}]\ncores = 8\ncycle_limit = 1e9\n")
    };
    let scenario = format!(
        "device.preset = 'liquidio'\npolicy.compute = 'static'\nrun = {{ duration = '40ms', warmup = '4ms' }}\n\
         accelerators.x = {{ kind = 'aes-ctr', curve = [[1024, '10Gbit/s']], sharing = '{sharing}' }}\n\
         traffic = [{{ tenant = 'a', rate = '1.3Mpps' }}, {{ tenant = 'hog', rate = '1.3Mpps' }}]\n{}accelerators.x = {{ {terms} }}\n{}",
        tenant("a", size),
        tenant("hog", hog_size)
    );
    Folder::new().sim_set(&scenario, settings)
}

fn gbps(report: &Value, tenant: &str) -> f64 {
    number(report, &format!("{tenant}.accelerators.x.gbps"))
}

#[test]
fn beside_a_hog_a_tenant_gets_its_token_rate() {
    for (min, size, hog_size, settings) in [
        (5.0, 1024, 65_536, ""),
        (2.0, 1024, 16_384, ""),
        (8.0, 4096, 1024, ""),
        (3.0, 65_536, 1024, ""),
        (6.0, 2048, 65_536, "policy.compute=fair"),
        (8.0, 1024, 65_536, "policy.compute=fair traffic.0.rate=976kpps"),
    ] {
        let report = contest("tokens", (&format!("min = '{min}Gbit/s'"), size), hog_size, settings);
        let (own, hog) = (gbps(&report, "a"), gbps(&report, "hog"));
        assert!(own > 0.97 * min && hog > 0.95 * (10.0 - min), "{min} Gbit/s of {size}: {own} and {hog}");
    }
    assert!(gbps(&contest("none", ("", 1024), 65_536, ""), "a") < 0.2);
}

#[test]
fn a_hog_with_many_cores_makes_no_burst_and_a_tenants_own_cores_go_in_turn() {
    let settings = "device.preset=pspin tenants.hog.cores=24 run.duration=3ms run.warmup=300us";
    assert!(gbps(&contest("tokens", ("min = '5Gbit/s'", 1024), 16_384, settings), "a") > 0.97 * 5.0);
    let light = contest("tokens", ("min = '5Gbit/s'", 256), 65_536, &format!("{settings} traffic.0.rate=200kpps"));
    assert!(
        number(&light, "a.accelerators.x.latency_ns.max") < 60e3 && gbps(&light, "hog") > 8.0,
        "{}",
        gbps(&light, "hog")
    );
    let alone = contest(
        "tokens",
        ("min = '2Gbit/s'", 16_384),
        1,
        "device.preset=pspin policy.compute=fair traffic.1.packets=0",
    );
    assert!(number(&alone, "a.accelerators.x.latency_ns.max") < 1.2 * 32.0 * 13_107.0);
}

#[test]
fn idle_tokens_are_stolen_whatever_the_size_of_a_request() {
    for size in [1024, 65_536, 1 << 20] {
        let own = gbps(&contest("tokens", ("min = '1Gbit/s'", size), 1, "traffic.1.packets=0"), "a");
        assert!((9.5..10.3).contains(&own), "{size}: {own}");
    }
    let report = contest("tokens", ("min = '8Gbit/s'", 1024), 8192, "traffic.0.rate=122kpps");
    assert!(gbps(&report, "a") > 0.99 && gbps(&report, "hog") > 8.5, "{}", gbps(&report, "hog"));
}

#[test]
fn a_cap_holds_in_bits_or_in_requests_and_shaping_keeps_a_minimum() {
    for sharing in ["tokens", "shaped"] {
        let alone = |terms| gbps(&contest(sharing, (terms, 1024), 1, "traffic.1.packets=0"), "a");
        assert_near(alone("max = '3Gbit/s'"), 3.0, 0.03);
        assert_near(alone("max = '100k IOPS'"), 0.8192, 0.01);
    }
    assert_near(gbps(&contest("shaped", ("min = '7Gbit/s'", 1024), 65_536, ""), "a"), 8.5, 0.2);
    assert_near(gbps(&contest("shaped", ("", 1024), 65_536, "tenants.a.weight=3"), "a"), 7.5, 0.2);
}

#[test]
fn a_regex_is_charged_for_as_far_as_it_had_to_look() {
    let folder = Folder::new();
    // Both search as much, but one finds its pattern a quarter of the way in.
    let mut input = vec![0; 8192];
    input[2047] = b'x';
    let tenant = |name, pattern| {
        format!(
            "tenants.{name} = {{ kernel = 'builtin:accelerate', params = [7, 8192], load.dram = 'in', accelerators.x.patterns = ['{pattern}'] }}\n"
        )
    };
    let scenario = "device.preset = 'liquidio'\nrun = { duration = '10ms', warmup = '1ms' }\ntraffic = [{ rate = '1Mpps' }]\n\
        accelerators.x = { kind = 'regex', curve = [[1, '10Gbit/s']], sharing = 'tokens' }\n";
    let report = folder.write("in", input).sim(&[scenario, &tenant("early", 'x'), &tenant("never", 'y')].concat());
    assert_near(gbps(&report, "early"), 20.0, 0.6);
    assert_near(gbps(&report, "never"), 5.0, 0.15);
}

#[test]
fn requests_that_outlast_the_cycle_limit_are_given_up_and_fault_no_neighbour() {
    for (sharing, limit) in [("tokens", 20_000), ("tokens", 1_000_000), ("shaped", 1_000_000)] {
        let settings = format!("tenants.hog.cycle_limit={limit} tenants.a.cycle_limit=1000000 run.duration=6ms");
        let report = contest(sharing, ("min = '5Gbit/s'", 1024), 2 << 20, &settings);
        assert!(number(&report, "hog.packets.faulted") > 20.0 && number(&report, "a.packets.faulted") == 0.0);
    }
}

#[test]
fn promises_that_cannot_be_kept_and_bad_tables_are_refused() {
    let folder = Folder::new();
    for (table, a, b, cause) in [
        ("curve = [[64, '10Gbit/s']], sharing = 'tokens'", "min = '6Gbit/s'", "min = '5Gbit/s'", "110.0% of the time"),
        ("curve = [[64, '1Gbit/s'], [4096, '10Gbit/s']]", "min = '2Gbit/s', size = 64", "", "200.0%"),
        ("curve = [[1000, '8Gbit/s']]", "min = '2M IOPS'", "", "200.0%"),
        ("", "min = '2Gbit/s', max = '1Gbit/s'", "", "`min` is above `max`"),
        ("curve = []", "", "", "1 to 1024 points"),
        ("curve = [[64, '0Gbit/s']]", "", "", "above zero"),
        ("curve = [[0, '1Gbit/s']]", "", "", "out of range"),
        ("curve = [[64, '1Gbit/s'], [64, '2Gbit/s']]", "", "", "two rates"),
        ("curve = [64, '1Gbit/s']", "", "", "sizes with their rates"),
        ("", "patterns = ['a', '(']", "", "pattern 1"),
    ] {
        let tenant =
            |name, terms| format!("tenants.{name} = {{ kernel = 'builtin:empty', accelerators.x = {{ {terms} }} }}\n");
        let message = folder.refused(
            &[format!("accelerators.x = {{ kind = 'regex', {table} }}\n"), tenant("a", a), tenant("b", b)].concat(),
        );
        assert!(message.contains(cause), "{message}");
    }
    assert!(folder.refused("tenants.a = { kernel = 'builtin:empty', accelerators.x = {} }").contains("declare it"));
}

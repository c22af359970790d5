//! Requests to accelerators from the host and the wire, in the simulator: the link, the shaper and admission.

use serde_json::Value;

use crate::support::*;

const ARRIA: &str = "device.preset = 'arria10'\nrun = { duration = '4ms', warmup = '400us' }\n";
/// One accelerator of 10 Gbit/s whatever the size, that can neither join nor split requests.
const FLAT: &str = "accelerators.x = { kind = 'sha3-512', curve = [[1024, '10Gbit/s']] }\n";

/// A tenant with these terms at `x`, and traffic for it.
fn tenant(name: &str, terms: &str, traffic: &str) -> String {
    format!(
        "[tenants.{name}]\naccelerators.x = {{ {terms} }}\n[[traffic]]\ntenant = '{name}'\naccelerator = 'x'\n{}\n",
        traffic.replace(", ", "\n")
    )
}

fn gbps(report: &Value, tenant: &str) -> f64 {
    number(report, &format!("{tenant}.accelerators.x.gbps"))
}

fn busy(report: &Value, station: &str) -> f64 {
    report["busy"][station].as_f64().unwrap()
}

#[test]
fn the_link_carries_what_the_published_arithmetic_says() {
    // What Neugebauer and others' model leaves for transactions, in Gbit/s; 57.88 is in their text.
    for (generation, lanes, payload, transactions) in
        [(3, 8, 256, 57.88), (3, 16, 256, 113.70), (2, 4, 128, 13.89), (4, 8, 512, 114.62)]
    {
        for (kind, size) in
            [("read", 64), ("read", 257), ("read", 4096), ("write", 64), ("write", 320), ("write", 16_384)]
        {
            let scenario = format!(
                "{ARRIA}accelerators.x = {{ kind = 'dma-{kind}', sharing = 'none' }}\n\
                 device.pcie = {{ generation = {generation}, lanes = {lanes}, max_payload = {payload}, tags = 256 }}\n{}",
                tenant("a", "", &format!("size = {size}"))
            );
            let on_link =
                |bytes: u32, header: u32| f64::from(bytes.next_multiple_of(4) + bytes.div_ceil(payload) * header);
            // A batch of up to 32 requests and 8 KiB has a doorbell and descriptors one way, and completions the other.
            let batch = (8192 / size).clamp(1, 32);
            let each = match kind {
                "read" => on_link(size, 20) + (28.0 + on_link(32 * batch, 20)) / f64::from(batch),
                _ => {
                    on_link(size, 24)
                        + (on_link((16 * batch).next_multiple_of(64), 24) + 24.0 * f64::from(batch.div_ceil(16)))
                            / f64::from(batch)
                }
            };
            let expected = transactions * f64::from(size) / each;
            let got = gbps(&Folder::new().sim_set(&scenario, "run.duration=2ms run.warmup=0s"), "a");
            assert!(
                (got / expected - 1.0).abs() < 0.01,
                "{kind} of {size} on {generation} x{lanes}: {got} for {expected}"
            );
        }
    }
}

#[test]
fn too_few_tags_or_credits_leave_the_link_idle_whether_or_not_it_is_shaped() {
    for sharing in ["none", "shaped"] {
        let alone = |kind, setting| {
            let accelerator = format!("accelerators.x = {{ kind = 'dma-{kind}', sharing = '{sharing}' }}\n");
            gbps(
                &Folder::new().sim_set(&[ARRIA, &accelerator, &tenant("a", "", "size = 65536")].concat(), setting),
                "a",
            )
        };
        // So many bytes in each round trip of 600 ns.
        assert_near(alone("read", "device.pcie.tags=2"), 8.0 * 1024.0 / 600.0, 0.3);
        assert_near(alone("write", "device.pcie.header_credits=4"), 8.0 * 1024.0 / 600.0, 0.3);
        assert_near(alone("write", "device.pcie.data_credits=32"), 8.0 * 512.0 / 600.0, 0.3);
    }
}

#[test]
fn a_lone_request_takes_a_doorbell_two_reads_its_work_and_a_write() {
    let report = Folder::new()
        .sim(&["device.preset = 'arria10'\n", FLAT, &tenant("a", "", "size = 1000, packets = 1")].concat());
    // Three halves of a round trip and one, 800 ns of work and 200 of latency, half a round trip; and 1,400 bytes.
    assert_near(number(&report, "a.accelerators.x.latency_ns.max"), 1500.0 + 1000.0 + 300.0 + 195.0, 10.0);
    assert_eq!(
        ["requests", "bytes_in", "bytes_out"].map(|key| number(&report, &format!("a.accelerators.x.{key}"))),
        [1.0, 1000.0, 64.0]
    );
    assert_near(report["duration_ns"].as_f64().unwrap(), 2995.0, 10.0);
}

#[test]
fn queue_pairs_and_large_requests_buy_nothing_once_shaped_and_spare_time_goes_by_weight() {
    let scenario = [
        ARRIA,
        FLAT,
        &tenant("a", "min = '4Gbit/s'", "size = 256"),
        &tenant("hog", "queue_pairs = 16", "size = 16384"),
    ]
    .concat();
    let run = |settings| Folder::new().sim_set(&scenario, settings);
    assert!(gbps(&run("accelerators.x.sharing=none"), "a") < 0.1);
    for (settings, own) in [("", 7.0), ("tenants.hog.weight=5", 5.0), ("tenants.a.accelerators.x.max=4.5Gbit/s", 4.5)] {
        let report = run(settings);
        assert_near(gbps(&report, "a"), own, 0.05);
        assert_near(gbps(&report, "hog"), 10.0 - own, 0.05);
    }
    let tokens = run("accelerators.x.sharing=tokens");
    assert!(
        gbps(&tokens, "a") > 0.95 * 4.0 && gbps(&tokens, "hog") > 5.5,
        "{} {}",
        gbps(&tokens, "a"),
        gbps(&tokens, "hog")
    );
}

#[test]
fn a_tenant_that_strays_from_its_size_loses_only_its_own_promise() {
    let curve = "accelerators.x = { kind = 'regex', curve = [[64, '1Gbit/s'], [4096, '10Gbit/s']] }\n";
    for (terms, size) in [("min = '4.9Gbit/s', size = 4096", 64), ("min = '950k IOPS', size = 64", 65_536)] {
        let report = Folder::new().sim(
            &[
                ARRIA,
                curve,
                &tenant("a", "min = '5Gbit/s'", "size = 4096"),
                &tenant("b", terms, &format!("size = {size}")),
            ]
            .concat(),
        );
        assert!(gbps(&report, "a") > 0.99 * 5.0 && report["busy"]["accelerators"]["x"].as_f64() > Some(0.99));
    }
}

#[test]
fn a_burst_goes_at_once_and_only_after_it_has_been_saved_up() {
    let slowest = |terms: &str, traffic| {
        let report = Folder::new().sim(&["device.preset = 'arria10'\n", FLAT, &tenant("a", terms, traffic)].concat());
        number(&report, "a.accelerators.x.latency_ns.max") / 1000.0
    };
    // A hundred requests come within a microsecond. They take 80 µs of the accelerator, and 800 of the cap.
    let hundred = "size = 1000, packets = 100, rate = '100M IOPS', start = '5ms'";
    assert_near(slowest("max = '1Gbit/s'", hundred), 795.0, 10.0);
    assert_near(slowest("max = '1Gbit/s', burst = 50000", hundred), 395.0, 10.0);
    assert_near(slowest("max = '125k IOPS', burst = 100", hundred), 83.0, 5.0);
}

#[test]
fn small_requests_are_joined_or_padded_and_large_ones_split_only_where_the_operation_allows() {
    let curve = "curve = [[64, '1Gbit/s'], [128, '4Gbit/s'], [4096, '20Gbit/s'], [65536, '10Gbit/s']]";
    let alone = |kind, traffic: &str| {
        let scenario =
            [ARRIA, &format!("accelerators.x = {{ kind = '{kind}', {curve} }}\n"), &tenant("a", "", traffic)].concat();
        Folder::new().sim(&scenario)
    };
    assert!(gbps(&alone("aes-ctr", "size = 64"), "a") > 15.0);
    for (kind, size, expected) in [
        ("aes-gcm", 64, 1.0),
        ("deflate", 64, 1.0),
        ("deflate", 65_536, 20.0),
        ("aes-ctr", 65_536, 20.0),
        ("sha3-512", 65_536, 10.0),
    ] {
        assert_near(gbps(&alone(kind, &format!("size = {size}")), "a"), expected, 0.02 * expected);
    }
    let [padded, plain] = ["aes-ctr", "aes-gcm"].map(|kind| alone(kind, "size = 64, rate = '100k IOPS'"));
    assert_near(padded["busy"]["accelerators"]["x"].as_f64().unwrap(), 0.0256, 0.001);
    assert_near(plain["busy"]["accelerators"]["x"].as_f64().unwrap(), 0.0512, 0.001);
    assert_eq!(number(&padded, "a.accelerators.x.bytes_out"), 64.0 * number(&padded, "a.accelerators.x.requests"));
}

#[test]
fn a_promise_holds_through_stages_and_to_the_wire_beside_a_hog_at_each() {
    let scenario = format!(
        "{ARRIA}device.link = '10Gbit/s'\n[accelerators]\nzip = {{ kind = 'deflate', curve = [[1, '20Gbit/s']] }}\n\
         aes = {{ kind = 'aes-gcm', curve = [[1, '10Gbit/s']] }}\nctr.kind = 'aes-ctr'\nx.stages = ['zip', 'aes']\n{}\
         [tenants.b]\n[tenants.c]\n[tenants.d]\n{}",
        tenant("provider", "min = '18Gbit/s'", "size = 8192, to = 'wire'"),
        [("b", "zip", "host"), ("c", "aes", "host"), ("d", "ctr", "wire")]
            .map(|(name, at, to)| format!(
                "[[traffic]]\ntenant = '{name}'\naccelerator = '{at}'\nto = '{to}'\nsize = 1048576\n"
            ))
            .concat()
    );
    let report = Folder::new().sim(&scenario);
    assert!(
        gbps(&report, "provider") > 0.99 * 18.0 && busy(&report, "to_wire") > 0.99,
        "{}",
        gbps(&report, "provider")
    );
    let requests = number(&report, "provider.accelerators.x.requests");
    assert_eq!(number(&report, "provider.accelerators.x.bytes_out"), requests * (4096.0 + 16.0));
}

#[test]
fn kernels_share_the_link_and_the_wire_with_requests_and_break_no_promise() {
    let kernel =
        |name| format!("{ARRIA}[tenants.k]\nkernel = 'builtin:{name}'\n[[traffic]]\ntenant = 'k'\nsize = 4096\n");
    let writer = Folder::new().sim_set(&kernel("host-write"), "device.link=400Gbit/s");
    assert_near(number(&writer, "k.gbps"), 57.88 * 256.0 / 280.0, 0.5);
    let waits = |settings| number(&Folder::new().sim_set(&kernel("host-read"), settings), "k.latency_ns.p50");
    assert_near(
        waits("traffic.0.rate=1Gbit/s") - waits("traffic.0.rate=1Gbit/s device.pcie.latency=100ns"),
        500.0,
        10.0,
    );
    for (name, kind, to, station) in
        [("host-write", "dma-write", "host", "to_host"), ("echo", "aes-ctr", "wire", "to_wire")]
    {
        let scenario = format!(
            "accelerators.x.kind = '{kind}'\n{}{}",
            kernel(name),
            tenant("a", "min = '30Gbit/s'", &format!("size = 4096, to = '{to}'"))
        );
        let report = Folder::new().sim(&scenario);
        let (own, other, all) = (gbps(&report, "a"), number(&report, "k.gbps"), if to == "wire" { 39.7 } else { 52.5 });
        assert!(busy(&report, station) > 0.99, "{name}");
        assert_near(own, 30.0 + (all - 30.0) / 2.0, 0.5);
        assert_near(other, (all - 30.0) / 2.0, 0.5);
    }
}

#[test]
fn a_kernels_egress_minimum_holds_against_requests_to_the_wire() {
    let kernel =
        "[tenants.k]\nkernel = 'builtin:echo'\negress.min = '30Gbit/s'\n[[traffic]]\ntenant = 'k'\nsize = 1500\n";
    let scenario = |terms| {
        [ARRIA, "accelerators.x.kind = 'aes-ctr'\n", kernel, &tenant("a", terms, "size = 65536, to = 'wire'")].concat()
    };
    assert!(number(&Folder::new().sim_set(&scenario("min = '8Gbit/s'"), "tenants.a.weight=3"), "k.gbps") > 0.99 * 30.0);
    assert!(Folder::new().refused(&scenario("min = '11Gbit/s'")).contains("packets leave 25.0%"));
    assert!(
        number(&Folder::new().sim_set(&scenario("queue_pairs = 16"), "accelerators.x.sharing=none"), "k.gbps")
            > 0.99 * 30.0
    );
}

#[test]
fn inflate_takes_the_time_of_its_output() {
    let scenario = |terms| {
        let inflate = "accelerators.x = { kind = 'inflate', ratio = 4, curve = [[1024, '10Gbit/s']] }\n";
        [ARRIA, inflate, &tenant("a", terms, "size = 4096")].concat()
    };
    assert_near(gbps(&Folder::new().sim(&scenario("min = '2.5Gbit/s'")), "a"), 2.5, 0.03);
    assert!(Folder::new().refused(&scenario("min = '3Gbit/s'")).contains("120.0%"));
}

#[test]
fn requests_without_end_and_too_many_ways_are_refused() {
    let endless = [FLAT, &tenant("a", "max = '1bit/s'", "size = '16MiB', packets = 1")].concat();
    assert!(Folder::new().write("s.toml", endless).fails(&["sim", "s.toml"], 2).contains("100 days"));
    let (kinds, terms): (String, String) = (0..64)
        .map(|at| (format!("accelerators.x{at}.kind = 'dma-read'\n"), format!("accelerators.x{at}.max = '1Gbit/s'\n")))
        .unzip();
    let tenants: String = (0..1024).map(|at| format!("[tenants.t{at}]\n{terms}")).collect();
    for nodes in ["", "nodes.a = {}\n"] {
        let message = Folder::new().write("s.toml", [nodes, &kinds, &tenants].concat()).fails(&["check", "s.toml"], 2);
        assert!(message.contains("65536") && message.contains("list fewer"), "{message}");
    }
}

#[test]
fn a_kernels_requests_and_its_hosts_draw_on_one_promise() {
    let scenario = format!(
        "{ARRIA}{FLAT}[tenants.a]\nkernel = 'builtin:accelerate'\nparams = [6, 1024]\naccelerators.x.max = '3Gbit/s'\n\
         [[traffic]]\nrate = '100kpps'\n[[traffic]]\naccelerator = 'x'\nsize = 4096\n"
    );
    let report = Folder::new().sim(&scenario);
    assert_near(gbps(&report, "a"), 3.0, 0.03);
    assert_near(number(&report, "a.packets.completed"), 400.0, 15.0);
}

#[test]
fn packets_come_first_on_the_incoming_wire_and_admission_allows_for_them() {
    let scenario = |min| {
        let packets = "[tenants.k]\nkernel = 'builtin:empty'\n[[traffic]]\ntenant = 'k'\nsize = 976\nrate = '3Mpps'\n";
        [ARRIA, "accelerators.x.kind = 'aes-ctr'\n", packets, &tenant("a", min, "size = 9216, from = 'wire'")].concat()
    };
    assert_near(gbps(&Folder::new().sim(&scenario("min = '15Gbit/s'")), "a"), 16.0, 0.2);
    assert!(
        Folder::new()
            .refused(&scenario("min = '17Gbit/s'"))
            .contains("the wire into the device, but packets leave 40.0%")
    );
}

#[test]
fn a_refusal_names_the_bottleneck_and_the_most_that_is_then_admitted_and_kept() {
    for (kind, size, min, bottleneck) in [
        ("deflate", 1024, "30Gbit/s", "accelerator \"x\""),
        ("dma-read", 64, "40Gbit/s", "the link from the host"),
        ("inflate', curve = [[1, '90Gbit/s']], ratio = 8, sharing = 'shaped", 4096, "9Gbit/s", "the link to the host"),
        ("dma-write", 512, "99M IOPS", "the link to the host"),
    ] {
        let scenario = |min: &str| {
            let [a, b] = [("a", min), ("b", "1Gbit/s")]
                .map(|(name, min)| tenant(name, &format!("min = '{min}'"), &format!("size = {size}")));
            format!("{ARRIA}accelerators.x = {{ kind = '{kind}' }}\n{a}{b}")
        };
        let message = Folder::new().refused(&scenario(min));
        assert!(message.contains(&format!("of the time of {bottleneck}")), "{message}");
        let most = message.split_once("could be promised is ").unwrap().1.split_once(" to \"a\"").unwrap().0;
        let amount: f64 = most.split([' ', 'M']).next().unwrap().parse().unwrap();
        let report = Folder::new().sim(&scenario(most));
        let got =
            if most.ends_with("IOPS") { number(&report, "a.accelerators.x.iops") / 1e6 } else { gbps(&report, "a") };
        assert!((got / amount - 1.0).abs() < 0.01 && gbps(&report, "b") > 0.99, "{got} for {most}");
    }
}

#[test]
fn a_stray_leaves_others_some_of_what_minimums_leave() {
    let stray = tenant("a", "min = '1M IOPS', size = 1125", "size = 9000");
    let report =
        Folder::new().sim_set(&[ARRIA, FLAT, &stray, &tenant("b", "", "size = 1024")].concat(), "run.duration=100ms");
    assert_near(gbps(&report, "b"), 0.1 / 2.0, 0.01);
}

#[test]
fn terms_that_may_not_do_what_was_meant_get_a_warning() {
    let scenario = [ARRIA, FLAT, &tenant("a", "min = '8Gbit/s', max = '9Gbit/s'", "size = 1024")].concat();
    for (settings, status, part) in [
        (&["tenants.a.accelerators.x.size=1024"][..], 0, ""),
        (&["tenants.a.accelerators.x.size=4096"], 0, "so those of 1024 may get less"),
        (&["accelerators.y.stages=['x']", "traffic.0.accelerator=y"], 0, "do not hold for its requests to \"y\""),
        (&["accelerators.x.sharing=none"], 0, "`min` and `max` have no effect"),
        (&["accelerators.x.sharing=tokens"], 0, "does not share out the way"),
        (&["accelerators.x.sharing=tokens", "tenants.a.accelerators.x.burst=9"], 0, "`burst` has no effect"),
        (&["accelerators.x.sharing=tokens", "device.pcie.lanes=1"], 2, "the link from the host"),
    ] {
        let arguments = ["check", "s.toml"].into_iter().chain(settings.iter().flat_map(|it| ["--set", it]));
        let output = Folder::new().write("s.toml", &scenario).run(&Vec::from_iter(arguments));
        let message = text(&output.stderr);
        assert_eq!((output.status.code(), message.is_empty()), (Some(status), part.is_empty()), "{message}");
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_profile_gives_the_curve_the_latency_and_the_ratio() {
    let folder = Folder::new();
    folder.write("zip.toml", "kind = 'deflate'\ncurve = [[4096, '3Gbit/s']]\nlatency = '50us'\nratio = 0.25\n");
    let scenario =
        |terms| [ARRIA, "accelerators.x.profile = 'zip.toml'\n", &tenant("a", terms, "size = 4096")].concat();
    let report = folder.sim(&scenario(""));
    assert_near(gbps(&report, "a"), 3.0, 0.03);
    assert!(number(&report, "a.accelerators.x.latency_ns.min") > 60e3);
    assert_eq!(number(&report, "a.accelerators.x.bytes_in"), 4.0 * number(&report, "a.accelerators.x.bytes_out"));
    assert!(folder.refused(&scenario("min = '3.1Gbit/s'")).contains("3 Gbit/s to \"a\""));
}

#[test]
fn every_request_ends_and_one_seed_gives_the_same_report() {
    for sharing in ["none", "tokens", "shaped"] {
        let sizes = [
            "size = 1",
            "size = 'imix', from = 'wire'",
            "size = { median = 9000 }, to = 'wire'",
            "size = 100, rate = '3M IOPS', arrivals = 'poisson'",
        ];
        let tenants = sizes
            .iter()
            .zip(["a", "b", "c", "d"])
            .map(|(size, name)| tenant(name, "queue_pairs = 3, max = '5Gbit/s'", &format!("{size}, packets = 777")));
        let scenario =
            format!("accelerators.x = {{ kind = 'deflate', sharing = '{sharing}' }}\n{}", String::from_iter(tenants));
        let report = Folder::new().sim(&scenario);
        assert!(
            ["a", "b", "c", "d"]
                .iter()
                .all(|name| number(&report, &format!("{name}.accelerators.x.requests")) == 777.0)
        );
        assert_eq!(report, Folder::new().sim(&scenario));
    }
}

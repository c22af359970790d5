//! Generated traffic, and how sources share the link.

use std::collections::HashSet;

use crate::support::*;

const TENANT: &str = "tenants.a.kernel = 'builtin:empty'";

fn rows(source: &str) -> Vec<Row> {
    let mut rows = Folder::new().packets(&format!("{TENANT}\n[[traffic]]\n{source}")).1;
    rows.sort_by_key(|row| row.arrival_ns);
    rows
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn sizes_follow_their_distributions() {
    let cases = [
        ("{ min = 100, max = 300 }", 200.0, 100, 300),
        ("'imix'", 354.3, 64, 1500),
        ("{ median = 500, sigma = 1.0 }", 818.0, 28, 9216),
    ];
    for (size, expected, min, max) in cases {
        let sizes: Vec<_> = rows(&format!("packets = 20_000\nsize = {size}")).iter().map(|row| row.size).collect();
        assert_near(mean(&sizes.iter().map(|&size| size.into()).collect::<Vec<_>>()), expected, 0.025 * expected);
        assert_eq!((sizes.iter().min(), sizes.iter().max()), (Some(&min), Some(&max)));
    }
}

#[test]
fn a_message_above_the_mtu_becomes_several_packets() {
    let folder = Folder::new();
    let (report, rows) = folder
        .write("d", "20000 1")
        .packets(&format!("{TENANT}\n[[traffic]]\npackets = 4\nsize.file = 'd'\nrate = '1Mpps'"));
    assert_eq!(rows.iter().map(|row| row.size).collect::<Vec<_>>(), [9216, 9216, 1568, 9216]);
    assert_eq!(report["sources"][0]["mean_message_bytes"], 20_000.0);
}

#[test]
fn public_distributions_have_their_published_means() {
    let Some(files) = shared("size-distributions") else { return };
    let source = |name: &str, between| {
        format!(
            "{TENANT}\n[[traffic]]\npackets = 100\nsize = {{ file = {:?}, between = '{between}' }}",
            files.join(name)
        )
    };
    let cases = [
        ("websearch-percent.txt", [2_434_900.0, 1_711_250.0]),
        ("facebook-fraction.txt", [456.9, 342.2]),
        ("websearch-packets.txt", [1622.9 * 1460.0, 1141.0 * 1460.0]),
        ("search-rpc-mean-first.txt", [440.8, 423.4]),
    ];
    for (name, means) in cases {
        for (between, mean) in ["steps", "interpolated"].into_iter().zip(means) {
            assert_near(
                Folder::new().sim(&source(name, between))["sources"][0]["mean_message_bytes"].as_f64().unwrap(),
                mean,
                0.0002 * mean,
            );
        }
    }
    assert!(Folder::new().refused(&source("incomplete.txt", "steps")).contains("stops at 0.47"));
}

#[test]
fn arrivals_are_even_poisson_or_on_and_off() {
    let times = |more| rows(&format!("rate = '1Mpps'\n{more}")).iter().map(|row| row.arrival_ns).collect::<Vec<_>>();
    assert_eq!(times("start = '1us'\nstop = '4us'"), [1000, 2000, 3000]);
    assert_eq!(times("packets = 5\narrivals = { on = '2us', off = '10us' }"), [0, 1000, 12_000, 13_000, 24_000]);
    let gaps: Vec<_> =
        times("packets = 20_000\narrivals = 'poisson'").windows(2).map(|pair| (pair[1] - pair[0]) as f64).collect();
    assert_near(mean(&gaps), 1000.0, 25.0);
    assert_near(gaps.iter().filter(|&&gap| gap > 1000.0).count() as f64 / 20_000.0, (-1f64).exp(), 0.015);
}

#[test]
fn flows_differ_and_stay_within_the_rule() {
    let tenant =
        "tenants.a = { kernel = 'builtin:echo', match = { src = '10.7.0.0/16', src_port = '5-8', dst_port = 53 } }";
    let (_, frames) = Folder::new().egress(&format!("{tenant}\n[[traffic]]\npackets = 200\nflows = 50"));
    let packets: Vec<_> = frames.iter().map(|frame| valid_udp(&frame.1)).collect();
    assert!(
        packets
            .iter()
            .all(|(from, to, _)| from.1 == 53 && (5..=8).contains(&to.1) && to.0.to_string().starts_with("10.7."))
    );
    assert_eq!(packets.iter().map(|packet| packet.1).collect::<HashSet<_>>().len(), 50);
    assert_eq!(packets.iter().map(|packet| &packet.2).collect::<HashSet<_>>().len(), 200);
}

#[test]
fn payloads_are_as_chosen() {
    let payload = |chosen: &str| {
        let folder = Folder::new();
        let scenario =
            format!("tenants.a.kernel = 'builtin:echo'\n[[traffic]]\npackets = 1\nsize = 36\npayload = {chosen}");
        valid_udp(&folder.write("p", "hi").egress(&scenario).1[0].1).2
    };
    for chosen in ["{ text = 'hi' }", "{ hex = '68 69' }", "{ words = [0x6968] }", "{ file = 'p' }"] {
        assert_eq!(payload(chosen), b"hi\0\0\0\0\0\0");
    }
    assert_eq!(payload("'zeros'"), [0; 8]);
    assert!(matches!(*payload("{ random_below = 256 }"), [a, 0, 0, 0, b, 0, 0, 0] if a != b));
}

#[test]
fn an_overloaded_link_is_shared_by_rate_even_with_a_latecomer() {
    let tenants = ["a", "b", "c"].map(|name| format!("tenants.{name}.kernel = 'builtin:empty'\n")).concat();
    let sources = "{ tenant = 'a', size = 1000 }, { tenant = 'b', size = 500, rate = '200Gbit/s' }, { tenant = 'c', size = 250, rate = '200Gbit/s', start = '100us' }";
    let report =
        Folder::new().sim(&format!("run = {{ duration = '200us', window = '100us' }}\n{tenants}traffic = [{sources}]"));
    for (tenant, size, rates) in
        [("a", 1000.0, [266.7, 200.0]), ("b", 500.0, [133.3, 100.0]), ("c", 250.0, [0.0, 100.0])]
    {
        for (packets, rate) in series(&report, &format!("{tenant}.timeline.completed")).into_iter().zip(rates) {
            assert_near(packets * size * 8.0 / 100_000.0, rate, 0.5);
        }
    }
}

#[test]
fn the_link_adds_its_overhead_and_the_warm_up_is_left_out_of_rates() {
    let report =
        Folder::new().sim(&format!("device.frame_overhead = 36\nrun.duration = '20us'\n{TENANT}\n[[traffic]]"));
    assert_eq!(number(&report, "a.packets.offered"), 10_000.0);
    let sources = "traffic = [{ rate = '100Mpps', stop = '10us' }, { rate = '1Mpps' }]";
    let report = Folder::new().sim(&format!("run = {{ duration = '1ms', warmup = '20us' }}\n{TENANT}\n{sources}"));
    assert_eq!(number(&report, "a.packets.completed"), 2000.0);
    assert_near(number(&report, "a.mpps"), 1.0, 0.002);
}

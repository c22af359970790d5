//! Profiles, admission, and what a node shows of requests.

use std::io::Read;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use super::super::{Host, tenant};
use super::*;

const PROFILED: &str =
    "[accelerators]\nzip.profile = 'zip.toml'\naes.profile = 'aes.toml'\npack.stages = ['zip', 'aes']\n";

fn with_profiles() -> Folder {
    let folder = Folder::new();
    folder.write("zip.toml", "kind = 'deflate'\nratio = 0.5\ncurve = [[1024, '0.5Gbit/s'], [65536, '2Gbit/s']]");
    folder.write("aes.toml", "kind = 'aes-ctr'\ncurve = [[16, '4Gbit/s']]");
    folder
}

fn two(node: &str, of_a: &str, of_b: &str) -> String {
    [NODE, node, PROFILED, &client("x", of_a), &client("y", of_b)].concat()
}

#[test]
fn minimums_are_admitted_by_their_sizes_and_stages_and_a_refusal_says_what_would_fit() {
    let folder = with_profiles();
    let refusal = |scenario: &str| {
        let [message, _] = ["check", "serve"].map(|it| folder.write("s.toml", scenario).fails(&[it, "s.toml"], 2));
        message
    };
    let fits = |scenario: &str| folder.write("s.toml", scenario).ok(&["check", "s.toml"]);
    let (half, small) = ("zip.min = '1Gbit/s'", "zip = { min = '0.2Gbit/s', size = 1024 }");
    let table = fits(&two("", half, small));
    assert!(table.lines().any(|line| line.contains("200 Mbit/s") && line.trim_end().ends_with("0.40")), "{table}");
    let message = refusal(&two("", half, &small.replace("0.2", "0.3")));
    for part in [
        "the workers of node \"a\" are the bottleneck",
        "need 1.10",
        "\"y\" needs 0.60",
        "promised 224 Mbit/s",
        "to 86.3%",
    ] {
        assert!(message.contains(part), "{part}: {message}");
    }
    fits(&two("", half, &small.replace("0.2", "0.224")));
    fits(&two("workers = 2\n", half, &small.replace("0.2", "0.6")));
    // Through both stages, a gigabit takes a half and an eighth.
    fits(&two("", "pack.min = '1.5Gbit/s'", ""));
    assert!(refusal(&two("", "pack.min = '1.6Gbit/s'", "")).contains("promised 1.51 Gbit/s"));
    assert!(refusal(&two("", "aes = { min = '1M IOPS', size = 1000 }", "")).contains("promised 474k IOPS"));
    let with_cores = two("workers = 2\n", half, half) + &tenant("k", "builtin:echo", "cores = 1");
    assert!(refusal(&with_cores).contains("kernels' `cores` come first"));
}

#[test]
fn apply_refuses_minimums_that_do_not_fit_and_changes_nothing() {
    let folder = with_profiles();
    let node = folder.serve(&two("", "zip.min = '1Gbit/s'", "zip = {}"));
    let zip = node.open("y", "zip");
    folder.write("next.toml", two("", "zip.min = '2Gbit/s'", ""));
    assert!(folder.fails(&["ctl", "a.sock", "apply", "next.toml"], 2).contains("bottleneck"));
    assert_eq!(run(&mut filled(&zip, b"")).unwrap(), [3, 0]);
    folder.write("next.toml", two("", "zip.min = '1.1Gbit/s'", "zip = {}"));
    assert!(node.ctl(&["apply", "next.toml"]).contains("0 added, 0 removed, 0 with a new kernel, 1 with new settings"));
    assert!(!node.stop().1.contains("warning"));
    let output = folder.write("s.toml", two("workers = 64\n", "zip.min = '120Gbit/s'", "")).run(&["check", "s.toml"]);
    let has_few_cpus = std::thread::available_parallelism().unwrap().get() < 60;
    assert_eq!(text(&output.stderr).contains("minimums keep 60.00 workers busy"), has_few_cpus);
    let output = folder.write("s.toml", example("digest.toml")).run(&["check", "s.toml"]);
    assert!(output.status.success() && text(&output.stderr).contains("\"sha\" has no `profile`"));
}

#[test]
fn a_maximum_holds_over_all_workers_and_queue_pairs_and_requests_show_everywhere() {
    let (folder, host) = (Folder::new(), Host::new());
    let capped = client("t", "sha = { max = '8Mbit/s', queue_pairs = 16 }, copy = { max = '500 IOPS' }");
    let node = folder
        .serve(&[NODE, &format!("workers = 2\nmetrics = '{}'\n", host.address(0)), ACCELERATORS, &capped].concat());
    // A slow machine can only make these take longer. Each would take 200 ms, but that the last turns are paid for later.
    for (name, count, length) in [("sha", 2, 100_000), ("sha", 200, 1000), ("copy", 100, 1)] {
        let (accelerator, started) = (node.open("t", name), Instant::now());
        let mut requests = Vec::from_iter((0..count).map(|_| filled(&accelerator, &vec![0; length])));
        requests.iter_mut().for_each(|request| request.submit().unwrap());
        requests.iter_mut().for_each(|request| _ = request.wait().unwrap());
        assert!(started.elapsed() > Duration::from_millis(140), "{name}: {:?}", started.elapsed());
    }
    let (mut stream, mut metrics) = (TcpStream::connect(host.address(0)).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").and_then(|()| stream.read_to_string(&mut metrics)).unwrap();
    assert!(
        metrics.contains("fairlane_accelerator_in_bytes_total{accelerator=\"sha\",tenant=\"t\"} 400000"),
        "{metrics}"
    );
    for table in [node.ctl(&["status"]), folder.ok(&["ctl", "t.sock", "status"])] {
        assert!(table.lines().any(|line| line.trim().starts_with("sha") && line.contains(" 202 ")), "{table}");
    }
}

#[test]
fn packets_are_served_while_a_client_keeps_the_worker_busy() {
    let (folder, host) = (Folder::new(), Host::new());
    let node = folder
        .serve(&[&host.node(1, ""), ACCELERATORS, &tenant("k", "builtin:echo", ""), &client("t", "sha = {}")].concat());
    let (mut hog, echo) = (node.open_raw("t", "sha"), host.client(0));
    let input = fairlane_shm::queues::Span { offset: 0, bytes: 3 << 20 };
    let request = fairlane_shm::queues::Descriptor { input, output: input, ..Default::default() };
    while hog.submit(&request, 0).is_some() {}
    (0..20).for_each(|number| assert_eq!(echo.ask(&[number]), [number]));
    let status = node.wait_for(|status| number(status, "t.accelerators.sha.requests") > 0.0);
    assert!(number(&status, "t.accelerators.sha.requests") < 128.0);
}

#[test]
fn slow_calibrate_writes_profiles_that_sim_and_check_read() {
    let folder = Folder::new();
    folder.write("zeros", [0; 40_000]).write("short", "abc");
    for (kind, arguments) in
        [("deflate", &["--sample", "zeros"][..]), ("inflate", &[]), ("aes-gcm", &[]), ("regex", &[])]
    {
        folder.ok(&[&["calibrate", kind, "-o", "p.toml"], arguments].concat());
        let scenario =
            "accelerators.it.profile = 'p.toml'\n[[traffic]]\naccelerator = 'it'\nsize = 4096\npackets = 9\n";
        let report = folder.sim(&[scenario, NODE, &client("t", "it.min = '1Mbit/s'")].concat());
        let (it, output) = (&report["scenario"]["accelerators"]["it"], folder.run(&["check", "s.toml"]));
        assert!(output.status.success() && !text(&output.stderr).contains("profile"));
        assert_eq!((&it["kind"], it["curve"].as_array().unwrap().len()), (&kind.into(), 9));
        let ratios = [("deflate", 0.0..0.05), ("inflate", 1.5..6.0)];
        assert!(ratios.iter().all(|(of, range)| *of != kind || range.contains(&it["ratio"].as_f64().unwrap())), "{it}");
    }
    for arguments in [
        &["zip"][..],
        &["deflate", "--sample", "short"],
        &["deflate", "--sample", "zeros", "-o", "zeros"],
        &["deflate", "-o", "no/p"],
    ] {
        folder.fails(&[&["calibrate"], arguments].concat(), 2);
    }
}

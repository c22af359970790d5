//! Accelerators and set-up hooks on a node.

use super::*;
use crate::accelerators::{ALL, PATTERNS, REQUEST, check_results};
use crate::hooks::HOOKS;

#[test]
fn a_node_gives_the_simulators_results_and_counts_them_across_an_apply() {
    let (folder, host) = (Folder::new(), Host::new());
    folder.kernel("k.c", "", &format!("{REQUEST} {REPLY}"));
    let scenario = host.node(1, "") + &tenant("a", "k.c", PATTERNS) + ALL;
    let (node, client) = (folder.serve(&scenario), host.client(0));
    check_results(|requests| requests.iter().map(|request| client.ask(request)).collect());
    node.apply(&scenario.replace("zip.kind = 'deflate'\n", ""));
    let report = node.stop().0;
    assert_eq!(["requests", "failed"].map(|key| number(&report, &format!("a.accelerators.unzip.{key}"))), [4.0, 3.0]);
}

#[test]
fn a_kernels_requests_keep_to_its_maximum_with_the_same_results_and_outlast_an_apply() {
    let (folder, host) = (Folder::new(), Host::new());
    folder.kernel("k.c", "", &format!("{REQUEST} {REPLY}"));
    let bounded = ["zip", "unzip", "sha"].map(|name| format!("\naccelerators.{name}.max = '1Gbit/s'")).concat();
    let slow = tenant("slow", "builtin:accelerate", "params = [6, 1000]\naccelerators.sha.max = '100 IOPS'");
    let scenario = [&host.node(2, ""), &tenant("a", "k.c", &(PATTERNS.to_owned() + &bounded)), &slow, ALL].concat();
    let (node, client, started) = (folder.serve(&scenario), host.client(0), Instant::now());
    (0..50).for_each(|_| host.client(1).send(b""));
    check_results(|requests| requests.iter().map(|request| client.ask(request)).collect());
    node.apply(&scenario);
    let status = node.wait_for(|status| number(status, "slow.packets.completed") == 50.0);
    assert!(started.elapsed() > Duration::from_millis(450));
    assert_eq!(
        ["slow.accelerators.sha.requests", "a.accelerators.unzip.failed"].map(|it| number(&status, it)),
        [50.0, 3.0]
    );
}

#[test]
fn a_neighbour_is_served_in_the_middle_of_a_long_request() {
    let (folder, host) = (Folder::new(), Host::new());
    let long =
        tenant("long", "builtin:accelerate", "params = [6, 100_000_000]\nmemory.dram = '128MiB'\ncycle_limit = 1e9");
    let node = folder.serve(&[host.node(2, ""), long, tenant("short", "builtin:echo", ""), ALL.into()].concat());
    let (slow, quick) = (host.client(0), host.client(1));
    slow.send(b"");
    (0..20).for_each(|number| assert_eq!(quick.ask(&[number]), [number]));
    // Had it held the worker, it would have ended before the first of those was answered.
    let status = node.wait_for(|status| number(status, "long.packets.completed") == 1.0);
    assert!(number(&status, "short.completion_ns") < number(&status, "long.completion_ns"));
    assert_eq!(number(&status, "long.accelerators.sha.bytes_in"), 1e8);
}

#[test]
fn hooks_run_for_each_new_kernel_and_one_that_faults_is_refused() {
    let (folder, host) = (Folder::new(), Host::new());
    folder.kernel(
        "k.c",
        HOOKS,
        &format!("memcpy(packet + 28, (void *)memory, 28); *(uint64_t *)(packet + 56) = fairlane_clock_ns(); {REPLY}"),
    );
    folder.kernel("bad.c", "void fairlane_core_setup(handler_args_t *args) { __builtin_trap(); }", "");
    let node = folder.serve(&(host.node(1, "workers = 2") + &tenant("a", "k.c", "params = [7]\nmemory.dram = 8")));
    let (client, words) = (host.client(0), [7u32, 100, 0, 0, 107, 107, 0].map(u32::to_le_bytes).concat());
    let clock = || {
        let answer = client.ask(&[0; 36]);
        assert_eq!(answer[..28], words);
        Duration::from_nanos(u64::from_le_bytes(*answer.last_chunk().unwrap()))
    };
    let (started, before) = (Instant::now(), clock());
    assert!(folder.fails(&["ctl", "a.sock", "kernel", "bad.c"], 2).contains("cannot be set up"));
    node.ctl(&["kernel", "k.c"]);
    assert!((Duration::from_millis(1)..started.elapsed() * 2).contains(&(clock() - before)));
    folder.write("in", "abc");
    node.ctl(&["write", "dram", "in", "--offset", "5"]);
    assert_eq!(node.ctl(&["read", "dram", "-"]), "\0\0\0\0\0abc");
    assert_eq!(field(&node.stop().0, "a.log.text"), "up\nup\n");
}

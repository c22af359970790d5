//! Chains over real verbs. Those whose names start with `rdma_` need `scripts/rdma-guest`.

use super::*;

/// Puts the nodes `a` and `b` of a scenario on two RDMA devices. An emulated processor can be silent for long.
fn over_verbs(host: Host, scenario: &str) -> String {
    let hosts = ["FAIRLANE_RDMA", "FAIRLANE_RDMA_PEER"].map(|name| std::env::var(name).unwrap());
    let wire = |line: &str| match (1..=2).find(|&at| line.contains(&format!("tcp://{}", host.address(at)))) {
        Some(at) => format!("fabric = 'rdma://{}:7001'\nfabric_timeout = '5s'\n", hosts[usize::from(at) - 1]),
        None => format!("{line}\n"),
    };
    scenario.lines().filter(|line| !line.contains("spin =")).map(wire).collect()
}

fn has_verbs() -> bool {
    std::env::var("FAIRLANE_RDMA_PEER").inspect_err(|_| eprintln!("skipped: it needs scripts/rdma-guest")).is_ok()
}

fn counts(status: &Value, key: &str) -> [u64; 2] {
    [0, 1].map(|node| status["engines"][node]["rdma"][key].as_u64().unwrap())
}

/// The devices' own counts of receivers that were not ready.
fn not_ready() -> Vec<String> {
    let path = |device| format!("/sys/class/infiniband/{device}/ports/1/hw_counters/send_rnr_err");
    ["rxe0", "rxe1"].map(|device| std::fs::read_to_string(path(device)).unwrap()).into()
}

/// Changes the guest's network, until it is dropped.
struct Altered(String);

impl Altered {
    fn by(change: &str, undoing: &str) -> Self {
        assert!(Command::new("sh").args(["-c", change]).status().unwrap().success());
        Self(undoing.into())
    }
}

impl Drop for Altered {
    fn drop(&mut self) {
        Command::new("sh").args(["-c", &self.0]).status().ok();
    }
}

/// Its route leads to an echo on the other node.
fn echoing(name: &str, pool: &str) -> String {
    routed(
        name,
        &format!("pool = '{pool}'\nfunctions.front = {{ command = 'builtin:echo', node = 'b', timeout = '60s' }}"),
    )
}

#[test]
fn a_node_without_the_device_says_what_to_do_and_mixed_fabrics_are_refused() {
    let (folder, node) = (Folder::new(), "[nodes.a]\nfabric = 'rdma://127.0.0.1:0'\n");
    folder.write("s.toml", node).ok(&["check", "s.toml"]);
    let message = folder.fails(&["serve", "s.toml", "--duration", "1ms"], 3);
    assert!(
        message.contains("RDMA") && message.contains("rdma://127.0.0.1:0") && message.contains("\n  = "),
        "{message}"
    );
    for (scenario, words) in [
        (format!("{node}[nodes.b]\nfabric = 'tcp://127.0.0.1:0'"), "different kinds of fabric"),
        (node.replace("127.0.0.1", "0.0.0.0"), "an address of its own"),
    ] {
        assert!(folder.write("s.toml", scenario).fails(&["check", "s.toml"], 2).contains(words));
    }
}

#[test]
fn rdma_says_how_to_allow_more_locked_memory() {
    if !has_verbs() {
        return;
    }
    let (folder, host) = (Folder::new(), Host::new());
    folder.write("s.toml", over_verbs(host, &(host.nodes("") + &echoing("t", "64MiB"))));
    let serve = folder.command(&["serve", "s.toml", "--duration", "1ms"]);
    let mut limited = Command::new("prlimit");
    limited.args(["--memlock=8388608", "setpriv", "--bounding-set=-sys_resource"]).arg(serve.get_program());
    let output = limited.args(serve.get_args()).current_dir(serve.get_current_dir().unwrap()).output().unwrap();
    let message = text(&output.stderr);
    assert!(
        output.status.code() == Some(3) && message.contains("lock only 8 MiB") && message.contains("ulimit -l"),
        "{message}"
    );
}

#[test]
fn rdma_carries_the_shop_across_two_nodes() {
    if has_verbs() {
        boutique::the_home_page_makes_its_13_calls("boutique.toml", 26, over_verbs);
    }
}

#[test]
fn rdma_is_shared_by_weight_at_a_capped_rate() {
    if has_verbs() {
        let contest =
            fabric::Contest { limit: "fabric_rate = '5Mbit/s'", loads: [(3, 400), (30, 20), (8, 100)], bytes: 12e6 };
        let parts = contest.parts(over_verbs, "dwrr");
        eprintln!("parts of their shares: {parts:?}");
        assert!(parts.iter().all(|part| (part - 1.0).abs() < 0.05), "{parts:?}");
    }
}

#[test]
fn rdma_is_shared_by_weight_where_the_device_is_the_limit() {
    if has_verbs() {
        let contest = fabric::Contest { limit: "", loads: [(256, 40), (250, 40), (128, 40)], bytes: 300e6 };
        // The heaviest has under a second's work in flight. If its process is paused for longer, the others rightly take
        // its share. So two of three runs must be fair.
        let [runs @ .., fifo] = ["dwrr", "dwrr", "dwrr", "fifo"].map(|policy| contest.parts(over_verbs, policy));
        eprintln!("parts of their shares: {runs:?}, and under fifo {fifo:?}");
        let fair_runs = runs.iter().filter(|parts| parts.iter().all(|part| (part - 1.0).abs() < 0.05)).count();
        assert!(fair_runs >= 2 && fifo[1] > 2.0, "{runs:?} {fifo:?}");
    }
}

#[test]
fn rdma_calls_to_a_node_that_is_killed_or_frozen_end_and_go_on_when_it_is_back() {
    if has_verbs() {
        fabric::a_peer_is_killed_and_frozen(over_verbs);
    }
}

#[test]
fn rdma_has_a_buffer_for_every_send_though_a_receiver_has_stopped() {
    if has_verbs() {
        let (before, status) = (not_ready(), fabric::a_receiver_stops(over_verbs));
        assert_eq!((not_ready(), counts(&status, "receiver_not_ready")), (before, [0, 0]));
    }
}

#[test]
fn rdma_copies_no_payload_but_the_inline_ones_and_unpins_a_tenant_that_is_removed() {
    if !has_verbs() {
        return;
    }
    let (folder, host) = (Folder::new(), Host::new());
    let scenario = |tenants: &str| over_verbs(host, &(host.nodes("") + tenants));
    let node = folder.serve(&scenario(&echoing("t", "100MiB")));
    node.wait_for(|status| counts(status, "queue_pairs") == [3, 3]);
    for size in [5, 1000, 4097, 16 << 20] {
        assert!(host.connect().post("/t", &pattern(size)).body == pattern(size));
    }
    let status = node.wait_for_rest();
    let [direct, inline, received] = ["direct_bytes", "inline_bytes", "received_bytes"].map(|key| counts(&status, key));
    // The replies have no headers, so these are their bodies.
    assert_eq!((direct[1], inline[1]), (1000 + 4097 + (16 << 20), 5));
    assert_eq!(received, [direct[1] + inline[1], direct[0] + inline[0]]);
    assert_eq!(status["chains"]["t"]["fabric"]["sent"]["bytes"], received[0] + received[1]);
    let pinned_kib = || -> u64 {
        let status = node.proc("status");
        status.lines().find_map(|line| line.strip_prefix("VmPin:")?.trim().strip_suffix(" kB")?.parse().ok()).unwrap()
    };
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", pids(&status, "t", "front")[0])).unwrap();
    assert!(limits.lines().any(|line| line.starts_with("Max locked memory") && line.matches("8388608").count() == 2));
    assert!(pinned_kib() > 190 << 10);
    node.apply(&scenario(&echoing("u", "1MiB")));
    node.wait_for(|status| pinned_kib() < 8 << 10 && counts(status, "queue_pairs") == [3, 3]);
    assert_eq!(host.connect().post("/u", b"new").text(), (200, "new".into()));
}

#[test]
fn rdma_keeps_64_busy_tenants_within_the_cap_on_active_queue_pairs() {
    if !has_verbs() {
        return;
    }
    let (folder, host, before) = (Folder::new(), Host::new(), not_ready());
    let names: [_; 64] = std::array::from_fn(|at| format!("t{at}"));
    let tenants = String::from_iter(names.iter().map(|name| echoing(name, "4MiB")));
    let caps = ["--set", "nodes.a.rdma_active_queue_pairs=4", "--set", "nodes.b.rdma_active_queue_pairs=4"];
    let node = folder.serve_with(&over_verbs(host, &(host.nodes("") + &tenants)), &caps);
    node.wait_for(|status| {
        counts(status, "queue_pairs") == [3 * 64; 2] && names.iter().all(|name| pids(status, name, "front").len() == 1)
    });
    std::thread::scope(|scope| {
        for (at, name) in names.iter().enumerate() {
            scope.spawn(move || {
                let mut http = host.connect();
                for size in [100, 3000, 100_000].repeat(4) {
                    assert!(http.post(&format!("/{name}"), &pattern(size + at)).body == pattern(size + at));
                }
            });
        }
    });
    let status = node.wait_for_rest();
    assert_eq!(counts(&status, "most_active_queue_pairs").into_iter().max(), Some(4));
    assert_eq!(
        (not_ready(), counts(&status, "receiver_not_ready"), counts(&status, "broken_channels")),
        (before, [0; 2], [0; 2])
    );
}

#[test]
fn rdma_rides_out_losses_and_rebuilds_a_tenants_failed_queue_pairs_while_another_goes_on() {
    if !has_verbs() {
        return;
    }
    let (folder, host) = (Folder::new(), Host::new());
    let node = folder.serve(&over_verbs(host, &[host.nodes(""), echoing("t", "8MiB"), echoing("u", "8MiB")].concat()));
    let post = |size| Some(host.connect().post("/t", &pattern(size))).map(|it| (it.status, it.body == pattern(size)));
    let [bystander] = under_load(host, ["/u"], 2, || {
        let lossy = Altered::by("tc qdisc add dev wire root netem loss 3%", "tc qdisc del dev wire root");
        [10, 3000, 200_000].repeat(10).into_iter().for_each(|size| assert_eq!(post(size), Some((200, true))));
        drop(lossy);
        // Only large packets are lost now, and all of them.
        let narrow = Altered::by(
            "mtu=$(cat /sys/class/net/d1/mtu); echo $mtu >/run/mtu; ip link set d1 mtu 1500",
            "ip link set d1 mtu $(cat /run/mtu)",
        );
        assert_eq!(post(3000), Some((502, false)));
        drop(narrow);
        assert_eq!([3000, 200_000].map(post), [Some((200, true)); 2]);
    });
    assert_all_ok(&bystander);
    let status = node.wait_for_rest();
    assert_eq!((counts(&status, "broken_channels"), counts(&status, "queue_pairs")), ([1, 0], [6, 6]));
    assert_eq!(status["engines"][0]["links"][0]["connects"], 1);
}

#[test]
fn rdma_is_down_while_only_tcp_gets_through_and_follows_its_gid_to_another_place() {
    if !has_verbs() {
        return;
    }
    let (folder, host) = (Folder::new(), Host::new());
    let node = folder.serve(&over_verbs(host, &(host.nodes("") + &echoing("t", "1MiB"))));
    let link = |status: &Value| status["engines"][0]["links"][0].clone();
    let cut = Altered::by("tc qdisc add dev wire root netem loss 100%", "tc qdisc del dev wire root");
    node.wait_for(|status| link(status)["up"] == false);
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!((host.get("/t").0, link(&node.status())["connects"].as_u64()), (503, Some(1)));

    // Another address takes the place that its GID had.
    let shuffle = "ip address del 10.0.0.2/24 dev d1 && sleep 7 && ip address add 10.0.1.2/24 dev d1 && sleep 1 && \
        ip address add 10.0.0.2/24 dev d1 && ip neighbour replace 10.0.0.1 lladdr 02:00:00:00:00:01 dev d1";
    let _moved = Altered::by(shuffle, "ip address del 10.0.1.2/24 dev d1");
    drop(cut);
    node.wait_for(|_| host.connect().post("/t", b"back").text() == (200, "back".into()));
}

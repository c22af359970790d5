//! memif, with DPDK's driver at the other end.

use std::io::Write;

use super::*;

/// Has testpmd send a burst, and send on whatever comes back, until the node has had it many times over. Gives what
/// testpmd has received.
fn bounce(node: &Node, device: &str, queues: u32) -> u64 {
    let before = node.status()["ports"][0]["sent"]["packets"].as_u64().unwrap();
    let eal = ["--no-huge", "-m", "256", "--no-pci", "--no-shconf", "--no-telemetry", "--lcores=(0,1)@0"];
    let options = format!("-i --total-num-mbufs=16384 --rxq={queues} --txq={queues} --no-flush-rx");
    let mut command = Command::new("dpdk-testpmd");
    command.args(eal).arg(format!("--vdev=net_memif0,{device}")).arg("--").args(options.split(' '));
    let mut testpmd =
        Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
    node.wait_for(|status| status["ports"][0]["up"] == true);
    let mut input = testpmd.0.stdin.take().unwrap();
    input.write_all(b"start tx_first\n").unwrap();
    node.wait_for(|status| status["ports"][0]["sent"]["packets"].as_u64() > Some(before + 3000));
    input.write_all(b"stop\nquit\n").unwrap();
    let output = std::io::read_to_string(testpmd.0.stdout.take().unwrap()).unwrap();
    node.wait_for(|status| status["ports"][0]["up"] == false);
    output.rsplit_once("RX-packets:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

fn scenario(workers: u32, keys: &str) -> String {
    let node = format!("[nodes.a]\ncontrol = 'a.sock'\nworkers = {workers}\nports = [{{ kind = 'memif', {keys} }}]\n");
    node + &tenant("a", "builtin:echo", "match = { proto = 'udp', dst_port = 9 }")
}

#[test]
fn slow_testpmd_talks_to_a_server_and_comes_back_with_more_queues() {
    if has("dpdk-testpmd") {
        let folder = Folder::new();
        let node = folder.serve(&scenario(2, "socket = 'm.sock', id = 4"));
        let device = format!("role=client,id=4,socket={},socket-abstract=no", folder.path("m.sock").display());
        assert!([1, 3].into_iter().all(|queues| bounce(&node, &device, queues) > 2000));
        let report = node.stop().0;
        assert_eq!((&report["unmatched"]["packets"], &report["ports"][0]["malformed"]), (&0.into(), &0.into()));
    }
}

#[test]
fn slow_a_client_finds_testpmd_each_time_that_it_starts() {
    if has("dpdk-testpmd") {
        let (folder, name) = (Folder::new(), format!("/fairlane-test-{}", std::process::id()));
        let node = folder.serve(&scenario(1, &format!("socket = '@{name}', role = 'client'")));
        assert!((0..2).all(|_| bounce(&node, &format!("role=server,socket={name}"), 1) > 2000));
        assert_eq!(node.stop().0["unmatched"]["packets"], 0);
    }
}

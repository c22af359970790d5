//! `fairlane serve`, with real clients. Each test has a loopback address or a namespace of its own.

mod clients;
mod control;
mod functions;
mod host;
mod kvs;
mod memif;
mod relay;
mod replay;
mod requests;
mod switch;
mod udp;
mod xdp;

use std::io::{BufRead, BufReader, Read};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::*;

/// The processor is emulated where there is Soft-RoCE.
fn patience() -> Duration {
    Duration::from_secs(if std::env::var_os("FAIRLANE_RDMA").is_some() { 180 } else { 30 })
}

/// A process that does not outlive its test.
struct Process(Child);

impl Process {
    fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

struct Node<'a> {
    folder: &'a Folder,
    process: Process,
    log: JoinHandle<String>,
}

impl Folder {
    /// Serves a scenario whose control socket is `a.sock`.
    #[track_caller]
    fn serve(&self, scenario: &str) -> Node<'_> {
        self.serve_with(scenario, &[])
    }

    #[track_caller]
    fn serve_with(&self, scenario: &str, arguments: &[&str]) -> Node<'_> {
        let mut command =
            self.write("s.toml", scenario).command(&[&["serve", "s.toml", "--json", "-"], arguments].concat());
        let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
        let (mut stderr, mut log) = (BufReader::new(process.0.stderr.take().unwrap()), String::new());
        while !log.ends_with("ready\n") {
            assert!(stderr.read_line(&mut log).unwrap() > 0, "{log}");
        }
        Node {
            folder: self,
            process,
            log: std::thread::spawn(move || stderr.read_to_string(&mut log).map(|_| log).unwrap()),
        }
    }
}

impl Node<'_> {
    #[track_caller]
    fn ctl(&self, words: &[&str]) -> String {
        self.folder.ok(&[&["ctl", "a.sock"], words].concat())
    }

    #[track_caller]
    fn apply(&self, scenario: &str) -> String {
        self.folder.write("next.toml", scenario);
        self.ctl(&["apply", "next.toml"])
    }

    #[track_caller]
    fn status(&self) -> Value {
        let status = serde_json::from_str(&self.ctl(&["status", "--json"])).unwrap();
        assert_conserved(&status);
        status
    }

    #[track_caller]
    fn wait_for(&self, is_so: impl Fn(&Value) -> bool) -> Value {
        let started = Instant::now();
        loop {
            let status = self.status();
            if is_so(&status) {
                return status;
            }
            assert!(started.elapsed() < patience(), "{}", self.ctl(&["status"]));
        }
    }

    fn proc(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.process.0.id())).unwrap()
    }

    /// Its report, and its log.
    #[track_caller]
    fn stop(mut self) -> (Value, String) {
        self.process.signal("TERM");
        let report = serde_json::from_reader(BufReader::new(self.process.0.stdout.take().unwrap()));
        let (status, log) = (self.process.0.wait().unwrap(), self.log.join().unwrap());
        assert!(status.success(), "{status}: {log}");
        let report = report.unwrap();
        assert_conserved(&report);
        (report, log)
    }
}

#[track_caller]
fn assert_conserved(report: &Value) {
    let count = |packets: &Value, key: &str| packets[key].as_u64().unwrap();
    let tenants = report["tenants"].as_object().unwrap().values().map(|tenant| &tenant["packets"]);
    let mut offered = count(&report["unmatched"], "packets");
    for packets in tenants.chain([&report["departed"]]) {
        let ends = ["completed", "dropped", "faulted", "in_flight"].map(|key| count(packets, key));
        assert_eq!(count(packets, "offered"), ends.iter().sum::<u64>(), "{packets}");
        offered += count(packets, "offered");
    }
    assert_eq!(offered, count(&report["offered"], "packets"));
}

/// A loopback address that no other test has.
#[derive(Clone, Copy)]
struct Host(Ipv4Addr);

impl Host {
    fn new() -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        Self([127, high | 1, low, NEXT.fetch_add(1, Ordering::Relaxed)].into())
    }

    /// The first default port, and so many after it.
    fn address(self, number: u16) -> SocketAddr {
        (self.0, 10_000 + number).into()
    }

    /// The table of a node with so many `ports` here, and more keys.
    fn node(self, ports: u16, more: &str) -> String {
        let ports: Vec<_> =
            (0..ports).map(|at| format!("{{ name = 'p{at}', listen = '{}' }}", self.address(at))).collect();
        format!("[nodes.a]\ncontrol = 'a.sock'\nports = [{}]\n{more}\n", ports.join(", "))
    }

    fn client(self, number: u16) -> Client {
        Client::to(self.address(number))
    }
}

struct Client(UdpSocket);

impl Client {
    fn to(address: SocketAddr) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_read_timeout(Some(patience())).unwrap();
        socket.connect(address).unwrap();
        Self(socket)
    }

    fn send(&self, payload: &[u8]) {
        self.0.send(payload).unwrap();
    }

    #[track_caller]
    fn receive(&self) -> Vec<u8> {
        let mut bytes = vec![0; 1 << 16];
        let len = self.0.recv(&mut bytes).unwrap();
        bytes[..len].to_vec()
    }

    #[track_caller]
    fn ask(&self, payload: &[u8]) -> Vec<u8> {
        self.send(payload);
        self.receive()
    }
}

fn tenant(name: &str, kernel: &str, more: &str) -> String {
    format!("[tenants.{name}]\nkernel = '{kernel}'\n{more}\n")
}

/// C that turns the packet round and sends it.
const REPLY: &str = "uint32_t *words = (uint32_t *)packet, from = words[3]; words[3] = words[4]; words[4] = from; \
    words[5] = words[5] << 16 | words[5] >> 16; spin_send_packet(packet, size, &command);";

fn is_root() -> bool {
    let is_root = nix::unistd::geteuid().is_root();
    if !is_root {
        eprintln!("skipped: it needs root");
    }
    is_root
}

fn has(program: &str) -> bool {
    which::which(program).inspect_err(|_| eprintln!("skipped: {program} is absent")).is_ok()
}

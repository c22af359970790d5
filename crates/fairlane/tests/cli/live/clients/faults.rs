//! Clients that forge, die or ask for too much, and nodes that change or end under them.

use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use fairlane_shm::queues::{Client, Closing, DEPTH, Descriptor, Opening, Span};

use super::super::{Host, Process};
use super::*;

const MEMORY: usize = 3 << 20;
/// A request of a megabyte takes a quarter of an hour at this.
const CRAWL: &str = "sha = { max = '10kbit/s', memory = '3MiB' }";

pub(super) fn probe() -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_fairlane")).with_file_name("examples/probe")
}

fn scenario(of_bad: &str) -> String {
    [NODE, "workers = 2\n", ACCELERATORS, &client("good", "copy = {}"), &client("bad", of_bad)].concat()
}

impl Node<'_> {
    /// A client without the library's care.
    pub(super) fn open_raw(&self, tenant: &str, accelerator: &str) -> Client {
        let socket = UnixStream::connect(self.folder.path(&format!("{tenant}.sock"))).unwrap();
        Client::open(socket.as_fd(), &Opening { accelerator, buffer_bytes: MEMORY as u64 }).unwrap()
    }

    /// Until it has the memory of so many clients.
    #[track_caller]
    fn wait_for_clients(&self, count: usize) {
        self.wait_for(|_| self.proc("maps").matches("fairlane-queues").count() == count);
    }
}

#[track_caller]
fn assert_copies(copy: &Accelerator) {
    assert!(run(&mut filled(copy, &mixed(0, 30_000))).unwrap() == mixed(0, 30_000));
}

#[test]
fn a_forged_descriptor_or_index_ends_that_client_alone_and_frees_its_memory() {
    let folder = Folder::new();
    let node = folder.serve(&scenario("pack.memory = '3MiB', copy = {}"));
    let (good, sibling, end) = (node.open("good", "copy"), node.open("bad", "copy"), MEMORY as u32);
    let spans =
        [(end, 1), (0, end + 1), (u32::MAX, 2), (end - 1, u32::MAX)].map(|(offset, bytes)| Span { offset, bytes });
    let (plain, output) = (Descriptor::default(), Span { offset: 0, bytes: 64 });
    let forged = spans.into_iter().flat_map(|span| {
        [
            Descriptor { input: span, ..plain },
            Descriptor { associated: span, ..plain },
            Descriptor { output: span, ..plain },
        ]
    });
    let forged: Vec<_> = forged.chain([Descriptor { output, spare_offset: end - 63, ..plain }]).collect();
    let mut count = 0;
    let mut check = |forge: &dyn Fn(&mut Client)| {
        // It takes all of the tenant's `memory` there, so the last one's has come back.
        let mut client = node.open_raw("bad", "pack");
        forge(&mut client);
        count += 1;
        node.wait_for(|status| field(status, "bad.events")[0]["count"] == count);
        assert_eq!(client.closing(), Some(Closing::Forged));
        [&good, &sibling].into_iter().for_each(assert_copies);
    };
    forged.iter().for_each(|descriptor| check(&|client| _ = client.submit(descriptor, 0)));
    for (pair, tail) in [(0, DEPTH + 1), (1, u32::MAX), (0, 1 << 31)] {
        check(&|client| {
            client.pages().u32_at(client.layout().tail(pair)).store(tail, Ordering::Release);
            client.ring(pair);
        });
    }
    node.wait_for_clients(2);
    let (report, log) = node.stop();
    assert_eq!(field(&report, "bad.events.0.kind"), "forged_descriptor");
    assert!(log.contains("beyond its client's buffers") && log.contains("index is out of range"), "{log}");
    assert_eq!(
        (number(&report, "bad.accelerators.pack.requests"), field(&report, "good.events")),
        (0.0, &serde_json::json!([]))
    );
}

#[test]
fn garbage_over_a_clients_rings_harms_no_other() {
    let folder = Folder::new();
    let node = folder.serve(&scenario("zip = {}, unzip = {}, gcm = {}, three.queue_pairs = 4"));
    let (good, mut random) = (node.open("good", "copy"), Xoshiro256PlusPlus::seed_from_u64(1));
    for name in ["zip", "unzip", "gcm", "three"].repeat(5) {
        let client = node.open_raw("bad", name);
        let layout = client.layout();
        // Small words make descriptors that pass for real, whose buffers overlap.
        let words = (0..layout.buffers() / 4 + 4096).map(|at| match at % 32 {
            7 => 32 | 12 << 8 | random.random_range(0..2) << 16,
            _ => random.random_range(0..9000u32),
        });
        let mut garbage = Vec::from_iter(words.flat_map(u32::to_le_bytes));
        (0..layout.pairs).for_each(|pair| garbage[layout.tail(pair)..][..4].copy_from_slice(&DEPTH.to_le_bytes()));
        client.pages().write(0, &garbage).unwrap();
        (0..layout.pairs).for_each(|pair| client.ring(pair));
        assert_copies(&good);
        node.status();
    }
    node.wait_for_clients(1);
    assert!(number(&node.stop().0, "bad.accelerators.three.requests") > 0.0);
}

#[test]
fn a_process_or_function_that_dies_in_the_middle_of_a_request_leaves_nothing_behind() {
    let (true, folder, host) = (has("curl"), Folder::new(), Host::new()) else { return };
    let function = format!("routes = {{ path = '/', function = 'f' }}\nfunctions.f.command = {:?}\n", probe());
    let node = folder
        .serve(&(scenario(CRAWL).replace("workers", &format!("ingress = '{}'\nworkers", host.address(0))) + &function));
    let (good, mut command) = (node.open("good", "copy"), Command::new(probe()));
    command.arg(folder.path("bad.sock")).arg("sha").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut outside = Process(command.spawn().unwrap());
    assert_eq!(BufReader::new(outside.0.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "under way");
    assert_eq!(kind(node.try_open("bad", "sha", 4096)), ErrorKind::Busy);
    assert_copies(&good);
    drop(outside);
    node.wait_for_clients(1);

    let get = |path: &str| text(&tool(&format!("curl -s --noproxy * {}/do/{path}", host.address(0)), b""));
    assert_eq!(get("leave/sha"), "");
    assert_eq!(kind(node.try_open("bad", "sha", 4096)), ErrorKind::Busy);
    get("exit/1");
    node.wait_for_clients(1);
    node.try_open("bad", "sha", MEMORY).unwrap();
    assert_copies(&good);
    assert_eq!(number(&node.stop().0, "bad.accelerators.sha.requests"), 0.0);
}

#[test]
fn a_client_gets_only_what_its_tenant_lists_and_has_room_for() {
    let folder = Folder::new();
    let both = ACCELERATORS.to_owned() + "both.stages = ['ctr', 'gcm']\n";
    let node = folder.serve(&scenario(&format!("{CRAWL}, both = {{}}, zip = {{}}")).replace(ACCELERATORS, &both));
    let refusal = |tenant, name: &str, memory| kind(node.try_open(tenant, name, memory));
    assert_eq!(
        [refusal("good", "sha", 0), refusal("good", "a\nb", 0), refusal("good", &"n".repeat(2000), 0)],
        [ErrorKind::Unknown; 3]
    );
    assert_eq!(
        [refusal("a", "copy", 0), refusal("bad", "both", 0), refusal("bad", "sha", usize::MAX)],
        [ErrorKind::Refused; 3]
    );
    assert_eq!(refusal("nobody", "copy", 0), ErrorKind::Unavailable);
    for line in [&b"FLQP 2 0 copy\n"[..], b"FLQP 1 -1 copy\n", b"FLQP \xff\n"] {
        let (mut socket, mut answer) = (UnixStream::connect(folder.path("good.sock")).unwrap(), String::new());
        socket.write_all(line).and_then(|()| socket.read_to_string(&mut answer)).unwrap();
        assert!(answer.starts_with("2this node opens queues of version 1"), "{answer}");
    }
    let many = Vec::from_iter((0..256).map(|_| node.try_open("good", "copy", 0).unwrap()));
    assert_eq!(refusal("good", "copy", 0), ErrorKind::Busy);
    drop(many);
    assert!(!folder.fails(&["ctl", "bad.sock", "read", "l2", "-"], 2).contains("good"));

    let zip = node.try_open("bad", "zip", 1 << 20).unwrap();
    assert_eq!(
        [kind(zip.request(1 << 20, 1)), kind(zip.request(17 << 20, 0)), kind(zip.request(1, usize::MAX))],
        [ErrorKind::TooLarge; 3]
    );
    let mut first = filled(&zip, &mixed(0, 400_000));
    assert_eq!(kind(zip.request(400_000, 0)), ErrorKind::Busy);
    first.submit().unwrap();
    assert_eq!([kind(first.submit()), kind(first.input(1))], [ErrorKind::Failed; 2]);
    drop(first);
    node.wait_for(|_| zip.request(1 << 20, 0).is_ok());

    let sha = node.try_open("bad", "sha", MEMORY).unwrap();
    let submit = |length| Some(filled_for(&sha, &vec![0; length], 64)).and_then(|mut it| it.submit().ok().map(|()| it));
    let held: Vec<_> = [1 << 20; 2].into_iter().chain([1; 999]).map_while(submit).collect();
    assert_eq!(held.len(), 2 * DEPTH as usize);
}

#[test]
fn a_client_outlasts_an_apply_that_keeps_its_accelerator_and_is_told_of_one_that_does_not() {
    let folder = Folder::new();
    let node = folder.serve(&scenario(&format!("{CRAWL}, copy = {{}}")));
    let (good, sha, copy) =
        (node.open("good", "copy"), node.try_open("bad", "sha", MEMORY).unwrap(), node.open("bad", "copy"));
    let mut slow = filled(&sha, &mixed(0, 1 << 20));
    slow.submit().unwrap();
    assert_copies(&copy);
    // The tenants change places, and the cap is lifted in the middle of the request.
    node.apply(
        &[
            NODE,
            "workers = 2\n",
            ACCELERATORS,
            &client("new", "zip = {}"),
            &client("bad", "sha = {}"),
            &client("good", "copy = {}"),
        ]
        .concat(),
    );
    assert!(!has_tools() || slow.wait().unwrap() == openssl_sha(&mixed(0, 1 << 20)));
    assert_eq!(kind(run(&mut filled(&copy, b""))), ErrorKind::Unavailable);
    assert_copies(&good);
    assert_eq!(run(&mut filled(&node.open("new", "zip"), b"")).unwrap(), [3, 0]);
    node.apply(&scenario("sha = {}").replace("sha.kind = 'sha3-512'", "sha.kind = 'regex'"));
    assert_eq!(kind(run(&mut filled(&sha, b""))), ErrorKind::Unavailable);
    node.wait_for_clients(1);
    assert_eq!(number(&node.stop().0, "good.accelerators.copy.requests"), 1.0);
}

#[test]
fn a_node_that_stops_finishes_what_it_has_and_one_that_is_killed_is_noticed() {
    let folder = Folder::new();
    let node = folder.serve(&scenario("sha.max = '80Mbit/s'"));
    let mut request = filled(&node.open("bad", "sha"), &[0; 1 << 20]);
    request.submit().unwrap();
    assert_eq!(number(&node.stop().0, "bad.accelerators.sha.requests"), 1.0);
    assert_eq!(request.wait().unwrap().len(), 64);
    assert_eq!(kind(request.submit()), ErrorKind::Unavailable);

    let node = folder.serve(&scenario(CRAWL));
    let mut request = filled(&node.try_open("bad", "sha", MEMORY).unwrap(), &[0; 1 << 20]);
    request.submit().unwrap();
    drop(node);
    assert_eq!(kind(request.wait()), ErrorKind::Died);
}

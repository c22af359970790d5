//! Whole workers on virtual clocks, where a kernel's cycle takes a nanosecond. Whichever is furthest behind steps next.

use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};

use fairlane_kernel::{Compiler, Kernel};
use fairlane_scenario::{KernelSource, Purpose, Scenario};
use fairlane_shm::queues::{self, Descriptor, Layout, Opening, Session};
use fairlane_traffic::{Class, datagram};

use super::*;
use crate::Admission;
use crate::generation::{Generation, PortFacts};
use crate::port::{Link, Port};
use crate::requests::Client;

const MS: u64 = 1_000_000;
const RING_FRAMES: usize = 1024;
/// What it takes to receive a frame or to send one, and to read the clock.
const FRAME_NS: u64 = 25;
const READ_NS: u64 = 10;

#[derive(Clone, Default)]
struct Virtual(Arc<AtomicU64>);

impl Clock for Virtual {
    fn now(&mut self) -> u64 {
        self.0.fetch_add(READ_NS, Relaxed)
    }

    fn spend(&mut self, cycles: u64) {
        self.0.fetch_add(cycles, Relaxed);
    }
}

/// One tenant's packets to one worker. Each carries the time at which it came.
#[derive(Clone, Copy)]
struct Flow {
    tenant: usize,
    worker: usize,
    gap_ns: u64,
    bytes: usize,
}

fn flows(tenant: usize, workers: &[usize], gap_ns: u64) -> Vec<Flow> {
    workers.iter().map(|&worker| Flow { tenant, worker, gap_ns, bytes: 64 }).collect()
}

/// What has come of one tenant's packets.
#[derive(Clone, Default)]
struct Seen {
    missed: u64,
    dropped: u64,
    core_ns: u64,
    sent_bytes: u64,
    longest_ns: u64,
}

struct Wire {
    clock: Virtual,
    flows: Vec<(Flow, u64)>,
    ring: VecDeque<(Flow, u64)>,
    /// The time in each tenant's last reply.
    latest: HashMap<usize, u64>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Port for Wire {
    fn receive(&mut self, batch: &mut Batch) {
        let now = self.clock.now();
        while let Some((flow, due)) = self.flows.iter_mut().min_by_key(|flow| flow.1).filter(|flow| flow.1 <= now) {
            if self.ring.len() < RING_FRAMES {
                self.ring.push_back((*flow, *due));
            } else {
                self.seen.lock().unwrap()[flow.tenant].missed += 1;
            }
            *due += flow.gap_ns;
        }
        for (flow, time) in self.ring.drain(..batch.room().min(self.ring.len())) {
            let frame = &mut batch.space()[..flow.bytes];
            frame[42..50].copy_from_slice(&time.to_le_bytes());
            datagram::wrap(frame, ([10, 0, 0, 1], 5).into(), ([10, 0, 0, 2], 10_000 + flow.tenant as u16).into());
            batch.push(flow.bytes, flow.bytes as u32, Class::default());
            self.clock.spend(FRAME_NS + flow.bytes as u64 / 2048 * 100);
        }
    }

    fn transmit(&mut self, batch: &mut Batch) -> usize {
        for frame in batch.frames.iter().map(|frame| batch.bytes(frame)) {
            let reply = datagram::unwrap(frame).unwrap();
            let (tenant, time) =
                (usize::from(reply.source.port() - 10_000), u64::from_le_bytes(*reply.payload.first_chunk().unwrap()));
            assert!(self.latest.insert(tenant, time) < Some(time), "a flow keeps its order");
            self.clock.spend(FRAME_NS);
            let seen = &mut self.seen.lock().unwrap()[tenant];
            seen.sent_bytes += frame.len() as u64;
            seen.longest_ns = seen.longest_ns.max(self.clock.0.load(Relaxed) - time);
        }
        batch.frames.len()
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

/// For each tenant that has a lane, a client that keeps it full.
fn clients(Admission { scenario, promises, .. }: &Admission, workers: &[Sender<Command>]) -> Vec<queues::Client> {
    let client = |promise| {
        let layout = Layout { workers: workers.len(), pairs: 4 * workers.len(), stages: 1, buffer_bytes: 0 };
        let ((session, _, files), (own, theirs)) = (Session::create(layout).unwrap(), UnixStream::pair().unwrap());
        for (number, worker) in workers.iter().enumerate() {
            worker.send(Command::Attach(Box::new(Client::of_process(scenario, promise, &session, number)))).unwrap();
        }
        Opening::answer(&own, Ok(files)).unwrap();
        queues::Client::open(theirs.as_fd(), &Opening { accelerator: "", buffer_bytes: 0 }).unwrap()
    };
    promises.all().iter().map(client).collect()
}

/// Gives what each tenant has seen in the `measured_ms` after the first 20.
fn run(tenants: &str, (workers, rate): (u32, Option<f64>), flows: &[Vec<Flow>], measured_ms: u64) -> Vec<Seen> {
    let text = format!("{tenants}\n[nodes.a]\nworkers = {workers}\nmemory = '1TB'");
    let scenario = Scenario::parse(&text, "s".as_ref(), &[], Purpose::Serve).unwrap();
    let kernels = scenario.tenants.iter().map(|tenant| {
        let KernelSource::Builtin(name, _) = &tenant.kernel else { panic!() };
        let path = format!("{}/../../kernels/prebuilt/{name}.elf", env!("CARGO_MANIFEST_DIR"));
        Arc::new(Kernel::load(std::fs::read(path).unwrap()).unwrap())
    });
    let (kernels, count) = (kernels.collect(), scenario.tenants.len());
    let (admission, port) =
        (Admission::new(scenario, kernels, None).unwrap(), PortFacts { bits_per_second: rate, ..PortFacts::default() });
    let generation = Arc::new(Generation::new(&admission, (workers, vec![port]), None, 0).unwrap());
    let (seen, compiler, (notes, inbox)) =
        (Arc::new(Mutex::new(vec![Seen::default(); count])), Compiler::spawn().unwrap(), mpsc::channel());
    let bell = rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC).unwrap();
    let start = |number: u32| {
        let (clock, (commands, orders)) = (Virtual::default(), mpsc::channel());
        let flows =
            flows.concat().into_iter().filter(|flow| flow.worker == number as usize).map(|flow| (flow, 1)).collect();
        let wire = Wire {
            clock: clock.clone(),
            flows,
            ring: VecDeque::new(),
            latest: HashMap::new(),
            seen: Arc::clone(&seen),
        };
        commands.send(Command::Link(0, Link { queues: vec![Box::new(wire)], to_host: Vec::new() })).unwrap();
        let wiring = Wiring {
            number,
            commands: orders,
            notes: notes.clone(),
            poll: Poll::new(bell.as_fd()).unwrap(),
            tap: None,
        };
        (Worker::new(clock, wiring, *Equipment::new(&generation, None, &compiler)), commands)
    };
    let (mut workers, commands): (Vec<_>, Vec<_>) = (0..workers).map(start).unzip();
    let mut clients = clients(&admission, &commands);
    let mut run_until = |end_ms: u64| {
        while let Some(worker) = workers.iter_mut().min_by_key(|it| it.core.now).filter(|it| it.core.now < end_ms * MS)
        {
            for client in &mut clients {
                client.tickets().for_each(|ticket| while client.reap(ticket).is_some() {});
                while client.submit(&Descriptor::default(), 0).is_some() {}
            }
            if !worker.step() {
                worker.core.clock.spend(200);
                worker.core.tick();
            }
        }
        workers.iter_mut().for_each(Worker::sample);
        let mut seen = std::mem::replace(&mut *seen.lock().unwrap(), vec![Seen::default(); count]);
        let samples = inbox.try_iter().filter_map(|note| if let Note::Sample(it) = note { Some(it) } else { None });
        for (tenant, tally) in samples.flat_map(|sample| sample.tallies) {
            seen[tenant].core_ns += tally.core_ns;
            seen[tenant].dropped += tally.drops.buffer_full;
        }
        seen
    };
    run_until(20);
    run_until(20 + measured_ms)
}

fn spinner(name: &str, cycles: u32, more: &str) -> String {
    format!("[tenants.{name}]\nkernel = 'builtin:spin'\nparams = [{}]\n{more}\n", 2 * cycles)
}

fn echo(name: &str, more: &str) -> String {
    format!("[tenants.{name}]\nkernel = 'builtin:echo'\n{more}\n")
}

#[track_caller]
fn assert_near(found: impl Iterator<Item = f64>, expected: &[f64], tolerance: f64) {
    let found: Vec<_> = found.collect();
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance), "{found:?} is not {expected:?}");
}

/// Checks the workers that each tenant has had of four.
#[track_caller]
fn assert_workers(tenants: &[String], flows: &[Vec<Flow>], expected: &[f64]) {
    let seen = run(&tenants.concat(), (4, None), flows, 40);
    assert_near(seen.iter().map(|seen| seen.core_ns as f64 / (40 * MS) as f64), expected, 0.08);
}

const ALL: &[usize] = &[0, 1, 2, 3];

#[test]
fn weights_hold_on_four_workers_whatever_a_packet_costs() {
    let tenants = [spinner("a", 400, ""), spinner("b", 90_000, "weight = 2"), spinner("c", 3_000, "weight = 5")];
    assert_workers(&tenants, &[flows(0, ALL, 1_000), flows(1, ALL, 20_000), flows(2, ALL, 2_000)], &[0.5, 1.0, 2.5]);
}

#[test]
fn shares_are_max_min_over_the_node_wherever_the_flows_fall() {
    let tenants = ["a", "b", "c"].map(|name| spinner(name, 5_000, ""));
    let place = |workers: [&[usize]; 3]| [0, 1, 2].map(|tenant| flows(tenant, workers[tenant], 3_000));
    assert_workers(&tenants, &place([ALL, &[0, 1], &[0]]), &[2.0, 1.0, 1.0]);
    assert_workers(&tenants, &place([ALL, &[0, 1], &[1, 2]]), &[4.0 / 3.0; 3]);
    assert_workers(&tenants, &place([&[0, 1, 2], &[3], &[3]]), &[3.0, 0.5, 0.5]);
}

#[test]
fn kernels_share_with_a_client_of_accelerators_by_weight_and_still_keep_each_other_apart() {
    let client =
        "[accelerators.it]\nkind = 'dma-read'\n[tenants.client]\nsocket = 's'\nweight = 2\naccelerators.it = {}\n";
    // The second kernel wants less than half of the worker, but more than half of what the client leaves.
    let (kernels, all) =
        (spinner("a", 2_000, "") + &spinner("b", 2_000, ""), [flows(0, &[0], 10_000), flows(1, &[0], 4_500)]);
    let seen = run(&(kernels + client), (1, None), &all, 10);
    assert_near(seen.iter().map(|seen| seen.core_ns as f64 / (10 * MS) as f64), &[0.21, 0.29], 0.03);
    assert_eq!((seen[0].missed, seen[0].dropped), (0, 0));
}

#[test]
fn what_one_leaves_idle_goes_to_the_others() {
    let tenants = [spinner("a", 5_000, "weight = 9"), spinner("b", 5_000, "")];
    assert_workers(&tenants, &[flows(0, ALL, 52_000), flows(1, ALL, 3_000)], &[0.4, 3.6]);
}

#[test]
fn a_group_has_one_share_and_cores_are_a_floor() {
    let members = ["a", "b"].map(|name| spinner(name, 5_000, "group = 'g'")).concat();
    let all = [0, 1, 2].map(|tenant| flows(tenant, ALL, 3_000));
    assert_workers(&["[groups.g]\n".into(), members.clone(), spinner("c", 5_000, "")], &all, &[1.0, 1.0, 2.0]);
    assert_workers(&["[groups.g]\n".into(), members, spinner("c", 5_000, "cores = 3")], &all, &[0.5, 0.5, 3.0]);
}

#[test]
fn a_flood_of_dear_packets_leaves_half_of_the_worker() {
    let tenants = echo("a", "") + &spinner("b", 15_000, "");
    for flood_gap_ns in [5_000, 100] {
        let seen = run(&tenants, (1, None), &[flows(0, &[0], 120), flows(1, &[0], flood_gap_ns)], 20);
        assert_near(seen.iter().map(|seen| seen.core_ns as f64 / (20 * MS) as f64), &[0.5, 0.5], 0.02);
    }
}

#[test]
fn wanting_only_a_little_more_than_half_gains_nothing() {
    for (cycles, gap_ns) in [(500, 1_000), (6_000, 11_000)] {
        let tenants = spinner("a", cycles, "") + &spinner("b", 15_000, "");
        let seen = run(&tenants, (1, None), &[flows(0, &[0], gap_ns), flows(1, &[0], 5_000)], 20);
        assert_near(seen.iter().map(|seen| seen.core_ns as f64 / (20 * MS) as f64), &[0.5, 0.5], 0.02);
    }
}

#[test]
fn a_tenant_that_wants_less_loses_nothing_to_a_flood_and_hardly_waits() {
    let tenants = echo("a", "") + &spinner("b", 500_000, "");
    let seen = run(&tenants, (1, None), &[flows(0, &[0], 5_000), flows(1, &[0], FRAME_NS * 10 / 8)], 20);
    assert_eq!((seen[0].missed, seen[0].dropped), (0, 0));
    assert!(seen[0].sent_bytes > 64 * 3_990 && seen[0].longest_ns < 20_000, "{}", seen[0].longest_ns);
    assert!(seen[1].dropped > 500_000);
}

#[test]
fn a_flood_beyond_what_can_be_dropped_still_leaves_a_busy_tenant_its_promise() {
    for (weight, promised_ms) in [(2, 10), (18, 18)] {
        let tenants = spinner("a", 5_000, &format!("weight = {weight}")) + &spinner("b", 5_000, "") + &echo("idle", "");
        let seen = run(&tenants, (1, None), &[flows(0, &[0], 100), flows(1, &[0], FRAME_NS / 2)], 20);
        assert!(seen[0].missed > 0 && seen[0].core_ns > promised_ms * MS * 199 / 200, "{}", seen[0].core_ns);
    }
}

#[test]
fn a_tenant_is_not_billed_for_its_neighbours_bytes() {
    let billed = |bytes| {
        let flows = [flows(0, &[0], 20_000), vec![Flow { tenant: 1, worker: 0, gap_ns: 20_000, bytes }]];
        run(&(spinner("a", 0, "") + &spinner("b", 0, "")), (1, None), &flows, 20)[0].core_ns
    };
    assert!(billed(9000) < 2 * billed(64), "{} against {}", billed(9000), billed(64));
}

#[test]
fn fifo_protects_nobody() {
    let tenants = "policy.compute = 'fifo'\n".to_owned() + &echo("a", "") + &spinner("b", 15_000, "");
    assert!(run(&tenants, (1, None), &[flows(0, &[0], 5_000), flows(1, &[0], 5_000)], 20)[0].longest_ns > MS);
}

/// Checks the Gbit/s that each tenant sends, when each is offered 2 on every worker, in frames of its own size.
#[track_caller]
fn assert_rates(keys: [&str; 3], node: (u32, Option<f64>), expected: [f64; 3]) {
    let tenants = [0, 1, 2].map(|at| echo(["a", "b", "c"][at], keys[at])).concat();
    let flows = [(0, 300), (1, 1500), (2, 700)].map(|(tenant, bytes)| {
        (0..node.0 as usize).map(|worker| Flow { tenant, worker, gap_ns: 4 * bytes as u64, bytes }).collect()
    });
    let seen = run(&tenants, node, &flows, 40);
    assert_near(seen.iter().map(|seen| 8.0 * seen.sent_bytes as f64 / (40 * MS) as f64), &expected, 0.02);
}

#[test]
fn a_minimum_holds_for_a_tenant_whose_only_flow_falls_to_one_worker() {
    let tenants = echo("a", "egress = { min = '300Mbit/s' }") + &echo("b", "");
    let seen = run(&tenants, (4, Some(4e8)), &[flows(0, &[3], 1_000), flows(1, ALL, 1_000)], 40);
    assert_near(seen.iter().map(|seen| 8.0 * seen.sent_bytes as f64 / (40 * MS) as f64), &[0.3, 0.1], 0.005);
}

#[test]
fn egress_is_shared_by_weight_between_minimums_and_caps() {
    for node in [(1, Some(2e9)), (4, Some(2e9))] {
        assert_rates(["", "weight = 2", "weight = { egress = 5 }"], node, [0.25, 0.5, 1.25]);
        assert_rates(["egress = { min = '1.4Gbit/s' }", "", ""], node, [1.4, 0.3, 0.3]);
        assert_rates(["egress = { max = '200Mbit/s' }", "", ""], node, [0.2, 0.9, 0.9]);
    }
    assert_rates(["egress = { max = '1Gbit/s' }", "", ""], (4, None), [1.0, 8.0, 8.0]);
}

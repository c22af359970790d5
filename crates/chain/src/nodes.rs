//! The function side of a process's nodes, from their start to their end.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use fairlane_report::{self as report, Histogram, Report};
use fairlane_sandbox::{Sandbox, Share};
use fairlane_scenario::{Error, MAX_INGRESS_WORKERS, Node, Place, Result, Scenario};
use fairlane_sched::IoPolicy;
use fairlane_shm::pool::{self, Geometry, MAX_NODE_SLOTS};
use fairlane_shm::queues::Refusal;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use rustls::ServerConfig;
use socket2::{Domain, Socket, Type};

use crate::clock::ThreadClock;

use crate::fabric::{Carrier, Fabric, Joining, Membership, Secret, Source};
use crate::ingress::{self, Ingress};
use crate::mailbox::{Mailer, Poller};
use crate::supervisor::{self, Chains, Premises, Supervisor, Whereabouts};
use crate::{admission, engine, locked, out_of_resources};

const _: () = assert!((MAX_INGRESS_WORKERS as usize) < MAX_NODE_SLOTS);

/// Once the ingresses have drained, replicas have so long to end.
const STOP_PATIENCE: Duration = Duration::from_secs(1);
/// Peers have so long to send their requests elsewhere, before a node that stops refuses them.
const NOTICE: Duration = Duration::from_millis(100);
/// Linux lowers it to its own limit.
const BACKLOG: i32 = 1 << 16;

/// Says why an address cannot be listened on.
pub type CannotListen = fn(SocketAddr, &io::Error) -> Error;

/// Answers a function that asks for an accelerator, given its node's place, its tenant and its message.
pub type OpenQueues =
    Arc<dyn Fn((usize, &str), &[u8]) -> std::result::Result<[OwnedFd; 3], (Refusal, String)> + Send + Sync>;

/// What takes privilege: the nodes' sockets and credentials, and their cgroups.
pub struct Opened {
    sandbox: Arc<Sandbox>,
    /// For each node.
    doors: Vec<Doors>,
}

struct Doors {
    ingress: Option<(TcpListener, Option<Arc<ServerConfig>>)>,
    fabric: Option<TcpListener>,
    secret: Secret,
}

fn listen((address, place): &(SocketAddr, Place), cannot_listen: CannotListen) -> Result<TcpListener> {
    let attempt = || {
        let socket = Socket::new(Domain::for_address(*address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        socket.bind(&(*address).into())?;
        socket.listen(BACKLOG).map(|()| socket.into())
    };
    attempt().map_err(|cause| cannot_listen(*address, &cause).at(place, ""))
}

impl Opened {
    /// Before the process has a second thread, and before it becomes `user`.
    pub fn new(scenario: &Scenario, user: Option<(u32, u32)>, cannot_listen: CannotListen) -> Result<Self> {
        let (members, common_secret) = (admission::members(scenario), Secret::random().map_err(out_of_resources)?);
        let open = |node: &Node| {
            let secret = admission::secret(scenario, node)?.unwrap_or(common_secret);
            Carrier::provide_for(&node.fabric);
            let tls = node.ingress.as_ref().and_then(|it| it.tls.as_ref()).map(ingress::tls_config).transpose()?;
            let ingress = node.ingress.as_ref().map(|it| listen(&it.listen, cannot_listen)).transpose()?;
            let address =
                node.fabric.address.clone().unwrap_or_else(|| ((Ipv4Addr::LOCALHOST, 0).into(), node.place.clone()));
            let fabric = members.iter().any(|it| it.name == node.name).then(|| listen(&address, cannot_listen));
            Ok(Doors { ingress: ingress.map(|it| (it, tls)), fabric: fabric.transpose()?, secret })
        };
        let (doors, sandbox) = (scenario.nodes.iter().map(open).collect::<Result<Vec<_>>>()?, Sandbox::new(user));
        if !scenario.chains.is_empty() || doors.iter().any(|it| it.fabric.is_some() || it.ingress.is_some()) {
            sandbox.reserve_cgroups();
        }
        Ok(Self { sandbox: Arc::new(sandbox), doors })
    }

    /// Starts the threads, with no tenants yet. Functions that name no `cpus` get this thread's.
    pub fn start(self, scenario: &Scenario, open_queues: OpenQueues) -> Result<Nodes> {
        let running = scenario.nodes.iter().zip(self.doors).enumerate();
        let running =
            running.map(|(at, (node, it))| Running::start(node, it, &self.sandbox, (at, Arc::clone(&open_queues))));
        let running = running.collect::<Result<_>>()?;
        let (chains, shares, closes_at) = Default::default();
        Ok(Nodes { running, sandbox: self.sandbox, chains, shares, closes_at, is_stopping: false })
    }
}

struct Running {
    name: String,
    /// With its scheme.
    fabric: Option<(&'static str, SocketAddr)>,
    membership: Arc<Membership>,
    carrier: Carrier,
    engine: Mailer<engine::Order>,
    ingress: Option<Arc<Ingress>>,
    supervisor: Arc<Mutex<Supervisor>>,
    /// The engine's, and the supervisor's.
    threads: [ThreadClock; 2],
}

impl Running {
    fn start(node: &Node, doors: Doors, sandbox: &Arc<Sandbox>, queues: (usize, OpenQueues)) -> Result<Self> {
        let (Doors { ingress, fabric: listener, secret }, carrier) = (doors, Carrier::open(&node.fabric)?);
        let address = listener.as_ref().map(TcpListener::local_addr).transpose().map_err(out_of_resources)?;
        let joined = carrier.start(Joining { name: &node.name, secret, timeout: node.fabric.timeout, listener })?;
        Self::around(node, (address, carrier), joined, ingress, sandbox, queues).map_err(out_of_resources)
    }

    /// Starts the rest of it, around its fabric.
    fn around(
        node: &Node,
        (address, carrier): (Option<SocketAddr>, Carrier),
        (joined, membership): (Box<dyn Fabric>, Arc<Membership>),
        ingress: Option<(TcpListener, Option<Arc<ServerConfig>>)>,
        sandbox: &Arc<Sandbox>,
        queues: (usize, OpenQueues),
    ) -> io::Result<Self> {
        let allowed = rustix::thread::sched_getaffinity(None)?;
        let cpus: Vec<_> = (0..rustix::thread::CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
        let fabric = address.map(|address| (node.fabric.scheme(), address));
        let whereabouts = Whereabouts {
            node: node.name.clone(),
            membership: fabric.map(|_| Arc::clone(&membership)),
            has_ingress: ingress.is_some(),
        };
        let (engine, engine_thread) = engine::start(joined, &node.fabric)?;
        let workers = node
            .ingress
            .as_ref()
            .map_or(0, |it| it.workers.unwrap_or(cpus.len() as u32).min(MAX_INGRESS_WORKERS) as usize);
        let ingress = ingress.zip(node.ingress.as_ref());
        let ingress = ingress
            .map(|((listener, tls), it)| Ingress::start(&node.name, listener, tls, workers, it.client_timeout))
            .transpose()?;
        let (sandbox, poller) = (Arc::clone(sandbox), Arc::new(Poller::new()?));
        let premises = Premises {
            whereabouts,
            sandbox,
            poller,
            engine: engine.clone(),
            carrier: carrier.clone(),
            ingress: ingress.clone(),
            node_slots: 1 + workers,
            cpus,
            queues,
            started_at: pool::now(),
        };
        let (supervisor, thread) = Supervisor::start(premises)?;
        Ok(Self {
            name: node.name.clone(),
            fabric,
            membership,
            carrier,
            engine,
            ingress,
            supervisor,
            threads: [engine_thread, thread],
        })
    }
}

/// A change of tenants that can no longer fail.
pub struct Change {
    chains: Arc<Chains>,
    policy: IoPolicy,
    plans: Vec<supervisor::Plan>,
    /// The nodes on the fabric, wherever they run.
    members: Vec<(String, SocketAddr)>,
}

/// The engines, ingresses and supervisors of a process.
pub struct Nodes {
    running: Vec<Running>,
    sandbox: Arc<Sandbox>,
    chains: Arc<Chains>,
    /// A tenant has one, however many of these nodes it is on.
    shares: FxHashMap<String, Weak<Share>>,
    /// Once they drain: from when they refuse their peers.
    closes_at: Option<Instant>,
    is_stopping: bool,
}

impl Nodes {
    /// For a scenario that has been [admitted](crate::admit), with these nodes in this order.
    pub fn prepare(&self, scenario: &Scenario) -> Result<Change> {
        let remote =
            scenario.remote_nodes.iter().filter_map(|it| Some((it.name.clone(), it.fabric.address.as_ref()?.0)));
        let members: Vec<_> = self.addresses().into_iter().chain(remote).collect();
        admission::check_reach(scenario, |name| members.iter().any(|member| member.0 == name))?;
        for node in scenario.nodes.iter().filter(|node| node.fabric.secret.is_none()) {
            admission::secret(scenario, node)?;
        }
        let chains: Chains =
            scenario.chains.iter().map(|chain| (chain.name.clone(), Arc::new(chain.clone()))).collect();
        let plans =
            self.running.iter().zip(&scenario.nodes).map(|(it, node)| locked(&it.supervisor).prepare(node, &chains));
        Ok(Change {
            plans: plans.collect::<Result<_>>()?,
            chains: Arc::new(chains),
            policy: scenario.policy.io,
            members,
        })
    }

    /// Where the nodes of this process are on the fabric.
    pub fn addresses(&self) -> Vec<(String, SocketAddr)> {
        self.running.iter().filter_map(|node| Some((node.name.clone(), node.fabric?.1))).collect()
    }

    /// Given all the nodes that a cluster lists. One that it no longer does stays for as long as it answers.
    pub fn meet(&self, members: &[(String, SocketAddr)]) {
        self.list(Source::Cluster, members);
    }

    fn list(&self, source: Source, members: &[(String, SocketAddr)]) {
        let on_fabric = || self.running.iter().filter(|node| node.fabric.is_some());
        // Each knows the others' names before any dials.
        on_fabric().for_each(|node| {
            members.iter().filter(|it| it.0 != node.name).for_each(|it| _ = node.membership.peer(&it.0))
        });
        on_fabric().for_each(|node| node.membership.list(source, members));
    }

    /// Gives how many functions it adds, removes and replaces. That goes on after this has returned.
    pub fn commit(&mut self, Change { chains, policy, plans, members }: Change) -> [usize; 3] {
        self.list(Source::Scenario, &members);
        let heaviest = chains.values().map(|chain| chain.weights.compute).max().unwrap_or(1);
        let share = |chain: &Arc<fairlane_scenario::Chain>| {
            let kept = self.shares.get(&chain.name).and_then(Weak::upgrade);
            let share = kept.unwrap_or_else(|| Arc::new(self.sandbox.share(chain.weights.compute, heaviest)));
            share.set_weight(chain.weights.compute, heaviest);
            share.set_pool_bytes(Geometry::new(chain.pool.0 as usize).shared_bytes() as u64);
            (chain.name.clone(), share)
        };
        let (shares, mut changes): (FxHashMap<_, _>, _) = (chains.values().map(share).collect(), [0; 3]);
        let mut supervisors: Vec<_> = self.running.iter().map(|node| locked(&node.supervisor)).collect();
        for (supervisor, plan) in supervisors.iter_mut().zip(plans) {
            let more = supervisor.adopt(plan, &chains, policy, |name| Arc::clone(&shares[name]));
            changes.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        supervisors.iter().for_each(|supervisor| supervisor.publish());
        supervisors.iter().for_each(|supervisor| supervisor.route());
        self.shares.retain(|_, share| share.strong_count() > 0);
        self.shares.extend(shares.iter().map(|(name, share)| (name.clone(), Arc::downgrade(share))));
        self.chains = chains;
        changes
    }

    /// What the host cannot enforce of the sandbox, if there are functions.
    pub fn gaps(&self) -> Vec<String> {
        if self.chains.is_empty() { Vec::new() } else { self.sandbox.gaps() }
    }

    /// Whether the nodes of this process have met, and each function has started or has failed to.
    pub fn have_settled(&self) -> bool {
        let is_met = |link: &report::Link| link.up || !self.running.iter().any(|node| node.name == link.peer);
        self.running
            .iter()
            .all(|node| node.membership.links().iter().all(is_met) && locked(&node.supervisor).has_settled())
    }

    /// Says of each function that is failing to start how it does.
    pub fn false_starts(&self) -> Vec<String> {
        self.running.iter().flat_map(|node| locked(&node.supervisor).false_starts()).collect()
    }

    /// An error if a device has failed; or if one of the threads has ended, which none should.
    pub fn check(&self) -> Result<()> {
        self.running.iter().try_for_each(|node| node.carrier.check())?;
        let has_failed = |node: &Running| {
            node.threads.iter().any(ThreadClock::has_ended) || node.ingress.iter().any(|it| it.has_failed())
        };
        let failure = || {
            Error::new("a thread that serves functions has ended")
                .remedy("please report this, with the log")
                .of_machine()
        };
        if self.running.iter().any(has_failed) { Err(failure()) } else { Ok(()) }
    }

    /// Takes no more connections, and asks peers to call elsewhere.
    pub fn drain(&mut self) {
        self.running.iter().for_each(|node| _ = node.engine.send(engine::Order::Leave));
        let has_others = self.running.iter().any(|node| node.membership.links().len() >= self.running.len());
        self.closes_at = Some(Instant::now() + if has_others { NOTICE } else { Duration::ZERO });
        self.running.iter().flat_map(|node| &node.ingress).for_each(|ingress| ingress.drain());
    }

    /// Takes the draining on. Once the ingresses' requests are over, and then the peers', replicas are told to end.
    pub fn is_drained(&mut self) -> bool {
        let supervisors = || self.running.iter().map(|node| locked(&node.supervisor));
        if !self.is_stopping
            && self.closes_at.is_some_and(|time| time <= Instant::now())
            && self.running.iter().flat_map(|node| &node.ingress).all(|ingress| ingress.is_drained())
            && supervisors().filter(|supervisor| !supervisor.close()).count() == 0
        {
            supervisors().for_each(|mut supervisor| supervisor.stop(pool::now() + STOP_PATIENCE.as_nanos() as u64));
            self.is_stopping = true;
        }
        self.is_stopping && supervisors().all(|supervisor| supervisor.is_at_rest())
    }

    /// Kills whatever functions are left.
    pub fn dismiss(&self) {
        self.running
            .iter()
            .filter_map(|node| node.supervisor.lock().ok())
            .for_each(|mut supervisor| supervisor.dismiss());
    }

    /// Fills in the parts that are about functions.
    pub fn report(&self, report: &mut Report) {
        let empty = |name: &String| (name.clone(), (report::Chain::default(), Histogram::new(2)));
        let mut chains: IndexMap<_, _> = self.chains.keys().map(empty).collect();
        for node in &self.running {
            locked(&node.supervisor).report(&mut chains);
            report.ingresses.extend(node.ingress.iter().map(|ingress| ingress.report()));
            report.engines.extend((node.fabric.is_some() || !self.chains.is_empty()).then(|| report::Engine {
                node: node.name.clone(),
                fabric: node.fabric.map(|(scheme, address)| format!("{scheme}://{address}")),
                cpu_ns: node.threads[0].read(),
                strangers: node.membership.strangers(),
                links: node.membership.links(),
                rdma: node.carrier.report(),
            }));
        }
        let summed = |(name, (chain, latencies)): (_, (_, Histogram))| {
            (name, report::Chain { latency_ns: latencies.summary(1.0), ..chain })
        };
        report.chains = chains.into_iter().map(summed).collect();
        report.sandbox_gaps = self.gaps();
    }
}

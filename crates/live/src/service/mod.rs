//! What is done for the nodes of a process away from their workers: keeping the books, and changing the tenants.

mod apply;
mod books;
mod cluster;
mod crew;
mod ports;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fairlane_cluster::Membership;
use fairlane_kernel::{Compiler, Kernel};
use fairlane_nic::{Ledger, MemoryImage};
use fairlane_report::Report;
use fairlane_scenario::{Error, Result};

use self::books::Books;
use self::crew::{Crew, Handle};
use self::ports::Change;
use crate::admission::on_node;
use crate::clock::{Clock, WallClock};
use crate::control::Doors;
use crate::generation::{Generation, PortFacts, Resident};
use crate::port::{News, Opened};
use crate::requests::{Client, Reception};
use crate::worker::{Command, Equipment, Tapped};
use crate::{Admission, machine};

/// A sample waits this long for the other workers' of its period.
const SETTLE_NS: u64 = 3 * Ledger::NODE_PERIOD_NS;
/// Faults are logged this often at most.
const FAULTS_GAP: Duration = Duration::from_secs(1);

/// How long a start or an `apply` waits for functions to start.
const SETTLE_PATIENCE: Duration = Duration::from_secs(10);

/// Reports and swaps interrupt the workers. So the next waits for so long, and for so many times what the last took.
#[derive(Clone, Copy)]
pub(crate) struct Gap(Duration, u32);

pub(crate) const OPERATORS_GAP: Gap = Gap(Duration::from_millis(20), 4);
pub(crate) const TENANTS_GAP: Gap = Gap(Duration::from_millis(100), 50);

impl Gap {
    /// What is left of it.
    fn after(self, work: &Range<Instant>) -> Duration {
        self.0.max(self.1 * (work.end - work.start)).saturating_sub(work.end.elapsed())
    }
}

pub(crate) struct Shared {
    service: Mutex<Service>,
    /// When a tenant last had the node change.
    changed: Mutex<Option<Range<Instant>>>,
    pub(crate) reception: Arc<Reception>,
}

impl Shared {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Service> {
        self.service.lock().expect("the service has not panicked")
    }

    /// A report from after this call. Those who ask at about the same time share one.
    pub(crate) fn report(&self, gap: Gap) -> Result<Arc<Report>> {
        let asked = Instant::now();
        loop {
            let mut service = self.lock();
            let wait = match &service.latest {
                Some((report, made)) if made.start >= asked => return Ok(Arc::clone(report)),
                latest => latest.as_ref().map_or(Duration::ZERO, |(_, made)| gap.after(made)),
            };
            if wait.is_zero() {
                let begun = Instant::now();
                service.collect(|_| Command::Collect)?;
                service.latest = Some((Arc::new(service.report()), begun..Instant::now()));
            }
            drop(service);
            std::thread::sleep(wait);
        }
    }

    /// Waits a while for the functions to be as the scenario has them. Gives a warning for each that fails to start.
    pub(crate) fn settle(&self) -> Vec<String> {
        let begun = Instant::now();
        while !self.lock().functions.have_settled() {
            if begun.elapsed() > SETTLE_PATIENCE {
                return vec![format!("some functions are still starting after {SETTLE_PATIENCE:?}")];
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        self.lock().functions.false_starts()
    }

    /// Makes a tenant's `change`, a gap after any tenant's last.
    pub(crate) fn in_turn<T>(&self, change: impl FnOnce() -> T) -> T {
        let mut changed = self.changed.lock().expect("the service has not panicked");
        std::thread::sleep(changed.as_ref().map_or(Duration::ZERO, |changed| TENANTS_GAP.after(changed)));
        let (begun, outcome) = (Instant::now(), change());
        *changed = Some(begun..Instant::now());
        outcome
    }
}

pub(crate) struct Service {
    admission: Admission,
    crews: Vec<Crew>,
    functions: fairlane_chain::Nodes,
    pub(crate) membership: Option<Arc<Membership>>,
    books: Books,
    clock: WallClock,
    compiler: Compiler,
    doors: Arc<Doors>,
    reception: Arc<Reception>,
    /// What the operator last gave each tenant that has since put in a kernel of its own.
    overridden: HashMap<String, Arc<Kernel>>,
    /// The tenants whose kernels are not those that the scenario names.
    swapped: HashSet<String>,
    /// The last report, and when it was made.
    latest: Option<(Arc<Report>, Range<Instant>)>,
    collected_at: Instant,
    is_draining: bool,
}

impl Service {
    /// Starts the workers, on the ports of each node.
    pub(crate) fn start(
        admission: &Admission,
        (ports, cpus): (&mut [Opened], &[Vec<usize>]),
        (mut functions, membership): (fairlane_chain::Nodes, Option<Arc<Membership>>),
        (doors, reception): (&Arc<Doors>, &Arc<Reception>),
        tap: Option<SyncSender<Tapped>>,
    ) -> Result<Arc<Shared>> {
        let (scenario, compiler) = (&admission.scenario, Compiler::spawn().map_err(machine::cannot_start)?);
        let (mut shapes, mut all_shown) = (Vec::new(), Vec::new());
        for (node, opened) in scenario.nodes.iter().zip(ports.iter_mut()) {
            let facts: Vec<_> = node.ports.iter().map(crew::facts).collect();
            // Those that it lists have been opened, with what privilege there was.
            let shown = node.ports.iter().map(|port| crew::unopened(&node.name, &port.name, port.kind.name()));
            let open: Vec<_> = shown.clone().map(|port| fairlane_report::Port { up: true, ..port }).collect();
            let change = Change::new(node, &scenario.tenants, (&facts, &open))?;
            opened.news.extend(change.news);
            shapes.push((node.workers, change.facts));
            all_shown.push(shown.chain(change.added).collect::<Vec<_>>());
        }
        shapes.extend(admission.is_replay().then(|| (1, vec![PortFacts::default()])));
        let generations = shapes.into_iter().map(|shape| Generation::new(admission, shape, None, 0).map(Arc::new));
        let generations = generations.collect::<Result<Vec<_>>>()?;
        let (clock, mut crews) = (WallClock::start(), Vec::new());
        for (node, (generation, opened)) in generations.into_iter().zip(ports.iter()).enumerate() {
            let workers = (0..generation.workers).map(|number| {
                let cpu = cpus.get(node).map(|cpus| cpus[number as usize]);
                Handle::spawn((number, cpu), Equipment::new(&generation, None, &compiler), clock.clone(), tap.clone())
            });
            let (workers, ports) = (workers.collect::<Result<_>>()?, all_shown.get(node).cloned().unwrap_or_default());
            opened.filters.iter().for_each(|filter| filter.set(&scenario.tenants));
            crews.push(Crew { generation, workers, ports, filters: opened.filters.clone() });
        }
        let mailers = |crew: &Crew| crew.workers.iter().map(|worker| worker.mailer.clone()).collect();
        reception.open(admission, crews.iter().map(mailers).collect(), clock.clone());
        // An ingress opens with its first routes, which in a cluster are yet to come.
        if membership.is_none() {
            functions.commit(functions.prepare(scenario)?);
        }
        functions.gaps().iter().for_each(|gap| tracing::warn!("{gap}"));
        let mut service = Self {
            admission: admission.clone(),
            crews,
            functions,
            membership,
            books: Books::new(admission),
            clock,
            compiler,
            doors: Arc::clone(doors),
            reception: Arc::clone(reception),
            overridden: HashMap::new(),
            swapped: HashSet::new(),
            latest: None,
            collected_at: Instant::now(),
            is_draining: false,
        };
        service.crews.iter().for_each(|crew| service.books.add_setup_logs(&crew.generation));
        for (node, opened) in ports.iter_mut().enumerate() {
            opened.news.drain(..).for_each(|news| service.hear(node, news));
        }
        // An answer shows that every worker has its ports.
        service.collect(|_| Command::Collect)?;
        Ok(Arc::new(Shared {
            service: Mutex::new(service),
            changed: Mutex::default(),
            reception: Arc::clone(reception),
        }))
    }

    /// Gives a replay's worker its sources of requests.
    pub(crate) fn play(&self, clients: Vec<Client>) {
        clients.into_iter().for_each(|client| self.crews[0].workers[0].send(Command::Attach(Box::new(client))));
    }

    pub(crate) fn hear(&mut self, node: usize, news: News) {
        if let Some(crew) = self.crews.get_mut(node) {
            crew.hear(news);
        }
    }

    /// Takes in what the workers have counted.
    pub(crate) fn tick(&mut self) -> Result<()> {
        self.functions.check()?;
        self.reception.sweep();
        for worker in self.crews.iter_mut().flat_map(|crew| &mut crew.workers) {
            worker.listen(&mut self.books.samples, false)?;
        }
        self.books.enter(self.clock.now().saturating_sub(SETTLE_NS));
        if self.books.has_faults && self.collected_at.elapsed() >= FAULTS_GAP {
            self.collect(|_| Command::Collect)?;
        }
        Ok(())
    }

    /// Gives each worker, by its node, a command that it answers.
    fn collect(&mut self, mut command: impl FnMut(usize) -> Command) -> Result<()> {
        self.check_running()?;
        for (node, crew) in self.crews.iter().enumerate() {
            crew.workers.iter().for_each(|worker| worker.send(command(node)));
        }
        let mut answers = Vec::new();
        for crew in &mut self.crews {
            for worker in &mut crew.workers {
                let answer = worker.listen(&mut self.books.samples, true)?.ok_or_else(crew::worker_gone)?;
                crew.ports.iter_mut().zip(&answer.ports).for_each(|(port, counts)| port.counts.absorb(counts));
                answers.push(answer);
            }
        }
        self.books.add(&self.admission, answers);
        self.collected_at = Instant::now();
        Ok(())
    }

    fn check_running(&self) -> Result<()> {
        if self.crews.is_empty() { Err(stopping()) } else { Ok(()) }
    }

    fn report(&mut self) -> Report {
        let workers = self.crews.iter().map(|crew| crew.generation.workers).sum();
        let ports = self.crews.iter().flat_map(|crew| &crew.ports).cloned().collect();
        let mut report = self.books.report(&self.admission, workers, self.clock.now());
        report.tenants.iter_mut().for_each(|(name, tenant)| tenant.swapped = self.swapped.contains(name));
        self.functions.report(&mut report);
        self.reception.report(&mut report);
        Report { ports, cluster: self.membership.as_ref().map(|it| it.report()), ..report }
    }

    /// The only tenant, or the one of that `name`.
    pub(crate) fn tenant(&self, name: Option<&str>) -> Result<usize> {
        match name {
            Some(name) => self.admission.tenant(name),
            None if self.admission.plan.tenants.len() == 1 => Ok(0),
            None => Err(Error::new("the node has several tenants").remedy("name one with `--tenant`")),
        }
    }

    /// What a tenant has on a node, and the sizes of that.
    pub(crate) fn resident(&self, node: usize, tenant: usize) -> Result<(Resident, fairlane_kernel::Sizes)> {
        self.check_running()?;
        Ok((self.crews[node].generation.residents[tenant].clone(), self.admission.plan.tenants[tenant].sizes))
    }

    pub(crate) fn drain(&mut self) {
        self.is_draining = true;
        self.membership.iter().for_each(|membership| membership.leave());
        self.functions.drain();
        self.reception.drain();
        self.crews.iter().flat_map(|crew| &crew.workers).for_each(|worker| worker.send(Command::Drain));
    }

    pub(crate) fn is_drained(&mut self) -> Result<bool> {
        self.tick()?;
        Ok(self.functions.is_drained()
            && self.crews.iter().flat_map(|crew| &crew.workers).all(|worker| worker.is_drained))
    }

    /// Ends the workers.
    pub(crate) fn finish(&mut self) -> Result<(Report, Vec<MemoryImage>)> {
        self.collect(|_| Command::Exit)?;
        let (scenario, mut images) = (&self.admission.scenario, Vec::new());
        for (node, crew) in self.crews.iter().enumerate() {
            let tenants = scenario.tenants.iter().zip(&self.admission.plan.tenants).zip(&crew.generation.residents);
            for mut image in tenants.flat_map(|((tenant, admitted), it)| MemoryImage::all(tenant, admitted, &it.memory))
            {
                if let Some(node) = scenario.nodes.get(node) {
                    image.file.path = on_node(&image.file.path, scenario, node);
                }
                images.push(image);
            }
        }
        let report = self.report();
        self.dismiss();
        Ok((report, images))
    }

    /// Lets go of the workers, and tells the tenants' processes that they are gone.
    pub(crate) fn dismiss(&mut self) {
        self.is_draining = true;
        self.functions.dismiss();
        self.reception.close();
        for crew in self.crews.drain(..) {
            crew.workers.iter().for_each(|worker| worker.send(Command::Exit));
            crew.generation.residents.iter().for_each(|resident| resident.host.close());
        }
    }
}

fn stopping() -> Error {
    Error::new("the node is stopping").remedy("start it again").of_machine()
}

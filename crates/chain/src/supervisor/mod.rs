//! The supervisor: one thread for each node, which keeps its tenants' pools and replicas as the scenario wants them. It
//! is on no message's way.

mod function;
mod journal;
mod listing;
mod replica;
mod scaling;
mod tenant;

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use fairlane_report::{self as report, Histogram};
use fairlane_sandbox::{Sandbox, Share};
use fairlane_scenario::units::Bytes;
use fairlane_scenario::{Chain, Error, Node, Result};
use fairlane_sched::IoPolicy;
use fairlane_shm::pool::{self, Geometry, Pool};
use indexmap::IndexMap;
use slab::Slab;

pub(crate) use self::listing::{Chains, Whereabouts};
use self::replica::Token;
use self::tenant::Tenant;
use crate::admission::is_on;
use crate::clock::ThreadClock;
use crate::fabric::{Carrier, Export};
use crate::ingress::Ingress;
use crate::mailbox::{Mailbox, Mailer, Poller, mailbox};
use crate::revision::Revision;
use crate::tenancy::Home;
use crate::{OpenQueues, engine, locked};

const TICK_NS: u64 = 25_000_000;
/// A tenant that has left a node stays for so long after its last work, for messages that are on their way. A pool is
/// kept as long after that, so that it is this thread which spends the time to unmap it.
const LINGER_NS: u64 = 1_000_000_000;
const MAIL: u64 = u64::MAX;

/// By the functions' names.
type Revisions = IndexMap<String, Arc<Revision>>;

/// What a node's tenants have in common.
pub(crate) struct Premises {
    pub(crate) whereabouts: Whereabouts,
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) poller: Arc<Poller>,
    pub(crate) engine: Mailer<engine::Order>,
    pub(crate) carrier: Carrier,
    pub(crate) ingress: Option<Arc<Ingress>>,
    /// Of each pool.
    pub(crate) node_slots: usize,
    /// For functions that name none.
    pub(crate) cpus: Vec<usize>,
    /// With the node's place.
    pub(crate) queues: (usize, OpenQueues),
    pub(crate) started_at: u64,
}

/// What a scenario has on one node, with all that could fail done. A tenant has a pool here if it needs a new one.
pub(crate) struct Plan(IndexMap<String, (Revisions, Option<(Pool, Export)>)>);

pub(crate) struct Supervisor {
    premises: Premises,
    /// Has the thread look at a tenant.
    mailer: Mailer<usize>,
    chains: Arc<Chains>,
    policy: IoPolicy,
    tenants: Slab<Tenant>,
    abandoned: Vec<(u64, Arc<Home>)>,
    ticks: u32,
}

fn run(supervisor: &Mutex<Supervisor>, poller: &Poller, mail: &Mailbox<usize>) {
    let (mut tokens, mut tick_at) = (Vec::new(), None);
    loop {
        poller.wait(tick_at.map(|time: u64| time.saturating_sub(pool::now())), &mut tokens);
        let own = &mut *locked(supervisor);
        let now = pool::now();
        for Token(tenant, slot, source) in tokens.drain(..).filter(|&token| token != MAIL).map(Token::from_bits) {
            own.check_pool(tenant, now);
            own.tenants.get_mut(tenant).into_iter().for_each(|it| it.attend(slot, source, &own.premises, now));
        }
        while let Some(tenant) = mail.next() {
            own.check_pool(tenant, now);
            own.tenants.get_mut(tenant).into_iter().for_each(|tenant| tenant.tend(&own.premises, now));
        }
        if tick_at.is_none_or(|time| time <= now) {
            own.tick(now);
            tick_at = (!own.tenants.is_empty() || !own.abandoned.is_empty()).then_some(now + TICK_NS);
        }
    }
}

impl Supervisor {
    pub(crate) fn start(premises: Premises) -> io::Result<(Arc<Mutex<Self>>, ThreadClock)> {
        let ((mailer, mail), poller) = (mailbox()?, Arc::clone(&premises.poller));
        mail.watch(&poller, MAIL)?;
        let (chains, tenants, abandoned, ticks) = Default::default();
        let supervisor =
            Arc::new(Mutex::new(Self { premises, mailer, chains, policy: IoPolicy::Dwrr, tenants, abandoned, ticks }));
        let own = Arc::clone(&supervisor);
        Ok((supervisor, ThreadClock::spawn("supervisor", move || run(&own, &poller, &mail))?))
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.tenants.iter().find(|(_, tenant)| tenant.tenancy.chain.name == name).map(|(key, _)| key)
    }

    fn new_pool(&self, chain: &Chain) -> Result<(Pool, Export)> {
        let pool = Pool::create(Geometry::new(chain.pool.0 as usize), self.premises.node_slots).map_err(|cause| {
            let error = Error::new(format!("cannot make a pool for {:?}: {cause}", chain.name)).at(&chain.place, "");
            error.remedy("raise the limits on open files and on address space, or lower `pool`").of_machine()
        })?;
        let export = self.premises.carrier.export(pool.pages()).map_err(|error| error.at(&chain.pool.1, ""))?;
        Ok((pool, export))
    }

    /// Changes nothing. A tenant that has left may be gone by the time of [`adopt`](Self::adopt), so it gets a pool.
    pub(crate) fn prepare(&self, node: &Node, chains: &Chains) -> Result<Plan> {
        let mut plan = IndexMap::new();
        for chain in chains.values() {
            let present = self.find(&chain.name).map(|key| &self.tenants[key]);
            let staying = present.filter(|tenant| tenant.left_at.is_none());
            if let Some(old) = staying.map(|tenant| tenant.tenancy.chain.pool.0).filter(|&old| old != chain.pool.0) {
                return Err(Error::new(format!("{:?} cannot be resized while it runs", chain.name))
                    .at(&chain.pool.1, format!("its `pool` is {}", Bytes(old)))
                    .remedy("keep the size; or remove the tenant with one `apply`, and add it with the next"));
            } else if present.is_some_and(|tenant| !tenant.listing.has_room(chain, chains)) {
                return Err(Error::new(format!("{:?} has had too many functions", chain.name))
                    .at(&chain.place, "")
                    .remedy("remove the tenant with one `apply`, and add it a few seconds later"));
            } else if !is_on(chain, node) {
                continue;
            }
            let here = chain.functions.iter().filter(|function| function.placement.includes(&node.name));
            let revisions = here.map(|it| Ok((it.name.clone(), Arc::new(Revision::new(it, &self.premises.cpus)?))));
            let pool = staying.is_none().then(|| self.new_pool(chain)).transpose()?;
            plan.insert(chain.name.clone(), (revisions.collect::<Result<_>>()?, pool));
        }
        Ok(Plan(plan))
    }

    /// Tells the engine of the plan. Gives how many functions it adds, removes and replaces.
    pub(crate) fn adopt(
        &mut self,
        Plan(mut plan): Plan,
        chains: &Arc<Chains>,
        policy: IoPolicy,
        share: impl Fn(&str) -> Arc<Share>,
    ) -> [usize; 3] {
        let (now, mut changes) = (pool::now(), [0; 3]);
        (self.chains, self.policy) = (Arc::clone(chains), policy);
        for (name, pool) in plan.iter_mut().filter_map(|(name, (_, pool))| Some((name, pool.take()?))) {
            let home = |key| Home::new(pool, (self.mailer.clone(), key));
            match self.find(name) {
                Some(key) if self.tenants[key].tenancy.chain.pool.0 == chains[name].pool.0 => {}
                Some(key) => self.abandoned.push((now, self.tenants[key].rehouse(home(key)))),
                None => {
                    let key = self.tenants.vacant_key();
                    self.tenants.insert(Tenant::new(
                        key,
                        home(key),
                        &chains[name],
                        chains,
                        share(name),
                        &self.premises,
                    ));
                }
            }
        }
        for (_, tenant) in &mut self.tenants {
            let name = tenant.tenancy.chain.name.clone();
            match chains.get(&name) {
                Some(chain) => tenant.replan(chain, chains, &self.premises),
                None => tenant.listing.clear(),
            }
            let revisions = plan.swap_remove(&name).map(|(revisions, _)| revisions);
            tenant.left_at = if revisions.is_some() { None } else { tenant.left_at.or(Some(now)) };
            changes.iter_mut().zip(tenant.assign(revisions.unwrap_or_default())).for_each(|(sum, more)| *sum += more);
        }
        self.tell_engine();
        changes
    }

    fn tell_engine(&self) {
        let tenancies = self.tenants.iter().map(|(_, it)| Arc::clone(&it.tenancy)).collect();
        self.premises.engine.send(engine::Order::Serve(tenancies, self.policy));
    }

    /// Tells the functions. Every engine must have been told first, since messages follow at once.
    pub(crate) fn publish(&self) {
        for (key, tenant) in &self.tenants {
            tenant.publish();
            self.mailer.send(key);
        }
    }

    /// Likewise the ingress, after every node's functions.
    pub(crate) fn route(&self) {
        let all = || self.tenants.iter().map(|(_, tenant)| (&tenant.tenancy, tenant.left_at.is_none()));
        self.premises.ingress.iter().for_each(|ingress| ingress.route(&Vec::from_iter(all())));
    }

    /// Disconnects a tenant that has forged a descriptor or written over its pool, and in time starts it afresh.
    fn check_pool(&mut self, key: usize, now: u64) {
        let Some(tenant) = self.tenants.get_mut(key) else { return };
        if !tenant.is_due_a_pool(self.ticks, &self.premises, now) {
            return;
        }
        let chain = Arc::clone(&tenant.tenancy.chain);
        // If the machine has no pool to give, the next tick tries again.
        let Ok(pool) = self.new_pool(&chain) else { return };
        let (tenant, home) = (&mut self.tenants[key], Home::new(pool, (self.mailer.clone(), key)));
        self.abandoned.push((now, tenant.rehouse(home)));
        tenant.replan(&chain, &self.chains, &self.premises);
        if !self.chains.contains_key(&chain.name) {
            tenant.listing.clear();
        }
        tenant.listing.publish();
        self.tell_engine();
        self.route();
    }

    fn tick(&mut self, now: u64) {
        self.ticks = self.ticks.wrapping_add(1);
        for key in Vec::from_iter(self.tenants.iter().map(|(key, _)| key)) {
            self.check_pool(key, now);
            let tenant = &mut self.tenants[key];
            tenant.tick(&self.premises, now);
            if tenant.is_gone(now) {
                self.abandoned.push((now, self.tenants.remove(key).listing.home));
                self.tell_engine();
                self.route();
            }
        }
        self.abandoned.retain(|(time, home)| now < time + LINGER_NS || Arc::strong_count(home) > 1);
    }

    pub(crate) fn has_settled(&self) -> bool {
        self.tenants.iter().flat_map(|(_, tenant)| tenant.functions.values()).all(|function| function.has_settled())
    }

    pub(crate) fn false_starts(&self) -> Vec<String> {
        let functions = self.tenants.iter().flat_map(|(_, tenant)| tenant.functions.values());
        functions.filter_map(|it| Some(format!("{} {}", it.label, it.false_start.as_ref()?))).collect()
    }

    /// Has every replica finish what it has by `deadline`, and starts no more.
    pub(crate) fn stop(&mut self, deadline: u64) {
        for function in self.tenants.iter_mut().flat_map(|(_, tenant)| tenant.functions.values_mut()) {
            function.is_stopped = true;
            function.replicas.iter_mut().for_each(|replica| replica.drain(deadline));
        }
    }

    /// Takes no more requests from peers. Says whether those that it had are over.
    pub(crate) fn close(&self) -> bool {
        let homes = || self.tenants.iter().map(|(_, tenant)| &tenant.listing.home);
        homes().for_each(|home| home.is_closed.store(true, Relaxed));
        !homes().any(|home| home.is_calling.load(Relaxed))
    }

    /// Whether it has no replica, and no message that has yet to leave.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.tenants.iter().all(|(_, tenant)| !tenant.has_replicas() && !tenant.listing.home.is_carrying.load(Relaxed))
    }

    /// Lets go of all tenants, which kills what is left of them and removes their cgroups.
    pub(crate) fn dismiss(&mut self) {
        self.tenants.clear();
    }

    pub(crate) fn report(&mut self, chains: &mut IndexMap<String, (report::Chain, Histogram)>) {
        for (_, tenant) in &mut self.tenants {
            chains
                .get_mut(&tenant.tenancy.chain.name)
                .into_iter()
                .for_each(|it| tenant.report(&self.premises.whereabouts.node, it));
        }
    }
}

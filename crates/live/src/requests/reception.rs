//! Lets tenants' processes in as clients, and clears up after them. It takes no other lock while it holds its own.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard};

use fairlane_report::{Event, EventKind, Report, size};
use fairlane_scenario::{AcceleratorKind, suggest};
use fairlane_shm::queues::{Closing, Layout, Opening, Refusal, Session};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::Client;
use crate::Admission;
use crate::clock::{Clock, WallClock};
use crate::worker::{Command, Mailer};

/// Of one tenant at one accelerator of one node: twice as many as it can have replicas.
const MAX_CLIENTS: usize = 256;

/// A client, as the node keeps it.
struct Guest {
    node: usize,
    /// Of its tenant and its accelerator.
    names: [String; 2],
    stages: Vec<AcceleratorKind>,
    session: Arc<Session>,
    lifeline: OwnedFd,
    is_function: bool,
}

struct Open {
    admission: Admission,
    /// Each node's.
    workers: Vec<Vec<Mailer>>,
    clock: WallClock,
    guests: Vec<Guest>,
    /// By their tenants.
    events: HashMap<String, Vec<Event>>,
    is_draining: bool,
}

/// For all the nodes of a process.
#[derive(Default)]
pub(crate) struct Reception(Mutex<Option<Open>>);

type Answer = Result<[OwnedFd; 3], (Refusal, String)>;

impl Reception {
    fn lock(&self) -> MutexGuard<'_, Option<Open>> {
        self.0.lock().expect("nothing panics while it is held")
    }

    fn with(&self, work: impl FnOnce(&mut Open)) {
        self.lock().as_mut().map(work);
    }

    /// Takes clients from now on.
    pub(crate) fn open(&self, admission: &Admission, workers: Vec<Vec<Mailer>>, clock: WallClock) {
        let (guests, events, is_draining) = Default::default();
        *self.lock() = Some(Open { admission: admission.clone(), workers, clock, guests, events, is_draining });
    }

    /// Answers a `message` that is known to come from that tenant, on that node.
    pub(crate) fn admit(&self, (node, tenant): (usize, &str), message: &[u8], is_function: bool) -> Answer {
        let (opening, mut open) = (Opening::parse(message)?, self.lock());
        let open = open.as_mut().filter(|open| is_function || !open.is_draining);
        open.ok_or((Refusal::Unavailable, "the node is stopping".into()))?.admit((node, tenant), &opening, is_function)
    }

    /// Sees off the clients that have gone, or have forged something.
    pub(crate) fn sweep(&self) {
        self.with(|open| open.sweep(|_| true));
    }

    /// Goes on with other tenants. The workers have let go of the clients that no longer have a lane.
    pub(crate) fn follow(&self, admission: &Admission) {
        self.with(|open| {
            let (promises, requesters) = (&admission.promises, &admission.scenario.requesters);
            open.admission = admission.clone();
            open.events.retain(|tenant, _| requesters.iter().any(|it| it.name == *tenant));
            for guest in open.guests.extract_if(.., |guest| {
                promises.find(guest.names()).is_none_or(|lane| promises.all()[lane].stages != guest.stages)
            }) {
                guest.dismiss(&open.workers, Closing::Gone);
            }
        });
    }

    /// Outside processes are to send no more. Functions may need to, for the calls that they have yet to answer.
    pub(crate) fn drain(&self) {
        self.with(|open| {
            open.is_draining = true;
            open.guests.iter().filter(|it| !it.is_function).for_each(|guest| guest.session.close(Closing::Draining));
        });
    }

    /// Tells every client that the node has stopped.
    pub(crate) fn close(&self) {
        self.lock().take().iter().flat_map(|open| &open.guests).for_each(|guest| guest.session.close(Closing::Gone));
    }

    /// Adds what tenants have forged.
    pub(crate) fn report(&self, report: &mut Report) {
        self.with(|open| {
            open.sweep(|_| true);
            for (name, events) in &open.events {
                report.tenants.get_mut(name).into_iter().for_each(|tenant| tenant.events.extend_from_slice(events));
            }
        });
    }
}

impl Guest {
    fn names(&self) -> [&str; 2] {
        self.names.each_ref().map(String::as_str)
    }

    /// Its memory goes back to the machine once the workers and its process have let go of it.
    fn dismiss(self, workers: &[Vec<Mailer>], closing: Closing) {
        self.session.close(closing);
        workers[self.node]
            .iter()
            .for_each(|it| it.send(Command::Detach(self.names.clone(), Arc::clone(&self.session))));
    }
}

impl Open {
    fn admit(&mut self, (node, tenant): (usize, &str), opening: &Opening, is_function: bool) -> Answer {
        let (Admission { scenario, promises, .. }, names) = (self.admission.clone(), [tenant, opening.accelerator]);
        let promise = promises.find(names).map(|lane| &promises.all()[lane]);
        let Some((promise, allotment)) = promise.and_then(|it| Some((it, it.allotment(&scenario)?))) else {
            let remedy = match promises.targets_of(tenant).next() {
                Some(_) => suggest(opening.accelerator, promises.targets_of(tenant)),
                None => "add it there, with `{}` for no terms".into(),
            };
            return Err((Refusal::Unknown, format!("it is not among the tenant's `accelerators`; {remedy}")));
        };
        if promise
            .stages
            .iter()
            .filter(|kind| matches!(kind, AcceleratorKind::AesCtr | AcceleratorKind::AesGcm))
            .count()
            > 1
        {
            return Err((Refusal::Refused, "it has two ciphers among its `stages`, and a request has one key".into()));
        }
        let is_peer = |guest: &Guest| guest.node == node && guest.names() == names;
        self.sweep(is_peer);
        let held = self.guests.iter().filter(|it| is_peer(it)).map(|guest| guest.session.layout().buffer_bytes as u64);
        let (clients, held, most) = (held.clone().count(), held.sum::<u64>(), allotment.memory_bytes);
        if opening.buffer_bytes > most {
            return Err((
                Refusal::Refused,
                format!("the tenant's `memory` there is {}: ask for less, or raise it", size(most)),
            ));
        } else if held + opening.buffer_bytes > most {
            return Err((
                Refusal::Busy,
                format!("others have {} of the tenant's `memory` there, {}", size(held), size(most)),
            ));
        } else if clients >= MAX_CLIENTS {
            return Err((Refusal::Busy, format!("the tenant has it open {MAX_CLIENTS} times, which is the limit")));
        }
        let workers = self.workers[node].len();
        let pairs = (allotment.queue_pairs as usize).next_multiple_of(workers);
        let layout =
            Layout { workers, pairs, stages: promise.stages.len(), buffer_bytes: opening.buffer_bytes as usize };
        let (session, lifeline, files) = Session::create(layout)
            .map_err(|cause| (Refusal::Unavailable, format!("the node cannot make queues: {cause}")))?;
        for (number, worker) in self.workers[node].iter().enumerate() {
            worker.send(Command::Attach(Box::new(Client::of_process(&scenario, promise, &session, number))));
        }
        let (names, stages) = (names.map(String::from), promise.stages.clone());
        self.guests.push(Guest { node, names, stages, session, lifeline, is_function });
        Ok(files)
    }

    fn sweep(&mut self, is_suspect: impl Fn(&Guest) -> bool) {
        let suspects = self.guests.iter().filter(|guest| is_suspect(guest));
        let mut lifelines: Vec<_> = suspects.map(|guest| PollFd::new(&guest.lifeline, PollFlags::empty())).collect();
        if lifelines.is_empty() || rustix::event::poll(&mut lifelines, Some(&Timespec::default())).is_err() {
            return;
        }
        let mut have_hung_up = Vec::from_iter(lifelines.iter().map(|it| !it.revents().is_empty())).into_iter();
        let is_over =
            |it: &mut Guest| is_suspect(it) && (have_hung_up.next() == Some(true) || it.session.forgery().is_some());
        for guest in self.guests.extract_if(.., is_over) {
            let [tenant, target] = guest.names().map(str::escape_debug);
            if let Some(forgery) = guest.session.forgery() {
                let event = Event {
                    kind: EventKind::ForgedDescriptor,
                    count: 1,
                    message: format!("at \"{target}\", {forgery}; that client is disconnected"),
                    other_messages: Vec::new(),
                    first_ns: self.clock.now(),
                    delivered_ns: None,
                };
                let events = self.events.entry(guest.names[0].clone()).or_default();
                event.add_to(events, |kind, message| tracing::warn!("tenant \"{tenant}\": {kind}: {message}"));
            }
            guest.session.abandon();
            guest.dismiss(&self.workers, Closing::Gone);
        }
    }
}

//! One node's workers and ports, as the service has them.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError};

use fairlane_report as report;
use fairlane_scenario::{Error, Port, PortKind, Result};
use rustix::event::{EventfdFlags, eventfd};

use crate::clock::WallClock;
use crate::generation::{Generation, PortFacts};
use crate::machine;
use crate::port::xdp::Filter;
use crate::port::{Link, News};
use crate::worker::{Collected, Command, Equipment, Mailer, Note, Poll, Sample, Tap, Tapped, Wiring, Worker};

/// The service's end of a worker.
pub(super) struct Handle {
    pub(super) mailer: Mailer,
    notes: Receiver<Note>,
    pub(super) is_drained: bool,
}

pub(super) fn worker_gone() -> Error {
    Error::new("a worker has ended").remedy("start the node again").of_machine()
}

impl Handle {
    pub(super) fn spawn(
        (number, cpu): (u32, Option<usize>),
        equipment: Box<Equipment>,
        clock: WallClock,
        tap: Option<SyncSender<Tapped>>,
    ) -> Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let bell = bell.map_err(|cause| machine::cannot_start(cause.into()))?;
        let poll = Poll::new(bell.as_fd()).map_err(machine::cannot_start)?;
        let ((commands, inbox), (outbox, notes)) = (mpsc::channel(), mpsc::channel());
        let wiring = Wiring { number, commands: inbox, notes: outbox, poll, tap: tap.map(Tap::new) };
        machine::spawn(&format!("worker {number}"), move || {
            cpu.and_then(|cpu| machine::pin([cpu]).ok());
            Worker::new(clock, wiring, *equipment).run();
        })?;
        Ok(Self { mailer: Mailer(commands, Arc::new(bell)), notes, is_drained: false })
    }

    pub(super) fn send(&self, command: Command) {
        self.mailer.send(command);
    }

    /// Takes its notes so far; or if it `has_been_asked`, up to its answer.
    pub(super) fn listen(&mut self, samples: &mut Vec<Sample>, has_been_asked: bool) -> Result<Option<Collected>> {
        loop {
            match if has_been_asked { self.notes.recv().map_err(Into::into) } else { self.notes.try_recv() } {
                Ok(Note::Sample(sample)) => samples.push(sample),
                Ok(Note::Collected(collected)) => return Ok(Some(collected)),
                Ok(Note::Drained) => self.is_drained = true,
                Ok(Note::Retired(_)) => {}
                Err(TryRecvError::Empty) => return Ok(None),
                Err(TryRecvError::Disconnected) => return Err(worker_gone()),
            }
        }
    }
}

pub(super) struct Crew {
    pub(super) generation: Arc<Generation>,
    pub(super) workers: Vec<Handle>,
    /// A replay has none to show.
    pub(super) ports: Vec<report::Port>,
    pub(super) filters: Vec<Arc<Filter>>,
}

pub(super) fn facts(port: &Port) -> PortFacts {
    let is_udp = matches!(port.kind, PortKind::Udp { .. });
    PortFacts { name: port.name.clone(), is_udp, bits_per_second: port.bits_per_second, host_of: None }
}

pub(super) fn unopened(node: &str, name: &str, kind: &'static str) -> report::Port {
    let (up, state, counts) = Default::default();
    report::Port { node: node.into(), name: name.into(), kind, up, state, counts }
}

impl Crew {
    /// Deals a port's queues out to the workers.
    pub(super) fn hear(&mut self, News { port, link, is_up, state }: News) {
        if let Some(shown) = self.ports.get_mut(port) {
            let (node, name) = (shown.node.escape_debug(), shown.name.escape_debug());
            tracing::info!("node \"{node}\", port \"{name}\": {}", report::printable(&state));
            let (queues, tenants) =
                (link.as_ref().map_or(0, |link| link.queues.len()), &self.generation.admission.scenario.tenants);
            if (1..self.workers.len()).contains(&queues)
                && tenants.iter().any(|it| it.forward_to.0.contains(&shown.name))
            {
                tracing::warn!("port \"{name}\" has fewer queues than there are workers, so some cannot forward to it");
            }
            (shown.up, shown.state) = (is_up, state);
        }
        let Some(link) = link else { return };
        let (mut parts, count) = (self.workers.iter().map(|_| Link::default()).collect::<Vec<_>>(), self.workers.len());
        link.queues.into_iter().enumerate().for_each(|(at, queue)| parts[at % count].queues.push(queue));
        link.to_host.into_iter().zip(&mut parts).for_each(|(queue, part)| part.to_host.push(queue));
        self.workers.iter().zip(parts).for_each(|(worker, part)| worker.send(Command::Link(port, part)));
    }
}

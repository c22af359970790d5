//! What a worker and its node say to each other.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use fairlane_shm::queues::Session;

use super::{Collected, Equipment, Phase, Sample, Worker};
use crate::clock::Clock;
use crate::port::Link;
use crate::requests::Client;

/// How long a worker that is told to drain goes on receiving, for what was already on its way.
const SWEEP_NS: u64 = 20_000_000;

pub(crate) enum Command {
    /// A port has other queues.
    Link(usize, Link),
    Attach(Box<Client>),
    /// The client that has this session, and these names of a tenant and an accelerator.
    Detach([String; 2], Arc<Session>),
    /// Receive no more, and finish what there is.
    Drain,
    /// Answer with [`Note::Collected`]. So do the two below.
    Collect,
    Switch(Box<Equipment>),
    Exit,
}

/// Sends a worker commands, and rings its bell.
#[derive(Clone)]
pub(crate) struct Mailer(pub(crate) Sender<Command>, pub(crate) Arc<OwnedFd>);

impl Mailer {
    pub(crate) fn send(&self, command: Command) {
        self.0.send(command).ok();
        rustix::io::write(&self.1, &1u64.to_ne_bytes()).ok();
    }
}

pub(crate) enum Note {
    Sample(Sample),
    /// The notes before it are of the generation that it is of.
    Collected(Collected),
    Drained,
    /// What takes too long to drop on a worker.
    Retired(#[allow(dead_code, reason = "it is only dropped")] Box<dyn Send>),
}

impl<C: Clock> Worker<C> {
    pub(super) fn obey(&mut self, command: Command) {
        match command {
            Command::Link(port, link) => {
                let own = self.core.egress.port(port);
                own.counts.missed += own.queues.iter_mut().map(|queue| queue.missed()).sum::<u64>();
                self.poll.replace(port, &own.queues, link.queues.len(), self.core.now);
                let retired = self.core.egress.relink(port, link);
                self.tell(Note::Retired(Box::new(retired)));
            }
            Command::Attach(client) => self.attach(client),
            Command::Detach(names, session) => self.detach(names, session),
            Command::Drain => {
                self.phase = Phase::Sweeping(self.core.now + if self.is_replay { 0 } else { SWEEP_NS });
                self.lanes.drain();
            }
            Command::Collect => self.collect(),
            Command::Switch(equipment) => self.switch(*equipment),
            Command::Exit => {
                (0..self.core.egress.outlets.len()).for_each(|outlet| self.core.egress.discard(outlet));
                self.hear_from_egress();
                self.collect();
                self.phase = Phase::Over;
            }
        }
        self.hear_from_egress();
    }

    pub(super) fn tell(&self, note: Note) {
        self.notes.send(note).ok();
    }
}

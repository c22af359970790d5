//! What a worker and its node say to each other.

use super::{Collected, Equipment, Phase, Sample, Worker};
use crate::clock::Clock;
use crate::port::Link;

/// How long a worker that is told to drain goes on receiving, for what was already on its way.
const SWEEP_NS: u64 = 20_000_000;

pub(crate) enum Command {
    /// A port has other queues.
    Link(usize, Link),
    /// Receive no more, and finish what there is.
    Drain,
    /// Answer with [`Note::Collected`]. So do the two below.
    Collect,
    Switch(Box<Equipment>),
    Exit,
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
            Command::Drain => self.phase = Phase::Sweeping(self.core.now + if self.is_replay { 0 } else { SWEEP_NS }),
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

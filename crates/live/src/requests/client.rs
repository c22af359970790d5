//! Where a lane's requests come from.

use std::sync::Arc;

use fairlane_accel::Failure;
use fairlane_scenario::Scenario;
use fairlane_shm::queues::{Completion, Server, Session, Status};

use super::pipeline::Pipeline;
use super::played::Player;
use super::{Ending, Promise, Promises};

enum Source {
    /// A process's queue pairs.
    Rings(Server),
    Traffic(Box<Player>),
}

/// One worker's part of a client.
pub(crate) struct Client {
    /// Of its tenant and its accelerator, by which it finds its lane in each generation.
    names: [String; 2],
    source: Source,
    pub(super) pipeline: Pipeline,
}

/// A request that has been started.
#[derive(Clone, Copy)]
pub(crate) struct Taken {
    pub(crate) input_bytes: u32,
    /// When it was first seen.
    pub(crate) called: u64,
}

impl Client {
    pub(crate) fn of_process(scenario: &Scenario, promise: &Promise, session: &Arc<Session>, worker: usize) -> Self {
        let pipeline = Pipeline::new(promise, (session.pages().clone(), session.layout().buffers()));
        let source = Source::Rings(Server::new(session, worker));
        Self { names: promise.names(scenario).map(String::from), source, pipeline }
    }

    pub(super) fn of_traffic(scenario: &Scenario, promise: &Promise, player: Player) -> Self {
        let pipeline = Pipeline::new(promise, (player.pages().clone(), 0));
        Self { names: promise.names(scenario).map(String::from), source: Source::Traffic(Box::new(player)), pipeline }
    }

    /// Its place among `promises`, unless its accelerator has gone or does something else now.
    pub(super) fn lane(&self, promises: &Promises) -> Option<usize> {
        let lane = promises.find(self.names.each_ref().map(String::as_str))?;
        (promises.all()[lane].stages == self.pipeline.stages).then_some(lane)
    }

    /// A process's.
    pub(crate) fn session(&self) -> Option<&Arc<Session>> {
        if let Source::Rings(server) = &self.source { Some(server.session()) } else { None }
    }

    #[inline]
    pub(super) fn queues(&self) -> usize {
        if let Source::Rings(server) = &self.source { server.queues() } else { 1 }
    }

    /// Starts the next request of that queue, if it has one.
    #[inline]
    pub(super) fn take(&mut self, queue: usize, now: u64) -> Option<Taken> {
        let (request, called) = match &mut self.source {
            Source::Rings(server) => server.take(queue, now)?,
            Source::Traffic(player) => (player.take(now)?, now),
        };
        self.pipeline.start(&request);
        Some(Taken { input_bytes: request.input.bytes, called })
    }

    #[inline]
    pub(super) fn complete(&mut self, queue: usize, result: Ending) {
        let Source::Rings(server) = &mut self.source else { return };
        let status = match result {
            Ok(_) => Status::Done,
            Err(Failure::Corrupt) => Status::Corrupt,
            Err(Failure::NoRoom) => Status::NoRoom,
            Err(Failure::BadKey) => Status::BadKey,
        };
        server.complete(queue, Completion { status, output_bytes: result.unwrap_or(0) });
    }

    /// Has it ring its doorbell at its next request. Says whether it will.
    pub(super) fn arm(&self) -> bool {
        match &self.source {
            Source::Rings(server) => (server.arm(), true).1,
            Source::Traffic(player) => player.has_ended(),
        }
    }

    /// A replay makes no more requests.
    pub(super) fn drain(&mut self) {
        if let Source::Traffic(player) = &mut self.source {
            player.end();
        }
    }
}

//! How a worker goes back and forth between its kernels' packets and its [lanes](Lanes) of requests.

use std::sync::Arc;

use fairlane_shm::queues::Session;

use super::{Note, Worker};
use crate::clock::Clock;
use crate::requests::{Client, Grant, Lanes};

impl<C: Clock> Worker<C> {
    /// A [`step`](Self::step) while any lane is awake. Says whether there was anything to do.
    #[inline(never)]
    pub(super) fn share(&mut self) -> bool {
        let grant = self.lanes.grant(self.core.now);
        if let Some(Grant::Lane(lane)) = grant {
            self.serve_lane(lane);
            if self.lanes.have_kernels_waiting() {
                return true;
            }
        }
        let (started, had_packets) = (self.core.now, self.serve_packets());
        self.core.tick();
        self.lanes.ran_kernels(
            grant == Some(Grant::Kernels),
            had_packets.then(|| self.core.now - started),
            self.core.now,
        );
        had_packets || grant.is_some()
    }

    #[inline(always)]
    fn serve_lane(&mut self, lane: usize) {
        let (core, mut is_answered) = (&mut self.core, false);
        let tenant = core.generation.admission.promises.all()[lane].requester;
        let step_kernel = || self.tenants[tenant].guest.step_in_lane().inspect(|_| is_answered = true);
        self.lanes.serve(lane, (&mut core.clock, &mut core.now), core.turn.is_measured, step_kernel);
        if is_answered {
            self.activate(tenant);
            self.reconsider(tenant);
        }
    }

    /// Gives their lanes what kernels have asked for.
    #[inline(never)]
    pub(super) fn pass_on_requests(&mut self) {
        for (lane, request) in self.core.asked.drain(..) {
            let tenant = &self.tenants[self.core.generation.admission.promises.all()[lane].requester];
            self.lanes.ask(lane, request, tenant.queued_since.map_or(request.called, Into::into), self.core.now);
        }
    }

    pub(super) fn attach(&mut self, client: Box<Client>) {
        let session = client.session().cloned();
        match self.lanes.attach(client, self.core.now) {
            Ok(lane) => session.iter().for_each(|session| self.poll.watch_client(session, lane)),
            Err(client) => self.tell(Note::Retired(client)),
        }
    }

    pub(super) fn detach(&mut self, names: [String; 2], session: Arc<Session>) {
        let gone = self.lanes.detach(names.each_ref().map(String::as_str), &session, self.core.now);
        self.poll.forget_client(&session);
        self.tell(Note::Retired(Box::new((gone, session))));
    }

    pub(super) fn switch_lanes(&mut self, mut lanes: Lanes) {
        self.lanes.clients().filter_map(|(_, client)| client.session()).for_each(|it| self.poll.forget_client(it));
        lanes.succeed(&mut self.lanes, self.core.now);
        let retired = std::mem::replace(&mut self.lanes, lanes);
        for (lane, client) in self.lanes.clients() {
            client.session().into_iter().for_each(|session| self.poll.watch_client(session, lane));
        }
        self.tell(Note::Retired(Box::new(retired)));
    }
}

//! Kernels' requests to accelerators. A worker does the work a short step at a time: in its tenant's own turns; or, if
//! that has a `min` or a `max` there, in the turns of its [lane](crate::requests), while the run is parked.

use fairlane_accel::{Failure, Unit};
use fairlane_nic::{Ledger, Request, Requests};

use super::calls::{Outcome, Unfinished};
use super::run::{Core, Run};
use super::tenant::Guest;
use crate::clock::Clock;
use crate::requests::{Ending, Taken};

/// What a step counts as, for the cycle limit.
const STEP_CYCLES: u64 = 16;

pub(super) struct UnderWay {
    request: Request,
    pub(super) unit: Unit,
    called: u64,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    WithKernel,
    InLane,
    /// Its lane has ended it, and counted it.
    Answered,
}

impl Run {
    /// Whether it cannot go on before its lane has answered.
    #[inline(always)]
    pub(super) fn is_in_lane(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.place == Place::InLane)
    }

    /// Its lane has forgotten it.
    pub(super) fn leave_lane(&mut self) {
        self.request.iter_mut().filter(|it| it.place == Place::InLane).for_each(|it| it.place = Place::WithKernel);
    }
}

impl Guest {
    /// A step in its lane's turn. If the tenant has been stopped meanwhile, the request has failed.
    pub(super) fn step_in_lane(&mut self) -> Option<Ending> {
        let Some(Run { hart, cycles, request: Some(under_way), .. }) =
            self.parked.as_deref_mut().filter(|it| it.is_in_lane())
        else {
            return Some(Err(Failure::Corrupt));
        };
        *cycles += STEP_CYCLES;
        let outcome = under_way.request.step(hart, &mut under_way.unit)?;
        under_way.place = Place::Answered;
        Some(outcome.result.map(|()| outcome.output_bytes))
    }
}

impl<C: Clock> Core<C> {
    #[inline(never)]
    pub(super) fn start_request(&mut self, guest: &Guest, address: u32) -> Outcome {
        let (admission, run, called) = (&self.generation.admission, &mut *self.run, self.clock.now());
        let tenant = usize::from(guest.terms.index);
        let request = Request::read(&run.hart, address, &admission.scenario, tenant)?;
        let mut unit = self.spare_units.pop().unwrap_or_default();
        request.start(&mut unit, &admission.plan.tenants[tenant]);
        run.request = Some(UnderWay { request, unit, called, place: Place::WithKernel });
        self.end_step();
        Ok(Some(Unfinished::Request))
    }

    pub(super) fn step_request(&mut self, guest: &mut Guest) -> Outcome {
        let mut under_way = self.run.request.take().expect("one has been started");
        let UnderWay { request, called, place, .. } = under_way;
        if place == Place::Answered {
            self.spare_units.push(under_way.unit);
            return self.issue();
        } else if let Some(lane) =
            self.generation.admission.promises.of_kernel(guest.terms.index.into(), request.accelerator)
        {
            self.asked.push((lane, Taken { input_bytes: request.lengths.input, called }));
            self.run.request = Some(UnderWay { place: Place::InLane, ..under_way });
            self.turn.cut_short();
            return Ok(Some(Unfinished::Request));
        }
        let outcome = under_way.request.step(&mut self.run.hart, &mut under_way.unit);
        self.end_step();
        let Some(outcome) = outcome else {
            self.run.request = Some(under_way);
            return Ok(Some(Unfinished::Request));
        };
        self.spare_units.push(under_way.unit);
        let all = &mut guest.rare.details.requests;
        let at = all.iter().position(|(accelerator, _)| *accelerator == request.accelerator).unwrap_or_else(|| {
            all.push((request.accelerator, Requests::new(Ledger::node_histogram(self.generation.residents.len()))));
            all.len() - 1
        });
        all[at].1.add(request.lengths.input, outcome, (called, self.clock.now().max(called)), self.turn.is_measured);
        self.issue()
    }

    /// A step can outlast a turn, so the clock is read after each.
    fn end_step(&mut self) {
        self.spend(STEP_CYCLES, 0);
        self.turn.fuel = 0;
    }
}

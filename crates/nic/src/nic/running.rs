//! A job's way through the cores, as its device reports it.

use fairlane_kernel::{Stop, Usage, prefetch};
use fairlane_report::Track;
use fairlane_sched::{ComputePolicy, FAIR_TOLERANCE_CYCLES};

use super::Nic;
use crate::ledger::Account;
use crate::memory::CACHED_TENANTS;
use crate::messages::Handled;
use crate::run::Task;
use crate::{Handler, Job, Resource, Run, Stall, Ticket, Violation};

/// A tenant that meets its cycle limit borrows no idle core for this many times as long.
const CONFINED_LIMITS: u64 = 16;

impl Nic<'_> {
    /// Whether any job is queued.
    #[inline(always)]
    pub fn has_job(&self) -> bool {
        self.queues.has_job()
    }

    /// Whether one of any other tenant is.
    pub fn has_job_of_another(&self, tenant: usize) -> bool {
        self.queues.has_job_of_another(tenant)
    }

    /// The job that should go to the cores next, if there is one.
    #[inline(always)]
    pub fn dispatch(&mut self, now: u64) -> Option<Ticket> {
        self.queues.shares.pick(None, now).map(|tenant| self.take(tenant, now))
    }

    /// The job, if any, that should have a core which has just come free, ahead of the one that `waiting` has.
    #[inline(always)]
    pub fn overtake(&mut self, waiting: &Run, now: u64) -> Option<Ticket> {
        self.queues.shares.pick(Some(&waiting.turns), now).map(|tenant| self.take(tenant, now))
    }

    #[inline(always)]
    fn take(&mut self, tenant: usize, now: u64) -> Ticket {
        let (job, turns, emptied) = self.queues.pop(tenant, now);
        if emptied {
            self.ledger.accounts[job.tenant()].set_waiting(Resource::Compute, false, now);
        }
        Ticket { job, turns }
    }

    /// The job will soon start in `cluster`. With many tenants, what it needs will have left the host's cache.
    #[inline(always)]
    pub fn prepare(&self, job: &Job, cluster: usize) {
        if self.tenants.len() > CACHED_TENANTS {
            self.prefetch(job, cluster);
        }
    }

    #[inline(never)]
    fn prefetch(&self, job: &Job, cluster: usize) {
        prefetch(&self.ledger.accounts[job.tenant()], size_of::<Account>());
        self.traffic.state_of(&job.packet).into_iter().for_each(|(start, bytes)| prefetch(start, bytes));
        self.tenants[job.tenant()].memory.prefetch(cluster, job.packet.size);
    }

    /// The job holds a core from `at` on. Loads its packet, from L1 bank `first_bank` on, and gives the cycles that
    /// it may take.
    #[inline(always)]
    pub fn start(&mut self, run: &mut Run, (cluster, core_in_cluster): (u32, u32), first_bank: u8, at: u64) -> u64 {
        self.queues.shares.start(&mut run.turns, at);
        let (job, index) = (&run.job, run.job.tenant());
        let tenant = &self.tenants[index];
        let packet_bytes = self.traffic.view_bytes(&job.packet, tenant.view);
        run.program = tenant.program as usize;
        run.hidden_bytes = job.packet.size.saturating_sub(packet_bytes);
        run.hart.enter(&tenant.memory, tenant.entries[job.handler() as usize]);
        self.traffic.fill(&job.packet, tenant.view, job.is_marked(), run.hart.packet(packet_bytes, first_bank));
        let task = Task {
            core: cluster * self.scenario.device.cores_per_cluster + core_in_cluster,
            core_in_cluster,
            cluster,
            view: tenant.view,
            sizes: tenant.sizes,
            packet_bytes,
            home_cluster: tenant.home_cluster,
            flow_id: tenant
                .messages
                .as_ref()
                .filter(|_| job.handler() != Handler::FromHost)
                .map_or_else(|| self.traffic.flow_key(&job.packet) as u32, |messages| messages.id(job)),
        };
        task.write(run.hart.task());
        tenant.cycle_limit.min(tenant.cycles_left)
    }

    /// Runs one slice of the job.
    #[inline(always)]
    pub fn execute(&mut self, run: &mut Run, budget_cycles: u32) -> (Stop, Usage) {
        let tenant = run.job.tenant();
        let program = &mut self.programs[run.program];
        let (stop, usage) = match &mut self.profiles {
            None => program.run(&mut run.hart, budget_cycles),
            Some(profiles) => {
                program.trace(&mut run.hart, budget_cycles, |executed| profiles[tenant].execute(executed))
            }
        };
        self.ledger.accounts[tenant].instructions += usage.instructions;
        (stop, usage)
    }

    /// Adds core cycles or bytes to the use of the job's tenant.
    #[inline(always)]
    pub fn charge(&mut self, tenant: usize, resource: Resource, amount: u64) {
        self.ledger.accounts[tenant].charge(resource, amount);
    }

    /// One more of the tenant's commands waits for an engine, or for `false` has ceased to.
    #[inline(always)]
    pub fn set_waiting(&mut self, tenant: usize, resource: Resource, more: bool, now: u64) {
        self.ledger.accounts[tenant].set_waiting(resource, more, now);
    }

    /// The job lost `cycles`: in the call that it has just made, unless to contention.
    #[inline(always)]
    pub fn stall(&mut self, run: &Run, stall: Stall, cycles: u64) {
        self.ledger.accounts[run.job.tenant()].stall_cycles[stall as usize] += cycles;
        if let Some(profiles) = &mut self.profiles {
            profiles[run.job.tenant()].stall(stall, run.hart.pc().wrapping_sub(4), cycles);
        }
    }

    /// The job kept its slot for `cycles` after its handler had ended, until its commands did.
    pub fn drained(&mut self, run: &Run, stall: Stall, cycles: u64) {
        let account = &mut self.ledger.accounts[run.job.tenant()];
        account.stall_cycles[stall as usize] += cycles;
        account.draining_cycles += cycles;
    }

    /// The next packet that the job sent starts on the wire `at`.
    #[inline(always)]
    pub fn transmit(&mut self, run: &mut Run, at: u64) {
        if let Some(capture) = &mut self.egress {
            let frame = run.next_frame();
            self.output_error = self.output_error.take().or(capture.write(self.clock.nanoseconds(at), &frame).err());
        }
    }

    /// The address of the job's handler.
    pub fn entry(&self, run: &Run) -> u32 {
        self.tenants[run.job.tenant()].entries[run.job.handler() as usize]
    }

    /// Which limit a job has met, that was allowed `allowed_cycles` at its start.
    pub fn limit_met(&self, run: &Run, allowed_cycles: u64) -> Violation {
        let tenant = &self.tenants[run.job.tenant()];
        if allowed_cycles < tenant.cycle_limit {
            Violation::TotalCycleLimit(self.scenario.tenants[run.job.tenant()].total_cycle_limit.unwrap_or_default())
        } else {
            Violation::CycleLimit(tenant.cycle_limit)
        }
    }

    /// The job's handler is ended at the instruction at `pc`.
    pub fn fault(&mut self, run: &mut Run, violation: &Violation, pc: u32, now: u64) {
        self.events.record(run.job.tenant(), violation, pc, &run.hart, now);
        run.locks.abandon(&mut run.hart);
        run.job.add_fault(true);
        let (tenant, is_fair) = (run.job.tenant(), self.scenario.policy.compute == ComputePolicy::Fair);
        match *violation {
            Violation::TotalCycleLimit(_) => self.stop(tenant, now),
            // A core that is lent to a runaway is gone for a whole limit, and does no work in it.
            Violation::CycleLimit(limit) | Violation::Undrained(limit) if is_fair => {
                let cores = self.plan.tenants[tenant].promised * f64::from(self.scenario.device.cores());
                let until = now + CONFINED_LIMITS * limit.max(FAIR_TOLERANCE_CYCLES);
                self.queues.confine(tenant, (cores as u32).max(1), until, now);
            }
            _ => {}
        }
    }

    /// The job's commands are cancelled, after its handler has ended.
    pub fn cancel(&mut self, run: &mut Run, now: u64) {
        if !run.job.has_faulted() {
            self.fault(run, &Violation::Undrained(self.tenants[run.job.tenant()].cycle_limit), self.entry(run), now);
        }
    }

    /// A job of a tenant with a cap on its egress is about to finish, while that cap has `held` up more of its sends
    /// or not. Without this, the tenant's jobs would take every idle core only to wait there.
    pub fn pace(&mut self, tenant: usize, held: bool, now: u64) {
        self.queues.pace(tenant, held, now);
    }

    /// The job is over, with its I/O. Its handler ran from `start` to `end` on `core`, and it cost `cost_cycles`.
    #[inline(always)]
    pub fn finish(&mut self, run: &mut Run, (start, end, core): (u64, u64, u32), cost_cycles: u64, now: u64) {
        let (handled, tenant) = (Handled { job: run.job, start, end, core }, run.job.tenant());
        self.trace(|clock| run.job.span(Track::Core(core), start..end, run.job.packet.size, clock));
        run.locks.clear();
        if !run.sent.is_empty() {
            // It was stopped before all of a send had left.
            run.sent.clear();
        }
        self.queues.finish(tenant, run.turns, cost_cycles, now);
        self.tenants[tenant].cycles_left = self.tenants[tenant].cycles_left.saturating_sub(cost_cycles);
        let account = &mut self.ledger.accounts[tenant];
        (account.jobs, account.last_finish) = (account.jobs - 1, now);
        if run.job.handler() == Handler::FromHost {
            self.finish_from_host(&handled, now);
        } else if self.tenants[tenant].messages.is_some() {
            self.with_messages(tenant, now, |messages, actions| messages.finish(handled, actions));
        } else {
            self.retire(&handled, now);
            self.traffic.release(&handled.job.packet);
        }
    }

    #[inline(never)]
    fn finish_from_host(&mut self, handled: &Handled, now: u64) {
        let tenant = handled.job.tenant();
        if let Some((asked, _)) = self.traffic.asked(&handled.job.packet).filter(|_| now >= self.ledger.warmup_end) {
            self.host(tenant).round_trip_cycles.record(now - asked);
        }
        self.retire(handled, now);
        self.traffic.release(&handled.job.packet);
        // The message table of a tenant that has stopped waits for its last job.
        self.with_messages(tenant, now, |_, _| {});
    }
}

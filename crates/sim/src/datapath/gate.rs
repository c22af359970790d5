//! FairNIC's limiter, which stands before an accelerator that is shared by `tokens`. Its times are cycles.

use std::collections::HashMap;
use std::ops::Range;

use fairlane_nic::Plan;
use fairlane_scenario::Scenario;
use fairlane_scenario::units::Rate;
use fairlane_sched::Tokens;

use crate::build::lay_out;

/// A bucket holds what it gains in a 100,000th of a second at least, and a steal takes the paper's 100 ns.
const PERIODS_PER_SECOND: u64 = 100_000;
const STEALS_PER_SECOND: u64 = 10_000_000;

/// A tenant's `max`.
#[derive(Clone, Copy)]
struct Cap {
    rate: Rate,
    /// The cycle from which it lets another request go.
    opens: f64,
    /// The pause that it makes up for: the longest that the tenant may have had to wait behind others.
    slack_cycles: u64,
}

/// Whose a request is: its requester, and its stream's place in the plan.
#[derive(Clone, Copy)]
pub(crate) struct Asker {
    pub(crate) requester: usize,
    pub(crate) stream: usize,
}

pub(crate) struct Gate {
    hertz: f64,
    tokens: Tokens,
    /// Each requester's.
    buckets: Vec<Range<usize>>,
    /// Of the streams whose first stage it is.
    caps: HashMap<usize, Cap>,
    /// When all requests that have gone will have ended.
    busy_until: u64,
}

impl Gate {
    pub(super) fn new(scenario: &Scenario, plan: &Plan, accelerator: usize) -> Self {
        let (hertz, parts) = (scenario.device.clock.0, plan.promises.parts(scenario, accelerator));
        let cores =
            |tenant: usize| plan.tenants.get(tenant).map_or(0.0, |it| it.promised * f64::from(scenario.device.cores()));
        let buckets = lay_out((0..parts.len()).map(|requester| cores(requester).round().max(1.0) as usize));
        let each = buckets.iter().zip(parts).flat_map(|(own, part)| {
            own.clone().map(move |_| (part * f64::from(Tokens::WHOLE)) as u32 / own.len() as u32)
        });
        let [period, steal] = [PERIODS_PER_SECOND, STEALS_PER_SECOND].map(|count| hertz.div_ceil(count) as u32);
        let caps = plan.promises.streams.iter().enumerate().filter_map(|(index, stream)| {
            let rate =
                stream.allotment(scenario)?.max.filter(|_| scenario.targets[stream.target].stages[0] == accelerator)?;
            Some((index, Cap { rate, opens: 0.0, slack_cycles: hertz / PERIODS_PER_SECOND }))
        });
        let tokens = Tokens::new(&Vec::from_iter(each), period, steal, 0);
        Self { hertz: hertz as f64, tokens, buckets, caps: caps.collect(), busy_until: 0 }
    }

    /// Gives the bucket from which a request may go, or else the cycles after which to try again. `own_core` is its
    /// core's place among the tenant's, if those are fixed.
    pub(crate) fn ask(&mut self, asker: Asker, own_core: Option<usize>, now: u64) -> Result<usize, u64> {
        if let Some(cap) = self.caps.get(&asker.stream).filter(|cap| cap.opens > now as f64) {
            return Err((cap.opens - now as f64).ceil() as u64);
        }
        let mut own = self.buckets[asker.requester].clone();
        let bucket = match own_core {
            Some(core) => own.nth(core % own.len()),
            None => own.min_by_key(|&bucket| self.tokens.rank(bucket, now)),
        };
        let bucket = bucket.expect("every tenant has a bucket");
        match self.tokens.ask(bucket, now) {
            0 => Ok(bucket),
            wait_cycles => Err(wait_cycles),
        }
    }

    /// Charges a request that has been let go, and will hold the accelerator for `cycles`.
    pub(crate) fn charge(&mut self, (asker, bucket): (Asker, usize), input_bytes: u32, cycles: u32, now: u64) {
        self.busy_until = self.busy_until.max(now) + u64::from(cycles);
        self.tokens.spend((bucket, self.buckets[asker.requester].clone()), cycles, self.busy_until - now, now);
        if let Some(cap) = self.caps.get_mut(&asker.stream) {
            let bytes = input_bytes.max(1);
            let gap_cycles = 8.0 * f64::from(bytes) / cap.rate.bits_per_second(bytes) * self.hertz;
            cap.opens = cap.opens.max(now.saturating_sub(cap.slack_cycles) as f64) + gap_cycles;
            cap.slack_cycles = cap.slack_cycles.max(self.busy_until - now);
        }
    }

    /// The cycles that it charges for so many `seconds`. A longer request is taken to be 2^31 long.
    pub(crate) fn cycles(hertz: u64, seconds: f64) -> u32 {
        ((seconds * hertz as f64).round() as u32).clamp(1, 1 << 31)
    }
}

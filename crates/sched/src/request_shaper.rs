//! Shares one resource on the way of accelerator requests: an accelerator, or one direction of a link.
//!
//! A lane gets its minimum and, beyond that, its weight's part of the time that minimums leave, up to its maximum.
//!
//! A minimum is two clocks. One counts what the tenant was promised: its bytes or requests. The other counts the
//! resource's time against the share that admission set aside for that. A lane is owed work while neither is ahead, and
//! of such lanes the one whose work is due first goes. Shares add up to the whole at most, so every deadline is met
//! whatever sizes other lanes send, and a lane whose work costs more than was declared only falls short itself.
//!
//! When no lane is owed work, start-time fair queueing divides the time.

use alloc::vec::Vec;

use crate::cores::fifo::Fifo;
use crate::{Limiter, Tempo, Work};

/// Keys lie within this of their present, as a [`Fifo`] needs.
const HORIZON: i64 = 1 << 43;
/// Cheap requests save time for dear ones for so many periods at least.
const MIX_PERIODS: u64 = 4;
/// Virtual time counts this many bits of a tick's fraction: as many as a weight has.
const WEIGHT_BITS: u32 = 16;

/// What a lane gets at least, if it has that much to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Floor {
    /// What was promised.
    pub tempo: Tempo,
    /// The most of the resource's time that this may take, out of [`Tempo::WHOLE`].
    pub share: u32,
    /// The time between two requests, where the promise counts those, so that their costs may differ widely; or else 0.
    pub period_ticks: u64,
}

/// What a lane gets at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    /// In the long run.
    pub tempo: Tempo,
    /// For how long it saves up while it has nothing to do.
    pub burst_ticks: u64,
}

/// One lane's promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Terms {
    pub weight: u32,
    pub floor: Option<Floor>,
    pub cap: Option<Cap>,
}

/// How far clocks may fall behind.
#[derive(Clone, Copy, Debug)]
pub struct Slack {
    /// A lane that was kept waiting makes up for this long.
    pub catch_up_ticks: u64,
    /// Cheap work saves time for dear work for this long, so that a mix of sizes is held to its mean cost.
    pub mix_ticks: u64,
    /// A minimum starts this much before its tenant has work, so that it holds for what has ended, not only begun.
    pub head_start_ticks: u64,
}

struct Lane {
    weight: u32,
    /// The clocks of what was promised, and of the time that this may take.
    floor: Option<[Limiter; 2]>,
    mix_ticks: u64,
    cap: Option<(Limiter, u64)>,
    head: Work,
    /// In virtual time: where its next spare work starts.
    start: u64,
    /// Its key in `capped` or `ahead`. One that was cut short to the horizon is made anew when that has come.
    until: u64,
}

/// The caller keeps a queue for each lane, and says what is at its head.
pub struct RequestShaper {
    lanes: Vec<Lane>,
    slack: Slack,
    /// A waiting lane is in `capped`, by when it opens. Or else it is in `spare`, by `start`; and if it has a floor, also
    /// in `ahead`, by when it is owed work, or in `owed`, by when that work is due.
    capped: Fifo,
    spare: Fifo,
    ahead: Fifo,
    owed: Fifo,
    virtual_now: u64,
    /// Whether the last grant was of work that was owed.
    was_owed: bool,
}

fn lead(tick: u64, now: u64) -> i64 {
    tick.wrapping_sub(now).cast_signed()
}

/// The later of two ticks, as a key.
fn later([one, other]: [u64; 2], now: u64) -> u64 {
    now.wrapping_add_signed(lead(one, now).max(lead(other, now)).clamp(-HORIZON, HORIZON))
}

impl Lane {
    fn opens(&self, now: u64) -> u64 {
        self.cap.map_or(now, |(cap, _)| later([cap.opens(), now], now))
    }

    fn owed_from(&self, now: u64) -> Option<u64> {
        self.floor.map(|clocks| later(clocks.map(|clock| clock.opens()), now))
    }
}

impl RequestShaper {
    /// Empty lanes, each with its whole burst saved up.
    pub fn new(terms: impl IntoIterator<Item = Terms>, slack: Slack, now: u64) -> Self {
        let start = now.wrapping_sub(slack.head_start_ticks);
        let lane = |Terms { weight, floor, cap }| Lane {
            weight,
            floor: floor.map(|floor| [floor.tempo, Tempo::share(floor.share)].map(|tempo| Limiter::new(tempo, start))),
            mix_ticks: floor
                .map_or(0, |floor| floor.period_ticks.min(HORIZON as u64) * MIX_PERIODS)
                .max(slack.mix_ticks),
            cap: cap.map(|cap| (Limiter::new(cap.tempo, now.wrapping_sub(cap.burst_ticks)), cap.burst_ticks)),
            head: Work::default(),
            start: 0,
            until: now,
        };
        let lanes: Vec<_> = terms.into_iter().map(lane).collect();
        let [capped, spare, ahead, owed] = [(); 4].map(|()| Fifo::new(lanes.len()));
        Self { lanes, slack, capped, spare, ahead, owed, virtual_now: 0, was_owed: false }
    }

    /// An empty lane gained work, for which its tenant has been waiting `since` then.
    pub fn wake(&mut self, index: usize, head: Work, since: u64, now: u64) {
        let lane = &mut self.lanes[index];
        lane.head = head;
        if let Some([promised, _]) = &mut lane.floor {
            promised.forfeit_before(since.wrapping_sub(self.slack.head_start_ticks));
        }
        if let Some((cap, burst_ticks)) = &mut lane.cap {
            cap.forfeit_before(since.wrapping_sub(*burst_ticks));
        }
        self.place(index, now);
    }

    /// A lane lost its work without being served.
    pub fn sleep(&mut self, index: usize) {
        for queue in [&mut self.capped, &mut self.spare, &mut self.ahead, &mut self.owed] {
            queue.set_head(index, None);
        }
    }

    fn place(&mut self, index: usize, now: u64) {
        let lane = &mut self.lanes[index];
        let opens = lane.opens(now);
        if opens != now {
            lane.until = opens;
            self.sleep(index);
            return self.capped.set_head(index, Some(opens));
        }
        if !(0..=HORIZON).contains(&lead(lane.start, self.virtual_now)) {
            lane.start = self.virtual_now;
        }
        self.spare.set_head(index, Some(lane.start));
        self.place_floor(index, now);
    }

    fn place_floor(&mut self, index: usize, now: u64) {
        let lane = &mut self.lanes[index];
        let Some([promised, time]) = &mut lane.floor else { return };
        // Paying for nothing forfeits what has lapsed, which would make the work seem more urgent than it is.
        promised.pay(Work::default(), now.wrapping_sub(self.slack.catch_up_ticks));
        time.pay(Work::default(), promised.opens().wrapping_sub(lane.mix_ticks));
        let due = later([promised.opens_after(lane.head), time.opens_after(lane.head)], now);
        let from = lane.owed_from(now).filter(|&from| lead(from, now) > 0);
        lane.until = from.unwrap_or(now);
        self.ahead.set_head(index, from);
        self.owed.set_head(index, from.is_none().then_some(due));
    }

    /// The lane whose head goes now. Follow it with [`served`](Self::served).
    pub fn grant(&mut self, now: u64) -> Option<usize> {
        let has_come = |lane: &Lane| lead(lane.until, now) <= 0;
        while let Some(index) = self.capped.oldest().filter(|&index| has_come(&self.lanes[index])) {
            self.capped.set_head(index, None);
            self.place(index, now);
        }
        while let Some(index) = self.ahead.oldest().filter(|&index| has_come(&self.lanes[index])) {
            self.place_floor(index, now);
        }
        self.was_owed = self.owed.oldest().is_some();
        self.owed.oldest().or_else(|| self.spare.oldest())
    }

    /// The granted lane has `done` this, which may differ from what was expected of its head, and now has `next` there.
    pub fn served(&mut self, index: usize, done: Work, next: Option<Work>, now: u64) {
        let (lane, earliest) = (&mut self.lanes[index], now.wrapping_sub(self.slack.catch_up_ticks));
        if let Some((cap, burst_ticks)) = &mut lane.cap {
            cap.pay(done, earliest.wrapping_sub(*burst_ticks));
        }
        if let Some([promised, time]) = lane.floor.as_mut().filter(|_| self.was_owed) {
            time.pay(done, promised.opens().wrapping_sub(lane.mix_ticks));
            promised.pay(done, earliest);
        } else {
            let step = done.cost_ticks.saturating_mul(1 << WEIGHT_BITS) / u64::from(lane.weight);
            self.virtual_now = lane.start;
            lane.start = lane.start.wrapping_add(step.clamp(1, HORIZON.cast_unsigned()));
        }
        let Some(head) = next else { return self.sleep(index) };
        lane.head = head;
        self.place(index, now);
    }

    /// When to ask again, if lanes wait and all of them are at their caps.
    pub fn next_release(&self, now: u64) -> Option<u64> {
        self.capped.oldest().map(|index| later([self.lanes[index].until, now], now))
    }
}

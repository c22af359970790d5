//! A rate of requests or of their bytes, kept as a clock that work moves on.

/// Clocks count this many bits of a tick's fraction, so that they wrap when ticks do.
const FRACTION_BITS: u32 = 64;
/// No step is longer than 2^60 ticks, which keeps leads within their range.
const MAX_STEP: u128 = 1 << (60 + FRACTION_BITS);

/// What one grant does: a request, a piece of one, or a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    /// For how long it holds the resource.
    pub cost_ticks: u64,
    /// Of the tenant's own input: without padding, headers or descriptors.
    pub bytes: u32,
    /// Those that it ends.
    pub requests: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Byte,
    Request,
    Tick,
}

/// A rate at which [`Work`] is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tempo {
    unit: Unit,
    each: u128,
}

impl Tempo {
    /// The share that is all of a resource's time.
    pub const WHOLE: u32 = crate::Tokens::WHOLE;

    fn new(unit: Unit, ticks: u64, count: u64) -> Self {
        Self { unit, each: (u128::from(ticks) << FRACTION_BITS) / u128::from(count.max(1)) }
    }

    /// So many bytes in so many ticks.
    pub fn bytes(count: u64, ticks: u64) -> Self {
        Self::new(Unit::Byte, ticks, count)
    }

    /// So many requests in so many ticks.
    pub fn requests(count: u64, ticks: u64) -> Self {
        Self::new(Unit::Request, ticks, count)
    }

    /// So much of the resource's time, out of [`WHOLE`](Self::WHOLE).
    pub fn share(share: u32) -> Self {
        Self::new(Unit::Tick, Self::WHOLE.into(), share.into())
    }

    /// The ticks for each byte or request, as a circuit keeps them: with so many bits of fraction, and rounded up.
    pub fn period(self, fraction_bits: u32) -> u128 {
        self.each.div_ceil(1 << (FRACTION_BITS - fraction_bits))
    }

    #[inline]
    fn step(self, work: Work) -> u128 {
        let count = match self.unit {
            Unit::Byte => work.bytes.into(),
            Unit::Request => work.requests.into(),
            Unit::Tick => work.cost_ticks,
        };
        self.each.saturating_mul(count.into()).min(MAX_STEP)
    }
}

/// Work may go while the clock is not ahead of the time, and is paid for afterwards. So work of any size keeps to the
/// rate, as does work whose cost is not known beforehand.
#[derive(Clone, Copy, Debug)]
pub struct Limiter {
    tempo: Tempo,
    clock: u128,
    longest_step_ticks: u64,
}

impl Limiter {
    /// One whose clock stands at `tick`.
    pub fn new(tempo: Tempo, tick: u64) -> Self {
        Self { tempo, clock: u128::from(tick) << FRACTION_BITS, longest_step_ticks: 0 }
    }

    /// The tick from which work may go.
    #[inline]
    pub fn opens(&self) -> u64 {
        (self.clock >> FRACTION_BITS) as u64
    }

    /// That tick, were `work` paid for.
    #[inline]
    pub fn opens_after(&self, work: Work) -> u64 {
        (self.clock.wrapping_add(self.tempo.step(work)) >> FRACTION_BITS) as u64
    }

    /// Time before `tick` that has not been used is lost.
    #[inline]
    pub fn forfeit_before(&mut self, tick: u64) {
        if tick.wrapping_sub(self.opens()).cast_signed() > 0 {
            self.clock = u128::from(tick) << FRACTION_BITS;
        }
    }

    /// Pays for `work`. The clock is first brought up to `earliest`, less two of its longest steps: a tenant whose work
    /// is rare waits for others in proportion.
    #[inline]
    pub fn pay(&mut self, work: Work, earliest: u64) {
        let step = self.tempo.step(work);
        self.longest_step_ticks = self.longest_step_ticks.max((step >> FRACTION_BITS) as u64);
        self.forfeit_before(earliest.wrapping_sub(2 * self.longest_step_ticks));
        self.clock = self.clock.wrapping_add(step);
    }
}

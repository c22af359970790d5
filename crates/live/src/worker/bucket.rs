//! Whether use has kept within a part of a worker.

const FACTOR_BITS: u32 = 8;
/// A bucket's time starts this long before the node's, so that it is full by then.
const EPOCH: u64 = 1 << 50;
/// The most use beyond its part that is remembered.
pub(super) const MAX_DEBT_NS: u64 = 1_000_000;
/// A tenant that uses just its promise does not lose its [`Pass`] for the noise in that.
const SLACK: f64 = 1.0 / 32.0;
/// The work that a [`Pass`] allows at once. Once it is lost, that lasts for so many times what such a burst takes to
/// pay for, and for so long at least.
const PASS_BURST_NS: u64 = 100_000;
const PASS_WAITS: u64 = 8;
const LEAST_WAIT_NS: u64 = 2_000_000;

/// A token bucket. By default it holds enough to outlast the receiving of a batch.
#[derive(Default)]
pub(super) struct Bucket<const BURST_NS: u64 = 256_000> {
    /// When its use so far is paid for.
    paid_at: u64,
    /// The time that pays for a nanosecond of use.
    factor: u64,
}

impl<const BURST_NS: u64> Bucket<BURST_NS> {
    pub(super) fn promise(&mut self, part: f64) {
        self.factor = if part < 1.0 { (f64::from(1 << FACTOR_BITS) / part.max(1e-6)) as u64 } else { 0 };
    }

    #[inline(always)]
    pub(super) fn is_open(&self, now: u64) -> bool {
        self.paid_at <= now + EPOCH
    }

    #[inline(always)]
    fn price(&self, used_ns: u64) -> u64 {
        (used_ns * self.factor) >> FACTOR_BITS
    }

    #[inline(always)]
    pub(super) fn charge(&mut self, used_ns: u64, now: u64) {
        let paid_at = self.paid_at.max(now + EPOCH - self.price(BURST_NS)) + self.price(used_ns.min(MAX_DEBT_NS));
        self.paid_at = paid_at.min(now + EPOCH + self.price(MAX_DEBT_NS));
    }
}

/// A tenant's leave to run its packets as they arrive. One that goes beyond its promise loses it for a while, and then
/// starts afresh. Its use in that while is the scheduler's business: queued packets cost more, so if they counted here,
/// one interrupt would keep a tenant that lives up to its promise in the queue for good.
#[derive(Default)]
pub(super) struct Pass {
    valid_from: u64,
    bucket: Bucket<PASS_BURST_NS>,
}

impl Pass {
    pub(super) fn promise(&mut self, part: f64) {
        self.bucket.promise(part + SLACK * part.min(1.0 - part));
    }

    #[inline(always)]
    pub(super) fn is_valid(&self, now: u64) -> bool {
        self.valid_from <= now
    }

    #[inline(always)]
    pub(super) fn charge(&mut self, used_ns: u64, now: u64) {
        if self.is_valid(now) {
            self.bucket.charge(used_ns, now);
            if !self.bucket.is_open(now) {
                let wait_ns = self.bucket.price(PASS_WAITS * PASS_BURST_NS).max(LEAST_WAIT_NS);
                self.valid_from = std::mem::take(&mut self.bucket.paid_at) - EPOCH + wait_ns;
            }
        }
    }
}

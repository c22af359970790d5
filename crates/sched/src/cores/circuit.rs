//! Where the schedulers in `rtl/` compute more narrowly than the software does by default, or see older state.

/// The parameters of a scheduler in gates. One that is made with these decides as that does, every time.
///
/// Besides the widths, a circuit checks a queue's cap or limit only when something happens to that queue, and ranks one
/// that has reached it after all that have not. Its `fair` does not see how long a job has run until that ends, keeps
/// estimates as powers of two, and lets a queue that is behind have one core beyond its cap.
/// Its `wlbvt` sees each mean as one shared divider last left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Circuit {
    /// Of a number of cores, slots or jobs.
    pub count_bits: u32,
    /// Of the active cycles of `wlbvt`, and of the fraction of its means.
    pub counter_bits: u32,
    /// See `counter_bits`.
    pub fraction_bits: u32,
    /// Of `fair`: the lightest queue's stride has all these bits set.
    pub stride_bits: u32,
    /// Of a job's cost. A longer job is charged the most that they hold.
    pub cost_bits: u32,
    /// Of a virtual clock.
    pub clock_bits: u32,
}

impl Circuit {
    /// The defaults of `fairlane_scheduler`.
    pub const DEFAULT: Self =
        Self { count_bits: 7, counter_bits: 32, fraction_bits: 19, stride_bits: 16, cost_bits: 24, clock_bits: 42 };

    /// The most cores or slots that it counts.
    pub const fn most_count(self) -> u32 {
        (1 << self.count_bits) - 1
    }

    /// The highest cost that it is told of.
    pub const fn most_cost_cycles(self) -> u64 {
        (1 << self.cost_bits) - 1
    }

    /// The divider's time for one queue: a cycle to sample it, and two divisions of a bit a cycle.
    pub(super) fn visit_cycles(self) -> u64 {
        2 * u64::from(self.count_bits + self.fraction_bits) + 1
    }
}

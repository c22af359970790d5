//! A node's time: nanoseconds since it started.

pub(crate) trait Clock {
    fn now(&mut self) -> u64;

    /// A kernel has run for so many cycles. Only a virtual clock needs telling.
    #[inline(always)]
    fn spend(&mut self, _cycles: u64) {}
}

/// The processor's counter, which takes no system call to read.
#[derive(Clone)]
pub(crate) struct WallClock {
    counter: quanta::Clock,
    start: u64,
}

impl WallClock {
    pub(crate) fn start() -> Self {
        let counter = quanta::Clock::new();
        Self { start: counter.raw(), counter }
    }
}

impl Clock for WallClock {
    #[inline(always)]
    fn now(&mut self) -> u64 {
        self.counter.delta_as_nanos(self.start, self.counter.raw())
    }
}

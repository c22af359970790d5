//! Each tenant's use, window by window. Windows double in width to keep their number bounded.

use fairlane_scenario::units::Time;

use super::{Account, Resource, stretch};
use crate::Clock;

/// The most windows, where the scenario does not choose their width.
const DEFAULT_WINDOWS: u64 = 128;

/// Core cycles, packets completed and egress bytes; and the most that its buffer held.
type Cell = [u64; 4];
const PEAK: usize = 3;

#[derive(Clone)]
pub(crate) struct Timeline {
    window: Time,
    max_windows: u64,
    /// The most windows for so many tenants, if their width is stated.
    limit: fn(usize) -> u64,
    /// The window that was asked for.
    stated: Option<Time>,
    current: usize,
    /// Each tenant's windows as far as it has been active, and its totals when the last was recorded.
    tenants: Vec<(Vec<Cell>, Cell)>,
}

impl Timeline {
    pub(super) fn new(tenants: usize, first_window: Time, stated: Option<Time>, limit: fn(usize) -> u64) -> Self {
        let max_windows = if stated.is_some() { limit(tenants) } else { DEFAULT_WINDOWS };
        Self {
            window: stated.unwrap_or(first_window),
            max_windows,
            limit,
            stated,
            current: 0,
            tenants: vec![Default::default(); tenants],
        }
    }

    /// Goes on with other tenants, given where each was before.
    pub(super) fn follow(&mut self, previous: &[Option<usize>]) {
        let mut take = |index: usize| std::mem::take(&mut self.tenants[index]);
        self.tenants = previous.iter().map(|index| index.map(&mut take).unwrap_or_default()).collect();
        if self.stated.is_some() {
            self.max_windows = (self.limit)(previous.len());
        }
    }

    /// Moves to the window that holds `now`, and gives its end.
    pub(super) fn open(&mut self, clock: &Clock, now: u64) -> u64 {
        loop {
            let (number, end) = stretch(clock, self.window, now);
            if number < self.max_windows {
                self.current = number as usize;
                return end;
            }
            self.window.0 *= 2;
            for (cells, _) in &mut self.tenants {
                *cells = cells.chunks(2).map(sum).collect();
            }
        }
    }

    pub(super) fn record(&mut self, tenant: usize, account: &mut Account) {
        let totals = [account.used(Resource::Compute), account.completed, account.used(Resource::Egress), 0];
        let (cells, before) = &mut self.tenants[tenant];
        let mut added: Cell = std::array::from_fn(|at| totals[at] - before[at]);
        added[PEAK] = std::mem::replace(&mut account.peak_bytes, account.held_bytes);
        cells.resize(cells.len().max(self.current + 1), Cell::default());
        (cells[self.current], *before) = (sum(&[cells[self.current], added]), totals);
    }

    /// Settles on a width for a run of `cycles`, and gives it.
    pub(crate) fn finish(&mut self, clock: &Clock, cycles: u64) -> Time {
        self.open(clock, cycles.saturating_sub(1));
        self.window
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let stated = self.stated.filter(|&stated| stated != self.window)?;
        Some(format!(
            "`run.window` was widened from {stated} to {}, to keep the timeline to {} windows",
            self.window, self.max_windows
        ))
    }

    pub(crate) fn take(&mut self, tenant: usize) -> fairlane_report::Timeline {
        let mut cells = std::mem::take(&mut self.tenants[tenant].0);
        // What happened in the run's very last cycle belongs to the window that it ends.
        let last = sum(cells.get(self.current..).unwrap_or_default());
        cells.resize(self.current, Cell::default());
        cells.push(last);
        let [core_cycles, completed, egress_bytes, buffer_bytes] =
            [0, 1, 2, PEAK].map(|at| cells.iter().map(|cell| cell[at]).collect());
        fairlane_report::Timeline { core_cycles, completed, egress_bytes, buffer_bytes }
    }
}

fn sum(cells: &[Cell]) -> Cell {
    std::array::from_fn(|at| {
        cells.iter().map(|cell| cell[at]).fold(0, if at == PEAK { u64::max } else { u64::saturating_add })
    })
}

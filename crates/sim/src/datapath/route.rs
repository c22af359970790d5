//! The lanes that one sender's items pass, and how many of those may be under way.

/// One lane of one station.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub(super) station: usize,
    pub(super) lane: usize,
    pub(super) latency_ps: u64,
    /// When the last item had got past it. None overtakes another.
    pub(super) last_left: u64,
}

/// There is room for `least_items`, and then for up to `most_items` while what they weigh is below `most_weight`.
#[derive(Default)]
pub(super) struct Window {
    least_items: usize,
    most_items: usize,
    most_weight: u64,
    items: usize,
    weight: u64,
}

impl Window {
    pub(super) fn new(items: std::ops::RangeInclusive<usize>, most_weight: u64) -> Self {
        Self { least_items: *items.start(), most_items: *items.end(), most_weight, items: 0, weight: 0 }
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.items < self.least_items || self.items < self.most_items && self.weight < self.most_weight
    }

    #[inline]
    pub(super) fn enter(&mut self, weight: u64) {
        (self.items, self.weight) = (self.items + 1, self.weight + weight);
    }

    #[inline]
    pub(super) fn leave(&mut self, weight: u64) {
        (self.items, self.weight) = (self.items - 1, self.weight - weight);
    }
}

pub(super) struct Route {
    pub(super) stops: Vec<Stop>,
    pub(super) window: Window,
}

//! The sizes and times of one tenant's requests to one target.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fairlane_scenario::{RequestSource, Scenario, Size};

use crate::generator::Generator;
use crate::mix;

/// A request that has been taken from a [`RequestFeed`].
#[derive(Clone, Copy, Debug)]
pub struct Drawn {
    /// Its source's place in the scenario.
    pub source: usize,
    /// Of its input.
    pub bytes: u32,
    /// When it was made, in picoseconds. A source without a rate makes each as it is taken.
    pub called: u64,
}

struct Feed {
    source: usize,
    generator: Generator,
    is_backlogged: bool,
    start: u64,
    stop: u64,
    left: u64,
    next_bytes: u32,
}

/// Several sources as one queue, of which only the head exists: a backlog takes no memory.
pub struct RequestFeed {
    feeds: Vec<Feed>,
    /// When each one's next request is due, and a count that makes ties go in turn.
    heads: BinaryHeap<Reverse<(u64, u64, usize)>>,
    drawn: u64,
}

impl RequestFeed {
    /// Of those among the scenario's `request_sources`.
    pub fn new(scenario: &Scenario, sources: &[usize]) -> Self {
        let feed = |&source: &usize| {
            let RequestSource { size, rate, arrivals, start, stop, requests, .. } = &scenario.request_sources[source];
            let seed = mix(mix(!scenario.seed).wrapping_add(source as u64));
            Feed {
                source,
                generator: Generator::of_requests(size, *rate, *arrivals, seed),
                is_backlogged: rate.is_none(),
                start: start.0,
                stop: stop.map_or(u64::MAX, |stop| stop.0),
                left: requests.unwrap_or(u64::MAX),
                next_bytes: 0,
            }
        };
        let mut all = Self { feeds: sources.iter().map(feed).collect(), heads: BinaryHeap::new(), drawn: 0 };
        (0..sources.len()).for_each(|index| all.draw(index, 0));
        all
    }

    /// Sizes such as `size` gives, without end, and the same whatever the scenario's seed.
    pub fn sample(size: &Size) -> impl Iterator<Item = u32> + use<> {
        let mut generator = Generator::of_requests(size, None, fairlane_scenario::Arrivals::Even, 0);
        std::iter::repeat_with(move || generator.next().1)
    }

    fn draw(&mut self, index: usize, now: u64) {
        let feed = &mut self.feeds[index];
        let Some(left) = feed.left.checked_sub(1) else { return };
        let (after_start, bytes) = feed.generator.next();
        let due = if feed.is_backlogged { feed.start.max(now) } else { feed.start.saturating_add(after_start) };
        (feed.left, feed.next_bytes, self.drawn) = (left, bytes, self.drawn + 1);
        if due < feed.stop {
            self.heads.push(Reverse((due, self.drawn, index)));
        }
    }

    /// When the next request is due, which may be before or after `now`, and its size.
    pub fn peek(&mut self, now: u64) -> Option<(u64, u32)> {
        loop {
            let Reverse((due, _, index)) = *self.heads.peek()?;
            let feed = &self.feeds[index];
            if !feed.is_backlogged || now < feed.stop {
                return Some((due, feed.next_bytes));
            }
            self.heads.pop();
        }
    }

    /// Takes the next request, if it is due and has no more than `most_bytes`.
    pub fn take(&mut self, most_bytes: u32, now: u64) -> Option<Drawn> {
        let (due, bytes) = self.peek(now).filter(|&(due, bytes)| due <= now && bytes <= most_bytes)?;
        let Reverse((_, _, index)) = self.heads.pop()?;
        self.draw(index, now);
        let feed = &self.feeds[index];
        Some(Drawn { source: feed.source, bytes, called: if feed.is_backlogged { now } else { due } })
    }
}

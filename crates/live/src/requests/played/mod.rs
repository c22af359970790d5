//! A replay's sources of requests, each as a client of its own.

mod input;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fairlane_scenario::{Error, RequestSource, Result};
use fairlane_shm::Mapping;
use fairlane_shm::queues::Descriptor;
use fairlane_traffic::RequestFeed;

use self::input::Input;
use super::Client;
use crate::Admission;

/// Of all sources together.
const MAX_INPUT_BYTES: u64 = 1 << 30;

/// Counts the sources that have not ended.
#[derive(Clone, Default)]
pub(crate) struct Unplayed(Arc<AtomicUsize>);

impl Unplayed {
    pub(crate) fn is_any(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

pub(super) struct Player {
    feed: RequestFeed,
    input: Input,
    /// A source with a `rate` goes by its own times, as packets do. One without goes by the clock, from its first look.
    is_timed: bool,
    origin: Option<u64>,
    /// Until it has ended.
    unplayed: Option<Unplayed>,
}

/// A client for each of the scenario's `request_sources`.
pub(crate) fn play(Admission { scenario, promises, .. }: &Admission, unplayed: &Unplayed) -> Result<Vec<Client>> {
    let all_bytes: u64 = scenario.request_sources.iter().map(|source| u64::from(Input::bytes(source))).sum();
    if all_bytes > MAX_INPUT_BYTES {
        let [all, most] = [all_bytes, MAX_INPUT_BYTES].map(fairlane_report::size);
        return Err(Error::new(format!(
            "the largest requests of all sources add up to {all}, and a replay holds {most}"
        ))
        .remedy("have fewer sources, or give their sizes a `max`"));
    }
    let client = |(index, source): (usize, &RequestSource)| {
        let names = [&*scenario.requesters[source.requester].name, &scenario.targets[source.target].name];
        let promise = &promises.all()[promises.find(names).expect("every source has a lane")];
        let input = Input::new(source, promise, scenario.seed.wrapping_add(index as u64)).map_err(|cause| {
            let error = Error::new(format!("cannot make these requests' buffers: {cause}")).at(&source.place, "");
            error.remedy("have fewer sources, or smaller requests").of_machine()
        })?;
        unplayed.0.fetch_add(1, Ordering::Relaxed);
        let (feed, unplayed) = (RequestFeed::new(scenario, &[index]), Some(unplayed.clone()));
        let player = Player { feed, input, is_timed: source.rate.is_some(), origin: None, unplayed };
        Ok(Client::of_traffic(scenario, promise, player))
    };
    scenario.request_sources.iter().enumerate().map(client).collect()
}

impl Player {
    pub(super) fn pages(&self) -> &Mapping {
        self.input.pages()
    }

    pub(super) fn take(&mut self, now: u64) -> Option<Descriptor> {
        self.unplayed.as_ref()?;
        let elapsed_ns = now - *self.origin.get_or_insert(now);
        let time = if self.is_timed { u64::MAX } else { elapsed_ns.saturating_mul(1000) };
        if self.feed.peek(time).is_none() {
            self.end();
        }
        self.feed.take(u32::MAX, time).map(|drawn| self.input.request(drawn.bytes))
    }

    pub(super) fn end(&mut self) {
        self.unplayed.take().map(|unplayed| unplayed.0.fetch_sub(1, Ordering::Relaxed));
    }

    pub(super) fn has_ended(&self) -> bool {
        self.unplayed.is_none()
    }
}

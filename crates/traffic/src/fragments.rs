//! A later fragment has no ports, so it follows its datagram's first.

use std::collections::{HashMap, VecDeque};

use crate::headers::{Flow, Headers};

/// Datagrams whose first fragment is remembered.
const MAX_DATAGRAMS: usize = 4096;

/// Its addresses and its number.
type Datagram = (u128, u128, u32);

#[derive(Default)]
pub(crate) struct Fragments {
    /// Senders choose the keys, so the hasher is the one that they cannot aim at.
    firsts: HashMap<Datagram, Flow>,
    oldest: VecDeque<Datagram>,
}

impl Fragments {
    /// The flow that a packet belongs to.
    #[inline]
    pub(crate) fn flow(&mut self, headers: &Headers) -> Flow {
        let flow = headers.flow;
        let Some(fragment) = headers.fragment else { return flow };
        let datagram = (flow.src, flow.dst, fragment.datagram);
        if !fragment.is_first {
            return self.firsts.get(&datagram).copied().unwrap_or(flow);
        } else if self.firsts.insert(datagram, flow).is_none() {
            self.oldest.push_back(datagram);
        }
        if self.oldest.len() > MAX_DATAGRAMS {
            self.firsts.remove(&self.oldest.pop_front().expect("it is not empty"));
        }
        flow
    }
}

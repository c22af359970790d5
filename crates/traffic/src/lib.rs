//! Packets: where they come from, what their headers say, whose they are, and how they share the link.

mod backlog;
mod capture;
mod checksum;
mod classifier;
pub mod datagram;
pub mod ecn;
mod fragments;
mod frames;
mod generator;
mod headers;
mod link;
mod matcher;
pub mod memcached;
pub mod pspin;
mod request_feed;
mod rule_set;
mod template;
mod traffic;

pub use capture::{CaptureReader, PcapWriter, Record};
pub use checksum::finish_offloaded;
pub use classifier::{Class, Classifier, is_plain_reply, plain_addresses};
pub use generator::wire_load;
pub use headers::{ETHERNET_BYTES, Flow, Headers};
pub use matcher::Matcher;
pub use request_feed::{Drawn, RequestFeed};
pub use traffic::{Load, Offer, Question, SourceSummary, Traffic};

/// A packet's descriptor. Its bytes are made, or fetched, only when [`Traffic::fill`] is asked for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C, packed(4))]
pub struct Packet {
    /// Its number within a generated source, or where a captured one's bytes are kept.
    id: u64,
    /// What the link and all byte counts charge.
    pub size: u32,
    source: u16,
    /// Whose it is, counted from 1.
    tenant: u16,
}

impl Packet {
    /// Whose it is, if anybody's.
    #[inline(always)]
    pub fn tenant(&self) -> Option<usize> {
        usize::from(self.tenant).checked_sub(1)
    }

    /// The source that it came from.
    #[inline]
    pub fn source(&self) -> usize {
        self.source.into()
    }

    #[inline(always)]
    fn new(id: u64, size: u32, source: usize, tenant: Option<usize>) -> Self {
        Self { id, size, source: source as u16, tenant: tenant.map_or(0, |tenant| tenant as u16 + 1) }
    }
}

/// Spreads the bits of `value`: the finaliser of SplitMix64.
#[inline]
fn mix(mut value: u64) -> u64 {
    value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

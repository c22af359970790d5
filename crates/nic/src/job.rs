//! What is queued and scheduled.

use std::hash::BuildHasher;

use fairlane_report::{Span, Track};
use fairlane_traffic::Packet;

use crate::Clock;
use crate::handlers::Handler;

/// One run of one handler on one packet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    /// The packet.
    pub packet: Packet,
    /// The cycle in which it began to arrive.
    pub arrival: u64,
    /// The low bits of its number among all jobs.
    pub(crate) order: u32,
    /// From the top: where its message is in its tenant's table, if that keeps one; two flags; and its handler. As
    /// one word they make a job 32 bytes, which is what a deep queue's speed depends on.
    tag: u32,
}

const MARKED: u32 = 1 << 2;
const FAULTED: u32 = 1 << 3;
const MESSAGE_SHIFT: u32 = 4;

impl Job {
    /// A payload job, which is `marked` if its packet is to say that it met congestion.
    #[inline]
    pub(crate) fn new(packet: Packet, arrival: u64, marked: bool) -> Self {
        Self { packet, arrival, order: 0, tag: Handler::Payload as u32 | if marked { MARKED } else { 0 } }
    }

    #[inline]
    pub(crate) fn handler(&self) -> Handler {
        [Handler::Header, Handler::Payload, Handler::Completion, Handler::FromHost][self.tag as usize % 4]
    }

    /// Whether its packet is its own. That of a header or completion job is in its message table.
    pub(crate) fn carries_packet(&self) -> bool {
        matches!(self.handler(), Handler::Payload | Handler::FromHost)
    }

    pub(crate) fn with_handler(self, handler: Handler) -> Self {
        Self { tag: self.tag & !3 | handler as u32, ..self }
    }

    pub(crate) fn message(&self) -> u32 {
        self.tag >> MESSAGE_SHIFT
    }

    pub(crate) fn in_message(self, message: u32) -> Self {
        assert!(message.leading_zeros() >= MESSAGE_SHIFT, "memory runs out long before");
        Self { tag: self.tag | message << MESSAGE_SHIFT, ..self }
    }

    #[inline]
    pub(crate) fn is_marked(&self) -> bool {
        self.tag & MARKED != 0
    }

    /// Whether any handler has faulted on its packet.
    #[inline]
    pub(crate) fn has_faulted(&self) -> bool {
        self.tag & FAULTED != 0
    }

    pub(crate) fn add_fault(&mut self, faulted: bool) {
        self.tag |= if faulted { FAULTED } else { 0 };
    }

    /// What links its packet's way in a trace.
    pub fn trace_id(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one((self.packet, self.arrival))
    }

    /// It held `track` for those `cycles`, with so many `bytes`.
    pub fn span(&self, track: Track, cycles: std::ops::Range<u64>, bytes: u32, clock: Clock) -> Span {
        let [start_ns, end_ns] = [cycles.start, cycles.end].map(|cycle| clock.nanoseconds(cycle));
        Span { track, tenant: self.tenant(), id: self.trace_id(), start_ns, end_ns, bytes }
    }

    /// Whose it is.
    #[inline(always)]
    pub fn tenant(&self) -> usize {
        self.packet.tenant().unwrap_or(usize::MAX)
    }
}

//! The packet memory: a packet holds its part from arrival to release.

/// Packets take whole units.
pub(crate) const UNIT_BYTES: u64 = 64;

/// What a packet of `size` takes of its tenant's buffer.
#[inline]
pub fn footprint(size: u32) -> u64 {
    u64::from(size.saturating_sub(1) | (UNIT_BYTES as u32 - 1)) + 1
}

/// One tenant's part of the packet memory, or all of it where that is shared.
#[derive(Clone, Copy)]
pub(crate) struct Buffer {
    pub(crate) capacity_bytes: u64,
    pub(crate) held_bytes: u64,
}

impl Buffer {
    #[inline]
    pub(crate) fn has_room(&self, size: u32) -> bool {
        self.held_bytes + footprint(size) <= self.capacity_bytes
    }
}

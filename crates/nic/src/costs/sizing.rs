//! The time that an accelerator takes over a request: as it comes, or in the sizes that its curve favours.

use fairlane_scenario::{Accelerator, AcceleratorKind, Curve, Yield};

use super::PICOSECONDS;

/// Deflate finds too little to repeat in smaller parts.
const MIN_DEFLATE_PART_BYTES: u32 = 4096;
/// Requests that share a run of the cipher each start with a block of their own.
const BLOCK_BYTES: u32 = 16;

#[derive(Debug)]
pub(super) struct Sizing {
    curve: Curve,
    yields: Yield,
    /// Whether requests can be padded, or joined to one: only where each byte's result needs no other byte.
    pub(super) can_join: bool,
    /// For each point of the curve: its size, the fastest size up to it for parts of a request, and the least time
    /// that it or a larger one takes.
    points: Vec<(u32, Option<u32>, f64)>,
}

impl Sizing {
    pub(super) fn new(accelerator @ Accelerator { kind, curve, .. }: &Accelerator) -> Self {
        let can_join = *kind == AcceleratorKind::AesCtr || kind.is_dma();
        let can_be_part = |bytes: u32| match kind {
            AcceleratorKind::Deflate => bytes >= MIN_DEFLATE_PART_BYTES,
            _ => can_join && bytes.is_multiple_of(BLOCK_BYTES),
        };
        let (mut fastest, per_byte) = (None, |bytes: u32| curve.seconds(bytes) / f64::from(bytes));
        let mut points = Vec::from_iter(curve.sizes().map(|bytes| {
            if can_be_part(bytes) && fastest.is_none_or(|fastest| per_byte(bytes) <= per_byte(fastest)) {
                fastest = Some(bytes);
            }
            (bytes, fastest, curve.seconds(bytes))
        }));
        (1..points.len()).rev().for_each(|at| points[at - 1].2 = points[at - 1].2.min(points[at].2));
        Self { curve: curve.clone(), yields: accelerator.yields(), can_join, points }
    }

    #[inline]
    pub(super) fn plain_ps(&self, bytes: u32) -> f64 {
        self.curve.seconds(self.yields.work_bytes(bytes)) * PICOSECONDS
    }

    /// Whole or in parts, padded or not: whichever is allowed and quickest.
    #[inline]
    pub(super) fn shaped_ps(&self, bytes: u32) -> f64 {
        let below = self.points.partition_point(|point| point.0 < bytes).checked_sub(1);
        let in_parts = below
            .and_then(|below| self.points[below].1)
            .map_or(f64::INFINITY, |part| f64::from(bytes / part) * self.plain_ps(part) + self.padded_ps(bytes % part));
        in_parts.min(self.padded_ps(bytes))
    }

    #[inline]
    fn padded_ps(&self, bytes: u32) -> f64 {
        let larger = self.points.get(self.points.partition_point(|point| point.0 < bytes));
        let padded = larger.filter(|_| self.can_join).map_or(f64::INFINITY, |point| point.2 * PICOSECONDS);
        padded.min(self.plain_ps(bytes))
    }

    /// What a request adds to those that it is joined with.
    #[inline]
    pub(super) fn joined_bytes(bytes: u32) -> u32 {
        bytes.next_multiple_of(BLOCK_BYTES)
    }

    /// The output of the first `bytes` of a request, which may be all of it.
    #[inline]
    pub(super) fn output_bytes(&self, bytes: u32, is_all: bool) -> u32 {
        if is_all { self.yields.output_bytes(bytes) } else { self.yields.output_bytes_so_far(bytes) }
    }
}

//! Cuts a transfer into the pieces that an arbiter interleaves.

/// The largest piece of a transfer that may hold a bus at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragmenter {
    limit_bytes: u32,
}

impl Fragmenter {
    /// Pieces of `fragment_bytes`, or whole transfers for `None`.
    pub fn new(fragment_bytes: Option<u32>) -> Self {
        assert!(fragment_bytes != Some(0));
        Self { limit_bytes: fragment_bytes.unwrap_or(u32::MAX) }
    }

    /// The size of the next piece of a transfer that has `left_bytes` to go.
    #[inline]
    pub fn next(self, left_bytes: u32) -> u32 {
        left_bytes.min(self.limit_bytes)
    }
}

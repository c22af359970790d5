//! Divides something among those who claim it.

use fairlane_scenario::{Error, Place, Result};

/// An unstated size shrinks no further than one word.
pub(super) const WORD_BYTES: u64 = 4;

/// One claim on something that is divided.
pub(super) struct Claim<'a> {
    pub(super) name: &'a str,
    pub(super) stated: Option<(u64, &'a Place)>,
    /// Taken besides, whatever is stated.
    pub(super) extra: u64,
    /// The least and most that it gets if it states nothing.
    pub(super) unstated: (u64, u64),
    pub(super) place: &'a Place,
}

/// Something that is divided among claims.
pub(super) struct Pool<'a> {
    pub(super) what: &'a str,
    /// Whose it is, such as "the device".
    pub(super) owner: &'a str,
    pub(super) total: u64,
    /// Unstated sizes are a multiple of this, where they can be.
    pub(super) unit: u64,
    pub(super) show: fn(u64) -> String,
    pub(super) remedy: &'a str,
}

impl Pool<'_> {
    /// Gives each claim what it states, and the others equal parts of the rest.
    pub(super) fn divide(&self, claims: &[Claim]) -> Result<Vec<u64>> {
        let least = |claim: &Claim| claim.extra + claim.stated.map_or(claim.unstated.0, |stated| stated.0);
        let (show, mut left) = (self.show, self.total);
        // Those that state nothing go first, so that the blame falls on a size that can be changed.
        let by_blame = claims
            .iter()
            .filter(|claim| claim.stated.is_none())
            .chain(claims.iter().filter(|claim| claim.stated.is_some()));
        for claim in by_blame {
            left = left.checked_sub(least(claim)).ok_or_else(|| {
                let (asked, has) = (show(claims.iter().map(least).fold(0, u64::saturating_add)), show(self.total));
                let label = format!(
                    "\"{}\" needs {}; the others leave {}",
                    claim.name.escape_debug(),
                    show(least(claim)),
                    show(left)
                );
                Error::new(format!("tenants ask for {asked} of {}, but {} has {has}", self.what, self.owner))
                    .at(claim.stated.map_or(claim.place, |stated| stated.1), label)
                    .remedy(self.remedy)
            })?;
        }
        let mut sizes: Vec<_> = claims.iter().map(|claim| least(claim) - claim.extra).collect();
        let mut open: Vec<_> = (0..claims.len()).filter(|&index| claims[index].stated.is_none()).collect();
        // From the neediest down, so that one whose least is above an equal part takes it out of the others' parts.
        open.sort_by_key(|&index| std::cmp::Reverse(sizes[index]));
        left += open.iter().map(|&index| sizes[index]).sum::<u64>();
        let mut part = 0;
        for (done, &index) in open.iter().enumerate() {
            if part == 0 && sizes[index] <= left / (open.len() - done) as u64 {
                part = left / (open.len() - done) as u64;
                part -= part % if part >= self.unit { self.unit } else { WORD_BYTES };
            }
            sizes[index] = sizes[index].max(part.min(claims[index].unstated.1));
            left -= sizes[index];
        }
        Ok(sizes)
    }
}

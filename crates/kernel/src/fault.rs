//! Why a run was stopped, in words that lead to the line at fault.

use crate::layout::{MAX_REGION_BYTES, Region};
use crate::{Access, Hart};

/// What was wrong with an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Cause {
    /// It is not part of RV32IMAC.
    Illegal,
    /// It touched memory that is not the tenant's, or wrote what it may only read.
    Access { access: Access, address: u32, bytes: u32 },
    /// It was an atomic on a word that is not aligned.
    Misaligned { address: u32 },
    /// It led outside the code.
    Jump { target: u32 },
}

impl Cause {
    /// The cause in words, given the hart that met it.
    pub fn explain(self, hart: &Hart) -> String {
        match self {
            Self::Illegal => "illegal instruction".into(),
            Self::Access { access, address, bytes } => {
                let verb = ["load", "store", "atomic"][access as usize];
                format!("{bytes}-byte {verb} at {}", hart.explain_range(address, bytes))
            }
            Self::Misaligned { address } => format!("atomic at {address:#010x}, which is not a multiple of 4"),
            Self::Jump { target } => format!("jump to {target:#010x}, outside its code"),
        }
    }
}

impl Hart {
    /// Names an address that could not be accessed, and says why.
    pub fn explain_range(&self, address: u32, bytes: u32) -> String {
        // An address nearer to the start of the next region than to the end of its own ran off that one's start.
        let own = Region::of(address).filter(|&region| {
            let beyond = (address - region.start()).saturating_sub(self.len(region));
            beyond < (MAX_REGION_BYTES - self.len(region)).div_ceil(2).max(1)
        });
        let next = Region::of(address.wrapping_add(MAX_REGION_BYTES)).filter(|_| address >= MAX_REGION_BYTES / 2);
        let why = match (own, next) {
            (Some(region), _) if bytes <= self.readable_bytes(address) => format!("in {region}, which is read-only"),
            (Some(region), _) => {
                format!("offset {} of {region}, which has {} bytes", address - region.start(), self.len(region))
            }
            (None, Some(Region::Stack)) => format!("a stack overflow: the stack has {} bytes", self.len(Region::Stack)),
            (None, Some(region)) => format!("{} before the start of {region}", region.start() - address),
            (None, None) if address < 4096 => "a null pointer".into(),
            (None, None) => "outside its memory".into(),
        };
        format!("{address:#010x} ({why})")
    }
}

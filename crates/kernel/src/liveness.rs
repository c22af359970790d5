//! Which registers may still be read, at every site. Generated code need not keep the others.

use crate::isa::Op;
use crate::timing::Site;

/// `a0` to `a7`: what a call may read.
pub(crate) const CALL_ARGUMENTS: u32 = 0xff << 10;

/// Where the jump or branch at `index` goes, if that is inside the code.
pub(crate) fn target(sites: &[Site], index: usize) -> Option<usize> {
    index.checked_add_signed(sites[index].instruction.imm as isize / 2).filter(|&target| target + 1 < sites.len())
}

/// For each site, the mask of the registers that are live before it.
pub(crate) fn live_registers(sites: &[Site]) -> Vec<u32> {
    let mut predecessors = vec![Vec::new(); sites.len()];
    let mut live = Vec::with_capacity(sites.len());
    for (index, Site { instruction, .. }) in sites.iter().enumerate() {
        if matches!(instruction.op, Op::Jal | Op::Branch(_))
            && let Some(target) = target(sites, index)
        {
            predecessors[target].push(index);
        }
        if !matches!(instruction.op, Op::Jal | Op::Jalr | Op::Illegal) {
            predecessors[index + usize::from(instruction.halfwords)].push(index);
        }
        live.push(match instruction.op {
            // A kernel need not keep to the calling convention, so anything may be read after an indirect jump.
            Op::Jalr | Op::Illegal => !1,
            Op::Ecall => CALL_ARGUMENTS,
            _ => instruction.reads(),
        });
    }
    let mut changed: Vec<_> = (0..sites.len()).collect();
    while let Some(index) = changed.pop() {
        for &before in &predecessors[index] {
            let grown = live[before] | live[index] & !sites[before].instruction.writes();
            if grown != live[before] {
                live[before] = grown;
                changed.push(before);
            }
        }
    }
    live
}

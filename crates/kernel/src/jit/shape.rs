//! Which sites a unit covers, and how control and registers flow among them.

use rustc_hash::FxHashMap;

use super::trace::Trace;
use crate::interpret::{History, Seen};
use crate::isa::Op;
use crate::liveness;
use crate::program::Code;

/// Cranelift's time grows faster than a function's size, so units are bounded.
const MAX_SITES: usize = 1000;

#[derive(Clone, Copy, Default)]
pub(super) struct Member {
    /// Edges that lead to it.
    pub(super) predecessors: u32,
    /// Registers that the unit may have written before it.
    pub(super) dirty: u32,
}

pub(crate) struct Shape {
    pub(super) entry: usize,
    pub(super) members: FxHashMap<usize, Member>,
    /// By the head of each loop that has one.
    pub(super) traces: FxHashMap<usize, Trace>,
    /// Registers that any member reads or writes.
    pub(super) named: u32,
}

impl Shape {
    /// Covers what has been seen to run from `entry`, calls and returns included, up to the next `ecall`.
    pub(crate) fn new(code: &Code, history: &History, entry: usize) -> Self {
        let mut shape = Self { entry, members: FxHashMap::default(), traces: FxHashMap::default(), named: 0 };
        let mut edges = std::collections::VecDeque::from([entry]);
        while let Some(index) = edges.pop_front() {
            if let Some(member) = shape.members.get_mut(&index) {
                member.predecessors += 1;
            } else if is_compilable(code, history, index) && shape.members.len() < MAX_SITES {
                let instruction = &code.sites[index].instruction;
                shape.members.insert(index, Member { predecessors: 1, dirty: 0 });
                shape.named |= instruction.reads() | instruction.writes();
                // Whole blocks first, and the nearest blocks first.
                for next in successors(code, history, index) {
                    if instruction.is_sequential() { edges.push_front(next) } else { edges.push_back(next) }
                }
            }
        }
        let mut changed: Vec<_> = shape.members.keys().copied().collect();
        changed.sort_unstable_by(|a, b| b.cmp(a));
        while let Some(index) = changed.pop() {
            let dirty = shape.members[&index].dirty | code.sites[index].instruction.writes();
            for next in successors(code, history, index) {
                if let Some(member) = shape.members.get_mut(&next).filter(|member| dirty & !member.dirty != 0) {
                    member.dirty |= dirty;
                    changed.push(next);
                }
            }
        }
        shape.find_traces(code, history);
        shape
    }

    fn find_traces(&mut self, code: &Code, history: &History) {
        let mut heads: Vec<_> =
            self.members.iter().filter(|(_, member)| member.predecessors > 1).map(|(&index, _)| index).collect();
        heads.sort_unstable();
        for head in heads {
            let Some(trace) = Trace::find(code, history, head, |index| self.members.contains_key(&index)) else {
                continue;
            };
            // Each copy of a branch leads to the side that leaves the trace, so paths join there.
            for &(index, taken) in
                trace.steps.iter().filter(|step| matches!(code.sites[step.0].instruction.op, Op::Branch(_)))
            {
                self.members
                    .entry(successors(code, history, index)[usize::from(taken)])
                    .and_modify(|side| side.predecessors += 1);
            }
            self.traces.insert(head, trace);
            if self.len() > 2 * MAX_SITES {
                break;
            }
        }
    }

    /// The instructions that will be compiled.
    pub(crate) fn len(&self) -> usize {
        self.members.len() + self.traces.values().map(|trace| trace.copies * trace.steps.len()).sum::<usize>()
    }

    /// Whether `index` is a member that only one edge leads to.
    pub(super) fn continues_path(&self, index: usize) -> bool {
        self.members.get(&index).is_some_and(|member| member.predecessors == 1)
    }
}

pub(super) fn is_compilable(code: &Code, history: &History, index: usize) -> bool {
    let jumps = matches!(code.sites[index].instruction.op, Op::Jal | Op::Branch(_));
    history.seen[index] != Seen::Never && (!jumps || liveness::target(&code.sites, index).is_some())
}

fn successors(code: &Code, history: &History, index: usize) -> Vec<usize> {
    let instruction = &code.sites[index].instruction;
    let next = index + usize::from(instruction.halfwords);
    let target = liveness::target(&code.sites, index).into_iter();
    match instruction.op {
        Op::Jal => target.collect(),
        Op::Branch(_) => target.chain([next]).collect(),
        Op::Jalr => {
            history.targets[&index].iter().filter(|&&pc| code.site(pc).is_some()).map(|&pc| Code::index(pc)).collect()
        }
        Op::Ecall => Vec::new(),
        _ => vec![next],
    }
}

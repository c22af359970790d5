//! Divides a client's memory among its requests' buffers.

use std::collections::BTreeMap;

/// A cache line, so that no two buffers share one.
const ALIGN: usize = 64;

/// The only right to some of the memory.
#[derive(Default)]
pub(crate) struct Block {
    offset: usize,
    bytes: usize,
}

impl Block {
    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

/// First fit.
pub(super) struct Arena {
    /// The length of each free stretch, by its offset. No two touch.
    free: BTreeMap<usize, usize>,
}

impl Arena {
    pub(super) fn new(bytes: usize) -> Self {
        Self { free: BTreeMap::from([(0, bytes)]) }
    }

    /// What a buffer of `bytes` takes.
    pub(super) fn footprint(bytes: usize) -> usize {
        bytes.checked_next_multiple_of(ALIGN).unwrap_or(usize::MAX)
    }

    pub(super) fn take(&mut self, bytes: usize) -> Option<Block> {
        let bytes = Self::footprint(bytes);
        if bytes == 0 {
            return Some(Block::default());
        }
        let (&offset, &room) = self.free.iter().find(|&(_, &room)| room >= bytes)?;
        self.free.remove(&offset);
        self.free.extend((room > bytes).then_some((offset + bytes, room - bytes)));
        Some(Block { offset, bytes })
    }

    pub(super) fn give_back(&mut self, Block { offset, bytes }: Block) {
        if bytes == 0 {
            return;
        }
        let end = offset + bytes + self.free.remove(&(offset + bytes)).unwrap_or(0);
        let before = self.free.range(..offset).next_back().filter(|&(start, room)| start + room == offset);
        let start = before.map_or(offset, |(&start, _)| start);
        self.free.insert(start, end - start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_never_overlap_and_join_again_in_any_order() {
        for stride in [1, 2, 3, 4, 5, 6] {
            let mut arena = Arena::new(28 * ALIGN);
            let mut blocks: Vec<_> = (1..=7).map(|lines| arena.take(lines * ALIGN - 1)).collect();
            let ends = |block: &Option<Block>| block.as_ref().map(|it| [it.offset, it.offset + it.bytes]).unwrap();
            assert!(blocks.windows(2).all(|pair| ends(&pair[0])[1] <= ends(&pair[1])[0]));
            assert!(arena.take(1).is_none());
            (0..7).for_each(|step| arena.give_back(blocks[step * stride % 7].take().unwrap()));
            assert_eq!(arena.take(28 * ALIGN).map(|block| block.offset), Some(0));
        }
    }
}

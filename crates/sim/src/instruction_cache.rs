//! A cluster's instruction cache. Each line that a slice fetched is looked up once, when the slice has run.

use std::ops::Range;

use fairlane_scenario::InstructionCache as Geometry;

const EMPTY: u32 = u32::MAX;
/// Lines are scanned this many at a time.
const GROUP: usize = 8;

pub(crate) struct InstructionCache {
    /// 1 for each line of all programs that is in the cache.
    resident: Vec<u8>,
    /// The line in each way of each set.
    tags: Vec<u32>,
    ways: usize,
    /// The state of the shift register that chooses what to replace.
    random: u32,
}

impl InstructionCache {
    pub(crate) fn new(geometry: &Geometry, all_lines: usize) -> Self {
        let tags = vec![EMPTY; (geometry.size / geometry.line) as usize];
        Self { resident: vec![0; all_lines + GROUP], tags, ways: geometry.ways as usize, random: 1 }
    }

    /// Loads as many of `lines` as fit.
    pub(crate) fn warm(&mut self, lines: Range<usize>) {
        lines.take(self.tags.len()).for_each(|line| self.load(line));
    }

    /// Looks up and clears the marks in `fetched`, which are for a program's `lines`. Gives the number of misses.
    #[inline(always)]
    pub(crate) fn fetch(&mut self, lines: &Range<usize>, fetched: &mut [u8]) -> u32 {
        // Most kernels are one group, and hit. Only absent lines' marks are read, one by one: a wide load would have
        // to wait for the narrow stores that have just made them.
        if lines.len() <= GROUP
            && let (Some(marks), Some(resident)) =
                (fetched.first_chunk_mut::<GROUP>(), self.resident[lines.start..].first_chunk())
        {
            let own = 0x0101_0101_0101_0101u64.unbounded_shr(8 * (GROUP - lines.len()) as u32);
            let mut absent = own & !u64::from_le_bytes(*resident);
            while absent != 0 && marks[absent.trailing_zeros() as usize / 8] == 0 {
                absent &= absent - 1;
            }
            if absent == 0 {
                *marks = [0; GROUP];
                return 0;
            }
        }
        self.fetch_groups(lines, fetched)
    }

    #[inline(never)]
    fn fetch_groups(&mut self, lines: &Range<usize>, fetched: &mut [u8]) -> u32 {
        let (mut misses, mut first) = (0, lines.start);
        for marks in fetched.as_chunks_mut::<GROUP>().0 {
            if first >= lines.end {
                break;
            }
            let resident = self.resident[first..first + GROUP].first_chunk().expect("there is a group to spare");
            let missing = u64::from_le_bytes(std::mem::take(marks)) & !u64::from_le_bytes(*resident);
            if missing != 0 {
                misses += self.load_group(first, missing);
            }
            first += GROUP;
        }
        misses
    }

    /// Loads the lines from `first` whose bytes are set in `missing`, and counts them.
    #[inline(never)]
    fn load_group(&mut self, first: usize, missing: u64) -> u32 {
        (0..GROUP).filter(|line| missing >> (8 * line) & 1 == 1).for_each(|line| self.load(first + line));
        missing.count_ones()
    }

    fn load(&mut self, line: usize) {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 17;
        self.random ^= self.random << 5;
        let first = (line * self.ways) & (self.tags.len() - 1);
        let set = &mut self.tags[first..first + self.ways];
        // Ways fill in order, so a set is full once its last is.
        let is_full = set[self.ways - 1] != EMPTY;
        let way = if is_full {
            (self.random >> 8) as usize & (self.ways - 1)
        } else {
            set.partition_point(|&tag| tag != EMPTY)
        };
        if let Some(evicted) = self.resident.get_mut(std::mem::replace(&mut set[way], line as u32) as usize) {
            *evicted = 0;
        }
        self.resident[line] = 1;
    }
}

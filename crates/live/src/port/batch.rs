//! Frames in a worker's own memory.

use fairlane_traffic::Class;

/// The most frames that a port is asked for at once.
pub(crate) const BATCH_FRAMES: usize = 64;
/// Beyond the MTU: for a link header that a packet's size does not count, or the headers that a `udp` port makes up.
pub(crate) const HEADER_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Frame {
    at: u32,
    len: u32,
    /// What it counts as. A frame above the MTU has only its start here.
    pub(crate) size: u32,
    pub(crate) has_failed: bool,
    pub(crate) class: Class,
}

impl Frame {
    /// What it is taken to cost a port, beside other frames. Having one at all is like copying a kilobyte.
    #[inline(always)]
    pub(crate) fn weight(&self) -> u64 {
        1024 + u64::from(self.len)
    }
}

pub(crate) struct Batch {
    /// Room for as many frames of the largest size as it may hold.
    bytes: Vec<u8>,
    pub(crate) frames: Vec<Frame>,
    end: usize,
    capacity: usize,
    slot_bytes: usize,
    /// Whether the port has given each frame its class.
    pub(crate) is_classified: bool,
}

impl Batch {
    pub(crate) fn new(capacity: usize, mtu: u32) -> Self {
        // An odd number of lines, so that slots do not meet in the host's cache.
        let slot_bytes = ((mtu as usize + HEADER_BYTES).div_ceil(64) | 1) * 64;
        let (bytes, frames) = (vec![0; capacity * slot_bytes], Vec::with_capacity(capacity));
        Self { bytes, frames, end: 0, capacity, slot_bytes, is_classified: false }
    }

    #[inline(always)]
    pub(crate) fn room(&self) -> usize {
        self.capacity - self.frames.len()
    }

    /// Where the next frame goes, unless it is full.
    #[inline(always)]
    pub(crate) fn space(&mut self) -> &mut [u8] {
        &mut self.bytes[self.end..][..self.slot_bytes]
    }

    /// Adds the frame that is in the [`space`](Self::space), as far as that holds it.
    #[inline(always)]
    pub(crate) fn push(&mut self, len: usize, size: u32, class: Class) {
        let len = len.min(self.slot_bytes);
        self.frames.push(Frame { at: self.end as u32, len: len as u32, size, has_failed: false, class });
        self.end += len.next_multiple_of(64);
    }

    /// Adds a copy of `frame`.
    #[inline]
    pub(crate) fn push_copy(&mut self, frame: &[u8], size: u32, class: Class) {
        self.space()[..frame.len()].copy_from_slice(frame);
        self.push(frame.len(), size, class);
    }

    /// All the spaces of an empty batch, to be filled at once.
    pub(crate) fn slots(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.bytes.chunks_mut(self.slot_bytes)
    }

    /// Adds the frame that starts at `at` in one of the [`slots`](Self::slots), and gives its bytes.
    pub(crate) fn push_slot(&mut self, slot: usize, at: usize, size: usize) -> &mut [u8] {
        let (len, at) = (size.min(self.slot_bytes - at), slot * self.slot_bytes + at);
        self.frames.push(Frame { at: at as u32, len: len as u32, size: size as u32, ..Frame::default() });
        &mut self.bytes[at..][..len]
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, frame: &Frame) -> &[u8] {
        &self.bytes[frame.at as usize..][..frame.len as usize]
    }

    #[inline(always)]
    pub(crate) fn frame(&self, index: usize) -> &[u8] {
        self.bytes(&self.frames[index])
    }

    /// The frame at `index` will never leave.
    pub(crate) fn fail(&mut self, index: usize) {
        self.frames[index].has_failed = true;
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.frames.clear();
        (self.end, self.is_classified) = (0, false);
    }

    /// Removes the first `count` frames.
    #[inline]
    pub(crate) fn remove(&mut self, count: usize) {
        let Some(start) = self.frames.get(count).map(|frame| frame.at) else { return self.clear() };
        if count > 0 {
            self.frames.drain(..count);
            self.frames.iter_mut().for_each(|frame| frame.at -= start);
            self.bytes.copy_within(start as usize..self.end, 0);
            self.end -= start as usize;
        }
    }
}

//! One pair of memif rings. The client always moves the head, and the server the tail: towards the server the head
//! brings frames, and towards the client it brings empty buffers.
//!
//! The peer may write anything. So a descriptor is copied once and then checked, and our own place is kept privately.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU16, Ordering, fence};

use fairlane_kernel::prefetch;
use fairlane_shm::Mapping;
use fairlane_traffic::Class;

use crate::port::{BATCH_FRAMES, Batch, Port};

/// Of the buffers that a client makes. A longer frame takes a chain of them.
pub(super) const BUFFER_BYTES: u32 = 2048;

const COOKIE: u32 = 0x03e3_1f20;
const FLAGS: usize = 4;
const HEAD: usize = 6;
const TAIL: usize = 64;
const DESCRIPTORS: usize = 128;
const DESCRIPTOR_BYTES: usize = 16;
/// In a ring's flags: its receiver is polling.
const NO_INTERRUPT: u16 = 1;
/// In a descriptor's: the frame goes on in the next.
const CONTINUES: u16 = 1;

#[derive(Clone, Copy)]
struct Descriptor {
    flags: u16,
    region: u16,
    bytes: u32,
    offset: u32,
}

pub(super) struct Ring {
    memory: Mapping,
    at: usize,
    slots: u16,
    /// The next slot for us to read or to fill.
    next: u16,
    interrupt: OwnedFd,
}

impl Ring {
    pub(super) fn bytes(log2_slots: u8) -> usize {
        DESCRIPTORS + (DESCRIPTOR_BYTES << log2_slots)
    }

    /// The ring that a client has made, if there is one at `at`.
    pub(super) fn found(memory: &Mapping, at: usize, log2_slots: u8, interrupt: OwnedFd) -> Option<Self> {
        let is_ring = memory.holds(at, Self::bytes(log2_slots))
            && at.is_multiple_of(8)
            && memory.u32_at(at).load(Ordering::Relaxed) == COOKIE
            && rustix::io::ioctl_fionbio(&interrupt, true).is_ok();
        is_ring.then(|| Self { memory: memory.clone(), at, slots: 1 << log2_slots, next: 0, interrupt })
    }

    /// A new one, whose buffers follow it at every `stride`.
    pub(super) fn make(memory: &Mapping, at: usize, log2_slots: u8, stride: usize, interrupt: OwnedFd) -> Self {
        let ring = Self { memory: memory.clone(), at, slots: 1 << log2_slots, next: 0, interrupt };
        memory.u32_at(at).store(COOKIE, Ordering::Relaxed);
        for slot in 0..ring.slots {
            let offset = at + Self::bytes(log2_slots).next_multiple_of(64) + usize::from(slot) * stride;
            memory.write(ring.place(slot) + 4, [BUFFER_BYTES, offset as u32].map(u32::to_ne_bytes).as_flattened());
        }
        ring
    }

    pub(super) fn interrupt(&self) -> BorrowedFd<'_> {
        self.interrupt.as_fd()
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU16 {
        self.memory.u16_at(self.at + offset)
    }

    #[inline(always)]
    fn place(&self, slot: u16) -> usize {
        self.at + DESCRIPTORS + DESCRIPTOR_BYTES * usize::from(slot & (self.slots - 1))
    }

    #[inline(always)]
    fn descriptor(&self, slot: u16) -> Descriptor {
        let mut bytes = [0; 12];
        self.memory.read(self.place(slot), &mut bytes);
        let [a, b, c, d, e, f, g, h, i, j, k, l] = bytes;
        Descriptor {
            flags: u16::from_ne_bytes([a, b]),
            region: u16::from_ne_bytes([c, d]),
            bytes: u32::from_ne_bytes([e, f, g, h]),
            offset: u32::from_ne_bytes([i, j, k, l]),
        }
    }

    #[inline(always)]
    fn describe(&self, slot: u16, flags: u16, bytes: u32) {
        self.memory.write(self.place(slot), &flags.to_ne_bytes());
        self.memory.write(self.place(slot) + 4, &bytes.to_ne_bytes());
    }

    /// The slots from `next` up to the peer's `word`, and `more`. It pairs with the peer's release of that word.
    #[inline(always)]
    fn available(&self, word: usize, more: u16) -> u16 {
        self.word(word).load(Ordering::Acquire).wrapping_add(more).wrapping_sub(self.next).min(self.slots)
    }
}

pub(super) struct Queue<const IS_SERVER: bool> {
    regions: Vec<Mapping>,
    rx: Ring,
    tx: Ring,
    /// Slots that are known to hold frames, and to be free. The peer's words are read only when these run short.
    readable: u16,
    writable: u16,
    /// Of the readable, those whose frames the cache has been asked for.
    prefetched: u16,
}

impl<const IS_SERVER: bool> Queue<IS_SERVER> {
    const OURS: usize = if IS_SERVER { TAIL } else { HEAD };
    const THEIRS: usize = if IS_SERVER { HEAD } else { TAIL };

    pub(super) fn new(regions: Vec<Mapping>, rx: Ring, tx: Ring) -> Self {
        let mut queue = Self { regions, rx, tx, readable: 0, writable: 0, prefetched: 0 };
        queue.set_asleep(false);
        queue.release();
        queue
    }

    /// Gives the slots that have been read back to the peer.
    #[inline(always)]
    fn release(&self) {
        let more = if IS_SERVER { 0 } else { self.rx.slots };
        self.rx.word(Self::OURS).store(self.rx.next.wrapping_add(more), Ordering::Release);
    }

    #[inline(always)]
    fn prefetch(&self, ring: &Ring, slots: std::ops::Range<u16>) {
        for descriptor in slots.map(|ahead| ring.descriptor(ring.next.wrapping_add(ahead))) {
            if let Some(region) = self.regions.get(usize::from(descriptor.region)) {
                prefetch(region.address(descriptor.offset as usize), 1);
            }
        }
    }

    /// Reads one frame into `space`, and gives its whole length; or 0, if its descriptors make no sense.
    #[inline(always)]
    fn read(&mut self, space: &mut [u8]) -> usize {
        let (mut len, mut is_sound) = (0, true);
        loop {
            let descriptor = self.rx.descriptor(self.rx.next);
            let continues = descriptor.flags & CONTINUES != 0;
            // Some senders never clear the flag.
            if !IS_SERVER || continues {
                self.rx.describe(self.rx.next, 0, BUFFER_BYTES);
            }
            (self.rx.next, self.readable) = (self.rx.next.wrapping_add(1), self.readable - 1);
            let (offset, bytes) = (descriptor.offset as usize, descriptor.bytes as usize);
            let part = len.min(space.len())..(len + bytes).min(space.len());
            let region = self.regions.get(usize::from(descriptor.region)).filter(|region| region.holds(offset, bytes));
            is_sound &= region.and_then(|region| region.read(offset, &mut space[part])).is_some();
            len += bytes;
            if !continues || self.readable == 0 {
                return if is_sound && !continues { len } else { 0 };
            }
        }
    }

    /// Writes one frame, and says whether the peer's buffers could take it. `None` if there are too few for now.
    #[inline(always)]
    fn write(&mut self, frame: &[u8]) -> Option<bool> {
        let capacity = |descriptor: Descriptor| if IS_SERVER { descriptor.bytes } else { BUFFER_BYTES } as usize;
        let first = self.tx.descriptor(self.tx.next);
        if self.writable > 0 && frame.len() <= capacity(first) {
            return Some(self.put(first, frame, 0));
        }
        let (mut slots, mut room) = (0, 0);
        // A descriptor's length is its room only until it is written, so none is until all are known to be there.
        while room < frame.len() {
            if slots == self.writable {
                return (slots == self.tx.slots).then_some(false);
            }
            room += capacity(self.tx.descriptor(self.tx.next.wrapping_add(slots)));
            slots += 1;
        }
        let (mut rest, mut is_sound) = (frame, true);
        for left in (0..slots).rev() {
            let descriptor = self.tx.descriptor(self.tx.next);
            let part = rest.split_off(..capacity(descriptor).min(rest.len())).unwrap_or_default();
            is_sound &= self.put(descriptor, part, if left > 0 { CONTINUES } else { 0 });
        }
        Some(is_sound)
    }

    /// Fills the next slot, and says whether its buffer was where the `descriptor` says.
    #[inline(always)]
    fn put(&mut self, descriptor: Descriptor, part: &[u8], flags: u16) -> bool {
        let region = self.regions.get(usize::from(descriptor.region));
        let is_sound = region.and_then(|region| region.write(descriptor.offset as usize, part)).is_some();
        self.tx.describe(self.tx.next, flags, part.len() as u32);
        (self.tx.next, self.writable) = (self.tx.next.wrapping_add(1), self.writable - 1);
        is_sound
    }
}

impl<const IS_SERVER: bool> Port for Queue<IS_SERVER> {
    fn receive(&mut self, batch: &mut Batch) {
        const AHEAD: u16 = BATCH_FRAMES as u16;
        if self.readable < 2 * AHEAD {
            self.readable = self.rx.available(Self::THEIRS, 0);
        }
        if self.readable == 0 {
            return;
        }
        self.prefetch(&self.rx, self.prefetched..self.readable.min(AHEAD));
        while self.readable > 0 && batch.room() > 0 {
            let len = self.read(batch.space());
            batch.push(len, len.try_into().unwrap_or(u32::MAX), Class::default());
        }
        self.release();
        // The next batch crosses from the peer's cache while this one is being handled.
        self.prefetched = self.readable.min(AHEAD);
        self.prefetch(&self.rx, 0..self.prefetched);
    }

    fn transmit(&mut self, batch: &mut Batch) -> usize {
        let more = if IS_SERVER { 0 } else { self.tx.slots };
        if usize::from(self.writable) < batch.frames.len() {
            self.writable = self.tx.available(Self::THEIRS, more);
        }
        self.prefetch(&self.tx, 0..self.writable.min(batch.frames.len() as u16));
        let mut done = 0;
        while done < batch.frames.len() {
            match self.write(batch.frame(done)) {
                Some(true) => {}
                Some(false) => batch.fail(done),
                None => {
                    self.writable = 0;
                    break;
                }
            }
            done += 1;
        }
        if done > 0 {
            self.tx.word(Self::OURS).store(self.tx.next, Ordering::Release);
            if self.tx.word(FLAGS).load(Ordering::Relaxed) & NO_INTERRUPT == 0 {
                rustix::io::write(&self.tx.interrupt, &1u64.to_ne_bytes()).ok();
            }
        }
        done
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        Some(self.rx.interrupt())
    }

    fn set_asleep(&mut self, is_asleep: bool) {
        self.rx.word(FLAGS).store(if is_asleep { 0 } else { NO_INTERRUPT }, Ordering::Relaxed);
        fence(Ordering::SeqCst);
    }
}

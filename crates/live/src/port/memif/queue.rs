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

/// The most of a peer's buffers that a frame is spread over.
const MAX_CHAIN: u16 = 128;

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
    /// The descriptors of the first readable slots.
    ahead: Vec<Descriptor>,
}

impl<const IS_SERVER: bool> Queue<IS_SERVER> {
    const OURS: usize = if IS_SERVER { TAIL } else { HEAD };
    const THEIRS: usize = if IS_SERVER { HEAD } else { TAIL };

    pub(super) fn new(regions: Vec<Mapping>, rx: Ring, tx: Ring) -> Self {
        let mut queue = Self { regions, rx, tx, readable: 0, writable: 0, ahead: Vec::with_capacity(BATCH_FRAMES) };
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

    /// Copies the descriptors of up to a batch of readable slots, and asks the cache for their frames.
    #[inline(always)]
    fn look_ahead(&mut self) {
        for ahead in self.ahead.len() as u16..self.readable.min(BATCH_FRAMES as u16) {
            let descriptor = self.rx.descriptor(self.rx.next.wrapping_add(ahead));
            if let Some(region) = self.regions.get(usize::from(descriptor.region)) {
                prefetch(region.address(descriptor.offset as usize), 1);
            }
            self.ahead.push(descriptor);
        }
    }

    /// Takes the next slot, which has this `descriptor`, and reads as much of it as `space` holds. Says whether it
    /// made sense.
    #[inline(always)]
    fn take(&mut self, descriptor: Descriptor, space: &mut [u8]) -> bool {
        // Some senders never clear the flag.
        if !IS_SERVER || descriptor.flags & CONTINUES != 0 {
            self.rx.describe(self.rx.next, 0, BUFFER_BYTES);
        }
        (self.rx.next, self.readable) = (self.rx.next.wrapping_add(1), self.readable - 1);
        let (offset, bytes) = (descriptor.offset as usize, descriptor.bytes as usize);
        let (region, len) = (self.regions.get(usize::from(descriptor.region)), bytes.min(space.len()));
        region.is_some_and(|region| region.holds(offset, bytes) && region.read(offset, &mut space[..len]).is_some())
    }

    /// Reads a frame of several slots into `space`, and gives its whole length; or 0, if they make no sense.
    #[cold]
    fn read_chain(&mut self, space: &mut [u8]) -> usize {
        let (mut len, mut is_sound) = (0, true);
        loop {
            let (descriptor, at) = (self.rx.descriptor(self.rx.next), len.min(space.len()));
            is_sound &= self.take(descriptor, &mut space[at..]);
            len += descriptor.bytes as usize;
            let continues = descriptor.flags & CONTINUES != 0;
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
            let is_hopeless = slots == self.tx.slots.min(MAX_CHAIN);
            if is_hopeless || slots == self.writable {
                return is_hopeless.then_some(false);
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
        if usize::from(self.readable) < 2 * BATCH_FRAMES {
            self.readable = self.rx.available(Self::THEIRS, 0).max(self.readable);
        }
        if self.readable == 0 {
            return;
        }
        self.look_ahead();
        let (ahead, mut plain) = (std::mem::take(&mut self.ahead), 0);
        for &descriptor in ahead.iter().take(batch.room()).take_while(|descriptor| descriptor.flags & CONTINUES == 0) {
            let len = if self.take(descriptor, batch.space()) { descriptor.bytes } else { 0 };
            batch.push(len as usize, len, Class::default());
            plain += 1;
        }
        let has_chain = plain < ahead.len();
        self.ahead = ahead;
        self.ahead.clear();
        while has_chain && self.readable > 0 && batch.room() > 0 {
            let len = self.read_chain(batch.space());
            batch.push(len, len.try_into().unwrap_or(u32::MAX), Class::default());
        }
        self.release();
        // The next batch crosses from the peer's cache while this one is being handled.
        self.look_ahead();
    }

    fn transmit(&mut self, batch: &mut Batch) -> usize {
        let more = if IS_SERVER { 0 } else { self.tx.slots };
        if usize::from(self.writable) < batch.frames.len() {
            self.writable = self.tx.available(Self::THEIRS, more);
        }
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

//! A tenant's host memory and event queue, in one file that its own process maps. `docs/host.md` gives the layout, and
//! `sdk/host/fairlane_host.h` reads it.
//!
//! Each worker has a ring of its own. The node keeps its place in that privately, and reads back only the tail. So a
//! tenant that scribbles here can lose or garble its own events, and no more.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{Ordering, fence};

use rustix::thread::futex;

use crate::Mapping;

const MAGIC: u32 = u32::from_le_bytes(*b"FLNH");
const VERSION: u32 = 1;
/// Set by the node when the tenant is gone.
const CLOSED: usize = 40;
/// Set by the reader before it sleeps; cleared by whoever wakes it.
const SLEEPING: usize = 64;
const RINGS: usize = 128;

/// Within a ring: the bytes written, the events that found no room, the bytes read, and the records.
const HEAD: usize = 0;
const LOST: usize = 8;
const TAIL: usize = 64;
const RECORDS: usize = 128;
/// A record is its length, its kind and its bytes, padded to this.
const RECORD_ALIGN: usize = 8;
/// The kind of the record that fills the end of a ring, where the next one does not fit.
const PADDING: u32 = 0;

const MIN_RING_BYTES: usize = 256 << 10;
/// A multiple of every size of page.
const MEMORY_ALIGN: usize = 64 << 10;

/// What an event tells of.
#[derive(Clone, Copy, Debug)]
pub enum EventKind {
    /// Bytes that the kernel delivered.
    Delivered = 1,
    /// A DMA that asked for an event: its offset and length, as 64-bit words.
    DmaToHost = 2,
    /// Likewise.
    DmaFromHost = 3,
    /// A fault, or a suspension: its name in the report.
    Fault = 4,
}

/// One tenant's file. Dropping it [closes](Self::close) it.
pub struct HostMemory {
    file: OwnedFd,
    mapping: Mapping,
    ring_bytes: usize,
    memory_at: usize,
}

impl HostMemory {
    /// With `memory_bytes` for DMA, and so many `rings` for events of up to `event_bytes`.
    pub fn new(memory_bytes: u64, rings: u32, event_bytes: u32) -> io::Result<Self> {
        let ring_bytes = (4 * event_bytes as usize).next_power_of_two().max(MIN_RING_BYTES);
        let memory_at = (RINGS + rings as usize * (RECORDS + ring_bytes)).next_multiple_of(MEMORY_ALIGN);
        let (mapping, file) = Mapping::create("fairlane-host", memory_at + memory_bytes as usize)?;
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        let header =
            [pair(MAGIC, VERSION), memory_at as u64, memory_bytes, RINGS as u64, pair(rings, ring_bytes as u32)];
        mapping.write(0, header.map(u64::to_le_bytes).as_flattened());
        Ok(Self { file, mapping, ring_bytes, memory_at })
    }

    /// The file, for the tenant's process.
    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// The pages, and where in them the memory for DMA starts.
    pub fn memory(&self) -> (&Mapping, usize) {
        (&self.mapping, self.memory_at)
    }

    /// Tells the tenant's process that the tenant is gone.
    pub fn close(&self) {
        self.mapping.u32_at(CLOSED).store(1, Ordering::Release);
        wake(&self.mapping);
    }

    /// The writer of a ring that has had none.
    pub fn writer(&self, ring: usize) -> EventWriter {
        let at = RINGS + ring * (RECORDS + self.ring_bytes);
        assert!(at + RECORDS + self.ring_bytes <= self.memory_at, "there is such a ring");
        let (mapping, ring_bytes) = (self.mapping.clone(), self.ring_bytes as u64);
        EventWriter { mapping, at, ring_bytes, head: 0, tail: 0, lost: 0 }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        self.close();
    }
}

fn wake(mapping: &Mapping) {
    // With the reader's fence between setting the word and looking again, one of the two sees the other.
    fence(Ordering::SeqCst);
    let sleeping = mapping.u32_at(SLEEPING);
    if sleeping.load(Ordering::Relaxed) != 0 {
        sleeping.store(0, Ordering::Relaxed);
        futex::wake(sleeping, futex::Flags::empty(), 1).ok();
    }
}

/// One worker's end of the event queue.
pub struct EventWriter {
    mapping: Mapping,
    at: usize,
    ring_bytes: u64,
    head: u64,
    /// As it was when last read.
    tail: u64,
    lost: u64,
}

impl EventWriter {
    /// Adds an event, and says whether there was room. The reader sees it after [`publish`](Self::publish).
    pub fn push(&mut self, kind: EventKind, bytes: &[u8]) -> bool {
        let record_bytes = (RECORD_ALIGN + bytes.len().next_multiple_of(RECORD_ALIGN)) as u64;
        let to_end = self.ring_bytes - (self.head & (self.ring_bytes - 1));
        let needed = record_bytes + if record_bytes > to_end { to_end } else { 0 };
        let has_room =
            |writer: &Self| writer.head.wrapping_sub(writer.tail).saturating_add(needed) <= writer.ring_bytes;
        if !has_room(self) {
            // Pairs with the reader's release, after which it looks at those records no more.
            self.tail = self.mapping.u64_at(self.at + TAIL).load(Ordering::Acquire);
        }
        if !has_room(self) {
            self.lost += 1;
            self.mapping.u64_at(self.at + LOST).store(self.lost, Ordering::Relaxed);
            return false;
        }
        if record_bytes > to_end {
            self.begin(PADDING, to_end as usize - RECORD_ALIGN);
        }
        let at = self.begin(kind as u32, bytes.len());
        self.mapping.write(at, bytes);
        true
    }

    /// Writes a record's header, and gives the place of its bytes.
    fn begin(&mut self, kind: u32, bytes: usize) -> usize {
        let at = self.at + RECORDS + (self.head & (self.ring_bytes - 1)) as usize;
        self.mapping.write(at, [bytes as u32, kind].map(u32::to_le_bytes).as_flattened());
        self.head += (RECORD_ALIGN + bytes.next_multiple_of(RECORD_ALIGN)) as u64;
        at + RECORD_ALIGN
    }

    /// Shows the reader all events so far, with the DMA before them, and wakes it if it sleeps.
    pub fn publish(&mut self) {
        // Pairs with the reader's acquire of the head.
        self.mapping.u64_at(self.at + HEAD).store(self.head, Ordering::Release);
        wake(&self.mapping);
    }
}

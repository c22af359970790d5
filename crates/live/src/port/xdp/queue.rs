//! One AF_XDP socket, with its four rings; and the way back into the host's stack.

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fairlane_kernel::prefetch;
use fairlane_shm::Mapping;
use fairlane_traffic::{Class, ETHERNET_BYTES, finish_offloaded};
use rustix::io::Errno;
use rustix::net::xdp::{self, XdpRingOffset};
use rustix::net::{self, MMsgHdr, RecvFlags, SendAncillaryBuffer, SendFlags, sockopt};

use super::setup::Mode;
use crate::port::{BATCH_FRAMES, Batch, Port};

pub(super) const CHUNK_BYTES: usize = 4096;
pub(super) const RX_SLOTS: u32 = 2048;
pub(super) const TX_SLOTS: u32 = 512;
/// The chunks for receiving, and then those for sending.
pub(super) const UMEM_BYTES: usize = (RX_SLOTS + TX_SLOTS) as usize * CHUNK_BYTES;

/// In a descriptor's options: the frame goes on in the next.
const CONTINUES: u64 = 1 << 32;
const NEEDS_WAKEUP: u32 = 1;

struct Ring {
    memory: Mapping,
    offsets: XdpRingOffset,
    mask: u32,
    entry_bytes: usize,
    /// The next entry for us to read or to write.
    next: u32,
}

impl Ring {
    fn map(socket: &OwnedFd, page: u64, offsets: XdpRingOffset, slots: u32, entry_bytes: usize) -> io::Result<Self> {
        let memory = Mapping::of_kernel(socket, page, offsets.desc as usize + slots as usize * entry_bytes)?;
        Ok(Self { memory, offsets, mask: slots - 1, entry_bytes, next: 0 })
    }

    #[inline(always)]
    fn place(&mut self) -> usize {
        let index = self.next & self.mask;
        self.next = self.next.wrapping_add(1);
        self.offsets.desc as usize + index as usize * self.entry_bytes
    }

    /// An address, and in a ring of descriptors a length with options.
    #[inline(always)]
    fn take<const WORDS: usize>(&mut self) -> [u64; WORDS] {
        let (at, mut words) = (self.place(), [[0; 8]; WORDS]);
        self.memory.read(at, words.as_flattened_mut());
        words.map(u64::from_le_bytes)
    }

    #[inline(always)]
    fn put<const WORDS: usize>(&mut self, words: [u64; WORDS]) {
        let at = self.place();
        self.memory.write(at, words.map(u64::to_le_bytes).as_flattened());
    }

    /// Of a ring that Linux writes. It pairs with Linux's release of the index.
    #[inline(always)]
    fn readable(&self) -> u32 {
        self.memory.u32_at(self.offsets.producer as usize).load(Ordering::Acquire).wrapping_sub(self.next)
    }

    /// Of a ring that we write: the entries that Linux has yet to take.
    fn unread(&self) -> u32 {
        self.next.wrapping_sub(self.memory.u32_at(self.offsets.consumer as usize).load(Ordering::Acquire))
    }

    #[inline(always)]
    fn publish(&self, index: u64) {
        self.memory.u32_at(index as usize).store(self.next, Ordering::Release);
    }

    #[inline(always)]
    fn needs_wakeup(&self) -> bool {
        self.offsets.flags.is_none_or(|at| self.memory.u32_at(at as usize).load(Ordering::Relaxed) & NEEDS_WAKEUP != 0)
    }
}

/// Every chunk is in one ring or in `free`, and each ring has room for all of its chunks. So none is ever full.
pub(super) struct Queue {
    socket: OwnedFd,
    umem: Mapping,
    fill: Ring,
    rx: Ring,
    tx: Ring,
    completion: Ring,
    free: Vec<u64>,
    mode: Mode,
    /// Whether frames are in the ring that Linux has not begun to send.
    is_behind: bool,
    drops: u64,
}

impl Queue {
    pub(super) fn new([socket, umem]: [OwnedFd; 2], mode: Mode) -> io::Result<Self> {
        let offsets = sockopt::xdp_mmap_offsets(&socket)?;
        let mut fill = Ring::map(&socket, xdp::XDP_UMEM_PGOFF_FILL_RING, offsets.fr, RX_SLOTS, 8)?;
        let chunk = |number: u32| u64::from(number) * CHUNK_BYTES as u64;
        (0..RX_SLOTS).for_each(|number| fill.put([chunk(number)]));
        fill.publish(fill.offsets.producer);
        Ok(Self {
            umem: Mapping::of_kernel(umem, 0, UMEM_BYTES)?,
            rx: Ring::map(&socket, xdp::XDP_PGOFF_RX_RING, offsets.rx, RX_SLOTS, 16)?,
            tx: Ring::map(&socket, xdp::XDP_PGOFF_TX_RING, offsets.tx, TX_SLOTS, 16)?,
            completion: Ring::map(&socket, xdp::XDP_UMEM_PGOFF_COMPLETION_RING, offsets.cr, TX_SLOTS, 8)?,
            free: (RX_SLOTS..RX_SLOTS + TX_SLOTS).map(chunk).collect(),
            fill,
            socket,
            mode,
            is_behind: false,
            drops: 0,
        })
    }

    /// Has Linux send what is in the ring, and says whether the interface is up. In copy mode a call sends only some.
    fn kick(&mut self) -> bool {
        let mut unread = self.tx.unread();
        while unread > 0 && self.tx.needs_wakeup() {
            let outcome = net::send(&self.socket, &[], SendFlags::DONTWAIT);
            let before = std::mem::replace(&mut unread, self.tx.unread());
            if self.mode.is_zero_copy || unread == before {
                self.is_behind = outcome.is_err();
                return !matches!(outcome, Err(Errno::NETDOWN | Errno::NXIO));
            }
        }
        self.is_behind = false;
        true
    }
}

impl Port for Queue {
    fn receive(&mut self, batch: &mut Batch) {
        let mut readable = self.rx.readable();
        if readable == 0 {
            if self.mode.is_zero_copy && self.fill.needs_wakeup() {
                net::recv(&self.socket, &mut [0u8; 0], RecvFlags::DONTWAIT).ok();
            }
            if self.is_behind {
                self.kick();
            }
            return;
        }
        let first = self.rx.next;
        for _ in 0..readable.min(BATCH_FRAMES as u32) {
            let [address] = self.rx.take();
            prefetch(self.umem.address(address as usize), 1);
        }
        self.rx.next = first;
        // Linux publishes the parts of a frame together.
        let mut len = 0;
        while readable > 0 && batch.room() > 0 {
            let ([address, rest], space) = (self.rx.take(), batch.space());
            let bytes = rest as u32 as usize;
            let part = len.min(space.len())..(len + bytes).min(space.len());
            self.umem.read(address as usize, &mut space[part]);
            self.fill.put([address]);
            (readable, len) = (readable - 1, len + bytes);
            if rest & CONTINUES == 0 {
                space.get_mut(..len).into_iter().for_each(finish_offloaded);
                batch.push(len, len as u32, Class::default());
                len = 0;
            }
        }
        self.rx.publish(self.rx.offsets.consumer);
        self.fill.publish(self.fill.offsets.producer);
    }

    fn transmit(&mut self, batch: &mut Batch) -> usize {
        let is_up = !self.is_behind || self.kick();
        for _ in 0..self.completion.readable() {
            self.free.extend(self.completion.take::<1>());
        }
        self.completion.publish(self.completion.offsets.consumer);
        let mut done = 0;
        while done < batch.frames.len() {
            let frame = batch.frame(done);
            if !is_up || !(ETHERNET_BYTES..=self.mode.frame_bytes as usize).contains(&frame.len()) {
                batch.fail(done);
            } else if let Some(first) = self.free.len().checked_sub(frame.len().div_ceil(CHUNK_BYTES)) {
                let last = self.free.len() - first - 1;
                for (number, (address, part)) in self.free.drain(first..).zip(frame.chunks(CHUNK_BYTES)).enumerate() {
                    self.umem.write(address as usize, part);
                    self.tx.put([address, part.len() as u64 | if number < last { CONTINUES } else { 0 }]);
                }
            } else {
                break;
            }
            done += 1;
        }
        self.tx.publish(self.tx.offsets.producer);
        self.kick();
        done
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn missed(&mut self) -> u64 {
        let statistics = sockopt::xdp_statistics(&self.socket);
        let drops = statistics.map_or(self.drops, |counts| counts.rx_dropped + counts.rx_ring_full.unwrap_or(0));
        drops - std::mem::replace(&mut self.drops, drops)
    }
}

/// What is sent here comes in at the interface, as if the node had never taken it.
pub(super) struct ToHost(pub(super) Arc<OwnedFd>);

impl Port for ToHost {
    fn receive(&mut self, _: &mut Batch) {}

    fn transmit(&mut self, batch: &mut Batch) -> usize {
        let count = batch.frames.len().min(BATCH_FRAMES);
        let frames: [_; BATCH_FRAMES] =
            std::array::from_fn(|index| [IoSlice::new(if index < count { batch.frame(index) } else { &[] })]);
        let mut controls = [(); BATCH_FRAMES].map(|()| SendAncillaryBuffer::default());
        let mut controls = controls.iter_mut();
        let mut messages = frames.each_ref().map(|frame| MMsgHdr::new(frame, controls.next().expect("one for each")));
        net::sendmmsg(&self.0, &mut messages[..count], SendFlags::DONTWAIT).unwrap_or_else(|_| {
            batch.fail(0);
            1
        })
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        None
    }
}

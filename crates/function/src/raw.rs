//! What the compiler cannot check: that a buffer has one owner, that the node has left a socket open, and that a waker
//! needs no count.

use std::os::fd::{BorrowedFd, RawFd};
use std::task::{RawWaker, RawWakerVTable, Waker};

use fairlane_shm::Mapping;
use fairlane_shm::pool::Buffer;
use fairlane_shm::queues::Layout;

use crate::accelerator::Block;
use crate::runtime::Signal;

fn start(pages: &Mapping, buffer: &Buffer) -> *mut u8 {
    assert!(pages.holds(buffer.offset(), buffer.capacity()));
    pages.address(buffer.offset()).cast_mut()
}

/// All of a buffer.
#[inline]
pub(crate) fn bytes<'a>(pages: &'a Mapping, buffer: &'a Buffer) -> &'a [u8] {
    // SAFETY: the range is mapped, and `Buffer` is the only right to it. A tenant's functions trust each other to keep
    // to that, as threads of one process do.
    unsafe { std::slice::from_raw_parts(start(pages, buffer), buffer.capacity()) }
}

#[inline]
pub(crate) fn bytes_mut<'a>(pages: &'a Mapping, buffer: &'a mut Buffer) -> &'a mut [u8] {
    // SAFETY: likewise, and that right is borrowed exclusively.
    unsafe { std::slice::from_raw_parts_mut(start(pages, buffer), buffer.capacity()) }
}

#[inline]
fn block_start(pages: &Mapping, layout: Layout, block: &Block) -> *mut u8 {
    assert!(pages.holds(layout.buffers() + block.offset(), block.bytes()));
    pages.address(layout.buffers() + block.offset()).cast_mut()
}

/// All of a block of an accelerator's memory, whose request must not be under way.
#[inline]
pub(crate) fn block<'a>(pages: &'a Mapping, layout: Layout, block: &'a Block) -> &'a [u8] {
    // SAFETY: the range is mapped, and `Block` is the only right to it. The node writes there only for a request that
    // is under way.
    unsafe { std::slice::from_raw_parts(block_start(pages, layout, block), block.bytes()) }
}

#[inline]
pub(crate) fn block_mut<'a>(pages: &'a Mapping, layout: Layout, block: &'a mut Block) -> &'a mut [u8] {
    // SAFETY: likewise, and that right is borrowed exclusively.
    unsafe { std::slice::from_raw_parts_mut(block_start(pages, layout, block), block.bytes()) }
}

/// The socket that this process was started with.
pub(crate) fn channel(number: u16) -> BorrowedFd<'static> {
    // SAFETY: the node opened it for this library, which never closes it.
    unsafe { BorrowedFd::borrow_raw(RawFd::from(number)) }
}

/// Its clones cost nothing, where an `Arc`'s would each be an atomic operation on a call's way.
pub(crate) fn waker(signal: &'static Signal) -> Waker {
    fn wake(signal: *const ()) {
        // SAFETY: it was made from a `&'static Signal`, and that type is `Sync`.
        unsafe { &*signal.cast::<Signal>() }.wake();
    }
    static TABLE: RawWakerVTable = RawWakerVTable::new(|signal| RawWaker::new(signal, &TABLE), wake, wake, drop);
    let _: &dyn Sync = signal;
    // SAFETY: the table's functions are safe on any thread, for as long as the process lives.
    unsafe { Waker::new(std::ptr::from_ref(signal).cast(), &TABLE) }
}

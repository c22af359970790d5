//! Shared pages. Their bytes are only ever copied, used as atomics or handed to the operating system, and never lent
//! out, so whatever the other side does can tear data and no more.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags};

/// A clone is another handle on the same pages.
#[derive(Clone)]
pub struct Mapping {
    start: *mut u8,
    len: usize,
    pages: Arc<MmapRaw>,
}

// SAFETY: `start` points into `pages`, which it keeps alive, and is only used as the module's heading says.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

macro_rules! atomics {
    ($($name:ident: $atomic:ty),*) => {$(
        /// The word at `offset`. Panics unless that is within the pages, and aligned.
        #[inline(always)]
        pub fn $name(&self, offset: usize) -> &$atomic {
            let word = self.range(offset, size_of::<$atomic>()).expect("the word is mapped").cast::<$atomic>();
            assert!(word.is_aligned());
            // SAFETY: it is aligned, and lies in pages that live as long as `self`. Those that are not writable are
            // only ever read with relaxed loads.
            unsafe { &*word }
        }
    )*};
}

impl Mapping {
    /// New zeroed pages, and their file, whose size nobody can change.
    pub fn create(name: &str, bytes: usize) -> io::Result<(Self, OwnedFd)> {
        Self::sealed(name, bytes, MemfdFlags::empty(), SealFlags::empty())
    }

    /// Likewise on pages of 2 MiB. It fails unless the machine has enough of those in reserve.
    pub(crate) fn create_huge(name: &str, bytes: usize) -> io::Result<(Self, OwnedFd)> {
        Self::sealed(
            name,
            bytes.next_multiple_of(2 << 20),
            MemfdFlags::HUGETLB | MemfdFlags::HUGE_2MB,
            SealFlags::empty(),
        )
    }

    /// Likewise, but whoever gets the file can only read it.
    pub(crate) fn create_published(name: &str, bytes: usize) -> io::Result<(Self, OwnedFd)> {
        Self::sealed(name, bytes, MemfdFlags::empty(), SealFlags::FUTURE_WRITE)
    }

    fn sealed(name: &str, bytes: usize, flags: MemfdFlags, seals: SealFlags) -> io::Result<(Self, OwnedFd)> {
        let file = rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING | flags)?;
        rustix::fs::ftruncate(&file, bytes as u64)?;
        let mapping = Self::of_kernel(&file, 0, bytes)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL | seals)?;
        Ok((mapping, file))
    }

    /// All of a file from the node. Unless it `is_writable`, a store to it ends the process.
    pub(crate) fn of_node(file: impl AsFd, is_writable: bool) -> io::Result<Self> {
        let (options, file) = (MmapOptions::new(), file.as_fd().as_raw_fd());
        Ok(Self::new(if is_writable { options.map_raw(file)? } else { options.map_raw_read_only(file)? }))
    }

    fn new(pages: MmapRaw) -> Self {
        Self { start: pages.as_mut_ptr(), len: pages.len(), pages: Arc::new(pages) }
    }

    /// The first `bytes` of another process's file. If that could shrink, touching its pages could raise SIGBUS.
    pub fn of_peer(file: impl AsFd, bytes: usize) -> io::Result<Self> {
        let is_sealed = rustix::fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
        if !is_sealed || (rustix::fs::fstat(&file)?.st_size as u64) < bytes as u64 {
            return Err(io::Error::other("its memory is not a whole memfd that is sealed against shrinking"));
        }
        Self::of_kernel(file, 0, bytes)
    }

    /// Pages that the operating system provides, and does not take away.
    pub fn of_kernel(file: impl AsFd, offset: u64, bytes: usize) -> io::Result<Self> {
        Ok(Self::new(MmapOptions::new().offset(offset).len(bytes).map_raw(file.as_fd().as_raw_fd())?))
    }

    /// The pages, for an owner that keeps to the same rules.
    pub fn pages(&self) -> &Arc<MmapRaw> {
        &self.pages
    }

    /// How many bytes it has.
    #[expect(clippy::len_without_is_empty, reason = "nothing maps no pages")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has `bytes` at `offset`.
    #[inline(always)]
    pub fn holds(&self, offset: usize, bytes: usize) -> bool {
        offset <= self.len && bytes <= self.len - offset
    }

    #[inline(always)]
    fn range(&self, offset: usize, bytes: usize) -> Option<*mut u8> {
        self.holds(offset, bytes).then(|| self.start.wrapping_add(offset))
    }

    atomics!(u16_at: AtomicU16, u32_at: AtomicU32, u64_at: AtomicU64);

    /// `None`, with nothing done, if the range is not within the pages.
    #[inline(always)]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Option<()> {
        let from = self.range(offset, into.len())?;
        // SAFETY: the range is mapped; and `into` is not in it, since no reference to these pages' bytes is made.
        unsafe { from.copy_to_nonoverlapping(into.as_mut_ptr(), into.len()) };
        Some(())
    }

    /// Likewise.
    #[inline(always)]
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        let to = self.range(offset, bytes.len())?;
        // SAFETY: as in `read`, and the pages are writable.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Some(())
    }

    /// Copies `bytes` at `offset` to `at` in `other`, which may be these pages. `None` as for [`read`](Self::read).
    #[inline]
    pub fn copy_to(&self, offset: usize, other: &Self, at: usize, bytes: usize) -> Option<()> {
        let (from, to) = (self.range(offset, bytes)?, other.range(at, bytes)?);
        // SAFETY: both ranges are mapped, and may overlap.
        unsafe { from.copy_to(to, bytes) };
        Some(())
    }

    /// XORs what is at `offset` into `bytes`, and copies the result to `at`, in one pass. `None` as for [`read`](Self::read).
    #[inline]
    pub fn xor_through(&self, offset: usize, bytes: &mut [u8], at: usize) -> Option<()> {
        /// # Safety
        /// As many bytes are mapped at `from`, and writable at `to`.
        #[inline(always)]
        unsafe fn pass<const N: usize>(from: *const u8, parts: &mut [[u8; N]], to: *mut u8) {
            for (index, part) in parts.iter_mut().enumerate() {
                // SAFETY: the caller's.
                let input = unsafe { from.cast::<[u8; N]>().add(index).read() };
                *part = std::array::from_fn(|at| part[at] ^ input[at]);
                // SAFETY: likewise.
                unsafe { to.cast::<[u8; N]>().add(index).write(*part) };
            }
        }
        let (from, to) = (self.range(offset, bytes.len())?, self.range(at, bytes.len())?);
        let (lines, rest) = bytes.as_chunks_mut::<64>();
        let done = size_of_val(lines);
        // SAFETY: as in `read` and `write`. The two ranges may overlap.
        unsafe {
            pass(from, lines, to);
            pass(from.add(done), rest.as_chunks_mut::<1>().0, to.add(done));
        }
        Some(())
    }

    /// Gives the pages from `offset` on back to the machine, whoever else has them mapped. They read as zeros after that.
    pub(crate) fn discard_from(&self, offset: usize) {
        let bytes = self.len.saturating_sub(offset);
        // SAFETY: no reference to their bytes is made, and the other side could as well have written the zeros.
        unsafe { self.pages.unchecked_advise_range(memmap2::UncheckedAdvice::Remove, offset.min(self.len), bytes) }
            .ok();
    }

    /// Starts to fetch the cache line at `offset`, to be written.
    #[inline(always)]
    pub(crate) fn prefetch(&self, offset: usize) {
        let _line = self.address(offset);
        // SAFETY: a prefetch changes nothing that a program can see, and never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
        // SAFETY: likewise.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }

    /// Where `offset` lies in this process, for a prefetch or for the operating system.
    #[inline(always)]
    pub fn address(&self, offset: usize) -> *const u8 {
        self.start.wrapping_add(offset)
    }
}

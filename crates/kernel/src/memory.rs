//! Guest memory: a tenant's bytes, and the table through which one hart reaches them.
//!
//! Harts share a tenant's bytes, so those are only ever touched through raw pointers, and never lent out. A
//! [`Memory`] is neither `Send` nor `Sync`, so no two accesses race.

use std::{io, mem::offset_of, ptr, rc::Rc};

use memmap2::{MmapMut, MmapOptions, MmapRaw};

use crate::Kernel;
use crate::layout::{MAX_REGION_BYTES, REGION_SHIFT, REGIONS, Region, SCRATCHPADS, TASK_BYTES};
use crate::timing::Class;

/// The sizes of a tenant's memories, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// Each scratchpad.
    pub scratchpad: u32,
    /// `handler_mem`.
    pub handler: u32,
    /// Its pages on the host.
    pub host: u64,
}

/// A range of host bytes that something else keeps alive.
#[derive(Clone, Copy)]
struct Span {
    start: *mut u8,
    len: usize,
}

impl Span {
    const EMPTY: Self = Self { start: ptr::dangling_mut(), len: 0 };

    fn read_only(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr().cast_mut(), len: bytes.len() }
    }

    #[inline]
    fn part(self, offset: u64, len: usize) -> Option<Self> {
        let fits = offset <= self.len as u64 && len <= self.len - offset as usize;
        fits.then(|| Self { start: self.start.wrapping_add(offset as usize), len })
    }

    #[inline]
    fn read(self, into: &mut [u8]) {
        self.copy_to(Self { start: into.as_mut_ptr(), len: into.len() });
    }

    #[inline]
    fn copy_to(self, destination: Self) {
        assert_eq!(self.len, destination.len);
        // SAFETY: spans are only made within this module, from mappings that outlive the borrow that they were
        // reached by, and a destination only from writable ones. `copy` allows overlap.
        unsafe { ptr::copy(self.start, destination.start, self.len) }
    }
}

/// Zeroed pages that cost nothing until they are touched.
fn map(bytes: usize) -> io::Result<MmapRaw> {
    MmapOptions::new().len(bytes.max(1)).no_reserve_swap().map_anon().map(|map: MmapMut| map.into())
}

/// One tenant's globals, handler memory, scratchpads and host pages. They start as zeros, but for what the kernel
/// initialises.
pub struct Memory {
    kernel: Rc<Kernel>,
    _pages: MmapRaw,
    globals: Span,
    handler: Span,
    scratchpads: [Span; SCRATCHPADS],
    host: Span,
}

impl Memory {
    /// `colour` staggers tenants within a page, so that the first words of many do not meet in one set of the host's
    /// cache. `sizes.handler` must hold [`Kernel::handler_data`].
    pub fn new(kernel: Rc<Kernel>, sizes: Sizes, colour: usize) -> io::Result<Self> {
        assert!(sizes.scratchpad.max(sizes.handler) <= MAX_REGION_BYTES);
        let mut end = colour % 64 * 64;
        let mut reserve = |len: u64| {
            let start = end;
            end = (start + len as usize).next_multiple_of(64);
            (start, len as usize)
        };
        let (globals, handler) = (reserve(kernel.globals_bytes().into()), reserve(sizes.handler.into()));
        let scratchpads = [sizes.scratchpad.into(); SCRATCHPADS].map(&mut reserve);
        let host = reserve(sizes.host);
        let pages = map(end)?;
        let span = |(offset, len)| Span { start: pages.as_mut_ptr().wrapping_add(offset), len };
        let (globals, handler, scratchpads, host) = (span(globals), span(handler), scratchpads.map(span), span(host));
        let memory = Self { kernel, _pages: pages, globals, handler, scratchpads, host };
        memory.write(Some(Region::Globals), 0, memory.kernel.globals());
        memory.write(Some(Region::Handler), 0, memory.kernel.handler_data());
        Ok(memory)
    }

    fn span(&self, region: Option<Region>, offset: u64, len: usize) -> Span {
        let whole = match region {
            None => self.host,
            Some(Region::Globals) => self.globals,
            Some(Region::Handler) => self.handler,
            Some(Region::Scratchpad(n)) => self.scratchpads[usize::from(n)],
            Some(_) => Span::EMPTY,
        };
        whole.part(offset, len).expect("the owner stays within the sizes that it chose")
    }

    /// Copies `bytes` into `region`, or for `None` into the host pages. Panics if they do not fit.
    pub fn write(&self, region: Option<Region>, offset: u64, bytes: &[u8]) {
        Span::read_only(bytes).copy_to(self.span(region, offset, bytes.len()));
    }

    /// The reverse of [`write`](Self::write).
    pub fn read(&self, region: Option<Region>, offset: u64, into: &mut [u8]) {
        self.span(region, offset, into.len()).read(into);
    }
}

/// One entry of the table. Generated code reads it.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Window {
    pub(crate) host: *mut u8,
    /// Its first guest address.
    pub(crate) start: u32,
    /// How many whole bytes, halfwords and words it holds.
    pub(crate) units: [u32; 3],
    pub(crate) writable_bytes: u32,
    pub(crate) class: Class,
    /// The L1 bank of its first word.
    pub(crate) first_bank: u8,
}

impl Window {
    #[inline]
    fn show(&mut self, span: Span, writable: bool) {
        let len = span.len as u32;
        self.host = span.start;
        self.units = [len, len / 2, len / 4];
        self.writable_bytes = if writable { len } else { 0 };
    }
}

/// A second entry for the scratchpad of the hart's own cluster, so that code can be specialised to "mine".
pub(crate) const OWN_SCRATCHPAD: usize = REGIONS;

/// What one hart can reach: a tenant's memory, and a packet, task and stack of its own.
#[repr(C)]
pub(crate) struct AddressSpace {
    /// Each points into `own`, into `tenant` or its kernel, or is empty.
    windows: [Window; REGIONS + 1],
    own: MmapRaw,
    packet: Span,
    tenant: Option<Rc<Memory>>,
    /// Whether the stack may hold anything but zeros.
    pub(crate) stack_used: bool,
}

impl AddressSpace {
    pub(crate) const WINDOWS: usize = offset_of!(Self, windows);

    pub(crate) fn new(scratchpad: u8, stack_bytes: u32, packet_bytes: u32, colour: usize) -> io::Result<Self> {
        assert!(stack_bytes.max(packet_bytes) <= MAX_REGION_BYTES);
        let task_at = colour * 7 % 32 * 128;
        let packet_at = task_at + TASK_BYTES.next_multiple_of(64);
        let stack_at = (packet_at + packet_bytes as usize).next_multiple_of(64);
        let own = map(stack_at + stack_bytes as usize)?;
        let span = |offset, len| Span { start: own.as_mut_ptr().wrapping_add(offset), len };
        let mut windows = std::array::from_fn(|index| Window {
            host: Span::EMPTY.start,
            start: ((index % REGIONS) as u32) << REGION_SHIFT,
            units: [0; 3],
            writable_bytes: 0,
            class: Class::L1,
            first_bank: 0,
        });
        for region in Region::all().filter(|&region| region != Region::Scratchpad(scratchpad)) {
            windows[region.index()].class = Class::of(region);
        }
        windows[OWN_SCRATCHPAD].start = Region::Scratchpad(scratchpad).start();
        windows[Region::Task.index()].show(span(task_at, TASK_BYTES), true);
        windows[Region::Stack.index()].show(span(stack_at, stack_bytes as usize), true);
        Ok(Self { windows, packet: span(packet_at, packet_bytes as usize), own, tenant: None, stack_used: false })
    }

    /// Shows `memory`, and wipes what another tenant may have left on the stack.
    #[inline]
    pub(crate) fn attach(&mut self, memory: &Rc<Memory>) {
        if self.tenant.as_ref().is_some_and(|tenant| Rc::ptr_eq(tenant, memory)) {
            return;
        }
        self.windows[Region::Code.index()].show(Span::read_only(memory.kernel.code()), false);
        self.windows[Region::Constants.index()].show(Span::read_only(memory.kernel.constants()), false);
        self.windows[Region::Globals.index()].show(memory.globals, true);
        self.windows[Region::Handler.index()].show(memory.handler, true);
        for (n, &scratchpad) in memory.scratchpads.iter().enumerate() {
            self.windows[Region::Scratchpad(n as u8).index()].show(scratchpad, true);
        }
        let own = (self.own_scratchpad_start() >> REGION_SHIFT) as usize - Region::Scratchpad(0).index();
        self.windows[OWN_SCRATCHPAD].show(memory.scratchpads[own], true);
        self.tenant = Some(Rc::clone(memory));
        if std::mem::take(&mut self.stack_used) {
            self.own_bytes(Region::Stack).fill(0);
        }
    }

    /// Sets the packet's length, and gives its bytes to be filled.
    #[inline]
    pub(crate) fn resize_packet(&mut self, len: u32, first_bank: u8) -> &mut [u8] {
        let packet = self.packet.part(0, len as usize).expect("a packet that was admitted fits");
        self.windows[Region::L2Packet.index()].show(packet, true);
        self.windows[Region::Packet.index()].show(packet, true);
        self.windows[Region::Packet.index()].first_bank = first_bank;
        self.own_bytes(Region::Packet)
    }

    #[inline]
    pub(crate) fn own_bytes(&mut self, region: Region) -> &mut [u8] {
        assert!(matches!(region, Region::Packet | Region::Task | Region::Stack));
        let window = &self.windows[region.index()];
        // SAFETY: these three are empty or lie in `self.own`, which nothing but `self` can reach.
        unsafe { std::slice::from_raw_parts_mut(window.host, window.units[0] as usize) }
    }

    #[inline]
    pub(crate) fn window(&self, address: u32) -> &Window {
        &self.windows[(address >> REGION_SHIFT) as usize]
    }

    #[inline]
    pub(crate) fn own_scratchpad_start(&self) -> u32 {
        self.windows[OWN_SCRATCHPAD].start
    }

    #[inline]
    fn readable(&self, address: u32, len: usize) -> Option<Span> {
        let window = self.window(address);
        Span { start: window.host, len: window.units[0] as usize }.part((address - window.start).into(), len)
    }

    #[inline]
    fn writable(&mut self, address: u32, len: usize) -> Option<Span> {
        let window = *self.window(address);
        self.stack_used |= window.start == Region::Stack.start();
        Span { start: window.host, len: window.writable_bytes as usize }.part((address - window.start).into(), len)
    }

    #[inline]
    fn host(&self, offset: u64, len: usize) -> Option<Span> {
        self.tenant.as_ref()?.host.part(offset, len)
    }

    #[inline]
    pub(crate) fn read(&self, address: u32, into: &mut [u8]) -> Option<()> {
        self.readable(address, into.len()).map(|span| span.read(into))
    }

    #[inline]
    pub(crate) fn write(&mut self, address: u32, bytes: &[u8]) -> Option<()> {
        self.writable(address, bytes.len()).map(|span| Span::read_only(bytes).copy_to(span))
    }

    #[inline]
    pub(crate) fn copy(&mut self, from: u32, to: u32, len: usize) -> Option<()> {
        let (from, to) = (self.readable(from, len), self.writable(to, len));
        from.zip(to).map(|(from, to)| from.copy_to(to))
    }

    #[inline]
    pub(crate) fn copy_to_host(&self, from: u32, offset: u64, len: usize) -> Option<()> {
        self.readable(from, len).zip(self.host(offset, len)).map(|(from, to)| from.copy_to(to))
    }

    #[inline]
    pub(crate) fn copy_from_host(&mut self, offset: u64, to: u32, len: usize) -> Option<()> {
        self.host(offset, len).zip(self.writable(to, len)).map(|(from, to)| from.copy_to(to))
    }
}

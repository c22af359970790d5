//! What kernel calls mean. Every argument is hostile. A call acts on memory at once; the device then decides how
//! long it takes, from its [`Effect`].

mod heap;
mod locks;
mod print;
mod request;
mod send;
mod transfer;

use fairlane_accel::Outcome;
use fairlane_kernel::{Hart, Sizes};
use fairlane_report::EventKind;

pub use locks::Locks;
pub use print::Log;
pub use request::Request;
pub(crate) use send::Sent;
pub use send::{Output, Put, check_source, write_link_header};
pub use transfer::{Route, Transfer};

use crate::run::HOST_BASE;
use crate::{Nic, Requests, Run, Violation};

/// A call and its arguments, as `sdk/include/fairlane/call.h` passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Each device makes this in its own way.
    Output(Output),
    /// This means the same on every device.
    Inner(Inner),
    /// A [`Request`] at this address.
    Accelerate(u32),
}

/// A call that keeps within the tenant's own memory. A DMA that `notifies` puts an event in the tenant's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Inner {
    DmaToHost { host: u64, address: u32, bytes: u32, notifies: bool },
    DmaFromHost { host: u64, address: u32, bytes: u32, notifies: bool },
    WriteToHost { host: u64, data: u64 },
    Dma { from: u32, to: u32, bytes: u32 },
    Wait { command: u32 },
    Test { command: u32 },
    Lock { lock: u32 },
    TryLock { lock: u32 },
    Unlock { lock: u32 },
    ReadLock { lock: u32 },
    ReadUnlock { lock: u32 },
    Sleep { cycles: u32 },
    Print { format: u32, arguments: u32 },
    Clock { address: u32 },
    Ask { what: u32 },
    Allocate { bytes: u32 },
    Free { address: u32 },
    Unknown { number: u32 },
}

const WAIT: u32 = 7;
const LOCK: u32 = 9;
const READ_LOCK: u32 = 12;

impl Call {
    /// The number of the call that waits for a command.
    pub const WAIT: u8 = WAIT as u8;

    /// The command that `hart` asks to wait for, if it has stopped at such a call.
    #[inline(always)]
    pub fn awaited(hart: &Hart) -> Option<u32> {
        let &[.., handle, number] = hart.arguments();
        (number == WAIT).then_some(handle)
    }

    /// Whether call `number` waits for a lock.
    pub(crate) fn takes_lock(number: u32) -> bool {
        number == LOCK || number == READ_LOCK
    }

    /// The call that `hart` has just made.
    #[inline(always)]
    pub fn of(hart: &Hart) -> Self {
        let &[a0, a1, a2, a3, .., a6, number] = hart.arguments();
        let wide = |low, high| u64::from(high) << 32 | u64::from(low);
        Self::Inner(match number {
            1 => return Self::Output(Output::Send { address: a0, bytes: a1, forward: None }),
            2 => return Self::Output(Output::Put { address: a0, bytes: a1, destination: a2 }),
            3 | 18 => Inner::DmaToHost { host: wide(a0, a1), address: a2, bytes: a3, notifies: number == 18 },
            4 | 19 => Inner::DmaFromHost { host: wide(a0, a1), address: a2, bytes: a3, notifies: number == 19 },
            5 => Inner::WriteToHost { host: wide(a0, a1), data: wide(a2, a3) },
            6 => Inner::Dma { from: a0, to: a1, bytes: a2 },
            WAIT => Inner::Wait { command: a6 },
            8 => Inner::Test { command: a6 },
            LOCK => Inner::Lock { lock: a0 },
            10 => Inner::TryLock { lock: a0 },
            11 => Inner::Unlock { lock: a0 },
            READ_LOCK => Inner::ReadLock { lock: a0 },
            13 => Inner::ReadUnlock { lock: a0 },
            14 => Inner::Sleep { cycles: a0 },
            15 => Inner::Print { format: a0, arguments: a1 },
            16 => return Self::Output(Output::Send { address: a0, bytes: a1, forward: Some(a2) }),
            17 => return Self::Output(Output::Deliver { address: a0, bytes: a1 }),
            20 => Inner::Clock { address: a0 },
            21 => Inner::Ask { what: a0 },
            22 => return Self::Accelerate(a0),
            23 => return Self::Output(Output::ToHost { address: a0, bytes: a1 }),
            24 => Inner::Allocate { bytes: a0 },
            25 => Inner::Free { address: a0 },
            _ => Inner::Unknown { number },
        })
    }
}

/// What is left of a call for the device to do.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// Start a command for so many bytes, and give its handle as the result.
    Transfer(Route, u32),
    /// Likewise, to the wire, in packets of the MTU.
    Packets(u32),
    /// Stall until this command has ended.
    Wait(u32),
    /// Give 1 as the result if this command has ended.
    Test(u32),
    /// It was one atomic on this address. If it did not get its lock, make the same call again after a pause.
    #[allow(missing_docs)]
    Atomic { address: u32, again: bool },
    /// Stall for this many cycles.
    Sleep(u32),
    /// It read and wrote this many bytes.
    Printed(u32),
    /// Write the time in nanoseconds to the eight bytes at this address, which is allowed.
    Time(u32),
    /// It has its result.
    Answered,
    /// Start a command for the run's [`request`](Run::request), which has been checked.
    Request,
}

/// A range that `call` could not read, or else could not write.
fn out_of_range(call: &'static str, address: u32, bytes: u32) -> Violation {
    Violation::Range { call, kind: EventKind::DmaFault, address, bytes }
}

/// Where a range of host addresses starts within the tenant's `host_bytes`, if it lies there.
#[inline(always)]
fn host_offset(address: u64, bytes: u32, host_bytes: u64) -> Option<u64> {
    address.checked_sub(HOST_BASE).filter(|&offset| offset <= host_bytes && u64::from(bytes) <= host_bytes - offset)
}

impl Inner {
    /// The next piece of a DMA of which `done_bytes` are done, and whether that is its last. Any other call is one
    /// piece, and so is a DMA that is out of range.
    pub fn piece(self, done_bytes: u32, most_bytes: u32, hart: &Hart, host_bytes: u64) -> (Self, bool) {
        let fits = |address, bytes| hart.readable_bytes(address) >= bytes;
        let mut piece = self;
        let bytes = match &mut piece {
            Self::DmaToHost { host, address, bytes, .. } | Self::DmaFromHost { host, address, bytes, .. }
                if fits(*address, *bytes) && host_offset(*host, *bytes, host_bytes).is_some() =>
            {
                (*host, *address) = (*host + u64::from(done_bytes), *address + done_bytes);
                bytes
            }
            Self::Dma { from, to, bytes } if fits(*from, *bytes) && fits(*to, *bytes) => {
                // Where the two may overlap, nothing is overwritten before it has been read.
                let offset = if to > from { (*bytes - done_bytes).saturating_sub(most_bytes) } else { done_bytes };
                (*from, *to) = (*from + offset, *to + offset);
                bytes
            }
            _ => return (self, true),
        };
        let left_bytes = *bytes - done_bytes;
        *bytes = left_bytes.min(most_bytes);
        (piece, left_bytes <= most_bytes)
    }

    /// Makes the call, for a tenant whose memories have `sizes`.
    #[inline(always)]
    pub fn make(self, hart: &mut Hart, locks: &mut Locks, log: &mut Log, sizes: &Sizes) -> Result<Effect, Violation> {
        let host_bytes = sizes.host;
        let host_offset = |call, address: u64, bytes: u32| {
            host_offset(address, bytes, host_bytes).ok_or(Violation::HostRange { call, address, bytes, host_bytes })
        };
        let (route, bytes) = match self {
            Self::DmaToHost { host, address, bytes, .. } => {
                const NAME: &str = "spin_dma_to_host";
                hart.copy_to_host(address, host_offset(NAME, host, bytes)?, bytes)
                    .ok_or_else(|| out_of_range(NAME, address, bytes))?;
                (Route::ToHost, bytes)
            }
            Self::DmaFromHost { host, address, bytes, .. } => {
                const NAME: &str = "spin_dma_from_host";
                hart.copy_from_host(host_offset(NAME, host, bytes)?, address, bytes)
                    .ok_or_else(|| out_of_range(NAME, address, bytes))?;
                (Route::FromHost, bytes)
            }
            Self::WriteToHost { host, data } => {
                hart.write_to_host(host_offset("spin_write_to_host", host, 8)?, &data.to_le_bytes());
                (Route::ToHost, 8)
            }
            Self::Dma { from, to, bytes } => {
                let culprit = if hart.readable_bytes(from) < bytes { from } else { to };
                hart.copy(from, to, bytes).ok_or_else(|| out_of_range("spin_dma", culprit, bytes))?;
                (Route::Local, bytes)
            }
            Self::Wait { command } => return Ok(Effect::Wait(command)),
            Self::Test { command } => return Ok(Effect::Test(command)),
            Self::Lock { lock } => return locks.lock(hart, lock),
            Self::TryLock { lock } => return locks.try_lock(hart, lock),
            Self::Unlock { lock } => return locks.unlock(hart, lock),
            Self::ReadLock { lock } => return locks.read_lock(hart, lock),
            Self::ReadUnlock { lock } => return locks.read_unlock(hart, lock),
            Self::Sleep { cycles } => return Ok(Effect::Sleep(cycles)),
            Self::Print { format, arguments } => return log.print(hart, format, arguments).map(Effect::Printed),
            Self::Clock { address } if hart.writable_bytes(address) < 8 => {
                return Err(Violation::Range {
                    call: "fairlane_clock_ns",
                    kind: EventKind::MemoryFault,
                    address,
                    bytes: 8,
                });
            }
            Self::Clock { address } => return Ok(Effect::Time(address)),
            Self::Ask { what } => {
                hart.set_result([sizes.dram, sizes.heap().1].get(what as usize).copied().unwrap_or(0));
                return Ok(Effect::Answered);
            }
            Self::Allocate { bytes } => return heap::allocate(hart, sizes.heap(), bytes),
            Self::Free { address } => return heap::free(hart, sizes.heap(), address),
            Self::Unknown { number } => return Err(Violation::UnknownCall(number)),
        };
        Ok(Effect::Transfer(route, bytes))
    }
}

impl Nic<'_> {
    /// Makes the call at which `run` has stopped.
    #[inline(always)]
    pub fn call(&mut self, run: &mut Run, now: u64) -> Result<Effect, Violation> {
        let tenant = run.job.tenant();
        match Call::of(&run.hart) {
            Call::Output(output) => self.output(run, output, now),
            Call::Accelerate(address) => self.accelerate(run, address),
            Call::Inner(call) => {
                call.make(&mut run.hart, &mut run.locks, &mut self.logs[tenant], &self.tenants[tenant].sizes)
            }
        }
    }

    #[inline(never)]
    fn accelerate(&mut self, run: &mut Run, address: u32) -> Result<Effect, Violation> {
        run.request = Some(Request::read(&run.hart, address, self.scenario, run.job.tenant())?);
        Ok(Effect::Request)
    }

    /// Carries out a request of the run's, all at once.
    pub fn perform(&mut self, run: &mut Run, request: &Request) -> Outcome {
        request.start(&mut self.unit, &self.plan.tenants[run.job.tenant()]);
        loop {
            if let Some(outcome) = request.step(&mut run.hart, &mut self.unit) {
                return outcome;
            }
        }
    }

    /// The requester's requests to the target, and the cycle from which those that end are measured.
    pub fn requests(&mut self, requester: usize, target: usize) -> (&mut Requests, u64) {
        let warmup_end = self.ledger.warmup_end;
        (self.ledger.requests(requester, target), warmup_end)
    }
}

//! What kernel calls mean. Every argument is hostile. A call acts on memory at once; the device then decides how
//! long it takes, from its [`Effect`].

mod locks;
mod print;
mod send;
mod transfer;

use fairlane_kernel::Hart;
use fairlane_report::EventKind;

pub(crate) use locks::Locks;
pub(crate) use print::Log;
pub(crate) use send::Sent;
pub use transfer::{Route, Transfer};

use crate::run::HOST_BASE;
use crate::{Nic, Run, Violation};

/// A call and its arguments, as `sdk/include/fairlane/call.h` passes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Call {
    Send { address: u32, bytes: u32 },
    RdmaPut { address: u32, bytes: u32, destination: u32 },
    DmaToHost { host: u64, address: u32, bytes: u32 },
    DmaFromHost { host: u64, address: u32, bytes: u32 },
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
    Unknown { number: u32 },
}

const WAIT: u32 = 7;
const LOCK: u32 = 9;
const READ_LOCK: u32 = 12;

impl Call {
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
        match number {
            1 => Self::Send { address: a0, bytes: a1 },
            2 => Self::RdmaPut { address: a0, bytes: a1, destination: a2 },
            3 => Self::DmaToHost { host: wide(a0, a1), address: a2, bytes: a3 },
            4 => Self::DmaFromHost { host: wide(a0, a1), address: a2, bytes: a3 },
            5 => Self::WriteToHost { host: wide(a0, a1), data: wide(a2, a3) },
            6 => Self::Dma { from: a0, to: a1, bytes: a2 },
            WAIT => Self::Wait { command: a6 },
            8 => Self::Test { command: a6 },
            LOCK => Self::Lock { lock: a0 },
            10 => Self::TryLock { lock: a0 },
            11 => Self::Unlock { lock: a0 },
            READ_LOCK => Self::ReadLock { lock: a0 },
            13 => Self::ReadUnlock { lock: a0 },
            14 => Self::Sleep { cycles: a0 },
            15 => Self::Print { format: a0, arguments: a1 },
            _ => Self::Unknown { number },
        }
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
}

/// A range that `call` could not read, or else could not write.
fn out_of_range(call: &'static str, address: u32, bytes: u32) -> Violation {
    Violation::Range { call, kind: EventKind::DmaFault, address, bytes }
}

impl Nic<'_> {
    /// Makes the call at which `run` has stopped.
    #[inline(always)]
    pub fn call(&mut self, run: &mut Run) -> Result<Effect, Violation> {
        let tenant = run.job.tenant();
        let host_offset = |call, address: u64, bytes: u32| {
            let host_bytes = self.tenants[tenant].sizes.host;
            let offset = address
                .checked_sub(HOST_BASE)
                .filter(|&offset| offset <= host_bytes && u64::from(bytes) <= host_bytes - offset);
            offset.ok_or(Violation::HostRange { call, address, bytes, host_bytes })
        };
        let hart = &mut *run.hart;
        let (route, bytes) = match Call::of(hart) {
            Call::DmaToHost { host, address, bytes } => {
                const NAME: &str = "spin_dma_to_host";
                hart.copy_to_host(address, host_offset(NAME, host, bytes)?, bytes)
                    .ok_or_else(|| out_of_range(NAME, address, bytes))?;
                (Route::ToHost, bytes)
            }
            Call::DmaFromHost { host, address, bytes } => {
                const NAME: &str = "spin_dma_from_host";
                hart.copy_from_host(host_offset(NAME, host, bytes)?, address, bytes)
                    .ok_or_else(|| out_of_range(NAME, address, bytes))?;
                (Route::FromHost, bytes)
            }
            Call::WriteToHost { host, data } => {
                let offset = host_offset("spin_write_to_host", host, 8)?;
                self.tenants[tenant].memory.write(None, offset, &data.to_le_bytes());
                (Route::ToHost, 8)
            }
            Call::Dma { from, to, bytes } => {
                let culprit = if hart.readable_bytes(from) < bytes { from } else { to };
                hart.copy(from, to, bytes).ok_or_else(|| out_of_range("spin_dma", culprit, bytes))?;
                (Route::Local, bytes)
            }
            Call::Send { address, bytes } => (Route::Egress, self.send(run, address, bytes)?),
            Call::RdmaPut { address, bytes, destination } => {
                return Ok(Effect::Packets(self.put(run, address, bytes, destination)?));
            }
            Call::Wait { command } => return Ok(Effect::Wait(command)),
            Call::Test { command } => return Ok(Effect::Test(command)),
            Call::Lock { lock } => return run.locks.lock(hart, lock),
            Call::TryLock { lock } => return run.locks.try_lock(hart, lock),
            Call::Unlock { lock } => return run.locks.unlock(hart, lock),
            Call::ReadLock { lock } => return run.locks.read_lock(hart, lock),
            Call::ReadUnlock { lock } => return run.locks.read_unlock(hart, lock),
            Call::Sleep { cycles } => return Ok(Effect::Sleep(cycles)),
            Call::Print { format, arguments } => {
                return self.logs[tenant].print(hart, format, arguments).map(Effect::Printed);
            }
            Call::Unknown { number } => return Err(Violation::UnknownCall(number)),
        };
        Ok(Effect::Transfer(route, bytes))
    }
}

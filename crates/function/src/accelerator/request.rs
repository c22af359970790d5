//! A request, from the filling of its input to its output.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use fairlane_shm::pool::Failure;
use fairlane_shm::queues::{Cipher, Completion, Descriptor, Span, Status};

use super::arena::{Arena, Block};
use super::queues::{Queues, Receipt};
use crate::{Result, raw};

/// Whoever waits looks for so long before it sleeps, since to be woken takes longer than most requests do.
const SPIN: Duration = Duration::from_micros(50);
/// Each look takes a cache line from the worker, so there is a pause between them.
const PAUSES_IN_A_LOOK: u32 = 16;
const LOOKS_IN_A_ROW: u32 = 4;

#[derive(Clone, Copy)]
enum Phase {
    Unsent,
    UnderWay(Receipt),
    Ended(Completion),
}

/// Buffers for input and output, in memory that the node shares. Fill it, [`submit`](Self::submit) it, wait for its
/// output, and use it again. Any number can be under way, up to 128 for each queue pair.
///
/// One that is dropped while it is under way still runs, and its memory comes back after that.
pub struct Request {
    queues: Rc<Queues>,
    /// The input, the output and any spare room, in that order; and the associated data.
    blocks: [Block; 2],
    input_capacity: usize,
    descriptor: Descriptor,
    phase: Phase,
}

impl Request {
    pub(super) fn new(queues: &Rc<Queues>, input_capacity: usize, output_capacity: usize) -> Result<Self> {
        if input_capacity > Descriptor::MAX_INPUT_BYTES as usize {
            return Err(queues.error(Failure::TooLarge, "a request has up to 16 MiB of input"));
        }
        let [input, output] = [input_capacity, output_capacity].map(Arena::footprint);
        let spare = if queues.layout.stages > 1 { output } else { 0 };
        let block = queues.take(input.saturating_add(output).saturating_add(spare))?;
        let descriptor = Descriptor {
            input: Span { offset: block.offset() as u32, bytes: 0 },
            output: Span { offset: (block.offset() + input) as u32, bytes: output_capacity as u32 },
            spare_offset: (block.offset() + input + spare) as u32,
            ..Descriptor::default()
        };
        let (queues, blocks) = (Rc::clone(queues), [block, Block::default()]);
        Ok(Self { queues, blocks, input_capacity, descriptor, phase: Phase::Unsent })
    }

    #[inline]
    fn check_idle(&self) -> Result<()> {
        match self.phase {
            Phase::UnderWay(_) => {
                Err(self.queues.error(Failure::Failed, "the request is under way: wait for it first"))
            }
            _ => Ok(()),
        }
    }

    /// Makes its input `length` bytes long, and gives them to be written. They stay as they are from one use to the next.
    #[inline]
    pub fn input(&mut self, length: usize) -> Result<&mut [u8]> {
        self.check_idle()?;
        if length > self.input_capacity {
            let why = format_args!("the request has room for {} bytes of input, not {length}", self.input_capacity);
            return Err(self.queues.error(Failure::TooLarge, why));
        }
        self.descriptor.input.bytes = length as u32;
        Ok(&mut raw::block_mut(&self.queues.pages, self.queues.layout, &mut self.blocks[0])[..length])
    }

    /// Gives AES what it needs for the next submission alone, so that no nonce is used twice by oversight. A `key` has
    /// 16, 24 or 32 bytes. For `aes-ctr`, `nonce` is the first counter block, of 16 bytes. For `aes-gcm` it has 12, the
    /// tag covers `associated` too, and the output ends with that tag.
    #[inline]
    pub fn set_encryption(&mut self, key: &[u8], nonce: &[u8], associated: &[u8]) -> Result<()> {
        self.set_cipher(Cipher::new(key, nonce, false), associated)
    }

    /// The reverse. For `aes-gcm`, the input ends with the tag, and nothing is written unless that is right.
    #[inline]
    pub fn set_decryption(&mut self, key: &[u8], nonce: &[u8], associated: &[u8]) -> Result<()> {
        self.set_cipher(Cipher::new(key, nonce, true), associated)
    }

    #[inline]
    fn set_cipher(&mut self, cipher: Option<Cipher>, associated: &[u8]) -> Result<()> {
        self.check_idle()?;
        let (queues, cipher) = (&self.queues, cipher.ok_or_else(|| self.failure(Status::BadKey))?);
        if associated.len() > Descriptor::MAX_INPUT_BYTES as usize {
            return Err(queues.error(Failure::TooLarge, "a request has up to 16 MiB of associated data"));
        } else if associated.len() > self.blocks[1].bytes() {
            let smaller = std::mem::replace(&mut self.blocks[1], queues.take(associated.len())?);
            queues.give_back([smaller, Block::default()], None);
        }
        raw::block_mut(&queues.pages, queues.layout, &mut self.blocks[1])[..associated.len()]
            .copy_from_slice(associated);
        self.descriptor.associated = Span { offset: self.blocks[1].offset() as u32, bytes: associated.len() as u32 };
        self.descriptor.cipher = cipher;
        Ok(())
    }

    /// Starts it. It fails as [`Busy`](crate::ErrorKind::Busy) if every queue pair is full, and can then be tried again.
    #[inline]
    pub fn submit(&mut self) -> Result<()> {
        self.check_idle()?;
        self.phase = Phase::UnderWay(self.queues.submit(&self.descriptor)?);
        self.descriptor.cipher = Cipher::default();
        Ok(())
    }

    #[inline]
    fn has_ended(&mut self) -> Result<bool> {
        if let Phase::UnderWay(receipt) = self.phase {
            let Some(completion) = self.queues.collect(receipt)? else { return Ok(false) };
            self.phase = Phase::Ended(completion);
        }
        Ok(true)
    }

    /// Blocks the thread until it has ended, and gives its output. In a function, use [`output`](Self::output).
    ///
    /// It fails as [`TooLarge`](crate::ErrorKind::TooLarge) if that does not fit, as [`Failed`](crate::ErrorKind::Failed)
    /// for a damaged stream, a wrong tag or a bad key, and as [`Died`](crate::ErrorKind::Died) if the node has gone.
    #[inline]
    pub fn wait(&mut self) -> Result<&[u8]> {
        if !self.has_ended()? {
            self.block()?;
        }
        self.result()
    }

    fn block(&mut self) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < SPIN {
            for _ in 0..LOOKS_IN_A_ROW {
                (0..PAUSES_IN_A_LOOK).for_each(|_| std::hint::spin_loop());
                if self.has_ended()? {
                    return Ok(());
                }
            }
            std::thread::yield_now();
        }
        while !self.has_ended()? {
            let wakes = self.queues.arm();
            if !self.has_ended()? {
                wakes.sleep();
            }
        }
        Ok(())
    }

    /// Likewise, while other tasks run. Any runtime can await it.
    pub async fn output(&mut self) -> Result<&[u8]> {
        let started = Instant::now();
        poll_fn(|task| {
            if self.has_ended()? {
                return Poll::Ready(Ok(()));
            } else if started.elapsed() < SPIN {
                task.waker().wake_by_ref();
                return Poll::Pending;
            }
            let wakes = self.queues.arm();
            if self.has_ended()? {
                return Poll::Ready(Result::<()>::Ok(()));
            }
            self.queues.watch(wakes, task.waker())?;
            Poll::Pending
        })
        .await?;
        self.result()
    }

    #[inline]
    fn result(&self) -> Result<&[u8]> {
        match self.phase {
            Phase::Ended(Completion { status: Status::Done, output_bytes }) => {
                let block = raw::block(&self.queues.pages, self.queues.layout, &self.blocks[0]);
                Ok(&block[Arena::footprint(self.input_capacity)..][..output_bytes as usize])
            }
            Phase::Ended(Completion { status, .. }) => Err(self.failure(status)),
            _ => Err(self.queues.error(Failure::Failed, "the request has not been submitted")),
        }
    }

    #[cold]
    fn failure(&self, status: Status) -> crate::Error {
        let (failure, why) = match status {
            Status::NoRoom => (Failure::TooLarge, "the output needs more room than the request has"),
            Status::BadKey => (
                Failure::Failed,
                "each submission needs a key of 16, 24 or 32 bytes, and a nonce of 16 for aes-ctr or 12 for aes-gcm",
            ),
            _ => (Failure::Failed, "the input is damaged or cut off, or its tag is wrong"),
        };
        self.queues.error(failure, why)
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        let receipt = if let Phase::UnderWay(receipt) = self.phase { Some(receipt) } else { None };
        self.queues.give_back(std::mem::take(&mut self.blocks), receipt);
    }
}

//! How a client comes by its file: one message each way, over a tenant's socket or a function's channel.
//!
//! It sends `FLQP VERSION BYTES NAME` and a newline. The answer is a byte of 0, with the file, the doorbell and the
//! lifeline; or the digit of a [`Refusal`], and why.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use crate::{receive_with, send_with};

const VERSION: u32 = 1;

/// Why a client gets no queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Its tenant lists no such accelerator.
    Unknown = 1,
    /// It may not have them.
    Refused = 2,
    /// Its tenant's other clients have all that there is.
    Busy = 3,
    /// The node is not there, is stopping, or lacks the means.
    Unavailable = 4,
}

/// What a client asks for.
#[derive(Debug, PartialEq, Eq)]
pub struct Opening<'a> {
    /// By its name in the scenario.
    pub accelerator: &'a str,
    /// Room for its buffers.
    pub buffer_bytes: u64,
}

impl<'a> Opening<'a> {
    /// What such a message starts with.
    pub const MAGIC: &'static [u8; 5] = b"FLQP ";
    /// The longest message, either way.
    pub const MAX_BYTES: usize = 1024;

    /// The node's side.
    pub fn parse(message: &'a [u8]) -> Result<Self, (Refusal, String)> {
        let parse = || {
            let text = str::from_utf8(message.strip_prefix(Self::MAGIC)?).ok()?.strip_suffix('\n')?;
            let (bytes, accelerator) = text.strip_prefix(&format!("{VERSION} "))?.split_once(' ')?;
            Some(Self { accelerator, buffer_bytes: bytes.parse().ok()? }).filter(|_| message.len() <= Self::MAX_BYTES)
        };
        parse().ok_or_else(|| (Refusal::Refused, format!("this node opens queues of version {VERSION} alone")))
    }

    /// Likewise.
    pub fn answer(socket: impl AsFd, outcome: Result<[OwnedFd; 3], (Refusal, String)>) -> io::Result<()> {
        match outcome {
            Ok(files) => send_with(socket, &[0], &files.each_ref().map(AsFd::as_fd)),
            Err((refusal, why)) => {
                let why = &why[..why.floor_char_boundary(Self::MAX_BYTES - 1)];
                send_with(socket, format!("{}{why}", refusal as u8).as_bytes(), &[])
            }
        }
    }

    /// The client's side. It blocks until the node has answered.
    pub(super) fn ask(&self, socket: BorrowedFd) -> Result<[OwnedFd; 3], (Refusal, String)> {
        let message =
            [Self::MAGIC, format!("{VERSION} {} {}\n", self.buffer_bytes, self.accelerator).as_bytes()].concat();
        if message.len() > Self::MAX_BYTES || self.accelerator.contains('\n') {
            return Err((Refusal::Unknown, "its name is too long, or has a line break".into()));
        }
        // A node that turns the caller away without reading still says why.
        let (sent, mut answer) = (send_with(socket, &message, &[]), [0; Self::MAX_BYTES]);
        let silent = |cause: io::Error| (Refusal::Unavailable, format!("the node does not answer: {cause}"));
        let (count, files) = receive_with(socket, &mut answer).map_err(silent)?;
        let (refusal, why) = match &answer[..count] {
            [] => return Err(silent(sent.err().unwrap_or(io::ErrorKind::UnexpectedEof.into()))),
            [0, ..] => return files.try_into().map_err(|_| silent(io::Error::other("its files did not arrive"))),
            [b'1', why @ ..] => (Refusal::Unknown, why),
            [b'3', why @ ..] => (Refusal::Busy, why),
            [b'4', why @ ..] => (Refusal::Unavailable, why),
            [b'0'..=b'9', why @ ..] | why => (Refusal::Refused, why),
        };
        Err((refusal, String::from_utf8_lossy(why).trim_end().into()))
    }
}

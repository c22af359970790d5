//! One running copy of a function.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use fairlane_report::{self as report, ReplicaState};
use fairlane_sandbox::{Process, Sandbox, Share};
use fairlane_shm::pool::{Activity, Id, Seat, State, Terms};
use fairlane_shm::queues::{Opening, Refusal};
use rustix::event::epoll::EventFlags;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, socketpair};

use super::journal::Journal;
use crate::mailbox::Poller;
use crate::revision::Revision;
use crate::tenancy::Home;

/// A replica has so long to set itself up.
const JOIN_PATIENCE_NS: u64 = 60_000_000_000;
/// The most output that is read at once. One that prints more in a tick waits for its pipe.
const OUTPUT_BYTES: usize = 32 << 10;

/// The files of a replica that wake the supervisor.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Channel,
    Output,
    Exit,
}

/// A tenant's number, a slot of its pool, and one of those.
pub(super) struct Token(pub(super) usize, pub(super) usize, pub(super) Source);

impl Token {
    fn bits(&self) -> u64 {
        (self.0 as u64) << 16 | (self.1 as u64) << 8 | self.2 as u64
    }

    pub(super) fn from_bits(bits: u64) -> Self {
        let source = [Source::Channel, Source::Output, Source::Exit][usize::from(bits as u8)];
        Self((bits >> 16) as usize, usize::from((bits >> 8) as u8), source)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Starting,
    Ready,
    /// Told to end.
    Draining,
    /// For a fault of its own, or else in due course.
    Killed {
        is_at_fault: bool,
    },
}

pub(super) struct Replica {
    pub(super) id: Id,
    pub(super) phase: Phase,
    pub(super) revision: Arc<Revision>,
    /// When it joined.
    pub(super) ready_at: Option<u64>,
    /// When it is killed, if it is still in this phase.
    pub(super) deadline: u64,
    /// The last that it said of itself.
    pub(super) activity: Activity,
    /// Whether it has kept up with its rings, or taken from them, since the last tick; and when it last had.
    has_moved: bool,
    moved_at: u64,
    tenant: usize,
    function: u16,
    home: Arc<Home>,
    process: Process,
    /// For its handshake, and for the accelerators that it opens; and whether that is left alone until the next tick.
    channel: Option<OwnedFd>,
    is_channel_muted: bool,
    /// What it has printed of a line; and whether its pipe is left alone until the next tick.
    output: Vec<u8>,
    is_muted: bool,
    /// With when it was read.
    last_line: Option<(String, u64)>,
    /// Why it was killed.
    verdict: Option<String>,
}

/// What starting a replica takes, besides its function.
pub(super) struct Berth<'a> {
    pub(super) sandbox: &'a Sandbox,
    pub(super) share: &'a Share,
    pub(super) poller: &'a Poller,
    pub(super) home: &'a Arc<Home>,
    pub(super) tenant: usize,
}

impl Replica {
    pub(super) fn start(berth: &Berth, id: Id, function: u16, revision: &Arc<Revision>, now: u64) -> io::Result<Self> {
        let (channel, theirs) = socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        rustix::io::ioctl_fionbio(&channel, true)?;
        let process = berth.sandbox.spawn(berth.share, &revision.launch, theirs)?;
        for (file, source) in [
            (channel.as_fd(), Source::Channel),
            (process.output(), Source::Output),
            (process.exit_file(), Source::Exit),
        ] {
            berth.poller.add(
                file,
                Token(berth.tenant, id.slot(), source).bits(),
                EventFlags::IN | EventFlags::ONESHOT,
            )?;
        }
        Ok(Self {
            id,
            phase: Phase::Starting,
            revision: Arc::clone(revision),
            ready_at: None,
            deadline: now + JOIN_PATIENCE_NS,
            activity: Activity::default(),
            has_moved: false,
            moved_at: now,
            tenant: berth.tenant,
            function,
            home: Arc::clone(berth.home),
            process,
            channel: Some(channel),
            is_channel_muted: false,
            output: Vec::new(),
            is_muted: false,
            last_line: None,
            verdict: None,
        })
    }

    fn seat(&self, state: State) -> Seat {
        Seat { id: self.id, state, function: Some(self.function) }
    }

    pub(super) fn is_serving(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Ready)
    }

    /// Answers what it has sent over its channel: a handshake, or a message for `open_queues`, which gets one a tick.
    /// Says whether it has now joined.
    pub(super) fn hear(
        &mut self,
        open_queues: impl FnOnce(&[u8]) -> Result<[OwnedFd; 3], (Refusal, String)>,
        poller: &Poller,
        now: u64,
    ) -> bool {
        let (Some(channel), mut message) = (self.channel.take(), [0; Opening::MAX_BYTES]) else { return false };
        let count = rustix::net::recv(&channel, &mut message, RecvFlags::PEEK).map_or(0, |(count, _)| count);
        let was_starting = self.phase == Phase::Starting;
        if message[..count].starts_with(Opening::MAGIC) {
            rustix::net::recv(&channel, &mut [0], RecvFlags::empty()).ok();
            self.is_channel_muted = true;
            self.channel = Opening::answer(&channel, open_queues(&message[..count])).ok().map(|()| channel);
        } else if was_starting {
            self.greet(&channel, now);
            poller.change(&channel, self.token(Source::Channel), EventFlags::IN | EventFlags::ONESHOT);
            self.channel = Some(channel).filter(|_| self.phase == Phase::Ready);
        }
        was_starting && self.phase == Phase::Ready
    }

    fn token(&self, source: Source) -> u64 {
        Token(self.tenant, self.id.slot(), source).bits()
    }

    fn greet(&mut self, channel: &OwnedFd, now: u64) {
        match self.home.pool.admit(channel.as_fd(), self.seat(State::Ready), Terms { spin_us: self.revision.spin_us }) {
            Ok(()) => (self.phase, self.ready_at, self.deadline) = (Phase::Ready, Some(now), u64::MAX),
            // It is most likely ending by itself, and how it does says more.
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => self.deadline = now + 1_000_000_000,
            Err(cause) => self.kill(Some(format!("was refused: {cause}"))),
        }
        self.home.pool.announce();
    }

    /// Has it finish what it has, and end by `deadline`.
    pub(super) fn drain(&mut self, deadline: u64) {
        match self.phase {
            Phase::Starting => self.kill(None),
            Phase::Ready => {
                // Once it has ended, this is the last that can be known.
                self.cpu_ns();
                self.home.pool.set_seat(self.seat(State::Draining));
                self.home.pool.announce();
                (self.phase, self.deadline) = (Phase::Draining, deadline);
            }
            Phase::Draining => self.deadline = self.deadline.min(deadline),
            Phase::Killed { .. } => {}
        }
    }

    /// With a `verdict`, that is its own fault.
    pub(super) fn kill(&mut self, verdict: Option<String>) {
        if !matches!(self.phase, Phase::Killed { .. }) {
            self.process.kill();
            (self.phase, self.deadline) = (Phase::Killed { is_at_fault: verdict.is_some() }, u64::MAX);
            self.verdict = verdict;
        }
    }

    /// Says whether there was any.
    pub(super) fn read_output(&mut self, name: &str, journal: &mut Journal, now: u64) -> bool {
        self.output.reserve(OUTPUT_BYTES);
        let outcome = rustix::io::read(self.process.output(), rustix::buffer::spare_capacity(&mut self.output));
        self.is_muted = outcome != Ok(0);
        self.last_line = journal
            .add(name, &mut self.output, outcome == Ok(0), now)
            .map(|line| (line, now))
            .or(self.last_line.take());
        self.output.shrink_to_fit();
        outcome.is_ok_and(|count| count > 0)
    }

    /// One that leaves its messages untouched for `patience_ns` has hung.
    pub(super) fn tick(&mut self, poller: &Poller, patience_ns: u64, now: u64) {
        let [is_muted, is_channel_muted] = [&mut self.is_muted, &mut self.is_channel_muted].map(std::mem::take);
        let watch = |file, source| poller.change(file, self.token(source), EventFlags::IN | EventFlags::ONESHOT);
        if is_muted {
            watch(self.process.output(), Source::Output);
        }
        if let Some(channel) = self.channel.as_ref().filter(|_| is_channel_muted) {
            watch(channel.as_fd(), Source::Channel);
        }
        if std::mem::take(&mut self.has_moved) || self.phase != Phase::Ready {
            self.moved_at = now;
        } else if self.moved_at + patience_ns <= now {
            self.kill(Some("was killed, since it took no message for longer than its `timeout`".into()));
        }
        if self.deadline <= now {
            self.kill(
                (self.phase == Phase::Starting)
                    .then(|| "did not join the node: a function calls `serve` within 60 s".into()),
            );
        }
    }

    /// What it says is believed only as far as it could be true.
    pub(super) fn sample(&mut self) {
        if matches!(self.phase, Phase::Ready | Phase::Draining) {
            let (new, old) = (self.home.pool.activity(self.id.slot()), self.activity);
            let grown = |new: u64, old: u64| if new.wrapping_sub(old) < 1 << 28 { new } else { old };
            let (received, failed) = (grown(new.received, old.received), grown(new.failed, old.failed));
            self.activity = Activity { load: new.load.min(1 << 20), received, failed, ..new };
            self.has_moved |= new.waits_at.is_none() || new.waits_at != old.waits_at;
        }
    }

    /// Once it has ended: takes back its slot and its buffers, and says how it ended.
    pub(super) fn bury(&mut self, name: &str, journal: &mut Journal, poller: &Poller, now: u64) -> Option<String> {
        let Some(ending) = self.process.try_wait() else {
            poller.change(self.process.exit_file(), self.token(Source::Exit), EventFlags::IN | EventFlags::ONESHOT);
            return None;
        };
        self.sample();
        self.home.pool.bury(self.id);
        self.home.pool.announce();
        (0..4).all(|_| self.read_output(name, journal, now));
        [self.process.output(), self.process.exit_file()].into_iter().for_each(|file| poller.remove(file));
        let when = if self.ready_at.is_none() { " before it joined the node" } else { "" };
        let last_words = self
            .last_line
            .as_ref()
            .filter(|(_, time)| now < time + 1_000_000_000 && !ending.ends_with("SIGKILL"))
            .map(|(line, _)| format!("; it last printed: {line}"));
        Some(self.verdict.take().unwrap_or_else(|| format!("{ending}{when}{}", last_words.unwrap_or_default())))
    }

    pub(super) fn cpu_ns(&self) -> u64 {
        self.process.cpu_ns()
    }

    pub(super) fn report(&self) -> report::Replica {
        let state = match self.phase {
            Phase::Starting => ReplicaState::Starting,
            Phase::Ready => ReplicaState::Ready,
            Phase::Draining | Phase::Killed { .. } => ReplicaState::Ending,
        };
        report::Replica { pid: self.process.id(), state }
    }
}

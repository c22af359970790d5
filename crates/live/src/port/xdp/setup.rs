//! All that an `xdp` port needs privilege for. It ends in files, which another process can use.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use fairlane_shm::Mapping;
use rustix::io::Errno;
use rustix::net::xdp::{SocketAddrXdp, SocketAddrXdpFlags as Flags, XdpUmemReg, XdpUmemRegFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};
use serde::{Deserialize, Serialize};

use super::queue::{CHUNK_BYTES, RX_SLOTS, TX_SLOTS, UMEM_BYTES};
use super::sys::{self, Interface};
use super::{PORTS, program};

const ARRAY: u32 = 2;
const MAPPABLE: u32 = 1 << 10;
const CLASSIFIER: u32 = 3;
const XDP: u32 = 6;
const HAS_FRAGMENTS: u32 = 1 << 5;
const XDP_HOOK: u32 = 37;
const EGRESS_HOOK: u32 = 47;
const GENERIC: u32 = 1 << 1;
const IN_DRIVER: u32 = 1 << 2;
/// The longest MTU whose frames fit one chunk, behind its headroom.
const MAX_UNFRAGMENTED_MTU: u32 = 3000;
/// Linux frees a queue a little after the process that had it has ended.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);

/// How the port works.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Mode {
    pub(super) interface: u32,
    pub(super) queues: u32,
    pub(super) is_zero_copy: bool,
    pub(super) is_generic: bool,
    /// The longest frame that it can send.
    pub(super) frame_bytes: u32,
}

pub(super) struct Attachment {
    pub(super) mode: Mode,
    /// The two programs' links, the table of wanted ports, and the marked socket.
    pub(super) files: [OwnedFd; 4],
    /// Each queue's socket, and its memory.
    pub(super) queues: Vec<[OwnedFd; 2]>,
}

/// Why it failed, and the remedy.
pub(super) type Refusal = (String, String);

fn bind(interface: u32, queue: u32, flags: Flags) -> io::Result<[OwnedFd; 2]> {
    let started = Instant::now();
    loop {
        let socket = net::socket_with(AddressFamily::XDP, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        // Linux pins these pages, so this mapping need not last.
        let (memory, file) = Mapping::create("fairlane-xdp", UMEM_BYTES)?;
        let umem = XdpUmemReg {
            addr: memory.address(0).expose_provenance() as u64,
            len: UMEM_BYTES as u64,
            chunk_size: CHUNK_BYTES as u32,
            headroom: 0,
            flags: XdpUmemRegFlags::empty(),
            tx_metadata_len: 0,
        };
        sockopt::set_xdp_umem_reg(&socket, umem)?;
        sockopt::set_xdp_umem_fill_ring_size(&socket, RX_SLOTS)?;
        sockopt::set_xdp_rx_ring_size(&socket, RX_SLOTS)?;
        sockopt::set_xdp_tx_ring_size(&socket, TX_SLOTS)?;
        sockopt::set_xdp_umem_completion_ring_size(&socket, TX_SLOTS)?;
        sys::lengthen_sends(socket.as_fd(), TX_SLOTS);
        match net::bind(&socket, &SocketAddrXdp::new(flags | Flags::XDP_USE_NEED_WAKEUP, interface, queue)) {
            Err(Errno::BUSY) if started.elapsed() < BUSY_PATIENCE => std::thread::sleep(Duration::from_millis(10)),
            outcome => return Ok(outcome.map(|()| [socket, file])?),
        }
    }
}

fn attach_as(interface: &Interface, queues: u32, flags: Flags, is_generic: bool) -> io::Result<Attachment> {
    let (index, has_fragments) = (interface.index, flags.contains(Flags::XDP_USE_SG));
    let sockets = (0..queues).map(|queue| bind(index, queue, flags)).collect::<io::Result<Vec<_>>>()?;
    let socket_map = sys::socket_map(sockets.iter().map(|[socket, _]| socket.as_fd()))?;
    let wanted = sys::create_map(ARRAY, PORTS as u32, 1, MAPPABLE)?;
    let mut random = [[0; 8]; 2];
    rustix::rand::getrandom(random.as_flattened_mut(), rustix::rand::GetRandomFlags::empty())?;
    let [mark, trailer] = random.map(u64::from_ne_bytes);
    let (mark, trailer) = (mark as i32 & i32::MAX | 1, is_generic.then_some(trailer));
    let turn_round = sys::load_program(CLASSIFIER, &program::turn_round(index, mark, trailer), 0)?;
    let steer = program::steer(&socket_map, &wanted, trailer);
    let steer = sys::load_program(XDP, &steer, if has_fragments { HAS_FRAGMENTS } else { 0 })?;
    let files = [
        sys::attach(&turn_round, index, EGRESS_HOOK, 0)?,
        sys::attach(&steer, index, XDP_HOOK, if is_generic { GENERIC } else { IN_DRIVER })?,
        wanted,
        sys::marked_socket(index, mark as u32)?,
    ];
    // An Ethernet header, and two VLAN tags.
    let frame_bytes = interface.mtu + 22;
    let mode =
        Mode { interface: index, queues, is_zero_copy: flags.contains(Flags::XDP_ZEROCOPY), is_generic, frame_bytes };
    Ok(Attachment { mode, files, queues: sockets })
}

/// Takes the first `queues` of the interface, or all, in the fastest way that its driver allows.
pub(super) fn attach(name: &str, queues: Option<u32>) -> Result<Attachment, Refusal> {
    let shown = name.escape_debug();
    let interface = Interface::named(name).map_err(|_| {
        (format!("there is no interface \"{shown}\""), "name one that `ip link` lists, in this namespace".into())
    })?;
    let queues = queues.unwrap_or(interface.queues);
    if queues > interface.queues {
        let remedy = format!("lower `queues`, or add some with `ethtool -L {shown} combined {queues}`");
        return Err((format!("{shown} has {} queues, not {queues}", interface.queues), remedy));
    }
    let (zero_copy, copy) = (Flags::XDP_ZEROCOPY, Flags::XDP_COPY);
    let ways = [(zero_copy | Flags::XDP_USE_SG, false), (zero_copy, false), (copy | Flags::XDP_USE_SG, false)];
    let is_possible = |way: &(Flags, bool)| way.0.contains(Flags::XDP_USE_SG) || interface.mtu <= MAX_UNFRAGMENTED_MTU;
    let mut outcome = Err(Errno::OPNOTSUPP.into());
    for (flags, is_generic) in ways.into_iter().chain([(copy | Flags::XDP_USE_SG, true)]).filter(is_possible) {
        let errno = outcome.as_ref().err().and_then(Errno::from_io_error);
        if matches!(errno, Some(Errno::OPNOTSUPP | Errno::INVAL | Errno::RANGE)) {
            outcome = attach_as(&interface, queues, flags, is_generic);
        }
    }
    outcome.map_err(|cause| {
        let remedy = match Errno::from_io_error(&cause) {
            Some(Errno::PERM | Errno::ACCESS | Errno::NOBUFS) => {
                "start as root, or with CAP_NET_ADMIN, CAP_NET_RAW, CAP_BPF and CAP_IPC_LOCK; a `udp` port needs none"
            }
            Some(Errno::BUSY | Errno::EXIST) => "stop what has its queues or its XDP program: `ip link` shows that",
            _ => "use Linux 6.6 or later, with AF_XDP; or a `udp` port",
        };
        (format!("cannot open {shown} for AF_XDP: {cause}"), remedy.into())
    })
}

//! The system calls behind an `xdp` port that no library wraps.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const MAP_CREATE: u32 = 0;
const MAP_UPDATE: u32 = 2;
const PROGRAM_LOAD: u32 = 5;
const LINK_CREATE: u32 = 28;

/// The first words of `union bpf_attr`. Linux takes what is left out as zeros.
type Attributes = [u32; 12];

fn words(pointer: *const u8) -> [u32; 2] {
    let [a, b, c, d, e, f, g, h] = (pointer.expose_provenance() as u64).to_ne_bytes();
    [u32::from_ne_bytes([a, b, c, d]), u32::from_ne_bytes([e, f, g, h])]
}

/// # Safety
///
/// Every pointer among `fields` must be valid for what `command` does with it.
unsafe fn bpf(command: u32, fields: &[&[u32]]) -> io::Result<i32> {
    let (mut attributes, fields) = (Attributes::default(), fields.concat());
    attributes[..fields.len()].copy_from_slice(&fields);
    // SAFETY: the attributes have the size that is given, and the caller answers for what they point at.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, &raw const attributes, size_of::<Attributes>()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// # Safety
///
/// As [`bpf`], and `command` must be one that opens a file.
unsafe fn open(command: u32, fields: &[&[u32]]) -> io::Result<OwnedFd> {
    // SAFETY: by the caller's word; and nothing else owns a file that has just been opened.
    unsafe { bpf(command, fields).map(|file| OwnedFd::from_raw_fd(file)) }
}

/// A map whose keys are 32-bit numbers.
pub(super) fn create_map(kind: u32, value_bytes: u32, entries: u32, flags: u32) -> io::Result<OwnedFd> {
    // SAFETY: there is no pointer.
    unsafe { open(MAP_CREATE, &[&[kind, 4, value_bytes, entries, flags]]) }
}

/// A map of AF_XDP sockets, by their places in `sockets`.
pub(super) fn socket_map<'a>(sockets: impl ExactSizeIterator<Item = BorrowedFd<'a>>) -> io::Result<OwnedFd> {
    const XSKMAP: u32 = 17;
    let map = create_map(XSKMAP, 4, sockets.len() as u32, 0)?;
    for (key, socket) in (0u32..).zip(sockets) {
        let value = socket.as_raw_fd();
        let (key, value) = (words((&raw const key).cast()), words((&raw const value).cast()));
        // SAFETY: the key and the value have the four bytes that this map was made for.
        unsafe { bpf(MAP_UPDATE, &[&[map.as_raw_fd() as u32, 0], &key, &value]) }?;
    }
    Ok(map)
}

pub(super) fn load_program(kind: u32, instructions: &[[u8; 8]], flags: u32) -> io::Result<OwnedFd> {
    let (code, licence) = (words(instructions.as_ptr().cast()), words(c"Dual MIT/GPL".as_ptr().cast()));
    // SAFETY: there are so many instructions, the licence ends with a NUL, and there is no log.
    unsafe { open(PROGRAM_LOAD, &[&[kind, instructions.len() as u32], &code, &licence, &[0; 5], &[flags]]) }
}

/// The program stays at its `hook` for as long as the file is open.
pub(super) fn attach(program: &OwnedFd, interface: u32, hook: u32, flags: u32) -> io::Result<OwnedFd> {
    // SAFETY: there is no pointer.
    unsafe { open(LINK_CREATE, &[&[program.as_raw_fd() as u32, interface, hook, flags]]) }
}

/// `struct ifreq`: a name, and a value or a pointer.
#[repr(C)]
struct Request([u8; 16], [usize; 3]);

/// # Safety
///
/// If `command` takes a pointer, `argument` must be a valid one.
unsafe fn ask(socket: impl AsFd, interface: &str, command: libc::c_ulong, argument: usize) -> io::Result<[u8; 4]> {
    let mut request = Request([0; 16], [argument, 0, 0]);
    let name = request.0[..15].get_mut(..interface.len()).ok_or(io::Error::from_raw_os_error(libc::ENODEV))?;
    name.copy_from_slice(interface.as_bytes());
    // SAFETY: the request is as large as an `ifreq`, and the caller answers for what it points at.
    if unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), command as _, &raw mut request) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(*request.1[0].to_ne_bytes().first_chunk().expect("a word has four bytes or more"))
}

/// What is known of an interface.
pub(super) struct Interface {
    pub(super) index: u32,
    pub(super) is_running: bool,
    pub(super) mtu: u32,
    pub(super) queues: u32,
}

impl Interface {
    pub(super) fn named(name: &str) -> io::Result<Self> {
        const GET_CHANNELS: u32 = 0x3c;
        let socket = std::os::unix::net::UnixDatagram::unbound()?;
        // SAFETY: these commands take no pointer.
        let [index, flags, mtu] = [libc::SIOCGIFINDEX, libc::SIOCGIFFLAGS, libc::SIOCGIFMTU]
            .map(|command| unsafe { ask(&socket, name, command, 0) });
        let mut channels = [GET_CHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: that is a `struct ethtool_channels`. A driver that does not know it has one queue.
        unsafe { ask(&socket, name, libc::SIOCETHTOOL, (&raw mut channels).expose_provenance()) }.ok();
        let ([.., receive_only, _, _, combined], [low, high, ..]) = (channels, flags?);
        Ok(Self {
            index: u32::from_ne_bytes(index?),
            is_running: i32::from(u16::from_ne_bytes([low, high])) & libc::IFF_RUNNING != 0,
            mtu: u32::from_ne_bytes(mtu?),
            queues: (receive_only + combined).max(1),
        })
    }
}

/// A packet socket that sends on `interface` with `mark`, and receives nothing.
pub(super) fn marked_socket(interface: u32, mark: u32) -> io::Result<OwnedFd> {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
    let socket =
        socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC | SocketFlags::NONBLOCK, None)?;
    nix::sys::socket::setsockopt(&socket, nix::sys::socket::sockopt::Mark, &mark)?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: 0,
        sll_ifindex: interface as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    // SAFETY: the address has the length that is given.
    let status = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as _) };
    if status == 0 { Ok(socket) } else { Err(io::Error::last_os_error()) }
}

/// Lets one call send so many `frames` in copy mode, and not 32. Linux before 6.17 knows no such thing.
pub(super) fn lengthen_sends(socket: BorrowedFd, frames: u32) {
    const MAX_TX_SKB_BUDGET: libc::c_int = 9;
    let (value, bytes) = ((&raw const frames).cast(), size_of::<u32>() as _);
    // SAFETY: the value has the length that is given.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_XDP, MAX_TX_SKB_BUDGET, value, bytes) };
}

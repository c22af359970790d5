//! memif: rings in shared memory, as DPDK and VPP have them. The two ends meet at a socket, and the link lasts for as
//! long as that connection does.

mod handshake;
mod queue;

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fairlane_scenario::{Error, MemifSocket, Result, Role};
pub(super) use handshake::Channel;
use rustix::net::{self, SocketAddrUnix, SocketFlags, SocketType};

use super::{Keeper, News, Opened, Port, Tell};
use crate::socket;

const RETRY: Duration = Duration::from_millis(200);
const WAITING: &str = "waiting for its peer";

/// Ports by their `id`, each with whether it has a peer.
type Ports = HashMap<u32, (usize, Arc<AtomicBool>)>;

/// The sockets that a node listens on. Ports can share one.
#[derive(Default)]
pub(super) struct Servers(HashMap<MemifSocket, (OwnedFd, Ports)>);

impl Servers {
    pub(super) fn open(
        &mut self,
        port: usize,
        name: &MemifSocket,
        (role, id, queues): (Role, u32, u32),
        opened: &mut Opened,
    ) -> Result<()> {
        opened.news.push(News::down(port, WAITING.into()));
        let is_abstract = matches!(name, MemifSocket::Abstract(_));
        if role == Role::Client {
            let address = match name {
                MemifSocket::Path(path) => SocketAddrUnix::new(path),
                MemifSocket::Abstract(name) => SocketAddrUnix::new_abstract_name(name.as_bytes()),
            };
            let address = address.map_err(|cause| {
                Error::new(format!("cannot use this socket: {cause}")).remedy("choose a shorter name")
            })?;
            opened.keepers.push(Box::new(move |tell| connect(port, (&address, is_abstract), (id, queues), &tell)));
            return Ok(());
        }
        if !self.0.contains_key(name) {
            let listener = match name {
                MemifSocket::Abstract(name) => socket::listen_abstract(name, SocketType::SEQPACKET)?,
                MemifSocket::Path(path) => {
                    let (listener, file) = socket::listen_at(path, SocketType::SEQPACKET, 0o600)?;
                    opened.files.push(file);
                    listener
                }
            };
            self.0.insert(name.clone(), (listener, Ports::new()));
        }
        match self.0.get_mut(name).and_then(|(_, ports)| ports.insert(id, (port, Arc::default()))) {
            Some(_) => Err(Error::new("two ports have this socket and this `id`").remedy("give one another `id`")),
            None => Ok(()),
        }
    }

    pub(super) fn keepers(self) -> impl Iterator<Item = Keeper> {
        self.0.into_iter().map(|(name, (listener, ports))| {
            Box::new(move |tell| listen(&listener, matches!(name, MemifSocket::Abstract(_)), &ports, &tell)) as Keeper
        })
    }
}

/// An abstract socket has no permissions, so anybody could be at its other end.
fn open_channel(socket: OwnedFd, is_abstract: bool) -> io::Result<Channel> {
    if is_abstract && !socket::is_owner(socket::peer(&socket)?) {
        return Err(io::Error::other("the peer is neither root nor the node's user"));
    }
    Channel::new(socket)
}

fn hold(port: usize, channel: &Channel, queues: Vec<Box<dyn Port>>, tell: &Tell) {
    let state = format!("connected, with {} queue{}", queues.len(), if queues.len() == 1 { "" } else { "s" });
    tell(News::up(port, queues, state));
    channel.wait_for_end();
    tell(News::down(port, WAITING.into()));
}

fn listen(listener: &OwnedFd, is_abstract: bool, ports: &Ports, tell: &Tell) {
    loop {
        let mut claimed = None;
        let mut meet = || {
            let channel = open_channel(net::accept_with(listener, SocketFlags::CLOEXEC)?, is_abstract)?;
            let queues = channel.serve(|id| {
                claimed = ports.get(&id).filter(|(_, has_peer)| !has_peer.load(Ordering::Acquire)).cloned();
                claimed.is_some()
            })?;
            let ((port, has_peer), tell) = (claimed.take().expect("its id was accepted"), Arc::clone(tell));
            has_peer.store(true, Ordering::Release);
            std::thread::Builder::new().name("memif".into()).spawn(move || {
                hold(port, &channel, queues, &tell);
                has_peer.store(false, Ordering::Release);
            })
        };
        if let Err(cause) = meet() {
            tracing::warn!("a memif peer was turned away: {cause}");
            std::thread::sleep(RETRY);
        }
    }
}

fn connect(port: usize, (address, is_abstract): (&SocketAddrUnix, bool), (id, queues): (u32, u32), tell: &Tell) {
    let meet = || -> io::Result<_> {
        let socket = socket::unix(SocketType::SEQPACKET, SocketFlags::empty())?;
        net::connect(&socket, address)?;
        let channel = open_channel(socket, is_abstract)?;
        Ok((channel.join(id, queues)?, channel))
    };
    let mut told = String::new();
    loop {
        match meet() {
            Ok((queues, channel)) => {
                hold(port, &channel, queues, tell);
                told.clear();
            }
            Err(cause) if cause.to_string() != told => {
                told = cause.to_string();
                tell(News::down(port, format!("{WAITING}: {told}")));
            }
            Err(_) => {}
        }
        std::thread::sleep(RETRY);
    }
}

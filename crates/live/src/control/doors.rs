//! The listening sockets. Each has a few connections at most, and each connection a thread and a deadline, so that
//! whoever holds one socket up holds up no other.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fairlane_scenario::{Error, Place, Result, Scenario, in_real_folder};
use rustix::event::epoll;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{self, SendFlags, SocketFlags, SocketType};

use super::{answer, metrics};
use crate::admission::on_node;
use crate::machine;
use crate::service::Shared;
use crate::socket::{self, SocketFile};

const MAX_CONNECTIONS: usize = 16;
/// For a request to arrive, and for its answer to be taken.
const PATIENCE: Duration = Duration::from_secs(10);

/// Whom a socket is for.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Role {
    Operator { node: usize },
    Tenant { node: usize, name: String, user: Option<u32> },
    Metrics,
    Closed,
}

impl Role {
    /// Another user gets as far as the check of who it is.
    fn mode(&self) -> u32 {
        if matches!(self, Self::Tenant { user: Some(_), .. }) { 0o666 } else { 0o600 }
    }
}

/// Its connections each hold one of these.
pub(super) struct Guard {
    role: Mutex<Role>,
    /// When a kernel last came in here.
    pub(super) swapped_at: Mutex<Option<Instant>>,
    /// And a client of accelerators.
    pub(super) opened_at: Mutex<Option<Instant>>,
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics while it is held")
}

impl Guard {
    pub(super) fn role(&self) -> Role {
        locked(&self.role).clone()
    }
}

struct Door {
    listener: OwnedFd,
    /// With the one name of that file.
    file: Option<(SocketFile, PathBuf)>,
    guard: Arc<Guard>,
}

impl Drop for Door {
    fn drop(&mut self) {
        *locked(&self.guard.role) = Role::Closed;
    }
}

pub(crate) struct Doors {
    epoll: OwnedFd,
    open: Mutex<HashMap<u64, Door>>,
    next_token: AtomicU64,
}

/// The doors that a scenario wants: those that are open, with their roles; and new ones.
pub(crate) struct Wanted(HashMap<u64, Role>, Vec<(u64, Door)>);

fn sockets(scenario: &Scenario) -> Result<Vec<(PathBuf, Role, &Place)>> {
    let mut all = Vec::new();
    for (index, node) in scenario.nodes.iter().enumerate() {
        all.extend(node.control.iter().map(|file| (file.path.clone(), Role::Operator { node: index }, &file.place)));
        let with_kernels = scenario.tenants.iter().map(|it| (&it.name, &it.socket, &it.socket_user));
        let tenants = with_kernels.chain(scenario.requesters.iter().map(|it| (&it.name, &it.socket, &it.socket_user)));
        for (name, file, user) in tenants.filter_map(|(name, socket, user)| Some((name, socket.as_ref()?, user))) {
            let path = on_node(&file.path, scenario, node);
            let user = user.as_ref().map(machine::user).transpose()?.map(|(uid, _)| uid);
            all.push((path, Role::Tenant { node: index, name: name.clone(), user }, &file.place));
        }
    }
    Ok(all)
}

impl Doors {
    pub(crate) fn open(scenario: &Scenario) -> Result<Arc<Self>> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(|cause| machine::cannot_start(cause.into()))?;
        let doors = Self { epoll, open: Mutex::default(), next_token: AtomicU64::new(0) };
        let mut wanted = doors.prepare(scenario)?;
        for (address, place) in scenario.nodes.iter().filter_map(|node| node.metrics.as_ref()) {
            let listener =
                TcpListener::bind(address).map_err(|cause| socket::cannot_listen(*address, &cause).at(place, ""))?;
            listener.local_addr().inspect(|address| tracing::info!("metrics at http://{address}/metrics")).ok();
            wanted.1.push(doors.door(listener.into(), None, Role::Metrics)?);
        }
        doors.commit(wanted);
        Ok(Arc::new(doors))
    }

    fn door(&self, listener: OwnedFd, file: Option<(SocketFile, PathBuf)>, role: Role) -> Result<(u64, Door)> {
        let token = self.next_token.fetch_add(1, Ordering::Relaxed);
        rustix::io::ioctl_fionbio(&listener, true)
            .and_then(|()| epoll::add(&self.epoll, &listener, epoll::EventData::new_u64(token), epoll::EventFlags::IN))
            .map_err(|cause| machine::cannot_start(cause.into()))?;
        Ok((
            token,
            Door {
                listener,
                file,
                guard: Arc::new(Guard {
                    role: Mutex::new(role),
                    swapped_at: Mutex::default(),
                    opened_at: Mutex::default(),
                }),
            },
        ))
    }

    /// Opens the sockets that `scenario` adds. Nobody is let in at those until [`commit`](Self::commit).
    pub(crate) fn prepare(&self, scenario: &Scenario) -> Result<Wanted> {
        let named = |(&token, door): (_, &Door)| Some((door.file.as_ref()?.1.clone(), token));
        let open: HashMap<_, _> = locked(&self.open).iter().filter_map(named).collect();
        let (mut wanted, mut seen) = (Wanted(HashMap::new(), Vec::new()), std::collections::HashSet::new());
        for (&token, door) in
            locked(&self.open).iter().filter(|(_, door)| matches!(door.guard.role(), Role::Operator { .. }))
        {
            seen.extend(door.file.iter().map(|file| file.1.clone()));
            wanted.0.insert(token, door.guard.role());
        }
        for (path, role, place) in sockets(scenario)? {
            // The control socket stays where it is, wherever the scenario that is applied lies.
            if matches!(role, Role::Operator { .. }) && !open.is_empty() {
                continue;
            }
            let name = in_real_folder(&path);
            if !seen.insert(name.clone()) {
                return Err(Error::new("two sockets have this path").at(place, "").remedy("give each its own"));
            } else if let Some(&token) = open.get(&name) {
                wanted.0.insert(token, role);
            } else {
                let (listener, file) =
                    socket::listen_at(&path, SocketType::STREAM, role.mode()).map_err(|error| error.at(place, ""))?;
                wanted.1.push(self.door(listener, Some((file, name)), role)?);
            }
        }
        Ok(wanted)
    }

    /// Closes the sockets that are not wanted.
    pub(crate) fn commit(&self, Wanted(mut kept, new): Wanted) {
        let mut open = locked(&self.open);
        open.retain(|token, door| {
            let Some((file, _)) = &door.file else { return true };
            let Some(role) = kept.remove(token) else { return false };
            if std::mem::replace(&mut *locked(&door.guard.role), role.clone()).mode() != role.mode() {
                rustix::fs::chmod(file.path(), role.mode().into()).ok();
            }
            true
        });
        open.extend(new);
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        locked(&self.open).values().filter_map(|door| Some(door.file.as_ref()?.0.path().into())).collect()
    }

    pub(crate) fn close(&self) {
        locked(&self.open).clear();
    }

    /// Lets callers in from now on.
    pub(crate) fn attend(self: &Arc<Self>, service: &Arc<Shared>) -> Result<()> {
        let (doors, service) = (Arc::clone(self), Arc::clone(service));
        machine::spawn("control", move || {
            let mut events = Vec::with_capacity(64);
            loop {
                epoll::wait(&doors.epoll, rustix::buffer::spare_capacity(&mut events), None).ok();
                if !events.drain(..).fold(false, |any, event| any | doors.admit(event.data.u64(), &service)) {
                    // The door is not yet open, or the process is out of files.
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
        })
    }

    /// Says whether there was a caller.
    fn admit(&self, token: u64, service: &Arc<Shared>) -> bool {
        let accept =
            |door: &Door| Some((net::accept_with(&door.listener, SocketFlags::CLOEXEC).ok()?, Arc::clone(&door.guard)));
        let Some((socket, guard)) = locked(&self.open).get(&token).and_then(accept) else { return false };
        let (mut connection, role) = (Connection { socket, deadline: Instant::now() + PATIENCE }, guard.role());
        let refusal = match Arc::strong_count(&guard) > 1 + MAX_CONNECTIONS {
            true => Some(Error::new("this socket has too many connections").remedy("try again").of_machine()),
            false if role == Role::Metrics => None,
            false => answer::check_caller(&connection, &role).err(),
        };
        if let Some(refusal) = refusal {
            (role != Role::Metrics).then(|| answer::refuse(&mut connection, refusal));
            return true;
        }
        let service = Arc::clone(service);
        let attend = move || match role {
            Role::Metrics => drop((metrics::attend(connection, &service), guard)),
            _ => drop(answer::attend(connection, &guard, &service)),
        };
        machine::spawn("caller", attend).ok();
        true
    }
}

pub(super) struct Connection {
    pub(super) socket: OwnedFd,
    deadline: Instant,
}

impl Connection {
    /// The answer has its own time.
    pub(super) fn renew(&mut self) {
        self.deadline = Instant::now() + PATIENCE;
    }

    fn limit(&self, direction: Timeout) -> io::Result<()> {
        let left = self.deadline.checked_duration_since(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        Ok(sockopt::set_socket_timeout(self.socket.as_fd(), direction, Some(left))?)
    }
}

impl Read for Connection {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.limit(Timeout::Recv)?;
        Ok(rustix::io::read(&self.socket, bytes)?)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.limit(Timeout::Send)?;
        Ok(net::send(&self.socket, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

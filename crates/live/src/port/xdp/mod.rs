//! AF_XDP: an interface's frames, before the host's stack sees them.

mod helper;
mod program;
mod queue;
mod setup;
#[allow(unsafe_code)]
mod sys;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fairlane_scenario::{Error, Result, TCP, Tenant, UDP};
use fairlane_shm::Mapping;
use helper::Helper;
pub use helper::{XDP_HELPER_COMMAND, run_xdp_helper};
use program::{WANTED_TCP, WANTED_UDP};
use queue::{Queue, ToHost};
use setup::{Attachment, Mode};
use sys::Interface;

use super::{Link, News, Opened, Tell};

const PORTS: usize = 1 << 16;
const WATCH: Duration = Duration::from_millis(250);

/// The destination ports that some rule could match. Frames to the others go straight to the host.
#[derive(Default)]
pub(crate) struct Filter(Mutex<(Vec<u8>, Option<Mapping>)>);

impl Filter {
    pub(crate) fn set(&self, tenants: &[Tenant]) {
        let mut wanted = vec![0; PORTS];
        for (proto, bit) in [(TCP, WANTED_TCP), (UDP, WANTED_UDP)] {
            let rules = tenants.iter().flat_map(|tenant| &tenant.rules);
            let ranges = rules.filter(|rule| rule.proto.is_none_or(|its| its == proto)).map(|rule| rule.dst_port);
            let mut ranges: Vec<_> = ranges.map(|range| range.unwrap_or((0, u16::MAX))).collect();
            ranges.sort_unstable();
            let mut done = 0;
            for (first, last) in ranges {
                (done.max(first.into())..=last.into()).for_each(|port: usize| wanted[port] |= bit);
                done = done.max(usize::from(last) + 1);
            }
        }
        self.change(|(table, _)| *table = wanted);
    }

    fn change(&self, change: impl FnOnce(&mut (Vec<u8>, Option<Mapping>))) {
        let mut state = self.0.lock().expect("nothing panics while it is held");
        change(&mut state);
        state.1.as_ref().and_then(|shared| shared.write(0, &state.0));
    }
}

/// What keeps the programs attached.
pub(super) struct Attached {
    mode: Mode,
    _links: [OwnedFd; 2],
    /// It has an error once its interface has been taken away.
    socket: OwnedFd,
}

impl Attached {
    fn new(attachment: Attachment, filter: &Filter, workers: u32) -> io::Result<(Self, Link)> {
        let Attachment { mode, files: [turn_round, steer, wanted, marked], queues } = attachment;
        let (socket, marked) = (queues[0][0].try_clone()?, Arc::new(marked));
        let queues = queues.into_iter().map(|files| Ok(Box::new(Queue::new(files, mode)?) as _));
        let to_host = (0..workers).map(|_| Box::new(ToHost(Arc::clone(&marked))) as _).collect();
        let link = Link { queues: queues.collect::<io::Result<_>>()?, to_host };
        let wanted = Mapping::of_kernel(wanted, 0, PORTS)?;
        filter.change(|(_, shared)| *shared = Some(wanted));
        Ok((Self { mode, _links: [turn_round, steer], socket }, link))
    }

    /// Without a helper.
    #[cfg(test)]
    pub(super) fn here(name: &str, filter: &Filter) -> (Self, Link) {
        Self::new(setup::attach(name, None).unwrap(), filter, 1).unwrap()
    }

    /// Whether its link is up, or `None` if the interface is gone.
    fn is_up(&self, name: &str) -> Option<bool> {
        let is_bound = rustix::net::sockopt::socket_error(&self.socket) == Ok(Ok(()));
        let interface = Interface::named(name).ok().filter(|found| is_bound && found.index == self.mode.interface)?;
        Some(interface.is_running)
    }

    fn news(&self, port: usize, link: Option<Link>, is_up: bool) -> News {
        let Mode { queues, is_zero_copy, is_generic, .. } = self.mode;
        let how = if is_zero_copy {
            "zero-copy"
        } else if is_generic {
            "generic"
        } else {
            "copy"
        };
        let (link_state, plural) = (if is_up { "up" } else { "down" }, if queues == 1 { "" } else { "s" });
        News { port, link, is_up, state: format!("link {link_state}, with {queues} queue{plural} in {how} mode") }
    }
}

struct Keeper {
    port: usize,
    name: String,
    workers: u32,
    helper: Helper,
    filter: Arc<Filter>,
}

impl Keeper {
    fn attach(&self) -> Result<(Attached, News)> {
        let attachment = self.helper.attach().map_err(no_helper)?;
        let attachment = attachment.map_err(|(cause, remedy)| Error::new(cause).remedy(remedy).of_machine())?;
        let (attached, link) = Attached::new(attachment, &self.filter, self.workers).map_err(no_helper)?;
        let news = attached.news(self.port, Some(link), attached.is_up(&self.name).unwrap_or(false));
        Ok((attached, news))
    }

    /// A link that goes down keeps its sockets, since attaching a program can itself take a link down for a while.
    fn watch(&self, mut attached: Attached, mut was_up: bool, tell: &Tell) {
        loop {
            while let Some(is_up) = attached.is_up(&self.name) {
                if std::mem::replace(&mut was_up, is_up) != is_up {
                    tell(attached.news(self.port, None, is_up));
                }
                std::thread::sleep(WATCH);
            }
            drop(attached);
            let (mut told, news);
            told = String::new();
            (attached, news) = loop {
                match self.attach().map_err(|error| error.cause().to_owned()) {
                    Ok(again) => break again,
                    Err(cause) if cause != told => {
                        told.clone_from(&cause);
                        tell(News::down(self.port, cause));
                    }
                    Err(_) => std::thread::sleep(WATCH),
                }
            };
            was_up = news.is_up;
            tell(news);
        }
    }
}

fn no_helper(cause: io::Error) -> Error {
    Error::new(format!("the process that opens the interface has failed: {cause}"))
        .remedy("raise the limits on processes and open files, and start again")
        .of_machine()
}

pub(super) fn open(port: usize, name: &str, queues: Option<u32>, workers: u32, opened: &mut Opened) -> Result<()> {
    let helper = Helper::spawn(name, queues).map_err(no_helper)?;
    let keeper = Keeper { port, name: name.into(), workers, helper, filter: Arc::default() };
    let (attached, news) = keeper.attach()?;
    let is_up = news.is_up;
    opened.news.push(news);
    opened.filters.push(Arc::clone(&keeper.filter));
    opened.keepers.push(Box::new(move |tell| keeper.watch(attached, is_up, &tell)));
    Ok(())
}

//! A process's nodes, from their start to their end.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use fairlane_cluster::Applicant;
use fairlane_nic::MemoryImage;
use fairlane_report::Report;
use fairlane_scenario::{Error, Result};
use fairlane_traffic::PcapWriter;

use crate::control::Doors;
use crate::port::replay::{Played, Replay};
use crate::port::{Link, News, Opened};
use crate::requests::{self, Client, Reception, Unplayed};
use crate::service::{Service, Shared};
use crate::{Admission, machine, socket};

/// How often the workers' counts are taken in.
const TICK: Duration = Duration::from_millis(100);
/// What is not done so long after the node was told to stop is reported as in flight.
const DRAIN_PATIENCE: Duration = Duration::from_secs(5);
/// Chunks of a capture that may wait to be written.
const TAPPED_CHUNKS: usize = 64;

enum Ending {
    Stopped,
    Played(Played),
}

/// Tells a server to drain and end.
pub struct Stopper(Sender<Ending>);

impl Stopper {
    /// From any thread, at any time.
    pub fn stop(&self) {
        self.0.send(Ending::Stopped).ok();
    }
}

/// What a server leaves.
pub struct Ended {
    /// Of its whole run.
    pub report: Report,
    /// The memories that the scenario wants saved.
    pub images: Vec<MemoryImage>,
    /// Whether a [`Stopper`] ended it.
    pub was_stopped: bool,
}

/// Nodes whose ports and sockets are open.
pub struct Server {
    admission: Admission,
    /// For a cluster, with the nodes' own file. Its tenants are not in `admission`.
    applicant: Option<(Applicant, Admission)>,
    ports: Vec<Opened>,
    cpus: Vec<Vec<usize>>,
    doors: Arc<Doors>,
    functions: fairlane_chain::Opened,
    /// A replay's sources of requests.
    players: Vec<Client>,
    endings: (Sender<Ending>, Receiver<Ending>),
}

impl Server {
    /// Does all that takes privilege, and then gives that up. Call it before the process has a second thread.
    pub fn open(admission: Admission) -> Result<Self> {
        machine::raise_file_limit();
        let scenario = &Arc::clone(&admission.scenario);
        let has_only_functions = scenario.tenants.is_empty()
            && admission.promises.all().is_empty()
            && scenario.nodes.iter().all(|node| node.ports.is_empty());
        let (user, cpus) =
            (machine::common_user(&scenario.nodes)?, machine::assign_cpus(&scenario.nodes, has_only_functions)?);
        let applicant = Applicant::new(scenario)?.map(|applicant| (applicant, admission.clone()));
        // What etcd holds is acted on only once the privileges are gone.
        let admission = if applicant.is_some() { admission.vacated()? } else { admission };
        let (scenario, endings) = (&admission.scenario, mpsc::channel());
        let mut ports = scenario.nodes.iter().map(Opened::new).collect::<Result<Vec<_>>>()?;
        let doors = Doors::open(scenario)?;
        let functions = fairlane_chain::Opened::new(scenario, user.map(|user| user.0), socket::cannot_listen)?;
        let unplayed = Unplayed::default();
        let players = requests::play(&admission, &unplayed)?;
        if admission.is_replay() {
            let done = endings.0.clone();
            let replay =
                Replay::new(scenario, unplayed, Box::new(move |played| drop(done.send(Ending::Played(played)))))?;
            let link = Link { queues: vec![Box::new(replay)], to_host: Vec::new() };
            let news = News { port: 0, link: Some(link), is_up: true, state: String::new() };
            ports.push(Opened { news: vec![news], ..Opened::default() });
        } else {
            if let Some(((uid, gid), _)) = user {
                let files = ports.iter().flat_map(|opened| &opened.files).map(|file| file.path().to_owned());
                files.chain(doors.paths()).for_each(|path| drop(std::os::unix::fs::lchown(path, Some(uid), Some(gid))));
            }
            machine::shed_privileges(user)?;
        }
        Ok(Self { admission, applicant, ports, cpus, doors, functions, players, endings })
    }

    /// A way to end it.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.endings.0.clone())
    }

    /// Serves for `duration`, until it is stopped, or until a replay is over; and drains. It calls `ready` once it
    /// takes traffic. What tenants send goes to `capture` too.
    pub fn serve(
        mut self,
        duration: Option<Duration>,
        capture: Option<&mut dyn Write>,
        ready: impl FnOnce(),
    ) -> Result<Ended> {
        let unwritable = |cause: io::Error| {
            let error = Error::new(format!("cannot write the capture: {cause}"));
            error.remedy("make room on its disk, or write it elsewhere").of_machine()
        };
        let mut capture = capture.map(PcapWriter::new).transpose().map_err(unwritable)?;
        let (tap, tapped) = mpsc::sync_channel(TAPPED_CHUNKS);
        let tap = Some(tap).filter(|_| capture.is_some());
        let (stopper, (applicant, file)) = (self.stopper(), self.applicant.unzip());
        let seed = file.as_ref().filter(|file| file.has_tenants()).map(Admission::stored);
        let membership = applicant.map(|applicant| applicant.introduce(seed).map(Arc::new)).transpose()?;
        let reception = Arc::new(Reception::default());
        let of_functions = Arc::clone(&reception);
        let open_queues =
            Arc::new(move |asker: (usize, &str), message: &[u8]| of_functions.admit(asker, message, true));
        let functions = (self.functions.start(&self.admission.scenario, open_queues)?, membership.clone());
        let service =
            Service::start(&self.admission, (&mut self.ports, &self.cpus), functions, (&self.doors, &reception), tap)?;
        service.lock().play(self.players);
        for (node, opened) in self.ports.iter_mut().enumerate() {
            for keeper in opened.keepers.drain(..) {
                let service = Arc::clone(&service);
                machine::spawn("keeper", move || keeper(Arc::new(move |news| service.lock().hear(node, news))))?;
            }
        }
        if let Some((membership, file)) = membership.as_ref().zip(file) {
            service.join(membership, &file).inspect_err(|_| {
                service.lock().dismiss();
                self.doors.close();
                membership.finish();
            })?;
        }
        self.doors.attend(&service)?;
        service.settle();
        ready();
        let (endings, is_replay) = (self.endings.1, self.admission.is_replay());
        let supervisor = std::thread::Builder::new().name("service".into()).spawn(move || {
            let ended = supervise(&service, &endings, duration, is_replay);
            service.lock().dismiss();
            ended
        });
        let supervisor = supervisor.map_err(machine::cannot_start)?;
        // The workers wait for this thread, so it never waits for the service.
        let mut write = |(time, frame): (u64, &[u8])| capture.iter_mut().try_for_each(|out| out.write(time, frame));
        let written = tapped.into_iter().try_for_each(|chunk| chunk.frames().try_for_each(&mut write));
        if written.is_err() {
            stopper.stop();
        }
        let ended = supervisor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        self.doors.close();
        membership.iter().for_each(|membership| membership.finish());
        written.map_err(unwritable).and(ended)
    }
}

fn supervise(
    service: &Shared,
    endings: &Receiver<Ending>,
    duration: Option<Duration>,
    is_replay: bool,
) -> Result<Ended> {
    let end = duration.and_then(|duration| Instant::now().checked_add(duration));
    let left = |end: Option<Instant>| end.map_or(TICK, |end| end.saturating_duration_since(Instant::now()).min(TICK));
    let (mut was_stopped, mut played) = (false, None);
    while !was_stopped && played.is_none() && !left(end).is_zero() {
        match endings.recv_timeout(left(end)) {
            Ok(Ending::Stopped) => was_stopped = true,
            Ok(Ending::Played(outcome)) => played = Some(outcome?),
            Err(_) => service.lock().tick()?,
        }
    }
    if was_stopped {
        tracing::info!("draining, as it was told to stop");
    }
    service.lock().drain();
    // A replay that has played to its end is finished, however long that takes.
    let (is_cut_short, mut end) = (played.is_none(), played.is_none().then(|| Instant::now() + DRAIN_PATIENCE));
    while !service.lock().is_drained()? && !left(end).is_zero() {
        match endings.recv_timeout(Duration::from_millis(1)) {
            Ok(Ending::Stopped) => (was_stopped, end) = (true, end.or(Some(Instant::now() + DRAIN_PATIENCE))),
            Ok(Ending::Played(outcome)) => played = Some(outcome?),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {}
        }
    }
    let is_drained = service.lock().is_drained()?;
    let (mut report, images) = service.lock().finish()?;
    let gave_up = || format!("it had not drained after {DRAIN_PATIENCE:?}: what was left is in flight, or unsent");
    report.warnings.extend((!is_drained).then(gave_up));
    if is_replay {
        // A replay that was cut short says how far it had got as its worker ends.
        let told = || endings.iter().find_map(|ending| if let Ending::Played(it) = ending { Some(it) } else { None });
        let (sources, warnings) = played.map(Ok).or_else(told).transpose()?.unwrap_or_default();
        (report.sources, report.interrupted) = (sources, is_cut_short);
        report.warnings.extend(warnings);
    }
    Ok(Ended { report, images, was_stopped })
}

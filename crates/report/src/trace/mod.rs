//! The file of `--trace`: who held each core and each shared resource when, and each packet's way across them.

mod perfetto;

use std::collections::BTreeSet;
use std::io::{self, Write};

use self::perfetto::{Event, Kind, Writer};
use crate::{Outcome, PacketRow, count, duration, printable};

/// The spans and packets after which a trace ends. As many packets again may be under way then.
const MOST_RECORDS: usize = 250_000;

/// Something that serves one tenant at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Track {
    Core(u32),
    /// The DMA engine of that cluster.
    Cluster(u32),
    DmaToHost,
    DmaFromHost,
    Egress,
    LinkFromHost,
    LinkToHost,
    FromWire,
    ToWire,
    Accelerator(u32),
}

/// A time for which a tenant held a track. Those of one track do not overlap.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Span {
    pub track: Track,
    pub tenant: usize,
    /// Of its packet or request.
    pub id: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub bytes: u32,
}

/// What has happened so far. It is written at the end.
pub struct Trace {
    from_ns: u64,
    /// Once it is full.
    until_ns: Option<u64>,
    spans: Vec<Span>,
    packets: Vec<(u64, PacketRow)>,
}

impl Track {
    fn name(self, accelerators: &[&str]) -> String {
        match self {
            Self::Core(number) => format!("core {number}"),
            Self::Cluster(number) => format!("DMA of cluster {number}"),
            Self::DmaToHost => "DMA to the host".into(),
            Self::DmaFromHost => "DMA from the host".into(),
            Self::Egress => "egress".into(),
            Self::LinkFromHost => "link from the host".into(),
            Self::LinkToHost => "link to the host".into(),
            Self::FromWire => "wire into the device".into(),
            Self::ToWire => "wire out of the device".into(),
            Self::Accelerator(number) => format!("accelerator {}", printable(accelerators[number as usize])),
        }
    }
}

impl Trace {
    /// It leaves out what has ended before `from_ns`.
    pub fn new(from_ns: u64) -> Self {
        Self { from_ns, until_ns: None, spans: Vec::new(), packets: Vec::new() }
    }

    fn has_room(&mut self, start_ns: u64, now_ns: u64) -> bool {
        let records = self.spans.len() + self.packets.len();
        self.until_ns = self.until_ns.or((records >= MOST_RECORDS).then_some(now_ns));
        self.until_ns.is_none_or(|until_ns| start_ns < until_ns && records < 2 * MOST_RECORDS)
    }

    /// In any order.
    pub fn add_span(&mut self, span: Span) {
        if span.end_ns >= self.from_ns && self.has_room(span.start_ns, span.end_ns) {
            self.spans.push(span);
        }
    }

    /// As it leaves the device, or at the end.
    pub fn add_packet(&mut self, id: u64, row: PacketRow) {
        let left_ns =
            if row.outcome == Outcome::InFlight { u64::MAX } else { row.release_ns.unwrap_or(row.arrival_ns) };
        if row.tenant.is_some() && left_ns >= self.from_ns && self.has_room(row.arrival_ns, left_ns) {
            self.packets.push((id, row));
        }
    }

    /// If it is full.
    pub fn warning(&self) -> Option<String> {
        let (until, most) = (duration(self.until_ns.filter(|&it| it != u64::MAX)?), count(MOST_RECORDS as u64));
        Some(format!("the trace ends at {until}, with its limit of {most} records: `run.warmup` moves its start"))
    }

    /// In Perfetto's own format.
    pub fn write(mut self, out: &mut dyn Write, cores: u32, accelerators: &[&str], tenants: &[&str]) -> io::Result<()> {
        let (mut out, names) = (Writer::new(out), Vec::from_iter(tenants.iter().map(|name| printable(name))));
        let [of_cores, of_shared, of_tenants] = ["Cores", "Shared resources", "Tenants"].map(|name| out.group(name));
        let (of_cores, of_shared, of_tenants) = (of_cores?, of_shared?, of_tenants?);
        let tracks = BTreeSet::from_iter((0..cores).map(Track::Core).chain(self.spans.iter().map(|span| span.track)));
        let group = |track: &Track| if matches!(track, Track::Core(_)) { of_cores } else { of_shared };
        let tracks = tracks.into_iter().map(|track| Ok((track, out.track(group(&track), &track.name(accelerators))?)));
        let tracks: std::collections::BTreeMap<_, _> = tracks.collect::<io::Result<_>>()?;
        let own =
            names.iter().map(|name| out.track(of_tenants, name).and_then(|it| Ok((it, out.counter(it, "packets")?))));
        let own: Vec<_> = own.collect::<io::Result<_>>()?;

        // Events of one time keep the order of the file, which is that of a packet's way.
        let (mut changes, is_shown) = (Vec::new(), |time: &u64| self.until_ns.is_none_or(|until_ns| *time <= until_ns));
        for (id, row) in &self.packets {
            let ((track, counter), is_dropped) = (own[row.tenant.unwrap_or(0)], row.outcome == Outcome::Dropped);
            let (name, flow) = if is_dropped { ("dropped", None) } else { ("arrived", Some(*id)) };
            out.event(row.arrival_ns, Event::new(Kind::Instant, track).named(name, row.size).in_flow(flow))?;
            changes.extend((!is_dropped).then_some((counter, row.arrival_ns, 1)));
            changes.extend(row.release_ns.filter(is_shown).map(|time| (counter, time, -1)));
        }
        self.spans.sort_by_key(|span| (span.start_ns, span.end_ns));
        for Span { track, tenant, id, start_ns, end_ns, bytes } in self.spans {
            out.event(
                start_ns,
                Event::new(Kind::Begin, tracks[&track]).named(&names[tenant], bytes).in_flow(Some(id)),
            )?;
            out.event(end_ns, Event::new(Kind::End, tracks[&track]))?;
        }
        for (id, row) in &self.packets {
            let name = if row.outcome == Outcome::Faulted { "faulted" } else { "released" };
            let event = Event::new(Kind::Instant, own[row.tenant.unwrap_or(0)].0).named(name, row.size).ending(*id);
            row.release_ns.filter(is_shown).map_or(Ok(()), |time| out.event(time, event))?;
        }
        changes.sort_unstable();
        for of_tenant in changes.chunk_by(|one, other| one.0 == other.0) {
            of_tenant.chunk_by(|one, other| one.1 == other.1).try_fold(0, |before, at_once| {
                let held = before + at_once.iter().map(|change| change.2).sum::<i64>();
                out.event(at_once[0].1, Event::new(Kind::Counter, at_once[0].0).counting(held)).map(|()| held)
            })?;
        }
        Ok(())
    }
}

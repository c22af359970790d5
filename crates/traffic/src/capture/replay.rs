//! Plays a capture: gives each packet its time and its tenant.

use std::collections::BTreeMap;

use fairlane_scenario::units::Rate;
use fairlane_scenario::{Capture, Error, Result, Steering};

use super::CaptureReader;
use crate::fragments::Fragments;
use crate::frames::Frames;
use crate::headers::{Flow, Headers};

/// A capture's own clock: it starts at its first timestamp and never steps back.
#[derive(Clone, Copy, Default)]
struct Progress {
    first: Option<i128>,
    elapsed: u128,
    packets: u64,
    bytes: u64,
    last_size: u32,
}

impl Progress {
    fn add(&mut self, time: Option<i128>, size: u32) {
        if let Some(time) = time {
            self.elapsed = self.elapsed.max((time - *self.first.get_or_insert(time)).try_into().unwrap_or(0));
        }
        (self.packets, self.bytes, self.last_size) = (self.packets + 1, self.bytes + u64::from(size), size);
    }

    /// How long these packets take at `rate`, in picoseconds: without the last, and with it.
    fn times_at(&self, rate: Rate) -> (f64, f64) {
        let (amount, last, per_second) = match rate {
            Rate::Bits(rate) => (self.bytes, self.last_size, rate / 8.0),
            Rate::Packets(rate) => (self.packets, 1, rate),
        };
        (amount.saturating_sub(last.into()) as f64 * 1e12 / per_second, amount as f64 * 1e12 / per_second)
    }
}

/// Tenants, each with its packets and bytes.
type Sample = Vec<(Option<usize>, u64, u64)>;

/// What a packet is, besides its bytes.
pub(crate) struct Played {
    /// In picoseconds from the source's start.
    pub(crate) due: u64,
    pub(crate) size: u32,
    pub(crate) flow: Flow,
    pub(crate) frame: u64,
}

pub(crate) struct Replay {
    capture: Capture,
    reader: CaptureReader,
    /// The whole file, where its rate is set or it has been played through.
    whole: Option<Progress>,
    pass: Progress,
    passes: u64,
    mtu: u32,
    fragments: Fragments,
    warning: Option<String>,
    /// Its first packet, while none has found a tenant.
    stray: Option<Flow>,
    has_matched: bool,
}

impl Replay {
    pub(crate) fn open(capture: &Capture, mtu: u32) -> Result<Self> {
        let mut whole = None;
        if capture.rate.is_some() {
            let (mut reader, whole) = (CaptureReader::open(&capture.file)?, whole.insert(Progress::default()));
            while let Some(record) = reader.read()? {
                whole.add(record.time, record.size);
            }
        }
        Self::with(capture.clone(), whole, mtu)
    }

    fn with(capture: Capture, whole: Option<Progress>, mtu: u32) -> Result<Self> {
        let reader = CaptureReader::open(&capture.file)?;
        Ok(Self {
            capture,
            reader,
            whole,
            pass: Progress::default(),
            passes: 0,
            mtu,
            fragments: Fragments::default(),
            warning: None,
            stray: None,
            has_matched: false,
        })
    }

    /// Plays the file once, on the side. Gives each tenant's packets and bytes, and the picoseconds that they take.
    pub(crate) fn sample(&mut self, classify: impl Fn(&Flow) -> Option<usize>) -> Result<(Sample, f64)> {
        let mut once = Self::with(Capture { loops: 1, ..self.capture.clone() }, self.whole, self.mtu)?;
        let (mut frames, mut totals) = (Frames::default(), BTreeMap::<_, (u64, u64)>::new());
        while let Some(played) = once.next(&mut frames)? {
            frames.release(played.frame);
            let total = totals.entry(self.steer(&played.flow, &classify)).or_default();
            *total = (total.0 + 1, total.1 + u64::from(played.size));
        }
        self.warning = once.warning.take();
        Ok((totals.into_iter().map(|(tenant, (packets, bytes))| (tenant, packets, bytes)).collect(), once.period()))
    }

    /// Who gets a flow.
    pub(crate) fn steer(&mut self, flow: &Flow, classify: impl Fn(&Flow) -> Option<usize>) -> Option<usize> {
        let Steering::Split(tenants) = &self.capture.steering else {
            let tenant = classify(flow);
            self.has_matched |= tenant.is_some();
            if !self.has_matched && self.stray.is_none_or(|stray| stray.version == 0) {
                self.stray = Some(*flow);
            }
            return tenant;
        };
        // Both directions of a flow go to one tenant.
        Some(tenants[(flow.digest().min(flow.reversed().digest()) % tenants.len() as u64) as usize])
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = String> {
        let unmatched = self.stray.filter(|_| !self.has_matched).map(|stray| {
            let (path, example) = (self.capture.file.path.display(), (stray.version != 0).then_some(stray));
            let example = example.map_or("none is IP".into(), |flow| format!("one is {flow}"));
            format!("no packet of {path} matches a rule ({example}): set a tenant's `match`, or the source's `tenant` or `split`")
        });
        self.warning.clone().into_iter().chain(unmatched)
    }

    pub(crate) fn is_for_one_tenant(&self) -> bool {
        matches!(&self.capture.steering, Steering::Split(tenants) if tenants.len() == 1)
    }

    pub(crate) fn next(&mut self, frames: &mut Frames) -> Result<Option<Played>> {
        let Some(record) = self.reader.read()? else {
            (self.whole, self.warning) = (Some(self.pass), self.reader.warning());
            if self.passes + 1 >= self.capture.loops || self.pass.packets == 0 {
                return Ok(None);
            }
            (self.reader, self.pass) = (CaptureReader::open(&self.capture.file)?, Progress::default());
            self.passes += 1;
            return self.next(frames);
        };
        self.pass.add(record.time, record.size);
        let headers = Headers::of_frame(record.frame);
        let flow = self.fragments.flow(&headers);
        // A frame above the MTU will be dropped unread.
        let bytes = if record.size > self.mtu { &[] } else { record.frame };
        let frame = frames.keep(bytes, (bytes.len() as u32).saturating_add(record.cut_bytes), &headers, flow.digest());
        Ok(Some(Played { size: record.size, flow, frame, due: self.due() }))
    }

    /// From the start of one loop to the next, which is one mean gap after the last packet and so keeps the rate.
    fn period(&self) -> f64 {
        let whole = self.whole.unwrap_or_default();
        let own = || (whole.elapsed + whole.elapsed / u128::from(whole.packets.max(2) - 1)) as f64;
        self.capture.rate.map_or_else(own, |rate| whole.times_at(rate).1)
    }

    /// Of the packet just read.
    fn due(&self) -> u64 {
        let offset = match self.capture.rate.zip(self.whole) {
            None => self.pass.elapsed,
            // With no gaps to scale, the packets are spaced evenly.
            Some((rate, whole)) if whole.elapsed == 0 => self.pass.times_at(rate).0.round() as u128,
            Some((rate, whole)) => {
                (self.pass.elapsed as f64 / whole.elapsed as f64 * whole.times_at(rate).0).round() as u128
            }
        };
        let earlier_loops = if self.passes == 0 { 0 } else { (self.period() * self.passes as f64).round() as u128 };
        offset.saturating_add(earlier_loops).try_into().unwrap_or(u64::MAX)
    }

    /// The packet just read would come after the end of any run.
    pub(crate) fn too_late(&self) -> Error {
        let (path, number) = (self.capture.file.path.display(), self.pass.packets);
        Error::new(format!("packet {number} of {path} comes after 100 days, the longest that a run can be"))
            .at(&self.capture.file.place, "")
            .remedy("give the source a `rate`, which scales its gaps, or a `stop`")
    }
}

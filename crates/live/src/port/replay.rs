//! `[[traffic]]` from memory, as fast as it is taken. What is sent to it goes nowhere.

use std::os::fd::BorrowedFd;
use std::sync::Arc;

use fairlane_scenario::{Result, Scenario, SourceKind, View};
use fairlane_traffic::{Class, Packet, Traffic};

use super::{Batch, Port};
use crate::requests::Unplayed;

/// Packets that one call may put aside for paused tenants, before it returns with what it has.
const MAX_HELD: usize = 256;

/// What each source has sent, and what the user should know of the captures.
pub(crate) type Played = Result<(Vec<fairlane_report::Source>, Vec<String>)>;

pub(crate) struct Replay {
    scenario: Arc<Scenario>,
    traffic: Traffic,
    paused: Vec<bool>,
    /// For each tenant, the sources that wait for it; and their sum.
    held: Vec<u32>,
    all_held: u32,
    /// Where the sources have got to, in picoseconds.
    time: u64,
    /// The sources of requests, which it outlasts.
    unplayed: Unplayed,
    /// Told once: at the end, or when the port is dropped.
    done: Option<Box<dyn FnOnce(Played) + Send>>,
}

impl Replay {
    pub(crate) fn new(
        scenario: &Arc<Scenario>,
        unplayed: Unplayed,
        done: Box<dyn FnOnce(Played) + Send>,
    ) -> Result<Self> {
        let (traffic, tenants) = (Traffic::new(scenario)?, scenario.tenants.len());
        let (paused, held) = (vec![false; tenants], vec![0; tenants]);
        Ok(Self {
            scenario: Arc::clone(scenario),
            traffic,
            paused,
            held,
            all_held: 0,
            time: 0,
            unplayed,
            done: Some(done),
        })
    }

    fn finish(&mut self, outcome: Result<()>) {
        if let Some(done) = self.done.take() {
            let summary = || (fairlane_nic::sources(&self.scenario, &self.traffic), self.traffic.warnings().collect());
            done(outcome.map(|()| summary()));
        }
    }

    fn play(&mut self, batch: &mut Batch) -> Result<()> {
        for _ in 0..MAX_HELD {
            if batch.room() == 0 || self.traffic.next_at() == u64::MAX {
                break;
            }
            self.time = self.traffic.next_at();
            let Some(offer) = self.traffic.offer()? else { continue };
            let packet = offer.packet;
            if let Some(tenant) = packet.tenant().filter(|&tenant| self.paused[tenant]) {
                (self.held[tenant], self.all_held) = (self.held[tenant] + 1, self.all_held + 1);
                self.traffic.hold(offer, tenant)?;
            } else {
                let is_last = self.traffic.accept(offer)?;
                self.make(&packet, is_last, batch);
                self.traffic.release(&packet);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn make(&self, packet: &Packet, is_last: bool, batch: &mut Batch) {
        let (scenario, traffic) = (&*self.scenario, &self.traffic);
        let tenant = packet.tenant().map(|index| (index, &scenario.tenants[index]));
        let is_generated = matches!(scenario.sources[packet.source()].kind, SourceKind::Generated(_));
        // A capture's packets have been matched by their own times already.
        let present = tenant.filter(|(_, tenant)| {
            !is_generated || (tenant.join.0..tenant.leave.map_or(u64::MAX, |leave| leave.0)).contains(&self.time)
        });
        let mut class = Class { tenant: present.map(|(index, _)| index as u16), ..Class::default() };
        (class.flow, class.closes) = (traffic.flow_key(packet), is_last || traffic.ends_message(packet));
        let Some((_, tenant)) = present.filter(|_| packet.size <= scenario.device.mtu) else {
            return batch.push(0, packet.size, class);
        };
        let link = traffic.link_header(packet);
        // A generated packet has bytes only from the start of its view.
        let before = if is_generated && tenant.view != View::Ethernet { link } else { &[] };
        let len = before.len() + traffic.view_bytes(packet, View::Ethernet) as usize;
        let (start, rest) = batch.space()[..len].split_at_mut(before.len());
        start.copy_from_slice(before);
        traffic.fill(packet, View::Ethernet, false, rest);
        batch.push(len, packet.size, Class { link_bytes: link.len() as u8, ..class });
    }
}

impl Port for Replay {
    fn receive(&mut self, batch: &mut Batch) {
        if self.done.is_some() {
            batch.is_classified = true;
            let outcome = self.play(batch);
            let is_over = batch.frames.is_empty() && self.traffic.next_at() == u64::MAX && self.all_held == 0;
            if outcome.is_err() || is_over && !self.unplayed.is_any() {
                self.finish(outcome);
            }
        }
    }

    fn transmit(&mut self, batch: &mut Batch) -> usize {
        batch.frames.len()
    }

    fn waker(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn pause(&mut self, tenant: usize, is_paused: bool) {
        self.paused[tenant] = is_paused;
        while !is_paused && self.held[tenant] > 0 {
            (self.held[tenant], self.all_held) = (self.held[tenant] - 1, self.all_held - 1);
            self.traffic.resume(tenant, || self.time, |_| true);
        }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.finish(Ok(()));
    }
}

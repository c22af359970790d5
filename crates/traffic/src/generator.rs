//! The sizes and times of a generated source's packets.

use std::ops::RangeInclusive;

use fairlane_scenario::units::{Rate, Time};
use fairlane_scenario::{Arrivals, Device, Generated, RequestSource, Scenario, Side, Size, SourceKind};
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::link::Pace;
use crate::{memcached, mix};

const IMIX: [u32; 12] = [64, 64, 64, 64, 64, 64, 64, 576, 576, 576, 576, 1500];

#[derive(Clone)]
#[repr(C)]
pub(crate) struct Generator {
    /// Since the start, and for on/off arrivals while on, in the units of [`Pace`].
    elapsed: u128,
    pace: Pace,
    size: Size,
    arrivals: Arrivals,
    min_size: u32,
    mtu: u32,
    /// What is still to come of a message that is cut into packets.
    message_left: u64,
    random: Xoshiro256PlusPlus,
    /// Of the next request: the key of the source's template plus the packet's number.
    ticket: u64,
}

/// The part of the incoming wire that generated packets ask for while all their sources are on.
pub fn wire_load(Scenario { sources, device, .. }: &Scenario) -> f64 {
    let loads = sources.iter().filter_map(|source| {
        let SourceKind::Generated(generated @ Generated { from: Side::Wire, .. }) = &source.kind else { return None };
        let (packets, bytes, picoseconds) = Generator::new(generated, 0, 1, device).sample();
        Some(8e12 * (bytes + packets * u64::from(device.frame_overhead)) as f64 / picoseconds)
    });
    loads.sum::<f64>() / device.link_bits_per_second
}

impl Generator {
    pub(crate) fn new(generated: &Generated, seed: u64, min_size: u32, device: &Device) -> Self {
        // At the link's own rate, packets follow one another as closely as the link lets them.
        let overhead =
            if generated.rate == Rate::Bits(device.link_bits_per_second) { device.frame_overhead } else { 0 };
        let pace = Pace::new(generated.rate, overhead);
        Self::with(&generated.size, (pace, generated.arrivals), min_size..=device.mtu.max(min_size), seed)
    }

    /// Without a `rate`, its times mean nothing.
    pub(crate) fn of_requests(size: &Size, rate: Option<Rate>, arrivals: Arrivals, seed: u64) -> Self {
        let pace = Pace::new(rate.unwrap_or(Rate::Packets(1.0)), 0);
        Self::with(size, (pace, arrivals), 1..=RequestSource::MAX_BYTES, seed)
    }

    fn with(size: &Size, (pace, arrivals): (Pace, Arrivals), sizes: RangeInclusive<u32>, seed: u64) -> Self {
        Self {
            elapsed: 0,
            pace,
            size: size.clone(),
            arrivals,
            min_size: *sizes.start(),
            mtu: *sizes.end(),
            message_left: 0,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            ticket: mix(seed),
        }
    }

    /// The next packet's time in picoseconds from the source's start, and its size.
    #[inline]
    pub(crate) fn next(&mut self) -> (u64, u32) {
        let size = if let Size::Fixed(size) = self.size { size } else { self.draw_size() };
        let (mut due, mut gap) = (Pace::picoseconds(self.elapsed), self.pace.time(size));
        match self.arrivals {
            Arrivals::Even => {}
            Arrivals::Poisson => gap = (gap as f64 * self.random.sample::<f64, _>(Exp1)) as u128,
            Arrivals::OnOff { on: Time(on), off: Time(off) } => {
                due = due.saturating_add((due / on).saturating_mul(off))
            }
        }
        self.elapsed = self.elapsed.saturating_add(gap);
        (due, size)
    }

    /// Some packets like its own: how many, their bytes, and the picoseconds that they take while it is on.
    pub(crate) fn sample(&self) -> (u64, u64, f64) {
        let (mut copy, packets) = (self.clone(), if matches!(self.size, Size::Fixed(_)) { 1 } else { 4096 });
        let (bytes, time) = (0..packets)
            .map(|_| copy.draw_size())
            .fold((0, 0), |(bytes, time), size| (bytes + u64::from(size), time + self.pace.time(size)));
        (packets, bytes, time as f64 / (1u64 << 32) as f64)
    }

    fn draw_size(&mut self) -> u32 {
        let size = match &self.size {
            Size::Fixed(size) => *size,
            Size::Uniform { min, max } => self.random.random_range(*min..=*max),
            Size::Imix => IMIX[self.random.random_range(0..IMIX.len() as u32) as usize].min(self.mtu),
            Size::Lognormal { median, sigma } => {
                let factor = (sigma * self.random.sample::<f64, _>(StandardNormal)).exp();
                ((f64::from(*median) * factor).round() as u32).min(self.mtu)
            }
            Size::File(distribution) => {
                if self.message_left == 0 {
                    self.message_left = distribution.quantile(self.random.random()).round() as u64;
                }
                let piece = self.message_left.min(self.mtu.into());
                self.message_left -= piece;
                piece as u32
            }
            Size::Requests(workload) => {
                let bytes = memcached::request_bytes(workload, self.ticket);
                self.ticket = self.ticket.wrapping_add(1);
                self.min_size + bytes
            }
        };
        size.max(self.min_size)
    }
}

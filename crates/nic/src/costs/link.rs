//! The link to the host. PCIe's arithmetic is that of Neugebauer and others, "Understanding PCIe performance for end
//! host networking" (SIGCOMM 2018).

use std::ops::AddAssign;

use fairlane_scenario::{Device, Pcie};

use super::PICOSECONDS;

/// The host's cache line.
pub(super) const LINE_BYTES: u32 = 64;
/// Framing, sequence number, CRC and a header with a 64-bit address: of a write or a read request.
const REQUEST_HEADER_BYTES: u32 = 24;
/// The data that answers a read needs no address.
const DATA_HEADER_BYTES: u32 = 20;
const WORD_BYTES: u32 = 4;

/// Transfers in one direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// With their headers.
    pub bytes: u64,
    /// Writes, which each take a header credit, or read requests, which each take a tag.
    pub packets: u32,
    /// Data credits.
    pub credits: u32,
    /// Writes that end within a cache line.
    pub partial_writes: u32,
}

impl AddAssign for Load {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        (self.bytes, self.packets) = (self.bytes + more.bytes, self.packets + more.packets);
        (self.credits, self.partial_writes) = (self.credits + more.credits, self.partial_writes + more.partial_writes);
    }
}

/// What a [`Load`] takes of one direction.
#[derive(Clone, Copy, Debug)]
pub struct Hold {
    /// Of the lanes themselves.
    pub lanes_ps: f64,
    /// For tags, each kind of credit and the host: the time in which as much comes free as it takes, and how far ahead
    /// of that the link may run.
    pub windows_ps: [(f64, f64); 3],
}

impl Hold {
    /// The time in which it can be repeated for ever.
    #[inline]
    pub fn longest_ps(&self) -> f64 {
        self.windows_ps.iter().fold(self.lanes_ps, |longest, window| longest.max(window.0))
    }
}

/// PCIe, or else a bus without headers, tags or credits.
#[derive(Clone, Debug)]
pub struct Link {
    /// From a read request to its data.
    pub read_latency_ps: u64,
    /// From a write's leaving to its being seen.
    pub write_latency_ps: u64,
    /// For how long the writes that a read request cannot pass hold it up, at most.
    pub send_queue_ps: u64,
    byte_ps: f64,
    /// A payload is a whole number of these.
    word_bytes: u32,
    pub(super) max_payload: u32,
    pub(super) max_read_request: u32,
    request_header_bytes: u32,
    data_header_bytes: u32,
    /// One over the number of each, and so 0 where there is no end to them.
    per_tag: f64,
    per_header_credit: f64,
    per_data_credit: f64,
    /// What the host takes over a partial write, and over as many as it has credits for.
    partial_write_ps: (f64, f64),
}

/// What is left for transactions after the line code, acknowledgements, updates of credits and clock compensation.
fn transaction_bits_per_second(pcie: &Pcie) -> f64 {
    let (transfers, code, delay_symbols) = match pcie.generation {
        1 => (2.5e9, 0.8, 19.0),
        2 => (5e9, 0.8, 70.0),
        later => (f64::from(1 << later) * 1e9, 128.0 / 130.0, 115.0),
    };
    // The specification's recommended limit on the time to an acknowledgement.
    let factor = match (pcie.max_payload <= 256, pcie.lanes) {
        (true, ..=4) => 1.4,
        (true, 8) => 2.5,
        (true, _) => 3.0,
        (false, ..=8) => 1.0,
        (false, _) => 2.0,
    };
    let interval = (f64::from(pcie.max_payload + 28) * factor / f64::from(pcie.lanes) + delay_symbols).floor();
    transfers * code * f64::from(pcie.lanes) * (1.0 - 2.0 * 8.0 / interval - 4.0 / 1538.0)
}

impl Link {
    pub(super) fn new(device: &Device) -> Self {
        device.pcie.as_ref().map_or_else(|| Self::bus(device), Self::pcie)
    }

    fn pcie(pcie: &Pcie) -> Self {
        let (byte_ps, partial_ps) =
            (8.0 * PICOSECONDS / transaction_bits_per_second(pcie), pcie.partial_write.0 as f64);
        Self {
            read_latency_ps: pcie.latency.0,
            write_latency_ps: pcie.latency.0 / 2,
            send_queue_ps: (f64::from(pcie.send_queue) * byte_ps) as u64,
            byte_ps,
            word_bytes: WORD_BYTES,
            max_payload: pcie.max_payload,
            max_read_request: pcie.max_read_request,
            request_header_bytes: REQUEST_HEADER_BYTES,
            data_header_bytes: DATA_HEADER_BYTES,
            per_tag: 1.0 / f64::from(pcie.tags),
            per_header_credit: 1.0 / f64::from(pcie.header_credits),
            per_data_credit: 1.0 / f64::from(pcie.data_credits),
            partial_write_ps: (partial_ps, partial_ps * f64::from(pcie.header_credits)),
        }
    }

    fn bus(device: &Device) -> Self {
        let cycle_ps = PICOSECONDS / device.clock.0 as f64;
        let [read_latency_ps, write_latency_ps] =
            [device.dma_from_host, device.dma_to_host].map(|it| (f64::from(it.latency_cycles) * cycle_ps) as u64);
        Self {
            read_latency_ps,
            write_latency_ps,
            send_queue_ps: 0,
            byte_ps: cycle_ps / f64::from(device.beat),
            word_bytes: device.beat,
            max_payload: device.beat.max(LINE_BYTES),
            max_read_request: device.beat.max(LINE_BYTES),
            request_header_bytes: 0,
            data_header_bytes: 0,
            per_tag: 0.0,
            per_header_credit: 0.0,
            per_data_credit: 0.0,
            partial_write_ps: (0.0, 0.0),
        }
    }

    #[inline]
    fn with_headers(&self, bytes: u32, packets: u32, header_bytes: u32) -> u64 {
        u64::from(bytes.next_multiple_of(self.word_bytes)) + u64::from(packets) * u64::from(header_bytes)
    }

    /// The data of one read of the host's memory. Its requests go the other way: see [`asking`](Self::asking).
    #[inline]
    pub fn read(&self, bytes: u32) -> Load {
        let answers = bytes.div_ceil(self.max_payload.min(self.max_read_request));
        Load {
            bytes: self.with_headers(bytes, answers, self.data_header_bytes),
            packets: bytes.div_ceil(self.max_read_request),
            ..Load::default()
        }
    }

    /// What the requests for `reads` take of the way to the host.
    #[inline]
    pub fn asking(&self, reads: Load) -> Load {
        Load { bytes: self.with_headers(0, reads.packets, self.request_header_bytes), ..Load::default() }
    }

    /// One write to the host's memory, from the start of a cache line.
    #[inline]
    pub fn write(&self, bytes: u32) -> Load {
        let packets = bytes.div_ceil(self.max_payload);
        Load {
            bytes: self.with_headers(bytes, packets, self.request_header_bytes),
            packets,
            credits: bytes.div_ceil(Pcie::CREDIT_BYTES),
            partial_writes: (!bytes.is_multiple_of(LINE_BYTES)).into(),
        }
    }

    /// The host's write to one of the device's registers.
    #[inline]
    pub(super) fn doorbell(&self) -> Load {
        Load { bytes: self.with_headers(WORD_BYTES, 1, self.request_header_bytes), ..Load::default() }
    }

    /// Of `reads` whose requests were held up for `delay_ps`, and kept their tags for that much longer.
    #[inline]
    pub fn from_host(&self, reads: Load, delay_ps: u64) -> Hold {
        let round_trip_ps = (self.read_latency_ps + delay_ps) as f64;
        let tags = (f64::from(reads.packets) * self.per_tag * round_trip_ps, round_trip_ps);
        Hold { lanes_ps: reads.bytes as f64 * self.byte_ps, windows_ps: [tags, (0.0, 0.0), (0.0, 0.0)] }
    }

    /// Of `writes`.
    #[inline]
    pub fn to_host(&self, writes: Load) -> Hold {
        let round_trip_ps = self.read_latency_ps as f64;
        Hold {
            lanes_ps: writes.bytes as f64 * self.byte_ps,
            windows_ps: [
                (f64::from(writes.packets) * self.per_header_credit * round_trip_ps, round_trip_ps),
                (f64::from(writes.credits) * self.per_data_credit * round_trip_ps, round_trip_ps),
                (f64::from(writes.partial_writes) * self.partial_write_ps.0, self.partial_write_ps.1),
            ],
        }
    }
}

//! IPv4 and UDP headers as PsPIN's handlers expect them: version and length exchanged in the first byte, and every
//! longer field little-endian. Anything else is the same in both forms.

use crate::checksum;
use crate::headers::{Headers, UDP};

/// The longest headers that change.
pub const MAX_HEADER_BYTES: usize = 68;

/// Exchanges the two forms. The packet has an IP header of `header_bytes`.
fn flip(packet: &mut [u8], header_bytes: usize, has_udp: bool) {
    packet[0] = packet[0].rotate_left(4);
    for field in [2..4, 4..6, 6..8, 10..12, 12..16, 16..20] {
        packet[field].reverse();
    }
    if let Some(udp) = packet.get_mut(header_bytes..header_bytes + 8).filter(|_| has_udp) {
        udp.chunks_mut(2).for_each(<[u8]>::reverse);
    }
}

/// Converts a packet from the wire.
pub fn from_wire(packet: &mut [u8]) {
    let flow = Headers::of_ip(packet).flow;
    if flow.version == 4 {
        flip(packet, 4 * usize::from(packet[0] & 15), flow.proto == UDP && flow.ports.is_some());
    }
}

/// Converts back what is an IPv4 packet, and repairs its checksums. `start` may be only its first
/// [`MAX_HEADER_BYTES`] or more, of `sent_bytes`; then the checksum of its payload is left alone.
pub fn to_wire(start: &mut [u8], sent_bytes: usize) {
    let Some(&header) = start.first_chunk::<20>() else { return };
    let (header_bytes, proto) = (4 * usize::from(header[0] >> 4), header[9]);
    let [length, more_and_offset] = [2, 6].map(|at| u16::from_le_bytes([header[at], header[at + 1]]));
    if header[0] & 15 != 4 || header_bytes < 20 || !(header_bytes..=sent_bytes).contains(&length.into()) {
        return;
    }
    flip(start, header_bytes, proto == UDP && more_and_offset & 0x1fff == 0);
    checksum::repair_ipv4(&mut start[..header_bytes]);
    if let Some(whole) = start.get_mut(..length.into()).filter(|_| more_and_offset & 0x3fff == 0) {
        let (header, segment) = whole.split_at_mut(header_bytes);
        if proto != UDP || segment.get(6..8) != Some(&[0, 0]) {
            checksum::repair_transport(&header[12..20], proto, segment);
        }
    }
}

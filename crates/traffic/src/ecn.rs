//! Explicit congestion notification.

use crate::{Headers, checksum};

/// Whether the sender of an Ethernet frame would understand a mark.
pub fn is_capable(frame: &[u8]) -> bool {
    let headers = Headers::of_frame(frame);
    headers.flow.version != 0 && frame[headers.link_bytes + 1] >> (2 * (headers.flow.version - 4)) & 3 != 0
}

/// Sets "congestion experienced" in the IP header of a packet that [is capable](is_capable).
pub fn mark(ip: &mut [u8]) {
    let header_bytes = 4 * usize::from(ip[0] & 15);
    if ip[0] >> 4 == 6 {
        ip[1] |= 0b11 << 4;
    } else if let Some(header) = ip.get_mut(..header_bytes) {
        header[1] |= 0b11;
        checksum::repair_ipv4(header);
    }
}

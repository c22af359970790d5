//! Gives every captured packet an Ethernet header.

use crate::headers::{IPV4, IPV6, be16};

/// What a packet that had no MAC addresses is given: its destination's, then its source's.
const ADDRESSES: [u8; 12] = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1];

/// Writes `data` into `frame` as Ethernet. `None` for a link type that is not known.
pub(super) fn to_ethernet(link_type: u16, data: &[u8], frame: &mut Vec<u8>) -> Option<()> {
    frame.clear();
    let (header_bytes, type_at) = match link_type {
        1 => {
            frame.extend_from_slice(data);
            return Some(());
        }
        // BSD loopback.
        0 | 108 => (4, None),
        // Raw IP, by its several numbers.
        12 | 14 | 101 | 228 | 229 => (0, None),
        // Linux cooked, versions 1 and 2.
        113 => (16, Some(14)),
        276 => (20, Some(0)),
        _ => return None,
    };
    let packet = data.get(header_bytes..).unwrap_or_default();
    let by_version = || if packet.first().is_some_and(|first| first >> 4 == 6) { IPV6 } else { IPV4 };
    frame.extend(ADDRESSES);
    frame.extend(type_at.map_or_else(by_version, |at| be16(data, at).unwrap_or(0)).to_be_bytes());
    frame.extend_from_slice(packet);
    Some(())
}

//! The Internet checksum.

use crate::headers::{Headers, TCP, UDP, be16};
use crate::plain_addresses;

#[inline]
pub(crate) fn sum(bytes: &[u8]) -> u64 {
    let (pairs, odd) = bytes.as_chunks();
    pairs.iter().map(|&pair| u64::from(u16::from_be_bytes(pair))).sum::<u64>()
        + odd.first().map_or(0, |&last| u64::from(last) << 8)
}

#[inline]
pub(crate) fn finish(sum: u64) -> [u8; 2] {
    let sum = (sum & 0xffff_ffff) + (sum >> 32);
    let sum = (sum & 0xffff) + (sum >> 16);
    let sum = (sum & 0xffff) + (sum >> 16);
    (!((sum & 0xffff) + (sum >> 16)) as u16).to_be_bytes()
}

pub(crate) fn repair_ipv4(header: &mut [u8]) {
    header[10..12].fill(0);
    let checksum = finish(sum(header));
    header[10..12].copy_from_slice(&checksum);
}

/// Repairs a whole UDP or TCP segment, given the IP header's two addresses. Anything else is left alone.
pub(crate) fn repair_transport(addresses: &[u8], proto: u8, segment: &mut [u8]) {
    let field = match (proto, segment.len()) {
        (UDP, 8..) => 6..8,
        (TCP, 20..) => 16..18,
        _ => return,
    };
    segment[field.clone()].fill(0);
    let checksum = finish(sum(addresses) + u64::from(proto) + segment.len() as u64 + sum(segment));
    // To UDP, zero means that there is no checksum.
    segment[field].copy_from_slice(&if checksum == [0; 2] && proto == UDP { [0xff; 2] } else { checksum });
}

/// Finishes a UDP or TCP checksum that the sender left to its hardware, as Linux does on a virtual link. The field
/// then holds the sum of the pseudo-header alone.
#[inline]
pub fn finish_offloaded(frame: &mut [u8]) {
    let may_be_unfinished = plain_addresses(frame).is_none_or(|(proto, addresses, _)| {
        let (segment_bytes, field) =
            (be16(frame, 16).unwrap_or(0).wrapping_sub(20), if proto == UDP { 40 } else { 50 });
        let pseudo = (addresses >> 32) + (addresses & 0xffff_ffff) + u64::from(proto) + u64::from(segment_bytes);
        be16(frame, field) == Some(!u16::from_be_bytes(finish(pseudo)))
    });
    if may_be_unfinished {
        finish_any(frame);
    }
}

fn finish_any(frame: &mut [u8]) {
    let headers = Headers::of_frame(frame);
    let (proto, start) = (headers.flow.proto, headers.link_bytes);
    let Some(packet) = frame.get_mut(start..start + headers.ip_bytes).filter(|_| headers.fragment.is_none()) else {
        return;
    };
    let Some((header, segment)) = packet.split_at_mut_checked(headers.transport_at) else { return };
    let addresses = if headers.flow.version == 4 { header.get(12..20) } else { header.get(8..40) };
    let field = if proto == UDP { segment.get(6..8) } else { segment.get(16..18).filter(|_| proto == TCP) };
    if let Some((addresses, field)) = addresses.zip(field)
        && finish(sum(addresses) + u64::from(proto) + segment.len() as u64).map(|byte| !byte) == field
    {
        repair_transport(addresses, proto, segment);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_that_was_left_to_hardware_is_finished_and_no_other_is_touched() {
        let link = || etherparse::PacketBuilder::ethernet2([1; 6], [2; 6]);
        let (four, six) = (|| link().ipv4([200, 9, 0, 1], [10, 0, 255, 2], 9), || link().ipv6([7; 16], [250; 16], 9));
        let mut frames = [const { Vec::new() }; 3];
        four().udp(1, 2).write(&mut frames[0], b"odd").unwrap();
        four().tcp(1, 2, 3, 4).write(&mut frames[1], b"even").unwrap();
        six().udp(1, 2).write(&mut frames[2], b"odd").unwrap();
        for (whole, (addresses, proto, field)) in
            frames.iter().zip([(26..34, UDP, 40), (26..34, TCP, 50), (22..54, UDP, 60)])
        {
            let pseudo =
                finish(sum(&whole[addresses.clone()]) + u64::from(proto) + (whole.len() - addresses.end) as u64);
            let with = |checksum: [u8; 2]| [&whole[..field], &checksum, &whole[field + 2..]].concat();
            for (mut frame, expected) in [(with(pseudo.map(|byte| !byte)), whole.clone()), (with([1, 2]), with([1, 2]))]
            {
                finish_offloaded(&mut frame);
                assert_eq!(frame, expected);
            }
        }
    }
}

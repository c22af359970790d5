//! Finds the outermost addresses and ports. Any bytes are accepted: what is cut off or malformed is just absent.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairlane_scenario::Rule;

use crate::mix;

/// The length of an Ethernet header without tags.
pub const ETHERNET_BYTES: usize = 14;
pub(crate) const IPV4: u16 = 0x0800;
pub(crate) const IPV6: u16 = 0x86dd;
pub(crate) const VLAN: u16 = 0x8100;
pub(crate) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;
/// Of the flags in byte 13 of a TCP header.
pub(crate) const FIN_OR_RST: u8 = 0b101;
/// VLAN tags and IPv6 extension headers beyond this many are not followed.
const MAX_HEADERS: usize = 8;

/// What rules match on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Flow {
    pub dst_mac: [u8; 6],
    pub vlan: Option<u16>,
    /// 4 or 6; or 0, and then nothing below is set.
    pub version: u8,
    pub proto: u8,
    pub src: u128,
    pub dst: u128,
    /// Source, then destination.
    pub ports: Option<(u16, u16)>,
}

impl Flow {
    /// The flow of a reply, but for its link header.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { src: self.dst, dst: self.src, ports: self.ports.map(|(src, dst)| (dst, src)), ..self }
    }

    /// Its `src` or `dst`, as an address of its version.
    pub(crate) fn address(&self, bits: u128) -> IpAddr {
        if self.version == 4 { Ipv4Addr::from_bits(bits as u32).into() } else { Ipv6Addr::from_bits(bits).into() }
    }

    /// A digest that is the same on every machine.
    #[inline]
    pub(crate) fn digest(&self) -> u64 {
        let (src_port, dst_port) = self.ports.unwrap_or_default();
        let rest = u64::from(src_port) << 48
            | u64::from(dst_port) << 32
            | u64::from(self.vlan.unwrap_or(0)) << 8
            | u64::from(self.proto);
        let fold = |src: u128, dst: u128| {
            let product =
                u128::from(src as u64 ^ 0xa076_1d64_78bd_642f) * u128::from(dst as u64 ^ 0xe703_7ed1_a0b4_28db);
            product as u64 ^ (product >> 64) as u64
        };
        mix(fold(self.src, self.dst) ^ fold(self.src >> 64, self.dst >> 64).rotate_left(17) ^ rest)
    }
}

/// A piece of an IP datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fragment {
    pub(crate) datagram: u32,
    pub(crate) is_first: bool,
}

/// A packet's headers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headers {
    /// Its addresses and ports.
    pub flow: Flow,
    /// The length of its link header.
    pub link_bytes: usize,
    /// The length that its IP header claims, header included.
    pub ip_bytes: usize,
    /// Whether it may have addresses or ports behind the headers that were followed.
    pub is_unresolved: bool,
    /// Where its ports are, from the IP header on, if it has any.
    pub(crate) transport_at: usize,
    pub(crate) fragment: Option<Fragment>,
    /// Whether it is a TCP FIN or RST.
    pub(crate) closes: bool,
}

#[inline]
pub(crate) fn be16(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Headers {
    /// Reads an Ethernet frame.
    pub fn of_frame(frame: &[u8]) -> Self {
        let (mut link_bytes, mut vlan) = (ETHERNET_BYTES, None);
        while matches!(be16(frame, link_bytes - 2), Some(VLAN | 0x88a8 | 0x9100))
            && link_bytes < ETHERNET_BYTES + 4 * MAX_HEADERS
        {
            vlan = vlan.or(be16(frame, link_bytes).map(|tag| tag & 0xfff));
            link_bytes += 4;
        }
        let mut headers = match be16(frame, link_bytes - 2) {
            Some(IPV4 | IPV6) => Self::of_ip(&frame[link_bytes..]),
            tag => Self { is_unresolved: matches!(tag, Some(VLAN | 0x88a8 | 0x9100)), ..Self::default() },
        };
        headers.link_bytes = link_bytes.min(frame.len());
        headers.flow.vlan = vlan;
        headers.flow.dst_mac = frame.first_chunk().copied().unwrap_or_default();
        headers
    }

    /// Reads a packet that has no link header.
    #[inline]
    pub fn of_ip(packet: &[u8]) -> Self {
        let mut headers = Self::default();
        let transport = match packet.first().map(|first| first >> 4) {
            Some(4) => headers.read_ipv4(packet),
            Some(6) => headers.read_ipv6(packet),
            _ => None,
        };
        let is_first = headers.fragment.is_none_or(|fragment| fragment.is_first);
        let has_ports = Rule::WITH_PORTS.contains(&headers.flow.proto) && is_first;
        if let Some(transport) = transport.filter(|_| has_ports) {
            headers.flow.ports = be16(transport, 0).zip(be16(transport, 2));
            headers.transport_at = packet.len() - transport.len();
            headers.closes =
                headers.flow.proto == TCP && transport.get(13).is_some_and(|flags| flags & FIN_OR_RST != 0);
        }
        let in_extensions = headers.flow.version == 6 && matches!(headers.flow.proto, 0 | 43 | 44 | 51 | 60);
        let goes_on = has_ports && headers.flow.ports.is_none() || in_extensions && is_first;
        headers.is_unresolved = goes_on && (headers.ip_bytes > packet.len() || in_extensions && transport.is_some());
        headers
    }

    #[inline]
    fn read_ipv4<'a>(&mut self, packet: &'a [u8]) -> Option<&'a [u8]> {
        let header: &[u8; 20] = packet.first_chunk().filter(|header| header[0] & 15 >= 5)?;
        let address =
            |at: usize| u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]).into();
        self.flow = Flow { version: 4, proto: header[9], src: address(12), dst: address(16), ..Flow::default() };
        self.ip_bytes = be16(header, 2)?.into();
        let (datagram, more_and_offset) = (be16(header, 4)?.into(), be16(header, 6)? & 0x3fff);
        self.fragment =
            (more_and_offset != 0).then_some(Fragment { datagram, is_first: more_and_offset & 0x1fff == 0 });
        packet.get(4 * usize::from(header[0] & 15)..)
    }

    fn read_ipv6<'a>(&mut self, packet: &'a [u8]) -> Option<&'a [u8]> {
        let (header, mut rest) = packet.split_first_chunk::<40>()?;
        let address = |at: usize| header[at..].first_chunk().map(|&bytes| u128::from_be_bytes(bytes));
        self.flow = Flow { version: 6, proto: header[6], src: address(8)?, dst: address(24)?, ..Flow::default() };
        self.ip_bytes = 40 + usize::from(be16(header, 4)?);
        for _ in 0..MAX_HEADERS {
            let bytes = match self.flow.proto {
                // Hop-by-hop options, routing, destination options.
                0 | 43 | 60 => 8 + 8 * usize::from(*rest.get(1)?),
                // Authentication.
                51 => 8 + 4 * usize::from(*rest.get(1)?),
                44 => {
                    let datagram = u32::from_be_bytes(*rest.get(4..)?.first_chunk()?);
                    self.fragment = Some(Fragment { datagram, is_first: be16(rest, 2)? >> 3 == 0 });
                    8
                }
                _ => break,
            };
            self.flow.proto = rest[0];
            rest = rest.get(bytes..).filter(|_| self.fragment.is_none_or(|fragment| fragment.is_first))?;
        }
        Some(rest)
    }
}

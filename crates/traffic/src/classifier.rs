//! Finds the tenant of each frame that a port has received.
//!
//! Most frames are *plain*: UDP or TCP in IPv4, with no tag, option or fragment. Their answers are cached by just the
//! bits that some rule looks at, so many flows take few entries.

use std::sync::Arc;

use crate::Matcher;
use crate::fragments::Fragments;
use crate::headers::{ETHERNET_BYTES, FIN_OR_RST, Flow, Headers, IPV4, IPV6, TCP, UDP, be16};
use crate::rule_set::{DST, DST_PORT, MAC, SRC, SRC_PORT};

const CACHE_BITS: u32 = 13;
/// Up to the end of the ports.
const PLAIN_BYTES: usize = ETHERNET_BYTES + 24;

/// What a device needs to know of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Class {
    /// What tells its flow from others.
    pub flow: u64,
    /// Whose it is.
    pub tenant: Option<u16>,
    /// The length of its link header.
    pub link_bytes: u8,
    /// Whether its message ends with it.
    pub closes: bool,
    /// Whether it is shorter than its headers say, or they make no sense. It may have a tenant all the same.
    pub is_malformed: bool,
}

/// The protocol, addresses and ports of an Ethernet frame, if it is plain.
#[inline(always)]
pub fn plain_addresses(frame: &[u8]) -> Option<(u8, u64, u32)> {
    let start: &[u8; PLAIN_BYTES] = frame.first_chunk()?;
    let word = |at: usize| u32::from_le_bytes([start[at], start[at + 1], start[at + 2], start[at + 3]]);
    // The EtherType, the version and the header's length; then the flag and the offset of a fragment.
    if word(12) & 0xff_ffff != 0x45_0008 || word(20) & 0xff3f != 0 || !matches!(start[23], UDP | TCP) {
        return None;
    }
    Some((start[23], u64::from_be_bytes(*start[26..].first_chunk()?), u32::from_be_bytes(*start.last_chunk()?)))
}

/// Whether both frames are plain, and `sent` has the addresses and ports of `received` the other way round.
#[inline(always)]
pub fn is_plain_reply(received: &[u8], sent: &[u8]) -> bool {
    plain_addresses(received).is_some_and(|(proto, addresses, ports)| {
        plain_addresses(sent) == Some((proto, addresses.rotate_left(32), ports.rotate_left(16)))
    })
}

/// The destination MAC address and the protocol, which is never 0; the addresses; the ports.
type Key = (u64, u64, u32);

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Entry {
    key: Key,
    tenant: Option<u16>,
}

/// One worker's view of the rules.
pub struct Classifier {
    matcher: Arc<Matcher>,
    present: Vec<bool>,
    mask: Key,
    cache: Box<[Entry; 1 << CACHE_BITS]>,
    fragments: Fragments,
}

impl Classifier {
    /// For so many `tenants`, all of them present.
    pub fn new(matcher: Arc<Matcher>, tenants: usize) -> Self {
        let bits = matcher.significant_bits();
        let addresses = u64::from(bits[SRC] as u32) << 32 | u64::from(bits[DST] as u32);
        let ports = u32::from(bits[SRC_PORT] as u16) << 16 | u32::from(bits[DST_PORT] as u16);
        let cache = vec![Entry::default(); 1 << CACHE_BITS].try_into().ok().expect("it has that length");
        let mask = ((bits[MAC] as u64) << 16, addresses, ports);
        Self { matcher, present: vec![true; tenants], mask, cache, fragments: Fragments::default() }
    }

    /// Takes the place of `earlier`, and goes on with the datagrams that that was in the middle of.
    pub fn succeed(&mut self, earlier: &mut Self) {
        std::mem::swap(&mut self.fragments, &mut earlier.fragments);
    }

    /// A tenant joins or leaves.
    pub fn set_present(&mut self, tenant: usize, is_present: bool) {
        if std::mem::replace(&mut self.present[tenant], is_present) != is_present {
            self.cache.fill(Entry::default());
        }
    }

    /// Reads `frame`, which was `size` bytes long before any of it was cut off.
    #[inline(always)]
    pub fn classify(&mut self, frame: &[u8], size: u32) -> Class {
        let Some((proto, addresses, ports)) = plain_addresses(frame) else { return self.classify_any(frame, size) };
        let start = u64::from_be_bytes(*frame.first_chunk().expect("a plain frame is longer"));
        let key = (start & self.mask.0 | u64::from(proto), addresses & self.mask.1, ports & self.mask.2);
        // One multiplication spreads consecutive ports or addresses evenly.
        let folded = key.0.rotate_right(16) ^ key.1 ^ key.1 >> 19 ^ u64::from(key.2);
        let slot = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize;
        if self.cache[slot].key != key {
            self.cache[slot] = Entry { key, tenant: self.classify_any(frame, size).tenant };
        }
        let (src, dst) = ((addresses >> 32).into(), (addresses as u32).into());
        let flow = Flow { proto, src, dst, ports: Some(((ports >> 16) as u16, ports as u16)), ..Flow::default() };
        let ip_bytes = be16(frame, 16).map_or(0, u32::from);
        Class {
            flow: flow.digest(),
            tenant: self.cache[slot].tenant,
            link_bytes: ETHERNET_BYTES as u8,
            closes: proto == TCP && frame.get(PLAIN_BYTES + 9).is_some_and(|flags| flags & FIN_OR_RST != 0),
            is_malformed: ip_bytes < 24 || ETHERNET_BYTES as u32 + ip_bytes > size,
        }
    }

    #[inline(never)]
    fn classify_any(&mut self, frame: &[u8], size: u32) -> Class {
        let headers = Headers::of_frame(frame);
        let flow = self.fragments.flow(&headers);
        let says_ip = headers.link_bytes >= 2 && matches!(be16(frame, headers.link_bytes - 2), Some(IPV4 | IPV6));
        let least_bytes = if headers.flow.ports.is_some() { headers.transport_at + 4 } else { 20 };
        let is_bad_ip = headers.ip_bytes < least_bytes || headers.link_bytes + headers.ip_bytes > size as usize;
        Class {
            flow: flow.digest(),
            tenant: self.matcher.classify(&flow, |tenant| self.present[tenant]).map(|tenant| tenant as u16),
            link_bytes: headers.link_bytes as u8,
            closes: headers.closes,
            is_malformed: frame.len() < ETHERNET_BYTES || says_ip && is_bad_ip,
        }
    }
}

#[cfg(test)]
mod tests {
    use fairlane_scenario::{Purpose, Scenario};
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::datagram;

    #[test]
    fn the_cache_gives_what_the_rules_do_for_any_bytes() {
        let rules = [
            "{ proto = 'udp', dst_port = '3-9' }",
            "{ proto = 'tcp', src = '10.0.0.4/30', src_port = 5 }",
            "{ dst = '10.0.0.2', priority = 1 }",
            "{ dst_mac = '02:00:00:00:00:01', priority = 2 }",
        ];
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for chosen in 1..16 {
            let rules = rules.iter().enumerate().filter(|(at, _)| chosen >> at & 1 == 1);
            let text: String =
                rules.map(|(at, rule)| format!("[tenants.t{at}]\nkernel = 'k'\nmatch = {rule}\n")).collect();
            let tenants = Scenario::parse(&text, "s".as_ref(), &[], Purpose::Sim).unwrap().tenants;
            let mut classifier = Classifier::new(Arc::new(Matcher::new(&tenants).unwrap()), tenants.len());
            let mut matched = 0;
            for _ in 0..20_000 {
                let mut address = || ([10, 0, 0, random.random_range(0..8)], random.random_range(0..12)).into();
                let mut frame = vec![0; 60];
                datagram::wrap(&mut frame, address(), address());
                (frame[5], frame[23]) = (random.random_range(1..3), if random.random() { UDP } else { TCP });
                if random.random_ratio(1, 4) {
                    frame[random.random_range(0..60)] = random.random();
                    frame.truncate(random.random_range(0..120));
                }
                let class = classifier.classify(&frame, frame.len() as u32);
                assert_eq!(class, classifier.classify_any(&frame, frame.len() as u32), "{frame:x?}");
                matched += u32::from(class.tenant.is_some());
            }
            assert!((100..19_000).contains(&matched), "{matched} of {text}");
        }
    }
}

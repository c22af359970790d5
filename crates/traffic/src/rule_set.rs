//! The set of packets that a rule matches, as a box: a range in each dimension.

use fairlane_scenario::{Rule, protocol_name};
use ipnet::IpNet;

use crate::headers::{Flow, UDP};

pub(crate) const MAC: usize = 0;
const VLAN: usize = 1;
const VERSION: usize = 2;
const PROTO: usize = 3;
pub(crate) const SRC_PORT: usize = 4;
pub(crate) const DST_PORT: usize = 5;
pub(crate) const SRC: usize = 6;
pub(crate) const DST: usize = 7;
const DIMENSIONS: usize = 8;

/// The value of a VLAN or a port that a packet does not have.
const ABSENT: u128 = 1 << 16;
const EVERYTHING: [u128; DIMENSIONS] = [(1 << 48) - 1, ABSENT, 6, 258, ABSENT, ABSENT, u128::MAX, u128::MAX];

/// A packet's place in each dimension.
pub(crate) type Point = [u128; DIMENSIONS];

/// The protocols with ports come first, so that "has a port" is a range too.
#[inline]
fn proto_rank(proto: u8) -> u128 {
    Rule::WITH_PORTS.iter().position(|&known| known == proto).unwrap_or(usize::from(proto) + 3) as u128
}

#[inline]
fn mac_number([a, b, c, d, e, f]: [u8; 6]) -> u128 {
    u64::from_be_bytes([0, 0, a, b, c, d, e, f]).into()
}

#[inline]
pub(crate) fn point(flow: &Flow) -> Point {
    let (src_port, dst_port) = flow.ports.map_or((ABSENT, ABSENT), |(src, dst)| (src.into(), dst.into()));
    let vlan = flow.vlan.map_or(ABSENT, u128::from);
    [
        mac_number(flow.dst_mac),
        vlan,
        flow.version.into(),
        proto_rank(flow.proto),
        src_port,
        dst_port,
        flow.src,
        flow.dst,
    ]
}

pub(crate) fn flow(point: &Point) -> Flow {
    let present = |value: u128| u16::try_from(value).ok();
    Flow {
        dst_mac: *point[MAC].to_be_bytes().last_chunk().expect("six of sixteen bytes"),
        vlan: present(point[VLAN]),
        version: point[VERSION] as u8,
        proto: Rule::WITH_PORTS.get(point[PROTO] as usize).copied().unwrap_or_else(|| (point[PROTO] - 3) as u8),
        src: point[SRC],
        dst: point[DST],
        ports: present(point[SRC_PORT]).zip(present(point[DST_PORT])),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RuleSet(pub(crate) [(u128, u128); DIMENSIONS]);

impl RuleSet {
    pub(crate) fn everything() -> Self {
        Self(EVERYTHING.map(|last| (0, last)))
    }

    pub(crate) fn of(rule: &Rule) -> Self {
        let Self(mut ranges) = Self::everything();
        let one = |value| (value, value);
        if rule.src_port.or(rule.dst_port).is_some() {
            (ranges[VERSION], ranges[PROTO]) = ((4, 6), (0, 2));
            for (dimension, ports) in [(SRC_PORT, rule.src_port), (DST_PORT, rule.dst_port)] {
                let (first, last) = ports.unwrap_or((0, u16::MAX));
                ranges[dimension] = (first.into(), last.into());
            }
        }
        if let Some(proto) = rule.proto {
            (ranges[VERSION], ranges[PROTO]) = ((4, 6), one(proto_rank(proto)));
        }
        for (dimension, network) in [(SRC, rule.src), (DST, rule.dst)] {
            (ranges[VERSION], ranges[dimension]) = match network {
                // A prefix of length 0 says which version, and no more.
                Some(network) if network.prefix_len() == 0 => {
                    (one(if network.addr().is_ipv4() { 4 } else { 6 }), ranges[dimension])
                }
                Some(IpNet::V4(net)) => (one(4), (net.network().to_bits().into(), net.broadcast().to_bits().into())),
                Some(IpNet::V6(net)) => (one(6), (net.network().to_bits(), net.broadcast().to_bits())),
                None => continue,
            };
        }
        ranges[VLAN] = rule.vlan.map_or(ranges[VLAN], |vlan| one(vlan.into()));
        ranges[MAC] = rule.dst_mac.map_or(ranges[MAC], |mac| one(mac_number(mac)));
        Self(ranges)
    }

    #[inline]
    pub(crate) fn contains(&self, point: &Point) -> bool {
        self.0.iter().zip(point).all(|(&(first, last), value)| (first..=last).contains(value))
    }

    /// Whether it has packets to `flow`'s destination address.
    pub(crate) fn has_destination(&self, flow: &Flow) -> bool {
        [(VERSION, flow.version.into()), (DST, flow.dst)]
            .iter()
            .all(|&(dimension, value)| (self.0[dimension].0..=self.0[dimension].1).contains(&value))
    }

    pub(crate) fn intersection(&self, other: &Self) -> Option<Self> {
        let ranges: [_; DIMENSIONS] =
            std::array::from_fn(|at| (self.0[at].0.max(other.0[at].0), self.0[at].1.min(other.0[at].1)));
        ranges.iter().all(|(first, last)| first <= last).then_some(Self(ranges))
    }

    /// Orders a strict subset before its superset.
    pub(crate) fn widths(&self) -> Point {
        self.0.map(|(first, last)| last - first)
    }

    /// The bits that all its packets share, in each dimension.
    pub(crate) fn mask(&self) -> Point {
        self.0.map(|(first, last)| u128::MAX.checked_shl(128 - (first ^ last).leading_zeros()).unwrap_or(0))
    }

    /// The bits that decide whether a packet with ports is in it.
    pub(crate) fn significant_bits(&self) -> Point {
        let mut bits = self.mask();
        for port in [SRC_PORT, DST_PORT] {
            let (first, last) = self.0[port];
            bits[port] = if first == 0 && last >= u16::MAX.into() { 0 } else { u128::MAX };
        }
        bits
    }

    pub(crate) fn corner(&self) -> Point {
        self.0.map(|(first, _)| first)
    }

    /// Narrows it to packets that can be made up: of one IP version and one protocol, UDP if it can be.
    pub(crate) fn concrete(mut self) -> Self {
        let version = self.0[VERSION].0.max(4);
        self.0[VERSION] = (version, version);
        self.0[PROTO].1 = self.0[PROTO].0;
        for dimension in [SRC, DST] {
            self.0[dimension].1 = self.0[dimension].1.min(if version == 4 { u32::MAX.into() } else { u128::MAX });
        }
        for dimension in [SRC_PORT, DST_PORT] {
            self.0[dimension] = if self.0[PROTO].0 > 2 {
                (ABSENT, ABSENT)
            } else {
                (self.0[dimension].0, self.0[dimension].1.min(ABSENT - 1))
            };
        }
        self
    }

    /// An ordinary packet of a [`concrete`](Self::concrete) set. `nth` varies it.
    pub(crate) fn example(&self, nth: u32) -> Point {
        let (nth, site) = (u128::from(nth), if self.0[VERSION].0 == 4 { 0x0a00_0000 } else { 0xfd00 << 112 });
        let usual =
            [0x0200_0000_0002, ABSENT, 0, 0, 1024 + nth % 60_000, 10_000 + nth % 50_000, site + 1, site + 257 + nth];
        std::array::from_fn(|at| {
            let (first, last) = self.0[at];
            // An address that is not the usual one is at least not its network's own.
            let inside = || first + (nth + u128::from(at >= SRC)) % (last - first).saturating_add(1);
            if (first..=last).contains(&usual[at]) { usual[at] } else { inside() }
        })
    }
}

impl std::fmt::Display for Flow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let address = |bits| self.address(bits);
        match protocol_name(self.proto) {
            Some(name) => write!(f, "{name} ")?,
            None => write!(f, "protocol {} ", self.proto)?,
        }
        match self.ports {
            Some((src, dst)) => {
                let socket = |bits, port| std::net::SocketAddr::new(address(bits), port);
                write!(f, "from {} to {}", socket(self.src, src), socket(self.dst, dst))?;
            }
            None => write!(f, "from {} to {}", address(self.src), address(self.dst))?,
        }
        self.vlan.iter().try_for_each(|vlan| write!(f, " on VLAN {vlan}"))
    }
}

const _: () = assert!(Rule::WITH_PORTS[0] == UDP, "an example takes the first protocol that its set has");

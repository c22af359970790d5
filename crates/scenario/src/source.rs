//! `[[traffic]]`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;

use crate::fields::{Field, Fields, FilePath, choices};
use crate::tenant::{Names, Word};
use crate::tree::Value;
use crate::units::{Bytes, Rate, Time};
use crate::{
    Accelerator, Device, Distribution, Error, MAX_SOURCES, Place, Reading, RequestSource, Requester, Result, Run,
    Target, Tenant, Workload, text,
};

const MAX_PACKET: Bytes = Bytes(RequestSource::MAX_BYTES as u64);
const MAX_PAYLOAD_BYTES: u64 = 1 << 20;
/// Each is an open file with a buffer.
const MAX_CAPTURES: usize = 256;

/// One stream of packets.
#[derive(Clone, Debug)]
pub struct Source {
    /// Of its table.
    pub place: Place,
    /// Of its first packet.
    pub start: Time,
    /// No packet is due from then on.
    pub stop: Option<Time>,
    /// The most that it sends.
    pub packets: Option<u64>,
    /// Where they come from.
    pub kind: SourceKind,
}

/// Where a source's packets come from.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum SourceKind {
    Generated(Generated),
    Capture(Capture),
}

/// Packets made up for one tenant.
#[derive(Clone, Debug)]
pub struct Generated {
    /// Who gets them.
    pub tenant: usize,
    /// Where they enter the device.
    pub from: Side,
    /// Their sizes.
    pub size: Size,
    /// Where `size` was written.
    pub size_place: Place,
    /// Their mean rate; for on/off arrivals, while on.
    pub rate: Rate,
    /// Their spacing.
    pub arrivals: Arrivals,
    /// Packets go round this many flows.
    pub flows: u32,
    /// A flow's message ends after every so many of its packets.
    pub message_packets: Option<u64>,
    /// What follows the headers.
    pub payload: Payload,
}

/// One of a device's two sides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Wire,
    Host,
}

choices!(Side { "wire" => Wire, "host" => Host });

/// The sizes of generated packets, in bytes.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Size {
    Fixed(u32),
    Uniform {
        min: u32,
        max: u32,
    },
    Lognormal {
        median: u32,
        sigma: f64,
    },
    /// 64, 576 and 1,500 bytes, as 7:4:1.
    Imix,
    /// Of messages, which are cut at the MTU.
    File(Arc<Distribution>),
    /// Whatever each request takes.
    Requests(Arc<Workload>),
}

impl Size {
    /// The largest packet that it can give.
    pub fn largest(&self, mtu: u32) -> u32 {
        match *self {
            Self::Fixed(size) | Self::Uniform { max: size, .. } => size,
            Self::Imix => mtu.min(1500),
            Self::Lognormal { .. } | Self::File(_) => mtu,
            Self::Requests(ref workload) => workload.largest_packet(),
        }
    }
}

/// The spacing of generated packets.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Arrivals {
    Even,
    Poisson,
    OnOff { on: Time, off: Time },
}

/// The bytes after a generated packet's headers.
#[derive(Clone, Debug)]
pub enum Payload {
    /// Different in every packet.
    Random,
    /// Little-endian words below this.
    RandomBelow(u32),
    /// These, then zeros.
    Bytes(Arc<[u8]>),
    /// For memcached.
    Requests(Arc<Workload>),
}

/// Packets from a file.
#[derive(Clone, Debug)]
pub struct Capture {
    /// pcap or pcapng, gzipped or not.
    pub file: FilePath,
    /// The mean rate to scale it to.
    pub rate: Option<Rate>,
    /// How many times it is played.
    pub loops: u64,
    /// Who gets its packets.
    pub steering: Steering,
}

/// Who gets a capture's packets.
#[derive(Clone, Debug)]
pub enum Steering {
    /// Whoever's rule they match.
    Rules,
    /// These tenants, each flow going to one.
    Split(Vec<usize>),
}

/// What sources refer to.
#[derive(Clone, Copy)]
pub(crate) struct Known<'a> {
    pub(crate) tenants: &'a [Tenant],
    pub(crate) requesters: &'a [Requester],
    pub(crate) accelerators: &'a [Accelerator],
    pub(crate) targets: &'a [Target],
}

pub(crate) struct Reader<'a> {
    pub(crate) known: Known<'a>,
    /// Of the requesters.
    pub(crate) names: Names<'a>,
    link: Rate,
    mtu: u32,
    /// Thousands of sources may name one file.
    distributions: HashMap<(PathBuf, bool), Arc<Distribution>>,
    sources: Vec<Source>,
    pub(crate) request_sources: Vec<RequestSource>,
    captures: usize,
    pub(crate) files: Vec<PathBuf>,
}

impl Source {
    /// The sources of packets, those of requests, and the files that were read for them.
    pub(crate) fn read_all(
        fields: &mut Fields,
        known: Known,
        device: &Device,
        run: &Run,
    ) -> Result<(Vec<Self>, Vec<RequestSource>, Vec<PathBuf>)> {
        let mut reader = Reader {
            known,
            names: Names::new("tenant", known.requesters.iter().map(|tenant| tenant.name.as_str())),
            link: Rate::Bits(device.link_bits_per_second),
            mtu: device.mtu,
            distributions: HashMap::new(),
            sources: Vec::new(),
            request_sources: Vec::new(),
            captures: 0,
            files: Vec::new(),
        };
        fields.tables("traffic", |fields| reader.source(fields, run))?;
        RequestSource::check_all(&reader.request_sources, known)?;
        Ok((reader.sources, reader.request_sources, reader.files))
    }
}

impl Reader<'_> {
    fn source(&mut self, fields: &mut Fields, run: &Run) -> Result<()> {
        const GENERATED: [&str; 6] = ["from", "size", "arrivals", "flows", "message_packets", "payload"];
        const CAPTURED: [&str; 2] = ["loops", "split"];
        const SHARED: [&str; 8] = ["pcap", "tenant", "rate", "start", "stop", "packets", "accelerator", "to"];
        fields.declare(&[&SHARED[..], &GENERATED, &CAPTURED].concat())?;
        if fields.has("accelerator") {
            return self.requests(fields, run);
        }
        fields.refuse_any(&["to"], "remove it, or name an `accelerator`: a kernel says where its packets go")?;
        let place = fields.node.place.clone();
        let refuse = |place: &Place, cause: String, remedy: &str| Err(Error::new(cause).at(place, "").remedy(remedy));
        let capture = fields.file("pcap")?;
        let (foreign, kind) =
            if capture.is_some() { (&GENERATED[..], "generated traffic") } else { (&CAPTURED[..], "a capture") };
        if let Some(key) = foreign.iter().find(|key| fields.has(key)) {
            return refuse(
                fields.place(key),
                format!("`{key}` is only for {kind}"),
                "remove it, or add or remove `pcap`",
            );
        }
        let tenant =
            fields.get("tenant")?.map(|name: String| self.tenant(&name, fields.place("tenant"))).transpose()?;
        let (start, stop, packets) = extent(fields, capture.is_some() || run.duration.is_some())?;
        let kinds = if let Some(file) = capture {
            self.captures += 1;
            vec![SourceKind::Capture(self.capture(fields, file, tenant)?)]
        } else if self.known.tenants.is_empty() {
            return refuse(
                &place,
                "this traffic has no tenant to go to".into(),
                "add `[tenants.NAME]` with a `kernel`",
            );
        } else {
            let generated = self.generated(fields)?;
            let tenants = tenant.map_or(0..self.known.tenants.len(), |tenant| tenant..tenant + 1);
            tenants.map(|tenant| SourceKind::Generated(Generated { tenant, ..generated.clone() })).collect()
        };
        self.sources.extend(kinds.into_iter().map(|kind| Source { place: place.clone(), start, stop, packets, kind }));
        if self.sources.len() > MAX_SOURCES || self.captures > MAX_CAPTURES {
            let cause =
                format!("there are too many sources: the limit is {MAX_SOURCES}, of which {MAX_CAPTURES} captures");
            return refuse(&place, cause, "merge some, with `flows` or with mergecap");
        }
        Ok(())
    }

    /// One that can be sent packets.
    fn tenant(&self, name: &str, place: &Place) -> Result<usize> {
        Some(self.names.find(name, place)?).filter(|&index| index < self.known.tenants.len()).ok_or_else(|| {
            Error::new(format!("tenant \"{}\" has no kernel to take packets", name.escape_debug()))
                .at(place, "")
                .remedy("give it a `kernel`; or, for requests, give this traffic an `accelerator`")
        })
    }

    fn capture(&self, fields: &mut Fields, file: FilePath, tenant: Option<usize>) -> Result<Capture> {
        let place = fields.place("split");
        let steering = match (tenant, fields.get::<Vec<String>>("split")?) {
            (None, None) => Steering::Rules,
            (Some(tenant), None) => Steering::Split(vec![tenant]),
            (None, Some(names)) if !names.is_empty() => {
                Steering::Split(names.iter().map(|name| self.tenant(name, place)).collect::<Result<_>>()?)
            }
            _ => {
                return Err(Error::new("`split` lists at least one tenant, and takes the place of `tenant`")
                    .at(place, "")
                    .remedy("write it as in `split = [\"a\", \"b\"]`, without `tenant`"));
            }
        };
        Ok(Capture { file, rate: fields.get("rate")?, loops: fields.within_or("loops", 1..=u64::MAX, 1)?, steering })
    }

    fn generated(&mut self, fields: &mut Fields) -> Result<Generated> {
        let payload = payload(fields, &mut self.files)?;
        let size = if let Payload::Requests(workload) = &payload {
            fields.refuse_any(&["size"], "remove it: a packet is as long as its request")?;
            workload.check_fit(self.mtu, fields.place("payload"))?;
            Size::Requests(Arc::clone(workload))
        } else {
            self.size(fields)?
        };
        Ok(Generated {
            tenant: 0,
            from: fields.or("from", Side::Wire)?,
            size,
            size_place: fields.place("size").clone(),
            rate: fields.or("rate", self.link)?,
            arrivals: arrivals(fields)?,
            flows: fields.within_or("flows", 1..=1 << 24, 1)?,
            message_packets: fields.within("message_packets", 1..=u64::MAX)?,
            payload,
        })
    }

    pub(crate) fn size(&mut self, fields: &mut Fields) -> Result<Size> {
        let bytes =
            |fields: &mut Fields, key, least: u32| Ok(fields.require(key, Bytes(least.into())..=MAX_PACKET)?.0 as u32);
        match fields.raw("size").map(|node| (node, &node.value)) {
            Some((node, Value::Text(word))) if word.trim().starts_with(char::is_alphabetic) => {
                node.choice(&[("imix", ())])?;
                fields.note("size", "imix".into());
                Ok(Size::Imix)
            }
            Some((_, Value::Table(_))) => fields.table("size", |fields| {
                fields.declare(&["min", "max", "median", "sigma", "file", "between"])?;
                let size = if let Some(file) = fields.file("file")? {
                    Size::File(self.distribution(&file, fields.or("between", Reading::Steps)?)?)
                } else if fields.has("median") || fields.has("sigma") {
                    Size::Lognormal {
                        median: bytes(fields, "median", 1)?,
                        sigma: fields.within_or("sigma", 0.0..=10.0, 1.0)?,
                    }
                } else {
                    let min = bytes(fields, "min", 1)?;
                    Size::Uniform { min, max: bytes(fields, "max", min)? }
                };
                fields.refuse_unread("choose `min` and `max`, `median` and `sigma`, or `file` and `between`")?;
                Ok(size)
            }),
            Some((node, Value::List(_))) => Err(node.expected("one size, or a range such as { min = 64, max = 1500 }")),
            _ => Ok(Size::Fixed(fields.within_or("size", Bytes(1)..=MAX_PACKET, Bytes(64))?.0 as u32)),
        }
    }

    fn distribution(&mut self, file: &FilePath, reading: Reading) -> Result<Arc<Distribution>> {
        let key = (file.path.clone(), reading == Reading::Steps);
        if !self.distributions.contains_key(&key) {
            let text = text::read(&file.path).map_err(|cause| file.unreadable("the distribution", cause))?;
            self.files.push(file.path.clone());
            self.distributions.insert(key.clone(), Arc::new(Distribution::parse(&text, &file.path, reading)?));
        }
        Ok(Arc::clone(&self.distributions[&key]))
    }
}

/// A source's `start`, `stop` and `packets`. It needs one of the last two, unless it `ends_anyway`.
pub(crate) fn extent(fields: &mut Fields, ends_anyway: bool) -> Result<(Time, Option<Time>, Option<u64>)> {
    let start: Time = fields.or("start", Time(0))?;
    let (stop, packets) = (fields.within("stop", Time(start.0 + 1)..=Time::MAX)?, fields.get("packets")?);
    if stop.is_none() && packets.is_none() && !ends_anyway {
        let error = Error::new("this traffic never ends").at(&fields.node.place, "");
        return Err(error.remedy("give it `packets` or `stop`, or set `run.duration`"));
    }
    Ok((start, stop, packets))
}

/// A key that takes one of `words`, the first by default, or else a table.
pub(crate) fn word_or_table<T: Clone>(
    fields: &mut Fields,
    key: &'static str,
    words: &[(&str, T)],
    table: impl FnOnce(&mut Fields) -> Result<T>,
) -> Result<T> {
    fields.allow(key, || json!({ "enum": Vec::from_iter(words.iter().map(|word| word.0)) }));
    let index = match fields.raw(key) {
        Some(node) if matches!(node.value, Value::Table(_)) => return fields.table(key, table),
        Some(node) => node.choice(&words.iter().map(|word| word.0).zip(0..).collect::<Vec<_>>())?,
        None => 0,
    };
    fields.note(key, json!(words[index].0));
    Ok(words[index].1.clone())
}

pub(crate) fn arrivals(fields: &mut Fields) -> Result<Arrivals> {
    word_or_table(fields, "arrivals", &[("even", Arrivals::Even), ("poisson", Arrivals::Poisson)], |fields| {
        fields.declare(&["on", "off"])?;
        Ok(Arrivals::OnOff {
            on: fields.require("on", Time(1)..=Time::MAX)?,
            off: fields.require("off", Time(0)..=Time::MAX)?,
        })
    })
}

pub(crate) fn payload(fields: &mut Fields, files: &mut Vec<PathBuf>) -> Result<Payload> {
    word_or_table(
        fields,
        "payload",
        &[
            ("random", Payload::Random),
            ("zeros", Payload::Bytes(Arc::new([]))),
            ("ycsb-b", Payload::Requests(Arc::new(Workload::YCSB_B))),
        ],
        |fields| {
            const REMEDY: &str = "choose one of `text`, `hex`, `words`, `file`, `random_below` and `keys`";
            fields.declare(&[&["text", "hex", "words", "file", "random_below"][..], &Workload::KEYS].concat())?;
            let payload = if let Some(bound) = fields.within("random_below", 1..=u32::MAX)? {
                Payload::RandomBelow(bound)
            } else if let Some(text) = fields.get::<String>("text")? {
                Payload::Bytes(text.as_bytes().into())
            } else if let Some(Hex(bytes)) = fields.get("hex")? {
                Payload::Bytes(bytes.into())
            } else if let Some(words) = fields.get::<Vec<Word>>("words")? {
                Payload::Bytes(words.iter().flat_map(|word| word.0.to_le_bytes()).collect())
            } else if let Some(file) = fields.file("file")? {
                files.push(file.path.clone());
                let bytes = text::read_bounded(&file.path, MAX_PAYLOAD_BYTES);
                Payload::Bytes(bytes.map_err(|cause| file.unreadable("the payload", cause))?.into())
            } else if Workload::KEYS.iter().any(|key| fields.has(key)) {
                Payload::Requests(Arc::new(Workload::read(fields)?))
            } else {
                return Err(Error::new("this payload is empty").at(&fields.node.place, "").remedy(REMEDY));
            };
            fields.refuse_unread(REMEDY)?;
            Ok(payload)
        },
    )
}

struct Hex(Vec<u8>);

impl Field for Hex {
    fn read(node: &crate::tree::Node) -> Result<Self> {
        let Value::Text(text) = &node.value else { return Err(node.expected("hexadecimal digits in quotes")) };
        let digits: String =
            text.split(|c: char| c.is_whitespace() || c == ':').map(|group| group.trim_start_matches("0x")).collect();
        hex::decode(digits).map(Self).map_err(|cause| {
            Error::new(format!("cannot use these bytes: {cause}"))
                .at(&node.place, "")
                .remedy("write pairs of hexadecimal digits, as in \"de ad be ef\"")
        })
    }

    fn to_json(&self) -> serde_json::Value {
        hex::encode(&self.0).into()
    }
}

//! `[tenants]` and `[groups]`.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;

use fairlane_sched::MAX_WEIGHT;

use crate::error::suggest;
use crate::fields::{Field, Fields, FilePath, choices, out_of_range};
use crate::flows::{Flows, Output};
use crate::tree::{Node, Value};
use crate::units::{Bytes, Rate, Time};
use crate::{
    Accelerator, Chain, Device, Error, Host, MAX_RULES, MAX_TENANTS, Place, Purpose, Requester, Result, Rule, Target,
};

const FIRST_DEFAULT_PORT: u16 = 10_000;
const MAX_NAME_BYTES: usize = 200;
const MAX_CYCLE_LIMIT: u64 = 10_000_000_000;
const MAX_FORWARDS: usize = 64;
/// It bounds how long a packet takes, which keeps a shaper's clocks within their range.
const MIN_BITS_PER_SECOND: f64 = 1e4;
/// The size of a region of the guest's address space.
const DEVICE_MEMORY: RangeInclusive<Bytes> = Bytes(0)..=Bytes(128 << 20);
/// `host_mem_size` is 32 bits wide.
const HOST_MEMORY: RangeInclusive<Bytes> = Bytes(0)..=Bytes(u32::MAX as u64);

/// One kernel, with its queue, its memory and its promise.
#[derive(Debug)]
pub struct Tenant {
    /// Its key in `[tenants]`.
    pub name: String,
    /// Of that key.
    pub place: Place,
    /// What it runs.
    pub kernel: KernelSource,
    /// The packets that it gets.
    pub rules: Vec<Rule>,
    /// Where `pkt_mem` starts.
    pub view: View,
    /// The group whose share it draws on.
    pub group: Option<usize>,
    /// Among all tenants, or within its group.
    pub weights: Weights,
    /// The cores that are its own.
    pub cores: Option<(u32, Place)>,
    /// The colours of the L2 cache that are.
    pub colours: Option<(u32, Place)>,
    /// Its rates on each link.
    pub egress: Egress,
    /// Its server behind the device.
    pub host: Option<Host>,
    /// For one run, waits included.
    pub cycle_limit: u64,
    /// For all runs together.
    pub total_cycle_limit: Option<u64>,
    /// Its part of the packet memory, in bytes.
    pub packet_buffer: Option<(u64, Place)>,
    /// The bytes held, above which arriving packets are marked.
    pub ecn_threshold: Option<u64>,
    /// The sizes that it asks for, in bytes.
    pub memory: Memories<(u64, Place)>,
    /// The most code that it may have, in bytes.
    pub code_limit: Option<(u64, Place)>,
    /// What its memories start with.
    pub load: Memories<FilePath>,
    /// Where they go after the run.
    pub save: Memories<FilePath>,
    /// The first words of `handler_mem`.
    pub params: Vec<u32>,
    /// Its `flows`, as the words that `handler_mem` starts with in place of those.
    pub flows: Vec<u32>,
    /// What those send through ports.
    pub(crate) outputs: Vec<Output>,
    /// The symbols that it names as handlers.
    pub handlers: Handlers,
    /// The source addresses that it may use.
    pub send_from: SendFrom,
    /// Where else than to the sender it may send on a `udp` port.
    pub send_to: Vec<SocketAddr>,
    /// The ports that it may forward to, which its kernel knows by their place here.
    pub forward_to: (Vec<String>, Place),
    /// A control socket of its own.
    pub socket: Option<FilePath>,
    /// Who may use that, besides the node's owner.
    pub socket_user: Option<(String, Place)>,
    /// When its rules begin to match.
    pub join: Time,
    /// When they cease to, and its queue is dropped.
    pub leave: Option<Time>,
    /// What would count as failure.
    pub expect: Expect,
}

/// Where a kernel comes from.
#[derive(Debug)]
pub enum KernelSource {
    /// A stock kernel, by name.
    Builtin(String, Place),
    /// Source, or an ELF file.
    File(FilePath),
}

impl KernelSource {
    /// Where it was named.
    pub fn place(&self) -> &Place {
        match self {
            Self::Builtin(_, place) | Self::File(FilePath { place, .. }) => place,
        }
    }
}

/// Where `pkt_mem` starts. The values are those that a kernel reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// After the link header.
    Ip = 0,
    /// At the Ethernet header.
    Ethernet = 1,
    /// As `Ip`, with an IPv4 header as PsPIN's handlers expect it.
    Pspin = 2,
}

/// The source addresses that a tenant may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendFrom {
    /// Those that its rules match.
    Own,
    /// Any.
    Any,
}

choices!(View { "ip" => Ip, "ethernet" => Ethernet, "pspin" => Pspin });
choices!(SendFrom { "own" => Own, "any" => Any });

/// A weight for each resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Weights {
    pub compute: u32,
    pub dma: u32,
    pub egress: u32,
    pub dram: u32,
    pub accelerators: u32,
}

/// Bounds on what a tenant or group sends, in bits per second.
#[derive(Clone, Debug)]
pub struct Egress {
    /// A floor beneath its weighted share.
    pub min: Option<f64>,
    /// A cap.
    pub max: Option<f64>,
    /// Where they were written.
    pub place: Place,
}

/// Something for each of a tenant's memories.
#[derive(Debug)]
pub struct Memories<T> {
    /// Each scratchpad.
    pub l1: Option<T>,
    /// `handler_mem`.
    pub l2: Option<T>,
    /// Its DRAM.
    pub dram: Option<T>,
    /// Its pages on the host.
    pub host: Option<T>,
}

impl<T> Memories<T> {
    /// L1, L2, DRAM and the host's.
    pub fn each(&self) -> [&Option<T>; 4] {
        [&self.l1, &self.l2, &self.dram, &self.host]
    }
}

/// The keys of `handlers`.
pub const HANDLER_KEYS: [&str; 6] = ["header", "payload", "completion", "from_host", "setup", "core_setup"];

/// The symbol that the scenario names for each of those.
pub type Handlers = [Option<(String, Place)>; HANDLER_KEYS.len()];

/// Limits on a tenant's results.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expect {
    /// The highest median latency.
    pub p50: Option<Time>,
    /// The highest 99th percentile.
    pub p99: Option<Time>,
    /// The highest 99.9th.
    pub p999: Option<Time>,
    /// The lowest rate of completed input.
    pub throughput: Option<Rate>,
    /// The highest fraction of offered packets that is dropped or faults.
    pub loss: Option<f64>,
}

/// One share for several tenants: the kernels of one customer.
#[derive(Debug)]
pub struct Group {
    /// Its key in `[groups]`.
    pub name: String,
    /// Of that key.
    pub place: Place,
    /// Beside other groups and lone tenants.
    pub weights: Weights,
    /// The cores that are its own.
    pub cores: Option<(u32, Place)>,
    /// Its tenants' rates together, on each link.
    pub egress: Egress,
}

impl Group {
    pub(crate) fn read_all(fields: &mut Fields) -> Result<Vec<Self>> {
        fields.named("groups", MAX_TENANTS, |name, fields| {
            Ok(Self {
                name: name.into(),
                place: fields.node.key_place.clone(),
                weights: weights(fields)?,
                cores: cores(fields)?,
                egress: fields.table("egress", egress)?,
            })
        })
    }
}

pub(crate) fn weights(fields: &mut Fields) -> Result<Weights> {
    let weight = |fields: &mut Fields, key| fields.within_or(key, 1..=MAX_WEIGHT, 1);
    if fields.raw("weight").is_some_and(|node| matches!(node.value, Value::Table(_))) {
        return fields.table("weight", |fields| {
            Ok(Weights {
                compute: weight(fields, "compute")?,
                dma: weight(fields, "dma")?,
                egress: weight(fields, "egress")?,
                dram: weight(fields, "dram")?,
                accelerators: weight(fields, "accelerators")?,
            })
        });
    }
    let all = weight(fields, "weight")?;
    Ok(Weights { compute: all, dma: all, egress: all, dram: all, accelerators: all })
}

fn cores(fields: &mut Fields) -> Result<Option<(u32, Place)>> {
    Ok(fields.within("cores", 1..=4096)?.map(|cores| (cores, fields.place("cores").clone())))
}

pub(crate) fn bit_rate(fields: &mut Fields, key: &'static str) -> Result<Option<f64>> {
    match fields.get(key)? {
        None => Ok(None),
        Some(Rate::Bits(rate)) if rate >= MIN_BITS_PER_SECOND => Ok(Some(rate)),
        Some(_) => Err(Error::new(format!("`{key}` is in bits, from {} up", Rate::Bits(MIN_BITS_PER_SECOND)))
            .at(fields.place(key), "")
            .remedy("write it as in \"10Gbit/s\"")),
    }
}

pub(crate) fn egress(fields: &mut Fields) -> Result<Egress> {
    let (min, max) = (bit_rate(fields, "min")?, bit_rate(fields, "max")?);
    if min.zip(max).is_some_and(|(min, max)| min > max) {
        return Err(Error::new("`min` is above `max`")
            .at(&fields.node.place, "")
            .remedy("lower one, or raise the other"));
    }
    Ok(Egress { min, max, place: fields.node.place.clone() })
}

fn expect(fields: &mut Fields) -> Result<Expect> {
    let (p50, p99, p999) = (fields.get("p50")?, fields.get("p99")?, fields.get("p999")?);
    Ok(Expect { p50, p99, p999, throughput: fields.get("throughput")?, loss: fields.within("loss", 0.0..=1.0)? })
}

fn size(fields: &mut Fields, key: &'static str, range: RangeInclusive<Bytes>) -> Result<Option<(u64, Place)>> {
    Ok(fields.within(key, range)?.map(|size| (size.0, fields.place(key).clone())))
}

/// A path, and who may connect there.
type Socket = (Option<FilePath>, Option<(String, Place)>);

fn socket(fields: &mut Fields) -> Result<Socket> {
    let socket = fields.file("socket")?;
    let user = fields.get("socket_user")?.map(|user| (user, fields.place("socket_user").clone()));
    if socket.is_none() {
        fields.refuse_any(&["socket_user"], "give the tenant a `socket`")?;
    }
    Ok((socket, user))
}

fn files(fields: &mut Fields) -> Result<Memories<FilePath>> {
    let (l1, l2) = (fields.file("l1")?, fields.file("l2")?);
    Ok(Memories { l1, l2, dram: fields.file("dram")?, host: fields.file("host")? })
}

/// 32 bits, signed or not.
pub(crate) struct Word(pub(crate) u32);

impl Field for Word {
    fn read(node: &Node) -> Result<Self> {
        let (number, range) = (i64::read(node)?, i64::from(i32::MIN)..=i64::from(u32::MAX));
        if range.contains(&number) { Ok(Self(number as u32)) } else { Err(out_of_range(&node.place, number, &range)) }
    }

    fn to_json(&self) -> serde_json::Value {
        self.0.into()
    }
}

/// Finds things by name.
pub(crate) struct Names<'a> {
    what: &'static str,
    in_order: Vec<&'a str>,
    indices: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    pub(crate) fn new(what: &'static str, names: impl Iterator<Item = &'a str>) -> Self {
        let in_order: Vec<_> = names.collect();
        Self { what, indices: in_order.iter().copied().zip(0..).collect(), in_order }
    }

    pub(crate) fn find(&self, name: &str, place: &Place) -> Result<usize> {
        self.indices.get(name).copied().ok_or_else(|| {
            Error::new(format!("there is no {} \"{}\"", self.what, name.escape_debug()))
                .at(place, "")
                .remedy(suggest(name, self.in_order.iter().copied()))
        })
    }
}

impl Tenant {
    pub(crate) fn read_all(
        fields: &mut Fields,
        (device, groups): (&Device, &[Group]),
        (accelerators, targets): (&[Accelerator], &[Target]),
        purpose: Purpose,
    ) -> Result<(Vec<Self>, Vec<Chain>, Vec<Requester>)> {
        let groups = Names::new("group", groups.iter().map(|group| group.name.as_str()));
        let (mut port, mut rules, mut chains) = (FIRST_DEFAULT_PORT, 0, Vec::new());
        let (mut with_kernel, mut without) = (Vec::new(), Vec::new());
        let tenants = fields.named("tenants", MAX_TENANTS, |name, fields| {
            if name.is_empty() || name.len() > MAX_NAME_BYTES {
                return Err(Error::new(format!("a tenant's name has 1 to {MAX_NAME_BYTES} bytes"))
                    .at(&fields.node.key_place, "")
                    .remedy("rename it"));
            }
            let has_chain = purpose == Purpose::Serve && fields.has("functions");
            let mut requester = Requester::read(name, fields, (accelerators, targets))?;
            let tenant = if !targets.is_empty() && fields.has_only(&Requester::KEYS) {
                requester.expect = fields.table("expect", expect)?;
                None
            } else if has_chain && !fields.has("kernel") {
                None
            } else {
                Self::read(name, fields, port, (device, &groups, accelerators))?
            };
            if tenant.is_some() {
                with_kernel.push(requester);
            } else if !targets.is_empty() {
                (requester.socket, requester.socket_user) = socket(fields)?;
                without.push(requester);
            }
            if has_chain {
                chains.push(Chain::read(name, fields)?);
            } else if purpose == Purpose::Serve {
                fields.refuse_any(&Chain::KEYS, "give the tenant `functions`, or remove it")?;
            }
            port += 1;
            rules += tenant.as_ref().map_or(0, |tenant| tenant.rules.len());
            if rules > MAX_RULES {
                return Err(Error::new(format!("there are more than {MAX_RULES} match rules"))
                    .at(fields.place("match"), "")
                    .remedy("merge some, with prefixes or port ranges"));
            }
            Ok(tenant)
        })?;
        with_kernel.append(&mut without);
        Ok((tenants.into_iter().flatten().collect(), chains, with_kernel))
    }

    /// `None` for a tenant that has only functions, which are for a live node.
    fn read(
        name: &str,
        fields: &mut Fields,
        default_port: u16,
        (device, groups, accelerators): (&Device, &Names, &[Accelerator]),
    ) -> Result<Option<Self>> {
        let place = fields.node.key_place.clone();
        let kernel = fields.get("kernel")?.map(|text: String| match text.strip_prefix("builtin:") {
            Some(name) => KernelSource::Builtin(name.trim().into(), fields.place("kernel").clone()),
            None => {
                KernelSource::File(FilePath { path: fields.folder.join(text), place: fields.place("kernel").clone() })
            }
        });
        let rules = fields.tables("match", Rule::read)?.unwrap_or_else(|| {
            let (rule, resolved) = Rule::udp_port(default_port, &place);
            fields.note("match", resolved);
            vec![rule]
        });
        let view = fields.or("view", View::Ip)?;
        let group = fields.get("group")?.map(|name: String| groups.find(&name, fields.place("group"))).transpose()?;
        let (weights, cores, egress) = (weights(fields)?, cores(fields)?, fields.table("egress", egress)?);
        let colours = fields.within("colours", 1..=1 << 20)?.map(|count| (count, fields.place("colours").clone()));
        fields.ignore("host");
        let host = fields.has("host").then(|| fields.table("host", Host::read)).transpose()?;
        let cycle_limit = fields.within_or("cycle_limit", 1..=MAX_CYCLE_LIMIT, 1_000_000)?;
        let total_cycle_limit = fields.within("total_cycle_limit", 1..=u64::MAX)?;
        let packet_buffer = size(fields, "packet_buffer", Bytes(64)..=Bytes(1 << 40))?;
        let ecn_threshold = fields.get("ecn_threshold")?.map(|Bytes(bytes)| bytes);
        let (memory, code_limit) = fields.table("memory", |fields| {
            let (l1, l2) = (size(fields, "l1", DEVICE_MEMORY)?, size(fields, "l2", DEVICE_MEMORY)?);
            let (dram, host) = (size(fields, "dram", DEVICE_MEMORY)?, size(fields, "host", HOST_MEMORY)?);
            Ok((Memories { l1, l2, dram, host }, size(fields, "code", DEVICE_MEMORY)?))
        })?;
        let (load, save) = (fields.table("load", files)?, fields.table("save", files)?);
        let params = fields.or("params", Vec::new())?.into_iter().map(|Word(word)| word).collect();
        let flows = Flows::read(fields)?;
        let handlers = fields.table("handlers", |fields| {
            let mut handlers = Handlers::default();
            for (handler, key) in handlers.iter_mut().zip(HANDLER_KEYS) {
                *handler = fields.get(key)?.map(|name: String| (name, fields.place(key).clone()));
            }
            Ok(handlers)
        })?;
        let send_from = fields.or("send_from", SendFrom::Own)?;
        let send_to = fields.get("send_to")?.unwrap_or_default();
        let forward_to: Vec<String> = fields.get("forward_to")?.unwrap_or_default();
        if forward_to.len() > MAX_FORWARDS {
            return Err(Error::new(format!("a tenant may forward to {MAX_FORWARDS} ports at most"))
                .at(fields.place("forward_to"), "")
                .remedy("list fewer"));
        }
        let (socket, socket_user) = socket(fields)?;
        let join: Time = fields.get("join")?.unwrap_or_default();
        let leave = fields.get("leave")?;
        if leave.is_some_and(|leave| leave <= join) {
            return Err(Error::new("the tenant leaves before it has joined")
                .at(fields.place("leave"), format!("it joins at {join}"))
                .remedy("make `leave` later than `join`"));
        }
        let expect = fields.table("expect", expect)?;
        fields.declare(&Chain::KEYS)?;
        if let Some(key) = ["cores", "egress"].into_iter().find(|key| group.is_some() && fields.has(key)) {
            return Err(Error::new(format!("a tenant in a group has no {key} of its own"))
                .at(fields.place(key), "")
                .remedy(format!("give `{key}` to the group")));
        }
        let kernel = match kernel {
            Some(kernel) => kernel,
            None if fields.has("functions") => {
                // So that the resolved scenario can be read again.
                fields.note("functions", serde_json::json!({}));
                return Ok(None);
            }
            None => {
                let mut remedy = String::from(
                    "add `kernel = \"kernel.c\"`, a stock one such as `kernel = \"builtin:echo\"`, or `functions`",
                );
                if !accelerators.is_empty() {
                    remedy +=
                        &format!("; one that only uses accelerators has these keys: {}", Requester::KEYS.join(", "));
                }
                let error = Error::new(format!("tenant \"{}\" has no kernel", name.escape_debug()));
                return Err(error.at(&place, "").remedy(remedy));
            }
        };
        let tenant = Self {
            name: name.into(),
            place,
            kernel,
            rules,
            view,
            group,
            weights,
            cores,
            colours,
            egress,
            host,
            cycle_limit,
            total_cycle_limit,
            packet_buffer,
            ecn_threshold,
            memory,
            code_limit,
            load,
            save,
            params,
            flows: Vec::new(),
            outputs: Vec::new(),
            handlers,
            send_from,
            send_to,
            forward_to: (forward_to, fields.place("forward_to").clone()),
            socket,
            socket_user,
            join,
            leave,
            expect,
        };
        let (flows, outputs) = flows.compile((&tenant, fields), (device, accelerators))?;
        Ok(Some(Self { flows, outputs, ..tenant }))
    }
}

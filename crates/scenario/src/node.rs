//! `[nodes]`: the machines that serve a scenario, and their ports.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use crate::fields::{Field, Fields, FilePath, choices};
use crate::rule::UDP;
use crate::tenant::{Names, bit_rate};
use crate::units::Bytes;
use crate::{Error, Fabric, Ingress, Place, Rdma, Result, Tenant, tree};

const MAX_NODES: usize = 256;
const MAX_WORKERS: u32 = 256;
const MAX_PORTS: usize = 4096;
/// Linux numbers no more in its usual set of CPUs.
pub(crate) const MAX_CPU: u32 = 1023;

/// The name by which `forward_to` knows the host's own network stack.
pub const HOST: &str = "host";

/// A live node.
#[derive(Debug)]
pub struct Node {
    /// Its key in `[nodes]`.
    pub name: String,
    /// Of that key.
    pub place: Place,
    /// The threads that run kernels.
    pub workers: u32,
    /// The CPU of each, if they are stated.
    pub cpus: Option<(Vec<u32>, Place)>,
    /// What its tenants may take together, in bytes.
    pub memory: Option<u64>,
    /// Where its packets come and go.
    pub ports: Vec<Port>,
    /// Its control socket.
    pub control: Option<FilePath>,
    /// Where it serves metrics.
    pub metrics: Option<(SocketAddr, Place)>,
    /// Whom it runs as once its ports are open.
    pub user: Option<(String, Place)>,
    /// Where it takes HTTP requests.
    pub ingress: Option<Ingress>,
    /// How other nodes reach it.
    pub fabric: Fabric,
}

/// A way in and out of a node.
#[derive(Clone, Debug)]
pub struct Port {
    /// What `forward_to` and the report call it.
    pub name: String,
    /// Of its table.
    pub place: Place,
    /// The most that it sends.
    pub bits_per_second: Option<f64>,
    /// What it is.
    pub kind: PortKind,
}

/// What a port is.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum PortKind {
    Udp { listen: SocketAddr },
    Xdp { interface: String, queues: Option<u32> },
    Memif { socket: MemifSocket, role: Role, id: u32, queues: u32 },
}

impl PortKind {
    /// As `kind` names it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Udp { .. } => "udp",
            Self::Xdp { .. } => "xdp",
            Self::Memif { .. } => "memif",
        }
    }
}

/// Where the two ends of a memif link meet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MemifSocket {
    /// In the file system.
    Path(PathBuf),
    /// In Linux's abstract namespace, which DPDK uses by default.
    Abstract(String),
}

/// Which end of a memif link a port is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It listens.
    Server,
    /// It connects, and provides the memory.
    Client,
}

#[derive(Clone, Copy)]
enum Kind {
    Udp,
    Xdp,
    Memif,
}

choices!(Role { "server" => Server, "client" => Client });
choices!(Kind { "udp" => Udp, "xdp" => Xdp, "memif" => Memif });

impl Field for SocketAddr {
    fn read(node: &tree::Node) -> Result<Self> {
        let text = String::read(node)?;
        let address = match text.trim().strip_prefix("localhost:").unwrap_or(text.trim()).parse() {
            Ok(port) => (Ipv4Addr::LOCALHOST, port).into(),
            Err(_) => node.parse::<Self>("an IP address and a port, such as \"127.0.0.1:7000\" or \"[::]:7000\"")?,
        };
        Ok((address.ip().to_canonical(), address.port()).into())
    }

    fn to_json(&self) -> serde_json::Value {
        self.to_string().into()
    }
}

impl Node {
    pub(crate) fn read_all(fields: &mut Fields, tenants: &[Tenant], has_processes: bool) -> Result<Vec<Self>> {
        fields.named("nodes", MAX_NODES, |name, fields| {
            let node = Self::read(name, fields, tenants, has_processes)?;
            let names = Names::new("port", node.ports.iter().map(|port| port.name.as_str()).chain([HOST]));
            for (names_wanted, place) in tenants.iter().map(|tenant| &tenant.forward_to) {
                names_wanted.iter().try_for_each(|name| names.find(name, place).map(drop))?;
            }
            Ok(node)
        })
    }

    fn read(name: &str, fields: &mut Fields, tenants: &[Tenant], has_processes: bool) -> Result<Self> {
        let place = fields.node.key_place.clone();
        let own = ["workers", "cpus", "memory", "ports", "control", "metrics", "user", "ingress"];
        fields.declare(&[&own[..], &Ingress::KEYS, &Fabric::KEYS, &Rdma::KEYS].concat())?;
        let (ingress, fabric) = (Ingress::read(fields)?, Fabric::read(fields)?);
        let cpus: Option<Vec<u32>> = fields.get("cpus")?;
        let listed = cpus.as_ref().map_or(1, |cpus| cpus.len().clamp(1, MAX_WORKERS as usize) as u32);
        let workers = fields.within_or("workers", 1..=MAX_WORKERS, listed)?;
        if cpus.as_ref().is_some_and(|cpus| cpus.len() != workers as usize || cpus.iter().any(|&cpu| cpu > MAX_CPU)) {
            return Err(Error::new(format!("`cpus` needs a number from 0 to {MAX_CPU} for each of {workers} workers"))
                .at(fields.place("cpus"), "")
                .remedy("change `cpus` or `workers`"));
        }
        let ports = fields.tables("ports", |fields| Port::read(fields, workers))?;
        let ports = ports.unwrap_or_else(|| loopback_ports(tenants, &place));
        let is_for_processes = has_processes || ingress.is_some() || fabric.address.is_some();
        if ports.is_empty() && !is_for_processes || ports.len() > MAX_PORTS {
            return Err(Error::new(format!("a node has 1 to {MAX_PORTS} ports, and this one has {}", ports.len()))
                .at(&place, "")
                .remedy("list them, as in `ports = [{ listen = \"127.0.0.1:7000\" }]`"));
        }
        let mut names = BTreeSet::from([HOST]);
        if let Some(port) = ports.iter().find(|port| !names.insert(&port.name)) {
            return Err(Error::new(format!("the name \"{}\" is taken", port.name.escape_debug()))
                .at(&port.place, "")
                .remedy("remove this port, or give it another `name`"));
        }
        Ok(Self {
            name: name.into(),
            place,
            workers,
            cpus: cpus.map(|cpus| (cpus, fields.place("cpus").clone())),
            memory: fields.get("memory")?.map(|Bytes(bytes)| bytes),
            ports,
            control: fields.file("control")?,
            metrics: fields.get("metrics")?.map(|address| (address, fields.place("metrics").clone())),
            user: fields.get("user")?.map(|user| (user, fields.place("user").clone())),
            ingress,
            fabric,
        })
    }
}

/// A `udp` port on loopback for each single UDP port that a rule names.
fn loopback_ports(tenants: &[Tenant], place: &Place) -> Vec<Port> {
    let rules = tenants.iter().flat_map(|tenant| &tenant.rules).filter(|rule| rule.proto.is_none_or(|it| it == UDP));
    let numbers: BTreeSet<_> = rules.filter_map(|rule| rule.dst_port).filter(|(first, last)| first == last).collect();
    let port = |(number, _)| {
        let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        Port { name: listen.to_string(), place: place.clone(), bits_per_second: None, kind: PortKind::Udp { listen } }
    };
    numbers.into_iter().map(port).collect()
}

impl Port {
    fn read(fields: &mut Fields, workers: u32) -> Result<Self> {
        fields.declare(&["kind", "name", "rate", "listen", "interface", "queues", "socket", "role", "id"])?;
        let (name, kind) = match fields.or("kind", Kind::Udp)? {
            Kind::Udp => {
                fields.refuse_any(
                    &["interface", "socket", "role", "id"],
                    "add `kind = \"xdp\"` or `kind = \"memif\"`, or remove it",
                )?;
                if fields.get("queues")?.is_some_and(|queues: u32| queues != workers) {
                    return Err(Error::new("a udp port has one queue for each worker")
                        .at(fields.place("queues"), format!("the node has {workers}"))
                        .remedy("remove `queues`"));
                }
                let listen: SocketAddr = fields.get("listen")?.ok_or_else(|| fields.missing("listen"))?;
                (listen.to_string(), PortKind::Udp { listen })
            }
            Kind::Xdp => {
                let interface: String = fields.get("interface")?.ok_or_else(|| fields.missing("interface"))?;
                (interface.clone(), PortKind::Xdp { interface, queues: fields.within("queues", 1..=MAX_WORKERS)? })
            }
            Kind::Memif => {
                let name: String = fields.get("socket")?.ok_or_else(|| fields.missing("socket"))?;
                let socket = match name.strip_prefix('@') {
                    Some(name) => MemifSocket::Abstract(name.into()),
                    None => MemifSocket::Path(fields.folder.join(&name)),
                };
                let (role, id) = (fields.or("role", Role::Server)?, fields.or("id", 0)?);
                let queues = fields.within_or("queues", 1..=MAX_WORKERS, workers)?;
                (if id == 0 { name } else { format!("{name}:{id}") }, PortKind::Memif { socket, role, id, queues })
            }
        };
        let (name, bits_per_second) = (fields.or("name", name)?, bit_rate(fields, "rate")?);
        fields.refuse_unread(&format!("remove it: it is not for a port of kind \"{}\"", kind.name()))?;
        Ok(Self { name, place: fields.node.place.clone(), bits_per_second, kind })
    }
}

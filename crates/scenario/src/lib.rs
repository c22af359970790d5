//! Reads a scenario: from TOML to checked, typed values, each of which remembers where it was written.

mod accelerator;
mod chain;
mod cluster;
mod curve;
mod device;
mod distribution;
mod error;
mod fields;
mod flows;
mod hierarchy;
mod host;
mod host_link;
mod network;
mod node;
mod placement;
mod policy;
mod request_source;
mod requester;
mod rule;
mod schema;
mod source;
mod tenant;
mod text;
mod tree;
pub mod units;
mod workload;
mod written;

use std::path::{Path, PathBuf};

pub use accelerator::{Accelerator, AcceleratorKind, MAX_STAGES, Sharing, Target, Yield};
pub use chain::{Callee, Chain, Function, Grants, PORT_VARIABLE, Program, Protocol, Replicas, Route, Service, Stock};
pub use cluster::{Cluster, ClusterTls, Endpoint, Login};
pub use curve::Curve;
pub use device::{AccessCycles, Calls, Device, Dispatch, EngineTiming, InstructionCache, Pipeline};
pub use distribution::{Distribution, Reading};
pub use error::{Error, Place, Result, suggest};
pub use fields::FilePath;
pub use hierarchy::{CacheShape, Hierarchy};
pub use host::{Answers, Host};
pub use host_link::{Pcie, Rings};
pub use network::{Fabric, Ingress, MAX_INGRESS_WORKERS, Rdma, Tls};
pub use node::{HOST, MemifSocket, Node, Port, PortKind, Role};
pub use placement::Placement;
pub use policy::{Buffers, CacheSharing, FragmentIn, Overflow, Policy, Precision, Run};
pub use request_source::RequestSource;
pub use requester::{Allotment, Requester};
pub use rule::{Rule, TCP, UDP, protocol_name};
pub use schema::schema;
pub use source::{Arrivals, Capture, Generated, Payload, Side, Size, Source, SourceKind, Steering};
pub use tenant::{
    Egress, Expect, Group, HANDLER_KEYS, Handlers, KernelSource, Memories, SendFrom, Tenant, View, Weights,
};
pub use text::{in_real_folder, read_bounded};
pub use workload::{Popularity, Workload};
pub use written::{Written, dotted, inline};

use fields::Fields;
use written::Folder;

/// The version of the scenario format.
pub const VERSION: u32 = 1;
/// The most tenants in a scenario.
pub const MAX_TENANTS: usize = 16_384;
/// The most sources of traffic.
pub const MAX_SOURCES: usize = 65_536;
/// The most match rules, over all tenants.
pub const MAX_RULES: usize = 65_536;

const KEYS: [&str; 10] =
    ["seed", "device", "policy", "run", "accelerators", "groups", "tenants", "traffic", "nodes", "cluster"];

/// What a scenario is read for. One file serves both, and each passes over the other's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It has no nodes and no functions.
    Sim,
    /// If it has nodes, it has no sources and no duration.
    Serve,
}

/// Everything that a run depends on, but for the files that it names.
#[derive(Debug)]
pub struct Scenario {
    /// Of every random choice.
    pub seed: u64,
    /// The modelled NIC.
    pub device: Device,
    /// How it is shared.
    pub policy: Policy,
    /// How long to run, and what to measure.
    pub run: Run,
    /// In file order.
    pub accelerators: Vec<Accelerator>,
    /// Each accelerator, at its own place; and then the entries that have `stages`.
    pub targets: Vec<Target>,
    /// Shares that several tenants draw on.
    pub groups: Vec<Group>,
    /// Those that have a kernel, in file order.
    pub tenants: Vec<Tenant>,
    /// Those that have functions, likewise. A tenant can be in both.
    pub chains: Vec<Chain>,
    /// Each of `tenants`, at its own place; and then, if there are accelerators, those that have no kernel.
    pub requesters: Vec<Requester>,
    /// Of packets, in file order.
    pub sources: Vec<Source>,
    /// Likewise.
    pub request_sources: Vec<RequestSource>,
    /// In file order.
    pub nodes: Vec<Node>,
    /// Those that have been taken out of `nodes`, since other processes serve them.
    pub remote_nodes: Vec<Node>,
    /// With this, there may be more nodes than it lists.
    pub cluster: Option<Cluster>,
    /// What it was read from. Paths are relative to that.
    pub written: Written,
    /// The preset, profiles, distributions and payloads that it was read with.
    read_files: Vec<PathBuf>,
    /// The scenario's own keys, with defaults filled in and one spelling for each value.
    pub resolved: serde_json::Value,
}

impl Scenario {
    /// Reads `text` as if it were the file at `path`.
    pub fn parse(text: &str, path: &Path, settings: &[String], purpose: Purpose) -> Result<Self> {
        Written { path: path.into(), text: text.into(), settings: settings.into() }.read(purpose)
    }

    /// What a node of a cluster serves: the keys about the machine from its `own` file, and the rest from what the
    /// cluster has `shared`, if anything.
    pub fn in_cluster(own: &Written, shared: Option<&Written>) -> Result<Self> {
        let mut root = own.tree()?;
        root.retain(|key| cluster::OWN_KEYS.contains(&key));
        if let Some(mut shared) = shared.map(Written::tree).transpose()? {
            shared.retain(|key| !cluster::OWN_KEYS.contains(&key));
            root.overlay(&shared);
        }
        Self::read(Fields::new(&root, &Folder::of(&own.path, Default::default()))?, own, Purpose::Serve)
    }

    fn read(mut fields: Fields, written: &Written, purpose: Purpose) -> Result<Self> {
        if fields.or("version", VERSION)? != VERSION {
            return Err(Error::new("this scenario is for another version of the format")
                .at(fields.place("version"), format!("this program reads version {VERSION}"))
                .remedy("upgrade Fairlane, or correct `version`"));
        }
        fields.declare(&KEYS)?;
        let seed = fields.or("seed", 1)?;
        let device = fields.table("device", Device::read)?;
        let policy = fields.table("policy", |fields| Policy::read(fields, &device))?;
        let groups = fields.table("groups", Group::read_all)?;
        let (accelerators, targets) = fields.table("accelerators", Accelerator::read_all)?;
        let (tenants, mut chains, requesters) = fields.table("tenants", |fields| {
            Tenant::read_all(fields, (&device, &groups), (&accelerators, &targets), purpose)
        })?;
        let is_in_cluster = purpose == Purpose::Serve && fields.has("cluster");
        let has_processes = is_in_cluster || !chains.is_empty() || requesters.len() > tenants.len();
        let nodes = match purpose {
            Purpose::Sim => Vec::new(),
            Purpose::Serve => fields.table("nodes", |fields| Node::read_all(fields, &tenants, has_processes))?,
        };
        flows::check_outputs(&tenants, &nodes)?;
        let cluster = is_in_cluster.then(|| fields.table("cluster", Cluster::read)).transpose()?;
        Chain::link(&mut chains, &nodes, is_in_cluster)?;
        let mut run = fields.table("run", |fields| Run::read(fields, tenants.len()))?;
        let known = source::Known {
            tenants: &tenants,
            requesters: &requesters,
            accelerators: &accelerators,
            targets: &targets,
        };
        let (mut sources, mut request_sources, mut read_files) =
            if nodes.is_empty() { Source::read_all(&mut fields, known, &device, &run)? } else { Default::default() };
        // A replay takes as long as it takes, so the duration can only say which packets it has.
        if let Some(duration) = run.duration.take_if(|_| purpose == Purpose::Serve) {
            let stops =
                sources.iter_mut().map(|it| &mut it.stop).chain(request_sources.iter_mut().map(|it| &mut it.stop));
            stops.for_each(|stop| *stop = Some(stop.unwrap_or(duration).min(duration)));
        }
        read_files.extend(device.preset_file.clone());
        read_files.extend(accelerators.iter().filter_map(|accelerator| accelerator.profile.clone()));
        Ok(Self {
            seed,
            device,
            policy,
            run,
            accelerators,
            targets,
            groups,
            tenants,
            chains,
            requesters,
            sources,
            request_sources,
            nodes,
            remote_nodes: Vec::new(),
            cluster,
            written: written.clone(),
            read_files,
            resolved: fields.finish()?,
        })
    }

    /// The accelerator of `kind` that a tenant's kernel calls: the first that it lists, or else the first of all.
    pub fn accelerator_for(&self, tenant: usize, kind: AcceleratorKind) -> Option<usize> {
        let listed = self.requesters[tenant].allotments.iter().map(|allotment| allotment.target);
        listed.chain(0..self.accelerators.len()).find(|&at| self.accelerators.get(at).is_some_and(|it| it.kind == kind))
    }

    /// How the stages of that target are shared.
    pub fn sharing(&self, target: usize) -> Sharing {
        self.accelerators[self.targets[target].stages[0]].sharing
    }

    /// Leaves all other nodes to other processes.
    pub fn keep_nodes(&mut self, is_served: impl Fn(&Node) -> bool) {
        self.remote_nodes.extend(self.nodes.extract_if(.., |node| !is_served(node)));
    }

    /// The files that it names, but for tenants' memories.
    pub fn input_files(&self) -> impl Iterator<Item = &Path> {
        let kernels = self
            .tenants
            .iter()
            .filter_map(|tenant| if let KernelSource::File(file) = &tenant.kernel { Some(file) } else { None });
        let captures = self.sources.iter().filter_map(|source| {
            if let SourceKind::Capture(capture) = &source.kind { Some(&capture.file) } else { None }
        });
        kernels.chain(captures).map(|file| &file.path).chain(&self.read_files).map(PathBuf::as_path)
    }

    /// The files that tenants' memories are loaded from.
    pub fn loaded_files(&self) -> impl Iterator<Item = &Path> {
        self.tenants.iter().flat_map(|tenant| tenant.load.each()).flatten().map(|file| file.path.as_path())
    }

    /// Both of those.
    pub fn needed_files(&self) -> impl Iterator<Item = &Path> {
        self.input_files().chain(self.loaded_files())
    }

    /// The files that tenants' memories are saved to.
    pub fn saved_files(&self) -> impl Iterator<Item = &FilePath> {
        self.tenants.iter().flat_map(|tenant| tenant.save.each()).flatten()
    }
}

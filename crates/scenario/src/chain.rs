//! A tenant's `functions` and `routes`.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use crate::fields::{Field, Fields};
use crate::node::MAX_CPU;
use crate::tenant::{Names, egress, weights};
use crate::tree::{self, Value};
use crate::units::{Bytes, Time};
use crate::{Egress, Error, Node, Place, Placement, Result, Weights, suggest};

/// Each has a pool, with its files, on its nodes.
const MAX_CHAINS: usize = 1024;
/// Of one tenant on one node. A pool has slots for so many, and a few to replace them with.
const MAX_REPLICAS: u32 = 96;
const MAX_FUNCTIONS: usize = 256;
const MAX_FOREIGN_CALLEES: usize = 256;
const MAX_ROUTES: usize = 1024;
const MAX_NAME_BYTES: usize = 63;
const MAX_BODY: Bytes = Bytes(16 << 20);

/// One tenant's functions, and what they share.
#[derive(Clone, Debug)]
pub struct Chain {
    /// The tenant's.
    pub name: String,
    /// Of that key.
    pub place: Place,
    /// `compute` shares the CPUs and the ingress, and `egress` the fabric.
    pub weights: Weights,
    /// Its rates on each node's fabric.
    pub egress: Egress,
    /// The size of its pool on each node.
    pub pool: (u64, Place),
    /// The largest body of a request to its routes, in bytes.
    pub max_body: u64,
    /// The most requests that it has in one ingress at once.
    pub max_requests: u32,
    /// In file order.
    pub routes: Vec<Route>,
    /// In file order.
    pub functions: Vec<Function>,
}

/// The HTTP requests that a function gets.
#[derive(Clone, Debug)]
pub struct Route {
    /// In lower case.
    pub host: Option<String>,
    /// Without a slash at its end, so the root is empty.
    pub path: String,
    /// Its place among the tenant's.
    pub function: usize,
    place: Place,
}

/// A tenant's process.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its key in `functions`.
    pub name: String,
    /// What it runs.
    pub program: (Program, Place),
    /// For that program.
    pub arguments: Vec<String>,
    /// If that program is a server, which an adapter makes a function of.
    pub service: Option<Service>,
    /// Where it runs.
    pub placement: Placement,
    /// How many of it, on each node.
    pub replicas: Replicas,
    /// What it may call.
    pub calls: Vec<Callee>,
    /// The longest that a call to it takes.
    pub timeout: Duration,
    /// How long it polls before it sleeps.
    pub spin: Duration,
    /// What its sandbox lets it have.
    pub grants: Grants,
}

/// The first word of a `command`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Program {
    /// One that is built in.
    Stock(Stock),
    /// A path, or a name to look for: beside the scenario, and then on the `PATH`.
    Named(String),
}

/// The functions that are built in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stock {
    /// Answers with the request's body.
    Echo,
    /// Calls another function as fast as that answers.
    Load,
    /// One of Online Boutique's services.
    Boutique,
}

impl Stock {
    /// Each, with what follows `builtin:`.
    pub const ALL: [(&str, Self); 3] = [("echo", Self::Echo), ("load", Self::Load), ("boutique", Self::Boutique)];

    /// What follows `builtin:`.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

/// What tells a service its port.
pub const PORT_VARIABLE: &str = "PORT";

/// How a function's program takes requests, if it knows nothing of Fairlane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service {
    /// What it speaks.
    pub protocol: Protocol,
    /// Where it listens. `None` if each replica is given a free one.
    pub port: Option<u16>,
}

/// What a service speaks, without TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// HTTP/1.1, or 1.0.
    Http,
    /// HTTP/2 by prior knowledge.
    Grpc,
}

impl Protocol {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Http, Self::Grpc];

    /// Its key in a function's table.
    pub fn name(self) -> &'static str {
        ["http", "grpc"][self as usize]
    }
}

/// How a function scales.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    /// The fewest.
    pub min: u32,
    /// The most.
    pub max: u32,
    /// The unfinished requests for which there is one.
    pub load: u32,
    /// How long one stays after it was last needed.
    pub keep_warm: Duration,
}

/// A function that may be called.
#[derive(Clone, Debug)]
pub struct Callee {
    /// Its tenant, unless that is the caller's.
    pub tenant: Option<String>,
    /// Its name.
    pub function: String,
    place: Place,
}

/// What a function's sandbox lets it have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grants {
    /// The scenario's, where it starts.
    pub folder: PathBuf,
    /// All of its environment.
    pub env: Vec<(String, String)>,
    /// Files and folders.
    pub read: Vec<PathBuf>,
    /// Likewise.
    pub write: Vec<PathBuf>,
    /// Whether it has the host's.
    pub network: bool,
    /// For each replica, in bytes.
    pub memory: u64,
    /// Where it runs, if that is stated.
    pub cpus: Vec<u32>,
}

impl Chain {
    /// Those of a tenant that are for its functions alone.
    pub(crate) const KEYS: [&str; 5] = ["functions", "routes", "pool", "max_body", "max_requests"];

    pub(crate) fn read(name: &str, fields: &mut Fields) -> Result<Self> {
        let (place, shared) = (fields.node.key_place.clone(), ["weight", "egress", "accelerators"]);
        if !fields.has("kernel") {
            fields.declare(&[&Self::KEYS[..], &shared, &["kernel"]].concat()).map_err(|error| {
                let keys = [&shared[..], &Self::KEYS].concat().join(", ");
                error.remedy(format!("a tenant with functions and no `kernel` has these keys: {keys}"))
            })?;
        }
        fields.refuse_any(&["group"], "a tenant with functions has a share of its own: remove it")?;
        let mut functions = fields.table("functions", |fields| {
            fields.named("functions", MAX_FUNCTIONS, |function, fields| Function::read(name, function, fields))
        })?;
        let everybody: Vec<_> = functions.iter().map(|it| it.name.clone()).collect();
        for function in &mut functions {
            let Some(all) = function.calls.iter().position(|it| it.tenant.is_none() && it.function == "*") else {
                continue;
            };
            let all = function.calls.swap_remove(all);
            function.calls.extend(everybody.iter().map(|name| Callee { function: name.clone(), ..all.clone() }));
        }
        let names = Names::new("function", everybody.iter().map(String::as_str));
        let routes = fields.tables("routes", |fields| Route::read(fields, &names))?.unwrap_or_default();
        if let Some(route) = routes.get(MAX_ROUTES) {
            return Err(too_many(MAX_ROUTES, "routes for a tenant", &route.place));
        }
        let pool = fields.within_or("pool", Bytes(1 << 20)..=Bytes(64 << 30), Bytes(256 << 20))?;
        Ok(Self {
            name: name.into(),
            place,
            weights: weights(fields)?,
            egress: fields.table("egress", egress)?,
            pool: (pool.0, fields.place("pool").clone()),
            max_body: fields.within_or("max_body", Bytes(0)..=MAX_BODY, MAX_BODY)?.0,
            max_requests: fields.within_or("max_requests", 1..=16_384, 4096)?,
            routes,
            functions,
        })
    }

    /// Checks what tenants say of each other, and gives each function its nodes. A cluster may get more of those.
    pub(crate) fn link(chains: &mut [Self], nodes: &[Node], is_in_cluster: bool) -> Result<()> {
        if let Some(chain) = chains.get(MAX_CHAINS) {
            return Err(too_many(MAX_CHAINS, "tenants with functions", &chain.place));
        }
        let tenants = Names::new("tenant with functions", chains.iter().map(|chain| chain.name.as_str()));
        let functions: Vec<_> =
            chains.iter().map(|it| Names::new("function", it.functions.iter().map(|it| it.name.as_str()))).collect();
        let mut routes = HashMap::new();
        for (own, chain) in chains.iter().enumerate() {
            let mut foreign = HashSet::new();
            for Callee { tenant, function, place } in chain.functions.iter().flat_map(|function| &function.calls) {
                functions[tenant.as_ref().map_or(Ok(own), |it| tenants.find(it, place))?].find(function, place)?;
                if tenant.is_some() && foreign.insert((tenant, function)) && foreign.len() > MAX_FOREIGN_CALLEES {
                    return Err(too_many(MAX_FOREIGN_CALLEES, "functions of others that one tenant calls", place));
                }
            }
            for route in &chain.routes {
                if let Some(first) = routes.insert((&route.host, &route.path), &route.place) {
                    let error = Error::new("two routes take the same requests").at(first, "").at(&route.place, "");
                    return Err(error.remedy("give one of them another `path`, or a `host`"));
                }
            }
        }
        let Some(first) = nodes.first() else { return Ok(()) };
        let names = Names::new("node", nodes.iter().map(|node| node.name.as_str()));
        for chain in chains {
            let (mut on_named, mut on_all, mut fullest) = (HashMap::<_, u32>::new(), 0, 0);
            for Function { placement: Placement { nodes, place }, replicas, .. } in &mut chain.functions {
                // The nodes of a cluster have files of their own, so none is the first.
                nodes.take_if(|nodes| nodes.is_empty() && is_in_cluster);
                nodes.iter_mut().filter(|nodes| nodes.is_empty()).for_each(|nodes| nodes.push(first.name.clone()));
                on_all += if nodes.is_none() { replicas.max } else { 0 };
                for node in nodes.iter().flatten() {
                    if !is_in_cluster {
                        names.find(node, place)?;
                    }
                    let count = on_named.entry(node.clone()).or_default();
                    *count += replicas.max;
                    fullest = fullest.max(*count);
                }
                if on_all + fullest > MAX_REPLICAS {
                    return Err(too_many(MAX_REPLICAS as usize, "replicas of one tenant on one node", place));
                }
            }
        }
        Ok(())
    }
}

fn too_many(limit: usize, what: &str, place: &Place) -> Error {
    Error::new(format!("there can be {limit} {what}, and no more"))
        .at(place, "this is one too many")
        .remedy("use fewer")
}

impl Route {
    fn read(fields: &mut Fields, functions: &Names) -> Result<Self> {
        fields.declare(&["path", "host", "function"])?;
        let (path, host): (String, Option<String>) = (fields.or("path", "/".into())?, fields.get("host")?);
        let (path, host) = (path.trim(), host.map(|host| host.trim().trim_end_matches('.').to_ascii_lowercase()));
        if !path.starts_with('/') || path.contains(|c: char| !c.is_ascii_graphic() || "?#*{}".contains(c)) {
            return Err(Error::new("this is not the start of a path")
                .at(fields.place("path"), "")
                .remedy("write it as in \"/shop\", which takes all below it too; percent-encode what is not ASCII"));
        }
        let is_name = |host: &str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if host
            .as_ref()
            .is_some_and(|host| host.is_empty() || !(is_name(host) || host.starts_with('[') && host.ends_with(']')))
        {
            return Err(Error::new("this is not a host's name")
                .at(fields.place("host"), "")
                .remedy("write it as in \"shop.example\", with no scheme, port or wildcard"));
        }
        let function: String = fields.get("function")?.ok_or_else(|| fields.missing("function"))?;
        let function = functions.find(&function, fields.place("function"))?;
        Ok(Self { host, path: path.trim_end_matches('/').into(), function, place: fields.node.place.clone() })
    }
}

/// Text that can be given to a process.
struct Argument(String);

impl Field for Argument {
    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": ["string", "number", "boolean"] })
    }

    fn read(node: &tree::Node) -> Result<Self> {
        let text = match node.value {
            Value::Boolean(flag) => flag.to_string(),
            _ => String::read(node)?,
        };
        let refusal = || Error::new("this cannot hold a zero byte").at(&node.place, "").remedy("remove it");
        if text.contains('\0') { Err(refusal()) } else { Ok(Self(text)) }
    }

    fn to_json(&self) -> serde_json::Value {
        self.0.to_json()
    }
}

impl Function {
    fn read(tenant: &str, name: &str, fields: &mut Fields) -> Result<Self> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !is_plain || name.is_empty() || name.len() > MAX_NAME_BYTES {
            return Err(Error::new(format!(
                "a function's name has 1 to {MAX_NAME_BYTES} letters, digits, `-`, `.` and `_`"
            ))
            .at(&fields.node.key_place, "")
            .remedy("rename it"));
        }
        let keys = ["command", "http", "grpc", "node", "replicas", "calls", "timeout", "spin"];
        fields.declare(&[&keys[..], &Grants::KEYS].concat())?;
        let mut command = fields.or("command", Vec::new())?.into_iter().map(|Argument(word)| word);
        let (first, place) =
            (command.next().ok_or_else(|| fields.missing("command"))?, fields.place("command").clone());
        let program = match first.trim().strip_prefix("builtin:").map(str::trim) {
            None => Program::Named(first),
            Some(name) => {
                Program::Stock(Stock::ALL.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
                    let error =
                        Error::new(format!("there is no stock function `{}`", name.escape_debug())).at(&place, "");
                    error.remedy(match name.contains(' ') {
                        true => "give arguments in a list, as in [\"builtin:boutique\", \"cart\"]".into(),
                        false => suggest(name, Stock::ALL.map(|it| it.0)),
                    })
                })?)
            }
        };
        let calls = fields.or("calls", vec![String::from("*")])?;
        let callee = |text: &String| {
            let (owner, function) = text.rsplit_once('/').unwrap_or((tenant, text));
            let place = fields.place("calls").clone();
            Callee { tenant: (owner != tenant).then(|| owner.into()), function: function.into(), place }
        };
        let mut function = Self {
            name: name.into(),
            service: None,
            program: (program, place),
            arguments: command.collect(),
            calls: calls.iter().map(callee).collect(),
            placement: Placement::read(fields)?,
            replicas: Replicas::read(fields)?,
            timeout: fields.within_or("timeout", Time::WAITS, Time::seconds(10))?.into(),
            spin: fields.within_or("spin", Time(0)..=*Time::WAITS.end(), Time(0))?.into(),
            grants: Grants::read(fields)?,
        };
        function.service = Service::read(fields, &function)?;
        Ok(function)
    }
}

/// A number, or `None` for `"$PORT"`.
struct Port(Option<u16>);

impl Field for Port {
    fn read(node: &tree::Node) -> Result<Self> {
        if matches!(&node.value, Value::Text(text) if text.trim() == "$PORT") {
            return Ok(Self(None));
        }
        u16::read(node).ok().filter(|&port| port > 0).map(|port| Self(Some(port))).ok_or_else(|| {
            Error::new("this is not a port")
                .at(&node.place, "")
                .remedy("write the one that the server listens on, from 1 to 65535; or \"$PORT\" to give it a free one")
        })
    }

    fn to_json(&self) -> serde_json::Value {
        self.0.map_or("$PORT".into(), Into::into)
    }
}

impl Service {
    fn read(fields: &mut Fields, Function { program, grants, .. }: &Function) -> Result<Option<Self>> {
        let Some(protocol) = Protocol::ALL.into_iter().find(|it| fields.has(it.name())) else { return Ok(None) };
        let key = protocol.name();
        if protocol == Protocol::Http {
            fields.refuse_any(&["grpc"], "a function has one port: keep `http` or `grpc`, or make two functions")?;
        }
        let Port(port) = fields.or(key, Port(None))?;
        let (cause, remedy) = if matches!(program.0, Program::Stock(_)) {
            ("a stock function is not a server", format!("remove `{key}`"))
        } else if grants.network && port.is_some() {
            let remedy = "and have the server listen on the variable PORT, or put $PORT in its `command` or `env`";
            ("with `network`, replicas share the host's ports", format!("write `{key} = \"$PORT\"`, {remedy}"))
        } else if port.is_none() && grants.env.iter().any(|(name, _)| name == PORT_VARIABLE) {
            ("each replica is given its PORT, but `env` sets that too", "remove it from `env`".into())
        } else {
            return Ok(Some(Self { protocol, port }));
        };
        Err(Error::new(cause).at(fields.place(key), "").remedy(remedy))
    }
}

impl Replicas {
    fn read(fields: &mut Fields) -> Result<Self> {
        let usual = Self { min: 1, max: 1, load: 4, keep_warm: Duration::from_secs(30) };
        if !fields.raw("replicas").is_some_and(|node| matches!(node.value, Value::Table(_))) {
            return fields
                .within_or("replicas", 1..=MAX_REPLICAS, 1)
                .map_err(|error| {
                    error.remedy(format!("write a number from 1 to {MAX_REPLICAS}, or as in `{{ min = 0, max = 4 }}`"))
                })
                .map(|count| Self { min: count, max: count, ..usual });
        }
        fields.table("replicas", |fields| {
            let min = fields.within_or("min", 0..=MAX_REPLICAS, usual.min)?;
            Ok(Self {
                min,
                max: fields.within_or("max", min.max(1)..=MAX_REPLICAS, min.max(1))?,
                load: fields.within_or("load", 1..=16_384, usual.load)?,
                keep_warm: fields.within_or("keep_warm", Time::WAITS, Time::seconds(usual.keep_warm.as_secs()))?.into(),
            })
        })
    }
}

impl Grants {
    const KEYS: [&str; 6] = ["env", "read", "write", "network", "memory", "cpus"];

    fn read(fields: &mut Fields) -> Result<Self> {
        let folder = std::path::absolute(fields.folder.join(".")).unwrap_or_else(|_| fields.folder.join("."));
        let mut paths = |key| -> Result<Vec<_>> {
            let names = fields.get::<Vec<_>>(key)?.unwrap_or_default();
            Ok(names.into_iter().map(|Argument(name)| folder.join(name)).collect())
        };
        let (read, write) = (paths("read")?, paths("write")?);
        let cpus: Vec<u32> = fields.get("cpus")?.unwrap_or_default();
        if cpus.iter().any(|&cpu| cpu > MAX_CPU) {
            return Err(Error::new(format!("a CPU has a number from 0 to {MAX_CPU}"))
                .at(fields.place("cpus"), "")
                .remedy("choose among those that `lscpu` lists"));
        }
        if let Some(node) = fields.raw("env").filter(|node| !matches!(node.value, Value::Table(_))) {
            return Err(node.expected("a table, as in `env = { MODE = \"test\" }`"));
        }
        Ok(Self {
            env: fields.table("env", environment)?,
            network: fields.or("network", false)?,
            memory: fields.within_or("memory", Bytes(8 << 20)..=Bytes(1 << 40), Bytes(512 << 20))?.0,
            folder,
            read,
            write,
            cpus,
        })
    }
}

/// The values stay out of the report, since they are where secrets go.
fn environment(fields: &mut Fields) -> Result<Vec<(String, String)>> {
    let Value::Table(table) = &fields.node.value else { unreachable!("fields are a table") };
    let variable = |(name, node): (_, &tree::Node)| {
        let name: &String = name;
        if name.is_empty() || name.contains(['=', '\0']) || name.starts_with("FAIRLANE_") {
            return Err(Error::new("this cannot be the name of a variable")
                .at(&node.key_place, "")
                .remedy("choose one that has no `=`, and does not start with FAIRLANE_"));
        }
        Ok((name.clone(), Argument::read(node)?.0))
    };
    fields.allow_names();
    for name in table.keys() {
        fields.ignore(name);
        fields.note(name, "(hidden)".into());
    }
    table.iter().map(variable).collect()
}

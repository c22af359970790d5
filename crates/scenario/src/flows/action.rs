//! One entry of a flow's `actions`.

use std::net::IpAddr;

use serde_json::{Value as Json, json};

use crate::fields::{Field, Fields};
use crate::rule::Mac;
use crate::tree::{Node, Value};
use crate::{Error, Place, Result};

const FORWARD: &str = "{ forward = \"eth1\" }";
const REWRITE: &str = "{ rewrite = { dst = \"10.0.0.9\" } }";

pub(super) enum Action {
    Plain(Verb),
    Forward(String),
    Rewrite(Box<Rewrite>),
}

/// An action that is a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verb {
    Drop,
    Send,
    SendToHost,
    Swap,
    Compress,
    Decompress,
}

const VERBS: [(&str, Verb); 6] = [
    ("drop", Verb::Drop),
    ("send", Verb::Send),
    ("send_to_host", Verb::SendToHost),
    ("swap", Verb::Swap),
    ("compress", Verb::Compress),
    ("decompress", Verb::Decompress),
];

/// New values for a packet's fields. Each pair is the source and the destination.
pub(super) struct Rewrite {
    pub(super) macs: [Option<[u8; 6]>; 2],
    pub(super) vlan: Option<u16>,
    pub(super) addresses: [Option<IpAddr>; 2],
    pub(super) ports: [Option<u16>; 2],
}

impl Action {
    pub(super) fn read_all(fields: &mut Fields) -> Result<Vec<(Self, Place)>> {
        let written: Vec<Written> = fields.get("actions")?.ok_or_else(|| fields.missing("actions"))?;
        Ok(written.into_iter().map(|written| (written.action, written.place)).collect())
    }

    /// Whether the packet leaves by it.
    pub(super) fn is_output(&self) -> bool {
        matches!(self, Self::Plain(Verb::Send | Verb::SendToHost) | Self::Forward(_))
    }

    /// Whether the kernel may have to build the packet anew for it.
    pub(super) fn needs_buffers(&self) -> bool {
        match self {
            Self::Rewrite(rewrite) => rewrite.vlan.is_some(),
            _ => matches!(self, Self::Plain(Verb::Compress | Verb::Decompress)),
        }
    }
}

struct Written {
    action: Action,
    place: Place,
    resolved: Json,
}

impl Field for Written {
    fn schema() -> serde_json::Value {
        serde_json::json!({ "anyOf": [{ "enum": VERBS.map(|verb| verb.0) }, { "type": "object" }] })
    }

    fn read(node: &Node) -> Result<Self> {
        let refuse = |cause: &str, remedy: String| Err(Error::new(cause).at(&node.place, "").remedy(remedy));
        let (action, resolved) = match &node.value {
            Value::Text(word) if word == "forward" => {
                return refuse("`forward` needs a port", format!("write {FORWARD}"));
            }
            Value::Text(word) if word == "rewrite" => {
                return refuse("`rewrite` needs fields", format!("write {REWRITE}"));
            }
            Value::Table(table) if table.len() != 1 => {
                return refuse("an action has one key", format!("write each by itself, as in [{REWRITE}, {FORWARD}]"));
            }
            Value::Table(_) => {
                let folder = Default::default();
                let mut fields = Fields::new(node, &folder)?;
                fields.declare(&["forward", "rewrite"])?;
                let action = match fields.get("forward")? {
                    Some(port) => Action::Forward(port),
                    None => Action::Rewrite(fields.table("rewrite", Rewrite::read)?.into()),
                };
                (action, fields.finish()?)
            }
            _ => {
                let (word, verb) = node.choice(&VERBS.map(|verb| (verb.0, verb)))?;
                (Action::Plain(verb), json!(word))
            }
        };
        Ok(Self { action, place: node.place.clone(), resolved })
    }

    fn to_json(&self) -> Json {
        self.resolved.clone()
    }
}

impl Rewrite {
    fn read(fields: &mut Fields) -> Result<Self> {
        const KEYS: [&str; 7] = ["src_mac", "dst_mac", "vlan", "src", "dst", "src_port", "dst_port"];
        fields.declare(&KEYS)?;
        if !KEYS.iter().any(|key| fields.has(key)) {
            return Err(Error::new("this rewrites nothing")
                .at(&fields.node.place, "")
                .remedy(format!("set any of: {}", KEYS.join(", "))));
        }
        Ok(Self {
            macs: [fields.get("src_mac")?, fields.get("dst_mac")?].map(|mac| mac.map(|Mac(bytes)| bytes)),
            // IEEE 802.1Q reserves 4095.
            vlan: fields.within("vlan", 0..=4094)?,
            addresses: [fields.get("src")?, fields.get("dst")?].map(|it| it.map(|Address(address)| address)),
            ports: [fields.get("src_port")?, fields.get("dst_port")?],
        })
    }
}

struct Address(IpAddr);

impl Field for Address {
    fn read(node: &Node) -> Result<Self> {
        node.parse("one address, such as \"10.0.0.9\" or \"fd00::9\"").map(Self)
    }

    fn to_json(&self) -> Json {
        self.0.to_string().into()
    }
}

//! Tenants as accelerators see them, and what each is promised of those.

use crate::accelerator::MAX_ACCELERATORS;
use crate::fields::{Fields, FilePath};
use crate::tenant::{Names, weights};
use crate::tree::Value;
use crate::units::{Bytes, Rate};
use crate::{Accelerator, AcceleratorKind, Error, Expect, Place, RequestSource, Result, Target};

const MAX_QUEUE_PAIRS: u32 = 256;
/// A descriptor's offsets have 32 bits.
const MEMORY: std::ops::RangeInclusive<Bytes> = Bytes(4 << 10)..=Bytes(2 << 30);
/// It holds the largest request, through stages.
const DEFAULT_MEMORY_BYTES: u64 = 64 << 20;

/// A tenant that may send requests to accelerators: from its kernel, its functions or the host.
#[derive(Debug)]
pub struct Requester {
    /// Its key in `[tenants]`.
    pub name: String,
    /// Of that key.
    pub place: Place,
    /// For the time that minimums leave.
    pub weight: u32,
    /// Its terms at the targets that it lists.
    pub allotments: Vec<Allotment>,
    /// Of its requests, if it has no kernel.
    pub expect: Expect,
    /// Its socket on a node, if it has no kernel.
    pub socket: Option<FilePath>,
    /// Who may use that, besides the node's owner.
    pub socket_user: Option<(String, Place)>,
}

/// One tenant's terms at one target.
#[derive(Debug)]
pub struct Allotment {
    /// Which that is.
    pub target: usize,
    /// Of its table.
    pub place: Place,
    /// What the tenant gets at least, of input or of requests.
    pub min: Option<Rate>,
    /// What it gets at most.
    pub max: Option<Rate>,
    /// What it may save up of that while it is idle: bytes or requests, as `max` counts.
    pub burst: u64,
    /// The size of request for which those are meant.
    pub size: Option<u32>,
    /// The rings that it submits on, each with another for completions.
    pub queue_pairs: u32,
    /// On a node: the most that its processes may share with that for their requests' buffers, together.
    pub memory_bytes: u64,
    /// What a `regex` looks for, and where that was written.
    pub patterns: (Vec<String>, Place),
}

impl Requester {
    /// All that a tenant with neither a kernel nor functions can have.
    pub(crate) const KEYS: [&str; 5] = ["weight", "accelerators", "expect", "socket", "socket_user"];

    /// Leaves `expect` and the socket empty.
    pub(crate) fn read(name: &str, fields: &mut Fields, all: (&[Accelerator], &[Target])) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            place: fields.node.key_place.clone(),
            weight: weights(fields)?.accelerators,
            allotments: fields.table("accelerators", |fields| Allotment::read_all(fields, all))?,
            expect: Expect::default(),
            socket: None,
            socket_user: None,
        })
    }

    /// Its terms at that target, if it lists it.
    pub fn allotment(&self, target: usize) -> Option<&Allotment> {
        self.allotments.iter().find(|allotment| allotment.target == target)
    }
}

impl Allotment {
    fn read_all(fields: &mut Fields, (accelerators, targets): (&[Accelerator], &[Target])) -> Result<Vec<Self>> {
        let names = Names::new("accelerator", targets.iter().map(|target| target.name.as_str()));
        fields.named("accelerators", MAX_ACCELERATORS, |name, fields| {
            let target = names.find(name, &fields.node.key_place).map_err(|error| match targets {
                [] => error.remedy("declare it, as `[accelerators.NAME]` with a `kind`"),
                _ => error,
            })?;
            if targets[target].stages.iter().all(|&stage| accelerators[stage].kind != AcceleratorKind::Regex) {
                fields.refuse_any(&["patterns"], "remove it: only a `regex` accelerator has patterns")?;
            }
            let (min, max) = (fields.get("min")?, fields.get("max")?);
            if let (Some(Rate::Bits(min)), Some(Rate::Bits(max))) | (Some(Rate::Packets(min)), Some(Rate::Packets(max))) =
                (min, max)
                && min > max
            {
                let error = Error::new("`min` is above `max`").at(&fields.node.key_place, "");
                return Err(error.remedy("lower one, or raise the other"));
            }
            Ok(Self {
                target,
                place: fields.node.key_place.clone(),
                min,
                max,
                burst: burst(fields, max)?,
                size: fields.within("size", Bytes(1)..=Bytes(RequestSource::MAX_BYTES.into()))?.map(|size| size.0 as u32),
                queue_pairs: fields.within_or("queue_pairs", 1..=MAX_QUEUE_PAIRS, 1)?,
                memory_bytes: fields.within("memory", MEMORY)?.map_or(DEFAULT_MEMORY_BYTES, |memory| memory.0),
                patterns: (fields.get("patterns")?.unwrap_or_default(), fields.place("patterns").clone()),
            })
        })
    }

    /// Whether it has a `min` or a `max`.
    pub fn is_bounded(&self) -> bool {
        self.min.or(self.max).is_some()
    }

    /// For how long its `max` takes to save up its `burst`.
    pub fn burst_seconds(&self) -> f64 {
        match self.max {
            Some(Rate::Bits(rate)) => 8.0 * self.burst as f64 / rate,
            Some(Rate::Packets(rate)) => self.burst as f64 / rate,
            None => 0.0,
        }
    }
}

fn burst(fields: &mut Fields, max: Option<Rate>) -> Result<u64> {
    let has_unit = |value: &Value| matches!(value, Value::Text(text) if text.contains(char::is_alphabetic));
    match max {
        None => {
            fields.refuse_any(&["burst"], "give the tenant a `max`, or remove it: without one, no burst is held back")
        }
        Some(Rate::Packets(_)) if fields.raw("burst").is_some_and(|node| has_unit(&node.value)) => {
            Err(Error::new("`max` is in requests, so `burst` is too")
                .at(fields.place("burst"), "")
                .remedy("write a whole number, without a unit"))
        }
        Some(_) => Ok(()),
    }?;
    Ok(fields.within("burst", Bytes(0)..=Bytes(1 << 30))?.map_or(0, |burst| burst.0))
}

//! `[accelerators]`.

use std::path::PathBuf;

use crate::fields::{Field, Fields, choices};
use crate::tenant::Names;
use crate::units::Time;
use crate::{Curve, Error, Place, Result, text, tree};

pub(crate) const MAX_ACCELERATORS: usize = 64;
/// Of one target.
pub const MAX_STAGES: usize = 8;
const PROFILE_KEYS: [&str; 4] = ["kind", "curve", "latency", "ratio"];
/// Deflate shrinks nothing by more than 1,032 to 1.
const RATIOS: std::ops::RangeInclusive<f64> = 0.0005..=2000.0;

/// A coprocessor that serves one request at a time.
#[derive(Debug)]
pub struct Accelerator {
    /// Its key in `[accelerators]`.
    pub name: String,
    /// What it does.
    pub kind: AcceleratorKind,
    /// How fast.
    pub curve: Curve,
    /// Whether that is the default, which measures nothing.
    pub has_default_curve: bool,
    /// What a request takes beyond the time for which it holds the accelerator.
    pub latency: Time,
    /// Bytes of output for each of input, beside any tag, hash or match.
    pub ratio: f64,
    /// Among tenants.
    pub sharing: Sharing,
    /// The file that its curve was measured into.
    pub profile: Option<PathBuf>,
}

/// The sizes that follow from that of a request's input, where no real output is made.
#[derive(Clone, Copy, Debug)]
pub struct Yield {
    kind: AcceleratorKind,
    ratio: f64,
}

impl Yield {
    /// No output is taken to exceed this, so that sizes can be added and rounded up.
    const MOST: f64 = (1 << 30) as f64;

    /// Of a whole request.
    #[inline]
    pub fn output_bytes(self, input_bytes: u32) -> u32 {
        (f64::from(input_bytes) * self.ratio).min(Self::MOST).ceil() as u32 + self.kind.added_bytes()
    }

    /// Of the start of one.
    #[inline]
    pub fn output_bytes_so_far(self, input_bytes: u32) -> u32 {
        (f64::from(input_bytes) * self.ratio).min(Self::MOST) as u32
    }

    /// The size at which a request is looked up in the curve.
    #[inline]
    pub fn work_bytes(self, input_bytes: u32) -> u32 {
        if self.kind == AcceleratorKind::Inflate {
            self.output_bytes(input_bytes).max(input_bytes)
        } else {
            input_bytes
        }
    }
}

/// What a request can be sent to: one accelerator, or several that it passes through in turn.
#[derive(Debug)]
pub struct Target {
    /// Its key in `[accelerators]`.
    pub name: String,
    /// Those accelerators. None is there twice, and all have one `sharing`.
    pub stages: Vec<usize>,
}

/// What an accelerator does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum AcceleratorKind {
    Deflate,
    Inflate,
    AesCtr,
    AesGcm,
    Sha3_512,
    Regex,
    DmaRead,
    DmaWrite,
}

/// How an accelerator is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// A queue for each tenant, served by minimums and weights.
    Shaped,
    /// One queue, behind a token bucket for each core.
    Tokens,
    /// One queue.
    None,
}

choices!(AcceleratorKind {
    "deflate" => Deflate, "inflate" => Inflate, "aes-ctr" => AesCtr, "aes-gcm" => AesGcm, "sha3-512" => Sha3_512,
    "regex" => Regex, "dma-read" => DmaRead, "dma-write" => DmaWrite,
});
choices!(Sharing { "shaped" => Shaped, "tokens" => Tokens, "none" => None });

impl AcceleratorKind {
    /// As a scenario writes it.
    pub fn name(self) -> String {
        self.to_json().as_str().unwrap_or_default().into()
    }

    /// Whether it only moves bytes.
    pub fn is_dma(self) -> bool {
        matches!(self, Self::DmaRead | Self::DmaWrite)
    }

    /// Whether its `ratio` depends on the data, and so can be stated.
    pub fn has_ratio(self) -> bool {
        matches!(self, Self::Deflate | Self::Inflate)
    }

    /// The output that does not grow with the input: a tag, a hash or a match.
    fn added_bytes(self) -> u32 {
        match self {
            Self::AesGcm => 16,
            Self::Sha3_512 => 64,
            Self::Regex => 8,
            _ => 0,
        }
    }

    fn default_ratio(self) -> f64 {
        match self {
            Self::Deflate => 0.5,
            Self::Inflate => 2.0,
            Self::AesCtr | Self::AesGcm | Self::DmaWrite => 1.0,
            Self::Sha3_512 | Self::Regex | Self::DmaRead => 0.0,
        }
    }

    /// These are ours, and measure no device: a fixed cost of some 100 ns, and a rate of the order of a 25 Gbit/s link.
    /// Moving bytes is faster than any link to the host.
    fn default_curve(self) -> Curve {
        let [small, large] = match self {
            Self::Deflate => [0.25e9, 20e9],
            Self::Inflate => [0.25e9, 30e9],
            Self::AesCtr => [1.25e9, 50e9],
            Self::AesGcm => [1e9, 40e9],
            Self::Sha3_512 => [0.5e9, 15e9],
            Self::Regex => [0.5e9, 10e9],
            Self::DmaRead | Self::DmaWrite => [256e9, 4000e9],
        };
        Curve(vec![(16, small), (65_536, large)])
    }
}

enum Entry {
    Accelerator(Accelerator),
    Stages(String, Vec<String>, Place),
}

impl Accelerator {
    /// By its `ratio`.
    pub fn yields(&self) -> Yield {
        Yield { kind: self.kind, ratio: self.ratio }
    }

    /// The accelerators; and as targets each of those, followed by the entries that have `stages`.
    pub(crate) fn read_all(fields: &mut Fields) -> Result<(Vec<Self>, Vec<Target>)> {
        let entries = fields.named("accelerators", MAX_ACCELERATORS, |name, fields| {
            fields.declare(&[&PROFILE_KEYS[..], &["sharing", "profile", "stages"]].concat())?;
            let Some(stages) = fields.get("stages")? else {
                return Self::read_over_profile(name, fields).map(Entry::Accelerator);
            };
            fields.refuse_unread("remove it: each of the `stages` has its own")?;
            Ok(Entry::Stages(name.into(), stages, fields.place("stages").clone()))
        })?;
        let (mut accelerators, mut staged) = (Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Entry::Accelerator(accelerator) => accelerators.push(accelerator),
                Entry::Stages(name, stages, place) => staged.push((name, stages, place)),
            }
        }
        let alone = |(index, it): (usize, &Self)| Ok(Target { name: it.name.clone(), stages: vec![index] });
        let staged = staged
            .into_iter()
            .map(|(name, stages, place)| Ok(Target { name, stages: find_stages(&stages, &place, &accelerators)? }));
        let targets = accelerators.iter().enumerate().map(alone).chain(staged).collect::<Result<_>>()?;
        Ok((accelerators, targets))
    }

    fn read_over_profile(name: &str, fields: &mut Fields) -> Result<Self> {
        let Some(file) = fields.file("profile")? else { return Self::read(name, fields) };
        let text = text::read(&file.path).map_err(|cause| file.unreadable("the profile", cause))?;
        let mut merged = tree::parse(file.path.display().to_string(), &text)?;
        let mut profile = Fields::new(&merged, fields.folder)?;
        profile.declare(&PROFILE_KEYS)?;
        if !profile.has("curve") {
            return Err(profile.missing("curve").remedy("write a profile with `fairlane calibrate`"));
        }
        let (measured, stated) = (profile.get::<AcceleratorKind>("kind")?, fields.get("kind")?);
        if let Some((measured, stated)) = measured.zip(stated).filter(|(measured, stated)| measured != stated) {
            return Err(Error::new(format!("this is a profile of `{}`, not of `{}`", measured.name(), stated.name()))
                .at(&file.place, "")
                .remedy("name another profile, or correct `kind`"));
        }
        merged.overlay(fields.node);
        Ok(Self { profile: Some(file.path), ..fields.instead(&merged, |fields| Self::read(name, fields))? })
    }

    fn read(name: &str, fields: &mut Fields) -> Result<Self> {
        fields.ignore("profile");
        let kind: AcceleratorKind = fields.get("kind")?.ok_or_else(|| fields.missing("kind"))?;
        let ratio = if kind.has_ratio() {
            fields.within_or("ratio", RATIOS, kind.default_ratio())?
        } else {
            fields
                .refuse_any(&["ratio"], "remove it: only `deflate` and `inflate` have one that depends on the data")?;
            kind.default_ratio()
        };
        let curve = fields.or("curve", kind.default_curve())?;
        Ok(Self {
            name: name.into(),
            kind,
            has_default_curve: curve.0 == kind.default_curve().0,
            curve,
            latency: fields.within_or("latency", Time(0)..=Time(1_000_000_000), Time(200_000))?,
            ratio,
            sharing: fields.or("sharing", Sharing::Shaped)?,
            profile: None,
        })
    }
}

fn find_stages(stages: &[String], place: &Place, accelerators: &[Accelerator]) -> Result<Vec<usize>> {
    let refuse = |cause: &str, remedy: &str| Err(Error::new(cause).at(place, "").remedy(remedy));
    if !(1..=MAX_STAGES).contains(&stages.len()) {
        return refuse(&format!("`stages` lists 1 to {MAX_STAGES} accelerators"), "write it as in [\"zip\", \"aes\"]");
    }
    let names = Names::new("accelerator with a `kind` called", accelerators.iter().map(|it| it.name.as_str()));
    let found: Vec<_> = stages.iter().map(|name| names.find(name, place)).collect::<Result<_>>()?;
    if (1..found.len()).any(|at| found[..at].contains(&found[at])) {
        refuse("an accelerator is among the `stages` twice", "declare a second one of that kind")
    } else if found.iter().any(|&stage| accelerators[stage].sharing != accelerators[found[0]].sharing) {
        refuse("these stages are shared in different ways", "give them all the same `sharing`")
    } else if found.iter().any(|&stage| accelerators[stage].kind.is_dma()) {
        refuse("`dma-read` and `dma-write` cannot be stages", "remove it: every request's bytes are moved anyway")
    } else {
        Ok(found)
    }
}

//! A scenario as it was written: a file's text, and the settings that go over it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use crate::fields::Fields;
use crate::{Error, Purpose, Result, Scenario, text, tree};

/// A scenario that has not been checked.
#[derive(Clone, Debug)]
pub struct Written {
    /// Of its file.
    pub path: PathBuf,
    /// That file's.
    pub text: String,
    /// Each `KEY=VALUE` that goes over it.
    pub settings: Vec<String>,
}

/// Where the files that a scenario names are.
#[derive(Default)]
pub(crate) struct Folder {
    path: PathBuf,
    moved: HashMap<PathBuf, PathBuf>,
}

impl Folder {
    pub(crate) fn of(scenario: &Path, moved: HashMap<PathBuf, PathBuf>) -> Self {
        Self { path: scenario.parent().unwrap_or(Path::new("")).into(), moved }
    }

    pub(crate) fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.path.join(name);
        self.moved.get(&path).cloned().unwrap_or(path)
    }
}

impl Written {
    /// The file at `path`.
    pub fn load(path: &Path, settings: &[String]) -> Result<Self> {
        let text = text::read(path).map_err(|cause| {
            Error::new(format!("cannot read the scenario {}: {cause}", path.display()))
                .remedy("name a TOML file; `fairlane init DIR` writes one to start from")
        })?;
        Ok(Self { path: path.into(), text, settings: settings.into() })
    }

    /// With more settings, which go over its own.
    #[must_use]
    pub fn with(&self, settings: impl IntoIterator<Item = String>) -> Self {
        let mut changed = self.clone();
        changed.settings.extend(settings);
        changed
    }

    /// Its file's name, without the folder.
    pub fn title(&self) -> String {
        self.path.file_name().unwrap_or_default().display().to_string()
    }

    /// Checks it.
    pub fn read(&self, purpose: Purpose) -> Result<Scenario> {
        self.read_moved(purpose, HashMap::new())
    }

    /// Likewise, where the files that it names have `moved`, each from one path to another.
    pub fn read_moved(&self, purpose: Purpose, moved: HashMap<PathBuf, PathBuf>) -> Result<Scenario> {
        Scenario::read(Fields::new(&self.tree()?, &Folder::of(&self.path, moved))?, self, purpose)
    }

    /// Its keys, with the settings applied and no default filled in.
    pub fn keys(&self) -> Result<Json> {
        Ok(self.tree()?.to_json())
    }

    pub(crate) fn tree(&self) -> Result<tree::Node> {
        let mut root = tree::parse(self.path.display().to_string(), &self.text)?;
        self.settings.iter().try_for_each(|setting| root.apply(setting))?;
        Ok(root)
    }
}

/// The parts of a key as `--set` takes them, each in quotes if it needs them.
pub fn dotted<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let part = |part: &str| {
        if !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return part.into();
        }
        // A setting is cut at its first `=`, and its key has no bracket.
        let escaped = |c: char| {
            if c.is_control() || "=[\"\\".contains(c) { format!("\\u{:04X}", u32::from(c)) } else { c.into() }
        };
        format!("\"{}\"", String::from_iter(part.chars().map(escaped)))
    };
    Vec::from_iter(parts.into_iter().map(part)).join(".")
}

/// A value as TOML, on one line.
pub fn inline(value: &Json) -> Result<String> {
    toml::Value::try_from(value).map(|value| value.to_string()).map_err(|cause| {
        Error::new(format!("a scenario cannot hold {value}: {cause}")).remedy("use numbers, text, lists and tables")
    })
}

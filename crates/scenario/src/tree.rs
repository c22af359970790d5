//! TOML as a tree whose every node knows its place, so that a preset, a scenario and settings can be laid over one
//! another and an error still points at the right one.

use indexmap::IndexMap;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{Error, Place, Result};

const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) value: Value,
    pub(crate) place: Place,
    /// Of its key, if it has one.
    pub(crate) key_place: Place,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Text(String),
    Integer(i128),
    Float(f64),
    Boolean(bool),
    List(Vec<Node>),
    Table(IndexMap<String, Node>),
}

pub(crate) fn parse(name: String, text: &str) -> Result<Node> {
    let start = Place::start_of(name, text);
    let table = DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        let remedy = match unseen_character(text, span.start) {
            Some(unseen) => {
                format!("this line holds U+{:04X}, which cannot be seen: type it afresh", u32::from(unseen))
            }
            None => SYNTAX.into(),
        };
        Error::new("this is not valid TOML").at(&start.with(span), error.message()).remedy(remedy)
    })?;
    convert(&Spanned::new(0..0, DeValue::Table(table.into_inner())), &start, 0)
}

const SYNTAX: &str = "write each `key = value` once; text and values with a unit go in straight quotes, as in \"10us\"";

/// A no-break or zero-width space, as pasted from a web page, on the line of byte `at`.
fn unseen_character(text: &str, at: usize) -> Option<char> {
    let line = text.get(text.get(..at)?.rfind('\n').map_or(0, |end| end + 1)..)?.lines().next()?;
    line.chars()
        .find(|&c| !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'))
}

fn convert(spanned: &Spanned<DeValue>, key_place: &Place, depth: usize) -> Result<Node> {
    let place = key_place.with(spanned.span());
    let refuse = |cause: &str, remedy: &str| Error::new(cause).at(&place, "").remedy(remedy);
    let too_large = || refuse("this number is too large", "write a smaller one");
    let value = match spanned.get_ref() {
        _ if depth > MAX_DEPTH => return Err(refuse("this is nested deeper than any scenario key", "remove it")),
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(n) => Value::Integer(i128::from_str_radix(n.as_str(), n.radix()).map_err(|_| too_large())?),
        DeValue::Float(x) => Value::Float(x.as_str().parse().map_err(|_| too_large())?),
        DeValue::Boolean(flag) => Value::Boolean(*flag),
        DeValue::Datetime(_) => {
            return Err(refuse("no key takes a date", "write a time with its unit, as in \"10us\""));
        }
        DeValue::Array(items) => {
            Value::List(items.iter().map(|item| convert(item, &place, depth + 1)).collect::<Result<_>>()?)
        }
        DeValue::Table(table) => Value::Table(
            (table.iter())
                .map(|(key, item)| Ok((key.get_ref().to_string(), convert(item, &place.with(key.span()), depth + 1)?)))
                .collect::<Result<_>>()?,
        ),
    };
    Ok(Node { value, place, key_place: key_place.clone() })
}

impl Node {
    pub(crate) fn empty_table(place: &Place) -> Self {
        Self { value: Value::Table(IndexMap::new()), place: place.clone(), key_place: place.clone() }
    }

    pub(crate) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Text(text) => text.as_str().into(),
            Value::Integer(number) => i64::try_from(*number).map_or_else(|_| number.to_string().into(), Into::into),
            Value::Float(number) => (*number).into(),
            Value::Boolean(flag) => (*flag).into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Table(table) => table.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    /// Lays `over` on top: tables merge, and anything else is replaced.
    pub(crate) fn overlay(&mut self, over: &Self) {
        let (Value::Table(table), Value::Table(changes)) = (&mut self.value, &over.value) else {
            return self.clone_from(over);
        };
        for (key, change) in changes {
            table.entry(key.clone()).and_modify(|node| node.overlay(change)).or_insert_with(|| change.clone());
        }
    }

    /// Leaves a table with the keys that are wanted.
    pub(crate) fn retain(&mut self, is_wanted: impl Fn(&str) -> bool) {
        if let Value::Table(table) = &mut self.value {
            table.retain(|key, _| is_wanted(key));
        }
    }

    /// Applies a `KEY=VALUE` setting.
    pub(crate) fn apply(&mut self, setting: &str) -> Result<()> {
        let malformed = || {
            Error::new(format!("`--set {}` is not a dotted key, `=` and a value", setting.escape_debug()))
                .remedy("write it as in `--set policy.compute=rr` or `--set traffic.0.size=512`")
        };
        let (key, value) =
            setting.split_once('=').filter(|(key, _)| !key.contains(['\n', '['])).ok_or_else(malformed)?;
        let as_toml = |value: &str| parse("--set".into(), &format!("{key}={value}"));
        // Each part of the key is a table with one entry, down to the value.
        let mut change = &as_toml("0").map_err(|_| malformed())?;
        let mut depth = 0;
        while let Some((_, inner)) = change.first_entry() {
            (change, depth) = (inner, depth + 1);
        }
        if depth == 0 {
            return Err(malformed());
        }
        let bare = !value.trim_start().starts_with(['{', '[', '"', '\'']);
        let parsed = match as_toml(value) {
            Err(_) if bare => as_toml(&toml::Value::from(value.trim()).to_string())?,
            parsed => parsed?,
        };
        let (mut node, mut change) = (self, &parsed);
        for _ in 0..depth {
            let (key, inner) = change.first_entry().ok_or_else(malformed)?;
            (node, change) = (node.child(key, inner)?, inner);
        }
        node.clone_from(change);
        Ok(())
    }

    fn first_entry(&self) -> Option<(&String, &Self)> {
        if let Value::Table(table) = &self.value { table.first() } else { None }
    }

    /// The entry or item that `key` names, made if it is missing.
    fn child(&mut self, key: &str, setting: &Self) -> Result<&mut Self> {
        let refuse = |cause: String, remedy: &str| Error::new(cause).at(&setting.key_place, "").remedy(remedy);
        match &mut self.value {
            Value::Table(table) => Ok(table.entry(key.into()).or_insert_with(|| Self::empty_table(&setting.key_place))),
            Value::List(items) => {
                let count = items.len();
                let item = key.parse().ok().and_then(|index: usize| items.get_mut(index));
                item.ok_or_else(|| {
                    refuse(format!("this list has no item `{key}`"), &format!("count from 0; it has {count}"))
                })
            }
            _ => Err(refuse(format!("`{key}` is set within a value that is not a table"), "set that value as a whole")),
        }
    }
}

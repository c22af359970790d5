//! Reads typed values out of a table. It notes each, so that it can refuse the keys that nobody asked for and give
//! the table back resolved.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::{fmt::Display, str::FromStr};

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use crate::error::suggest;
use crate::schema::Shape;
use crate::tree::{Node, Value};
use crate::units::{Bytes, Hertz, Rate, Time};
use crate::written::Folder;
use crate::{Error, Place, Result};

/// What a key can hold.
pub(crate) trait Field: Sized {
    fn read(node: &Node) -> Result<Self>;
    fn to_json(&self) -> Json;

    /// Its JSON Schema.
    fn schema() -> Json {
        json!({ "type": ["string", "number"] })
    }
}

impl Node {
    /// This is not what `wanted` describes.
    pub(crate) fn expected(&self, wanted: &str) -> Error {
        let found = match &self.value {
            Value::Text(_) => "text",
            Value::Integer(_) | Value::Float(_) => "a number",
            Value::Boolean(_) => "true or false",
            Value::List(_) => "a list",
            Value::Table(_) => "a table",
        };
        Error::new(format!("expected {wanted}"))
            .at(&self.place, format!("this is {found}"))
            .remedy(format!("write {wanted}"))
    }

    /// Parses a text or a number. `wanted` describes it, with an example.
    pub(crate) fn parse<T: FromStr<Err: Display>>(&self, wanted: &str) -> Result<T> {
        let text = match &self.value {
            Value::Text(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Float(number) => number.to_string(),
            _ => return Err(self.expected(wanted)),
        };
        text.trim().parse().map_err(|cause: T::Err| {
            let shown: String = text.chars().take(60).collect();
            Error::new(format!("cannot use `{}`: {cause}", shown.escape_debug()))
                .at(&self.place, "")
                .remedy(format!("write {wanted}"))
        })
    }

    /// One of `choices`, by name.
    pub(crate) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        let Value::Text(word) = &self.value else {
            return Err(self.expected(&format!("one of: {}", names.join(", "))));
        };
        let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(word.trim()));
        found.map(|choice| choice.1).ok_or_else(|| {
            Error::new(format!("`{}` is not one of: {}", word.escape_debug(), names.join(", ")))
                .at(&self.place, "")
                .remedy(suggest(word, names))
        })
    }
}

/// Makes an enum's variants the words that a key takes.
macro_rules! choices {
    ($type:ty { $($word:literal => $variant:ident),* $(,)? }) => {
        impl $crate::fields::Field for $type {
            fn read(node: &$crate::tree::Node) -> $crate::Result<Self> {
                node.choice(&[$(($word, Self::$variant)),*])
            }

            fn to_json(&self) -> serde_json::Value {
                match self { $(Self::$variant => $word.into()),* }
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({ "enum": [$($word),*] })
            }
        }
    };
}
pub(crate) use choices;

macro_rules! quantities {
    ($($type:ty: $wanted:literal),*) => {$(
        impl Field for $type {
            fn read(node: &Node) -> Result<Self> {
                node.parse($wanted)
            }

            fn to_json(&self) -> Json {
                self.to_string().into()
            }

            fn schema() -> Json {
                json!({ "type": "string", "description": $wanted })
            }
        }
    )*};
}
quantities!(
    Time: "a time with its unit, such as \"10us\" or \"1.5 ms\"",
    Rate: "a rate with its unit, such as \"400Gbit/s\", \"12GB/s\", \"2Mpps\" or \"50k IOPS\"",
    Hertz: "a frequency, such as \"1GHz\""
);

const SIZE: &str = "a size, such as 512, \"4KiB\" or \"1.5 MB\"";

impl Field for Bytes {
    fn read(node: &Node) -> Result<Self> {
        node.parse(SIZE)
    }

    fn to_json(&self) -> Json {
        self.0.into()
    }

    fn schema() -> Json {
        json!({ "type": ["integer", "string"], "description": SIZE })
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn read(node: &Node) -> Result<Self> {
                let number: i128 = node.parse("a whole number")?;
                number.try_into().map_err(|_| out_of_range(&node.place, number, &(Self::MIN..=Self::MAX)))
            }

            fn to_json(&self) -> Json {
                (*self).into()
            }

            fn schema() -> Json {
                json!({ "type": "integer", "minimum": Self::MIN })
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, i64);

pub(crate) fn out_of_range<T: Display>(place: &Place, value: impl Display, range: &RangeInclusive<T>) -> Error {
    Error::new(format!("{value} is out of range")).at(place, "").remedy(format!(
        "choose a value from {} to {}",
        range.start(),
        range.end()
    ))
}

impl Field for f64 {
    fn read(node: &Node) -> Result<Self> {
        node.parse("a number, such as 0.001")
    }

    fn to_json(&self) -> Json {
        (*self).into()
    }

    fn schema() -> Json {
        json!({ "type": "number" })
    }
}

impl Field for bool {
    fn read(node: &Node) -> Result<Self> {
        if let Value::Boolean(flag) = node.value { Ok(flag) } else { node.choice(&[("true", true), ("false", false)]) }
    }

    fn to_json(&self) -> Json {
        (*self).into()
    }

    fn schema() -> Json {
        json!({ "type": "boolean" })
    }
}

impl Field for String {
    fn read(node: &Node) -> Result<Self> {
        match &node.value {
            Value::Text(text) => Ok(text.clone()),
            Value::Integer(number) => Ok(number.to_string()),
            _ => Err(node.expected("text in quotes")),
        }
    }

    fn to_json(&self) -> Json {
        self.as_str().into()
    }
}

/// A list, or one item alone.
fn items(node: &Node) -> &[Node] {
    if let Value::List(items) = &node.value { items } else { std::slice::from_ref(node) }
}

impl<T: Field> Field for Vec<T> {
    fn read(node: &Node) -> Result<Self> {
        items(node).iter().map(T::read).collect()
    }

    fn to_json(&self) -> Json {
        self.iter().map(T::to_json).collect()
    }

    fn schema() -> Json {
        json!({ "anyOf": [{ "type": "array", "items": T::schema() }, T::schema()] })
    }
}

/// A file that the scenario names.
#[derive(Clone, Debug)]
pub struct FilePath {
    /// As the process can open it.
    pub path: PathBuf,
    /// Where it was named.
    pub place: Place,
}

impl FilePath {
    /// The file, which is `what`, cannot be read.
    pub fn unreadable(&self, what: &str, cause: impl Display) -> Error {
        Error::new(format!("cannot read {what} {}: {cause}", self.path.display()))
            .at(&self.place, "")
            .remedy("check the file and its path, which is relative to the scenario")
    }
}

pub(crate) struct Fields<'a> {
    table: &'a IndexMap<String, Node>,
    pub(crate) node: &'a Node,
    pub(crate) folder: &'a Folder,
    known: Vec<&'a str>,
    resolved: Map<String, Json>,
    /// Of this table, while a schema is being made.
    shape: Option<Shape>,
}

impl<'a> Fields<'a> {
    pub(crate) fn new(node: &'a Node, folder: &'a Folder) -> Result<Self> {
        let Value::Table(table) = &node.value else {
            let error = node.expected("a table of keys");
            return Err(error.remedy(
                "write a heading in single brackets, as in [tenants.NAME] or [nodes.NAME], or { key = value }",
            ));
        };
        Ok(Self { table, node, folder, known: Vec::new(), resolved: Map::new(), shape: None })
    }

    /// Notes in `shape` what is asked of it.
    pub(crate) fn describing(self, shape: Shape) -> Self {
        Self { shape: Some(shape), ..self }
    }

    fn shape_of(&self, key: &str) -> Option<Shape> {
        self.shape.as_ref().map(|shape| shape.of(key))
    }

    /// For the schema: the key takes this too, which the caller reads by itself.
    pub(crate) fn allow(&self, key: &str, schema: impl FnOnce() -> Json) {
        if let Some(shape) = self.shape_of(key) {
            shape.allow(schema());
        }
    }

    /// Likewise: its keys are names, of the user's choice.
    pub(crate) fn allow_names(&self) {
        self.shape.iter().for_each(Shape::allow_names);
    }

    /// Of the key's value, or of the table if it is absent.
    pub(crate) fn place(&self, key: &str) -> &'a Place {
        self.table.get(key).map_or(&self.node.place, |node| &node.place)
    }

    /// The key's node, for a caller that then calls [`note`](Self::note) itself.
    pub(crate) fn raw(&mut self, key: &'a str) -> Option<&'a Node> {
        self.known.push(key);
        self.table.get(key)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    pub(crate) fn has_only(&self, keys: &[&str]) -> bool {
        self.table.keys().all(|key| keys.contains(&key.as_str()))
    }

    pub(crate) fn ignore(&mut self, key: &'a str) {
        self.known.push(key);
    }

    pub(crate) fn note(&mut self, key: &str, value: Json) {
        self.resolved.insert(key.into(), value);
    }

    pub(crate) fn get<T: Field>(&mut self, key: &'a str) -> Result<Option<T>> {
        self.allow(key, T::schema);
        let value = self.raw(key).map(T::read).transpose()?;
        value.iter().for_each(|value| self.note(key, value.to_json()));
        Ok(value)
    }

    pub(crate) fn or<T: Field>(&mut self, key: &'a str, default: T) -> Result<T> {
        self.allow(key, T::schema);
        let value = self.raw(key).map_or(Ok(default), T::read)?;
        self.note(key, value.to_json());
        Ok(value)
    }

    pub(crate) fn within<T: Field + PartialOrd + Display>(
        &mut self,
        key: &'a str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        match self.get(key) {
            Ok(Some(value)) if !range.contains(&value) => Err(out_of_range(self.place(key), value, &range)),
            // A negative count is best told the key's range, not its type's.
            Err(_)
                if let Value::Integer(number) = self.table[key].value
                    && number < 0 =>
            {
                Err(out_of_range(self.place(key), number, &range))
            }
            other => other,
        }
    }

    pub(crate) fn within_or<T>(&mut self, key: &'a str, range: RangeInclusive<T>, default: T) -> Result<T>
    where
        T: Field + PartialOrd + Display,
    {
        let value = self.within(key, range)?.unwrap_or(default);
        self.note(key, value.to_json());
        Ok(value)
    }

    pub(crate) fn require<T: Field + PartialOrd + Display>(
        &mut self,
        key: &'a str,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        self.within(key, range)?.ok_or_else(|| self.missing(key))
    }

    pub(crate) fn missing(&self, key: &str) -> Error {
        Error::new(format!("`{key}` is missing"))
            .at(&self.node.place, "in this table")
            .remedy(format!("add `{key} = …`"))
    }

    pub(crate) fn file(&mut self, key: &'a str) -> Result<Option<FilePath>> {
        Ok(self.get(key)?.map(|name: String| FilePath { path: self.folder.join(name), place: self.place(key).clone() }))
    }

    fn nested<T>(
        &self,
        node: &Node,
        shape: Option<Shape>,
        read: impl FnOnce(&mut Fields) -> Result<T>,
    ) -> Result<(T, Json)> {
        let mut fields = Fields { shape, ..Fields::new(node, self.folder)? };
        let value = read(&mut fields)?;
        Ok((value, fields.finish()?))
    }

    /// Reads a table within this one. An absent one is empty.
    pub(crate) fn table<T>(&mut self, key: &'a str, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
        let empty = Node::empty_table(&self.node.place);
        let node = self.raw(key).unwrap_or(&empty);
        let (value, resolved) = self.nested(node, self.shape_of(key), read)?;
        if resolved.as_object().is_some_and(|table| !table.is_empty()) {
            self.note(key, resolved);
        }
        Ok(value)
    }

    /// Reads `node` in place of this table.
    pub(crate) fn instead<T>(&mut self, node: &Node, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
        let (value, Json::Object(resolved)) = self.nested(node, self.shape.clone(), read)? else {
            unreachable!("a table resolves to one")
        };
        self.known.extend(self.table.keys().map(String::as_str));
        self.resolved.extend(resolved);
        Ok(value)
    }

    /// Reads a list of tables, or one alone.
    pub(crate) fn tables<T>(
        &mut self,
        key: &'a str,
        mut read: impl FnMut(&mut Fields) -> Result<T>,
    ) -> Result<Option<Vec<T>>> {
        self.shape_of(key).iter().for_each(Shape::allow_list);
        let Some(node) = self.raw(key) else { return Ok(None) };
        let (values, resolved): (Vec<_>, Vec<_>) =
            items(node).iter().map(|item| self.nested(item, self.shape_of(key), &mut read)).collect::<Result<_>>()?;
        self.note(key, resolved.into());
        Ok(Some(values))
    }

    /// Reads every entry of a table whose keys are names.
    pub(crate) fn named<T>(
        &mut self,
        what: &str,
        limit: usize,
        mut read: impl FnMut(&str, &mut Fields) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.allow_names();
        if let Some((_, node)) = self.table.get_index(limit) {
            return Err(Error::new(format!("there are {} {what}, and the limit is {limit}", self.table.len()))
                .at(&node.key_place, "the first one too many")
                .remedy("split the scenario"));
        }
        self.table.keys().map(|name| self.table(name, |fields| read(name, fields))).collect()
    }

    /// Refuses any key but those asked for so far and `more`. Doing so first lets a misspelt key be reported as
    /// that, and not as the absence of the right one.
    pub(crate) fn declare(&mut self, more: &[&'a str]) -> Result<()> {
        self.known.extend(more);
        self.known.sort_unstable();
        self.known.dedup();
        self.known.iter().for_each(|key| drop(self.shape_of(key)));
        let Some((key, node)) = self.table.iter().find(|(key, _)| self.known.binary_search(&key.as_str()).is_err())
        else {
            return Ok(());
        };
        Err(Error::new(format!("unknown key `{}`", key.escape_debug()))
            .at(&node.key_place, "")
            .remedy(suggest(key, self.known.iter().copied())))
    }

    /// Refuses a key that is known, but does not go with those that were read.
    pub(crate) fn refuse_unread(&self, remedy: &str) -> Result<()> {
        self.refuse(|key| !self.resolved.contains_key(key), remedy)
    }

    /// Likewise, any of `keys`.
    pub(crate) fn refuse_any(&self, keys: &[&str], remedy: &str) -> Result<()> {
        self.refuse(|key| keys.contains(&key), remedy)
    }

    fn refuse(&self, is_refused: impl Fn(&str) -> bool, remedy: &str) -> Result<()> {
        let Some((key, node)) = self.table.iter().find(|(key, _)| is_refused(key)) else { return Ok(()) };
        Err(Error::new(format!("`{key}` does not go with the other keys here")).at(&node.key_place, "").remedy(remedy))
    }

    pub(crate) fn finish(mut self) -> Result<Json> {
        self.declare(&[])?;
        Ok(self.resolved.into())
    }
}

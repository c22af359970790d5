//! A JSON Schema for scenarios. The readers say what each key takes as they ask for it, so it cannot drift from them.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Map, Value as Json, json};

use crate::fields::Fields;
use crate::written::Folder;
use crate::{Purpose, Scenario, Written};

/// Between them, these lead the readers down every branch that needs no file.
const SAMPLES: [&str; 2] = [include_str!("every-key.toml"), include_str!("other-keys.toml")];

/// All the forms in which one key has been read.
#[derive(Default)]
struct Forms {
    values: Vec<Json>,
    keys: Option<IndexMap<String, Shape>>,
    /// Of each entry, if the table's keys are names.
    entry: Option<Shape>,
    /// Whether there may be a list of such tables.
    is_listed: bool,
}

/// What one place in a scenario can hold.
#[derive(Clone, Default)]
pub(crate) struct Shape(Rc<RefCell<Forms>>);

impl Shape {
    /// Of a key in this table.
    pub(crate) fn of(&self, key: &str) -> Self {
        let mut forms = self.0.borrow_mut();
        forms.entry.clone().unwrap_or_else(|| forms.keys.get_or_insert_default().entry(key.into()).or_default().clone())
    }

    pub(crate) fn allow(&self, schema: Json) {
        let values = &mut self.0.borrow_mut().values;
        values.extend((!values.contains(&schema)).then_some(schema));
    }

    pub(crate) fn allow_names(&self) {
        self.0.borrow_mut().entry.get_or_insert_default();
    }

    pub(crate) fn allow_list(&self) {
        self.0.borrow_mut().is_listed = true;
    }

    fn schema(&self) -> Json {
        let Forms { values, keys, entry, is_listed } = &*self.0.borrow();
        let named = entry.as_ref().map(|entry| json!({ "type": "object", "additionalProperties": entry.schema() }));
        let table = named.or(keys.as_ref().map(|keys| {
            let properties = Map::from_iter(keys.iter().map(|(key, shape)| (key.clone(), shape.schema())));
            json!({ "type": "object", "properties": properties, "additionalProperties": false })
        }));
        let list = table.as_ref().filter(|_| *is_listed).map(|table| json!({ "type": "array", "items": table }));
        match &Vec::from_iter(values.iter().cloned().chain(list).chain(table))[..] {
            [] => json!({}),
            [only] => only.clone(),
            several => json!({ "anyOf": several }),
        }
    }
}

/// It knows keys, types and choices. Ranges, and which keys go together, are for [`Scenario::parse`] to check.
pub fn schema() -> Json {
    let (shape, folder) = (Shape::default(), Folder::default());
    for (text, purpose) in SAMPLES.into_iter().flat_map(|text| [(text, Purpose::Sim), (text, Purpose::Serve)]) {
        let written = Written { path: "sample.toml".into(), text: text.into(), settings: Vec::new() };
        let root = written.tree().expect("the sample is TOML");
        let fields = Fields::new(&root, &folder).expect("it is a table").describing(shape.clone());
        Scenario::read(fields, &written, purpose).unwrap_or_else(|error| panic!("the sample is refused: {error}"));
    }
    let mut schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "A Fairlane scenario" });
    for (key, value) in shape.schema().as_object().into_iter().flatten() {
        schema[key] = value.clone();
    }
    schema
}

//! One policy in the making, and the notes on what it cannot say.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::model::policy::{GROUP, PolicySpec, VERSION};
use crate::model::{EVERY_CONTAINER, text};

const LONGEST_NAME: usize = 253;

pub struct Draft {
    kind: &'static str,
    namespace: String,
    name: String,
    /// What the policy's name begins with.
    prefix: &'static str,
    /// Without one there is no policy.
    pub selector: Option<Value>,
    /// By container name, or `*`.
    blocks: BTreeMap<String, Map<String, Value>>,
    pub notes: Vec<String>,
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Draft {
    pub fn new(kind: &'static str, prefix: &'static str, object: &Value) -> Self {
        let [namespace, name] =
            ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default().into());
        Self { kind, namespace, name, prefix, selector: None, blocks: BTreeMap::new(), notes: Vec::new() }
    }

    pub fn origin(&self) -> String {
        format!("From the {} {}/{}.", self.kind, self.namespace, self.name)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Names each field that is set and not `known`, so that none of a later version is dropped in silence.
    pub fn note_others(&mut self, path: &str, fields: &Value, known: &[&str]) {
        for key in fields.as_object().into_iter().flat_map(Map::keys).filter(|key| !known.contains(&key.as_str())) {
            self.note(format!("{path}.{key} has no counterpart"));
        }
    }

    /// The first block of its kind for a container counts.
    pub fn add(&mut self, container: &str, kind: &str, block: Value) {
        self.blocks.entry(container.into()).or_default().entry(kind).or_insert(block);
    }

    /// `None`, with a note, unless the API server would take it.
    pub fn policy(&mut self) -> Option<Value> {
        let mut blocks = self.blocks.clone();
        let mut spec = Value::Object(blocks.remove(EVERY_CONTAINER).unwrap_or_default());
        spec["selector"] = self.selector.clone()?;
        if !blocks.is_empty() {
            let named = |(name, mut own): (String, Map<_, _>)| {
                own.insert("name".into(), name.into());
                Value::Object(own)
            };
            spec["containers"] = blocks.into_iter().map(named).collect();
        }
        let mistake =
            PolicySpec::deserialize(&spec).map_or_else(|error| Some(error.to_string()), |read| read.mistake());
        if let Some(mistake) = mistake {
            self.note(format!("There is no policy for it: {}", text::plain(&mistake, 300)));
            return None;
        }
        let name: String = format!("{}-{}", self.prefix, self.name).chars().take(LONGEST_NAME).collect();
        Some(json!({
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": "ResizePolicy",
            "metadata": {"name": name.trim_end_matches(['-', '.']), "namespace": self.namespace},
            "spec": spec,
        }))
    }
}

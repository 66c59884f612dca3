//! The objects of the mock, and the events of their watches.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

#[derive(Default)]
pub struct Store {
    /// By `plural/namespace/name`.
    objects: BTreeMap<String, Arc<str>>,
    /// By plural: each line with its version.
    events: BTreeMap<String, Vec<(u64, String)>>,
    pub version: u64,
    /// A watch that began before this version has to list again.
    pub oldest: u64,
}

pub fn key(plural: &str, namespace: &str, name: &str) -> String {
    format!("{plural}/{namespace}/{name}")
}

impl Store {
    pub fn get(&self, key: &str) -> Option<Value> {
        self.objects.get(key).map(|text| serde_json::from_str(text).unwrap())
    }

    /// Creates or replaces it, and returns it as it is stored.
    pub fn put(&mut self, plural: &str, mut object: Value) -> Value {
        self.version += 1;
        let metadata = &mut object["metadata"];
        let [namespace, name] = ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or_default());
        let key = key(plural, namespace, name);
        let mut defaults = json!({
            "uid": format!("{:036}", self.version), "generation": 1,
            "creationTimestamp": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        });
        json_patch::merge(&mut defaults, metadata);
        *metadata = defaults;
        metadata["resourceVersion"] = self.version.to_string().into();
        let text = object.to_string();
        let line = format!("{{\"type\":\"MODIFIED\",\"object\":{text}}}\n");
        self.events.entry(plural.into()).or_default().push((self.version, line));
        self.objects.insert(key, text.into());
        object
    }

    /// `token` is the `continue` of the page before.
    pub fn page(&self, plural: &str, limit: usize, token: Option<&str>) -> String {
        let (start, version) = (format!("{plural}/"), self.version.to_string());
        let (version, after) = token.and_then(|token| token.split_once(':')).unwrap_or((&version, &start));
        let rest = self.objects.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let page: Vec<_> = rest.take_while(|(key, _)| key.starts_with(&start)).take(limit).collect();
        let token = page.last().filter(|_| page.len() == limit).map(|(key, _)| format!("{version}:{key}"));
        let items: Vec<_> = page.iter().map(|(_, text)| &***text).collect();
        let metadata = json!({"resourceVersion": version, "continue": token});
        format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(","))
    }

    pub fn events_after(&self, plural: &str, version: u64) -> String {
        let all = self.events.get(plural).map_or(&[][..], Vec::as_slice);
        all[all.partition_point(|(at, _)| *at <= version)..].iter().map(|(_, line)| line.as_str()).collect()
    }

    /// As a restart of the API server does.
    pub fn end_the_watches(&mut self) {
        self.version += 1;
        self.oldest = self.version;
        self.events.clear();
    }
}

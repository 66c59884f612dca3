//! A list of requests or limits, with what the model's `Quantities` leave out.

use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::{Bytes, Quantities, quantity};

/// The `requests` or the `limits` of a container or a Pod, or a Pod's `overhead`.
#[derive(Clone, Debug, Default)]
pub struct ResourceList {
    pub quantities: Quantities,
    pub hugepages: Vec<HugePages>,
    /// The memory is no whole number of bytes, as `0.4Gi` is not, and `quantities` has it rounded up.
    pub has_fraction: bool,
}

/// The request for huge pages of one size.
#[derive(Clone, Debug)]
pub struct HugePages {
    /// Two names may mean one size, as `hugepages-2Mi` and `hugepages-2048Ki` do.
    pub name: String,
    pub page: Bytes,
    pub amount: Bytes,
}

impl ResourceList {
    pub fn hugepages_named(&self, name: &str) -> Option<Bytes> {
        self.hugepages.iter().find(|pages| pages.name == name).map(|pages| pages.amount)
    }
}

/// The name of a resource in a list of requests or limits.
enum Key {
    Cpu,
    Memory,
    HugePages(String, Bytes),
    Other,
}

/// Reads a [`Key`] without copying the usual names.
struct KeyVisitor;

impl Visitor<'_> for KeyVisitor {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a resource")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Key, E> {
        let page = name.strip_prefix("hugepages-").and_then(|size| quantity::stored_memory(size).ok());
        Ok(match (name, page) {
            ("cpu", _) => Key::Cpu,
            ("memory", _) => Key::Memory,
            (_, Some(page)) => Key::HugePages(name.into(), page),
            (_, None) => Key::Other,
        })
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(KeyVisitor)
    }
}

/// Reads [`ResourceList`], and skips the resources that do not matter.
struct ListVisitor;

impl<'de> Visitor<'de> for ListVisitor {
    type Value = ResourceList;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("quantities by resource")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<ResourceList, M::Error> {
        let mut list = ResourceList::default();
        while let Some(key) = map.next_key()? {
            match key {
                Key::Cpu => list.quantities.cpu = map.next_value()?,
                Key::Memory => {
                    let Some(text) = map.next_value::<Option<String>>()? else { continue };
                    list.quantities.memory = Some(quantity::stored_memory(&text).map_err(de::Error::custom)?);
                    list.has_fraction = quantity::has_fraction(&text);
                }
                Key::HugePages(name, page) => {
                    // A value that cannot be read must not hide the whole Pod.
                    let value: serde_json::Value = map.next_value()?;
                    let amount = value.as_str().and_then(|amount| quantity::stored_memory(amount).ok());
                    list.hugepages.extend(amount.map(|amount| HugePages { name, page, amount }));
                }
                Key::Other => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(list)
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ListVisitor)
    }
}

//! A copy of what a watch has shown.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::Seen;

#[derive(Debug)]
pub struct Listed<T> {
    items: BTreeMap<String, T>,
    /// During a list: what it has not shown yet.
    unlisted: BTreeSet<String>,
    /// The first list has ended, or the cluster lacks the kind.
    pub known: bool,
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), unlisted: BTreeSet::new(), known: false }
    }
}

impl<T> Listed<T> {
    pub fn hear(&mut self, seen: Seen<T>, name: impl Fn(&T) -> String) {
        match seen {
            Seen::ListBegan => self.unlisted = self.items.keys().cloned().collect(),
            Seen::Present(item) => {
                self.unlisted.remove(&name(&item));
                self.items.insert(name(&item), item);
            }
            Seen::Gone(item) => drop(self.items.remove(&name(&item))),
            Seen::ListEnded => {
                let gone = std::mem::take(&mut self.unlisted);
                self.items.retain(|name, _| !gone.contains(name));
                self.known = true;
            }
            Seen::Unserved => (self.items, self.known) = (BTreeMap::new(), true),
            Seen::Trouble(_) => {}
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.items.values()
    }
}

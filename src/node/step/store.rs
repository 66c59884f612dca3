//! A copy of what a watch has shown.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::WatchEvent;

/// How far a watch is with listing its objects. It lists them at first, and again after each gap.
#[derive(Debug, Default)]
pub enum Listing<K> {
    #[default]
    NotBegun,
    /// `unseen` are the known objects that the list has not shown yet.
    First {
        unseen: BTreeSet<K>,
    },
    Complete,
    Again {
        unseen: BTreeSet<K>,
    },
}

impl<K: Ord> Listing<K> {
    /// Whether a whole list has been seen.
    pub fn is_synced(&self) -> bool {
        matches!(self, Self::Complete | Self::Again { .. })
    }

    pub fn begin(&mut self, known: impl Iterator<Item = K>) {
        let unseen = known.collect();
        *self = if self.is_synced() { Self::Again { unseen } } else { Self::First { unseen } };
    }

    pub fn saw(&mut self, key: &K) {
        if let Self::First { unseen } | Self::Again { unseen } = self {
            unseen.remove(key);
        }
    }

    /// Returns the objects that were deleted during the gap.
    pub fn end(&mut self) -> BTreeSet<K> {
        match std::mem::replace(self, Self::Complete) {
            Self::First { unseen } | Self::Again { unseen } => unseen,
            Self::NotBegun | Self::Complete => BTreeSet::new(),
        }
    }
}

/// The objects of one kind, by name.
#[derive(Debug)]
pub struct Store<T> {
    objects: BTreeMap<String, T>,
    listing: Listing<String>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), listing: Listing::NotBegun }
    }
}

impl<T> Store<T> {
    pub fn apply(&mut self, event: WatchEvent<T>, name_of: impl Fn(&T) -> String) {
        match event {
            WatchEvent::ListBegan => self.listing.begin(self.objects.keys().cloned()),
            WatchEvent::Present(object) => {
                let name = name_of(&object);
                self.listing.saw(&name);
                self.objects.insert(name, object);
            }
            WatchEvent::Gone(object) => {
                self.objects.remove(&name_of(&object));
            }
            WatchEvent::ListEnded => {
                for name in self.listing.end() {
                    self.objects.remove(&name);
                }
            }
            WatchEvent::Unserved => {
                self.objects.clear();
                self.listing = Listing::Complete;
            }
            WatchEvent::Trouble(_) => {}
        }
    }

    /// Whether the first list has ended, or the cluster lacks the kind.
    pub fn is_synced(&self) -> bool {
        self.listing.is_synced()
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.objects.get(name)
    }

    /// The objects whose name begins with `prefix`.
    pub fn with_prefix(&self, prefix: String) -> impl Iterator<Item = &T> {
        let from_prefix = self.objects.range(prefix.clone()..);
        from_prefix.take_while(move |(name, _)| name.starts_with(&prefix)).map(|(_, object)| object)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }
}

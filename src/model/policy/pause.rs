//! The cluster's one `ResizePause`. The doc comments of its spec are what `kubectl explain` prints.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{WatchEvent, text};

/// In place of a namespace's name.
pub const EVERY_NAMESPACE: &str = "*";

/// Where automatic resizes are paused. `kubectl resize pause` and `resume` write it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pauses {
    /// By the name of a namespace, or * for all of them. Where both apply, the higher level counts.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 1000))]
    pub namespaces: BTreeMap<String, Pause>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    pub level: PauseLevel,
    /// The name of the user who wrote it, which the API server checks.
    #[schemars(length(max = 512))]
    pub by: String,
    /// When it began.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub since: String,
    /// Why.
    #[serde(default)]
    #[schemars(length(max = 300))]
    pub reason: String,
}

/// Sizing stops every automatic resize but a memory rescue, and All stops that too. With Uninstall, the agents and the
/// controller do nothing at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum PauseLevel {
    Sizing,
    All,
    Uninstall,
}

impl Pauses {
    /// The name of the only object.
    pub const NAME: &str = "cluster";

    /// The pause that counts in a namespace.
    pub fn of(&self, namespace: &str) -> Option<&Pause> {
        let both = [namespace, EVERY_NAMESPACE].into_iter().filter_map(|name| self.namespaces.get(name));
        both.max_by_key(|pause| pause.level)
    }

    pub fn is_uninstalling(&self) -> bool {
        self.of(EVERY_NAMESPACE).is_some_and(|pause| pause.level == PauseLevel::Uninstall)
    }

    /// A sentence for each pause that bears on one namespace, or on any.
    pub fn sentences(&self, namespace: Option<&str>) -> Vec<String> {
        let applies = |name: &str| name == EVERY_NAMESPACE || namespace.is_none_or(|wanted| wanted == name);
        let sentence = |(name, pause): (&String, &Pause)| format!("In {}, {pause}.", place(name));
        self.namespaces.iter().filter(|(name, _)| applies(name)).map(sentence).collect()
    }
}

/// For a sentence about one entry.
pub fn place(name: &str) -> String {
    if name == EVERY_NAMESPACE { "every namespace".into() } else { format!("the namespace {}", text::plain(name, 63)) }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.level {
            PauseLevel::Sizing => "automatic resizes but memory rescues are paused",
            PauseLevel::All => "automatic resizes and memory rescues are paused",
            PauseLevel::Uninstall => "resize-agent is stopped for its removal",
        };
        write!(f, "{what}, by {}", text::plain(&self.by, 512))?;
        if !self.since.is_empty() {
            write!(f, " since {}", text::plain(&self.since, 64))?;
        }
        if !self.reason.is_empty() {
            write!(f, " ({})", text::plain(&self.reason, 300))?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Knowledge {
    #[default]
    Awaited,
    /// The first attempt to read it has failed.
    Unreachable,
    Known,
}

/// What a watch of the `ResizePause` has shown.
#[derive(Debug, Default)]
pub struct WatchedPauses {
    pauses: Pauses,
    knowledge: Knowledge,
    is_in_last_list: bool,
}

impl WatchedPauses {
    /// Returns whether that may change a namespace's level.
    pub fn apply(&mut self, event: WatchEvent<Pauses>) -> bool {
        let before = (self.pauses.clone(), self.knowledge);
        match event {
            WatchEvent::ListBegan => self.is_in_last_list = false,
            WatchEvent::Present(pauses) => *self = Self { pauses, knowledge: Knowledge::Known, is_in_last_list: true },
            WatchEvent::ListEnded if self.is_in_last_list => {}
            WatchEvent::ListEnded | WatchEvent::Gone(_) | WatchEvent::Unserved => {
                // The object is deleted with the manifests, and nothing may wake up in the moments that are left.
                self.pauses.namespaces.retain(|_, pause| pause.level == PauseLevel::Uninstall);
                self.knowledge = Knowledge::Known;
            }
            WatchEvent::Trouble(_) if self.knowledge == Knowledge::Awaited => self.knowledge = Knowledge::Unreachable,
            WatchEvent::Trouble(_) => {}
        }
        before.0 != self.pauses || before.1 != self.knowledge
    }

    pub fn is_awaited(&self) -> bool {
        self.knowledge == Knowledge::Awaited
    }

    pub fn is_known(&self) -> bool {
        self.knowledge == Knowledge::Known
    }

    pub fn is_uninstalling(&self) -> bool {
        self.pauses.is_uninstalling()
    }

    /// Until the object has been read, only a memory rescue cannot wait.
    pub fn level(&self, namespace: &str) -> Option<PauseLevel> {
        if self.is_known() { self.pauses.of(namespace).map(|pause| pause.level) } else { Some(PauseLevel::Sizing) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored() -> (serde_json::Value, Pauses) {
        let object: serde_json::Value =
            serde_json::from_str(include_str!("../../../tests/fixtures/pause-v1alpha1.json")).unwrap();
        (object["spec"].clone(), Pauses::deserialize(&object["spec"]).unwrap())
    }

    #[test]
    fn a_stored_pause_is_written_back_as_it_was_and_the_higher_level_counts() {
        let (spec, pauses) = stored();
        assert_eq!(serde_json::json!(pauses), spec);
        let levels = ["shop", "other"].map(|namespace| pauses.of(namespace).unwrap().level);
        assert_eq!(levels, [PauseLevel::All, PauseLevel::Sizing]);
    }

    #[test]
    fn a_pause_holds_through_an_outage_and_ends_with_its_object() {
        let mut watched = WatchedPauses::default();
        let mut after = |event| {
            watched.apply(event);
            watched.level("shop")
        };
        assert_eq!(after(WatchEvent::Trouble(String::new())), Some(PauseLevel::Sizing));
        for event in [WatchEvent::Present(stored().1), WatchEvent::ListEnded, WatchEvent::Trouble(String::new())] {
            assert_eq!(after(event), Some(PauseLevel::All));
        }
        assert_eq!(after(WatchEvent::ListBegan), Some(PauseLevel::All));
        assert_eq!(after(WatchEvent::ListEnded), None);
    }

    #[test]
    fn an_uninstall_outlasts_its_object_and_ends_with_a_resume() {
        let mut pauses = stored().1;
        pauses.namespaces.get_mut(EVERY_NAMESPACE).unwrap().level = PauseLevel::Uninstall;
        let mut watched = WatchedPauses::default();
        for event in [WatchEvent::Present(pauses.clone()), WatchEvent::Gone(pauses), WatchEvent::Unserved] {
            watched.apply(event);
            assert!(watched.is_uninstalling());
        }
        assert!(watched.apply(WatchEvent::Present(Pauses::default())) && !watched.is_uninstalling());
    }
}

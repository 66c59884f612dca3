//! The floors under which the guard policy refuses a memory limit.

use std::collections::BTreeMap;
use std::time::Duration;

use super::margin::need;
use super::turn::Context;
use crate::model::{Bytes, Time, annotations};

/// The mean time between samples of a guarded Pod.
pub const SAMPLE: Duration = Duration::from_millis(250);

/// The floors to rewrite. Each is a tenth above the need, so that a creeping peak is not an API write a second.
pub fn revisions(cx: &Context, guarded: Option<bool>, last_written: Time) -> BTreeMap<String, Option<Bytes>> {
    let published = &cx.pod.annotations.floors;
    match guarded {
        Some(true) => {}
        Some(false) => return published.keys().map(|name| (name.clone(), None)).collect(),
        None => return BTreeMap::new(),
    }
    let window = cx.config.shrink.history;
    let (own, mark) = (cx.pod.annotations.floors_of(&cx.pod.id.uid), annotations::floor_mark(&cx.pod.id.uid));
    // Another Pod's floors go in the same write that brings the mark, which would make them this Pod's.
    let copies = published.keys().filter(|name| **name != mark && !own.contains_key(name.as_str()));
    let mut revisions: BTreeMap<_, _> = copies.map(|name| (name.clone(), None)).collect();
    for (name, history) in cx.histories {
        // The kubelet reclaims nothing, so nothing would show whether the slab can be freed.
        let need = need(history.peak(window, cx.now) + history.slab());
        let floor = need.scaled(11, 10).approx();
        // After a restart the history is short, and the published floor is all that remembers the peak.
        let may_fall = history.covers(window, cx.now) && cx.now.since(last_written) >= window / 4;
        if own.get(name.as_str()).is_none_or(|old| need > *old || (may_fall && floor < old.scaled(9, 10))) {
            revisions.insert(name.clone(), Some(floor));
        }
    }
    let has_floors = !own.is_empty() || revisions.values().any(Option::is_some);
    if has_floors && !published.contains_key(&mark) {
        revisions.insert(mark, Some(Bytes::ZERO));
    }
    revisions
}

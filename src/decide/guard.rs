//! The floors under which the guard policy refuses a memory limit.

use std::collections::BTreeMap;
use std::time::Duration;

use super::margin::need;
use super::turn::Context;
use crate::model::{Bytes, Time};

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
    let mut revisions = BTreeMap::new();
    for (name, history) in cx.histories {
        let need = need(history.peak(window, cx.now));
        let floor = need.scaled(11, 10).approx();
        // After a restart the history is short, and the published floor is all that remembers the peak.
        let may_fall = history.covers(window, cx.now) && cx.now.since(last_written) >= window / 4;
        if published.get(name).is_none_or(|old| need > *old || (may_fall && floor < old.scaled(9, 10))) {
            revisions.insert(name.clone(), Some(floor));
        }
    }
    revisions
}

//! The last resort for a heap that pushes through its tripwire while the kubelet may still write an older limit.
//!
//! The kernel delays a thread for 2 s at most for each allocation, and a huge page is one allocation. So a tripwire alone
//! cannot keep a heap under a small limit for long.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Bytes, Event, Scope, Time};
use crate::node::step::spec_log::LONGEST_DELAY;
use crate::node::step::{Input, Plan};
use crate::node::usage::margin::{LAST_MOMENT, tripwire};

/// Three huge pages.
const LEAST_ROOM: Bytes = Bytes::mib(6);
/// The time between looks at a heap that is held.
const SAMPLE: Duration = Duration::from_millis(250);
/// Freezes that are closer than this count as one, so that they do not add up to a failed liveness probe.
const RECOVERY: Duration = Duration::from_mins(1);

/// Decides which of one Pod's cgroups are frozen.
#[derive(Debug, Default)]
pub struct Freezer {
    /// Each with the limit that it has to stay under.
    frozen: BTreeMap<Scope, Bytes>,
    /// For how long any has been frozen, and when last.
    spent: Duration,
    last_frozen: Time,
}

impl Freezer {
    pub fn is_active(&self) -> bool {
        !self.frozen.is_empty()
    }

    /// `older` has the limit that the kubelet may be about to write, for each cgroup that is held under one.
    pub fn step(&mut self, older: &BTreeMap<Scope, Bytes>, input: &Input, out: &mut Plan) {
        let now = input.now;
        if self.is_active() {
            self.spent += now.since(self.last_frozen);
            self.last_frozen = now;
        } else if now.since(self.last_frozen) >= RECOVERY {
            self.spent = Duration::ZERO;
        }
        let longest = input.pod.tolerated_pause.map_or(LONGEST_DELAY, |tolerated| tolerated.min(LONGEST_DELAY));
        // A frozen program cannot answer the signal that ends it.
        if self.spent >= longest || !input.pod.phase.is_live() || input.emergency.is_empty() {
            return self.frozen.clear();
        }
        self.frozen.retain(|scope, limit| older.get(scope) == Some(limit) || is_in_kernel(scope, *limit, input));
        for (scope, &limit) in older {
            // Only a cgroup that has a tripwire has a lease from the minder.
            let Some(reading) = input.cgroups.get(scope).filter(|it| it.overrides.tripwire.is_some()) else { continue };
            let heap = reading.usage.heap;
            if heap <= tripwire(limit) || self.frozen.contains_key(scope) {
                continue;
            }
            out.wake_by(now + SAMPLE);
            if heap >= limit.scaled(LAST_MOMENT, 100).min(limit - LEAST_ROOM) {
                self.frozen.insert(scope.clone(), limit);
                self.last_frozen = now;
                out.events.push(event(scope, limit, longest));
            }
        }
        if self.is_active() {
            out.wake_by(now + SAMPLE);
            out.frozen = self.frozen.keys().cloned().collect();
        }
    }
}

/// Whether the kubelet has written the older limit, and the agent has yet to raise it again.
fn is_in_kernel(scope: &Scope, older: Bytes, input: &Input) -> bool {
    let limit = input.pod.container(scope.name()).and_then(|container| input.memory_limit(container));
    limit.is_some_and(|limit| limit <= older)
}

fn event(scope: &Scope, limit: Bytes, longest: Duration) -> Event {
    let message = format!(
        "The kubelet has yet to apply an earlier resize, whose memory limit of {limit} would get {scope} OOM-killed. \
         Its processes are paused until the kubelet has caught up, and for {} s at most.",
        longest.as_secs()
    );
    Event::warning("ContainerPaused", message)
}

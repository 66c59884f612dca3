//! The released `Engine`, which knows a Pod and its cgroups only through the public types.

use crate::decide::engine::{self, Chore, Depth, Reply};
use crate::model::{Action, Config, News, Observation, Pod, Sight, Time, Uid, Usage};

/// The state of every decision on one node. It says which Pod to look at next, and what to do about it.
#[derive(Debug)]
pub struct Engine {
    inner: engine::Engine,
    /// For the caller to take.
    pub chores: Vec<Chore>,
}

impl Engine {
    /// `own_pod` is the Pod that the caller runs in, which is never resized.
    pub fn new(config: Config, own_pod: Option<Uid>) -> Self {
        Self { inner: engine::Engine::new(config, own_pod), chores: Vec::new() }
    }

    /// Nothing is admitted before the Node and the first full list of Pods are known.
    pub fn is_ready(&self) -> bool {
        self.inner.is_ready()
    }

    pub fn pod(&self, uid: &Uid) -> Option<&Pod> {
        self.inner.pod(uid)
    }

    pub fn pod_count(&self) -> usize {
        self.inner.pod_count()
    }

    pub fn queue_length(&self) -> usize {
        self.inner.queue_length()
    }

    /// The namespace and name of each Kueue Workload whose Pod is gone.
    pub fn orphaned_charges(&self) -> Vec<(String, String)> {
        self.inner.orphaned_charges()
    }

    /// Takes in an event of a watch.
    pub fn hear(&mut self, news: News, now: Time) {
        self.chores.extend(self.inner.hear(news.into(), now));
    }

    /// A container has crossed its tripwire.
    pub fn alarm(&mut self, uid: &Uid) {
        self.inner.cgroups_changed(uid);
    }

    pub fn replied(&mut self, uid: &Uid, reply: Reply, now: Time) {
        self.inner.replied(uid, reply, now);
    }

    /// The Pod whose cgroups are to be read next, and when. The reading must go to `step` or to `sampled`.
    pub fn next(&self) -> Option<(Time, &Pod, Depth)> {
        let released = |time| match time {
            engine::AT_ONCE => Time(0),
            engine::SOON => Time(1),
            _ => time,
        };
        self.inner.next().map(|(time, pod, depth)| (released(time), pod, depth))
    }

    /// Takes in the usage of each container, by name.
    pub fn sampled(&mut self, uid: &Uid, samples: Vec<(String, Usage)>, now: Time) {
        self.inner.sampled(uid, samples.into_iter().map(|(name, usage)| (name, usage, None)), now);
    }

    /// One reconcile step of one Pod, on a reading of its cgroups or on the reason why there is none.
    pub fn step(&mut self, uid: &Uid, seen: Result<Observation, String>, now: Time) -> Vec<Action> {
        let reading = seen.map(|cgroups| (cgroups, Sight::default()));
        let (effects, annotation) = self.inner.step(uid, reading, now);
        // No `Action` can carry it, and no decision depends on it.
        if annotation.is_some() {
            self.inner.replied(uid, Reply::Published(Ok(())), now);
        }
        effects.into_iter().map(|effect| effect.action).collect()
    }

    /// Lets the stories inside the crate say what the public types cannot.
    #[cfg(test)]
    pub(crate) fn inner(&mut self) -> &mut engine::Engine {
        &mut self.inner
    }
}

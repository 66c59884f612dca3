//! The agent's own patches, until the Pod's status annotation tells of them. Each is kept on the node before it is
//! sent, so neither a lost reply nor a restart can make the agent take one for a user's.

use crate::model::{CallError, Pod, Sizes, Status, Verdict};
use crate::node::step::Plan;
use crate::node::step::rules::BaselineEffect;

const MAX_PATCHES: usize = 32;

#[derive(Debug)]
struct Patch {
    /// What the status annotation would have said when the patch was sent. With an outcome, it is about a growth that
    /// the patch takes back.
    status: Status,
    /// A try has got no refusal, so it may have landed, whatever its request wants by now.
    may_have_landed: bool,
}

/// Oldest first.
#[derive(Debug)]
pub struct SentPatches {
    patches: Vec<Patch>,
    is_stored: bool,
}

impl SentPatches {
    pub fn recover(stored: Vec<Status>, pod: &Pod) -> Self {
        let patches = stored.into_iter().map(|status| Patch { status, may_have_landed: true }).collect();
        let mut sent = Self { patches, is_stored: true };
        sent.forget_reported(pod);
        sent
    }

    /// The patch goes out with this step.
    pub fn add(&mut self, status: Status) {
        let is_same =
            |patch: &mut Patch| (patch.status.generation, &patch.status.target) == (status.generation, &status.target);
        let may_have_landed = self.patches.extract_if(.., is_same).any(|earlier| earlier.may_have_landed);
        self.patches.drain(..self.patches.len().saturating_sub(MAX_PATCHES - 1));
        self.patches.push(Patch { status, may_have_landed });
        self.is_stored = false;
    }

    /// Takes in the reply to the latest.
    pub fn replied(&mut self, result: Result<(), &CallError>) {
        if let Some(latest) = self.patches.last_mut() {
            latest.may_have_landed |= matches!(result, Ok(()) | Err(CallError::Unavailable(_)));
        }
        self.is_stored &= self.patches.pop_if(|latest| !latest.may_have_landed).is_none();
    }

    /// Whether one may yet change the Pod's present spec.
    pub fn may_land(&self, pod: &Pod) -> bool {
        self.patches.iter().any(|patch| patch.status.generation == pod.generation)
    }

    pub fn has(&self, target: &Sizes) -> bool {
        self.patches.iter().any(|patch| patch.status.target == *target)
    }

    /// The one that has led to the Pod's spec, or to a part of it, since the generation `known`.
    pub fn landed(&self, known: i64, pod: &Pod) -> Option<&Status> {
        let spec = pod.spec();
        // Each patch makes one generation.
        let is_beneath_another =
            |status: &Status| pod.generation > status.generation + 1 && !values_in(&spec, status).is_empty();
        self.since(known, pod)
            .filter(|status| !status.outcome.is_outcome() && (status.target == spec || is_beneath_another(status)))
            .max_by_key(|status| (status.target == spec, status.generation))
    }

    /// The growth that the agent has taken back since the generation `known`, if the Pod is at its earlier sizes.
    pub fn taken_back(&self, known: i64, pod: &Pod) -> Option<&Status> {
        self.since(known, pod).find(|status| status.outcome.is_outcome() && status.previous == pod.spec())
    }

    fn since(&self, known: i64, pod: &Pod) -> impl Iterator<Item = &Status> {
        let generations = known..pod.generation;
        self.patches.iter().map(|patch| &patch.status).filter(move |status| generations.contains(&status.generation))
    }

    /// Has the list stored, if it has changed.
    pub fn step(&mut self, pod: &Pod, out: &mut Plan) {
        self.forget_reported(pod);
        if !std::mem::replace(&mut self.is_stored, true) {
            out.sent_patches = Some(self.patches.iter().map(|patch| patch.status.clone()).collect());
        }
    }

    fn forget_reported(&mut self, pod: &Pod) {
        if self.patches.iter().any(|patch| patch.status.generation < pod.generation)
            && let Some(reported) = pod.status()
        {
            self.is_stored &=
                self.patches.extract_if(.., |patch| patch.status.generation < reported.generation).count() == 0;
        }
    }
}

/// The verdict on a growth that `SentPatches::taken_back` has found.
pub fn verdict_on(growth: &Status) -> Verdict {
    let change = growth.target.describe_from(&growth.previous);
    growth.outcome.because(format!("The node had no room, so the agent took this back: {change}."))
}

/// The values in `spec` that this resize has set.
fn values_in(spec: &Sizes, resize: &Status) -> Sizes {
    resize.target.changes_from(&resize.previous).shared_with(spec)
}

/// The sizes from which someone else has made `spec`, if the agent's `resize` of the sizes `old` came between.
pub fn before_others(old: &Sizes, resize: &Status, spec: &Sizes) -> Sizes {
    let is_automatic = resize.source.known().rules().baseline == BaselineEffect::Keep;
    if is_automatic { old.with(&values_in(spec, resize)) } else { old.clone() }
}

//! Whose size a Pod has: what its user chose, and what the agent has added for a while. Only this file changes that.

pub mod boosts;
pub mod templates;

use self::boosts::Boosts;
use super::step::rules::BaselineEffect;
use super::step::validate::{following, just_under};
use crate::model::{Bytes, MilliCpu, POD_LEVEL, Qos, Resources, Sizes, Source, Status, Unit};

/// Something that bears on the baseline.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// The spec had the sizes `old` until now. Unless the kubelet had applied those, taking this resize back goes
    /// further back.
    Resized { by: Source, old: &'a Sizes, was_applied: bool },
    /// A user has chosen these values, which the spec has already.
    Chosen(&'a Sizes),
    /// The agent has taken back a resize that found no room.
    TakenBack { of: Source },
    /// Kueue has taken its quota back, which is not restored.
    QuotaRevoked,
}

#[derive(Debug)]
pub struct Intent {
    /// The sizes that the user chose.
    baseline: Sizes,
    /// The baseline of the sizes that a withdrawal goes back to, which may be rescued ones.
    previous_baseline: Option<Sizes>,
    boosts: Boosts,
}

impl Intent {
    pub fn new(baseline: Sizes) -> Self {
        Self { baseline, previous_baseline: None, boosts: Boosts::default() }
    }

    /// As it was when the status was written.
    pub fn of(status: &Status) -> Self {
        Self {
            baseline: status.baseline.clone(),
            previous_baseline: status.previous_baseline.clone(),
            boosts: Boosts::new(status.boosts.clone()),
        }
    }

    pub fn baseline(&self) -> &Sizes {
        &self.baseline
    }

    pub fn previous_baseline(&self) -> Option<&Sizes> {
        self.previous_baseline.as_ref()
    }

    pub fn boosts(&self) -> &Boosts {
        &self.boosts
    }

    /// `spec` are the Pod's sizes after the change.
    pub fn apply(&mut self, change: Change, spec: &Sizes) {
        let is_chosen = |source: Source| source.rules().baseline == BaselineEffect::Amend;
        if let Change::Resized { was_applied: true, .. } = change {
            self.previous_baseline = Some(self.baseline.clone());
        }
        // A chosen request may need a higher limit, and a boost's is no choice of anyone.
        let lasting = self.boosts.without(spec.clone(), &self.baseline);
        let baseline = match change {
            Change::Resized { by, old, .. } => {
                is_chosen(by).then(|| amend(&self.baseline, &chosen_changes(&self.baseline, old, spec), &lasting))
            }
            Change::Chosen(values) => Some(amend(&self.baseline, values, &lasting)),
            Change::TakenBack { of } => is_chosen(of).then(|| self.previous_baseline.take().unwrap_or(spec.clone())),
            Change::QuotaRevoked => Some(spec.clone()),
        };
        if let Some(baseline) = baseline {
            self.baseline = baseline;
        }
        // A boost may be on its way while a user chooses a value, but no patch lands after another.
        if !matches!(change, Change::Chosen(_)) {
            self.keep_boosts_in(spec);
        }
    }

    /// A boost is about to ask for `target`.
    pub fn begin_boost(&mut self, spec: &Sizes, target: &Sizes) {
        self.boosts.add(spec, target);
    }

    /// Forgets the boosts that are not in `spec`, and those whose limit a user has chosen since.
    pub fn keep_boosts_in(&mut self, spec: &Sizes) {
        self.boosts.keep_in_force(spec, &self.baseline);
    }
}

/// The changes from `old` to `new`, without the requests that have only followed their limits.
fn chosen_changes(baseline: &Sizes, old: &Sizes, new: &Sizes) -> Sizes {
    fn leave_out<U: Unit>(change: &mut Resources, old: Resources, chosen: Resources) {
        let (request, limit) = change.pair::<U>();
        change.set(request.filter(|_| request != following(old, chosen, limit)), limit);
    }
    let mut changes = new.changes_from(old);
    for (name, change) in changes.iter_mut() {
        leave_out::<MilliCpu>(change, old.of(name), baseline.of(name));
        leave_out::<Bytes>(change, old.of(name), baseline.of(name));
    }
    changes
}

/// The baseline with the `chosen` values, which are part of the sizes `new`. It stays a size that the Pod can have.
fn amend(baseline: &Sizes, chosen: &Sizes, new: &Sizes) -> Sizes {
    fn keep_in_order<U: Unit>(amended: &mut Resources, chosen: Resources, new: Resources) {
        match amended.pair::<U>() {
            (Some(request), Some(limit)) if request <= limit => {}
            // The request keeps as much as the new limit allows, and does not become the one that the agent has set.
            (Some(_), Some(limit)) if U::of(chosen.requests).is_none() => {
                amended.set(U::of(new.requests).max(Some(just_under(limit))), Some(limit));
            }
            (Some(_), Some(_)) => amended.copy::<U>(new),
            _ => {}
        }
    }
    let mut amended = baseline.with(chosen);
    // A resize can give a Pod a size of its own.
    if let Some(own) = new.pod_level() {
        amended.entry(POD_LEVEL.into()).or_insert(own);
    }
    for (name, resources) in amended.iter_mut() {
        keep_in_order::<MilliCpu>(resources, chosen.of(name), new.of(name));
        keep_in_order::<Bytes>(resources, chosen.of(name), new.of(name));
    }
    if Qos::of(&amended) == Qos::of(new) { amended } else { new.clone() }
}

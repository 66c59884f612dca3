//! The search, by dry runs, for the highest value of one `Raisable` that the API server accepts.

use super::raisable::{Raisable, RequestRule};
use crate::model::{Sizes, Unit};

/// One value to try.
#[derive(Debug)]
struct Rung {
    /// As users read it.
    label: String,
    /// The raisable value alone.
    value: Sizes,
    /// The changes to the spec, by each rule that gives different ones. The first that passes counts.
    tries: Vec<(RequestRule, Sizes)>,
}

impl Rung {
    fn new<U: Unit>(raisable: &Raisable<U>, at: U) -> Self {
        let mut value = Sizes::default();
        raisable.note(at, &mut value);
        let mut tries = Vec::from([RequestRule::Least, RequestRule::InProportion].map(|rule| {
            let mut changes = Sizes::default();
            raisable.raise(at, rule, &mut changes);
            (rule, changes)
        }));
        tries.dedup_by(|second, first| second.1 == first.1);
        Self { label: at.to_string(), value, tries }
    }
}

/// What a search has found.
pub struct Found {
    /// The highest value that passed.
    pub value: Sizes,
    pub rule: RequestRule,
    /// Says why that is under the ceiling.
    pub limitation: Option<String>,
}

/// Values from the top down to the spec's, each a sixteenth under the last. The top is tried first, so one
/// dry run is the rule. If it is refused, the search bisects.
#[derive(Debug)]
pub struct ReachSearch {
    pub container: String,
    pub resource: &'static str,
    ceiling: String,
    rungs: Vec<Rung>,
    /// The rungs before this index are refused.
    first_open: usize,
    /// The highest rung that has passed. At first it is the last one, which needs no dry run.
    passed: (usize, RequestRule),
    /// How many tries of the present rung have been refused.
    refused_tries: usize,
    cause: Option<String>,
}

impl ReachSearch {
    pub fn new<U: Unit>(raisable: &Raisable<U>) -> Self {
        let next_lower = |value: &U| Some(value.share(15, 16).min(*value - U::GRAIN));
        let above_spec =
            std::iter::successors(Some(raisable.top), next_lower).take_while(|value| *value > raisable.present);
        let values = above_spec.chain([raisable.present.min(raisable.top)]);
        let rungs: Vec<_> = values.map(|value| Rung::new(raisable, value)).collect();
        Self {
            container: raisable.name().clone(),
            resource: U::NAME,
            ceiling: raisable.ceiling.to_string(),
            first_open: 0,
            passed: (rungs.len() - 1, RequestRule::Least),
            rungs,
            refused_tries: 0,
            cause: raisable.capped_by.map(Into::into),
        }
    }

    fn present_rung(&self) -> usize {
        if self.first_open == 0 { 0 } else { self.first_open.midpoint(self.passed.0) }
    }

    fn present_try(&self) -> Option<&(RequestRule, Sizes)> {
        let is_open = self.first_open < self.passed.0;
        self.rungs.get(self.present_rung()).filter(|_| is_open)?.tries.get(self.refused_tries)
    }

    /// The changes for the next dry run. `None` once the search has ended.
    pub fn next_try(&self) -> Option<&Sizes> {
        self.present_try().map(|(_, changes)| changes)
    }

    pub fn passed(&mut self) {
        if let Some((rule, _)) = self.present_try() {
            self.passed = (self.present_rung(), *rule);
            self.refused_tries = 0;
        }
    }

    pub fn refused(&mut self, cause: &str) {
        self.refused_tries += 1;
        if self.present_try().is_some() {
            return;
        }
        if self.first_open == 0 {
            self.cause = Some(format!("the API server refuses more: {cause}"));
        }
        self.first_open = self.present_rung() + 1;
        self.refused_tries = 0;
    }

    pub fn into_found(mut self) -> Found {
        let (index, rule) = self.passed;
        let Rung { label, value, .. } = self.rungs.swap_remove(index);
        let Self { container, resource, ceiling, cause, .. } = self;
        let limitation = cause.map(|cause| {
            format!("A rescue can raise the {resource} of {container} only to {label}, and not to {ceiling}: {cause}.")
        });
        Found { value, rule, limitation }
    }
}

//! What one reconcile step of a Pod asks for.

use std::collections::BTreeSet;

use super::room::Shortfall;
use crate::model::{Action, Annotate, Call, Effect, Event, Scope, StatusAdditions, Time};

/// The part of a Pod's state that made an API call, and so gets its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Request,
    Victim,
    /// The dry runs that find out how far a rescue can go.
    Arming,
    Kueue,
    Placeholder,
    OwnerLookup,
    /// Nothing waits for the reply: the watch shows whether the call worked.
    Nobody,
}

/// Collects the actions of one step, and the time of the next.
#[derive(Debug, Default)]
pub struct Output {
    effects: Vec<Effect>,
    call: Option<(Caller, Call)>,
    annotation: Option<Annotate>,
    wake: Option<Time>,
    shortfall: Option<Shortfall>,
    frozen: BTreeSet<Scope>,
}

impl Output {
    pub fn push(&mut self, action: Action) {
        self.push_with(action, StatusAdditions::default());
    }

    /// For an action that reports on a resize.
    pub fn push_with(&mut self, action: Action, additions: StatusAdditions) {
        self.effects.push(Effect { action, additions });
    }

    pub fn event(&mut self, event: Event) {
        self.push(Action::Event(event));
    }

    pub fn annotate(&mut self, annotation: Annotate) {
        self.annotation = Some(annotation);
    }

    pub fn take_annotation(&mut self) -> Option<Annotate> {
        self.annotation.take()
    }

    pub(super) fn push_call(&mut self, caller: Caller, call: Call) {
        self.call = Some((caller, call.clone()));
        self.push(Action::Call(call));
    }

    /// The API call of this step. There is at most one.
    pub fn call(&self) -> Option<&(Caller, Call)> {
        self.call.as_ref()
    }

    /// Whether this step writes to a cgroup.
    pub fn writes(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect.action, Action::Write(_)))
    }

    /// Asks for the next step at `time`, or sooner.
    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn wake(&self) -> Option<Time> {
        self.wake
    }

    /// Asks for room to be made by preemption.
    pub fn ask_for_room(&mut self, shortfall: Shortfall) {
        self.shortfall = Some(shortfall);
    }

    pub fn shortfall(&self) -> Option<Shortfall> {
        self.shortfall
    }

    /// These cgroups are to be frozen until the next step, and no others.
    pub fn keep_frozen(&mut self, frozen: BTreeSet<Scope>) {
        self.frozen = frozen;
    }

    pub fn take_frozen(&mut self) -> BTreeSet<Scope> {
        std::mem::take(&mut self.frozen)
    }

    pub fn into_effects(self) -> Vec<Effect> {
        self.effects
    }
}

//! The input and the output of one look at a Pod.

use std::time::Duration;

use super::history::Histories;
use super::mandate::Mandate;
use super::preemption::{Relief, Shortfall};
use super::readiness::Evidence;
use crate::model::{
    Abilities, Action, Call, Charge, Config, Container, Observation, Pod, PodExtras, Reading, Scope, Sizes, Time,
    parse_duration,
};

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub pod: &'a Pod,
    pub extras: &'a PodExtras,
    pub seen: &'a Observation,
    pub abilities: Abilities,
    pub histories: &'a Histories,
    pub config: &'a Config,
    pub mandate: Mandate<'a>,
    /// The Pod's Workloads, once they are listed.
    pub charges: Option<&'a [Charge]>,
    pub relief: &'a Relief,
    pub now: Time,
    /// The API server has lately vouched for `pod`. A broken watch must not lead to a shrink that nobody wants.
    pub fresh: bool,
    /// When the last dry run that passed was sent. Unlike a watch event, it shows that `pod` was the latest then.
    pub confirmed: Time,
    /// No call is under way, and none is backing off.
    pub can_call: bool,
}

impl<'a> Context<'a> {
    pub fn reading(&self, container: &Container) -> Option<&'a Reading> {
        self.seen.get(&Scope::Container(container.name.clone()))
    }

    pub fn shrink_timeout(&self) -> Duration {
        let own = self.pod.annotations.timeout.as_deref().and_then(|timeout| parse_duration(timeout).ok());
        own.unwrap_or(self.config.shrink.timeout)
    }

    /// How long to wait for the API server or the kubelet. A Pod's own timeout is about its memory, and hurries neither.
    pub fn patience(&self) -> Duration {
        self.shrink_timeout().max(self.config.shrink.timeout)
    }

    /// What a shrink answers to: the peak of the last `window`.
    pub fn evidence(&self, window: Duration) -> Evidence<'a> {
        Evidence {
            seen: self.seen,
            histories: self.histories,
            observe: self.config.shrink.observe,
            window,
            now: self.now,
        }
    }

    /// An empty dry run, which passes only if the Pod is still as the agent knows it.
    pub fn refresh(&self, turn: &mut Turn) {
        self.call(turn, Call::Validate(Sizes::default()));
    }

    /// Whether the call was made.
    pub fn call(&self, turn: &mut Turn, call: Call) -> bool {
        let free = self.can_call && turn.call().is_none();
        if free {
            turn.actions.push(Action::Call(call));
        }
        free
    }
}

#[derive(Debug, Default)]
pub struct Turn {
    pub actions: Vec<Action>,
    pub wake: Option<Time>,
    pub shortfall: Option<Shortfall>,
}

impl Turn {
    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn writes(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Write(_)))
    }

    pub fn call(&self) -> Option<&Call> {
        self.actions.iter().find_map(|action| if let Action::Call(call) = action { Some(call) } else { None })
    }
}

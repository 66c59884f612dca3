//! The released `Solo`, and the `Turn` that it returns.

use std::time::Duration;

use crate::decide::resize::standalone::{Standalone, StandaloneState};
use crate::decide::step::Output;
use crate::decide::step::room::Shortfall;
use crate::model::{Action, Call, Observation, Quantities, Scope, Sight, Time, WriteError};

/// A resize of one cgroup outside any cluster.
#[derive(Debug)]
pub struct Solo(Standalone);

impl Solo {
    pub fn new(scope: Scope, limits: Quantities, observe: Duration, timeout: Duration, now: Time) -> Self {
        Self(Standalone::new(scope, limits, observe, timeout, now))
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.0.written(result, now);
    }

    pub fn step(&mut self, seen: &Observation, now: Time) -> (StandaloneState, Turn) {
        let mut out = Output::default();
        let state = self.0.step(seen, &Sight::default(), now, &mut out);
        let wake = out.wake();
        let actions = out.into_effects().into_iter().map(|effect| effect.action).collect();
        (state, Turn { actions, wake, shortfall: None })
    }
}

/// The actions of one step, and the time of the next.
#[derive(Debug, Default)]
pub struct Turn {
    pub actions: Vec<Action>,
    pub wake: Option<Time>,
    /// Always `None`: a single cgroup has no node to lack room on.
    pub shortfall: Option<Shortfall>,
}

impl Turn {
    pub fn wake_by(&mut self, time: Time) {
        self.wake = self.wake.into_iter().chain([time]).min();
    }

    pub fn writes(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Write(_)))
    }

    pub fn call(&self) -> Option<&Call> {
        self.actions.iter().find_map(|action| if let Action::Call(call) = action { Some(call) } else { None })
    }
}

//! When the risks of a user's resize become events: once, and only for a resize that goes ahead.

use crate::decide::resize::request::Request;
use crate::decide::resize::spec_change::SpecChange;
use crate::model::{Pod, Sizes, Source};

/// Which of a Pod's resizes have yet to be checked.
#[derive(Debug)]
pub struct RiskChecks {
    pub spec_change: bool,
    pub request: bool,
}

impl RiskChecks {
    /// An earlier run of the agent has checked all but a request that is not confirmed.
    pub fn recover(pod: &Pod) -> Self {
        Self { spec_change: false, request: pod.annotations.confirmation_gate().is_some() }
    }

    /// The sizes before and after each resize that is to be checked now.
    pub fn take<'a>(
        &mut self,
        pod: &Pod,
        spec_change: Option<&'a SpecChange>,
        request: Option<&'a Request>,
    ) -> Vec<(&'a Sizes, Sizes)> {
        let mut due = Vec::new();
        if std::mem::take(&mut self.spec_change) {
            due.extend(spec_change.map(|change| (change.record().previous(), pod.spec())));
        }
        if self.request && pod.annotations.confirmation_gate().is_none() {
            self.request = false;
            let users = request.filter(|request| request.source() == Source::Request);
            due.extend(users.map(|request| (request.record().previous(), request.target().clone())));
        }
        due
    }
}

//! The parts of rescue that outlast any one resize, and their places in a Pod's step.

use std::collections::BTreeMap;
use std::time::Duration;

use super::report::Verdicts;
use super::resizes::Resizes;
use crate::decide::actuate::actuator::Actuator;
use crate::decide::capacity::ledger::Ledger;
use crate::decide::policy::Proposals;
use crate::decide::rescue::arming::Arming;
use crate::decide::rescue::idle_ceilings;
use crate::decide::rescue::postmortem::Postmortem;
use crate::decide::resize::emergency::{Emergency, Needs};
use crate::decide::resize::freezer::Freezer;
use crate::decide::resize::request::Request;
use crate::decide::resize::support;

use crate::decide::step::emergency::EmergencyLimits;
use crate::decide::step::{Input, Plan};
use crate::model::{Annotate, Bytes, CallError, Event, Phase, Pod, Reason, Scope, Sizes, Source, Time, annotations};

const AFTER_LOGGING: Duration = Duration::from_secs(30);
const RUNTIME_POLL: Duration = Duration::from_millis(500);

/// What one Pod's rescues may do, what they hold in the kernel, and what has stood in their way.
#[derive(Debug, Default)]
pub struct Rescuer {
    arming: Arming,
    emergency: Emergency,
    freezer: Freezer,
    postmortem: Postmortem,
    /// With `--dry-run` an emergency limit never appears in the kernel, and would be logged at every step.
    paused_until: Time,
}

impl Rescuer {
    pub fn arming(&self) -> &Arming {
        &self.arming
    }

    pub fn is_kubelet_late(&self, input: &Input) -> bool {
        self.emergency.is_kubelet_late(input)
    }

    pub fn emergency_limits(&self) -> &EmergencyLimits {
        self.emergency.limits()
    }

    pub fn baseline_changed(&mut self, old: &Sizes, new: &Sizes, now: Time) {
        self.postmortem.baseline_changed(old, new, now);
    }

    /// Returns the warnings about the ceilings.
    pub fn read_ceilings(&mut self, input: &Input, baseline: &Sizes) -> Vec<Event> {
        let warnings = self.arming.read(input, baseline);
        if self.arming.max().is_empty() {
            return warnings;
        }
        lasting_obstacle(input).map_or(warnings, |why| idle_ceilings::all_ignored(input, &why))
    }

    /// Sets and ends emergency limits, by what the policy has found the containers to need.
    pub fn meet_needs(
        &mut self,
        proposals: &mut Proposals,
        resizes: &mut Resizes,
        input: &Input,
        ledger: &mut Ledger,
        out: &mut Plan,
    ) {
        ledger.set_stake(&input.pod.id.uid, proposals.stake);
        for container in proposals.unserved.drain(..) {
            self.postmortem.node_is_full_for(container, input.now);
        }
        if input.now < self.paused_until {
            return;
        }
        let needs = Needs {
            limits: &proposals.needed_limits,
            ceilings: self.arming.max(),
            reach: self.arming.reach(),
            sent: sent_target(resizes),
        };
        if let Some(held) = self.emergency.update(input, needs, ledger, out) {
            resizes.return_to_spec(held, input.now);
        }
    }

    /// Writes the emergency limits, and then their tripwires, ahead of any resize. Returns all wanted tripwires.
    pub fn write(
        &mut self,
        mut tripwires: BTreeMap<Scope, Bytes>,
        resizes: &Resizes,
        actuator: &mut Actuator,
        input: &Input,
        out: &mut Plan,
    ) -> BTreeMap<Scope, Bytes> {
        // A heap that has needed a rescue shows that its container has started.
        let awaits_runtime = !input.abilities.may_call_systemd && self.emergency.limits().is_empty();
        if awaits_runtime {
            out.wake_by(input.now + RUNTIME_POLL);
        }
        let older_limits = self.emergency.place_tripwires(&mut tripwires, input);
        self.freezer.step(&older_limits, input, out);
        // The kubelet's update tells systemd too, and the agent has to be watching when it comes.
        let awaits_kubelet = self.freezer.is_active() || self.emergency.awaits_kubelet(sent_target(resizes), input);
        actuator.avoid_systemd(awaits_runtime || awaits_kubelet);
        if !self.emergency.limits().is_empty() {
            actuator.raise_at_once(&self.emergency.least_limits(input), &tripwires, input, out);
            actuator.set_tripwires(&tripwires, input, out);
        }
        tripwires
    }

    /// Sends the next dry run, in a step that has no more urgent call.
    pub fn arm(&mut self, input: &Input, baseline: &Sizes, ledger: &Ledger, out: &mut Plan) {
        if !self.arming.max().is_empty() && input.pod.phase.is_live() && lasting_obstacle(input).is_none() {
            if input.ownership.is_known() {
                self.arming.step(input, baseline, ledger.node().allocatable, out);
            }
        } else {
            self.arming.disarm();
        }
    }

    /// `--dry-run` has only logged a write or a call.
    pub fn only_logged(&mut self, now: Time) {
        self.emergency = Emergency::default();
        self.paused_until = now + AFTER_LOGGING;
    }

    pub fn dry_run_replied(&mut self, result: Result<(), &CallError>) {
        self.arming.replied(result);
    }

    /// The API server has answered a rescue's patch.
    pub fn patch_replied(&mut self, result: Result<(), &CallError>) {
        if matches!(result, Err(CallError::Rejected(_) | CallError::OverQuota(_) | CallError::OverCapacity(_))) {
            self.arming.doubt();
        }
    }

    /// Takes in what has become of a rescue in this step, and reports the kills.
    pub fn conclude(&mut self, verdicts: &Verdicts, resizes: &Resizes, input: &Input, ledger: &Ledger, out: &mut Plan) {
        let is_rescuing = resizes.request().is_some_and(|request| request.source() == Source::Rescue);
        let ended = verdicts.ended.iter().filter(|ended| ended.record.source() == Source::Rescue);
        for verdict in ended.map(|ended| &ended.verdict).chain(verdicts.request.iter().filter(|_| is_rescuing)) {
            match verdict.reason {
                Reason::Cancelled => continue,
                Reason::Conflict => self.emergency.refused(),
                _ => {}
            }
            self.postmortem.note(verdict, input.now);
        }
        if self.is_kubelet_late(input) {
            self.postmortem.kubelet_is_late(input.now);
        }
        if !input.kills.has_unreported() {
            return;
        }
        let is_terminating = input.pod.phase == Phase::Terminating;
        let obstacle = lasting_obstacle(input).or(is_terminating.then(|| "It is being deleted.".into()));
        for event in self.postmortem.events(input, &self.arming, obstacle.as_deref(), ledger.node().allocatable) {
            out.events.push(event);
        }
    }

    /// `resize-agent/rescue` follows the dry runs. That of a Pod that has ended stays as it is.
    pub fn annotation(&self, pod: &Pod) -> Option<Annotate> {
        let status = self.arming.status(&pod.id.uid);
        let is_known = status.is_some() || self.arming.max().is_empty();
        let value = status.map(|status| serde_json::json!(status).to_string());
        (is_known && pod.phase.is_live()).then_some(Annotate { key: annotations::RESCUE, value })
    }
}

fn sent_target(resizes: &Resizes) -> Option<&Sizes> {
    resizes.request().filter(|request| request.is_sent()).map(Request::target)
}

/// Why the agent will never resize this Pod.
fn lasting_obstacle(input: &Input) -> Option<String> {
    support::obstacle(input).filter(|verdict| verdict.reason == Reason::Unsupported).map(|verdict| verdict.message)
}

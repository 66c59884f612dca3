//! Rescue's places in a Pod's step, and the parts of it that outlast any one resize.

pub mod calm;
pub mod emergency;
pub mod freezer;
pub mod memory;
pub mod postmortem;
pub mod pressure;
pub mod proposal;
pub mod raisable;
pub mod reach_probe;
pub mod reach_search;
pub mod tripwires;

use std::collections::BTreeMap;
use std::time::Duration;

use self::calm::Calm;
use self::emergency::{Emergency, Needs};
use self::freezer::Freezer;
use self::postmortem::Postmortem;
use self::proposal::{Findings, Rescue};
use self::reach_probe::ReachProbe;
use self::tripwires::Watch;
use crate::model::{
    Annotate, Bytes, CallError, Config, Event, Phase, Pod, Reason, Scope, Sizes, Source, Time, annotations,
};
use crate::node::actuator::Actuator;
use crate::node::proposer::{Proposal, Proposer, ProposerContext};
use crate::node::resize::Resizes;
use crate::node::resize::report::Verdicts;
use crate::node::resize::request::Request;
use crate::node::room::ledger::Ledger;
use crate::node::step::emergency::EmergencyLimits;
use crate::node::step::{Input, Plan, support};

const AFTER_LOGGING: Duration = Duration::from_secs(30);
const RUNTIME_POLL: Duration = Duration::from_millis(500);

/// What one Pod's rescues may do, what they hold in the kernel, and what has stood in their way.
#[derive(Debug, Default)]
pub struct Rescuer {
    probe: ReachProbe,
    rescue: Rescue,
    /// From the proposal in this step, until `meet_needs` takes them.
    findings: Findings,
    calm: Option<Calm>,
    emergency: Emergency,
    freezer: Freezer,
    postmortem: Postmortem,
    /// With `--dry-run` an emergency limit never appears in the kernel, and would be logged at every step.
    paused_until: Time,
}

impl Proposer for Rescuer {
    fn source(&self) -> Source {
        Source::Rescue
    }

    fn setting(&self) -> &'static str {
        annotations::MAX
    }

    fn propose(&mut self, input: &Input, context: &ProposerContext) -> Proposal {
        let (proposal, findings) =
            self.rescue.propose(input, context, &self.probe, self.emergency.is_kubelet_late(input));
        self.findings = findings;
        proposal
    }

    fn supersedes(&self, _: &Input, proposed: &Sizes, requested: &Sizes) -> bool {
        proposed.raises_a_memory_limit_of(requested)
    }

    fn resized(&mut self, _: &Config) -> Option<Duration> {
        self.rescue.resized();
        None
    }

    fn failed(&mut self, input: &Input, target: &Sizes) -> Option<Duration> {
        self.rescue.failed(input, target)
    }
}

impl Rescuer {
    pub fn probe(&self) -> &ReachProbe {
        &self.probe
    }

    pub fn emergency_limits(&self) -> &EmergencyLimits {
        self.emergency.limits()
    }

    /// `None` if the Pod has no ceiling, or needs whole steps.
    pub fn calm(&self) -> Option<&Calm> {
        self.calm.as_ref()
    }

    pub fn baseline_changed(&mut self, old: &Sizes, new: &Sizes, now: Time) {
        self.postmortem.baseline_changed(old, new, now);
    }

    /// Returns the warnings about the ceilings.
    pub fn read_ceilings(&mut self, input: &Input, baseline: &Sizes) -> Vec<Event> {
        let warnings = self.probe.read(input, baseline);
        if self.probe.max().is_empty() {
            return warnings;
        }
        lasting_obstacle(input).map_or(warnings, |why| reach_probe::all_ignored(input, &why))
    }

    /// Sets and ends emergency limits, by what the containers were found to need. Returns how to watch them.
    pub fn meet_needs(&mut self, resizes: &mut Resizes, input: &Input, ledger: &mut Ledger, out: &mut Plan) -> Watch {
        let Findings { watch, needed_limits, unserved, claim, calm } = std::mem::take(&mut self.findings);
        self.calm = calm;
        ledger.set_memory_claim(&input.pod.id.uid, claim);
        for container in unserved {
            self.postmortem.node_is_full_for(container, input.now);
        }
        if input.now < self.paused_until {
            return watch;
        }
        let needs = Needs {
            limits: &needed_limits,
            ceilings: self.probe.max(),
            reach: self.probe.reach(),
            sent: sent_target(resizes),
        };
        if let Some(held) = self.emergency.update(input, needs, ledger, out) {
            resizes.return_to_spec(held, input.now);
        }
        watch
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
        if !self.probe.max().is_empty() && input.pod.phase.is_live() && lasting_obstacle(input).is_none() {
            if input.ownership.is_known() {
                self.probe.step(input, baseline, ledger.node().allocatable, out);
            }
        } else {
            self.probe.disarm();
        }
    }

    /// `--dry-run` has only logged a write or a call.
    pub fn only_logged(&mut self, now: Time) {
        self.emergency = Emergency::default();
        self.paused_until = now + AFTER_LOGGING;
    }

    pub fn dry_run_replied(&mut self, result: Result<(), &CallError>) {
        self.probe.replied(result);
    }

    /// The API server has answered a rescue's patch.
    pub fn patch_replied(&mut self, result: Result<(), &CallError>) {
        if matches!(result, Err(CallError::Rejected(_) | CallError::OverQuota(_) | CallError::OverCapacity(_))) {
            self.probe.doubt();
        }
    }

    /// Takes in what has become of a rescue in this step, and reports the kills.
    pub fn conclude(&mut self, verdicts: &Verdicts, resizes: &Resizes, input: &Input, ledger: &Ledger, out: &mut Plan) {
        let is_rescuing = resizes.request().is_some_and(|request| request.source() == Source::Rescue);
        let ended = verdicts.ended.iter().filter(|ended| ended.info.source() == Source::Rescue);
        for verdict in ended.map(|ended| &ended.verdict).chain(verdicts.request.iter().filter(|_| is_rescuing)) {
            match verdict.reason {
                Reason::Cancelled => continue,
                Reason::Conflict => self.emergency.refused(),
                _ => {}
            }
            self.postmortem.note(verdict, input.now);
        }
        if self.emergency.is_kubelet_late(input) {
            self.postmortem.kubelet_is_late(input.now);
        }
        if !input.kills.has_unreported() {
            return;
        }
        let is_terminating = input.pod.phase == Phase::Terminating;
        let obstacle = lasting_obstacle(input).or(is_terminating.then(|| "It is being deleted.".into()));
        for event in self.postmortem.events(input, &self.probe, obstacle.as_deref(), ledger.node().allocatable) {
            out.events.push(event);
        }
    }

    /// `resize-agent/rescue` follows the dry runs. That of a Pod that has ended stays as it is.
    pub fn annotation(&self, pod: &Pod) -> Option<Annotate> {
        let status = self.probe.status(&pod.id.uid);
        let is_known = status.is_some() || self.probe.max().is_empty();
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

//! One reconcile step of a Pod: the parts that act on it, and the order in which they do.

use std::collections::BTreeMap;
use std::time::Duration;

use super::annotation::RequestAnnotation;
use super::api_slot::Finished;
use super::overtaken::Overtaken;
use super::report::{Ended, Verdicts, report};
use super::rescuer::Rescuer;
use super::resizes::Resizes;
use super::select::select_request;
use super::witness::Witness;
use crate::decide::actuate::actuator::Actuator;
use crate::decide::capacity::free_memory::Stake;
use crate::decide::capacity::kueue::Charger;
use crate::decide::capacity::ledger::{Ledger, Via};
use crate::decide::capacity::reserve::{self, Placeholder};
use crate::decide::capacity::victim::{Victim, VictimCommand};
use crate::decide::policy::sizing_terms::WayBack;
use crate::decide::policy::templates::Templates;
use crate::decide::policy::usage::{Basis, UsageReporter};
use crate::decide::policy::{Policies, PolicyContext, Proposals, consent, guard};
use crate::decide::resize::request::{Driver, Request};
use crate::decide::resize::spec_change::SpecChange;
use crate::decide::resize::support;
use crate::decide::status::publisher::Publisher;
use crate::decide::status::thrashing;
use crate::decide::status::warnings::{self, Warnings};
use crate::decide::step::boosts::Boosts;
use crate::decide::step::emergency::EmergencyLimits;
use crate::decide::step::ownership::Ownership;
use crate::decide::step::{Caller, Input, Plan};
use crate::decide::usage::memory::Cache;
use crate::model::{
    Amounts, Annotate, Call, CallError, Config, Event, HarmReport, Pod, PodId, Reason, Sizes, Source, Time, Verdict,
    WriteError, annotations,
};

/// All that the agent is doing about one Pod.
#[derive(Debug)]
pub struct Reconciler {
    templates: Templates,
    policies: Policies,
    rescuer: Rescuer,
    victim: Victim,
    resizes: Resizes,
    overtaken: Overtaken,
    charger: Charger,
    actuator: Actuator,
    /// A resize that is over has left something to undo in the cgroups, or to tell systemd.
    has_leftovers: bool,
    /// A policy waits for the time to ask for a size.
    has_plans: bool,
    warnings: Warnings,
    usage: UsageReporter,
    witness: Witness,
    placeholder: Placeholder,
    publisher: Publisher,
}

impl Reconciler {
    pub fn recover(pod: &Pod, now: Time) -> Self {
        let templates = Templates::recover(pod);
        let mut resizes = Resizes::recover(pod, now);
        if pod.status().is_none() {
            resizes.set_baseline(templates.first_baseline(&pod.spec()));
        }
        Self {
            templates,
            policies: Policies::default(),
            rescuer: Rescuer::default(),
            victim: Victim::default(),
            resizes,
            overtaken: Overtaken::recover(pod),
            charger: Charger::new(pod.status().and_then(|status| status.owed)),
            actuator: Actuator::default(),
            has_leftovers: false,
            has_plans: false,
            warnings: Warnings::default(),
            usage: UsageReporter::default(),
            witness: Witness::recover(pod),
            placeholder: Placeholder::default(),
            publisher: Publisher::new(pod.condition.as_ref().map(|condition| condition.reason.condition())),
        }
    }

    /// One step for a Pod that the agent serves. `obstacle` is what keeps the agent from the Pod's cgroups.
    ///
    /// A step has one batch of writes and one API call, and whoever asks first gets it. So the order is by urgency.
    pub fn reconcile(&mut self, input: &Input, obstacle: Option<Verdict>, ledger: &mut Ledger, out: &mut Plan) {
        self.actuator.set_abilities(input.abilities);

        // 1. Gather the wanted sizes: the policies', and any that a preemptor or Kueue demands.
        if let Some(baseline) = self.templates.update(input, self.resizes.baseline()) {
            self.publisher.set_baseline(&baseline);
            self.resizes.set_baseline(baseline);
        }
        let about_ceilings = self.rescuer.read_ceilings(input, self.resizes.baseline());
        let mut proposals = self.ask_policies(input, obstacle.is_none(), ledger, out);
        proposals.warnings.extend(about_ceilings);
        self.has_plans = proposals.has_plans;
        self.add_demands(&mut proposals, input, out);

        // 2. Settle the emergency limits. All that follows must spare them.
        self.rescuer.meet_needs(&mut proposals, &mut self.resizes, input, ledger, out);
        let emergency = self.rescuer.emergency_limits().clone();
        let input = &Input { emergency: &emergency, ..*input };

        // 3. Keep one wanted size as the request. It is selected before it is stepped, so a rescue loses no time.
        select_request(&mut self.resizes, &mut self.policies, std::mem::take(&mut proposals.targets), input);
        self.warn(std::mem::take(&mut proposals.warnings), input, out);

        // 4. Remove an annotation that has been served, ahead of any other patch. Left behind, it would be taken for
        //    a new request after a restart, and undo whatever has changed since.
        if matches!(self.resizes.annotation(), RequestAnnotation::Served { .. }) {
            input.try_call(Caller::Nobody, Call::RemoveRequest, out);
        }

        // 5. Write the emergency limits, and move the request and the spec change on. Other tripwires and trials of
        //    slab get the writes that those leave.
        let mut verdicts = if let Some(obstacle) = obstacle {
            self.block(obstacle, out)
        } else {
            let tripwires = self.rescuer.write(proposals.tripwires, &self.resizes, &mut self.actuator, input, out);
            let verdicts = self.step_resizes(input, ledger, out);
            self.actuator.set_tripwires(&tripwires, input, out);
            // A trial keeps the Pod busy for up to a second, which a growth that is on its way cannot spare.
            if !self.resizes.request().is_some_and(Request::has_room) {
                self.actuator.reclaim(&proposals.slab_trials, input.now, out);
            }
            verdicts
        };
        if let Some(outcome) = verdicts.request.take_if(|verdict| verdict.reason.is_outcome()) {
            self.resizes.end_request(outcome);
        }

        // 6. Make the calls that can wait. Kueue comes after the request, so that one that has ended is not charged.
        if let Ownership::NeedsAncestors = input.ownership {
            input.try_call(Caller::OwnerLookup, Call::FindOwner, out);
        }
        let chargeable = self.resizes.request().filter(|request| request.is_chargeable());
        self.charger.step(input, chargeable.map(Request::target), out);
        self.rescuer.arm(input, self.resizes.baseline(), ledger, out);

        // 7. Report last, so that the status annotation holds all that this step has decided.
        verdicts.ended = self.resizes.take_ended();
        self.rescuer.conclude(&verdicts, &self.resizes, input, ledger, out);
        self.conclude(verdicts, input, ledger, out);
        let floors = guard::floor_changes(input, self.publisher.floors_written(), out);
        self.publisher.set_patching(input.is_patching(out));
        self.publisher.flush(floors, input.now, out);
        self.rescuer.publish(&mut self.publisher, input, out);
        self.publish_harm(input, out);
        self.publish_template(input, out);
        self.publish_usage(input, ledger, out);
    }

    /// Whether nothing but the spec change has a say in the Pod's limits. A rescue's has its emergency limits for that.
    pub fn has_only_spec_change(&self) -> bool {
        let is_rescue = self.last_change() == Some(Source::Rescue);
        self.request().is_none() && !is_rescue && self.emergency_limits().is_empty() && !self.actuator.is_shrinking()
    }

    /// The writes that the next whole step would begin with. `input` has no usage.
    pub fn grow_ahead(&mut self, input: &Input, ledger: &Ledger, out: &mut Plan) {
        if let Some(change) = self.resizes.spec_change_mut() {
            change.grow_ahead(input, ledger, &mut self.actuator, out);
        }
    }

    fn publish_harm(&mut self, input: &Input, out: &mut Plan) {
        self.witness.step(input, self.resizes.spec_change().map(SpecChange::record), self.resizes.baseline(), out);
        if let Some(text) = self.witness.text() {
            let on_pod = input.pod.annotations.harm.as_ref().map(HarmReport::to_text);
            self.publisher.annotate(
                Annotate { key: annotations::HARM, value: Some(text) },
                on_pod.as_ref(),
                input.now,
                out,
            );
        }
    }

    /// A Pod that has none shows its workload no template, so new Pods that the agent could not resize get no size.
    fn publish_template(&mut self, input: &Input, out: &mut Plan) {
        let Input { pod, now, .. } = *input;
        let is_supported = pod.kueue.is_none() && support::unsupported(pod).is_none();
        if let Some(text) =
            self.templates.text(input, self.resizes.baseline()).filter(|_| is_supported && pod.phase.is_live())
        {
            let annotation = Annotate { key: annotations::TEMPLATE, value: Some(text) };
            self.publisher.annotate(annotation, pod.annotations.template.as_ref(), now, out);
        }
    }

    /// One step for the reserve's placeholder, whose size is the agent's alone. `share` is its annotation.
    pub fn hold_reserve(&mut self, share: &str, input: &Input, ledger: &mut Ledger, out: &mut Plan) {
        self.resizes.drop_all();
        let warning = self.placeholder.step(share, input, ledger, out);
        self.warnings.update(Vec::from_iter(warning), out);
    }

    /// The annotation of a Pod that has ended stays as it is, and so does one that marks a lowered memory limit.
    fn publish_usage(&mut self, input: &Input, ledger: &Ledger, out: &mut Plan) {
        let Input { pod, settings, .. } = *input;
        let value = if !pod.phase.is_live() {
            return;
        } else if settings.advises(pod) {
            if self.usage.has_news(input) {
                let obstacle = support::obstacle(input).filter(|verdict| verdict.reason == Reason::Unsupported);
                let baseline = self.resizes.baseline();
                let basis = Basis {
                    present: &self.resizes.boosts().without(pod.spec(), baseline),
                    baseline,
                    way_back: WayBack::new(self.rescuer.arming(), ledger),
                    obstacle: obstacle.as_ref().map(|verdict| verdict.message.as_str()),
                };
                self.usage.update(input, basis);
            }
            let Some(text) = self.usage.text() else { return };
            Some(text.clone())
        } else if pod.containers.iter().any(|container| settings.is_lowered(container)) {
            return;
        } else {
            self.usage = UsageReporter::default();
            None
        };
        let annotation = Annotate { key: annotations::USAGE, value };
        self.publisher.annotate(annotation, input.pod.annotations.usage.as_ref(), input.now, out);
    }

    /// One step for a Pod that is ignored, or outside the agent's namespaces. Only what was under way is ended.
    pub fn wind_down(&mut self, input: &Input, ledger: &mut Ledger, out: &mut Plan) {
        self.actuator.set_abilities(input.abilities);
        self.resizes.cancel_all(input.pod);
        self.has_plans = false;
        self.victim = Victim::default();
        self.rescuer = Rescuer::default();
        self.actuator.avoid_systemd(false);
        ledger.set_stake(&input.pod.id.uid, Stake::default());
        self.clean_up(input, out);
        self.actuator.set_tripwires(&BTreeMap::new(), input, out);
        self.charger.step(input, None, out);
        let ended = self.resizes.take_ended();
        self.conclude(Verdicts { ended, ..Verdicts::default() }, input, ledger, out);
        self.publisher.set_patching(input.is_patching(out));
        self.publisher.flush(guard::remove_all(input), input.now, out);
        if input.pod.phase.is_live() {
            self.usage = UsageReporter::default();
            let annotation = Annotate { key: annotations::USAGE, value: None };
            self.publisher.annotate(annotation, input.pod.annotations.usage.as_ref(), input.now, out);
        }
        self.rescuer.publish(&mut self.publisher, input, out);
    }

    fn ask_policies(&mut self, input: &Input, can_read_cgroups: bool, ledger: &Ledger, out: &mut Plan) -> Proposals {
        self.victim.set_least(None);
        let pod = input.pod;
        let change = self.resizes.spec_change();
        let last_change = self.last_change();
        let is_unfinished = change.is_some_and(SpecChange::is_applying) || !pod.kubelet_agrees();
        // A Pod that has lost its settings still returns to its baseline, and hears of its boost's end.
        let is_returning = *self.resizes.baseline() != pod.spec() || last_change == Some(Source::Boost);
        let may_act = input.is_delegated || input.settings.advises(pod) || input.settings.workload().is_some();
        if !can_read_cgroups || !(may_act || is_returning || !input.emergency.is_empty()) {
            return Proposals::default();
        }
        let obstacle = support::obstacle(input);
        let is_moving = change.is_some_and(SpecChange::is_moving);
        let context = PolicyContext {
            baseline: self.resizes.baseline(),
            templates: &self.templates,
            boosts: self.resizes.boosts(),
            ledger,
            arming: self.rescuer.arming(),
            request: self.resizes.request().map(|request| (request.source(), request.target())),
            last_change,
            unfinished_change: last_change.filter(|_| is_unfinished),
            obstacle: obstacle.as_ref(),
            is_settled: pod.kubelet_agrees() || (!is_moving && pod.refusal().is_none()),
            is_kubelet_late: self.rescuer.is_kubelet_late(input.now),
            is_shrinking: self.actuator.is_shrinking(),
            quiet_for: Duration::ZERO,
            is_paused: false,
        };
        self.victim.set_least(consent::least_sizes(input, self.resizes.baseline()).filter(|_| obstacle.is_none()));
        self.policies.propose(input, context, out)
    }

    fn add_demands(&mut self, proposals: &mut Proposals, input: &Input, out: &mut Plan) {
        self.victim.step(input, out);
        if let Some(target) = self.victim.target().or(self.charger.owed())
            && *target != input.pod.spec()
        {
            proposals.targets.insert(Source::Preemption, target.clone());
        }
        // A lesser resize would upset the preemptor's plan.
        if self.victim.order().is_some() {
            proposals.targets.retain(|source, _| !Source::Preemption.outranks(*source));
        }
    }

    fn warn(&mut self, mut holding: Vec<Event>, input: &Input, out: &mut Plan) {
        for (previous, target) in self.resizes.take_risk_checks(input.pod) {
            for risk in warnings::about_shrink(input, previous, &target) {
                out.events.push(risk);
            }
        }
        holding.extend(warnings::about_timeout(input.pod));
        holding.extend(thrashing::warnings(input));
        holding.extend(warnings::about_annotations(input));
        let is_misplaced = input.pod.annotations.reserve.is_some();
        holding.extend(is_misplaced.then(|| reserve::trouble("a placeholder must be in the agent's own namespace")));
        self.warnings.update(holding, out);
    }

    fn block(&mut self, obstacle: Verdict, out: &mut Plan) -> Verdicts {
        self.actuator.lift_all(out);
        let spec_change = self.resizes.spec_change_mut().and_then(|change| change.block(obstacle.clone()));
        Verdicts { request: Some(obstacle), spec_change, ended: Vec::new() }
    }

    /// The actuator has one goal at a time. The spec change keeps it while its limits are moving; after that a
    /// request that shrinks takes it.
    fn step_resizes(&mut self, input: &Input, ledger: &mut Ledger, out: &mut Plan) -> Verdicts {
        let mut verdicts = Verdicts::default();
        let mut driver = Driver::SpecChange;
        let was_moving = self.resizes.spec_change().is_some_and(SpecChange::is_moving);
        // An emergency write has taken this step's batch. What needs the actuator goes on when that is done.
        let is_busy = out.has_writes();
        if let Some(request) = self.resizes.request_mut()
            && (!is_busy || request.source().rules().is_urgent)
        {
            let actuator = (!was_moving).then_some(&mut self.actuator);
            (verdicts.request, driver) = request.step(input, ledger, &self.charger, actuator, out);
        }
        if driver == Driver::Request || is_busy {
            return verdicts;
        }
        let has_request = self.resizes.request().is_some();
        let Some(change) = self.resizes.spec_change_mut() else {
            self.clean_up(input, out);
            return verdicts;
        };
        verdicts.spec_change = change.step(input, ledger, &mut self.actuator, out);
        // The request may have been waiting for this.
        if has_request && was_moving && !change.is_moving() {
            out.wake_by(input.now);
        }
        verdicts
    }

    fn clean_up(&mut self, input: &Input, out: &mut Plan) {
        self.has_leftovers = !self.actuator.clean_up(input.cgroups, input.now, out);
    }

    /// Draws the consequences of the resizes that have ended, and reports on all.
    fn conclude(&mut self, verdicts: Verdicts, input: &Input, ledger: &mut Ledger, out: &mut Plan) {
        for Ended { record, target, verdict } in &verdicts.ended {
            // A rescue that has outwaited an outage is still needed.
            let asks_again = verdict.reason == Reason::TimedOut && record.rules().is_urgent;
            if verdict.reason != Reason::Cancelled && !asks_again {
                self.policies.failed(record.source(), input, target);
            }
            if record.source() == Source::Preemption {
                self.victim.refuse(format!("its shrink ended as {}", verdict.reason), input.now);
            }
            self.actuator.forget_failures();
            // The next step cleans up, and selects the next request.
            out.wake_by(input.now);
        }
        if self.resizes.request().is_none() {
            ledger.set_claim(&input.pod.id.uid, Via::Request, None);
        }
        report(verdicts, self.resizes.for_report(), self.charger.owed(), &mut self.publisher, input, out);
        self.publisher.set_in_force(self.overtaken.in_force(input));
        if self.resizes.spec_change_mut().is_some_and(|change| change.take_nudge(input.now, out)) {
            self.publisher.nudge();
        }
    }

    /// A container has started or stopped.
    pub fn containers_changed(&mut self) {
        self.actuator.forget_failures();
    }

    pub fn spec_changed(&mut self, old: &Pod, pod: &Pod, config: &Config, now: Time) {
        self.overtaken.replaced(old);
        let baseline = self.resizes.baseline().clone();
        let Some(source) = self.resizes.spec_changed(old, pod, now) else { return };
        self.rescuer.baseline_changed(&baseline, self.resizes.baseline(), now);
        if source != Source::Preemption {
            self.victim.drop_order();
        } else if self.charger.owed().is_some() {
            // Quota that Kueue took back is not restored.
            self.resizes.set_baseline(pod.spec());
        }
        self.policies.resized(config, now);
        self.actuator.forget_failures();
    }

    pub fn check_annotation(&mut self, pod: &Pod) {
        self.resizes.check_annotation(pod);
    }

    pub fn notice_stuck_pod(&mut self, input: &Input) {
        self.resizes.notice_stuck_pod(input);
    }

    pub fn called(&mut self, Finished { caller, call, result }: &Finished, pod: &Pod, now: Time) {
        let result = result.as_ref().map(drop);
        match (caller, call) {
            (Caller::Arming, _) => self.rescuer.dry_run_replied(result),
            (Caller::Placeholder, _) => self.placeholder.replied(result, now),
            (Caller::Victim, _) => self.victim.replied(result, now),
            (Caller::Kueue, Call::Charge(call)) => self.charger.replied(call, result),
            (Caller::Request, _) => {
                if matches!(result, Err(CallError::Unavailable(_))) {
                    self.resizes.doubt_patch();
                }
                if let Some(request) = self.resizes.request_mut() {
                    if request.source() == Source::Rescue {
                        self.rescuer.patch_replied(result);
                    }
                    request.replied(result, pod, self.rescuer.emergency_limits(), now);
                }
            }
            _ => {}
        }
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.actuator.finished(result, now);
    }

    pub fn published(&mut self, result: Result<(), CallError>, now: Time) {
        self.publisher.finished(result, now);
    }

    /// `--dry-run` has only logged a write or a call, so there is nothing to wait for.
    pub fn only_logged(&mut self, now: Time) {
        self.resizes.drop_all();
        self.actuator.only_logged(now);
        self.rescuer.only_logged(now);
        self.placeholder.only_logged(now);
        self.has_leftovers = false;
        self.policies.pause_all(now);
    }

    pub fn obey(&mut self, preemptor: &PodId, command: VictimCommand, now: Time) {
        self.victim.obey(preemptor, command, now);
    }

    pub fn victim(&self) -> &Victim {
        &self.victim
    }

    pub fn request(&self) -> Option<&Request> {
        self.resizes.request()
    }

    pub fn baseline(&self) -> &Sizes {
        self.resizes.baseline()
    }

    /// Who changed the spec last.
    pub fn last_change(&self) -> Option<Source> {
        self.resizes.spec_change().map(|change| change.record().source())
    }

    pub fn boosts(&self) -> &Boosts {
        self.resizes.boosts()
    }

    /// The room that the Pod holds only for a boost, until the kubelet has taken that back. It is none while another
    /// resize of the Pod holds up the way back.
    pub fn borrowed_room(&self, pod: &Pod) -> Amounts {
        let has_ended_one = self.last_change() == Some(Source::Boost);
        let is_held_up = self.request().is_some_and(|request| request.source().outranks(Source::Boost))
            || (!has_ended_one && self.resizes.spec_change().is_some_and(SpecChange::is_applying));
        if is_held_up || (!has_ended_one && !self.boosts().any_in(pod)) {
            return Amounts::default();
        }
        pod.room_held() - pod.room_for(&self.boosts().without(pod.spec(), self.resizes.baseline()))
    }

    pub fn is_reported(&self) -> bool {
        self.publisher.is_reported()
    }

    pub fn is_publishing(&self) -> bool {
        self.publisher.is_publishing()
    }

    pub fn emergency_limits(&self) -> &EmergencyLimits {
        self.rescuer.emergency_limits()
    }

    pub fn effect_on_cache(&self) -> Cache {
        self.actuator.effect_on_cache()
    }

    pub fn is_idle(&self, pod: &Pod) -> bool {
        self.resizes.are_at_rest(pod)
            && !self.has_leftovers
            && !self.has_plans
            && !self.witness.is_waiting()
            && self.victim.order().is_none()
            && self.publisher.is_idle()
            && self.emergency_limits().is_empty()
    }
}

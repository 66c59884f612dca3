//! One reconcile step of a Pod: the parts that act on it, and the order in which they do.

use std::collections::BTreeMap;
use std::time::Duration;

use super::api_slot::Finished;
use super::proposers::{Proposals, Proposers};
use super::select::select_request;
use crate::features::forecast::stake::Stake;
use crate::features::guard::{self, Guard};
use crate::features::kueue::Charger;
use crate::features::preemption::consent;
use crate::features::preemption::victim::{Victim, VictimCommand};
use crate::features::rescue::Rescuer;
use crate::features::rescue::calm::Calm;
use crate::features::right_size::report::UsageReporter;
use crate::features::right_size::reserve::{self, Placeholder};
use crate::features::right_size::sizing::WayBack;
use crate::features::right_size::witness::Witness;
use crate::features::runtime::report::RuntimeReporter;
use crate::model::{
    Amounts, Call, CallError, Config, Event, Pod, PodId, Reason, Sizes, Source, Status, Time, Verdict, WriteError,
};
use crate::node::actuator::Actuator;
use crate::node::intent::Change;
use crate::node::intent::boosts::Boosts;
use crate::node::intent::templates::Templates;
use crate::node::proposer::ProposerContext;
use crate::node::resize::Resizes;
use crate::node::resize::annotation::RequestAnnotation;
use crate::node::resize::report::{Basis, Ended, Verdicts, report};
use crate::node::resize::request::{Driver, Request};
use crate::node::resize::spec_change::SpecChange;
use crate::node::room::free_memory::MemoryClaim;
use crate::node::room::ledger::{Ledger, Via};
use crate::node::status::messages;
use crate::node::status::publisher::{Published, Publisher};
use crate::node::status::warnings::{self, Warnings};
use crate::node::step::emergency::EmergencyLimits;
use crate::node::step::ownership::Ownership;
use crate::node::step::{Caller, Input, Plan, support};
use crate::node::usage::memory::Cache;

/// All that the agent is doing about one Pod.
#[derive(Debug)]
pub struct Reconciler {
    templates: Templates,
    proposers: Proposers,
    stake: Stake,
    victim: Victim,
    resizes: Resizes,

    charger: Charger,
    actuator: Actuator,
    /// A resize that is over has left something to undo in the cgroups, or to tell systemd.
    has_leftovers: bool,
    /// A proposer waits for the time to ask for a size.
    has_plans: bool,
    warnings: Warnings,
    guard: Guard,
    usage: UsageReporter,
    runtime: RuntimeReporter,
    witness: Witness,
    placeholder: Placeholder,
    publisher: Publisher,
}

impl Reconciler {
    pub fn recover(pod: &Pod, patches: Vec<Status>, now: Time) -> Self {
        let templates = Templates::recover(pod);
        let resizes = Resizes::recover(pod, patches, templates.first_intent(&pod.spec()), now);
        Self {
            templates,
            proposers: Proposers::default(),
            stake: Stake::default(),
            victim: Victim::default(),
            resizes,

            charger: Charger::new(pod.status().and_then(|status| status.owed)),
            actuator: Actuator::default(),
            has_leftovers: false,
            has_plans: false,
            warnings: Warnings::default(),
            guard: Guard::default(),
            usage: UsageReporter::default(),
            runtime: RuntimeReporter::default(),
            witness: Witness::recover(pod),
            placeholder: Placeholder::default(),
            publisher: Publisher::recover(pod, now),
        }
    }

    /// One step for a Pod that the agent serves. `obstacle` is what keeps the agent from the Pod's cgroups.
    ///
    /// A step has one batch of writes and one API call, and whoever asks first gets it. So the order is by urgency.
    pub fn reconcile(&mut self, input: &Input, obstacle: Option<Verdict>, ledger: &mut Ledger, out: &mut Plan) {
        self.actuator.set_abilities(input.abilities);

        // 1. Gather the wanted sizes: the proposers', and any that a preemptor or Kueue demands.
        self.templates.update(input, &mut self.resizes.intent);
        let about_ceilings = self.proposers.rescuer.read_ceilings(input, self.resizes.baseline());
        let mut proposals = self.ask_proposers(input, obstacle.is_none(), ledger, out);
        proposals.warnings.extend(about_ceilings);
        self.has_plans = proposals.has_plans;
        self.add_demands(&mut proposals, input, out);

        // 2. Settle the emergency limits. All that follows must spare them.
        let watch = self.proposers.rescuer.meet_needs(&mut self.resizes, input, ledger, out);
        let emergency = self.proposers.rescuer.emergency_limits().clone();
        let input = &Input { emergency: &emergency, ..*input };

        // 3. Keep one wanted size as the request. It is selected before it is stepped, so a rescue loses no time.
        select_request(&mut self.resizes, &mut self.proposers, std::mem::take(&mut proposals.targets), input);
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
            let tripwires =
                self.proposers.rescuer.write(watch.tripwires, &self.resizes, &mut self.actuator, input, out);
            let verdicts = self.step_resizes(input, ledger, out);
            self.actuator.set_tripwires(&tripwires, input, out);
            // A trial keeps the Pod busy for up to a second, which a growth that is on its way cannot spare.
            if !self.resizes.request().is_some_and(Request::has_room) {
                self.actuator.reclaim(&watch.slab_trials, input.now, out);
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
        self.proposers.rescuer.arm(input, self.resizes.baseline(), ledger, out);

        // 7. Report last, so that the status annotation holds all that this step has decided.
        verdicts.ended = self.resizes.take_ended();
        self.proposers.rescuer.conclude(&verdicts, &self.resizes, input, ledger, out);
        self.conclude(verdicts, input, ledger, out);
        self.store_patches(input, out);
        self.witness.step(input, self.resizes.spec_change().map(SpecChange::info), self.resizes.baseline(), out);
        self.publish(input, ledger, out);
    }

    fn store_patches(&mut self, input: &Input, out: &mut Plan) {
        let Self { resizes, charger, .. } = self;
        let basis = Basis { intent: &resizes.intent, annotation: resizes.annotation(), owed: charger.owed(), input };
        let patch = match &out.call {
            Some((Caller::Request, Call::Resize(_))) => resizes.request().map(|request| {
                let direction = messages::direction(&input.pod.spec(), request.target());
                basis.status(request.info(), request.target().clone(), direction)
            }),
            Some((Caller::Nobody, Call::Resize(_))) => resizes.spec_change().and_then(|growth| {
                let waiting = basis.status(growth.info(), input.pod.spec(), Reason::Deferred);
                Some(Status { outcome: growth.withdrawal()?, ..waiting })
            }),
            _ => None,
        };
        if let Some(status) = patch {
            resizes.sent.add(status);
        }
        resizes.sent.step(input.pod, out);
    }

    fn publish(&mut self, input: &Input, ledger: &Ledger, out: &mut Plan) {
        let intent = &self.resizes.intent;
        // While limits are in motion, the next report brings the baseline. The template annotation says that a kept
        // size has been reached, so it must not come before that.
        let is_moving = self.resizes.spec_change().is_some_and(SpecChange::is_moving);
        let is_baseline_late = is_moving && self.publisher.lacks(intent.baseline());
        let way_back = WayBack::new(self.proposers.rescuer.probe().reach(), ledger);
        let annotations = [
            self.witness.annotation(),
            self.templates.annotation(input, intent.baseline()).filter(|_| !is_baseline_late),
            self.usage.annotation(input, intent, way_back, self.stake.shortage()),
            self.runtime.annotation(input),
        ];
        let wanted = Published {
            baseline: (!is_moving).then_some(intent.baseline()),
            in_force: input.specs.in_force(input.pod, input.cgroups),
            floors: self.guard.floor_changes(input, self.publisher.floors_written()),
            annotations: annotations.into_iter().flatten().collect(),
            patient: self.proposers.rescuer.annotation(input.pod),
        };
        self.publisher.publish(wanted, input, out);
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

    /// One step for the reserve's placeholder, whose size is the agent's alone. `share` is its annotation.
    pub fn hold_reserve(&mut self, share: &str, input: &Input, ledger: &mut Ledger, out: &mut Plan) {
        self.resizes.drop_all();
        let warning = self.placeholder.step(share, input, ledger, out);
        self.warnings.update(Vec::from_iter(warning), out);
    }

    /// One step for a Pod that is ignored, or outside the agent's namespaces. Only what was under way is ended.
    pub fn wind_down(&mut self, input: &Input, ledger: &mut Ledger, out: &mut Plan) {
        self.actuator.set_abilities(input.abilities);
        self.resizes.cancel_all(input.pod);
        self.has_plans = false;
        self.stake.withdraw();
        self.victim = Victim::default();
        self.guard = Guard::default();
        self.proposers.rescuer = Rescuer::default();
        self.actuator.avoid_systemd(false);
        ledger.set_memory_claim(&input.pod.id.uid, MemoryClaim::default());
        self.clean_up(input, out);
        self.actuator.set_tripwires(&BTreeMap::new(), input, out);
        self.charger.step(input, None, out);
        let ended = self.resizes.take_ended();
        self.conclude(Verdicts { ended, ..Verdicts::default() }, input, ledger, out);
        self.store_patches(input, out);
        let reports = input.pod.phase.is_live().then(|| [self.usage.removal(), self.runtime.removal()]);
        let annotations = reports.into_iter().flatten().chain(self.proposers.rescuer.annotation(input.pod)).collect();
        let wanted = Published { floors: guard::remove_all(input), annotations, ..Published::default() };
        self.publisher.publish(wanted, input, out);
    }

    fn ask_proposers(&mut self, input: &Input, can_read_cgroups: bool, ledger: &Ledger, out: &mut Plan) -> Proposals {
        self.victim.set_least(None);
        let pod = input.pod;
        let change = self.resizes.spec_change();
        let last_change = self.last_change();
        let is_unfinished = change.is_some_and(SpecChange::is_applying) || !pod.kubelet_agrees();
        // A Pod that has lost its settings still returns to its baseline, and hears of its boost's end.
        let is_returning = *self.resizes.baseline() != pod.spec() || last_change == Some(Source::Boost);
        let may_act = input.is_delegated || input.settings.advises(pod) || input.settings.workload().is_some();
        if !can_read_cgroups || !(may_act || is_returning || !input.emergency.is_empty()) {
            self.stake.withdraw();
            return Proposals::default();
        }
        let obstacle = support::obstacle(input);
        let is_moving = change.is_some_and(SpecChange::is_moving);
        let ceilings = self.proposers.rescuer.probe().max().clone();
        let reach = self.proposers.rescuer.probe().reach().cloned();
        let shares = self.stake.shares().clone();
        let context = ProposerContext {
            shares: &shares,
            baseline: self.resizes.baseline(),
            templates: &self.templates,
            boosts: self.resizes.boosts(),
            ledger,
            ceilings: &ceilings,
            reach: reach.as_ref(),
            request: self.resizes.request().map(|request| (request.source(), request.target())),
            last_change,
            unfinished_change: last_change.filter(|_| is_unfinished),
            obstacle: obstacle.as_ref(),
            is_settled: pod.kubelet_agrees() || (!is_moving && pod.refusal().is_none()),

            is_shrinking: self.actuator.is_shrinking(),
            quiet_for: Duration::ZERO,
            is_paused: false,
        };
        self.victim.set_least(consent::least_sizes(input, self.resizes.baseline()).filter(|_| obstacle.is_none()));
        self.stake.update(input, &context);
        self.proposers.propose(input, context, out)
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
        holding.extend(warnings::about_thrashing(input));
        holding.extend(self.stake.warnings());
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
            && (!is_busy || request.source().rules().goes_first)
        {
            let actuator = (!was_moving).then_some(&mut self.actuator);
            (verdicts.request, driver) =
                request.step(input, ledger, |target| self.charger.objection(input, target), actuator, out);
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
        for Ended { info, target, verdict } in &verdicts.ended {
            // A rescue that has outwaited an outage is still needed.
            let asks_again = verdict.reason == Reason::TimedOut && info.rules().follows_need;
            if verdict.reason != Reason::Cancelled && !asks_again {
                self.proposers.failed(info.source(), input, target);
            }
            if info.source() == Source::Preemption {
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

        if self.resizes.spec_change_mut().is_some_and(|change| change.take_nudge(input.now, out)) {
            self.publisher.nudge();
        }
    }

    pub fn forget_annotations(&mut self) {
        self.publisher.forget_annotations();
    }

    /// A container has started or stopped.
    pub fn containers_changed(&mut self) {
        self.actuator.forget_failures();
    }

    pub fn spec_changed(&mut self, old: &Pod, pod: &Pod, config: &Config, now: Time) {
        let baseline = self.resizes.baseline().clone();
        let Some(source) = self.resizes.spec_changed(old, pod, now) else { return };
        self.proposers.rescuer.baseline_changed(&baseline, self.resizes.baseline(), now);
        if source != Source::Preemption {
            self.victim.drop_order();
        } else if self.charger.owed().is_some() {
            self.resizes.intent.apply(Change::QuotaRevoked, &pod.spec());
        }
        self.proposers.resized(config, now);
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
            (Caller::ReachProbe, _) => self.proposers.rescuer.dry_run_replied(result),
            (Caller::Placeholder, _) => self.placeholder.replied(result, now),
            (Caller::Victim, _) => self.victim.replied(result, now),
            (Caller::Kueue, Call::Charge(call)) => self.charger.replied(call, result),
            (Caller::Request, _) => {
                if let Call::Resize(_) = call {
                    self.resizes.sent.replied(result);
                }
                if let Some(request) = self.resizes.request_mut() {
                    if request.source() == Source::Rescue {
                        self.proposers.rescuer.patch_replied(result);
                    }
                    request.replied(result, pod, self.proposers.rescuer.emergency_limits(), now);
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
        self.proposers.rescuer.only_logged(now);
        self.placeholder.only_logged(now);
        self.has_leftovers = false;
        self.proposers.pause_all(now);
    }

    pub fn obey(&mut self, preemptor: &PodId, command: VictimCommand, now: Time) {
        self.victim.obey(preemptor, command, now);
    }

    pub fn victim(&self) -> &Victim {
        &self.victim
    }

    pub fn stake(&self) -> &Stake {
        &self.stake
    }

    pub fn stake_mut(&mut self) -> &mut Stake {
        &mut self.stake
    }

    pub fn request(&self) -> Option<&Request> {
        self.resizes.request()
    }

    pub fn baseline(&self) -> &Sizes {
        self.resizes.baseline()
    }

    /// Who changed the spec last.
    pub fn last_change(&self) -> Option<Source> {
        self.resizes.spec_change().map(|change| change.info().source())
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
        self.proposers.rescuer.emergency_limits()
    }

    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    pub fn calm(&self) -> Option<&Calm> {
        self.proposers.rescuer.calm()
    }

    pub fn effect_on_cache(&self) -> Cache {
        self.actuator.effect_on_cache()
    }

    pub fn is_idle(&self, pod: &Pod) -> bool {
        self.resizes.are_at_rest(pod)
            && !self.has_leftovers
            && !self.has_plans
            && !self.stake.is_active()
            && !self.witness.is_waiting()
            && self.victim.order().is_none()
            && self.publisher.is_idle()
            && self.emergency_limits().is_empty()
    }
}

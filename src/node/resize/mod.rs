//! A Pod's request and spec change: how each begins, hands over and ends, and whose doing each is.
//!
//! A *request* is a resize that is not in the Pod's spec yet. Once it is submitted it goes on as a *spec change*, as
//! does any patch of the spec by someone else. Both give the actuator a goal.

pub mod annotation;
pub mod recover;
pub mod report;
pub mod request;
pub mod sent_patches;
pub mod spec_change;
pub mod standalone;
pub mod write_ahead;

use self::annotation::RequestAnnotation;
use self::recover::{Recovered, UnfinishedRequest, recover};
use self::report::{Ended, Reportable};
use self::request::Request;
use self::sent_patches::{SentPatches, before_others, verdict_on};
use self::spec_change::SpecChange;
use super::intent::boosts::Boosts;
use super::intent::{Change, Intent};
use super::status::info::ResizeInfo;
use super::step::Input;
use crate::model::{Bytes, Limit, Pod, Reason, Scope, Sizes, Source, Status, Time, Verdict, annotations};

/// The resizes of one Pod: at most one request and one spec change.
#[derive(Debug)]
pub struct Resizes {
    request: Option<Request>,
    spec_change: Option<SpecChange>,
    annotation: RequestAnnotation,
    /// The user's request, while another resize has its place.
    displaced: Option<Box<Request>>,
    /// Those that have failed or were dropped since the last step.
    ended: Vec<Ended>,
    pub sent: SentPatches,
    pub intent: Intent,
    risk_checks: RiskChecks,
}

impl Resizes {
    /// `first` holds for a Pod that no agent has resized.
    pub fn recover(pod: &Pod, patches: Vec<Status>, first: Intent, now: Time) -> Self {
        let sent = SentPatches::recover(patches, pod);
        let Recovered { spec_change, request, annotation, intent } = recover(pod, &sent, first, now);
        let mut resizes = Self {
            request: None,
            spec_change,
            annotation,
            displaced: None,
            ended: Vec::new(),
            sent,
            intent,
            risk_checks: RiskChecks::recover(pod),
        };
        if let Some(growth) = resizes.sent.taken_back(0, pod).cloned() {
            resizes.intent = Intent::of(&growth);
            resizes.end_taken_back(ResizeInfo::of(&growth), growth.target.clone(), verdict_on(&growth), pod, now);
            return resizes;
        }
        let Some(UnfinishedRequest { info, target, condition }) = request else { return resizes };
        if info.source() == Source::Request && resizes.annotation != RequestAnnotation::Absent {
            let request = resizes.read_annotation(pod, info, now);
            resizes.request = request.map(|request| request.recovered_from(condition));
        } else {
            // A proposer that still wants its size asks again.
            resizes.end(
                info,
                target,
                Reason::Cancelled.because("The agent has restarted, and this resize is no longer asked for."),
            );
        }
        resizes
    }

    pub fn request(&self) -> Option<&Request> {
        self.request.as_ref()
    }

    pub fn request_mut(&mut self) -> Option<&mut Request> {
        self.request.as_mut()
    }

    pub fn spec_change(&self) -> Option<&SpecChange> {
        self.spec_change.as_ref()
    }

    pub fn spec_change_mut(&mut self) -> Option<&mut SpecChange> {
        self.spec_change.as_mut()
    }

    pub fn annotation(&self) -> &RequestAnnotation {
        &self.annotation
    }

    pub fn baseline(&self) -> &Sizes {
        self.intent.baseline()
    }

    pub fn boosts(&self) -> &Boosts {
        self.intent.boosts()
    }

    pub fn are_at_rest(&self, pod: &Pod) -> bool {
        self.request.is_none()
            && self.spec_change.as_ref().is_none_or(|change| change.needs_no_watch(pod))
            && self.annotation == RequestAnnotation::Absent
    }

    pub fn for_report(&mut self) -> Reportable<'_> {
        Reportable {
            request: self.request.as_mut().map(Request::for_report),
            spec_change: self.spec_change.as_mut().map(SpecChange::for_report),
            intent: &self.intent,
            annotation: &self.annotation,
        }
    }

    pub fn take_ended(&mut self) -> Vec<Ended> {
        std::mem::take(&mut self.ended)
    }

    /// The sizes before and after each new resize of a user's, once.
    pub fn take_risk_checks(&mut self, pod: &Pod) -> Vec<(&Sizes, Sizes)> {
        self.risk_checks.take(pod, self.spec_change.as_ref(), self.request.as_ref())
    }

    /// Begins the spec change from `old` to `pod`, and returns who asked for it. `None` if the agent has only taken
    /// back a growth that found no room.
    pub fn spec_changed(&mut self, old: &Pod, pod: &Pod, now: Time) -> Option<Source> {
        let spec = pod.spec();
        let verdict = self.spec_change.as_ref().and_then(|change| change.withdrawn_by(&spec));
        if let Some(verdict) = verdict.or_else(|| self.sent.taken_back(old.generation, pod).map(verdict_on))
            && let Some(growth) = self.spec_change.take()
        {
            self.end_taken_back(growth.into_info(), old.spec(), verdict, pod, now);
            return None;
        }
        // A spec that the kubelet never applied is not where this resize starts from.
        let previous = if old.is_resizing() && old.applied() != spec { old.applied() } else { old.spec() };
        let landed = self.sent.landed(old.generation, pod);
        let before_others = landed.map_or(old.spec(), |own| before_others(&old.spec(), own, &spec));
        let landed = landed.filter(|own| own.target == spec).map(ResizeInfo::of);
        let info = match self.hand_over_request(&old.spec(), &spec).or(landed) {
            Some(info) => info.starting_from(previous),
            None => ResizeInfo::new(Source::Spec, None, now, previous),
        };
        let source = info.source();
        self.risk_checks.spec_change = source == Source::Spec;
        let boosts = self.boosts().clone();
        let was_applied = *info.previous() == old.spec();
        self.intent.apply(Change::Resized { by: source, old: &before_others, was_applied }, &spec);
        if source == Source::Request {
            self.choose_named_values(old, &spec);
        }
        let info = if source == Source::Boost {
            self.resume_after_boost(old, &boosts).unwrap_or(info)
        } else {
            // Taking this change back must not bring back a boost that nothing would end any more.
            let previous = boosts.without_replaced(info.previous().clone(), &spec);
            info.starting_from(previous)
        };
        self.spec_change = Some(SpecChange::after(old, info, now));
        Some(source)
    }

    /// The spec is back at the sizes that a growth to `target` started from.
    fn end_taken_back(&mut self, info: ResizeInfo, target: Sizes, verdict: Verdict, pod: &Pod, now: Time) {
        self.spec_change = Some(SpecChange::left_to_kubelet(ResizeInfo::new(Source::Spec, None, now, pod.spec()), now));
        self.intent.apply(Change::TakenBack { of: info.source() }, &pod.spec());
        self.end(info, target, verdict);
    }

    /// The record of a resize that was waiting for room when a boost gave way to it. That resize goes on.
    fn resume_after_boost(&mut self, old: &Pod, boosts: &Boosts) -> Option<ResizeInfo> {
        let is_overtaken = |change: &mut SpecChange| change.is_applying() && change.info().source() != Source::Boost;
        let info = self.spec_change.take_if(|change| old.refusal().is_some() && is_overtaken(change))?.into_info();
        let previous = boosts.without(info.previous().clone(), self.baseline());
        Some(info.clone().starting_from(previous).continuing(info))
    }

    /// A value that the request annotation names is the user's choice, even if a rescue had set it already.
    fn choose_named_values(&mut self, pod: &Pod, spec: &Sizes) {
        let named = annotation::named_values(pod).unwrap_or_default();
        self.intent.apply(Change::Chosen(&named.shared_with(spec)), spec);
        self.intent.keep_boosts_in(spec);
    }

    /// Begins the shrink from limits that are `held` in the kernel alone down to the spec's.
    pub fn return_to_spec(&mut self, held: Sizes, now: Time) {
        self.spec_change = Some(SpecChange::new(ResizeInfo::new(Source::GiveBack, None, now, held), now));
    }

    /// No request outlasts a change of the spec. Returns its record if the new spec is its doing.
    fn hand_over_request(&mut self, old: &Sizes, new: &Sizes) -> Option<ResizeInfo> {
        let request = self.request.as_ref()?;
        let is_users = request.is_users();
        if request.led_to(new) {
            if is_users {
                self.annotation.mark_served();
            }
            return self.request.take().map(|request| request.into_parts().0);
        }
        if is_users && overlaps(request.target(), old, new) {
            self.end_request(Reason::Conflict.because(format!(
                "Someone changed the same resources in the spec meanwhile ({}), and the later change wins.",
                new.describe_from(old)
            )));
        } else {
            self.withdraw_request();
        }
        None
    }

    /// The kubelet reports the new size of a container in a crash loop, but leaves its Pod's cgroup too small.
    pub fn notice_stuck_pod(&mut self, input: &Input) {
        let pod = input.pod;
        let wanted: Option<Bytes> = pod.limit(|container| container.spec.limits.memory);
        let held = input.cgroups.get(&Scope::Pod).map(|reading| reading.memory_max);
        let (Some(wanted), Some(Limit::At(held))) = (wanted, held) else { return };
        let was_resized = pod.generation > 1;
        if was_resized && self.spec_change.is_none() && held < wanted && !held.stands_for(wanted) {
            let info = ResizeInfo::new(Source::Spec, None, input.now, pod.spec());
            self.spec_change = Some(SpecChange::new(info, input.now));
        }
    }

    /// Drops the user's request if its annotation was removed or rewritten.
    pub fn check_annotation(&mut self, pod: &Pod) {
        if !self.annotation.is_outdated(pod) {
            return;
        }
        self.annotation = RequestAnnotation::Absent;
        self.displaced = None;
        if self.request.as_ref().is_some_and(Request::is_users) {
            if pod.annotations.request.is_none() {
                self.end_request(
                    Reason::Cancelled.because("The resize request was removed. The Pod keeps the limits it had."),
                );
            }
            self.request = None;
        }
    }

    pub fn notice_annotation(&mut self, pod: &Pod, now: Time) {
        self.annotation.notice(pod, now);
    }

    /// Begins what the open request annotation asks for.
    pub fn begin_users_request(&mut self, pod: &Pod, now: Time) {
        let Some(since) = self.annotation.open_since() else { return };
        let info = ResizeInfo::new(Source::Request, annotation::id(pod), since, pod.spec());
        self.request = match (self.read_annotation(pod, info, now), self.displaced.take()) {
            (Some(request), Some(earlier)) => Some(request.continuing(*earlier)),
            (request, _) => request,
        };
        self.risk_checks.request = true;
    }

    /// `None` if the annotation has a mistake, or asks for the sizes that the spec has already.
    fn read_annotation(&mut self, pod: &Pod, info: ResizeInfo, now: Time) -> Option<Request> {
        match annotation::target(pod, self.baseline()) {
            Ok(target) if target != pod.spec() => return Some(Request::new(info, target, now)),
            Ok(target) => {
                self.annotation.mark_served();
                self.choose_named_values(pod, &target);
                match self.spec_change.as_mut().filter(|change| change.is_applying()) {
                    Some(change) => change.adopt(info),
                    None => self.spec_change = Some(SpecChange::new(info, now)),
                }
            }
            Err(cause) => self.end(info, pod.spec(), Reason::InvalidRequest.because(format!("{cause}."))),
        }
        None
    }

    pub fn begin_request(&mut self, source: Source, target: Sizes, pod: &Pod, now: Time) {
        if source == Source::Boost {
            self.intent.begin_boost(&pod.spec(), &target);
        }
        let last = self.spec_change.as_ref().map(SpecChange::info);
        let info = ResizeInfo::new(source, None, now, pod.spec()).following(last);
        self.request = Some(Request::new(info, target, now));
    }

    /// A user's request stays open, and begins again later. One of the agent's own is cancelled.
    pub fn withdraw_request(&mut self) {
        if let Some(users) = self.request.take_if(|request| request.is_users()) {
            self.displaced = Some(users.into());
        } else if self.request.as_ref().is_some_and(Request::has_waited) {
            self.end_request(Reason::Cancelled.because("The agent's own resize is no longer needed."));
        }
        self.request = None;
    }

    pub fn end_request(&mut self, verdict: Verdict) {
        let Some(request) = self.request.take() else { return };
        // A patch that got no answer may still land, and its boost then needs its record.
        if request.source() == Source::Boost && !self.sent.has(request.target()) {
            self.intent.keep_boosts_in(request.info().previous());
        }
        let (info, target) = request.into_parts();
        self.end(info, target, verdict);
    }

    /// For a Pod that the agent no longer serves.
    pub fn cancel_all(&mut self, pod: &Pod) {
        let why = format!("The Pod is now outside the agent's reach ({}, or its namespaces).", annotations::IGNORE);
        let verdict = Reason::Cancelled.because(why);
        // The change is dropped in any case. Only a condition that is left open needs a last word.
        if let Some(info) = self.spec_change.take().map(SpecChange::into_info).filter(ResizeInfo::is_open) {
            self.end(info, pod.spec(), verdict.clone());
        }
        if self.request.as_ref().is_some_and(Request::has_waited) {
            self.end_request(verdict);
        }
        self.request = None;
    }

    /// After `--dry-run` has only logged a write or a patch: nothing has changed, so there is nothing to wait for.
    pub fn drop_all(&mut self) {
        self.request = None;
        self.spec_change = None;
        self.annotation.mark_failed();
    }

    fn end(&mut self, info: ResizeInfo, target: Sizes, mut verdict: Verdict) {
        if info.source() == Source::Request && self.annotation.dates_from(info.since()) {
            if !matches!(self.annotation, RequestAnnotation::Served { .. }) {
                self.annotation.mark_failed();
            }
            if verdict.reason != Reason::InvalidRequest {
                let retry = format!("The resize changed nothing; a new {} tries it again.", annotations::REQUEST_ID);
                verdict = verdict.and(&retry);
            }
        }
        self.ended.push(Ended { info, target, verdict });
    }
}

/// Whether the way from `old` to `target` and the way to `new` change any of the same values.
fn overlaps(target: &Sizes, old: &Sizes, new: &Sizes) -> bool {
    let ours = target.changes_from(old);
    let theirs = new.changes_from(old);
    old.with(&ours).with(&theirs) != old.with(&theirs).with(&ours)
}

/// Which of a user's resizes have yet to have their risks recorded as events. That is done once, and only for a resize
/// that goes ahead.
#[derive(Debug)]
struct RiskChecks {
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
            due.extend(spec_change.map(|change| (change.info().previous(), pod.spec())));
        }
        if self.request && pod.annotations.confirmation_gate().is_none() {
            self.request = false;
            let users = request.filter(|request| request.is_users());
            due.extend(users.map(|request| (request.info().previous(), request.target().clone())));
        }
        due
    }
}

//! One Pod: its latest version, its history, and the calls and writes that are under way for it.

use std::time::Duration;

use super::guard;
use super::history::{Histories, History};
use super::interval::Sample;
use super::ledger::{Ledger, Via};
use super::mandate::{Lineage, Mandate};
use super::misreports::Misreports;
use super::namespaces::Namespace;
use super::preemption::Campaign;
use super::resizes::Resizes;
use super::retry::Retry;
use super::turn::{Context, Turn};
use super::{support, wording, yielding};
use crate::model::{
    Call, CallError, Charge, Config, Observation, Owner, Pod, PodExtras, Scope, Sight, Time, WriteError,
};

/// Between samples of an idle Pod.
pub const SWEEP: Duration = Duration::from_secs(10);
/// How long the API server's word on a Pod counts as fresh.
const FRESH: Duration = Duration::from_secs(10);
/// An API server that has just started denies every right. A denial that lasts this long is meant.
const DENIAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Track {
    /// With the kubelet's reports corrected by `misreports`.
    pub pod: Pod,
    pub extras: PodExtras,
    misreports: Misreports,
    /// When the API server last vouched for `pod`.
    vouched: Time,
    /// When the last dry run that passed was sent.
    confirmed: Time,
    began: Time,
    pub histories: Histories,
    pub state: Resizes,
    lineage: Lineage,
    pub campaign: Campaign,
    /// It is the agent's own Pod.
    own: bool,
    /// The cgroups have been read in full since the Pod last changed.
    looked: bool,
    pub writing: bool,
    call: Option<Call>,
    call_sent: Time,
    call_retry: Retry,
    /// Since when every call has been denied.
    denied: Option<Time>,
}

impl Track {
    pub fn new(mut pod: Pod, extras: PodExtras, own: bool, now: Time) -> Self {
        let mut misreports = Misreports::default();
        misreports.correct(&mut pod, now);
        Self {
            state: Resizes::resume(&pod, now),
            pod,
            extras,
            misreports,
            vouched: now,
            confirmed: Time::default(),
            began: now,
            histories: Histories::new(),
            lineage: Lineage::Unknown,
            campaign: Campaign::default(),
            own,
            looked: false,
            writing: false,
            call: None,
            call_sent: now,
            call_retry: Retry::default(),
            denied: None,
        }
    }

    /// Whether the Pod needs more than the sweep's sample.
    pub fn is_active(&self) -> bool {
        let (state, notes) = (&self.state, &self.pod.annotations);
        !self.looked
            || state.change.is_some()
            || state.ticket.is_some()
            || !state.reporter.is_idle()
            || notes.request.is_some()
            || notes.delegates()
            || self.pod.kueue.is_some()
            || state.yielder.order.is_some()
            || !notes.floors.is_empty()
    }

    /// Whether it may be shrunk or evicted for a Pod of higher priority.
    pub fn may_yield(&self, config: &Config) -> bool {
        let busy = self.state.yielder.order.is_some() || self.state.request.is_some() || !self.pod.kubelet_agrees();
        self.is_served(config) && self.pod.phase.is_live() && !self.own && !busy && !yielding::is_untouchable(&self.pod)
    }

    /// Whether it consents to a shrink, but has not been watched for long enough to say how much it can spare.
    pub fn is_unmeasured(&self, config: &Config, now: Time) -> bool {
        self.pod.annotations.min.is_some() && now.since(self.began) < config.shrink.observe + SWEEP * 2
    }

    /// Whether the agent may write to the Pod's cgroups at all.
    pub fn is_writable(&self, config: &Config) -> bool {
        self.is_served(config) && !self.own && support::unsupported_with(&self.pod, &self.extras).is_none()
    }

    fn is_served(&self, config: &Config) -> bool {
        config.namespaces.covers(&self.pod.id.namespace) && !self.pod.annotations.ignore
    }

    pub fn update(&mut self, mut new: Pod, extras: PodExtras, now: Time) {
        self.misreports.correct(&mut new, now);
        self.extras = extras;
        let old = std::mem::replace(&mut self.pod, new);
        let (pod, state) = (&self.pod, &mut self.state);
        (self.vouched, self.looked) = (now, false);
        // A call that failed on an outdated Pod need not wait any longer.
        if self.call_retry.cause == Some(CallError::Stale.to_string()) {
            self.call_retry = Retry::default();
        }
        if old.containers.iter().map(|c| &c.running).ne(pod.containers.iter().map(|c| &c.running)) {
            state.mover.reset();
        }
        for (was, is) in
            old.containers.iter().zip(&pod.containers).filter(|(was, is)| was.last_oom_kill != is.last_oom_kill)
        {
            if let Some((history, limit)) = self.histories.get_mut(&is.name).zip(was.applied().limits.memory) {
                history.reached(limit, is.last_oom_kill.unwrap_or(now).min(now));
            }
        }
        if old.containers.iter().map(|c| c.spec).ne(pod.containers.iter().map(|c| c.spec)) {
            state.spec_changed(&old, pod, now);
            self.histories.values_mut().for_each(|history| history.cpu.limit_changed());
        }
        if state.ticket.as_ref().is_some_and(|ticket| Some(&ticket.digest) != pod.annotations.request_digest().as_ref())
        {
            state.void_ticket(pod);
        }
    }

    pub fn sampled(&mut self, container: &str, sample: Sample, config: &Config, now: Time) {
        let Some(spec) = self.pod.container(container) else { return };
        let started = spec.running.as_ref().map(|instance| instance.started.min(now));
        if !self.histories.contains_key(container) {
            let mut history = History::new(sample, now);
            history.look_back(spec.applied().limits.memory.into(), started.unwrap_or(now));
            if let Some((at, limit)) = spec.last_oom_kill.zip(spec.applied().limits.memory) {
                history.reached(limit, at.min(now));
            }
            self.histories.insert(container.to_owned(), history);
        }
        if let Some(history) = self.histories.get_mut(container) {
            history.started = started;
            history.record(sample, self.state.mover.effect_on_cache(), config.shrink.observe, now);
        }
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.writing = false;
        self.state.mover.finished(result, now);
    }

    pub fn published(&mut self, result: Result<(), CallError>, now: Time) {
        self.state.reporter.finished(result, now);
    }

    pub fn called(&mut self, result: Result<Vec<Owner>, CallError>, now: Time) {
        let denied = self.denied.take().unwrap_or(now);
        let result = &match result {
            Err(CallError::Unauthorized(cause)) if now.since(denied) >= DENIAL => Err(CallError::Rejected(cause)),
            Err(error @ CallError::Unauthorized(_)) => {
                self.denied = Some(denied);
                Err(error)
            }
            other => other,
        };
        let (Some(call), state, outcome) = (self.call.take(), &mut self.state, result.as_ref().map(drop)) else {
            return;
        };
        let on_this_version = matches!(call, Call::Validate(_) | Call::Resize(_) | Call::RemoveRequest);
        if matches!(call, Call::Validate(_)) && outcome.is_ok() {
            self.confirmed = self.call_sent;
        }
        let for_order = state.yielder.replied(&call, outcome, now);
        let mut for_request = false;
        match (call, result, &mut state.request) {
            (Call::FindOwner, Ok(owners), _) => self.lineage = Lineage::Known(owners.clone()),
            (Call::Charge(call), ..) => state.accountant.replied(call, outcome),
            (Call::Validate(_) | Call::Resize(_), _, Some(request)) if !for_order => {
                for_request = request.replied(outcome, &self.pod, now);
            }
            _ => {}
        }
        match result {
            Ok(_) if on_this_version => (self.vouched, self.call_retry) = (now, Retry::default()),
            Ok(_) => self.call_retry = Retry::default(),
            // A request decides for itself when to ask again.
            Err(CallError::OverQuota(_) | CallError::Rejected(_)) if for_request => {}
            Err(error) => self.call_retry.failed(error.to_string(), now),
        }
    }

    /// In a dry run nothing was written, so there is nothing to wait for.
    pub fn rehearsed(&mut self, now: Time) {
        (self.writing, self.call) = (false, None);
        let state = &mut self.state;
        (state.change, state.request, state.ticket_spent) = (None, None, false);
        state.mover.rehearsed(now);
        state.initiative.rest(now);
        state.ticket.iter_mut().for_each(|ticket| ticket.failed = true);
    }

    pub fn step(
        &mut self,
        seen: Result<(Observation, Sight), String>,
        config: &Config,
        namespace: Option<&Namespace>,
        charges: Option<&[Charge]>,
        ledger: &mut Ledger,
        now: Time,
    ) -> Turn {
        let mut turn = Turn::default();
        let unreadable = seen.as_ref().err().cloned();
        let (seen, Sight { records, abilities }) = seen.unwrap_or_default();
        self.state.mover.abilities = abilities;
        self.misreports.learn(&mut self.pod, now, &mut turn);
        for (scope, reading) in &seen {
            if let Scope::Container(name) = scope {
                self.sampled(name, Sample { usage: reading.usage, record: records.get(name).copied() }, config, now);
                self.histories.get_mut(name).into_iter().for_each(|history| history.cpu.record(reading.cpu_time, now));
            }
        }
        let can_call = self.call.is_none() && self.call_retry.is_due(now, &mut turn);
        let served = self.is_served(config);
        let fresh = now.since(self.vouched) < FRESH;
        let mandate = Mandate::of(&self.pod, namespace, &self.lineage);
        let cx = Context {
            mandate,
            charges,
            relief: &self.campaign.relief,
            pod: &self.pod,
            extras: &self.extras,
            seen: &seen,
            abilities,
            histories: &self.histories,
            config,
            now,
            fresh,
            confirmed: self.confirmed,
            can_call,
        };
        let state = &mut self.state;
        if !std::mem::replace(&mut self.looked, true) {
            state.notice_stuck_pod(&cx);
        }

        let obstacle = match unreadable {
            _ if self.own => Some(support::left_to_kubelet("It is the agent's own Pod")),
            Some(cause) => Some(wording::broken(&cause)),
            None => None,
        };
        if served {
            state.serve(&cx, obstacle, ledger, &mut turn);
        } else {
            state.let_go(&cx, &mut turn);
        }
        if state.request.is_none() {
            ledger.set_claim(&cx.pod.id.uid, Via::Request, None);
        }
        let guarded = if served && cx.pod.annotations.guard && cx.pod.phase.is_live() {
            mandate.may_guard()
        } else {
            Some(false)
        };
        if guarded == Some(true) {
            turn.wake_by(now.next_sample(guard::SAMPLE));
        }
        state.reporter.flush(guard::revisions(&cx, guarded, state.reporter.floors_written), now, &mut turn);

        self.writing = turn.writes();
        if turn.call().is_some() {
            self.call_sent = now;
        }
        self.call = turn.call().cloned().or(self.call.take());
        turn
    }
}

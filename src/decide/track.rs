//! Everything about one Pod: it sorts what the watch shows into changes and requests, and gives each its turn.

use std::time::Duration;

use super::change::{Change, Stage};
use super::history::{Histories, History};
use super::ledger::{Ledger, Via};
use super::mover::Mover;
use super::reporter::{News, Reporter, Story};
use super::request::Request;
use super::resume::resume;
use super::retry::Retry;
use super::turn::{Context, Turn};
use super::warnings::{self, Warnings};
use super::{guard, support, validate, wording};
use crate::model::{
    Action, Bytes, Call, CallError, Config, Limit, Observation, Pod, Reason, Scope, Sizes, Source, Status, Ticket,
    Time, Usage, Verdict, WriteError, annotations, parse_duration, text,
};

/// Between samples of an idle Pod.
pub const SWEEP: Duration = Duration::from_secs(10);
/// How long the API server's word on a Pod counts as fresh.
const FRESH: Duration = Duration::from_secs(10);
const MAX_ID: usize = 256;

#[derive(Debug)]
pub struct Track {
    pub pod: Pod,
    /// When the API server last vouched for `pod`.
    vouched: Time,
    pub histories: Histories,
    state: State,
    /// It is the agent's own Pod.
    own: bool,
    /// The cgroups have been read in full since the Pod last changed.
    looked: bool,
    pub writing: bool,
    call: Option<Call>,
    call_retry: Retry,
}

/// The part of a track that a turn changes.
#[derive(Debug, Default)]
struct State {
    change: Option<Change>,
    request: Option<Request>,
    /// The request annotation that has been taken up.
    ticket: Option<Ticket>,
    /// That request is in the spec, so its annotation is to be removed.
    ticket_spent: bool,
    /// Stories that ended between turns, with their targets.
    endings: Vec<(Story, Sizes, Verdict)>,
    /// The sizes that the user chose.
    baseline: Sizes,
    /// A user's resize has yet to be checked for risks.
    unvetted: bool,
    mover: Mover,
    reporter: Reporter,
    warnings: Warnings,
}

impl Track {
    pub fn new(pod: Pod, own: bool, now: Time) -> Self {
        let resumed = resume(&pod, now);
        let mut state = State {
            change: resumed.change,
            ticket: resumed.ticket,
            baseline: resumed.baseline.unwrap_or_else(|| pod.spec()),
            ..State::default()
        };
        state.reporter.shown = pod.condition.as_ref().map(|shown| shown.reason.condition());
        if let Some((story, target)) = resumed.unfinished {
            if state.ticket.is_some() && story.source == Source::Request {
                state.take_up(&pod, story, now);
            } else {
                state.endings.push((story, target, Reason::Cancelled.because("The request is gone.")));
            }
        }
        let (histories, call_retry) = (Histories::new(), Retry::default());
        Self { pod, vouched: now, histories, state, own, looked: false, writing: false, call: None, call_retry }
    }

    /// Whether the Pod needs more than the sweep's sample.
    pub fn is_active(&self) -> bool {
        let (state, notes) = (&self.state, &self.pod.annotations);
        !self.looked
            || state.change.is_some()
            || state.ticket.is_some()
            || !state.reporter.is_idle()
            || notes.request.is_some()
            || notes.guard
            || !notes.floors.is_empty()
    }

    pub fn update(&mut self, new: Pod, now: Time) {
        let old = std::mem::replace(&mut self.pod, new);
        let (pod, state) = (&self.pod, &mut self.state);
        (self.vouched, self.looked) = (now, false);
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
        }
        if state.ticket.as_ref().is_some_and(|ticket| Some(&ticket.digest) != pod.annotations.request_digest().as_ref())
        {
            (state.ticket, state.ticket_spent) = (None, false);
            let request = state.request.take_if(|request| request.story.source == Source::Request);
            if let Some(request) = request.filter(|_| pod.annotations.request.is_none()) {
                let verdict = Reason::Cancelled.because("The request was removed. The Pod keeps the limits it had.");
                state.endings.push((request.story, request.target, verdict));
            }
        }
    }

    pub fn sampled(&mut self, container: &str, usage: Usage, config: &Config, now: Time) {
        let Some(spec) = self.pod.container(container) else { return };
        let started = spec.running.as_ref().map(|instance| instance.started.min(now));
        if !self.histories.contains_key(container) {
            let mut history = History::new(usage, now);
            history.look_back(spec.applied().limits.memory.into(), started.unwrap_or(now));
            if let Some((at, limit)) = spec.last_oom_kill.zip(spec.applied().limits.memory) {
                history.reached(limit, at.min(now));
            }
            self.histories.insert(container.to_owned(), history);
        }
        if let Some(history) = self.histories.get_mut(container) {
            history.started = started;
            history.record(usage, config.shrink.observe, now);
        }
    }

    pub fn written(&mut self, result: Result<(), WriteError>, now: Time) {
        self.writing = false;
        self.state.mover.finished(result, now);
    }

    pub fn published(&mut self, result: Result<(), CallError>, now: Time) {
        self.state.reporter.finished(result, now);
    }

    pub fn called(&mut self, result: &Result<(), CallError>, now: Time) {
        if let (Some(Call::Validate(_) | Call::Resize(_)), Some(request)) = (self.call.take(), &mut self.state.request)
        {
            request.replied(result, now);
        }
        match result {
            Ok(()) => (self.vouched, self.call_retry) = (now, Retry::default()),
            // The watch is about to show the newer Pod, and that ends the pause.
            Err(CallError::Stale) if self.call_retry.failures == 0 && now.since(self.vouched) < FRESH => {
                self.call_retry.pause(Duration::from_millis(20), now);
            }
            Err(CallError::OverQuota(_)) => {}
            Err(error) => self.call_retry.failed(error.to_string(), now),
        }
    }

    /// In a dry run nothing was written, so there is nothing to wait for.
    pub fn rehearsed(&mut self) {
        (self.writing, self.call) = (false, None);
        let state = &mut self.state;
        (state.change, state.request, state.mover, state.ticket_spent) = (None, None, Mover::default(), false);
        state.ticket.iter_mut().for_each(|ticket| ticket.failed = true);
    }

    pub fn step(&mut self, seen: Result<Observation, String>, config: &Config, ledger: &mut Ledger, now: Time) -> Turn {
        let mut turn = Turn::default();
        let (seen, unreadable) = seen.map_or_else(|cause| (Observation::new(), Some(cause)), |seen| (seen, None));
        for (scope, reading) in &seen {
            if let Scope::Container(name) = scope {
                self.sampled(name, reading.usage, config, now);
            }
        }
        let can_call = self.call.is_none() && self.call_retry.is_due(now, &mut turn);
        let fresh = now.since(self.vouched) < FRESH;
        let cx = Context { pod: &self.pod, seen: &seen, histories: &self.histories, config, now, fresh, can_call };
        let state = &mut self.state;
        if !std::mem::replace(&mut self.looked, true) {
            state.notice_stuck_pod(&cx);
        }

        let served = config.namespaces.covers(&cx.pod.id.namespace) && !cx.pod.annotations.ignore;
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
        let guarded = served && cx.pod.annotations.guard && cx.pod.phase.is_live();
        if guarded {
            turn.wake_by(now + guard::SAMPLE);
        }
        state.reporter.flush(guard::revisions(&cx, guarded, state.reporter.floors_written), now, &mut turn);

        self.writing = turn.writes();
        self.call = turn.call().cloned().or(self.call.take());
        turn
    }
}

impl State {
    fn spec_changed(&mut self, old: &Pod, pod: &Pod, now: Time) {
        let spec = pod.spec();
        let previous = if old.is_resizing() && old.applied() != spec { old.applied() } else { old.spec() };
        let mut story = Story::new(Source::Spec, None, now, previous.clone());
        match self.request.take() {
            Some(request) if request.led_to(&spec) => {
                self.ticket_spent |= request.story.source == Source::Request;
                story = request.story;
                story.previous = previous;
            }
            Some(request)
                if request.story.source == Source::Request && overlaps(&request.target, &old.spec(), &spec) =>
            {
                let verdict = Reason::Conflict.because(format!(
                    "Someone changed the same resources in the spec meanwhile ({}), and the later word counts.",
                    spec.describe_from(&old.spec())
                ));
                self.endings.push((request.story, request.target, verdict));
            }
            // A user's request is taken up again, on top of the new spec.
            _ => {}
        }
        self.unvetted = story.source == Source::Spec;
        self.baseline = spec;
        self.mover.reset();
        self.change = Some(Change::between(old, pod, story, now));
    }

    /// The kubelet reports the new size of a container in a crash loop, but leaves its Pod's cgroup too small.
    fn notice_stuck_pod(&mut self, cx: &Context) {
        let limit: Option<Bytes> = cx.pod.limit(|container| container.spec.limits.memory);
        let held = cx.seen.get(&Scope::Pod).map(|reading| reading.memory_max);
        if let (Some(limit), Some(Limit::At(held)), None, 2..) = (limit, held, &self.change, cx.pod.generation)
            && held < limit
            && !held.stands_for(limit)
        {
            self.change =
                Some(Change::new(Story::new(Source::Spec, None, cx.now, cx.pod.spec()), Stage::Moving, cx.now));
        }
    }

    /// Turns the request annotation into a request, or into the reason why it is none.
    fn take_up(&mut self, pod: &Pod, story: Story, now: Time) {
        let notes = &pod.annotations;
        let read = || {
            if notes.request_id.as_ref().is_some_and(|id| id.chars().count() > MAX_ID) {
                return Err(format!("{}: it is over the limit of {MAX_ID} characters", annotations::REQUEST_ID));
            }
            if let Some(timeout) = &notes.timeout {
                parse_duration(timeout).map_err(|cause| format!("{}: {cause}", annotations::TIMEOUT))?;
            }
            let changes = validate::read(pod, notes.request.as_deref().unwrap_or_default());
            changes
                .and_then(|changes| validate::target(pod, &changes))
                .map_err(|cause| format!("{}: {cause}", annotations::REQUEST))
        };
        match read() {
            Ok(target) if target == pod.spec() => {
                self.ticket_spent = true;
                let mut story = story;
                if let Some(change) = self.change.as_mut().filter(|change| change.stage == Stage::Moving) {
                    story.previous.clone_from(&change.story.previous);
                    change.story = story;
                } else {
                    self.change = Some(Change::new(story, Stage::Moving, now));
                }
                self.baseline = target;
            }
            Ok(target) => {
                self.unvetted = story.reason().is_none();
                self.request = Some(Request::new(story, target, now));
            }
            Err(cause) => self.endings.push((story, pod.spec(), Reason::InvalidRequest.because(format!("{cause}.")))),
        }
    }

    fn read_request(&mut self, cx: &Context) {
        let notes = &cx.pod.annotations;
        let Some(digest) = notes.request_digest() else { return };
        let ticket = self.ticket.get_or_insert(Ticket { digest, since: cx.now, failed: false });
        let ending =
            self.endings.iter().any(|(story, ..)| story.source == Source::Request && story.since == ticket.since);
        if !ticket.failed && !ending && !self.ticket_spent && self.request.is_none() {
            let id = notes.request_id.as_ref().map(|id| id.chars().take(MAX_ID).collect());
            let story = Story::new(Source::Request, id, ticket.since, cx.pod.spec());
            self.take_up(cx.pod, story, cx.now);
        }
    }

    fn serve(&mut self, cx: &Context, obstacle: Option<Verdict>, ledger: &mut Ledger, turn: &mut Turn) {
        self.read_request(cx);
        self.warn(cx, turn);
        if self.ticket_spent {
            cx.call(turn, Call::RemoveRequest);
        }
        let (mut on_request, mut on_change) = (None, None);
        if let Some(obstacle) = obstacle {
            self.mover.lose_sight(turn);
            on_change = self.change.as_ref().filter(|change| change.stage == Stage::Moving).map(|_| obstacle.clone());
            on_request = Some(obstacle);
        } else {
            let earlier_moves = self.change.as_ref().is_some_and(Change::is_moving);
            if let Some(request) = &mut self.request {
                on_request = request.step(cx, ledger, (!earlier_moves).then_some(&mut self.mover), turn);
            }
            if !self.request.as_ref().is_some_and(|request| request.drives_mover) {
                match &mut self.change {
                    Some(change) => on_change = change.step(cx, ledger, &mut self.mover, turn),
                    None => self.tidy(cx, turn),
                }
            }
        }
        if let Some(verdict) = on_request {
            self.report_request(verdict, cx, turn);
        }
        self.report_change(on_change, cx, turn);
        self.report_endings(cx, turn);
    }

    /// A Pod with no change falls back to the sweep, so a leftover keeps one for it.
    fn tidy(&mut self, cx: &Context, turn: &mut Turn) {
        if !self.mover.tidy(cx.seen, cx.now, turn) && self.change.is_none() {
            self.change =
                Some(Change::new(Story::new(Source::Spec, None, cx.now, cx.pod.spec()), Stage::Abandoned, cx.now));
        }
    }

    /// The Pod is ignored, or outside the agent's namespaces. Only what was under way is ended.
    fn let_go(&mut self, cx: &Context, turn: &mut Turn) {
        let request = self.request.take().map(|request| (request.story, request.target));
        let change = self.change.take().map(|change| (change.story, cx.pod.spec()));
        for (story, target) in change.into_iter().chain(request) {
            if story.reason().is_some_and(|reason| !reason.is_outcome()) {
                let why =
                    format!("The Pod is now outside the agent's reach ({}, or its namespaces).", annotations::IGNORE);
                self.endings.push((story, target, Reason::Cancelled.because(why)));
            }
        }
        self.tidy(cx, turn);
        self.report_endings(cx, turn);
    }

    fn warn(&mut self, cx: &Context, turn: &mut Turn) {
        if std::mem::take(&mut self.unvetted) {
            let risks = match (&self.request, &self.change) {
                (Some(request), _) => warnings::about_shrink(cx, &request.story.previous, &request.target),
                (_, Some(change)) => warnings::about_shrink(cx, &change.story.previous, &cx.pod.spec()),
                _ => Vec::new(),
            };
            turn.actions.extend(risks.into_iter().map(Action::Event));
        }
        self.warnings.update(warnings::about_timeout(cx).into_iter().collect(), turn);
    }

    fn report_request(&mut self, verdict: Verdict, cx: &Context, turn: &mut Turn) {
        let Some(mut request) = self.request.take() else { return };
        let pod_is_over = !cx.pod.phase.is_live() && cx.pod.phase != crate::model::Phase::Unknown;
        if verdict.reason.is_outcome() {
            self.endings.push((request.story, request.target, verdict));
        } else if pod_is_over && request.story.reason().is_some_and(|reason| reason != Reason::NotRunning) {
            self.endings.push((request.story, request.target, Reason::Cancelled.because(verdict.message)));
        } else {
            if request.story.tell(&verdict, cx.now, turn) == News::Changed {
                self.show(&request.story, request.target.clone(), &verdict, cx);
            }
            self.request = Some(request);
        }
    }

    /// While a request is on show, a change speaks through its events alone.
    fn report_change(&mut self, verdict: Option<Verdict>, cx: &Context, turn: &mut Turn) {
        let Some(mut change) = self.change.take() else { return };
        let on_show = self.request.as_ref().is_none_or(|request| request.story.reason().is_none());
        if let Some(verdict) = verdict
            && change.story.tell(&verdict, cx.now, turn) == News::Changed
        {
            if on_show {
                self.show(&change.story, cx.pod.spec(), &verdict, cx);
            }
            if self.request.is_some() {
                turn.wake_by(cx.now);
            }
        }
        if change.wants_nudge(cx.now, turn) {
            self.reporter.nudge();
        }
        self.change = Some(change);
    }

    fn report_endings(&mut self, cx: &Context, turn: &mut Turn) {
        for (mut story, target, mut verdict) in std::mem::take(&mut self.endings) {
            let is_its = |ticket: &&mut Ticket| story.source == Source::Request && story.since == ticket.since;
            if let Some(ticket) = self.ticket.as_mut().filter(is_its) {
                ticket.failed = true;
                if verdict.reason != Reason::InvalidRequest {
                    verdict = verdict.and(&format!(
                        "The request changed nothing; a new {} tries it again.",
                        annotations::REQUEST_ID
                    ));
                }
            }
            story.tell(&verdict, cx.now, turn);
            self.show(&story, target, &verdict, cx);
            self.mover.reset();
            turn.wake_by(cx.now);
        }
    }

    fn show(&mut self, story: &Story, target: Sizes, verdict: &Verdict, cx: &Context) {
        let status = Status {
            version: Status::VERSION,
            uid: cx.pod.id.uid.to_string(),
            id: story.id.clone(),
            source: story.source,
            outcome: verdict.reason,
            generation: cx.pod.generation,
            since: story.since,
            previous: story.previous.clone(),
            target,
            baseline: self.baseline.clone(),
            request: self.ticket.clone().filter(|_| !self.ticket_spent),
            nudge: None,
        };
        self.reporter.show(status, text::plain(&verdict.message, 1000), cx.now);
    }
}

/// Whether the way from `old` to `target` and the way to `new` change any of the same values.
fn overlaps(target: &Sizes, old: &Sizes, new: &Sizes) -> bool {
    let (ours, theirs) = (target.changes_from(old), new.changes_from(old));
    old.with(&ours).with(&theirs) != old.with(&theirs).with(&ours)
}

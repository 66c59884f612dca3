//! Where a Pod's resizes come from: a new spec, the request annotation, and the agent's own wishes.

use super::change::{Change, Stage};
use super::initiative::Wishes;
use super::request::Request;
use super::rescue::raises_memory;
use super::resizes::Resizes;
use super::story::Story;
use super::turn::Context;
use super::validate;
use crate::model::{
    Bytes, Condition, Limit, Pod, Reason, Scope, Sizes, Source, Ticket, Time, annotations, parse_duration,
};

const MAX_ID: usize = 256;

impl Resizes {
    pub fn spec_changed(&mut self, old: &Pod, pod: &Pod, now: Time) {
        let spec = pod.spec();
        if let Some(change) = self.change.take_if(|change| change.withdrawal.is_some() && change.story.previous == spec)
        {
            if change.story.source.is_user() {
                self.baseline = self.earlier_baseline.take().unwrap_or_else(|| spec.clone());
            }
            self.change = Some(Change::new(Story::new(Source::Spec, None, now, spec), Stage::Abandoned, now));
            self.endings.extend(change.withdrawal.map(|verdict| (change.story, old.spec(), verdict)));
            return;
        }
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
            request => {
                self.request = request;
                self.withdraw_request();
            }
        }
        self.unvetted = story.source == Source::Spec;
        if story.previous == old.spec() {
            self.earlier_baseline = Some(self.baseline.clone());
        }
        if story.source.is_user() {
            self.baseline = spec;
        } else if story.source == Source::Follower {
            self.baseline = self.baseline.with(&spec.changes_from(&old.spec()));
        }
        if story.source != Source::Preemption {
            self.yielder.order = None;
        }
        if story.source == Source::Preemption && self.accountant.owed.is_some() {
            self.baseline = pod.spec();
        }
        self.resized = true;
        self.mover.reset();
        self.change = Some(Change::between(old, pod, story, now));
    }

    /// The kubelet reports the new size of a container in a crash loop, but leaves its Pod's cgroup too small.
    pub fn notice_stuck_pod(&mut self, cx: &Context) {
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
    pub fn take_up(&mut self, pod: &Pod, story: Story, now: Time) {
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

    /// The request annotation was removed or rewritten.
    pub fn void_ticket(&mut self, pod: &Pod) {
        (self.ticket, self.ticket_spent) = (None, false);
        let request = self.request.take_if(|request| request.story.source == Source::Request);
        if let Some(request) = request.filter(|_| pod.annotations.request.is_none()) {
            let verdict = Reason::Cancelled.because("The request was removed. The Pod keeps the limits it had.");
            self.endings.push((request.story, request.target, verdict));
        }
    }

    /// Keeps the most urgent request that is wanted now, and no other.
    pub fn choose_request(&mut self, cx: &Context, mut wishes: Wishes) {
        let notes = &cx.pod.annotations;
        if self.ticket.is_none() {
            self.ticket = notes.request_digest().map(|digest| Ticket { digest, since: cx.now, failed: false });
        }
        let is_ending =
            |since| self.endings.iter().any(|(story, ..)| story.source == Source::Request && story.since == since);
        let asked =
            self.ticket.as_ref().filter(|ticket| !ticket.failed && !self.ticket_spent && !is_ending(ticket.since));
        let asked = asked.map(|ticket| ticket.since);

        if let Some(request) = &self.request {
            let source = request.story.source;
            let waits = request.story.reason().is_some_and(|reason| reason.condition() == Condition::Pending);
            let lapsed = match wishes.wanted.get(&source) {
                _ if source == Source::Request => false,
                // A rescue that must wait does not keep a user waiting too.
                Some(target) if source == Source::Rescue => {
                    (waits && asked.is_some())
                        || (raises_memory(cx.pod, target) && !raises_memory(cx.pod, &request.target))
                }
                // Kueue answers no charge at once, and the wait for it holds up nobody on the node.
                Some(_) if source == Source::Restore => {
                    waits && !(cx.pod.kueue.is_some() && request.story.reason() == Some(Reason::QuotaExceeded))
                }
                Some(target) => source == Source::Follower && *target != request.target,
                None => true,
            };
            let urgent = wishes
                .wanted
                .keys()
                .copied()
                .filter(|source| self.may_begin(*source, cx))
                .chain(asked.map(|_| Source::Request));
            if request.is_on_its_way() || !(lapsed || urgent.min().is_some_and(|urgent| urgent < source)) {
                return;
            }
            // Without a pause, a restore that has to wait would begin again at once.
            if (source == Source::Rescue && asked.is_some()) || (source == Source::Restore && waits) {
                self.initiative.failed(source, &request.target, cx);
            }
            self.withdraw_request();
        }
        let wish = wishes.wanted.keys().copied().find(|source| self.may_begin(*source, cx));
        if let Some(since) = asked.filter(|_| wish.is_none_or(|source| source > Source::Request)) {
            let id = notes.request_id.as_ref().map(|id| id.chars().take(MAX_ID).collect());
            self.take_up(cx.pod, Story::new(Source::Request, id, since, cx.pod.spec()), cx.now);
        } else if let Some((source, target)) = wish.and_then(|source| wishes.wanted.remove_entry(&source)) {
            self.request = Some(Request::new(Story::new(source, None, cx.now, cx.pod.spec()), target, cx.now));
        }
    }

    /// One step at a time: the agent does not build on a size that the kubelet has yet to confirm.
    fn may_begin(&self, source: Source, cx: &Context) -> bool {
        let clear = match &self.change {
            Some(change) if source == Source::Rescue => cx.pod.kubelet_agrees() || !change.is_moving(),
            Some(change) => cx.pod.kubelet_agrees() && change.stage != Stage::Moving,
            None => true,
        };
        clear && self.initiative.is_due(source, cx.now)
    }

    /// A user's request is taken up again later. One of the agent's own ends, if it has been on show.
    fn withdraw_request(&mut self) {
        if let Some(request) =
            self.request.take().filter(|request| !request.story.source.is_user() && request.story.reason().is_some())
        {
            let verdict = Reason::Cancelled.because("The agent's own resize is no longer called for.");
            self.endings.push((request.story, request.target, verdict));
        }
    }
}

/// Whether the way from `old` to `target` and the way to `new` change any of the same values.
fn overlaps(target: &Sizes, old: &Sizes, new: &Sizes) -> bool {
    let (ours, theirs) = (target.changes_from(old), new.changes_from(old));
    old.with(&ours).with(&theirs) != old.with(&theirs).with(&ours)
}

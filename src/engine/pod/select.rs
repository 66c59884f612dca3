//! Which of the wanted sizes becomes the Pod's one request.

use std::collections::BTreeMap;

use super::proposers::Proposers;
use crate::model::{Sizes, Source};
use crate::node::resize::Resizes;
use crate::node::resize::request::Request;
use crate::node::step::Input;
use crate::node::step::rules::WhenPending;

/// The size that each source but the user wants now.
type Targets = BTreeMap<Source, Sizes>;

/// Keeps the request of the highest precedence that is wanted now, and no other.
pub fn select_request(resizes: &mut Resizes, proposers: &mut Proposers, mut targets: Targets, input: &Input) {
    resizes.notice_annotation(input.pod, input.now);
    let user_waits = resizes.annotation().open_since().is_some();
    if let Some(request) = resizes.request() {
        let source = request.source();
        let is_outranked =
            first_in_line(resizes, proposers, &targets, input).is_some_and(|first| first.outranks(source));
        if request.is_sent() || !(is_outranked || has_lapsed(request, proposers, &targets, user_waits, input)) {
            return;
        }
        // A rescue that needs more goes on under its condition, and keeps its age in the queue.
        if source.rules().follows_need
            && let Some(target) = targets.get(&source)
            && proposers.supersedes(source, input, target, request.target())
            && let Some(request) = resizes.request_mut()
        {
            return request.retarget(target.clone(), input.now);
        }
        let Some(request) = resizes.request() else { return };
        // Without a pause it would begin again at once.
        let needs_pause = match source.rules().when_pending {
            WhenPending::Wait => false,
            WhenPending::YieldToUser => user_waits,
            WhenPending::GiveUp => request.is_pending(),
        };
        if needs_pause {
            proposers.failed(source, input, request.target());
        }
        resizes.withdraw_request();
    }
    let Some(source) = first_in_line(resizes, proposers, &targets, input) else { return };
    match targets.remove(&source) {
        Some(target) => resizes.begin_request(source, target, input.pod, input.now),
        None => resizes.begin_users_request(input.pod, input.now),
    }
}

/// The source of the highest precedence that may begin a request now.
fn first_in_line(resizes: &Resizes, proposers: &Proposers, targets: &Targets, input: &Input) -> Option<Source> {
    let may_begin =
        |source: &Source| !proposers.is_paused(*source, input.now) && may_follow_spec_change(*source, resizes, input);
    let user = resizes.annotation().open_since().map(|_| Source::Request);
    targets.keys().copied().filter(may_begin).chain(user).max_by_key(|source| source.rules().precedence)
}

/// One step at a time: unless it goes first, the agent does not build on a size that the kubelet has yet to confirm.
fn may_follow_spec_change(source: Source, resizes: &Resizes, input: &Input) -> bool {
    let Some(change) = resizes.spec_change() else { return true };
    let rules = source.rules();
    rules.goes_first || rules.serves_starts || (input.pod.kubelet_agrees() && !change.is_applying())
}

/// Whether the request is no longer what its source wants. A user's ends only with its annotation.
fn has_lapsed(
    request: &Request,
    proposers: &mut Proposers,
    targets: &Targets,
    user_waits: bool,
    input: &Input,
) -> bool {
    let source = request.source();
    if source == Source::Request {
        return false;
    }
    let Some(wanted) = targets.get(&source) else { return true };
    let gives_up_when_pending = match source.rules().when_pending {
        WhenPending::Wait => false,
        WhenPending::YieldToUser => user_waits,
        // Kueue answers no charge at once, and the wait for it holds up nobody on the node.
        WhenPending::GiveUp => !request.waits_for_kueue(),
    };
    (gives_up_when_pending && request.is_pending()) || proposers.supersedes(source, input, wanted, request.asked())
}

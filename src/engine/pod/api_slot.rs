//! A Pod's API calls, one at a time.

use std::time::Duration;

use crate::model::{Call, CallError, Owner, Time};
use crate::node::step::backoff::Backoff;
use crate::node::step::{Caller, Plan};

/// How long the API server's word on a Pod counts as fresh.
const FRESH: Duration = Duration::from_secs(10);
/// An API server that has just started denies every right. A denial that lasts this long is meant.
const DENIAL: Duration = Duration::from_secs(5);

/// A failed call says nothing about the API server after this long. It is more than the longest back-off.
const FORGOTTEN: Duration = Duration::from_secs(20);

/// Whether a call is under way, and whose.
#[derive(Debug)]
enum SlotState {
    Free,
    Busy { caller: Caller, call: Call, sent_at: Time },
}

/// A call that has ended.
pub struct Finished {
    pub caller: Caller,
    pub call: Call,
    /// The owners are the answer to `Call::FindOwner`.
    pub result: Result<Vec<Owner>, CallError>,
}

/// The one call that a Pod may have under way, and the back-off after calls that failed.
#[derive(Debug)]
pub struct ApiSlot {
    state: SlotState,
    backoff: Backoff<CallError>,
    /// Since when every call has been denied.
    denied_since: Option<Time>,
    /// When the API server last confirmed the version of the Pod that the agent has.
    confirmed_at: Time,
    /// When the last dry run that passed was sent.
    known_latest_at: Time,
    /// The calls in a row that got no answer: when the first was sent, and when the last one ended.
    unanswered: Option<(Time, Time)>,
}

impl ApiSlot {
    pub fn new(now: Time) -> Self {
        Self {
            state: SlotState::Free,
            backoff: Backoff::default(),
            denied_since: None,
            confirmed_at: now,
            known_latest_at: Time::default(),
            unanswered: None,
        }
    }

    pub fn is_pod_fresh(&self, now: Time) -> bool {
        now.since(self.confirmed_at) < FRESH
    }

    pub fn known_latest_at(&self) -> Time {
        self.known_latest_at
    }

    /// Since when the API server has not answered, or could not serve, the Pod's calls.
    pub fn unanswered_since(&self, now: Time) -> Option<Time> {
        let earlier = self.unanswered.filter(|(_, last)| now.since(*last) < FORGOTTEN).map(|(since, _)| since);
        match self.state {
            SlotState::Busy { sent_at, .. } => earlier.or(Some(sent_at)),
            SlotState::Free => earlier,
        }
    }

    pub fn has_patch_in_flight(&self) -> bool {
        matches!(self.state, SlotState::Busy { call: Call::Resize(_), .. })
    }

    pub fn can_call(&self, now: Time, out: &mut Plan) -> bool {
        matches!(self.state, SlotState::Free) && self.backoff.is_due(now, out)
    }

    /// The watch has shown a new version of the Pod, so a call that failed on an outdated one need not wait any longer.
    pub fn pod_updated(&mut self, now: Time) {
        self.confirmed_at = now;
        if self.backoff.last_error() == Some(&CallError::Stale) {
            self.backoff.reset();
            self.unanswered = None;
        }
    }

    pub fn begin(&mut self, caller: Caller, call: Call, now: Time) {
        self.state = SlotState::Busy { caller, call, sent_at: now };
    }

    /// For a call that `--dry-run` only logged.
    pub fn clear(&mut self) {
        self.state = SlotState::Free;
    }

    /// Frees the slot, and says whom the result is for.
    pub fn finish(&mut self, result: Result<Vec<Owner>, CallError>, now: Time) -> Option<Finished> {
        let result = self.harden_denial(result, now);
        let since = self.unanswered_since(now);
        let SlotState::Busy { caller, call, sent_at } = std::mem::replace(&mut self.state, SlotState::Free) else {
            return None;
        };
        self.unanswered = match (&result, &call) {
            // A patch that stays outdated, though the agent reads the Pod after each try, is as bad as an outage.
            (Err(CallError::Unavailable(_) | CallError::Unauthorized(_)), _)
            | (Err(CallError::Stale), Call::Resize(_)) => since.zip(Some(now)),
            _ => None,
        };
        match &result {
            Ok(_) => {
                self.backoff.reset();
                // These calls pass only on the version of the Pod that the agent has.
                if matches!(call, Call::Validate(_) | Call::Resize(_) | Call::RemoveRequest) {
                    self.confirmed_at = now;
                }
                if matches!(call, Call::Validate(_)) {
                    self.known_latest_at = sent_at;
                }
            }
            // A request decides for itself when to ask again.
            Err(CallError::OverQuota(_) | CallError::Rejected(_)) if caller == Caller::Request => {}
            // A refusal is an answer to the search, and must not delay a rescue.
            Err(CallError::OverQuota(_) | CallError::Rejected(_) | CallError::OverCapacity(_))
                if caller == Caller::ReachProbe => {}
            Err(error) => self.backoff.failed(error.clone(), now),
        }
        Some(Finished { caller, call, result })
    }

    /// Turns a denial that has lasted into a rejection, which is not tried again.
    fn harden_denial<T>(&mut self, result: Result<T, CallError>, now: Time) -> Result<T, CallError> {
        let since = self.denied_since.take().unwrap_or(now);
        match result {
            Err(CallError::Unauthorized(cause)) if now.since(since) >= DENIAL => Err(CallError::Rejected(cause)),
            Err(CallError::Unauthorized(_)) => {
                self.denied_since = Some(since);
                result
            }
            _ => result,
        }
    }
}

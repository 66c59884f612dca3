//! The states of a request, and how the API server's replies move it. `docs/architecture.md` has the diagram.

use std::time::Duration;

use crate::model::{CallError, Reason, ShrinkConfig, Source, Time, Verdict};
use crate::node::actuator::Actuator;
use crate::node::step::Input;
use crate::node::step::rules::Window;

/// The time between dry runs of a request that is over a quota.
const QUOTA_POLL: Duration = Duration::from_secs(5);

/// How far a request is on its way into the spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RequestState {
    /// The API server has yet to accept it in a dry run.
    Validating { dry_run: DryRun },
    /// A `ResourceQuota` refuses it, so the dry run is repeated.
    OverQuota { message: String, retry_at: Time, dry_run: DryRun },
    /// It is valid, and the Pod has gates.
    Gated,
    /// Its last gate is gone. It has its place in the queue, and gives other Pods time to take theirs.
    Gathering { until: Time },
    /// It is valid, and has yet to be granted its room. If it had that and lost it, its fence may still stand.
    Queued { held_since: Option<Time> },
    /// It has its room. If it lowers a memory limit, the fence now goes down.
    Granted,
    /// The fence is down, and has to stand for as long as `needed_hold` says.
    Holding { since: Time },
    /// The patch is on its way to the API server. Any fence still stands.
    Submitting { held_since: Option<Time> },
    /// The API server has the patch, and neither its reply nor the watch has shown the new spec yet.
    Submitted,
    /// The API server will never accept it.
    Refused(Verdict),
}

/// Whether the next dry run has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DryRun {
    Due,
    Sent,
}

impl RequestState {
    pub fn is_valid(&self) -> bool {
        !matches!(self, Self::Validating { .. } | Self::OverQuota { .. } | Self::Refused(_))
    }

    pub fn has_room(&self) -> bool {
        matches!(self, Self::Granted | Self::Holding { .. }) || self.is_sent()
    }

    /// Whether the spec may have changed already, so that the request can no longer be dropped.
    pub fn is_sent(&self) -> bool {
        matches!(self, Self::Submitting { .. } | Self::Submitted)
    }

    pub fn awaits_reply(&self) -> bool {
        matches!(
            self,
            Self::Validating { dry_run: DryRun::Sent }
                | Self::OverQuota { dry_run: DryRun::Sent, .. }
                | Self::Submitting { .. }
        )
    }

    /// Since when the fence has stood at its last level.
    pub fn held_since(&self) -> Option<Time> {
        match self {
            Self::Holding { since } => Some(*since),
            Self::Queued { held_since } | Self::Submitting { held_since } => *held_since,
            _ => None,
        }
    }

    /// The fence stands at its last level since this time, or does not.
    pub fn set_held_since(&mut self, since: Option<Time>) {
        match self {
            Self::Granted | Self::Holding { .. } => *self = Self::granted(since),
            Self::Queued { held_since } | Self::Submitting { held_since } => *held_since = since,
            _ => {}
        }
    }

    fn granted(held_since: Option<Time>) -> Self {
        held_since.map_or(Self::Granted, |since| Self::Holding { since })
    }

    pub fn queue(&mut self) {
        *self = Self::Queued { held_since: self.held_since() };
    }

    pub fn grant(&mut self) {
        *self = Self::granted(self.held_since());
    }

    /// Takes in the reply to the dry run or the patch.
    pub fn replied(&mut self, result: Result<(), &CallError>, now: Time) {
        match result {
            Ok(()) if self.is_sent() => *self = Self::Submitted,
            Ok(()) => self.queue(),
            Err(CallError::Stale | CallError::Unavailable(_) | CallError::Unauthorized(_)) => match self {
                Self::Validating { dry_run } | Self::OverQuota { dry_run, .. } => *dry_run = DryRun::Due,
                _ => self.grant(),
            },
            Err(CallError::OverQuota(message)) => {
                *self = Self::OverQuota { message: message.clone(), retry_at: now + QUOTA_POLL, dry_run: DryRun::Due };
            }
            Err(CallError::OverCapacity(message)) => {
                let message = format!("The API server finds the node too small: {message}. Ask for less.");
                *self = Self::Refused(Reason::Infeasible.because(message));
            }
            Err(CallError::Rejected(message)) => {
                *self = Self::Refused(Reason::Rejected.because(format!("The API server refuses it: {message}.")));
            }
        }
    }
}

/// How long a request's last fence has to stand before the spec changes.
///
/// The hold adds some seconds to what has been seen of the heap. A history that is longer by as much, and in which the
/// heap stayed far from the target, says more.
pub fn needed_hold(source: Source, actuator: &Actuator, input: &Input) -> Duration {
    let ShrinkConfig { observe, hold, .. } = input.config.shrink;
    // A config that asks for a longer hold, or has less history to offer for it, gets its hold. So do the agent's own
    // shrinks, which nobody waits for, and which find the hot cache during it.
    let usual = ShrinkConfig::default();
    let may_be_skipped = source == Source::Request && hold <= usual.hold && observe >= usual.observe;
    let evidence = input.evidence(Window::Observe);
    let is_proven =
        || actuator.shrink_targets().all(|(scope, target)| evidence.has_ample_room(scope, target, observe + hold));
    if may_be_skipped && is_proven() { Duration::ZERO } else { hold }
}

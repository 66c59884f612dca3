//! The life of a Pod's `resize-agent/request` annotation.

use crate::model::{Pod, Sizes, Ticket, Time, annotations, parse_duration};
use crate::node::step::validate;

const MAX_ID: usize = 256;

/// What has become of the request annotation. `digest` names its text and id, and `since` is its age in the queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RequestAnnotation {
    #[default]
    Absent,
    /// It is being served, or waits behind a more urgent request.
    Open { digest: String, since: Time },
    /// It stays on the Pod, and is not tried again until its text or id changes.
    Failed { digest: String, since: Time },
    /// Its sizes are in the spec, so it is to be removed.
    Served { digest: String, since: Time },
}

impl RequestAnnotation {
    /// From the status annotation, unless that is about another request than the Pod has now.
    pub fn recovered(stored: Option<Ticket>, pod: &Pod) -> Self {
        match stored.filter(|ticket| Some(&ticket.digest) == pod.annotations.request_digest().as_ref()) {
            None => Self::Absent,
            Some(Ticket { digest, since, failed: false }) => Self::Open { digest, since },
            Some(Ticket { digest, since, failed: true }) => Self::Failed { digest, since },
        }
    }

    /// What the status annotation is to hold.
    pub fn stored(&self) -> Option<Ticket> {
        match self.clone() {
            Self::Absent | Self::Served { .. } => None,
            Self::Open { digest, since } => Some(Ticket { digest, since, failed: false }),
            Self::Failed { digest, since } => Some(Ticket { digest, since, failed: true }),
        }
    }

    fn identity(&self) -> Option<(String, Time)> {
        match self.clone() {
            Self::Absent => None,
            Self::Open { digest, since } | Self::Failed { digest, since } | Self::Served { digest, since } => {
                Some((digest, since))
            }
        }
    }

    /// Opens an annotation that the agent has not seen before.
    pub fn notice(&mut self, pod: &Pod, now: Time) {
        if *self == Self::Absent
            && let Some(digest) = pod.annotations.request_digest()
        {
            *self = Self::Open { digest, since: now };
        }
    }

    /// Whether the annotation has been removed or rewritten.
    pub fn is_outdated(&self, pod: &Pod) -> bool {
        self.identity().is_some_and(|(digest, _)| Some(digest) != pod.annotations.request_digest())
    }

    pub fn open_since(&self) -> Option<Time> {
        if let Self::Open { since, .. } = self { Some(*since) } else { None }
    }

    /// Whether this is the annotation that was first seen at `since`.
    pub fn dates_from(&self, since: Time) -> bool {
        self.identity().is_some_and(|(_, own)| own == since)
    }

    pub fn mark_served(&mut self) {
        if let Some((digest, since)) = self.identity() {
            *self = Self::Served { digest, since };
        }
    }

    pub fn mark_failed(&mut self) {
        if let Some((digest, since)) = self.identity() {
            *self = Self::Failed { digest, since };
        }
    }
}

/// The request's id, cut to its limit.
pub fn id(pod: &Pod) -> Option<String> {
    pod.annotations.request_id.as_ref().map(|id| id.chars().take(MAX_ID).collect())
}

/// Only the values that the annotation has.
pub fn named_values(pod: &Pod) -> Result<Sizes, String> {
    validate::read(pod, pod.annotations.request.as_deref().unwrap_or_default())
}

/// The Pod's sizes as the annotation asks for them, or the mistake in it or in the annotations that go with it.
pub fn target(pod: &Pod, baseline: &Sizes) -> Result<Sizes, String> {
    let set = &pod.annotations;
    if set.request_id.as_ref().is_some_and(|id| id.chars().count() > MAX_ID) {
        return Err(format!("{}: it is over the limit of {MAX_ID} characters", annotations::REQUEST_ID));
    }
    if let Some(timeout) = &set.timeout {
        parse_duration(timeout).map_err(|cause| format!("{}: {cause}", annotations::TIMEOUT))?;
    }
    named_values(pod)
        .and_then(|changes| validate::users_target(pod, &changes, baseline))
        .map_err(|cause| format!("{}: {cause}", annotations::REQUEST))
}

//! The sources of resizes, and the one table of all that differs between them.

use strum::{EnumIter, IntoEnumIterator};

use crate::model::{Bytes, MilliCpu, POD_LEVEL, Qos, Resources, Sizes, Source, Unit};

/// Who asked for a resize. The model's `Source` is the released name under which a requester is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Requester {
    /// Someone changed the Pod's spec.
    Spec,
    Rescue,
    /// A container's start gets more CPU, or gives it back.
    Boost,
    /// A right-sized container that restarts gets the CPU that a start needs, or gives it back.
    Start,
    /// A user set the request annotation.
    Annotation,
    /// A victim gives room to a Pod of higher priority, or quota back to Kueue.
    Preemption,
    /// The Pod gets the size that a user has kept for its workload.
    Kept,
    /// The Pod follows a VPA's recommendation.
    Vpa,
    /// A new Pod gets the size that was learned from its workload's earlier Pods.
    Learned,
    /// A value returns to its baseline, because it is no longer the agent's to change.
    PutBack,
    /// Its requests follow its use.
    RightSize,
    GiveBack,
    Restore,
}

/// How the resizes of one requester are treated.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are the columns of a table")]
pub struct Rules {
    /// Released agents drop a status whose source they do not know, so every requester is stored as one that they do.
    pub stored_as: Source,
    /// The name of a requester that `stored_as` does not name. It goes into the status annotation, logs and metrics.
    pub own_name: Option<&'static str>,
    /// A Pod has one request at a time. One of higher precedence displaces it.
    pub precedence: u8,
    /// The API server checks the request before anything else happens.
    pub dry_run: bool,
    pub partial: Partial,
    pub may_preempt: bool,
    pub when_pending: WhenPending,
    /// It only grows, and no other resize holds it up: not one of its own Pod that the kubelet has yet to apply or
    /// has refused, and not one that is ahead in a StrictFIFO queue.
    pub is_urgent: bool,
    /// It acts while a VPA boosts the Pod's CPU, though the VPA will then put the sizes back.
    pub during_vpa_boost: bool,
    /// It acts before the Pod runs, and decides for itself whether to wait for an earlier resize.
    pub serves_starts: bool,
    /// It acts while a boost is in the spec. Any other that a boost outranks would take that CPU limit for the Pod's own.
    pub during_boost: bool,
    /// If the kubelet refuses it, the agent takes it out of the spec again.
    pub is_taken_back: bool,
    /// Its patch waits until the status annotation has the way back.
    pub is_recorded_first: bool,
    /// It comes with every start of a Pod, so only its beginning and its outcome are reported. Its policy has events
    /// of its own.
    pub is_routine: bool,
    /// Otherwise a quota's refusal ends it.
    pub waits_for_quota: bool,
    /// The reason of one event that stands for both its progress and its completion.
    pub own_event: Option<&'static str>,
    pub window: Window,
    pub baseline: BaselineEffect,
}

/// Whether a part of the target will do, if the whole does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partial {
    Never,
    /// If the Pod has `resize-agent/partial`.
    IfAnnotated,
    /// Also when the API server refuses the whole.
    Always,
}

/// What a request does while it waits for room or quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenPending {
    Wait,
    /// It makes way for a user's request, which would otherwise wait behind it.
    YieldToUser,
    GiveUp,
}

/// How far back the peak counts that a lower memory limit must fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// `shrink.observe`.
    Observe,
    /// `shrink.history`.
    History,
}

/// What a resize does to the baseline, which is the size that the Pod returns to after a rescue or a preemption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BaselineEffect {
    Keep,
    /// The values that the resize changes become part of it.
    Amend,
}

impl BaselineEffect {
    /// The baseline after a resize from `old` to `new`.
    pub fn apply(self, baseline: &Sizes, old: &Sizes, new: &Sizes) -> Sizes {
        match self {
            Self::Keep => baseline.clone(),
            Self::Amend => amend(baseline, &chosen_changes(baseline, old, new), new),
        }
    }
}

/// Where a request goes that the agent has set, if a new `limit` leaves it no room.
pub fn following<U: Unit>(present: Resources, chosen: Resources, limit: Option<U>) -> Option<U> {
    let request = U::of(present.requests).filter(|request| Some(*request) != U::of(chosen.requests))?;
    limit.filter(|limit| request >= *limit).map(just_under)
}

/// A request that reached its limit could change the QoS class.
fn just_under<U: Unit>(limit: U) -> U {
    (limit - U::GRAIN).max(U::GRAIN).min(limit)
}

/// The changes from `old` to `new`, without the requests that have only followed their limits.
fn chosen_changes(baseline: &Sizes, old: &Sizes, new: &Sizes) -> Sizes {
    fn leave_out<U: Unit>(change: &mut Resources, old: Resources, chosen: Resources) {
        let (request, limit) = change.pair::<U>();
        change.set(request.filter(|_| request != following(old, chosen, limit)), limit);
    }
    let mut changes = new.changes_from(old);
    for (name, change) in changes.iter_mut() {
        leave_out::<MilliCpu>(change, old.of(name), baseline.of(name));
        leave_out::<Bytes>(change, old.of(name), baseline.of(name));
    }
    changes
}

/// The baseline with the `chosen` values, which are part of the sizes `new`. It stays a size that the Pod can have.
pub fn amend(baseline: &Sizes, chosen: &Sizes, new: &Sizes) -> Sizes {
    fn keep_in_order<U: Unit>(amended: &mut Resources, chosen: Resources, new: Resources) {
        match amended.pair::<U>() {
            (Some(request), Some(limit)) if request <= limit => {}
            // The request keeps as much as the new limit allows, and does not become the one that the agent has set.
            (Some(_), Some(limit)) if U::of(chosen.requests).is_none() => {
                amended.set(U::of(new.requests).max(Some(just_under(limit))), Some(limit));
            }
            (Some(_), Some(_)) => amended.copy::<U>(new),
            _ => {}
        }
    }
    let mut amended = baseline.with(chosen);
    // A resize can give a Pod a size of its own.
    if let Some(own) = new.pod_level() {
        amended.entry(POD_LEVEL.into()).or_insert(own);
    }
    for (name, resources) in amended.iter_mut() {
        keep_in_order::<MilliCpu>(resources, chosen.of(name), new.of(name));
        keep_in_order::<Bytes>(resources, chosen.of(name), new.of(name));
    }
    if Qos::of(&amended) == Qos::of(new) { amended } else { new.clone() }
}

impl Requester {
    #[expect(clippy::too_many_lines, reason = "it is one table")]
    pub const fn rules(self) -> Rules {
        // A row names only what differs from this: by default a request waits for room, and may preempt other Pods.
        const fn automatic(stored_as: Source, precedence: u8) -> Rules {
            Rules {
                stored_as,
                own_name: None,
                precedence,
                dry_run: true,
                partial: Partial::Never,
                may_preempt: true,
                when_pending: WhenPending::Wait,
                is_urgent: false,
                during_vpa_boost: false,
                during_boost: false,
                is_taken_back: true,
                serves_starts: false,
                is_recorded_first: false,
                is_routine: false,
                waits_for_quota: true,
                own_event: None,
                window: Window::History,
                baseline: BaselineEffect::Keep,
            }
        }
        const fn by_user(stored_as: Source, precedence: u8) -> Rules {
            Rules {
                window: Window::Observe,
                is_taken_back: false,
                baseline: BaselineEffect::Amend,
                ..automatic(stored_as, precedence)
            }
        }
        match self {
            Self::Spec => by_user(Source::Spec, 70),
            // A rescue has no time for a dry run, and the real call checks the same.
            Self::Rescue => Rules {
                dry_run: false,
                partial: Partial::Always,
                when_pending: WhenPending::YieldToUser,
                is_urgent: true,
                during_boost: true,
                during_vpa_boost: true,
                ..automatic(Source::Rescue, 60)
            },
            // It is over in moments, and a user's request may wait for hours, so it goes first.
            Self::Boost => Rules {
                own_name: Some("Boost"),
                during_boost: true,
                // Its policy does that, and a way back that was taken back would be a boost that nothing ends.
                is_taken_back: false,
                dry_run: false,
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                during_vpa_boost: true,
                serves_starts: true,
                is_recorded_first: true,
                is_routine: true,
                waits_for_quota: false,
                ..automatic(Source::GiveBack, 55)
            },
            Self::Start => Rules {
                own_name: Some("Start"),
                dry_run: false,
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                during_boost: true,
                serves_starts: true,
                is_recorded_first: true,
                is_routine: true,
                waits_for_quota: false,
                ..automatic(Source::GiveBack, 54)
            },
            Self::PutBack => Rules {
                own_name: Some("PutBack"),
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::YieldToUser,
                is_recorded_first: true,
                ..automatic(Source::Restore, 28)
            },
            Self::Annotation => Rules { partial: Partial::IfAnnotated, ..by_user(Source::Request, 50) },
            Self::Preemption => Rules { is_taken_back: false, ..automatic(Source::Preemption, 40) },
            Self::Kept => Rules {
                own_name: Some("Kept"),
                serves_starts: true,
                is_recorded_first: true,
                baseline: BaselineEffect::Amend,
                ..automatic(Source::Follower, 35)
            },
            Self::Learned => Rules {
                own_name: Some("Learned"),
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                serves_starts: true,
                is_recorded_first: true,
                waits_for_quota: false,
                ..automatic(Source::GiveBack, 27)
            },
            Self::Vpa => Rules { baseline: BaselineEffect::Amend, ..automatic(Source::Follower, 30) },
            // Every Pod in a namespace may want more at once, and none is in danger.
            Self::RightSize => Rules {
                own_name: Some("RightSize"),
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::YieldToUser,
                is_recorded_first: true,
                waits_for_quota: false,
                own_event: Some("ContainerRightSized"),
                ..automatic(Source::GiveBack, 25)
            },
            Self::GiveBack => automatic(Source::GiveBack, 20),
            // It does not queue, so that it never holds up anyone else.
            Self::Restore => {
                Rules { may_preempt: false, when_pending: WhenPending::GiveUp, ..automatic(Source::Restore, 10) }
            }
        }
    }

    pub fn outranks(self, other: Self) -> bool {
        self.rules().precedence > other.rules().precedence
    }

    /// The requester of a stored status. An own name that only a later release knows falls back to the released one.
    pub fn from_stored(source: Source, own_name: Option<&str>) -> Self {
        let find = |own_name: Option<&str>| {
            Self::iter().find(|requester| {
                let rules = requester.rules();
                rules.stored_as == source && rules.own_name == own_name
            })
        };
        find(own_name).or_else(|| find(None)).unwrap_or(Self::GiveBack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_requester_is_read_back_as_itself() {
        for requester in Requester::iter() {
            let rules = requester.rules();
            assert_eq!(Requester::from_stored(rules.stored_as, rules.own_name), requester);
        }
    }

    #[test]
    fn an_unknown_own_name_is_read_as_the_released_name_beside_it() {
        for source in Source::iter() {
            assert_eq!(Requester::from_stored(source, Some("YetToCome")).rules().stored_as, source);
        }
    }

    #[test]
    fn no_two_requesters_have_the_same_precedence() {
        for (first, second) in Requester::iter().flat_map(|first| Requester::iter().map(move |second| (first, second)))
        {
            assert_eq!(first.outranks(second) || second.outranks(first), first != second);
        }
    }
}

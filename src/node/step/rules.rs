//! The sources of resizes, and the one table of all that differs between them.

use crate::model::Source;

/// How the resizes of one source are treated.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are the columns of a table")]
pub struct Rules {
    /// A Pod has one request at a time. One of higher precedence displaces it.
    pub precedence: u8,
    /// The API server checks the request before anything else happens.
    pub dry_run: bool,
    pub partial: Partial,
    pub may_preempt: bool,
    pub when_pending: WhenPending,
    /// It lowers nothing itself, even where its target has a lower limit from the spec.
    pub only_grows: bool,
    /// Nothing holds it up: not a write to the status, not a resize of its own Pod that the kubelet has yet to apply or
    /// has refused, and not one that is ahead in a StrictFIFO queue.
    pub goes_first: bool,
    /// It wants all that it lacks. So it takes a larger target under the same condition, and asks again after a timeout.
    pub follows_need: bool,
    /// A container is killed without its memory limit, so that is sent in any case and never taken back.
    pub saves_lives: bool,
    /// Its size comes from the use that was measured.
    pub is_right_sizing: bool,
    /// It acts while a VPA boosts the Pod's CPU, though the VPA will then put the sizes back.
    pub during_vpa_boost: bool,
    /// It acts before the Pod runs, and decides for itself whether to wait for an earlier resize.
    pub serves_starts: bool,
    /// It acts while a boost is in the spec. Any other that a boost outranks would take that CPU limit for the Pod's own.
    pub during_boost: bool,
    /// It acts during a pause: a user has asked for it, or its proposer leaves out what a pause forbids.
    pub during_pause: bool,
    /// If the kubelet refuses it, the agent takes it out of the spec again.
    pub is_taken_back: bool,
    /// Its patch waits until the status annotation has the way back.
    pub is_recorded_first: bool,
    /// It comes with every start of a Pod, so only its beginning and its outcome are reported. Its proposer has events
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

impl Source {
    #[expect(clippy::too_many_lines, reason = "it is one table")]
    pub const fn rules(self) -> Rules {
        // A row names only what differs from this: by default a request waits for room, and may preempt other Pods.
        const fn automatic(precedence: u8) -> Rules {
            Rules {
                precedence,
                dry_run: true,
                partial: Partial::Never,
                may_preempt: true,
                when_pending: WhenPending::Wait,
                only_grows: false,
                goes_first: false,
                follows_need: false,
                saves_lives: false,
                is_right_sizing: false,
                during_vpa_boost: false,
                during_boost: false,
                during_pause: false,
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
        const fn by_user(precedence: u8) -> Rules {
            Rules {
                window: Window::Observe,
                is_taken_back: false,
                baseline: BaselineEffect::Amend,
                ..automatic(precedence)
            }
        }
        match self {
            Self::Spec => by_user(70),
            // A rescue has no time for a dry run, and the real call checks the same.
            Self::Rescue => Rules {
                dry_run: false,
                partial: Partial::Always,
                when_pending: WhenPending::YieldToUser,
                only_grows: true,
                goes_first: true,
                follows_need: true,
                saves_lives: true,
                during_pause: true,
                during_boost: true,
                during_vpa_boost: true,
                ..automatic(60)
            },
            // It is over in moments, and a user's request may wait for hours, so it goes first.
            Self::Boost => Rules {
                during_boost: true,
                during_pause: true,
                // Its proposer does that, and a way back that was taken back would be a boost that nothing ends.
                is_taken_back: false,
                dry_run: false,
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                during_vpa_boost: true,
                serves_starts: true,
                is_recorded_first: true,
                is_routine: true,
                waits_for_quota: false,
                ..automatic(55)
            },
            Self::Start => Rules {
                dry_run: false,
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                during_boost: true,
                serves_starts: true,
                is_recorded_first: true,
                is_routine: true,
                waits_for_quota: false,
                during_pause: true,
                ..automatic(54)
            },
            Self::PutBack => Rules {
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::YieldToUser,
                is_recorded_first: true,
                ..automatic(28)
            },
            // The HPA may act on the old request within seconds, and the real call checks all that a dry run would.
            Self::Hpa => Rules {
                dry_run: false,
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                waits_for_quota: false,
                during_boost: true,
                is_recorded_first: true,
                own_event: Some("ContainerRightSized"),
                is_right_sizing: true,
                ..automatic(26)
            },
            Self::Request => Rules { partial: Partial::IfAnnotated, ..by_user(50) },
            Self::Preemption => Rules { is_taken_back: false, ..automatic(40) },
            Self::Kept => Rules {
                serves_starts: true,
                is_recorded_first: true,
                during_pause: true,
                baseline: BaselineEffect::Amend,
                ..automatic(35)
            },
            Self::Learned => Rules {
                may_preempt: false,
                when_pending: WhenPending::GiveUp,
                serves_starts: true,
                is_recorded_first: true,
                waits_for_quota: false,
                is_right_sizing: true,
                ..automatic(27)
            },
            Self::Follower => Rules { baseline: BaselineEffect::Amend, ..automatic(30) },
            // Every Pod in a namespace may want more at once, and none is in danger.
            Self::RightSize => Rules {
                partial: Partial::Always,
                may_preempt: false,
                when_pending: WhenPending::YieldToUser,
                is_recorded_first: true,
                waits_for_quota: false,
                own_event: Some("ContainerRightSized"),
                is_right_sizing: true,
                ..automatic(25)
            },
            Self::GiveBack => automatic(20),
            // It does not queue, so that it never holds up anyone else.
            Self::Restore => Rules { may_preempt: false, when_pending: WhenPending::GiveUp, ..automatic(10) },
        }
    }

    pub fn outranks(self, other: Self) -> bool {
        self.rules().precedence > other.rules().precedence
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use strum::IntoEnumIterator;

    #[test]
    fn no_two_sources_have_the_same_precedence() {
        for (first, second) in Source::iter().flat_map(|first| Source::iter().map(move |second| (first, second))) {
            assert_eq!(first.outranks(second) || second.outranks(first), first != second);
        }
    }
}

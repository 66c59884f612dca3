//! A workload's last automatic changes. The doc comments of the fields are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::policy::schema;
use crate::model::{Amounts, Condition, MoveRequest, Resources, Sizes, Source, Status, Time, text};

/// The source of a change that is no resize.
const MOVE: &str = "Move";
/// Everyday resizes must not push a night's rescues and moves out, so each of the two groups has its own bound.
const MOST_EVERYDAY: usize = 12;
const MOST_NOTABLE: usize = 8;
const LONGEST_TEXT: usize = 240;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// When it began.
    #[schemars(with = "String")]
    pub at: Time,
    /// The Pod's name.
    pub pod: String,
    /// The source of the resize, or Move.
    pub source: String,
    /// What has changed.
    pub what: String,
    /// Why.
    pub cause: String,
    /// What the Pod's requests rose by, in sum.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(schema_with = "schema::stored_quantities")]
    pub added: Amounts,
    /// What they fell by.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(schema_with = "schema::stored_quantities")]
    pub freed: Amounts,
}

fn is_zero(amounts: &Amounts) -> bool {
    amounts.is_zero()
}

impl Change {
    /// `None` unless the status is that of a completed automatic resize. Every start has a boost, so those are left out.
    pub fn of_resize(pod: &str, status: &Status) -> Option<Self> {
        let Status { previous, target, .. } = status;
        if status.outcome.condition() != Condition::Completed || previous == target {
            return None;
        }
        let changes = target.changes_from(previous);
        let has_memory = |size: &Resources| size.requests.memory.or(size.limits.memory).is_some();
        let cause = match status.source.known() {
            Source::Spec | Source::Request | Source::Boost | Source::Start => return None,
            Source::Rescue if target.raises_a_memory_limit_of(previous) => {
                "its memory reached the limit or was about to"
            }
            Source::Rescue if changes.values().any(has_memory) => "its heap outgrew its request",
            Source::Rescue => "its CPU limit throttled it",
            Source::Preemption => "a Pod of higher priority or Kueue needed the room",
            Source::Kept => "a user has kept this size for the workload",
            Source::Follower => "its VerticalPodAutoscaler recommended this",
            Source::Learned => "earlier Pods of the workload needed this",
            Source::PutBack => "the value was no longer the agent's to change",
            Source::Hpa => "its load neared the target of its HorizontalPodAutoscaler",
            Source::RightSize => "its use and its forecast called for this",
            Source::GiveBack => "it no longer needed the higher size",
            Source::Restore => "it got its own size back, and the node had room",
        };
        let resized = changes.iter().filter(|(_, size)| has_memory(size));
        let heaps =
            resized.filter_map(|(name, _)| Some(format!("; {name} had a heap of {}", status.memory.get(name)?.heap)));
        let requested = |sizes: &Sizes| sizes.values().map(|size| size.requests.amounts()).sum::<Amounts>();
        let (before, after) = (requested(previous), requested(target));
        Some(Self {
            at: status.since,
            pod: pod.into(),
            source: status.source.to_string(),
            what: text::plain(&target.describe_from(previous), LONGEST_TEXT),
            cause: text::plain(&format!("{cause}{}", heaps.collect::<String>()), LONGEST_TEXT),
            added: after - before,
            freed: before - after,
        })
    }

    pub fn of_move(pod: &str, request: &MoveRequest, at: Time) -> Self {
        Self {
            at,
            pod: pod.into(),
            source: MOVE.into(),
            what: "evicted".into(),
            cause: format!("its node lacked {}", request.lacking),
            added: Amounts::default(),
            freed: Amounts::default(),
        }
    }

    pub fn is_move(&self) -> bool {
        self.source == MOVE
    }

    fn is_notable(&self) -> bool {
        [MOVE, Source::Rescue.into(), Source::Preemption.into()].contains(&self.source.as_str())
    }

    /// Adds those that `history` lacks, and keeps the latest, the oldest first. Doing it again changes nothing.
    pub fn merge(history: &mut Vec<Self>, new: impl IntoIterator<Item = Self>) {
        history.extend(new);
        history.sort_by(|one, other| (other.at, &other.pod).cmp(&(one.at, &one.pod)));
        history.dedup_by(|one, other| (one.at, &one.pod) == (other.at, &other.pod));
        let mut room = [MOST_EVERYDAY, MOST_NOTABLE];
        history.retain(|change| {
            let left = &mut room[usize::from(change.is_notable())];
            std::mem::replace(left, left.saturating_sub(1)) > 0
        });
        history.reverse();
    }
}

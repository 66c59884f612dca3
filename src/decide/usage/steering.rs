//! Who has set a container's size lately, so that the sizer keeps out of other people's way.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Resources;

/// A size of the sizer's that has stood for this long has been accepted.
const ACCEPTED: Duration = Duration::from_hours(24);
const LONGEST_PAUSE: Duration = Duration::from_hours(7 * 24);

/// Who has changed a spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// A person, or a controller.
    User,
    Sizer,
    /// The agent, for another reason.
    Agent,
    /// A start-up boost, which leaves nothing behind.
    Boost,
}

/// Its times are on the clock of the container's profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Steering {
    spec: Option<Resources>,
    #[serde(with = "humantime_serde")]
    resized_at: Duration,
    /// When a user last changed the size.
    #[serde(with = "humantime_serde")]
    chosen_at: Option<Duration>,
    /// When the sizer first changed it after that.
    #[serde(with = "humantime_serde")]
    sized_since: Option<Duration>,
    /// How often in a row a user has changed a size of the sizer's.
    overruled: u32,
}

impl Steering {
    /// `author` made the Pod's latest change.
    pub fn notice(&mut self, spec: Resources, author: Author, now: Duration) {
        if self.spec.replace(spec).is_none_or(|before| before == spec) || author == Author::Boost {
            return;
        }
        self.resized_at = now;
        match (author, self.sized_since) {
            (Author::Sizer, None) => self.sized_since = Some(now),
            (Author::User, Some(since)) => {
                let earlier = if now.saturating_sub(since) < ACCEPTED { self.overruled } else { 0 };
                self.overruled = earlier.saturating_add(1);
                (self.chosen_at, self.sized_since) = (Some(now), None);
            }
            (Author::User, None) => self.chosen_at = Some(now),
            _ => {}
        }
    }

    /// For how long a user's size is left alone: `learn`, and four times as long for each further time in a row.
    pub fn pause(&self, learn: Duration) -> Duration {
        let longer = learn.saturating_mul(4_u32.saturating_pow(self.overruled.saturating_sub(1)));
        longer.min(LONGEST_PAUSE).max(learn)
    }

    pub fn is_paused(&self, learn: Duration, now: Duration) -> bool {
        self.chosen_at.is_some_and(|at| now.saturating_sub(at) < self.pause(learn))
    }

    /// Whether someone keeps putting a size back.
    pub fn is_contested(&self) -> bool {
        self.overruled > 1
    }

    /// `None` while the container has a size that the sizer has never touched.
    pub fn since_resize(&self, now: Duration) -> Option<Duration> {
        self.sized_since.map(|_| now.saturating_sub(self.resized_at))
    }
}

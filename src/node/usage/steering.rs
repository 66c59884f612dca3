//! Who has set a container's size lately, so that the sizer keeps out of other people's way.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::series::Ratio;
use crate::model::{Bytes, MilliCpu, Resources, Unit};

/// A size of the sizer's that has stood for this long has been accepted.
const ACCEPTED: Duration = Duration::from_hours(24);
const LONGEST_PAUSE: Duration = Duration::from_hours(7 * 24);

/// A growth that follows another within this time is part of the same climb.
const CLIMB: Duration = Duration::from_hours(1);
/// The headroom for a climb's third growth. It doubles with each further one, so many times.
const FIRST_HEADROOM: Ratio = 50;
const DOUBLINGS: u32 = 3;

/// The growths of one request that have followed each other closely.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Climb {
    growths: u32,
    #[serde(with = "humantime_serde")]
    at: Duration,
}

impl Climb {
    fn growths(self, now: Duration) -> u32 {
        // The longer a step of the climb is meant to last, the longer it takes to know that the climb is over.
        let span = CLIMB * self.growths.saturating_sub(2).clamp(1, DOUBLINGS);
        if now.saturating_sub(self.at) <= span { self.growths } else { 0 }
    }

    fn notice<U: Unit>(&mut self, before: Resources, after: Resources, now: Duration) {
        if U::of(after.requests) > U::of(before.requests) {
            *self = Self { growths: self.growths(now).saturating_add(1), at: now };
        }
    }
}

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
pub struct ResizeHistory {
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
    cpu: Climb,
    memory: Climb,
    /// What the last resize went by no longer holds, so the next need not wait.
    #[serde(skip)]
    pub has_new_terms: bool,
}

impl ResizeHistory {
    /// `author` made the Pod's latest change.
    pub fn notice(&mut self, spec: Resources, author: Author, now: Duration) {
        let Some(before) = self.spec.replace(spec).filter(|before| *before != spec && author != Author::Boost) else {
            return;
        };
        (self.resized_at, self.has_new_terms) = (now, false);
        if author == Author::Sizer {
            self.cpu.notice::<MilliCpu>(before, spec, now);
            self.memory.notice::<Bytes>(before, spec, now);
        }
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

    fn climb<U: Unit>(&self) -> Climb {
        if U::NAME == MilliCpu::NAME { self.cpu } else { self.memory }
    }

    /// What to add to the margin of a request that keeps rising. A smooth climb makes no surprises.
    pub fn headroom<U: Unit>(&self, now: Duration) -> Ratio {
        self.climb::<U>().growths(now).checked_sub(2).map_or(0, |more| FIRST_HEADROOM << more.min(DOUBLINGS))
    }

    /// `None` if the sizer has never raised the request.
    pub fn since_growth<U: Unit>(&self, now: Duration) -> Option<Duration> {
        let Climb { growths, at } = self.climb::<U>();
        (growths > 0).then(|| now.saturating_sub(at))
    }

    /// `None` while the container has a size that the sizer has never touched, or chose on other terms.
    pub fn since_resize(&self, now: Duration) -> Option<Duration> {
        self.sized_since.filter(|_| !self.has_new_terms).map(|_| now.saturating_sub(self.resized_at))
    }
}

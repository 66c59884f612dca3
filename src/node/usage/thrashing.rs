//! Whether a container keeps reading back the page cache that its own memory limit pushes out.

use std::time::Duration;

use crate::model::{Bytes, Reading, Time};

/// Stalls and refaults are added up over at least this long.
const SPAN: Duration = Duration::from_secs(9);
/// An episode ends after this long without thrashing.
const CALM: Duration = Duration::from_mins(5);

/// Fewer refaults in a span are noise.
const REFAULTS: Bytes = Bytes::MIB;

/// The totals at the start of a span.
#[derive(Clone, Copy, Debug)]
struct Totals {
    at: Time,
    refaults: Bytes,
    stall: Option<Duration>,
}

/// A period of thrashing, with the figures of its first span.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Episode {
    pub limit: Bytes,
    pub reread_per_second: Bytes,
    /// `None` where the kernel has no PSI.
    pub stalled_percent: Option<u128>,
}

/// One container's stalls and refaults.
#[derive(Debug, Default)]
pub struct Thrashing {
    span_began: Option<Totals>,
    /// With the time at which it was last seen.
    episode: Option<(Episode, Time)>,
    /// The total at the last sample, and whether it had risen then.
    refaults: Option<(Bytes, bool)>,
}

impl Thrashing {
    /// Takes in the total of refaults, which the sweep has too.
    pub fn sampled(&mut self, refaults: Bytes) {
        let has_risen = self.refaults.is_some_and(|(before, _)| refaults > before + REFAULTS);
        self.refaults = Some((refaults, has_risen));
    }

    /// Whether the container's stalls are worth reading.
    pub fn is_suspected(&self) -> bool {
        self.refaults.is_some_and(|(_, has_risen)| has_risen)
    }

    /// The agent's own shrink causes refaults too, and they say nothing about the limit.
    pub fn skip_span(&mut self) {
        self.span_began = None;
    }

    pub fn record(&mut self, reading: &Reading, now: Time) {
        let totals = Totals { at: now, refaults: reading.usage.refaults, stall: reading.stall };
        let began = *self.span_began.get_or_insert(totals);
        if now.since(began.at) < SPAN {
            return;
        }
        self.span_began = Some(totals);
        self.episode.take_if(|(episode, seen_at)| {
            now.since(*seen_at) >= CALM || reading.memory_max.finite() != Some(episode.limit)
        });
        if let Some(found) = episode_between(began, totals, reading) {
            self.episode = Some((self.episode().unwrap_or(found), now));
        }
    }

    pub fn episode(&self) -> Option<Episode> {
        self.episode.map(|(episode, _)| episode)
    }
}

/// It is thrashing if it is at its limit, and stalls for a tenth of the time. Without PSI, it must read back twice
/// its limit.
fn episode_between(began: Totals, ended: Totals, reading: &Reading) -> Option<Episode> {
    let limit = reading.memory_max.finite().filter(|limit| reading.usage.current >= limit.scaled(85, 100))?;
    let reread = Some(ended.refaults - began.refaults).filter(|reread| *reread > REFAULTS)?;
    let elapsed = ended.at.since(began.at);

    let stalled = ended.stall.zip(began.stall).map(|(total, earlier)| total.saturating_sub(earlier));
    let stalled_percent = stalled.map(|stalled| stalled.as_millis() * 100 / elapsed.as_millis());
    let is_harmful = stalled_percent.map_or(reread >= limit + limit, |percent| percent >= 10);
    is_harmful.then(|| Episode { limit, reread_per_second: reread.scaled(1, elapsed.as_secs()), stalled_percent })
}

//! What a container's hourly peaks add to the last hour.

use std::time::Duration;

use crate::model::policy::RightSizeBlock;
use crate::model::{Amounts, Bytes, Hour, Hours, MilliCpu, Time, Unit};
use crate::node::usage::profile::{DAY, Outlook};
use crate::node::usage::series::{ONE, Ratio};

/// A request that has to cover its own peak is this much above it, beside the policy's headroom.
const MARGIN: Ratio = 1050;

/// A container's need within its policy's horizon.
#[derive(Clone, Copy, Debug)]
pub struct Horizon {
    pub peak: Amounts,
    /// The hours cover a day's cycle, or the horizon if that is shorter.
    pub is_known: bool,
    cpu_margin: Ratio,
    memory_margin: Ratio,
}

impl Horizon {
    /// `None` if only the last hour counts.
    pub fn of(block: &RightSizeBlock, hours: &Hours, now: Time) -> Option<Self> {
        let span = block.horizon()?;
        let watched = Hour::LENGTH * hours.recent(Hours::LONGEST, now).count().try_into().unwrap_or(u32::MAX);
        Some(Self {
            peak: hours.peak(span, now),
            // The first and the last of them are only parts of an hour.
            is_known: watched > span.min(DAY),
            cpu_margin: MARGIN + block.headroom.of::<MilliCpu>(),
            memory_margin: MARGIN + block.headroom.of::<Bytes>(),
        })
    }

    /// The hours that are worth handing on under this policy.
    pub fn kept_span(block: &RightSizeBlock) -> Duration {
        block.horizon().unwrap_or_default().max(DAY + Hour::LENGTH)
    }

    fn margin<U: Unit>(&self) -> Ratio {
        if U::NAME == MilliCpu::NAME { self.cpu_margin } else { self.memory_margin }
    }

    /// The last hour's margin is for surprises that a longer history already holds.
    pub fn widen<U: Unit>(&self, recent: Outlook<U>, chosen: U) -> Outlook<U> {
        let (peak, margin) = (U::part(self.peak), self.margin::<U>());
        let recent = Outlook { margin: if self.is_known { margin } else { recent.margin }, ..recent };
        if peak.share(margin, ONE) <= recent.level.share(recent.margin, ONE) {
            return recent;
        }
        // The hours do not tell how much of it was page cache, but that counts only up to the chosen request.
        let cache_in_level = if peak <= chosen && U::NAME == Bytes::NAME { peak } else { U::default() };
        Outlook { level: peak, cache_in_level, margin, ..recent }
    }
}

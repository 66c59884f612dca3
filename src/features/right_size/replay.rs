//! The sizer for one container whose use is given, on a node that always has room and whose forecast it does not share.

use std::time::Duration;

use super::advice::{Advice, Urge};
use super::terms::Terms;
use crate::model::policy::RightSizeBlock;
use crate::model::{Amounts, Qos, Quantities, Resources, Sizes, Time};
use crate::node::usage::profile::{Cpu, Measurement, Profile};
use crate::node::usage::series::SLOT;
use crate::node::usage::steering::Author;

pub struct Replay {
    block: RightSizeBlock,
    chosen: Resources,
    is_guaranteed: bool,
    size: Resources,
    profile: Profile,
}

impl Replay {
    pub fn new(block: RightSizeBlock, chosen: Resources) -> Self {
        let is_guaranteed = Qos::of(&Sizes::from_iter([(String::new(), chosen)])) == Qos::Guaranteed;
        let mut profile = Profile::default();
        profile.steering.notice(chosen, Author::User, Duration::ZERO);
        Self { block, chosen, is_guaranteed, size: chosen, profile }
    }

    pub fn size(&self) -> Resources {
        self.size
    }

    pub fn watched(&self) -> Duration {
        self.profile.watched()
    }

    /// Takes in one sample, which stands for the time `elapsed` before `now`.
    pub fn see(&mut self, used: Amounts, elapsed: Duration, now: Time) {
        let cpu = Cpu::Running { used: used.cpu, need: used.cpu, throttled: Duration::ZERO };
        // A sample that stands for several slots fills each of them.
        let slots = u32::try_from(elapsed.as_secs() / SLOT.as_secs()).unwrap_or(1).max(1);
        for later_slots in (0..slots).rev() {
            self.profile.record(Measurement {
                at: now - elapsed / slots * later_slots,
                elapsed: elapsed / slots,
                floor: used.memory,
                cpu,
                ..Measurement::default()
            });
        }
        let sizes = (self.size, self.chosen);
        let mut terms = Terms::new(self.block, sizes, self.is_guaranteed, Quantities::default(), &self.profile, now);
        if self.is_guaranteed {
            terms.keep_cpu_for_a_start();
        }
        if self.is_guaranteed && !self.block.may_lower_guaranteed() {
            terms.raise_to(self.chosen.requests.memory.unwrap_or_default());
        }
        let advice = Advice::new(&self.profile, &terms);
        if advice.urge != Urge::None {
            self.size = advice.next;
            let now = self.profile.watched();
            self.profile.steering.notice(self.size, Author::Sizer, now);
        }
    }
}

//! Asks the kernel to reclaim, and learns from the answer how much slab cannot be freed.

use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use super::Cgroup;
use crate::cgroup::{Error, deadline};
use crate::model::Bytes;

/// No write reclaims for longer, so that growth or a rising heap can interrupt a shrink.
pub const RECLAIM_LIMIT: Duration = Duration::from_secs(1);
/// Freed slab leaves the cgroup's account only after an RCU grace period.
const SLAB_DELAY: Duration = Duration::from_millis(100);
/// A round that frees less has made no progress.
const PROGRESS: Bytes = Bytes::MIB;

/// How one write to `memory.reclaim` ended.
#[derive(PartialEq, Eq)]
enum Round {
    Met,
    FellShort,
    OutOfTime,
}

impl Cgroup {
    /// Takes the usage down by `amount`, in several rounds if the program refills its cache meanwhile. Falling short
    /// is no error: the next reading shows it.
    pub(super) fn reclaim(&mut self, amount: Bytes) -> Result<(), Error> {
        if !self.can_reclaim {
            return Ok(());
        }
        let began = Instant::now();
        let mut usage = self.dir.memory_current()?;
        let mut slab = self.dir.sample()?.reclaimable_slab;
        let level = usage - amount;
        while let Some(time_left) = RECLAIM_LIMIT.checked_sub(began.elapsed()) {
            let round = deadline::within(time_left, || self.ask_kernel(usage - level))?;
            if round != Round::Met && slab >= PROGRESS {
                thread::sleep(SLAB_DELAY);
            }
            let usage_before = std::mem::replace(&mut usage, self.dir.memory_current()?);
            self.reclaimed = self.reclaimed + (usage_before - usage);
            if usage < level + PROGRESS {
                break;
            }
            let slab_before = std::mem::replace(&mut slab, self.dir.sample()?.reclaimable_slab);
            if slab_before - slab < PROGRESS {
                self.pinned_slab = slab;
                if round == Round::FellShort && usage_before - usage < PROGRESS {
                    break;
                }
            }
        }
        Ok(())
    }

    fn ask_kernel(&self, amount: Bytes) -> Result<Round, Error> {
        let ask = |options| match self.dir.write("memory.reclaim", &format!("{}{options}", amount.0)) {
            Ok(()) => Ok(Round::Met),
            Err(Error::File { cause, .. }) if cause.kind() == ErrorKind::WouldBlock => Ok(Round::FellShort),
            Err(Error::File { cause, .. }) if cause.kind() == ErrorKind::Interrupted => Ok(Round::OutOfTime),
            Err(error) => Err(error),
        };
        // Before Linux 6.11 there is no way to say that the heap is to stay out of swap.
        match ask(" swappiness=0") {
            Err(Error::File { cause, .. }) if cause.kind() == ErrorKind::InvalidInput => ask(""),
            other => other,
        }
    }
}

//! Finds hot page cache by trial. A kernel with the multi-generational LRU, as most now have, calls no file page active
//! that is only read, so the first sign of a hot file set is that it comes back while a shrink reclaims it.

use crate::model::{Bytes, Unit, Usage};

/// Less than this may be the program's own code.
const HOT: Bytes = Bytes::mib(8);

/// What the shrinks of one container have shown.
#[derive(Debug, Default)]
pub struct CacheTrial {
    /// The limit that is being tried, and the usage when that began.
    tried: Option<(Bytes, Usage)>,
    /// The most that the container held when a trial began.
    whole: Bytes,
    least: Bytes,
}

impl CacheTrial {
    /// The lowest limit that is still worth a try. `target` is that of a shrink which is under way.
    pub fn least(&mut self, target: Option<Bytes>, usage: Usage) -> Bytes {
        self.tried.take_if(|(tried, _)| Some(*tried) != target);
        if let Some(target) = target {
            let (_, before) = *self.tried.get_or_insert((target, usage));
            self.whole = self.whole.max(before.current);
            if usage.refaults - before.refaults >= HOT {
                // What comes back after one trial must not fail the next, whose limit has room for all of it.
                self.least = target.share(2, 1).min(self.whole.share(5, 4));
            }
        }
        self.least
    }
}

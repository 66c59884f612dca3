//! A model of cgroups, of the programs in them, and of systemd's memory of their limits.

use std::time::Duration;

use super::TICK;
use crate::model::{
    Bytes, CpuTotals, Limit, Lru, Management, MilliCpu, Overrides, Quantities, Reading, Term, Time, Usage, Write,
    WriteError,
};

/// What differs between kernels.
pub struct Kernel {
    /// As from Linux 6.12 on.
    pub resets_peak: bool,
    pub lru: Lru,
}

/// What a program wants on its heap, in MiB.
#[derive(Clone, Copy, Debug)]
pub enum Heap {
    Steady(u64),
    /// A sawtooth of 1.3 s.
    Swing(u64, u64),
    /// At the high level for the first half second of each minute.
    Spike(u64, u64),
    /// At the high level for the last tick of each period, which is in milliseconds.
    Pulse {
        low: u64,
        high: u64,
        period: u64,
    },
    /// Up to the high level and down again within one tick, so that no sample can see it. The period is in seconds.
    Blip {
        low: u64,
        high: u64,
        period: u64,
    },
    Climb {
        to: u64,
        per_second: u64,
    },
    /// It stays as it is.
    Paused,
}

impl Heap {
    pub fn wanted(self, present: Bytes, now: Time) -> Bytes {
        match self {
            Self::Steady(level) => Bytes::mib(level),
            Self::Swing(low, high) => Bytes::mib(low + (high - low) * (now.0 % 1300) / 1250),
            Self::Spike(low, high) => Bytes::mib(if now.0 % 60_000 < 500 { high } else { low }),
            Self::Pulse { low, high, period } => Bytes::mib(if now.0 % period == period - TICK { high } else { low }),
            Self::Blip { low, high, period } => {
                Bytes::mib(if now.0.is_multiple_of(period * 1000) { high } else { low })
            }
            Self::Climb { to, per_second } => (present + Bytes::mib(per_second).scaled(TICK, 1000)).min(Bytes::mib(to)),
            Self::Paused => present,
        }
    }
}

#[derive(Clone, Debug, Default)]
#[allow(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Cgroup {
    pub cpu: Limit<MilliCpu>,
    pub max: Limit<Bytes>,
    pub high: Option<Bytes>,
    pub systemd: (Limit<MilliCpu>, Limit<Bytes>),
    pub heap: Bytes,
    pub cache: Bytes,
    /// The part of it that the kernel has seen used again.
    pub active_cache: Bytes,
    /// Cache that cannot be reclaimed, though `memory.stat` says it can.
    pub stuck: Bytes,
    /// Cache that cannot be reclaimed until it is written back, and how much of it the disk takes in a second.
    pub dirty: Bytes,
    pub writeback: Bytes,
    /// The time stalled on memory so far, where the kernel has PSI.
    pub stall: Option<Duration>,
    /// How much of its time the program is stalled while a fence stands, in percent.
    pub stall_under_fence: u32,
    /// The parts of `cache` that are slab: what can be freed, what cannot, and what a reclaim has shown cannot.
    pub free_slab: Bytes,
    pub pinned_slab: Bytes,
    pub known_pinned: Bytes,
    /// The most that one write to `memory.reclaim` takes.
    pub reclaim_speed: Option<Bytes>,
    pub refaults: Bytes,
    pub cpu_demand: MilliCpu,
    /// How much more it waits for, because the node's CPUs are busy.
    pub cpu_wait: MilliCpu,
    pub cpu_time: CpuTotals,
    /// `high` is a tripwire, not a fence.
    pub tripwire: bool,
    /// Someone else has rewritten the files under a tripwire, which the agent has yet to hear of.
    pub is_rewritten: bool,
    /// Its program, or each one in the Pod, does not run.
    pub frozen: bool,
    pub peak: Option<Bytes>,
    /// What the kernel records: the peak since it was last reset, and the totals of faults and of reclaim.
    pub recent_peak: Bytes,
    pub faulted: Bytes,
    pub evicted: Bytes,
    /// The highest that the heap was in the last tick.
    pub reached: Bytes,
    /// The limits in the files are just short, so the kubelet does not skip them.
    pub short: bool,
    pub management: Management,
    /// The journal: the limit to go back to with the value that replaced it, and the debt to systemd.
    pub undo: Option<(Limit<Bytes>, Bytes)>,
    pub untold: bool,
    /// Every value that `memory.max` has had.
    pub maxima: Vec<Limit<Bytes>>,
    /// Every limit that the agent asked for though the heap was above it. The write itself is refused.
    pub asked_under_heap: Vec<Bytes>,
    pub fenced_at: Time,
    pub longest_fence: Duration,
}

impl Cgroup {
    pub fn new(limits: Quantities) -> Self {
        let mut cgroup = Self { peak: Some(Bytes::ZERO), ..Self::default() };
        cgroup.configure(limits);
        cgroup
    }

    pub fn current(&self) -> Bytes {
        self.heap + self.cache
    }

    /// Whether the last fence of a shrink to this many MiB stands.
    pub fn is_held_under(&self, mib: u64) -> bool {
        !self.tripwire && self.high.is_some_and(|high| high < Bytes::mib(mib))
    }

    /// Since when the fence has stood at its level, if there is one.
    pub fn fenced_since(&self) -> Option<Time> {
        (self.high.is_some() && !self.tripwire).then_some(self.fenced_at)
    }

    pub fn set_max(&mut self, max: Limit<Bytes>) {
        self.max = max;
        if self.maxima.last() != Some(&max) {
            self.maxima.push(max);
        }
    }

    /// As the kubelet and the runtime do it: through systemd, which rewrites every file.
    pub fn configure(&mut self, limits: Quantities) {
        self.systemd = (limits.cpu.map(|cpu| cpu.rounded_up(MilliCpu::STEP)).into(), limits.memory.into());
        self.reload();
        (self.cpu, self.short) = (limits.cpu.into(), false);
    }

    pub fn reload(&mut self) {
        self.is_rewritten |= self.tripwire && self.high.is_some();
        (self.cpu, self.high) = (self.systemd.0, None);
        self.set_max(self.systemd.1);
    }

    pub fn reclaim(&mut self, amount: Bytes) {
        let left = (self.cache - amount).max(self.stuck + self.pinned_slab + self.dirty);
        self.free_slab = self.free_slab.min(left - self.pinned_slab);
        self.evicted = self.evicted + (self.cache - left);
        self.cache = left;
    }

    pub fn use_cpu(&mut self, ticks: u64) {
        let granted = self.cpu.min(Limit::At(self.cpu_demand)).finite().unwrap();
        self.cpu_time.used += Duration::from_micros(granted.0 * TICK * ticks);
        self.cpu_time.waited += Duration::from_micros(self.cpu_wait.0 * TICK * ticks);
        self.cpu_time.periods += ticks;
        self.cpu_time.throttled_periods += u64::from(granted < self.cpu_demand) * ticks;
        self.cpu_time.throttled = Duration::from_millis(self.cpu_time.throttled_periods * TICK);
    }

    /// One tick of the program. Above a fence, or above what the Pod's tripwire leaves it, it gains only a little.
    pub fn run(&mut self, heap: Heap, reread: Option<Bytes>, left_in_pod: Option<Bytes>, now: Time) {
        self.use_cpu(1);
        self.dirty = self.dirty.min(self.cache) - self.writeback.scaled(TICK, 1000);
        if self.fenced_since().is_some() {
            self.stall = self.stall.map(|stall| stall + Duration::from_millis(TICK) * self.stall_under_fence / 100);
        }
        let wanted = heap.wanted(self.heap, now);
        let brake = self.high.into_iter().chain(left_in_pod).min();
        self.reached = brake.map_or(wanted, |high| wanted.min(high.max(self.heap) + Bytes(128 << 10)));
        self.faulted = self.faulted + (self.reached - self.heap);
        self.heap = self.reached;
        let ceiling = self.max.min(self.high.into()).finite().unwrap_or(Bytes(u64::MAX));
        if let Some(file) = reread {
            self.refaults = self.refaults + (file - self.cache);
            self.cache = file;
        }
        // At the limit the program waits for the disk, and is not killed.
        if let Limit::At(max) = self.max {
            self.dirty = self.dirty.min(max - self.heap);
        }
        self.reclaim(self.current() - ceiling);
        self.peak = self.peak.map(|peak| peak.max(self.current()));
        self.recent_peak = self.recent_peak.max(self.current());
        if let Heap::Blip { low, .. } = heap {
            self.heap = Bytes::mib(low);
            // A file that is read again and again fills the room at once.
            self.cache = reread.map_or(self.cache, |file| file.min(ceiling - self.heap));
        }
        self.longest_fence = self.longest_fence.max(now.since(self.fenced_since().unwrap_or(now)));
    }

    /// A reading that begins a new interval for the recent peak, which a kernel before Linux 6.12 does not have.
    pub fn sample(&mut self, resets_peak: bool) -> Reading {
        let mut reading = self.read();
        let recent_peak = std::mem::replace(&mut self.recent_peak, reading.usage.current);
        reading.usage.recent_peak = resets_peak.then_some(recent_peak);
        reading
    }

    pub fn read(&self) -> Reading {
        let fence = self.high.filter(|_| !self.tripwire);
        Reading {
            cpu_max: self.cpu,
            memory_max: self.max,
            usage: Usage {
                current: self.current(),
                unreclaimable: self.heap + self.known_pinned + self.dirty,
                heap: self.heap + self.known_pinned,
                dirty: self.dirty,
                peak: self.peak,
                refaults: self.refaults,
                recent_peak: None,
                faulted: self.faulted,
                evicted: self.evicted,
                slab: self.free_slab + self.pinned_slab - self.known_pinned,
                pinned_slab: self.known_pinned,
                hot_cache: self.active_cache.min(self.cache),
                inactive_cache: self.cache - self.active_cache,
            },
            stall: self.stall,
            management: self.management,
            cpu_time: self.cpu_time,
            overrides: Overrides {
                fence,
                tripwire: self.high.filter(|_| self.tripwire),
                temporary: fence.is_some() || self.undo.is_some(),
                systemd_stale: self.untold,
            },
        }
    }

    pub fn apply(&mut self, write: Write, now: Time) -> Result<(), WriteError> {
        match write {
            Write::Cpu(limit) => (self.cpu, self.untold) = (Limit::At(limit), true),
            Write::RaiseMemory(limit) => {
                self.untold = true;
                self.set_max(self.max.max(limit));
                self.high.take_if(|_| self.tripwire);
            }
            Write::Reclaim(amount) => {
                if amount > self.cache - self.pinned_slab {
                    self.known_pinned = self.pinned_slab;
                }
                self.reclaim(amount.min(self.reclaim_speed.unwrap_or(amount)));
            }
            Write::Tripwire(level) => (self.high, self.tripwire) = (Some(level), true),
            Write::Fence(level) => {
                if self.tripwire || self.high != Some(level) {
                    self.fenced_at = now;
                }
                (self.high, self.tripwire) = (Some(level), false);
                self.reclaim(self.current() - level);
            }
            Write::LowerMemory { to, headroom, term } => {
                assert!(headroom >= Bytes::mib(2), "a limit is lowered with no margin");
                if self.heap > to {
                    self.asked_under_heap.push(to);
                }
                if self.current() + headroom > to {
                    return Err(WriteError::Overtaken);
                }
                let original = self
                    .undo
                    .filter(|(_, ours)| self.max == Limit::At(*ours))
                    .map_or(self.max, |(original, _)| original);
                self.undo = (term == Term::Temporary).then_some((original, to));
                self.untold |= term == Term::Lasting;
                self.set_max(self.max.min(Limit::At(to)));
            }

            Write::Undo => {
                if let Some((original, _)) = self.undo.take().filter(|(_, ours)| self.max == Limit::At(*ours)) {
                    self.untold = true;
                    self.set_max(original);
                }
                self.high = None;
            }
            Write::TellSystemd => {
                let rounded = self.cpu.finite().map(|cpu| cpu.rounded_up(MilliCpu::STEP)).into();
                (self.systemd, self.untold) = ((rounded, self.max), false);
            }
        }
        Ok(())
    }
}

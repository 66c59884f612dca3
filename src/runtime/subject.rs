//! One container whose processes are observed: what has been found, and when to look for more.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::identify::{CountersFile, Identified, examine};
use super::journal::Journal;
use super::process::LASTING;
use super::{members, trim};
use crate::model::MemorySetting;
use crate::model::runtime::{Observation, ProcessId, Runtime, TrimRefusal, Trimmed};

/// The time between searches is a third of the age, within these bounds. A JVM may run out of heap in its first
/// second, and a script may start one after minutes.
const SHORTEST_GAP: Duration = Duration::from_millis(100);
const LONGEST_GAP: Duration = Duration::from_mins(10);
const MAX_MEMBERS: usize = 32;
/// Once a container is this old, only a lasting process counts. Scripts and probes keep starting others.
const GROWN: Duration = Duration::from_mins(5);

#[derive(Debug)]
pub struct Subject {
    cgroup: PathBuf,
    run: String,
    grown_at: Instant,
    /// When the container started, or when its runtime last ended.
    since: Instant,
    next_search: Instant,
    main: Option<Identified>,
    settings: Vec<MemorySetting>,
}

impl Subject {
    /// `run` is the container's ID.
    pub fn new(cgroup: PathBuf, run: String, age: Duration) -> Self {
        let now = Instant::now();
        let since = now.checked_sub(age.min(LONGEST_GAP * 3)).unwrap_or(now);
        Self { cgroup, run, grown_at: since + GROWN, since, next_search: now, main: None, settings: Vec::new() }
    }

    pub fn next_search(&self) -> Instant {
        self.next_search
    }

    /// Whether it is worth a look between searches.
    pub fn has_counters(&self) -> bool {
        self.main.as_ref().is_some_and(|main| main.counters.is_some())
    }

    pub fn look(&mut self) -> Observation {
        let now = Instant::now();
        if self.main.as_ref().is_some_and(|main| !main.process.exists()) {
            (self.since, self.next_search) = (now, now + SHORTEST_GAP);
            return self.last_look();
        }
        if now >= self.next_search {
            self.search(now);
            self.next_search = now + ((now - self.since) / 3).clamp(SHORTEST_GAP, LONGEST_GAP);
        }
        self.observation()
    }

    /// Closes the counters, which keep the container's file system busy.
    pub fn last_look(&mut self) -> Observation {
        let observation = self.observation();
        self.main = None;
        observation
    }

    fn search(&mut self, now: Instant) {
        let mut members = members::list(&self.cgroup, MAX_MEMBERS);
        // The first process is as old as the container, whatever the Pod's status says.
        let first = members.first().map(|process| process.id);
        members.retain(|process| now < self.grown_at || Some(process.id) == first || process.age() >= LASTING);
        // A JVM that has just ended keeps its place until its last counters are read.
        let Some(largest) = members.iter().max_by_key(|process| process.resident_pages) else { return };
        let known = self.main.as_ref().filter(|main| main.runtime.counters.is_some()).map(|main| main.process.id);
        if known == Some(largest.id) {
            return;
        }
        let (main, settings) = examine(members);
        self.settings = settings;
        if main.is_some() || known.is_none() {
            self.main = main;
        }
    }

    fn observation(&self) -> Observation {
        let runtime = |main: &Identified| Runtime {
            counters: main.counters.as_ref().and_then(CountersFile::read),
            ..main.runtime.clone()
        };
        Observation { run: self.run.clone(), settings: self.settings.clone(), runtime: self.main.as_ref().map(runtime) }
    }

    /// Blocks for the collections. The caller holds the journal's turn.
    pub fn trim(
        &self,
        process: ProcessId,
        collections: u32,
        longest_pause: Duration,
        journal: &Journal,
    ) -> Result<Trimmed, TrimRefusal> {
        let main = self.main.as_ref().filter(|main| main.process.id == process && main.process.exists());
        let (main, counters) = main.and_then(|main| Some((main, main.counters.as_ref()?))).ok_or(TrimRefusal::Gone)?;
        if members::is_frozen(&self.cgroup) {
            return Err(TrimRefusal::Frozen);
        }
        trim::run(&main.process, counters, collections, longest_pause, journal)
    }
}

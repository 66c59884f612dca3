//! One trim: tighter free ratios, a few collections, and the JVM's own ratios again.

use std::time::{Duration, Instant};

use super::attach::Attached;
use super::identify::CountersFile;
use super::journal::{FreeRatios, Journal};
use super::process::Process;
use crate::model::runtime::{Counters, TrimRefusal, Trimmed};

const TIGHT: FreeRatios = FreeRatios { min: 10, max: 30 };
/// Between two collections the program runs for this many times as long as it has paused, so that it can catch up.
const CATCH_UP: u32 = 4;
const LEAST_GAP: Duration = Duration::from_millis(500);

/// The caller holds the journal's turn.
pub fn run(
    process: &Process,
    counters: &CountersFile,
    collections: u32,
    longest_pause: Duration,
    journal: &Journal,
) -> Result<Trimmed, TrimRefusal> {
    let read = || counters.read().filter(|counters| counters.can_attach).ok_or(TrimRefusal::NoAnswer);
    read()?;
    let jvm = Attached::to(process)?;
    let own = journal.recall(process.id).map_or_else(|| FreeRatios::read(&jvm), Ok)?;
    journal.store(process.id, own).map_err(|_| TrimRefusal::NoJournal)?;
    let tight = FreeRatios { min: own.min.min(TIGHT.min), max: own.max.min(TIGHT.max) };
    let result = tight.lower_to(&jvm).and_then(|()| collect(&jvm, read, collections, longest_pause));
    if own.raise_to(&jvm).is_ok() {
        journal.remove(process.id);
    }
    result
}

fn collect(
    jvm: &Attached,
    read: impl Fn() -> Result<Counters, TrimRefusal>,
    collections: u32,
    longest_pause: Duration,
) -> Result<Trimmed, TrimRefusal> {
    let committed = read()?.committed;
    let mut trimmed =
        Trimmed { before: committed, after: committed, longest_pause: Duration::ZERO, is_cut_short: false };
    for index in 0..collections {
        if index > 0 {
            std::thread::sleep((trimmed.longest_pause * CATCH_UP).max(LEAST_GAP));
        }
        let began = Instant::now();
        let Ok((before, after)) = read().and_then(|before| jvm.collect().and_then(|()| Ok((before, read()?)))) else {
            return Ok(Trimmed { longest_pause: began.elapsed(), is_cut_short: true, ..trimmed });
        };
        trimmed.after = after.committed;
        trimmed.longest_pause = trimmed.longest_pause.max(after.paused.saturating_sub(before.paused));
        if trimmed.longest_pause > longest_pause {
            break;
        }
    }
    Ok(trimmed)
}

//! The flags that a trim has changed in a JVM, so that they are put back even if the agent dies in the middle of it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use super::attach::Attached;
use super::process::Process;
use crate::model::runtime::{ProcessId, TrimRefusal};

const MIN_FLAG: &str = "MinHeapFreeRatio";
const MAX_FLAG: &str = "MaxHeapFreeRatio";

/// The percentages of its heap that a JVM keeps free after a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FreeRatios {
    pub min: u8,
    pub max: u8,
}

impl FreeRatios {
    pub(super) fn read(jvm: &Attached) -> Result<Self, TrimRefusal> {
        Ok(Self { min: jvm.flag(MIN_FLAG)?, max: jvm.flag(MAX_FLAG)? })
    }

    /// The JVM refuses a minimum above its maximum, so the order depends on the direction.
    pub(super) fn lower_to(self, jvm: &Attached) -> Result<(), TrimRefusal> {
        jvm.set_flag(MIN_FLAG, self.min).and_then(|()| jvm.set_flag(MAX_FLAG, self.max))
    }

    pub(super) fn raise_to(self, jvm: &Attached) -> Result<(), TrimRefusal> {
        jvm.set_flag(MAX_FLAG, self.max).and_then(|()| jvm.set_flag(MIN_FLAG, self.min))
    }
}

/// `docs/formats.md` gives the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    version: u32,
    process: ProcessId,
    free_ratios: FreeRatios,
}

impl Entry {
    const VERSION: u32 = 1;

    /// `None` if the text is unreadable, or of a later version.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|entry: &Self| entry.version == Self::VERSION)
    }

    pub fn to_text(self) -> String {
        serde_json::to_string(&self).unwrap_or_default()
    }

    /// Returns whether nothing is left to undo.
    fn undo(self) -> bool {
        let process = match Process::open(self.process.pid) {
            Ok(process) if process.id == self.process => process,
            _ => return true,
        };
        let result = Attached::without_signal(&process).and_then(|jvm| self.free_ratios.raise_to(&jvm));
        match result {
            Ok(()) => tracing::info!(pid = self.process.pid, "put back the flags of a JVM whose trim was cut short"),
            Err(error) => tracing::debug!(pid = self.process.pid, %error, "cannot put back the flags of a JVM yet"),
        }
        result.is_ok()
    }
}

/// One file for each JVM whose flags are not its own.
#[derive(Debug)]
pub struct Journal {
    dir: PathBuf,
    /// Held for a whole trim, so a node has one at a time.
    turn: Mutex<()>,
}

impl Journal {
    pub fn new(state_dir: &Path) -> Self {
        Self { dir: state_dir.join("trims"), turn: Mutex::default() }
    }

    pub fn take_turn(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, ProcessId { pid, started }: ProcessId) -> PathBuf {
        self.dir.join(format!("{pid}-{started}"))
    }

    /// The JVM's own ratios, if an earlier trim could not put them back.
    pub(super) fn recall(&self, process: ProcessId) -> Option<FreeRatios> {
        Some(Entry::parse(&fs::read_to_string(self.path(process)).ok()?)?.free_ratios)
    }

    pub(super) fn store(&self, process: ProcessId, free_ratios: FreeRatios) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
        let draft = self.dir.with_extension("draft");
        fs::write(&draft, Entry { version: Entry::VERSION, process, free_ratios }.to_text())?;
        fs::rename(draft, self.path(process))
    }

    pub(super) fn remove(&self, process: ProcessId) {
        // One that stays is undone once more, which changes nothing.
        _ = fs::remove_file(self.path(process));
    }

    fn entries(&self) -> impl Iterator<Item = Entry> + use<> {
        let files = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        files.filter_map(|file| Entry::parse(&fs::read_to_string(file.path()).ok()?))
    }

    /// Waits for a trim that is under way, and puts back all flags. Returns the PIDs of the JVMs that did not answer.
    pub fn undo(&self) -> Vec<i32> {
        let _turn = self.take_turn();
        self.undo_in_turn()
    }

    /// The same, unless a trim is under way.
    pub fn undo_if_idle(&self) {
        if let Ok(_turn) = self.turn.try_lock() {
            self.undo_in_turn();
        }
    }

    fn undo_in_turn(&self) -> Vec<i32> {
        let (undone, left): (Vec<_>, Vec<_>) = self.entries().partition(|entry| entry.undo());
        for entry in undone {
            self.remove(entry.process);
        }
        left.iter().map(|entry| entry.process.pid).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../tests/fixtures/trim-v1.json");

    #[test]
    fn a_stored_entry_is_written_back_as_it_was_and_a_later_version_is_left_alone() {
        let entry = Entry::parse(STORED).unwrap();
        assert_eq!(entry.free_ratios, FreeRatios { min: 40, max: 70 });
        assert_eq!(entry.to_text(), STORED.trim());
        assert_eq!(Entry::parse(&STORED.replace(r#""version":1"#, r#""version":2"#)), None);
    }

    #[test]
    fn the_entry_of_a_process_that_has_gone_is_dropped_though_its_pid_is_in_use() {
        let state_dir = tempfile::tempdir().unwrap();
        let journal = Journal::new(state_dir.path());
        let own = Process::open(std::process::id().try_into().unwrap()).unwrap().id;
        let ratios = FreeRatios { min: 40, max: 70 };
        journal.store(own, ratios).unwrap();
        journal.store(ProcessId { started: own.started + 1, ..own }, ratios).unwrap();
        assert_eq!(journal.undo(), [own.pid]);
        assert_eq!(journal.entries().map(|entry| entry.process).collect::<Vec<_>>(), [own]);
    }
}

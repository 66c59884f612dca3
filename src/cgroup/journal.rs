//! The record of what must be undone, or told to systemd, if the agent stops. `docs/formats.md` gives the format.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Error;
use crate::model::{Bytes, Limit};

const VERSION: u32 = 1;

/// What the journal holds on one cgroup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub(super) version: u32,
    /// Below the cgroup root.
    pub cgroup: PathBuf,
    pub id: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub high: Option<Override>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max: Option<Override>,
    #[serde(default)]
    pub untold: BTreeSet<Controller>,
    /// The agent has set `cgroup.freeze`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) frozen: bool,
}

/// A cgroup controller whose limit systemd may have to be told.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Controller {
    Cpu,
    Memory,
}

/// A temporary value in a memory file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    /// `None` is no limit.
    original: Option<Bytes>,
    pub(super) value: Bytes,
    /// The value before, which the file still holds if the agent died between the journal and the write.
    pub(super) earlier: Option<Bytes>,
}

impl Override {
    /// The record to store before `value` replaces `present`.
    pub fn before_writing(record: Option<Self>, present: Limit<Bytes>, value: Bytes) -> Self {
        match record.filter(|record| record.stands(present)) {
            Some(record) => Self { value, earlier: present.finite(), ..record },
            None => Self { original: present.finite(), value, earlier: None },
        }
    }

    /// Whether the file holds the agent's value. Anyone else's is theirs to keep.
    pub fn stands(&self, present: Limit<Bytes>) -> bool {
        present
            .finite()
            .is_some_and(|present| self.earlier.into_iter().chain([self.value]).any(|ours| present.stands_for(ours)))
    }

    pub fn original(&self) -> Limit<Bytes> {
        self.original.into()
    }
}

impl Entry {
    pub fn new(cgroup: PathBuf, id: u64) -> Self {
        Self { version: VERSION, cgroup, id, high: None, max: None, untold: BTreeSet::new(), frozen: false }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let entry: Self = serde_json::from_slice(bytes).map_err(|error| error.to_string())?;
        if entry.version != VERSION {
            return Err(format!("its format is version {}, and this agent knows {VERSION}", entry.version));
        }
        if !entry.cgroup.components().all(|part| matches!(part, std::path::Component::Normal(_))) {
            return Err("its path leads outside the cgroup root".into());
        }
        Ok(entry)
    }

    pub fn is_temporary(&self) -> bool {
        self.high.is_some() || self.max.is_some()
    }

    pub fn is_clean(&self) -> bool {
        !self.is_temporary() && !self.frozen && self.untold.is_empty()
    }

    /// Names the cgroup, so that even a damaged entry says where to look.
    fn file_name(&self) -> String {
        let leaf: String = self.cgroup.file_name().unwrap_or_default().to_string_lossy().chars().take(120).collect();
        format!("{}-{leaf}.json", self.id)
    }
}

/// The directory of entries, locked against other processes.
#[derive(Debug)]
pub struct Journal {
    dir: PathBuf,
    _lock: File,
}

impl Journal {
    /// `None` if another process has it.
    pub fn open(state_dir: &Path) -> Result<Option<Self>, Error> {
        let dir = state_dir.join("journal");
        let path = state_dir.join("lock");
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(Error::on("create", &dir))?;
        let lock = File::create(&path).map_err(Error::on("create", &path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(Self { dir, _lock: lock })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(Error::on("lock", &path)(cause)),
        }
    }

    /// Replaces the entry in one step. Nothing is synced: cgroups do not outlive the kernel either.
    pub fn store(&self, entry: &Entry) -> Result<(), Error> {
        let path = self.dir.join(entry.file_name());
        if entry.is_clean() {
            return super::optional(fs::remove_file(&path).map_err(Error::on("remove", &path))).map(drop);
        }
        let draft = path.with_extension("draft");
        let write = || {
            fs::write(&draft, serde_json::to_vec(entry)?)?;
            fs::rename(&draft, &path)
        };
        write().map_err(|cause| {
            drop(fs::remove_file(&draft));
            Error::Unusable(format!("cannot write the journal in {}: {cause}", self.dir.display()))
        })
    }

    /// What an earlier run left on the same cgroup.
    pub fn recall(&self, blank: &Entry) -> Option<Entry> {
        Entry::parse(&fs::read(self.dir.join(blank.file_name())).ok()?).ok()
    }

    /// Every entry. A damaged one is set aside, and comes as an error.
    pub fn entries(&self) -> Result<Vec<Result<Entry, Error>>, Error> {
        let read = |path: PathBuf| {
            let entry = fs::read(&path).map_err(|error| error.to_string()).and_then(|bytes| Entry::parse(&bytes));
            entry.map_err(|cause| {
                let aside = path.with_extension("damaged");
                let kept = if fs::rename(&path, &aside).is_ok() { aside } else { path };
                Error::Unusable(format!(
                    "the journal entry {} is damaged ({cause}); check memory.high, memory.max and cgroup.freeze of the cgroup in its name",
                    kept.display()
                ))
            })
        };
        let listing = fs::read_dir(&self.dir).map_err(Error::on("list", &self.dir))?;
        let paths =
            listing.flatten().map(|file| file.path()).filter(|path| path.extension().is_some_and(|e| e == "json"));
        Ok(paths.map(read).collect())
    }
}

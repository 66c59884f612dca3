//! Undoing what the journal holds: at start, at exit, and as a command.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::args::Paths;
use crate::cgroup::Host;
use crate::cgroup::journal::Journal;
use crate::runtime;

const APPLY_PREFIX: &str = "apply-";

/// Each `apply` has a journal of its own, so that it can run beside an agent or another `apply`.
pub fn apply_dir(state_dir: &Path, cgroup_id: u64) -> PathBuf {
    state_dir.join(format!("{APPLY_PREFIX}{cgroup_id}"))
}

pub fn lock(state_dir: &Path) -> anyhow::Result<Journal> {
    let journal = Journal::open(state_dir).context("--state-dir must be a directory that the agent can write to")?;
    journal.with_context(|| format!("another resize-agent is running with {}; stop it first", state_dir.display()))
}

pub fn logged(host: &Host) {
    let released = host.release();
    for cgroup in released.cgroups {
        tracing::info!(cgroup = %cgroup.display(), "released");
    }
    for error in released.errors {
        tracing::error!(%error, "not released");
    }
}

pub fn command(paths: &Paths) -> anyhow::Result<()> {
    Host::check(&paths.cgroup_root)?;
    let mut journals = vec![lock(&paths.state_dir)?];
    for dir in std::fs::read_dir(&paths.state_dir)?.flatten() {
        if dir.file_name().to_string_lossy().starts_with(APPLY_PREFIX) {
            journals.extend(Journal::open(&dir.path())?);
        }
    }
    let mut count = 0;
    let mut errors = Vec::new();
    for journal in journals {
        let released = Host::new(&paths.cgroup_root, Some(journal)).release();
        for cgroup in &released.cgroups {
            println!("released {}", cgroup.display());
        }
        count += released.cgroups.len();
        errors.extend(released.errors.iter().map(ToString::to_string));
    }
    // After the cgroups, because a JVM that is still frozen cannot answer.
    let unanswered = runtime::Journal::new(&paths.state_dir).undo();
    errors.extend(unanswered.iter().map(|pid| format!("the JVM with the PID {pid} does not answer")));
    if !errors.is_empty() {
        bail!(errors.join("; "));
    }
    if count == 0 {
        println!("nothing to release");
    }
    Ok(())
}

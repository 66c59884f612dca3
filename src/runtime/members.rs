//! The processes in one container's cgroup.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use super::process::Process;
use crate::model::runtime::OomScore;

/// crun keeps the processes one level down, and a container may make more cgroups there.
const MAX_CHILD_CGROUPS: usize = 8;
/// Each process that is looked at is held open.
const MAX_SCORED: usize = 2048;

fn cgroups(cgroup: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    let children = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path());
    [cgroup.to_owned()].into_iter().chain(children.take(MAX_CHILD_CGROUPS))
}

fn pids(cgroup: &Path, most: usize) -> BTreeSet<i32> {
    let lists = cgroups(cgroup).filter_map(|dir| File::open(dir.join("cgroup.procs")).ok());
    let lines = lists.flat_map(|list| BufReader::new(list).lines().map_while(Result::ok));
    lines.take(most).filter_map(|line| line.parse().ok()).collect()
}

/// At most this many of them, the oldest first.
pub fn list(cgroup: &Path, most: usize) -> Vec<Process> {
    let mut members: Vec<_> = pids(cgroup, most).into_iter().filter_map(|pid| Process::open(pid).ok()).collect();
    // A PID may have gone to a stranger before it was opened.
    let still_there = pids(cgroup, most);
    members.retain(|process| still_there.contains(&process.id.pid));
    members.sort_by_key(|process| (process.id.started, process.id.pid));
    members
}

/// Gives `score` to the container's first process, and to each other that has the same as that one. Those that have
/// chosen their own keep it. Returns the earlier score, if it has changed.
pub fn set_oom_score(cgroup: &Path, score: OomScore) -> io::Result<Option<OomScore>> {
    let members = list(cgroup, MAX_SCORED);
    let Some(first) = members.first() else { return Ok(None) };
    let old = first.oom_score()?;
    if old == score || !OomScore::BURSTABLE.contains(&old) {
        return Ok(None);
    }
    first.set_oom_score(score)?;
    drop(members);
    // Listed anew, because a child that was forked meanwhile has the old score.
    for process in list(cgroup, MAX_SCORED).iter().filter(|process| process.oom_score().is_ok_and(|it| it == old)) {
        // It may have ended.
        _ = process.set_oom_score(score);
    }
    Ok(Some(old))
}

pub fn is_frozen(cgroup: &Path) -> bool {
    let has_line = |dir: &Path, file, line| {
        fs::read_to_string(dir.join(file)).is_ok_and(|text| text.lines().any(|each| each == line))
    };
    cgroups(cgroup).any(|dir| has_line(&dir, "cgroup.events", "frozen 1") || has_line(&dir, "cgroup.freeze", "1"))
}

//! Troubles of the node itself: a clock that is set, and a state directory that is full.

use anyhow::Result;

use super::case::afterwards;
use super::{agent, lab, poll, refused};

const STATE_DIRECTORY: &str = "/run/resize-agent";

/// Sets the node's clock ahead until `work` is done. Each time it waits until the agent has followed.
pub fn with_the_clock_ahead(seconds: i64, work: impl FnOnce() -> Result<()>) -> Result<()> {
    let worked = step_clock(seconds).and_then(|()| work());
    worked.and(step_clock(-seconds))
}

fn step_clock(seconds: i64) -> Result<()> {
    let starts = || Ok::<_, anyhow::Error>(agent::log()?.matches(r#""message":"ready""#).count());
    let before = starts()?;
    lab::ssh(&format!("date -s '{seconds} seconds'"))?;
    poll("the agent to follow the clock", || Ok(starts()? > before))
}

/// Gives the service a small file system for its state, until the case ends. `script` runs there before it starts.
pub fn separate_the_state_directory(script: &str) -> Result<()> {
    afterwards(|| {
        lab::ssh(&format!("systemctl stop resize-agent; umount {STATE_DIRECTORY}; systemctl start resize-agent"))
    });
    lab::ssh(&format!(
        "systemctl stop resize-agent; mount -t tmpfs -o size=1m,mode=700 state {STATE_DIRECTORY}
         (cd {STATE_DIRECTORY}; {script}); systemctl start resize-agent"
    ))
    .map(drop)
}

/// Takes all free space of that file system, and whatever the agent frees, until `work` is done.
pub fn with_the_state_directory_full(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let fill = format!("cat /dev/zero >>{STATE_DIRECTORY}/filler");
    let worked = refused(lab::ssh(&fill), &["No space left"])
        .and_then(|()| lab::ssh(&format!("systemd-run -q -u filler sh -c 'while sleep 0.5; do {fill} 2>&-; done'")))
        .and_then(|_| work());
    worked.and(lab::ssh(&format!("systemctl stop filler; rm {STATE_DIRECTORY}/filler")).map(drop))
}

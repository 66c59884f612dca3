//! A shrink that stands still at its first fence, so that it cannot end before a case has acted.

use anyhow::Result;

use super::case::afterwards;
use super::pod::Pod;
use super::resize::Resize;
use super::{agent, lab};

/// It is stopped with the agent, or it would lift the fence when its lease runs out.
const MINDER: &str = "'resize-agent-minder-*'";

/// The stopped agent. It goes on when the case ends, at the latest.
#[derive(Clone)]
pub struct Held {
    pub pid: String,
}

impl Held {
    /// Requests the shrink, and stops the agent as it changes `memory.high`.
    pub fn at_fence(pod: &Pod, sizes: &str) -> Result<(Self, Resize)> {
        let held = Self { pid: lab::ssh(&format!("echo {}", agent::PID))? };
        let at_last = held.clone();
        afterwards(move || at_last.release());
        let fence = pod.app().awaiting("memory.high", "not", pod.app().read("memory.high")?);
        let trigger = lab::Trigger::arm(&format!("{fence}; kill -STOP {}; systemctl kill -s STOP {MINDER}", held.pid))?;
        let resize = pod.request(sizes)?;
        trigger.fired()?;
        Ok((held, resize))
    }

    pub fn release(&self) -> Result<()> {
        let pid = &self.pid;
        // A minder may end between the listing and the signal.
        lab::ssh(&format!("systemctl kill -s CONT {MINDER} || true; [ ! -e /proc/{pid} ] || kill -CONT {pid}"))
            .map(drop)
    }
}

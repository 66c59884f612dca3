//! What the agent may do to other processes.

use rustix::thread::{CapabilitySet, capabilities};

const TO_READ: CapabilitySet = CapabilitySet::SYS_PTRACE.union(CapabilitySet::DAC_OVERRIDE);

/// The agent works without any of these.
#[derive(Clone, Copy, Debug)]
pub struct Rights {
    sees_host: bool,
    capabilities: CapabilitySet,
}

impl Rights {
    pub fn own() -> Self {
        Self {
            // A process that a runtime has started in a PID namespace of its own cannot see its parent.
            sees_host: rustix::process::getppid().is_some(),
            capabilities: capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective),
        }
    }

    pub fn can_read(self) -> bool {
        self.sees_host && self.capabilities.contains(TO_READ)
    }

    /// Each of these three returns what is lacking.
    pub fn to_read(self) -> Result<(), String> {
        self.beside_reading(CapabilitySet::empty())
    }

    pub fn to_trim(self) -> Result<(), String> {
        self.beside_reading(CapabilitySet::KILL)
    }

    pub fn to_set_oom_scores(self) -> Result<(), String> {
        self.beside_reading(CapabilitySet::SYS_RESOURCE)
    }

    fn beside_reading(self, more: CapabilitySet) -> Result<(), String> {
        let missing = (TO_READ | more) - self.capabilities;
        let capabilities = missing.iter_names().map(|(name, _)| format!("the capability {name}"));
        let lacking: Vec<_> = (!self.sees_host).then(|| "hostPID".to_owned()).into_iter().chain(capabilities).collect();
        if lacking.is_empty() { Ok(()) } else { Err(lacking.join(" and ")) }
    }
}

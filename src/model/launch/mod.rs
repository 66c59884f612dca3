//! How a container's program is started, and the amounts of memory that this tells it to take.

mod arithmetic;
mod expand;
mod jvm;
mod memory_setting;
pub(super) mod settings;
#[cfg(test)]
mod tests;
pub(super) mod words;

use self::expand::Variables;
pub use self::memory_setting::MemorySetting;
use super::{Bytes, Resources};

/// A container's command, arguments and environment, as its spec gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The command, and then the arguments.
    pub command: Vec<String>,
    pub environment: Vec<(String, EnvValue)>,
}

/// Where an environment variable gets its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EnvValue {
    Text(String),
    /// The downward API: the container's own memory limit at its start, in units of `divisor`.
    MemoryLimit {
        divisor: Bytes,
    },
    /// The same for its memory request.
    MemoryRequest {
        divisor: Bytes,
    },
}

impl Launch {
    /// The largest setting of each kind, for a run that starts with these resources.
    pub fn memory_settings(&self, start: Resources) -> Vec<MemorySetting> {
        let texts = self.expanded(start);
        let words: Vec<&str> = texts.iter().flat_map(|text| words::split(text)).collect();
        let mut found = settings::find(&words);
        found.extend(jvm::heap(&words, start.limits.memory.into()));
        MemorySetting::largest(found)
    }

    /// Each variable as `NAME=value`, and then the command, with every reference replaced.
    fn expanded(&self, start: Resources) -> Vec<String> {
        let in_units =
            |bytes: Option<Bytes>, divisor: Bytes| bytes.map(|bytes| bytes.scaled(1, divisor.0).0.to_string());
        let mut variables = Variables::default();
        let mut texts = Vec::new();
        for (name, value) in &self.environment {
            let value = match value {
                EnvValue::Text(text) => Some(variables.expand(text)),
                EnvValue::MemoryLimit { divisor } => in_units(start.limits.memory, *divisor),
                EnvValue::MemoryRequest { divisor } => in_units(start.requests.memory, *divisor),
            };
            let Some(value) = value else { continue };
            texts.push(format!("{name}={value}"));
            variables.set(name, value);
        }
        for text in &self.command {
            texts.push(variables.expand_script(text));
        }
        texts
    }
}

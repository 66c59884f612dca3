//! How a running process was started, and what that tells Go, Node.js, .NET and other programs to take.

use std::collections::BTreeMap;

use serde_json::Value;

use super::cap::CapSetting;
use crate::model::launch::{settings, words};
use crate::model::{Bytes, Limit, MemorySetting};

/// The variables that a runtime itself takes its cap from.
const READ_BY_RUNTIMES: [&str; 8] = [
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "_JAVA_OPTIONS",
    "NODE_OPTIONS",
    "DOTNET_GCHeapHardLimit",
    "DOTNET_GCHeapHardLimitPercent",
    "COMPlus_GCHeapHardLimit",
    "COMPlus_GCHeapHardLimitPercent",
];
/// No real size is written with more characters.
const MAX_VALUE: usize = 24;
const NODE_JS_MOST: Bytes = Bytes::mib(4096);

/// Gives the text of a file in the container. A relative path begins at the process's working directory.
pub type ReadFile<'a> = &'a mut dyn FnMut(&str) -> Option<String>;

/// It may hold secrets, so it has no `Debug` and is never kept.
#[derive(Default)]
pub struct Invocation {
    /// The path of the program.
    pub program: String,
    /// With the program's name first.
    pub arguments: Vec<String>,
    variables: BTreeMap<String, String>,
}

/// The value of the last of the options that is `name` and then a value.
pub(super) fn last_value<'a>(options: &'a [String], name: &str) -> Option<&'a str> {
    options.iter().rev().find_map(|option| option.strip_prefix(name)).filter(|value| value.len() <= MAX_VALUE)
}

pub(super) fn percentage(value: &str) -> Option<(u64, u64)> {
    let (numerator, denominator) = words::fraction(value)?;
    Some((numerator, denominator.checked_mul(100)?))
}

impl Invocation {
    /// Takes in one `NAME=value` of the environment, and drops it unless it is about memory.
    pub fn add_variable(&mut self, entry: &str) {
        let is_wanted = |name: &str| READ_BY_RUNTIMES.contains(&name) || settings::known_name(name).is_some();
        if let Some((name, value)) = entry.split_once('=').filter(|(name, _)| is_wanted(name)) {
            self.variables.insert(name.into(), value.into());
        }
    }

    pub(super) fn variable(&self, name: &str) -> &str {
        self.variables.get(name).map_or("", |value| value.trim())
    }

    pub fn runs(&self, program: &str) -> bool {
        words::is_program(&self.program, program)
    }

    /// Those of databases and caches, under their own names, because what comes before a name may be anything.
    pub fn memory_settings(&self) -> Vec<MemorySetting> {
        let named = self.variables.iter().filter(|(name, _)| settings::known_name(name).is_some());
        let variables = named.flat_map(|(name, value)| [name.as_str(), value.trim()]);
        let all = self.arguments.iter().flat_map(|argument| words::split(argument)).chain(variables);
        settings::find(&all.map(|word| settings::known_name(word).unwrap_or(word)).collect::<Vec<_>>())
    }

    pub fn go_cap(&self) -> Option<CapSetting> {
        let value = Some(self.variable("GOMEMLIMIT")).filter(|value| value.len() <= MAX_VALUE)?;
        Some(CapSetting::fixed(format!("GOMEMLIMIT={value}"), words::amount(value, Bytes(1))?))
    }

    pub fn node_js_cap(&self) -> CapSetting {
        let all = self.variable("NODE_OPTIONS").split_whitespace().chain(self.arguments.iter().map(String::as_str));
        let options: Vec<_> = all.map(|option| option.trim_matches('"').replace('_', "-")).collect();
        let share = || {
            let name = "--max-old-space-size-percentage=";
            let value = last_value(&options, name)?;
            CapSetting::share(format!("{name}{value}"), percentage(value)?)
        };
        let fixed = |name: &str| {
            let mib = last_value(&options, name)?.parse().ok().filter(|mib| *mib > 0)?;
            Some(CapSetting::fixed(format!("{name}{mib}"), Bytes::MIB.scaled(mib, 1)))
        };
        let given = share().or_else(|| fixed("--max-old-space-size=")).or_else(|| fixed("--max-heap-size="));
        // A program that sets its title overwrites its command line.
        let is_intact = self
            .arguments
            .first()
            .is_some_and(|name| words::is_program(name, "node") || words::is_program(name, "nodejs"));
        let by_default = if is_intact { "Node.js's default of 50%" } else { "presumably Node.js's default of 50%" };
        given.unwrap_or_else(|| CapSetting::default_share(by_default, 50, Limit::At(NODE_JS_MOST)))
    }

    /// A variable beats the program's `runtimeconfig.json`, and has its number in hexadecimal.
    pub fn dot_net_cap(&self, read: ReadFile) -> CapSetting {
        let assembly = self.arguments.iter().find_map(|argument| argument.strip_suffix(".dll"));
        let config = read(&format!("{}.runtimeconfig.json", assembly.unwrap_or(&self.program)));
        let config: Value = config.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
        let in_variable = |prefix: &str, setting: &str| {
            let name = format!("{prefix}_GC{setting}");
            let number = u64::from_str_radix(self.variable(&name).trim_start_matches("0x"), 16).ok()?;
            Some((format!("{name}={number:#x}"), number))
        };
        let in_config = |setting: &str| {
            let name = format!("System.GC.{setting}");
            let value = &config["runtimeOptions"]["configProperties"][&name];
            let number = value.as_u64().or_else(|| value.as_str()?.parse().ok())?;
            Some((format!("{name}={number}"), number))
        };
        let find = |setting| {
            let found = in_variable("DOTNET", setting).or(in_variable("COMPlus", setting)).or(in_config(setting));
            found.filter(|(_, number)| *number > 0)
        };
        let fixed = find("HeapHardLimit").map(|(flag, bytes)| CapSetting::fixed(flag, Bytes(bytes)));
        let share = || find("HeapHardLimitPercent").and_then(|(flag, percent)| CapSetting::share(flag, (percent, 100)));
        fixed.or_else(share).unwrap_or_else(|| CapSetting::default_share(".NET's default of 75%", 75, Limit::Unlimited))
    }
}

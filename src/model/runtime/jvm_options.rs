//! The options that a running JVM was given, in the order in which a later one beats an earlier one.

use super::cap::CapSetting;
use super::invocation::{Invocation, ReadFile, last_value, percentage};
use crate::model::launch::words;
use crate::model::{Bytes, Limit};

/// Each file of options is a read in the container.
const MAX_FILES: usize = 8;
/// In one file or variable.
const MAX_WORDS: usize = 4096;
const LEAST_HEAP: [&str; 2] = ["-Xms", "-XX:MinHeapSize="];
/// The launcher's options whose value is the next argument.
const WITH_VALUE: [&str; 14] = [
    "-cp",
    "-classpath",
    "--class-path",
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
    "--source",
];

/// Like an [`Invocation`], they may hold secrets.
pub struct JvmOptions(Vec<String>);

fn split(text: &str) -> impl Iterator<Item = String> {
    let lines = text.lines().map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')));
    lines.flatten().take(MAX_WORDS).map(|word| word.trim_matches(['"', '\'']).to_owned())
}

/// Replaces each word that is `prefix` and a path by the words in that file.
fn expand(words: impl Iterator<Item = String>, prefix: &str, read: ReadFile) -> Vec<String> {
    let mut expanded = Vec::new();
    let mut files = 0..MAX_FILES;
    for word in words {
        match word.strip_prefix(prefix) {
            Some(path) => expanded.extend(split(&files.next().and_then(|_| read(path)).unwrap_or_default())),
            None => expanded.push(word),
        }
    }
    expanded
}

/// What follows the main class, the jar or the module is the program's.
fn before_program(arguments: Vec<String>) -> impl Iterator<Item = String> {
    let mut is_value = false;
    arguments.into_iter().take_while(move |argument| {
        let is_option = argument.starts_with('-') && !argument.starts_with("--module=");
        std::mem::replace(&mut is_value, WITH_VALUE.contains(&argument.as_str())) || is_option
    })
}

impl JvmOptions {
    /// From the JVM's own list, in its counters.
    pub fn from_list(list: &str) -> Self {
        Self(list.split(' ').map(str::to_owned).collect())
    }

    /// From where the launcher and the JVM look.
    pub fn gather(invocation: &Invocation, read: ReadFile) -> Self {
        let variable = |name| split(invocation.variable(name));
        let given = variable("JDK_JAVA_OPTIONS").chain(invocation.arguments.iter().skip(1).cloned());
        let launchers = before_program(expand(given, "@", read));
        let all = variable("JAVA_TOOL_OPTIONS").chain(launchers).chain(variable("_JAVA_OPTIONS"));
        Self(expand(all, "-XX:VMOptionsFile=", read))
    }

    /// The last size that is given under any of these names, as it is written and in bytes.
    fn size(&self, names: &[&str]) -> Option<(String, Bytes)> {
        let in_option = |option: &String| {
            let value = names.iter().find_map(|name| last_value(std::slice::from_ref(option), name))?;
            Some((option.clone(), words::amount(value, Bytes(1))?))
        };
        self.0.iter().rev().find_map(in_option)
    }

    pub fn least_heap(&self) -> Bytes {
        self.size(&LEAST_HEAP).map(|(_, bytes)| bytes).unwrap_or_default()
    }

    pub fn cap(&self) -> CapSetting {
        if let Some((flag, bytes)) = self.size(&["-Xmx", "-XX:MaxHeapSize="]) {
            return CapSetting::fixed(flag, bytes);
        }
        let share = |name: &str, read: fn(&str) -> Option<(u64, u64)>| {
            let value = last_value(&self.0, name)?;
            CapSetting::share(format!("{name}{value}"), read(value)?)
        };
        let given = share("-XX:MaxRAMPercentage=", percentage)
            .or_else(|| share("-XX:MaxRAMFraction=", |value| Some((1, value.parse().ok()?))));
        let by_default = || CapSetting::default_share("the JVM's default MaxRAMPercentage=25", 25, Limit::Unlimited);
        let cap = given.unwrap_or_else(by_default).at_least(self.size(&LEAST_HEAP));
        let ignores_limit = "-XX:-UseContainerSupport";
        match self.size(&["-XX:MaxRAM="]) {
            Some((flag, ram)) => cap.apart_from_limit(&flag, Some(ram)),
            None if self.0.iter().any(|option| option == ignores_limit) => cap.apart_from_limit(ignores_limit, None),
            None => cap,
        }
    }
}

//! The size of a JVM's heap, which is given outright or as a share of the memory that the JVM finds at its start.

use super::memory_setting::MemorySetting;
use super::words;
use crate::model::{Bytes, Limit, text};

const BYTE: Bytes = Bytes(1);

/// How the name of a flag, or of a variable of a well-known image, ends, and the unit of a bare number.
const MAXIMUMS: [(&str, Bytes); 11] = [
    ("-XX:MaxHeapSize", BYTE),
    ("MAX_HEAP_SIZE", Bytes::MIB),
    ("ELASTICSEARCH_HEAP_SIZE", BYTE),
    ("OPENSEARCH_HEAP_SIZE", BYTE),
    ("SOLR_HEAP", BYTE),
    ("ZK_SERVER_HEAP", Bytes::MIB),
    ("ZOO_HEAP_SIZE", Bytes::MIB),
    ("JVM_MAXIMUM_MEMORY", BYTE),
    ("JVM_XMX", BYTE),
    ("memory_heap_max__size", BYTE),
    ("HADOOP_HEAPSIZE_MAX", Bytes::MIB),
];
const MAXIMUM_PERCENTAGES: [&str; 3] = ["-XX:MaxRAMPercentage", "JAVA_MAX_MEM_RATIO", "JAVA_MAX_RAM_RATIO"];
/// A container with one of these runs a JVM, even if its command is in the image.
const OPTION_VARIABLES: [&str; 6] =
    ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "JVM_OPTS", "CATALINA_OPTS"];

/// The memory that a JVM takes its shares of.
struct Ram {
    bytes: Limit<Bytes>,
    /// Where the JVM got it from.
    origin: String,
}

impl Ram {
    fn found(all: &[&str], limit: Limit<Bytes>) -> Self {
        let given = words::pairs(all).filter(|(name, _)| name.ends_with("-XX:MaxRAM"));
        if let Some(bytes) = given.filter_map(|(_, value)| words::amount(value, BYTE)).max() {
            return Self { bytes: Limit::At(bytes), origin: format!("the {bytes} in -XX:MaxRAM") };
        }
        match limit.finite().filter(|_| !all.contains(&"-XX:-UseContainerSupport")) {
            Some(bytes) => Self { bytes: limit, origin: format!("the {bytes} that it started with") },
            None => Self { bytes: Limit::Unlimited, origin: "the node's memory".into() },
        }
    }

    fn share(&self, flag: &str, (numerator, denominator): (u64, u64)) -> MemorySetting {
        let bytes = self.bytes.finite().map(|ram| ram.scaled(numerator, denominator));
        let written = format!("{} of {}", text::plain(flag, 64), self.origin);
        MemorySetting { of: MemorySetting::HEAP, written, bytes: bytes.into() }
    }

    fn percentage(&self, name: &str, value: &str) -> Option<MemorySetting> {
        let (numerator, denominator) = words::fraction(value).filter(|(numerator, _)| *numerator > 0)?;
        Some(self.share(&format!("{name}={value}"), (numerator, denominator.checked_mul(100)?)))
    }
}

fn outright(written: &str, value: &str, bare: Bytes) -> Option<MemorySetting> {
    let bytes = Limit::At(words::amount(value, bare)?);
    Some(MemorySetting { of: MemorySetting::HEAP, written: text::plain(written, 64), bytes })
}

/// Flags such as `-Xmx2g`, also behind a launcher's prefix, as in `-J-Xmx2g`.
fn attached(all: &[&str], flag: &str) -> Vec<MemorySetting> {
    let read = |word: &&str| {
        let (_, value) = word.split_once(flag)?;
        outright(&format!("{flag}{value}"), value, BYTE)
    };
    all.iter().filter_map(read).collect()
}

fn maximums(all: &[&str]) -> Vec<MemorySetting> {
    let mut found = attached(all, "-Xmx");
    for (name, value) in words::pairs(all) {
        let known = MAXIMUMS.iter().find(|(setting, _)| words::names(name, setting));
        found.extend(known.and_then(|(_, bare)| outright(&format!("{name}={value}"), value, *bare)));
    }
    found
}

fn maximum_shares(all: &[&str], ram: &Ram) -> Vec<MemorySetting> {
    let read = |(name, value): (&str, &str)| {
        if MAXIMUM_PERCENTAGES.iter().any(|setting| name.ends_with(setting)) {
            ram.percentage(name, value)
        } else if name.ends_with("-XX:MaxRAMFraction") {
            Some(ram.share(&format!("{name}={value}"), (1, value.parse().ok()?)))
        } else {
            None
        }
    };
    words::pairs(all).filter_map(read).collect()
}

/// The JVM raises a maximum that is not given outright to the initial size.
fn initial_sizes(all: &[&str], ram: &Ram) -> Vec<MemorySetting> {
    let mut found = attached(all, "-Xms");
    for (name, value) in words::pairs(all) {
        if name.ends_with("-XX:InitialHeapSize") {
            found.extend(outright(&format!("{name}={value}"), value, BYTE));
        } else if name.ends_with("-XX:InitialRAMPercentage") {
            found.extend(ram.percentage(name, value));
        }
    }
    found
}

fn runs_jvm(all: &[&str]) -> bool {
    let is_command = |(word, next): (&str, &str)| words::is_program(word, "java") && next.starts_with(['-', '@']);
    let is_option = |word: &&str| word.starts_with("-XX:") || OPTION_VARIABLES.iter().any(|name| word.ends_with(name));
    words::pairs(all).any(is_command) || all.iter().any(is_option)
}

/// The settings that decide the largest heap of a JVM that starts under `limit`.
pub fn heap(all: &[&str], limit: Limit<Bytes>) -> Vec<MemorySetting> {
    let given = maximums(all);
    if !given.is_empty() {
        return given;
    }
    let ram = Ram::found(all, limit);
    let mut found = maximum_shares(all, &ram);
    // A maximum that cannot be read, such as one from a ConfigMap, still replaces the default.
    let has_unreadable_maximum = all.iter().any(|word| word.contains("-Xmx") || word.contains("-XX:MaxRAMPercentage"));
    if found.is_empty() && runs_jvm(all) && !has_unreadable_maximum {
        found.push(ram.share("the JVM's default MaxRAMPercentage=25", (1, 4)));
    }
    found.extend(initial_sizes(all, &ram));
    found
}

//! The settings that give an amount of memory outright, in programs other than the JVM.

use super::memory_setting::MemorySetting;
use super::words::{self, GIB, KIB};
use crate::model::{Bytes, Limit, text};

const BYTE: Bytes = Bytes(1);
const POSTGRES_BLOCK: Bytes = Bytes(8 * KIB.0);

/// How the name of a flag or a variable ends, what it sizes, and the unit of a bare number.
const BY_NAME: [(&str, &str, Bytes); 9] = [
    ("GOMEMLIMIT", MemorySetting::HEAP, BYTE),
    ("max-old-space-size", MemorySetting::HEAP, Bytes::MIB),
    ("shared_buffers", "shared buffers", POSTGRES_BLOCK),
    ("maxmemory", "data set", BYTE),
    ("REDIS_MAX_MEMORY", "data set", BYTE),
    ("VALKEY_MAX_MEMORY", "data set", BYTE),
    ("innodb_buffer_pool_size", "buffer pool", BYTE),
    ("wiredTigerCacheSizeGB", "cache", GIB),
    ("MEMCACHED_CACHE_SIZE", "cache", Bytes::MIB),
];

/// Flags that mean a size only after the name of their program: the program, the flag, and the rest as above.
const BY_PROGRAM: [(&str, &str, &str, Bytes); 3] = [
    ("postgres", "-B", "shared buffers", POSTGRES_BLOCK),
    ("memcached", "-m", "cache", Bytes::MIB),
    ("memcached", "--memory-limit", "cache", Bytes::MIB),
];

/// The name of the setting that a flag or a variable stands for.
pub fn known_name(word: &str) -> Option<&'static str> {
    BY_NAME.iter().map(|(setting, ..)| *setting).find(|setting| words::names(word, setting))
}

pub fn find(all: &[&str]) -> Vec<MemorySetting> {
    let mut found = Vec::new();
    let mut add = |of, written: String, bytes: Option<Bytes>| {
        found.extend(bytes.map(|bytes| MemorySetting {
            of,
            written: text::plain(&written, 64),
            bytes: Limit::At(bytes),
        }));
    };
    for (name, value) in words::pairs(all) {
        if let Some(&(_, of, bare)) = BY_NAME.iter().find(|(setting, ..)| words::names(name, setting)) {
            add(of, format!("{}={value}", name.trim_end_matches(':')), words::amount(value, bare));
        }
    }
    for (program, flag, of, bare) in BY_PROGRAM {
        let Some(start) = all.iter().position(|word| words::is_program(word, program)) else { continue };
        for (index, word) in all.iter().enumerate().skip(start) {
            let Some(attached) = word.strip_prefix(flag) else { continue };
            let value = if attached.is_empty() { all.get(index + 1).copied().unwrap_or_default() } else { attached };
            add(of, format!("{program} {flag} {value}"), words::amount(value, bare));
        }
    }
    found
}

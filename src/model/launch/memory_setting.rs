//! What a program is told to take.

use crate::model::{Bytes, Limit};

/// An amount of memory that a program fixes at its start, and grows into whatever its limit has become.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemorySetting {
    /// What is sized, such as `heap`.
    pub of: &'static str,
    /// As the user would look for it, such as `-Xmx2g`.
    pub written: String,
    /// `Unlimited` for a share of the node's memory.
    pub bytes: Limit<Bytes>,
}

impl MemorySetting {
    pub const HEAP: &str = "heap";

    /// The largest of each kind.
    pub fn largest(mut all: Vec<Self>) -> Vec<Self> {
        all.sort_by_key(|setting| (setting.of, std::cmp::Reverse(setting.bytes)));
        all.dedup_by_key(|setting| setting.of);
        all
    }
}

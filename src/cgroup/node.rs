//! The memory of the whole node.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use procfs::{Current, Meminfo};

use super::Layout;
use super::dir::Dir;
use crate::model::{Bytes, Lru, NodeMemory};

/// The Pods that are due at the same time share one reading.
const FRESH: Duration = Duration::from_millis(50);

/// Reads the node's memory, and keeps the last reading for a moment.
#[derive(Debug, Default)]
pub struct NodeMeter(Option<(Instant, Option<NodeMemory>)>);

impl NodeMeter {
    /// `None` if the kernel does not tell.
    pub fn read(&mut self, layout: &Layout) -> Option<NodeMemory> {
        self.0.take_if(|(at, _)| at.elapsed() >= FRESH);
        self.0.get_or_insert_with(|| (Instant::now(), read(layout))).1
    }
}

/// It can be switched at any time. A kernel without the file has only the classic one.
pub fn lru() -> Lru {
    match std::fs::read_to_string("/sys/kernel/mm/lru_gen/enabled") {
        Ok(features) if features.trim() == "0x0000" => Lru::Classic,
        Err(error) if error.kind() == ErrorKind::NotFound => Lru::Classic,
        _ => Lru::MultiGenerational,
    }
}

fn read(layout: &Layout) -> Option<NodeMemory> {
    let info = Meminfo::current().ok()?;
    measure(&info, layout.parents())
}

fn measure(info: &Meminfo, parents: &[PathBuf]) -> Option<NodeMemory> {
    // The node's allocatable memory leaves out the pool of huge pages, and these two figures do not.
    let huge_pages = Bytes(info.hugetlb.unwrap_or_default());
    let total = Bytes(info.mem_total) - huge_pages;
    // The kubelet evicts by the working set, in which active page cache counts as used.
    let available = Bytes(info.mem_available?).min(Bytes(info.mem_free) + Bytes(info.inactive_file?));
    let mut memory = NodeMemory { total, available, ..NodeMemory::default() };
    for parent in parents.iter().filter_map(|path| Dir::open(path).ok()) {
        let (Ok(sample), Ok(limit)) = (parent.sample(), parent.memory_max()) else { continue };
        memory.pods_use = memory.pods_use + sample.usage.working_set();
        memory.pods_limit = memory.pods_limit.max(limit.finite().map(|limit| limit - huge_pages));
    }
    Some(memory)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn active_cache_and_slab_count_as_used_and_huge_pages_not_at_all() {
        let pods = tempfile::tempdir().unwrap();
        let stat =
            "active_file 1048576\ninactive_file 2097152\nfile_dirty 0\nfile_writeback 0\nslab_reclaimable 1048576\n";
        for (file, text) in [("memory.max", "104857600"), ("memory.current", "10485760"), ("memory.stat", stat)] {
            fs::write(pods.path().join(file), text).unwrap();
        }
        let mut info = Meminfo::current().unwrap();
        (info.mem_total, info.mem_available, info.hugetlb) = (128 << 20, Some(50 << 20), Some(32 << 20));
        (info.mem_free, info.inactive_file) = (20 << 20, Some(10 << 20));
        let expected = NodeMemory {
            total: Bytes::mib(96),
            available: Bytes::mib(30),
            pods_limit: Some(Bytes::mib(68)),
            pods_use: Bytes::mib(8),
        };
        assert_eq!(measure(&info, &[pods.path().to_owned()]), Some(expected));
    }
}

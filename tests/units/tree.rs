//! A directory of plain files in the shape of a cgroup tree. It is no kernel: the lab tests what the kernel does.

use std::fs;
use std::path::{Path, PathBuf};

use resize_agent::internals::cgroup::Host;
use resize_agent::internals::cgroup::journal::Journal;
use tempfile::TempDir;

pub struct Tree(TempDir);

impl Tree {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("cgroup")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.path().join("state/journal")
    }

    pub fn host(&self) -> Host {
        Host::new(&self.root(), Journal::open(&self.0.path().join("state")).unwrap())
    }

    /// A cgroup of an old kernel, with no `memory.reclaim`, `memory.peak` or PSI: 1 CPU, 1Gi, and 100Mi in use.
    pub fn cgroup(&self, path: &str) -> PathBuf {
        let dir = self.root().join(path);
        fs::create_dir_all(&dir).unwrap();
        let stat = "anon 20971520\nfile 83886080\nshmem 10485760\nfile_dirty 4194304\nfile_writeback 1048576\n\
                    inactive_file 52428800\nactive_file 20971520\n";
        for (name, content) in [
            ("cgroup.events", "populated 1\nfrozen 0\n"),
            ("cpu.max", "100000 100000\n"),
            ("memory.current", "104857600\n"),
            ("memory.high", "max\n"),
            ("memory.max", "1073741824\n"),
            ("memory.stat", stat),
        ] {
            fs::write(dir.join(name), content).unwrap();
        }
        dir
    }
}

pub fn content(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap().trim().to_owned()
}

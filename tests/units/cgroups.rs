//! The safeguards around each write, and the journal.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use resize_agent::internals::cgroup::journal::Entry;
use resize_agent::internals::cgroup::{Cgroup, Error, Host};
use resize_agent::internals::model::{Bytes, Limit, MilliCpu, Term, Write};

use crate::tree::{Tree, content};

const GIB: &str = "1073741824";

/// With the socket on which a minder would listen.
fn minded(host: &Host, dir: &Path) -> (Cgroup, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    host.set_minder(ours);
    (Cgroup::open(host, dir).unwrap(), theirs)
}

fn lower(mib: u64, term: Term) -> Write {
    Write::LowerMemory { to: Bytes::mib(mib), headroom: Bytes::mib(8), term }
}

#[test]
fn tmpfs_dirty_pages_and_swap_count_towards_the_floor() {
    let tree = Tree::new();
    let dir = tree.cgroup("a");
    let mut cgroup = Cgroup::open(&tree.host(), &dir).unwrap();
    let reading = cgroup.read().unwrap();
    assert_eq!((reading.usage.heap, reading.usage.unreclaimable), (Bytes::mib(30), Bytes::mib(35)));
    assert_eq!((reading.usage.peak, reading.stall), (None, None));
    fs::write(dir.join("memory.swap.current"), "1048576\n").unwrap();
    assert_eq!(cgroup.usage().unwrap().unreclaimable, Bytes::mib(36));
}

#[test]
fn a_limit_is_not_lowered_without_headroom_or_without_a_reading() {
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup("a"));
    let mut cgroup = Cgroup::open(&host, &dir).unwrap();
    assert!(matches!(cgroup.apply(&host, lower(107, Term::Lasting)), Err(Error::UsageRose)));
    fs::write(dir.join("memory.current"), "").unwrap();
    assert!(cgroup.apply(&host, lower(512, Term::Lasting)).unwrap_err().to_string().contains("a/memory.current"));
    assert_eq!(content(&dir, "memory.max"), GIB);
}

#[test]
fn a_raise_never_lowers() {
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup("a"));
    Cgroup::open(&host, &dir).unwrap().apply(&host, Write::RaiseMemory(Limit::At(Bytes::mib(64)))).unwrap();
    assert_eq!(content(&dir, "memory.max"), GIB);
}

#[test]
fn a_quota_keeps_its_period_and_takes_the_burst_down_with_it() {
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup("a"));
    fs::write(dir.join("cpu.max"), "max 50000\n").unwrap();
    fs::write(dir.join("cpu.max.burst"), "80000\n").unwrap();
    Cgroup::open(&host, &dir).unwrap().apply(&host, Write::Cpu(MilliCpu(200))).unwrap();
    assert_eq!((content(&dir, "cpu.max"), content(&dir, "cpu.max.burst")), ("10000 50000".into(), "10000".into()));
}

#[test]
fn the_least_cpu_limit_follows_a_period_that_is_set_after_the_cgroup_was_opened() {
    let tree = Tree::new();
    let dir = tree.cgroup("a");
    let mut cgroup = Cgroup::open(&tree.host(), &dir).unwrap();
    assert_eq!(cgroup.read().unwrap().management.least_cpu, MilliCpu(10));
    fs::write(dir.join("cpu.max"), "2500 5000\n").unwrap();
    assert_eq!(cgroup.read().unwrap().management.least_cpu, MilliCpu(200));
}

#[test]
fn after_a_crash_release_restores_the_limit_and_memory_qos_own_high() {
    for (term, max) in [(Term::Temporary, GIB), (Term::Lasting, "268435456")] {
        let tree = Tree::new();
        let (host, dir) = (tree.host(), tree.cgroup("a"));
        fs::write(dir.join("memory.high"), "966365184\n").unwrap();
        let (mut cgroup, _minder) = minded(&host, &dir);
        let fence = |mib| Write::Fence(Bytes::mib(mib));
        for write in [Write::Reclaim(Bytes::MIB), fence(500), lower(512, Term::Temporary), fence(240), lower(256, term)]
        {
            cgroup.apply(&host, write).unwrap();
        }
        assert_eq!(content(&dir, "memory.high"), "251658240");
        drop(host);
        assert!(tree.host().release().errors.is_empty());
        assert_eq!((content(&dir, "memory.high"), content(&dir, "memory.max")), ("966365184".into(), max.into()));
        assert_eq!(fs::read_dir(tree.journal()).unwrap().count(), 0);
    }
}

#[test]
fn what_someone_else_wrote_since_is_not_undone() {
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup("a"));
    let (mut cgroup, _minder) = minded(&host, &dir);
    cgroup.apply(&host, Write::Fence(Bytes::mib(500))).unwrap();
    cgroup.apply(&host, lower(512, Term::Temporary)).unwrap();
    fs::write(dir.join("memory.max"), "268435456").unwrap();
    fs::write(dir.join("memory.high"), "209715200").unwrap();
    cgroup.apply(&host, Write::Undo).unwrap();
    assert_eq!((content(&dir, "memory.max"), content(&dir, "memory.high")), ("268435456".into(), "209715200".into()));
}

#[test]
fn a_glance_notices_a_kill_and_a_tripwire_that_has_gone() {
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup("a"));
    let (mut cgroup, _minder) = minded(&host, &dir);
    let total = Some(Bytes::mib(100));
    let seen = [0, 1, 1].map(|kills| {
        fs::write(dir.join("memory.events"), format!("low 0\nhigh 0\nmax 9\noom {kills}\noom_kill {kills}\n")).unwrap();
        cgroup.glance(&host)
    });
    assert_eq!(seen, [total, None, total]);
    cgroup.apply(&host, Write::Tripwire(Bytes::mib(900))).unwrap();
    assert_eq!(cgroup.glance(&host), total);
    fs::write(dir.join("memory.high"), "max\n").unwrap();
    assert_eq!(cgroup.glance(&host), None);
}

#[test]
fn without_the_journal_nothing_temporary_is_written_but_growth_is() {
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup("a.scope"));
    let (mut cgroup, _minder) = minded(&host, &dir);
    fs::remove_dir(tree.journal()).unwrap();
    for write in [Write::Fence(Bytes::mib(500)), lower(512, Term::Temporary)] {
        assert!(cgroup.apply(&host, write).unwrap_err().to_string().contains("journal"));
    }
    assert_eq!((content(&dir, "memory.max"), content(&dir, "memory.high")), (GIB.into(), "max".into()));
    cgroup.apply(&host, Write::RaiseMemory(Limit::Unlimited)).unwrap();
    assert_eq!(content(&dir, "memory.max"), "max");
}

#[test]
fn a_stored_entry_of_version_1_is_undone_beside_damaged_ones() {
    let stored = include_str!("../fixtures/journal-v1.json");
    let entry = Entry::parse(stored.as_bytes()).unwrap();
    assert_eq!(serde_json::to_string(&entry).unwrap(), stored.trim());

    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup(entry.cgroup.to_str().unwrap()));
    // The agent died between the journal and the write, so the files hold the earlier values.
    fs::write(dir.join("memory.high"), Bytes::mib(300).0.to_string()).unwrap();
    fs::write(dir.join("memory.max"), Bytes::mib(315).0.to_string()).unwrap();
    let id = fs::metadata(&dir).unwrap().ino().to_string();
    fs::write(tree.journal().join(format!("{id}-4be1.json")), stored.replace("7113", &id)).unwrap();
    let damaged = [&stored[..40], &stored.replace(":1,", ":2,"), &stored.replace("kubepods/", "../")];
    for (index, text) in damaged.iter().enumerate() {
        fs::write(tree.journal().join(format!("{index}.json")), text).unwrap();
    }
    let released = host.release();
    assert_eq!((released.cgroups.len(), released.errors.len()), (1, 3));
    assert_eq!((content(&dir, "memory.max"), content(&dir, "memory.high")), (GIB.into(), "max".into()));
    assert!(tree.journal().join("0.damaged").exists());
}

#[test]
fn a_stored_freeze_is_ended() {
    let stored = include_str!("../fixtures/journal-v1-frozen.json");
    let entry = Entry::parse(stored.as_bytes()).unwrap();
    assert_eq!(serde_json::to_string(&entry).unwrap(), stored.trim());

    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup(entry.cgroup.to_str().unwrap()));
    fs::write(dir.join("cgroup.freeze"), "1").unwrap();
    let id = fs::metadata(&dir).unwrap().ino().to_string();
    fs::write(tree.journal().join(format!("{id}-4be1.json")), stored.replace("7113", &id)).unwrap();
    assert!(host.release().errors.is_empty());
    assert_eq!((content(&dir, "cgroup.freeze"), fs::read_dir(tree.journal()).unwrap().count()), ("0".into(), 0));
}

#[test]
fn an_entry_is_not_applied_to_a_later_cgroup_of_the_same_name() {
    let stored = include_str!("../fixtures/journal-v1.json");
    let tree = Tree::new();
    let (host, dir) = (tree.host(), tree.cgroup(Entry::parse(stored.as_bytes()).unwrap().cgroup.to_str().unwrap()));
    fs::write(dir.join("memory.max"), "268435456").unwrap();
    fs::write(tree.journal().join("7113-4be1.json"), stored).unwrap();
    assert!(host.release().cgroups.is_empty());
    assert_eq!((content(&dir, "memory.max"), fs::read_dir(tree.journal()).unwrap().count()), ("268435456".into(), 0));
}

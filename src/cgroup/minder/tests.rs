//! The real script, on directories of plain files.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;
use crate::cgroup::journal::{Entry, Override};
use crate::model::{Bytes, Limit};

const FILES: [&str; 3] = ["memory.high", "memory.max", "cgroup.freeze"];
const FENCED: [&str; 3] = ["300", "500", "1"];
const UNDONE: [&str; 3] = ["max", "900", "0"];

struct Node {
    root: TempDir,
    minder: Minder,
    theirs: UnixStream,
}

impl Node {
    fn new() -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        Self { root: tempfile::tempdir().unwrap(), minder: Minder::behind(ours).unwrap(), theirs }
    }

    fn write(&self, cgroup: &str, values: [&str; 3]) {
        let dir = self.root.path().join(cgroup);
        fs::create_dir_all(&dir).unwrap();
        for (file, value) in FILES.into_iter().zip(values) {
            fs::write(dir.join(file), format!("{value}\n")).unwrap();
        }
    }

    fn read(&self, cgroup: &str) -> [String; 3] {
        FILES.map(|file| fs::read_to_string(self.root.path().join(cgroup).join(file)).unwrap().trim().to_owned())
    }

    /// A cgroup whose fence has gone from 400 to 300, whose limit was 900, and that is frozen.
    fn minded(&self, cgroup: &str, values: [&str; 3]) -> Lease {
        self.write(cgroup, values);
        let lease = Lease::new(&self.minder, Instant::now());
        lease.mind(self.root.path(), &entry(cgroup), None).unwrap();
        lease
    }

    /// Runs the script on what has been sent so far. The socket stays open, so it is the silence that ends it.
    fn fall_silent(&self) {
        self.theirs.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        self.run(service::SCRIPT);
    }

    /// The same, as if the script were still waiting for more.
    fn catch_up(&self) {
        self.theirs.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
        self.run(service::SCRIPT.split_once("while [ \"$last\"").unwrap().0);
    }

    fn run(&self, script: &str) {
        let input = OwnedFd::from(self.theirs.try_clone().unwrap());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).current_dir(self.root.path()).stdin(input).stdout(Stdio::null()).status().unwrap();
    }
}

fn entry(cgroup: &str) -> Entry {
    let first = Override::before_writing(None, Limit::Unlimited, Bytes(400));
    Entry {
        high: Some(Override::before_writing(Some(first), Limit::At(Bytes(400)), Bytes(300))),
        max: Some(Override::before_writing(None, Limit::At(Bytes(900)), Bytes(500))),
        frozen: true,
        ..Entry::new(cgroup.into(), 1)
    }
}

#[test]
fn silence_undoes_the_last_setting_or_the_one_before_it_in_every_cgroup() {
    let node = Node::new();
    let _leases = [node.minded("a", FENCED), node.minded("b", ["400", "500", "1"])];
    node.fall_silent();
    assert_eq!([node.read("a"), node.read("b")], [UNDONE; 2]);
}

#[test]
fn what_someone_else_has_written_stays() {
    let node = Node::new();
    let (_other_values, same_values) = (node.minded("a", ["350", "256", "0"]), node.minded("b", FENCED));
    same_values.mind(node.root.path(), &Entry::new("b".into(), 1), None).unwrap();
    node.fall_silent();
    assert_eq!([node.read("a"), node.read("b")], [["350", "256", "0"], FENCED]);
}

#[test]
fn a_cgroup_that_is_not_read_lapses_beside_one_that_is() {
    let node = Node::new();
    let (read, unread, began) = (node.minded("read", FENCED), node.minded("unread", FENCED), Instant::now());
    drop(node.minded("dropped", FENCED));
    for passed in [LEASE / 2, LEASE] {
        read.renew(began + passed).unwrap();
    }
    assert!(unread.renew(began + LEASE).is_err());
    node.catch_up();
    assert_eq!(["read", "unread", "dropped"].map(|cgroup| node.read(cgroup)), [FENCED, UNDONE, UNDONE]);
}

#[test]
fn a_minder_that_has_heard_nothing_for_a_whole_lease_has_ended() {
    let (node, began) = (Node::new(), Instant::now());
    assert!(node.minder.tend(began + LEASE).is_err());
    assert!(Lease::new(&node.minder, began).renew(began).is_err());
}

#[test]
fn only_its_holders_keep_it_running_while_it_has_any() {
    for has_holder in [false, true] {
        let (node, began) = (Node::new(), Instant::now());
        let _lease = has_holder.then(|| Lease::new(&node.minder, began));
        node.minder.tend(began + LEASE / 2).unwrap();
        assert_eq!(node.minder.tend(began + LEASE).is_err(), has_holder);
    }
}

#[test]
fn a_name_is_never_run() {
    let node = Node::new();
    let name = r#"a  b\x2d*"; $(touch run) `touch run` "#;
    node.write(&format!("{name}/{name}"), FENCED);
    let lease = node.minded(name, FENCED);
    lease.mind(node.root.path(), &entry(name), Some(Path::new(name))).unwrap();
    node.fall_silent();
    assert_eq!([node.read(name), node.read(&format!("{name}/{name}"))], [UNDONE, ["300", "900", "1"]]);
    assert!(!node.root.path().join("run").exists());
}

#[test]
fn a_minder_that_is_behind_refuses_new_settings_and_keeps_the_old() {
    let node = Node::new();
    let lease = node.minded("a", FENCED);
    let refusal = (0..100_000).find_map(|_| lease.mind(node.root.path(), &entry("a"), None).err());
    assert!(matches!(refusal, Some(Error::MinderIsNotReady)), "{refusal:?}");
    assert!(!node.minder.is_ready());
    lease.renew(Instant::now() + RENEWAL).unwrap();
    node.fall_silent();
    assert_eq!(node.read("a"), UNDONE);
}

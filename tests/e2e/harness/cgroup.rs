//! The kernel's own account: cgroup files on the node, now and over time.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::{PATIENCE, lab, same};

pub const fn mib(count: u64) -> u64 {
    count << 20
}

/// The limit that a value stands for. A Pod's slice is one page short until systemd is told.
pub const fn whole_mib(bytes: u64) -> u64 {
    if bytes % mib(1) == mib(1) - 4096 { bytes + 4096 } else { bytes }
}

/// A cgroup's directory on the node.
#[derive(Clone, Debug)]
pub struct Cgroup(pub String);

impl Cgroup {
    pub fn of_pod(uid: &str, qos_class: &str) -> Self {
        let (tier, escaped) = (qos_class.to_lowercase(), uid.replace('-', "_"));
        let path = match (lab::uses_cgroupfs(), tier == "guaranteed") {
            (true, true) => format!("kubepods/pod{uid}"),
            (true, false) => format!("kubepods/{tier}/pod{uid}"),
            (false, true) => format!("kubepods.slice/kubepods-pod{escaped}.slice"),
            (false, false) => format!("kubepods.slice/kubepods-{tier}.slice/kubepods-{tier}-pod{escaped}.slice"),
        };
        Self(format!("/sys/fs/cgroup/{path}"))
    }

    pub fn of_container(&self, id: &str) -> Self {
        Self(self.file(&if lab::uses_cgroupfs() { id.to_owned() } else { format!("cri-containerd-{id}.scope") }))
    }

    /// The systemd unit that owns it.
    pub fn unit(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.0)
    }

    pub fn read(&self, name: &str) -> Result<String> {
        lab::ssh(&format!("echo \"$(<{0})\"; [ -e {0} ]", self.file(name)))
    }

    /// One number of a file such as `memory.stat`.
    pub fn count(&self, name: &str, key: &str) -> Result<u64> {
        let lines = self.read(name)?;
        let value = lines.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("no {key} in {name}"))?.parse()?)
    }

    pub fn write(&self, name: &str, value: impl Display) -> Result<()> {
        lab::ssh(&format!("echo '{value}' >{}", self.file(name))).map(drop)
    }

    pub fn holds(&self, name: &str, value: impl Display) -> Result<()> {
        same(&self.file(name), &self.read(name)?, &value.to_string())
    }

    pub fn becomes(&self, name: &str, value: impl Display) -> Result<()> {
        lab::ssh(&self.awaiting(name, "is", value)).map(drop)
    }

    /// A guest command that returns when the file `is` or is `not` the value, so that a script can react at once.
    pub fn awaiting(&self, name: &str, test: &str, value: impl Display) -> String {
        format!("load await {} {test} '{value}' {}", self.file(name), PATIENCE.as_secs())
    }

    /// Waits until the cgroup is charged with at least this much.
    pub fn fills_to(&self, bytes: u64) -> Result<()> {
        lab::until(&format!("(( $(<{}) >= {bytes} ))", self.file("memory.current")))
    }

    /// A guest command that signals the cgroup's processes.
    pub fn signalling(&self, signal: &str) -> String {
        format!("kill -{signal} $(<{})", self.file("cgroup.procs"))
    }

    pub fn signal(&self, signal: &str) -> Result<()> {
        lab::ssh(&self.signalling(signal)).map(drop)
    }

    /// Waits until systemd holds this value for the cgroup's unit.
    pub fn property_becomes(&self, property: &str, value: impl Display) -> Result<()> {
        lab::until(&format!("[ \"$(systemctl show -P {property} {})\" = '{value}' ]", self.unit()))
    }

    pub fn describe(&self) -> Result<String> {
        let files = "{.,*}/{cpu.max,memory.max,memory.high,memory.current,memory.peak}";
        lab::ssh(&format!("cd {}; grep -s . {files} || true; grep -H oom_kill memory.events", self.0))
    }
}

/// Every change of some files, noted on the node.
pub struct Recording {
    recorder: Child,
    output: BufReader<ChildStdout>,
    files: Vec<String>,
    changes: Vec<Change>,
}

#[derive(Debug)]
pub struct Change {
    /// On the node's monotonic clock.
    pub microseconds: u64,
    pub file: String,
    pub value: String,
}

/// What a recording saw, starting with each file's first value.
#[derive(Debug)]
pub struct Changes(pub Vec<Change>);

impl Recording {
    /// Returns once every file's first value is noted.
    pub fn of(files: &[String]) -> Result<Self> {
        let mut recorder = lab::spawn(&["ssh", &format!("load record {}", files.join(" "))])?;
        let output = BufReader::new(recorder.stdout.take().context("no pipe")?);
        let mut recording = Self { recorder, output, files: files.to_vec(), changes: Vec::new() };
        for file in files {
            ensure!(recording.note()?, "cannot record {file}");
        }
        Ok(recording)
    }

    /// Records the files that the agent may write.
    pub fn of_limits(cgroups: &[Cgroup]) -> Result<Self> {
        let files =
            cgroups.iter().flat_map(|each| ["cpu.max", "memory.max", "memory.high"].map(|name| each.file(name)));
        Self::of(&files.collect::<Vec<_>>())
    }

    fn note(&mut self) -> Result<bool> {
        let mut line = String::new();
        if self.output.read_line(&mut line)? == 0 {
            return Ok(false);
        }
        let (time, rest) = line.trim_end().split_once(' ').context("no time")?;
        let (index, value) = rest.split_once(' ').context("no value")?;
        let file = self.files[index.parse::<usize>()?].clone();
        self.changes.push(Change { microseconds: time.parse()?, file, value: value.to_owned() });
        Ok(true)
    }

    /// When the node's clock read zero. It errs late, by the time that the quickest of a few answers took to get here.
    pub fn epoch(&mut self) -> Result<Instant> {
        let mut ask = || {
            let mut line = String::new();
            self.recorder.stdin.as_ref().context("no pipe")?.write_all(b"\n")?;
            self.output.read_line(&mut line)?;
            Instant::now()
                .checked_sub(Duration::from_micros(line.trim().parse()?))
                .context("the node is older than the host")
        };
        let first = ask()?;
        (0..4).try_fold(first, |earliest, _| Ok(ask()?.min(earliest)))
    }

    /// Waits for the next change of any file.
    pub fn next_change(&mut self) -> Result<&Change> {
        ensure!(self.note()?, "the recorder ended");
        self.changes.last().context("no change")
    }

    pub fn finish(mut self) -> Result<Changes> {
        drop(self.recorder.stdin.take());
        while self.note()? {}
        ensure!(self.recorder.wait()?.success(), "the recorder failed");
        Ok(Changes(std::mem::take(&mut self.changes)))
    }

    /// Ends the recording, and checks that no file changed.
    pub fn saw_no_change(self) -> Result<()> {
        let count = self.files.len();
        let Changes(changes) = self.finish()?;
        ensure!(changes.len() == count, "expected no write, saw {:#?}", &changes[count..]);
        Ok(())
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // Waiting closes the recorder's input, which ends it.
        let _ = self.recorder.wait();
    }
}

impl Changes {
    /// A memory file's values in order, with `max` as the largest number.
    pub fn bytes(&self, file: &str) -> Vec<u64> {
        self.0
            .iter()
            .filter(|change| change.file == file)
            .map(|change| change.value.parse().unwrap_or(u64::MAX))
            .collect()
    }

    /// When a file first held a value.
    pub fn time_of(&self, file: &str, value: impl Display) -> Result<u64> {
        let value = value.to_string();
        let change = self.0.iter().find(|change| change.file == file && change.value == value);
        Ok(change.with_context(|| format!("{file} never held {value}: {self:#?}"))?.microseconds)
    }

    /// When a Pod's `memory.max` first held a limit, be it one page short.
    pub fn time_of_limit(&self, file: &str, bytes: u64) -> Result<u64> {
        self.time_of(file, bytes - 4096).or_else(|_| self.time_of(file, bytes))
    }

    pub fn never_fell(&self, file: &str) -> Result<()> {
        let values = self.bytes(file);
        ensure!(values.is_sorted(), "{file} fell: {values:?}");
        Ok(())
    }
}

//! Which runtime a process is. Its name says nothing, so this goes by what it has loaded.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::process::{LASTING, Process, open_small};
use crate::model::runtime::{Counters, Invocation, JvmOptions, Runtime, RuntimeKind, counters};
use crate::model::{Bytes, MemorySetting};

/// Only the largest few of a container's processes are read.
const MAX_CANDIDATES: usize = 4;
const MAX_COMMAND_LINE: u64 = 256 << 10;
const MAX_ARGUMENTS: usize = 4096;
/// The usual limit of the kernel.
const MAX_ENVIRONMENT: u64 = 2 << 20;
/// A JVM's libraries come last, after all the files that a search engine has mapped.
const MAX_MAPS: u64 = 32 << 20;
const MAX_OPTIONS_FILE: usize = 256 << 10;
/// Each of the four runtimes starts more.
const LEAST_THREADS: i64 = 3;
/// The type and the name of the note with Go's build ID, which is in a program's first page.
const GO_NOTE: &[u8] = b"\x04\0\0\0Go\0\0";

/// A JVM's counters. They stay readable after the JVM has ended, and then show how.
#[derive(Debug)]
pub struct CountersFile {
    file: File,
    length: usize,
}

impl CountersFile {
    fn open(process: &Process, path: &str) -> Option<Self> {
        let (file, length) = open_small(process.root().ok()?, Path::new(path), counters::MAX_FILE).ok()?;
        Some(Self { file, length })
    }

    fn bytes(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; self.length];
        self.file.read_exact_at(&mut bytes, 0).ok().map(|()| bytes)
    }

    pub fn read(&self) -> Option<Counters> {
        Counters::parse(&self.bytes()?)
    }
}

/// A process that is a known runtime.
#[derive(Debug)]
pub struct Identified {
    pub process: Process,
    pub runtime: Runtime,
    pub counters: Option<CountersFile>,
}

/// What a process has mapped.
#[derive(Default)]
struct Maps {
    has_jvm: bool,
    has_dot_net: bool,
    counters_path: Option<String>,
}

impl Maps {
    fn of(process: &Process) -> Self {
        let mut maps = Self::default();
        for line in process.entries("maps", b'\n', MAX_MAPS) {
            let path = line.find('/').and_then(|start| line.get(start..)).unwrap_or_default();
            maps.has_jvm |= path.contains("/libjvm.so");
            // A program that is published as a single file has only the second.
            maps.has_dot_net |= path.contains("/libcoreclr.so") || path.starts_with("/memfd:doublemapper");
            // A tool such as jstat maps another JVM's counters too, but only to read them.
            if path.contains("/hsperfdata_") && !path.ends_with(" (deleted)") && line.contains(" rw-s ") {
                maps.counters_path.get_or_insert_with(|| path.to_owned());
            }
        }
        maps
    }
}

fn invocation(process: &Process) -> Invocation {
    let mut invocation = Invocation::default();
    invocation.program = process.link("exe").unwrap_or_default();
    invocation.arguments = process.entries("cmdline", 0, MAX_COMMAND_LINE).take(MAX_ARGUMENTS).collect();
    process.entries("environ", 0, MAX_ENVIRONMENT).for_each(|entry| invocation.add_variable(&entry));
    invocation
}

fn is_go(process: &Process) -> bool {
    let mut page = Vec::new();
    let read = process.file("exe").and_then(|program| program.take(4096).read_to_end(&mut page));
    read.is_ok() && page.windows(GO_NOTE.len()).any(|window| window == GO_NOTE)
}

/// Many helpers are written in Go, such as the one with which runc starts every process. So only the largest process
/// counts as that, once it has lasted.
fn identify(process: Process, invocation: &Invocation, is_largest: bool) -> Option<Identified> {
    let maps = Maps::of(&process);
    let read = &mut |path: &str| process.read_text(path, MAX_OPTIONS_FILE).ok();
    let counters = maps.counters_path.filter(|_| maps.has_jvm).and_then(|path| CountersFile::open(&process, &path));
    let mut least_heap = Bytes::ZERO;
    let (kind, cap) = if maps.has_jvm {
        let listed = counters.as_ref().and_then(|file| counters::options(&file.bytes()?));
        let options = listed.map_or_else(|| JvmOptions::gather(invocation, read), |list| JvmOptions::from_list(&list));
        least_heap = options.least_heap();
        (RuntimeKind::Jvm, Some(options.cap()))
    } else if maps.has_dot_net {
        (RuntimeKind::DotNet, Some(invocation.dot_net_cap(read)))
    } else if invocation.runs("node") || invocation.runs("nodejs") {
        (RuntimeKind::NodeJs, Some(invocation.node_js_cap()))
    } else if is_largest && process.age() >= LASTING && is_go(&process) {
        (RuntimeKind::Go, invocation.go_cap())
    } else {
        return None;
    };
    let runtime = Runtime {
        process: process.id,
        kind,
        cap,
        least_heap,
        counters: counters.as_ref().and_then(CountersFile::read),
    };
    Some(Identified { process, runtime, counters })
}

/// The largest runtime among a container's processes, and their other memory settings. `members` has the oldest first.
pub fn examine(mut members: Vec<Process>) -> (Option<Identified>, Vec<MemorySetting>) {
    let first = members.first().map(|process| process.id);
    members.sort_by_key(|process| Reverse(process.resident_pages));
    let mut main = None;
    let mut settings = Vec::new();
    // A database's workers are larger than its first process, and have overwritten their command lines.
    let is_candidate = |(rank, process): &(usize, Process)| *rank < MAX_CANDIDATES || Some(process.id) == first;
    for (rank, process) in members.into_iter().enumerate().filter(is_candidate) {
        let invocation = invocation(&process);
        settings.extend(invocation.memory_settings());
        match (process.threads >= LEAST_THREADS).then(|| identify(process, &invocation, rank == 0)).flatten() {
            Some(found) if main.is_none() => main = Some(found),
            Some(lesser) => settings.extend(lesser.runtime.cap.and_then(|cap| cap.if_fixed())),
            None => {}
        }
    }
    (main, MemorySetting::largest(settings))
}

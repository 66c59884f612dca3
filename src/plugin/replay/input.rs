//! The files that a replay reads, and their limits.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::policy_file::PolicyFile;
use super::samples::{self, Dialect, Replicas};
use crate::sim::Trace;

const MAX_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 2000;
const MOST_ROWS: usize = 20_000_000;

fn text_of(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
        Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
    };
    naming(path, read())
}

fn naming<T>(path: &Path, result: anyhow::Result<T>) -> anyhow::Result<T> {
    result.with_context(|| format!("cannot read {}", path.display()))
}

pub fn policy(path: &Path) -> anyhow::Result<PolicyFile> {
    naming(path, PolicyFile::parse(&text_of(path)?))
}

pub fn trace(path: &Path, dialect: &Dialect) -> anyhow::Result<Trace> {
    naming(path, samples::parse(&text_of(path)?, dialect)).map(Trace)
}

/// A file of CPU and one of memory, in either order. Their names tell which is which, or else their figures.
pub fn pair(paths: [&Path; 2], dialect: &Dialect, replicas: Replicas) -> anyhow::Result<Trace> {
    let names =
        |path: &Path, word| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase().contains(word);
    let mut files = [(paths[0], text_of(paths[0])?), (paths[1], text_of(paths[1])?)];
    let are_named = |cpu: usize, memory: usize| names(paths[cpu], "cpu") && names(paths[memory], "mem");
    if are_named(1, 0) {
        files.reverse();
    }
    let read = |(cpu_path, cpu): &(&Path, String), (memory_path, memory): &(&Path, String)| {
        let cpu = naming(cpu_path, samples::parse_one(cpu, dialect, replicas))?;
        anyhow::Ok((cpu, naming(memory_path, samples::parse_one(memory, dialect, replicas))?))
    };
    let (cpu, memory) = match (read(&files[0], &files[1]), read(&files[1], &files[0])) {
        (Ok(_), Ok(_)) if are_named(0, 1) == are_named(1, 0) => {
            bail!("either file may be that of CPU; put cpu and memory into their names")
        }
        (Ok(both), _) | (_, Ok(both)) => both,
        (Err(error), _) => return Err(error),
    };
    samples::join(&cpu, &memory).map(Trace).context("the two files do not cover the same time")
}

/// Each CSV file's stem and its trace, in the order of their names.
pub fn directory(path: &Path, dialect: &Dialect) -> anyhow::Result<Vec<(String, Trace)>> {
    let files = naming(path, csv_files(path))?;
    let mut rows = 0;
    let named = |file: &PathBuf| {
        let trace = trace(file, dialect)?;
        rows += trace.0.len();
        ensure!(rows <= MOST_ROWS, "the files in {} are over the limit of {MOST_ROWS} rows", path.display());
        Ok((file.file_stem().unwrap_or_default().to_string_lossy().into_owned(), trace))
    };
    files.iter().map(named).collect()
}

fn csv_files(directory: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        // An archive from macOS has a hidden twin for each file.
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let path = entry.path();
        if !is_hidden && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")) {
            files.push(path);
        }
        ensure!(files.len() <= MOST_FILES, "it is over the limit of {MOST_FILES} CSV files");
    }
    ensure!(!files.is_empty(), "it has no file whose name ends in .csv");
    files.sort();
    Ok(files)
}

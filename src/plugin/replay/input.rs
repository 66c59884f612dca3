//! The files that a replay reads, and their limits.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::policy_file::PolicyFile;
use super::samples;
use crate::sim::Trace;

const MAX_BYTES: u64 = 64 << 20;
const MOST_FILES: usize = 2000;
const MOST_ROWS: usize = 20_000_000;

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> anyhow::Result<T>) -> anyhow::Result<T> {
    let read = || {
        let source: Box<dyn Read> = if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
        parse(&encoding_rs::UTF_8.decode(&bytes).0)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn policy(path: &Path) -> anyhow::Result<PolicyFile> {
    read(path, PolicyFile::parse)
}

pub fn trace(path: &Path) -> anyhow::Result<Trace> {
    read(path, samples::parse).map(Trace)
}

/// Each CSV file's stem and its trace, in the order of their names.
pub fn directory(path: &Path) -> anyhow::Result<Vec<(String, Trace)>> {
    let files = csv_files(path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut rows = 0;
    let named = |file: &PathBuf| {
        let trace = trace(file)?;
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

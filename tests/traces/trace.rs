//! One job's use, with the requests that a sizer gave it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const DAY: f64 = 86_400.0;
/// Far too much for any job, as a user's first guess is.
const FIRST_REQUESTS: &str = "cpu=16,memory=16Gi";

/// Cores and bytes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Pair {
    pub cpu: f64,
    pub memory: f64,
}

impl Pair {
    /// `make` gets a function that picks one of the two.
    pub fn from_fn(make: impl Fn(fn(Self) -> f64) -> f64) -> Self {
        Self { cpu: make(|pair| pair.cpu), memory: make(|pair| pair.memory) }
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.memory <= room.memory
    }
}

#[derive(Clone, Copy)]
pub struct Row {
    /// Since the first row.
    pub seconds: f64,
    pub used: Pair,
    /// In force before the row was seen.
    pub request: Pair,
}

pub struct Trace(pub Vec<Row>);

impl Trace {
    pub fn replay(path: &Path) -> Result<Self> {
        let mut replay = Command::new(env!("CARGO_BIN_EXE_kubectl-resize"));
        let policy = tempfile::NamedTempFile::new()?;
        std::fs::write(&policy, "rightSize: {horizon: 1h}")?;
        replay.arg("replay").arg(path).arg("--policy").arg(policy.path());
        let output = replay.args(["--requests", FIRST_REQUESTS, "-o", "csv"]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let mut rows = Vec::new();
        let mut start = None;
        for record in csv::Reader::from_reader(&output.stdout[..]).records() {
            let record = record?;
            let number =
                |index: usize| record[index].parse::<f64>().with_context(|| format!("a gap in {}", path.display()));
            rows.push(Row {
                seconds: number(0)? - *start.get_or_insert(number(0)?),
                used: Pair { cpu: number(1)?, memory: number(2)? },
                request: Pair { cpu: number(3)?, memory: number(4)? },
            });
        }
        Ok(Self(rows))
    }
}

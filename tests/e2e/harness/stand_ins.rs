//! Starts and steers the simulated nodes of `stand_in/`.

use std::process::Child;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::case::afterwards;
use super::lab;
use crate::stand_in::{NAME, Script};

/// They stop when this is dropped, and their Nodes and Pods are deleted when the case ends.
pub struct StandIns {
    process: Child,
    directory: TempDir,
    script: Script,
}

impl StandIns {
    pub fn start(script: Script) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let path = |name: &str| directory.path().join(name).display().to_string();
        std::fs::write(path("script"), serde_json::to_string(&script)?)?;
        // The control plane collects the Pods of a Node that is gone.
        afterwards(|| lab::kubectl(&["delete", "nodes", "-l", NAME]));
        let [program, kubeconfig] =
            [std::env::current_exe()?, lab::file("admin.conf")?].map(|it| it.display().to_string());
        let command = r#"LAB_SUITE=stand-ins exec "$0" "$1" "$2" >"$3" 2>&1"#;
        let process =
            lab::spawn(&["exec", "bash", "-c", command, &program, &kubeconfig, &path("script"), &path("log")])?;
        Ok(Self { process, directory, script })
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Script)) -> Result<()> {
        change(&mut self.script);
        let [next, present] = ["next", "script"].map(|name| self.directory.path().join(name));
        std::fs::write(&next, serde_json::to_string(&self.script)?)?;
        Ok(std::fs::rename(next, present)?)
    }

    /// The Pods whose names begin with `start` use so many MiB from now on.
    pub fn uses(&mut self, start: &str, mebibytes: u64) -> Result<()> {
        self.change(|script| _ = script.memory.insert(start.into(), vec![mebibytes]))
    }

    /// How many nodes the autoscaler has added, and how many it has drained.
    pub fn history(&mut self) -> Result<(usize, usize)> {
        let log = std::fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
        ensure!(self.process.try_wait()?.is_none() && !log.contains("has stopped"), "the stand-ins have failed: {log}");
        let count = |word| log.lines().filter(|line| line.starts_with(word)).count();
        Ok((count("added"), count("drained")))
    }
}

impl Drop for StandIns {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

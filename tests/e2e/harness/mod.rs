//! What the cases stand on. It knows the agent only by its public interface.

pub mod agent;
pub mod audit;
pub mod case;
pub mod cgroup;
pub mod controller;
pub mod held;
pub mod kills;
pub mod kubelet;
pub mod lab;
pub mod manifest;
pub mod metrics_server;
pub mod mutation;
pub mod objects;
pub mod plugin;
pub mod pod;
pub mod program;
pub mod resize;
pub mod runner;
pub mod sizes;
pub mod stand_ins;
pub mod trials;
pub mod troubles;
pub mod user;
pub mod watch;

/// What nearly every case uses.
pub mod prelude {
    pub use anyhow::{Context, Result, ensure};
    pub use serde_json::json;

    pub use super::agent::{self, Install};
    pub use super::case::{Case, afterwards, long, rounds};
    pub use super::cgroup::{Cgroup, Recording, mib};
    pub use super::lab::{self, Node};
    pub use super::manifest::Manifest;
    pub use super::pod::Pod;
    pub use super::user::User;
    pub use super::{TIMEOUT, audit, mentions, poll, refused, same};
}

use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

/// How long any wait may take. It detects a hang, and says nothing about speed.
pub const PATIENCE: Duration = Duration::from_mins(5);
/// The same, for kubectl.
pub const TIMEOUT: &str = "--timeout=5m";

/// Waits for what offers no way to watch it.
pub fn poll(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !done()? {
        ensure!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(500));
    }
    Ok(())
}

pub fn same<A: PartialEq<B> + Debug + ?Sized, B: Debug + ?Sized>(what: &str, found: &A, wanted: &B) -> Result<()> {
    ensure!(found == wanted, "{what} is {found:?}, not {wanted:?}");
    Ok(())
}

pub fn mentions(text: &str, words: &[&str]) -> Result<()> {
    for word in words {
        ensure!(text.contains(word), "{word:?} is missing from: {text}");
    }
    Ok(())
}

/// Checks that a command failed, and for the right reason.
pub fn refused<T: Debug>(result: Result<T>, words: &[&str]) -> Result<()> {
    match result {
        Ok(answer) => bail!("expected a refusal with {words:?}, got {answer:?}"),
        // The outer context repeats the command, which could hold the words too.
        Err(error) => mentions(&error.root_cause().to_string(), words),
    }
}

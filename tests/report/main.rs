//! `kubectl resize report` against a real Prometheus, and its page in a real browser. The API server is a mock.

#[path = "../units/plugin/api.rs"]
#[expect(dead_code, reason = "the unit tests use the rest")]
mod api;
mod benchmark;
mod browser;
#[path = "../units/plugin/inventory.rs"]
mod inventory;
mod load;
mod prometheus;
mod server;

use std::process::Command;

/// A command's output. A program that is missing fails the test.
fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}; see tests/run"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

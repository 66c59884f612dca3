//! The chart, the manifests, the packages and the monitoring files. It needs their tools on `PATH`, and no node.

mod archives;
mod chart;
mod monitoring;
mod release;

use std::process::Command;

use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A command's output, or its complaint. A program that is missing fails the test.
fn attempt(command: &mut Command) -> Result<String, String> {
    let output = command.current_dir(ROOT).output().unwrap_or_else(|error| {
        panic!("cannot run {command:?}: {error}; tests/packaging/tools prints a directory to put on PATH")
    });
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    if output.status.success() { Ok(out.into()) } else { Err(format!("{err}{out}")) }
}

fn run(program: &str, args: &[&str]) -> String {
    attempt(Command::new(program).args(args)).unwrap_or_else(|why| panic!("{program} {args:?}: {why}"))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(std::path::Path::new(ROOT).join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

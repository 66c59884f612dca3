//! Real programs, from `tests/lab/program`.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::manifest::Manifest;
use super::{PATIENCE, lab};

#[derive(Clone, Copy)]
pub struct Program(pub &'static str);

impl Program {
    /// A Pod that runs it, with a network of its own. The image is built if it has to be.
    pub fn manifest(self, args: &str, sizes: &str) -> Result<Manifest> {
        let name = self.0;
        run(Command::new(script()).args(["import", name])).with_context(|| format!("importing {name}"))?;
        let image = format!("lab.local/{name}:1");
        Ok(Manifest::new(name, args, sizes).set("hostNetwork", false).set_on("app", "image", image))
    }

    /// Runs a client on the host, where it takes nothing from the node's emulated CPUs.
    pub fn client(self, command: &str) -> Result<String> {
        let mut client = Command::new("timeout");
        client.arg(PATIENCE.as_secs().to_string()).arg(script());
        client.args(["client", self.0]).args(command.split_whitespace());
        run(&mut client).with_context(|| command.to_owned())
    }
}

fn script() -> String {
    lab::source("tests/lab/program")
}

fn run(command: &mut Command) -> Result<String> {
    lab::checked(&command.stdin(Stdio::null()).output()?)
}

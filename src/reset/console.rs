//! What a reset says and asks.

use std::io::{IsTerminal, Write, stdin, stdout};

use anyhow::ensure;

use crate::model::text;

pub fn say(line: &str) -> anyhow::Result<()> {
    Ok(writeln!(stdout(), "{}", text::plain(line, 2000))?)
}

/// Fails unless the answer is yes.
pub fn confirm(question: &str) -> anyhow::Result<()> {
    ensure!(stdin().is_terminal(), "there is no terminal to ask on, so nothing has changed; add --yes to go on");
    eprint!("{question} [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    ensure!(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()), "not confirmed, so nothing has changed");
    Ok(())
}

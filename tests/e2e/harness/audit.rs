//! The agent's requests, as the API server's audit log has them.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::pod::text;
use super::{lab, poll};

/// A place in the log. Its methods see what came after.
pub struct Mark {
    log: PathBuf,
    offset: u64,
}

#[derive(Debug)]
pub struct Call {
    pub user: String,
    pub verb: String,
    pub uri: String,
    pub code: u64,
    /// When it was received, to the second.
    pub second: String,
}

pub fn mark() -> Result<Mark> {
    let log = lab::file("audit.log")?;
    Ok(Mark { offset: log.metadata()?.len(), log })
}

impl Mark {
    pub fn calls(&self) -> Result<Vec<Call>> {
        let mut file = File::open(&self.log)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let calls =
            entries.filter(|entry| text(&entry["user"]["username"]).contains("resize-agent:")).map(|entry| Call {
                user: text(&entry["user"]["username"]).to_owned(),
                verb: text(&entry["verb"]).to_owned(),
                uri: text(&entry["requestURI"]).to_owned(),
                second: text(&entry["requestReceivedTimestamp"]).chars().take(19).collect(),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
            });
        Ok(calls.collect())
    }

    /// Dry runs count too.
    pub fn writes(&self) -> Result<Vec<Call>> {
        let mut calls = self.calls()?;
        calls.retain(|call| !["get", "list", "watch"].contains(&call.verb.as_str()));
        Ok(calls)
    }

    pub fn wait(&self, what: &str, test: impl Fn(&Call) -> bool) -> Result<()> {
        poll(what, || Ok(self.calls()?.iter().any(&test)))
    }
}

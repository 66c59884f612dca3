//! Requests, as the API server's audit log has them.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use serde_json::Value;

use super::pod::text;
use super::{controller, lab, poll};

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
    /// The object's.
    pub name: String,
    pub received: SystemTime,
    pub ended: SystemTime,
}

pub fn mark() -> Result<Mark> {
    let log = lab::file("audit.log")?;
    Ok(Mark { offset: log.metadata()?.len(), log })
}

impl Mark {
    /// The agent's.
    pub fn calls(&self) -> Result<Vec<Call>> {
        let mut calls = self.everyones_calls()?;
        calls.retain(|call| call.user.contains("resize-agent:") && call.user != controller::USER);
        Ok(calls)
    }

    pub fn everyones_calls(&self) -> Result<Vec<Call>> {
        let mut file = File::open(&self.log)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        let entries = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        let time = |stamp: &Value| humantime::parse_rfc3339(text(stamp)).unwrap_or(SystemTime::UNIX_EPOCH);
        let calls = entries.map(|entry| Call {
            name: text(&entry["objectRef"]["name"]).to_owned(),
            received: time(&entry["requestReceivedTimestamp"]),
            ended: time(&entry["stageTimestamp"]),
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

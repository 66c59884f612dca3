//! The containers' profiles in the state directory, so that they outlive the agent. Each has a file of its own, and a
//! damaged file costs only that container's history.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::engine::{Engine, Stored};
use crate::model::{Time, Uid, text};
use crate::node::usage::profile::Profile;

/// An agent that is killed loses at most this much history.
const SAVE_EVERY: Duration = Duration::from_mins(5);
/// Ten times what a profile takes.
const MAX_BYTES: u64 = 64 << 10;

pub struct Archive {
    dir: PathBuf,
    saved_at: Time,
    saving: Option<JoinHandle<()>>,
}

impl Archive {
    pub fn new(state_dir: &Path, now: Time) -> Self {
        Self { dir: state_dir.join("history"), saved_at: now, saving: None }
    }

    pub fn load(&self) -> HashMap<Uid, Stored> {
        let mut stored = HashMap::<_, Stored>::new();
        for file in fs::read_dir(&self.dir).into_iter().flatten().flatten() {
            let name = file.file_name().to_string_lossy().into_owned();
            let Some((uid, container)) = name.strip_suffix(".json").and_then(|stem| stem.split_once('_')) else {
                continue;
            };
            match read(&file.path()) {
                Ok(profile) => _ = stored.entry(uid.into()).or_default().profiles.insert(container.to_owned(), profile),
                Err(cause) => {
                    let cause = text::plain(&cause, 200);
                    tracing::warn!(file = name, cause, "a container's history is damaged, and begins anew");
                }
            }
        }
        stored
    }

    pub fn save_if_due(&mut self, engine: &Engine, now: Time) {
        if now.since(self.saved_at) >= SAVE_EVERY && self.saving.as_ref().is_none_or(JoinHandle::is_finished) {
            self.saved_at = now;
            self.saving = self.begin(engine);
        }
    }

    /// Saves once more, and waits for that.
    pub async fn close(mut self, engine: &Engine) {
        if let Some(saving) = self.saving.take() {
            _ = saving.await;
        }
        if let Some(saving) = self.begin(engine) {
            _ = saving.await;
        }
    }

    /// `None` before the first list of Pods, when every file would look like that of a Pod that is gone.
    fn begin(&self, engine: &Engine) -> Option<JoinHandle<()>> {
        let file = |(uid, container, profile): (&Uid, &String, &Profile)| {
            let name = format!("{uid}_{container}.json");
            (!name.contains('/')).then(|| (name, profile.to_text()))
        };
        let files = engine.is_ready().then(|| engine.profiles().filter_map(file).collect())?;
        let dir = self.dir.clone();
        Some(tokio::task::spawn_blocking(move || {
            if let Err(error) = replace_all(&dir, &files) {
                tracing::warn!(dir = %dir.display(), %error, "cannot save the containers' history");
            }
        }))
    }
}

fn read(path: &Path) -> Result<Profile, String> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_BYTES)));
    Profile::parse(&text.map_err(|error| error.to_string())?)
}

/// Goes on past a file that cannot be written, and returns the last error.
fn replace_all(dir: &Path, files: &BTreeMap<String, String>) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut result = Ok(());
    for old in fs::read_dir(dir)?.flatten().filter(|old| !files.contains_key(&*old.file_name().to_string_lossy())) {
        result = fs::remove_file(old.path()).and(result);
    }
    let draft = dir.join("draft");
    for (name, text) in files {
        result = fs::write(&draft, text).and_then(|()| fs::rename(&draft, dir.join(name))).and(result);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../tests/fixtures/history-v1.json");

    #[test]
    fn a_damaged_file_costs_one_container_and_that_of_a_gone_pod_is_removed() {
        let state_dir = tempfile::tempdir().unwrap();
        let archive = Archive::new(state_dir.path(), Time::default());
        let files =
            |entries: &[(&str, &str)]| entries.iter().map(|(name, text)| ((*name).into(), (*text).into())).collect();
        let huge = " ".repeat(1 << 20) + STORED;
        replace_all(&archive.dir, &files(&[("gone_app.json", STORED)])).unwrap();
        replace_all(&archive.dir, &files(&[("a_app.json", STORED), ("a_log.json", "{\"ver"), ("b_app.json", &huge)]))
            .unwrap();
        let wanted = [(
            "a".into(),
            Stored { profiles: [("app".into(), Profile::parse(STORED).unwrap())].into(), ..Stored::default() },
        )];
        assert_eq!(archive.load(), wanted.into());
    }
}

//! The patches that the agent has sent, in the state directory. A Pod has a file only while its status annotation does
//! not tell of them yet.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::model::{Status, Uid};

/// Far more than a Pod's list takes.
const MAX_BYTES: u64 = 4 << 20;

pub struct Patches(PathBuf);

impl Patches {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("patches"))
    }

    /// A line that cannot be read is passed over.
    pub fn load(&self) -> impl Iterator<Item = (Uid, Vec<Status>)> {
        self.pods().map(|uid| {
            let text = File::open(self.0.join(&*uid)).and_then(|file| io::read_to_string(file.take(MAX_BYTES)));
            let patches = text.unwrap_or_default().lines().filter_map(|line| Status::parse(line, &uid)).collect();
            (uid, patches)
        })
    }

    pub fn pods(&self) -> impl Iterator<Item = Uid> + use<> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files.map(|file| file.file_name().to_string_lossy().into_owned().into())
    }

    /// A full disk must not hold up a rescue, so a failure is only logged.
    pub fn store(&self, uid: &Uid, patches: &[Status]) {
        match self.replace(uid, patches) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                tracing::warn!(dir = %self.0.display(), %error, "cannot keep a record of a patch");
            }
            _ => {}
        }
    }

    fn replace(&self, uid: &Uid, patches: &[Status]) -> io::Result<()> {
        let path = self.0.join(uid.replace('/', "_"));
        if patches.is_empty() {
            return fs::remove_file(path);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let draft = self.0.join("draft");
        fs::write(&draft, patches.iter().map(|status| status.to_text() + "\n").collect::<String>())?;
        fs::rename(draft, path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str = include_str!("../../tests/fixtures/patches-v1.jsonl");
    const UID: &str = "1f0c6f52-7c1e-4b0a-9d55-3a8e2b7c9e10";

    #[test]
    fn a_stored_list_opens_whole_beside_a_damaged_line_and_goes_when_it_is_empty() {
        let state_dir = tempfile::tempdir().unwrap();
        let patches = Patches::new(state_dir.path());
        fs::create_dir(&patches.0).unwrap();
        fs::write(patches.0.join(UID), format!("{{\"ver\n{STORED}")).unwrap();
        let [(uid, list)] = &patches.load().collect::<Vec<_>>()[..] else { panic!("not one Pod") };
        patches.store(uid, list);
        assert_eq!(fs::read_to_string(patches.0.join(UID)).unwrap(), STORED);
        patches.store(uid, &[]);
        assert_eq!(patches.pods().count(), 0);
    }
}

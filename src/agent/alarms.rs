//! Hears from the kernel when a container crosses its tripwire, or a limit on huge pages is written.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use tokio::sync::mpsc::{Receiver, channel};

use crate::model::Uid;

/// A throttled container rings a hundred times a second.
const GAP: Duration = Duration::from_millis(50);

/// The watched cgroup files of every Pod, and the changes that inotify reports on them.
pub struct Alarms {
    inotify: Arc<Inotify>,
    events: Receiver<Vec<InotifyEvent>>,
    /// For each Pod, its files. One that cannot be watched is still read at each look.
    watched: HashMap<Uid, Vec<(PathBuf, Option<WatchDescriptor>)>>,
}

impl Alarms {
    pub fn new() -> std::io::Result<Self> {
        let inotify = Arc::new(Inotify::init(InitFlags::IN_CLOEXEC)?);
        let reader = inotify.clone();
        let (sender, events) = channel(1);
        std::thread::Builder::new().spawn(move || {
            while reader.read_events().is_ok_and(|events| sender.blocking_send(events).is_ok()) {
                std::thread::sleep(GAP);
            }
        })?;
        Ok(Self { inotify, events, watched: HashMap::new() })
    }

    /// Watches these files of the Pod, and no others.
    pub fn set(&mut self, uid: &Uid, files: Vec<PathBuf>) {
        if self.watched.get(uid).into_iter().flatten().map(|(path, _)| path).eq(&files) {
            return;
        }
        let inotify = &self.inotify;
        for watch in self.watched.remove(uid).into_iter().flatten().filter_map(|(_, watch)| watch) {
            // The watch of a cgroup that was removed is gone already.
            let _ = inotify.rm_watch(watch);
        }
        if !files.is_empty() {
            let watch = |path: PathBuf| (path.clone(), inotify.add_watch(&path, AddWatchFlags::IN_MODIFY).ok());
            self.watched.insert(uid.clone(), files.into_iter().map(watch).collect());
        }
    }

    /// The Pods whose files have changed.
    pub async fn ringing(&mut self) -> Option<Vec<Uid>> {
        let events = self.events.recv().await?;
        let rang = |watch: &Option<WatchDescriptor>| events.iter().any(|event| Some(event.wd) == *watch);
        let pods = self.watched.iter().filter(|(_, files)| files.iter().any(|(_, watch)| rang(watch)));
        Some(pods.map(|(uid, _)| uid.clone()).collect())
    }
}

//! Hears from the kernel when a container crosses its tripwire, and when a watched cgroup or setting changes.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, InotifyEvent, WatchDescriptor};
use tokio::sync::mpsc::{Receiver, channel};

use crate::model::Uid;

/// Events are gathered for this long, because each throttled container rings a hundred times a second.
const GAP: Duration = Duration::from_millis(10);

/// What a change of a watched path means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Alarm {
    /// Usage is over a tripwire.
    Tripwire,
    /// Someone has written a limit or a tripwire.
    Setting,
    /// A cgroup has come or gone in this directory.
    Children,
}

/// The watched cgroup files of every Pod, and the changes that inotify reports on them.
pub struct Alarms {
    inotify: Arc<Inotify>,
    events: Receiver<Vec<InotifyEvent>>,
    /// For each Pod, its paths. One that cannot be watched is still read at each glance, and tried again.
    watched: HashMap<Uid, BTreeMap<(Alarm, PathBuf), Option<WatchDescriptor>>>,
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

    /// Watches these paths of the Pod, and no others. A path that stays is watched without a gap.
    pub fn set(&mut self, uid: &Uid, paths: Vec<(Alarm, PathBuf)>) {
        let mut old = self.watched.remove(uid).unwrap_or_default();
        let mut new = BTreeMap::new();
        for key in paths {
            let flags = match key.0 {
                Alarm::Tripwire | Alarm::Setting => AddWatchFlags::IN_MODIFY,
                Alarm::Children => AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE,
            };
            let watch = old.remove(&key).flatten().or_else(|| self.inotify.add_watch(&key.1, flags).ok());
            new.insert(key, watch);
        }
        for watch in old.into_values().flatten() {
            // The watch of a cgroup that was removed is gone already.
            let _ = self.inotify.rm_watch(watch);
        }
        if !new.is_empty() {
            self.watched.insert(uid.clone(), new);
        }
    }

    /// The Pods whose paths have changed.
    pub async fn ringing(&mut self) -> Option<Vec<(Uid, Alarm)>> {
        let events = self.events.recv().await?;
        let mut ringing = Vec::new();
        for (uid, paths) in &self.watched {
            let changed = paths.iter().filter(|(_, watch)| events.iter().any(|event| Some(event.wd) == **watch));
            ringing.extend(changed.map(|((alarm, _), _)| (uid.clone(), *alarm)));
        }
        Some(ringing)
    }
}

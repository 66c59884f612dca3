//! Has the containers' processes looked at beside the loop, and carries out the engine's orders for them.
//!
//! One thread makes each round of looks. A container can make a read block for good, and then holds that one thread:
//! later rounds pass it over.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI16, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::sleep_until;

use crate::cgroup::ContainerCgroup;
use crate::daemon::clock::Clock;
use crate::model::runtime::{OomScore, Order, RuntimeNews, TrimRefusal};
use crate::model::{Pod, PodId, Time, Uid};
use crate::node::step::SWEEP;
use crate::runtime::{Journal, Rights, Subject, set_oom_score};

/// What has been heard of one container's processes.
pub struct Heard {
    pub uid: Uid,
    pub container: String,
    pub news: RuntimeNews,
    pub at: Time,
}

/// What a thread needs to work on one container.
#[derive(Clone)]
struct Handle {
    uid: Uid,
    container: String,
    subject: Arc<Mutex<Subject>>,
}

struct Entry {
    handle: Handle,
    run: String,
    cgroup: PathBuf,
    /// The OOM score that was ordered last.
    score: Arc<AtomicI16>,
    due: Time,
}

/// What a thread brings back: the news, each with the time at which its container is next due.
type Batch = Vec<(Heard, Option<Time>)>;

pub struct Processes {
    rights: Rights,
    /// `None` in a dry run.
    journal: Option<Arc<Journal>>,
    clock: Clock,
    /// By Pod, and then by container.
    entries: HashMap<Uid, BTreeMap<String, Entry>>,
    next_round: Option<Time>,
    sender: UnboundedSender<Batch>,
    batches: UnboundedReceiver<Batch>,
}

fn spawn(work: impl FnOnce() + Send + 'static) {
    if let Err(error) = std::thread::Builder::new().spawn(work) {
        tracing::warn!(%error, "cannot start a thread for a container's processes");
    }
}

/// Threads may overtake each other, so they take turns, and each sets the latest score.
fn follow_score(pod: &PodId, container: &str, cgroup: &Path, wanted: &AtomicI16) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let score = wanted.load(Ordering::Relaxed);
    match set_oom_score(cgroup, OomScore(score)) {
        Ok(Some(OomScore(was))) => tracing::info!(%pod, container, score, was, "set oom_score_adj"),
        Ok(None) => {}
        Err(error) => tracing::warn!(%pod, container, %error, "cannot set oom_score_adj"),
    }
}

impl Handle {
    fn heard(&self, news: RuntimeNews, clock: Clock) -> Heard {
        Heard { uid: self.uid.clone(), container: self.container.clone(), news, at: clock.now() }
    }

    fn look(&self, clock: Clock) -> Option<(Heard, Option<Time>)> {
        let mut subject = self.subject.try_lock().ok()?;
        let heard = self.heard(RuntimeNews::Seen(Box::new(subject.look())), clock);
        let search = heard.at + subject.next_search().saturating_duration_since(std::time::Instant::now());
        // A search that can wait shares a round with the others.
        let sweep = heard.at.next_tick(SWEEP);
        let due = if search < sweep {
            search + Duration::from_millis(1)
        } else if subject.has_counters() {
            sweep
        } else {
            search.next_tick(SWEEP)
        };
        Some((heard, Some(due)))
    }
}

impl Processes {
    pub fn new(journal: Option<Arc<Journal>>, clock: Clock) -> Self {
        let rights = Rights::own();
        if let Err(lacking) = rights.to_read() {
            tracing::info!(lacking, "the containers' processes are not read");
        } else if let Some(journal) = journal.clone() {
            spawn(move || journal.undo_if_idle());
        }
        let (sender, batches) = unbounded_channel();
        Self { rights, journal, clock, entries: HashMap::new(), next_round: None, sender, batches }
    }

    /// Observes these containers of the Pod, and no others.
    pub fn follow<'a>(&mut self, pod: &Pod, running: impl Iterator<Item = ContainerCgroup<'a>>) {
        let (uid, now) = (&pod.id.uid, self.clock.now());
        let mut old = self.entries.remove(uid).unwrap_or_default();
        let mut new = BTreeMap::new();
        for ContainerCgroup { name, id, path } in running.filter(|_| self.rights.can_read()) {
            let is_same = old.get(name).is_some_and(|entry| entry.cgroup == path);
            let entry = is_same.then(|| old.remove(name)).flatten().unwrap_or_else(|| {
                let run = pod.container(name).and_then(|it| it.running.as_ref()).filter(|run| run.id == id);
                let age = run.map(|run| now.since(run.started)).unwrap_or_default();
                let subject = Arc::new(Mutex::new(Subject::new(path.to_owned(), id.to_owned(), age)));
                self.next_round = Some(now);
                let handle = Handle { uid: uid.clone(), container: name.to_owned(), subject };
                Entry { handle, run: id.to_owned(), cgroup: path.to_owned(), score: Arc::default(), due: now }
            });
            new.insert(name.to_owned(), entry);
        }
        for entry in old.into_values() {
            self.take_last_look(entry.handle);
        }
        if !new.is_empty() {
            self.entries.insert(uid.clone(), new);
        }
    }

    pub fn forget(&mut self, uid: &Uid) {
        for entry in self.entries.remove(uid).unwrap_or_default().into_values() {
            self.take_last_look(entry.handle);
        }
    }

    /// It also closes the container's files, which can block as well.
    fn take_last_look(&self, handle: Handle) {
        let (sender, clock) = (self.sender.clone(), self.clock);
        spawn(move || {
            let observation = handle.subject.lock().unwrap_or_else(PoisonError::into_inner).last_look();
            if observation.runtime.is_some() {
                _ = sender.send(vec![(handle.heard(RuntimeNews::Seen(Box::new(observation)), clock), None)]);
            }
        });
    }

    /// Starts the rounds as they fall due, and returns the next news.
    pub async fn next(&mut self) -> Option<Vec<Heard>> {
        loop {
            let round = self.next_round.map(|time| self.clock.instant(time));
            tokio::select! {
                batch = self.batches.recv() => return Some(self.take_in(batch?)),
                Some(()) = futures::future::OptionFuture::from(round.map(sleep_until)) => self.start_round(),
            }
        }
    }

    fn start_round(&mut self) {
        let (now, clock) = (self.clock.now(), self.clock);
        let mut handles = Vec::new();
        for entry in self.entries.values_mut().flat_map(BTreeMap::values_mut).filter(|entry| entry.due <= now) {
            // In case that no answer comes.
            entry.due = now.next_tick(SWEEP);
            handles.push(entry.handle.clone());
        }
        self.plan_round();
        let (sender, journal) = (self.sender.clone(), self.journal.clone());
        spawn(move || {
            _ = sender.send(handles.iter().filter_map(|handle| handle.look(clock)).collect());
            if let Some(journal) = journal {
                journal.undo_if_idle();
            }
        });
    }

    fn plan_round(&mut self) {
        self.next_round = self.entries.values().flat_map(BTreeMap::values).map(|entry| entry.due).min();
    }

    fn take_in(&mut self, batch: Batch) -> Vec<Heard> {
        let mut news = Vec::new();
        for (heard, due) in batch {
            let entry = self.entries.get_mut(&heard.uid).and_then(|entries| entries.get_mut(&heard.container));
            if let (Some(entry), Some(due), RuntimeNews::Seen(seen)) = (entry, due, &heard.news) {
                // The round was held up, and the container has been replaced since.
                if entry.run != seen.run {
                    continue;
                }
                entry.due = due;
            }
            news.push(heard);
        }
        self.plan_round();
        news
    }

    pub fn order(&self, pod: &PodId, container: &str, order: Order) {
        let Some(entry) = self.entries.get(&pod.uid).and_then(|entries| entries.get(container)) else { return };
        let (handle, sender, clock) = (entry.handle.clone(), self.sender.clone(), self.clock);
        let answer = move |result| _ = sender.send(vec![(handle.heard(RuntimeNews::Trimmed(result), clock), None)]);
        match (order, self.journal.clone()) {
            (Order::Trim { .. }, None) => {
                tracing::info!(%pod, container, "dry run: would trim");
                answer(Err(TrimRefusal::DryRun));
            }
            (Order::Trim { process, collections, longest_pause }, Some(journal)) => {
                let (subject, ordered) = (entry.handle.subject.clone(), clock.now());
                spawn(move || {
                    let _turn = journal.take_turn();
                    // What the order was decided on may no longer hold.
                    if clock.now().since(ordered) > SWEEP {
                        return answer(Err(TrimRefusal::Busy));
                    }
                    let subject = subject.lock().unwrap_or_else(PoisonError::into_inner);
                    answer(subject.trim(process, collections, longest_pause, &journal));
                });
            }
            (Order::OomScore(score), None) => {
                tracing::info!(%pod, container, score = score.0, "dry run: would set oom_score_adj");
            }
            (Order::OomScore(score), Some(_)) if self.rights.to_set_oom_scores().is_ok() => {
                let (pod, container, cgroup) = (pod.clone(), container.to_owned(), entry.cgroup.clone());
                let wanted = entry.score.clone();
                wanted.store(score.0, Ordering::Relaxed);
                spawn(move || follow_score(&pod, &container, &cgroup, &wanted));
            }
            (Order::OomScore(_), Some(_)) => {}
        }
    }
}

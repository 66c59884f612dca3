//! The loop. It alone touches the engine, and it never waits for a write or a call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::time::{MissedTickBehavior, interval, sleep_until};

use super::alarms::{Alarm, Alarms};
use super::archive::Archive;
use super::effects::{Answer, Done, Effects};
use super::watches::Watches;
use crate::cgroup::{self, Layout, NodeMeter, PodCgroups};
use crate::daemon::http::Health;
use crate::daemon::signals::Stop;
use crate::decide::engine::{Chore, Depth, Engine};
use crate::decide::step::SWEEP;
use crate::model::{Action, Annotate, CpuTotals, Effect, Heard, Observation, Sight, Time, Uid};

/// The main loop: it feeds the engine with watch events and readings, and hands its actions on.
pub struct Agent {
    engine: Engine,
    effects: Effects,
    layout: Layout,
    node: NodeMeter,
    watches: Watches,
    alarms: Alarms,
    /// `None` in a dry run.
    archive: Option<Archive>,
    /// A Pod's cgroups are away while a thread writes to them.
    cgroups: HashMap<Uid, PodCgroups>,
    health: Arc<Health>,
}

fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

impl Agent {
    pub fn new(
        engine: Engine,
        effects: Effects,
        layout: Layout,
        watches: Watches,
        archive: Option<Archive>,
        health: Arc<Health>,
    ) -> std::io::Result<Self> {
        let alarms = Alarms::new()?;
        Ok(Self {
            engine,
            effects,
            layout,
            node: NodeMeter::default(),
            watches,
            alarms,
            archive,
            cgroups: HashMap::new(),
            health,
        })
    }

    /// Returns once no write is under way, so that the caller can undo the journal.
    pub async fn run(mut self, mut stop: Stop) {
        let clock = self.effects.clock;
        let mut heartbeat =
            interval(sd_notify::watchdog_enabled().map_or(SWEEP, |limit| limit / 3).max(Duration::from_millis(100)));
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let due = self.engine.next().map(|(time, ..)| time);
            let turn = async {
                match due {
                    // Yielding lets the watch be read between any two Pods of a sweep.
                    Some(time) if time <= clock.now() => tokio::task::yield_now().await,
                    Some(time) => sleep_until(clock.instant(time)).await,
                    None => std::future::pending().await,
                }
            };
            // No source goes first, or on a node that is short of CPU a busy one would starve the others.
            tokio::select! {
                () = stop.asked() => break,
                _ = heartbeat.tick() => self.beat(),
                Some(alarms) = self.alarms.ringing() => self.heed(alarms),
                Some(heard) = self.watches.next() => self.hear(heard),
                Some(done) = self.effects.next() => self.conclude(done),
                () = turn => {}
            }
            self.look();
            self.effects.metrics.count(self.engine.pod_count(), self.engine.queue_length(), self.engine.vacated());
            // The API calls are tasks on this thread, and run only while the loop does not.
            tokio::task::yield_now().await;
        }
        notify(NotifyState::Stopping);
        self.effects.finish().await;
        if let Some(archive) = self.archive {
            archive.close(&self.engine).await;
        }
    }

    fn beat(&mut self) {
        self.health.beat();
        notify(NotifyState::Watchdog);
        self.engine.pass_time(self.effects.clock.now());
        self.effects.delete_charges(self.engine.orphaned_charges());
        self.effects.metrics.set_sizes(&self.engine.totals(), self.engine.reserved());
        if let Some(archive) = &mut self.archive {
            archive.save_if_due(&self.engine, self.effects.clock.now());
        }
    }

    fn heed(&mut self, alarms: Vec<(Uid, Alarm)>) {
        for (uid, alarm) in alarms {
            match alarm {
                Alarm::Tripwire => self.engine.alarm(&uid),
                Alarm::Setting | Alarm::Children => self.engine.cgroups_changed(&uid),
            }
        }
    }

    fn hear(&mut self, heard: Heard) {
        if let Some(error) = heard.news.trouble() {
            tracing::warn!(error, "a watch broke, and will be resumed");
            self.effects.metrics.api_error("watch");
        }
        for chore in self.engine.hear(heard, self.effects.clock.now()) {
            match chore {
                Chore::Forget(uid) => self.forget(&uid),
                Chore::Watch(namespace) => self.watches.set(namespace, true),
                Chore::Unwatch(namespace) => self.watches.set(namespace, false),
            }
        }
        if self.engine.is_ready() && self.health.become_ready() {
            tracing::info!(pods = self.engine.pod_count(), "ready");
            notify(NotifyState::Ready);
        }
    }

    fn forget(&mut self, uid: &Uid) {
        self.alarms.set(uid, Vec::new());
        if let Some(cgroups) = self.cgroups.remove(uid) {
            self.effects.release(cgroups);
        }
    }

    fn conclude(&mut self, Done { uid, answer, cgroups }: Done) {
        self.cgroups.extend(cgroups.map(|cgroups| (uid.clone(), cgroups)));
        if self.engine.pod(&uid).is_none() {
            self.forget(&uid);
        }
        let now = self.effects.clock.now();
        match answer {
            Answer::Reply(reply) => self.engine.replied(&uid, reply, now),
            Answer::Patched(patched) => self.engine.patched(&uid, *patched, now),
            Answer::Owners(owners) => self.engine.found_owners(&uid, owners, now),
        }
    }

    /// Gives one Pod its step, if one is due.
    fn look(&mut self) {
        let host = &self.effects.host;
        let now: Time = self.effects.clock.now();
        let Some((_, pod, depth)) = self.engine.next().filter(|(time, ..)| *time <= now) else { return };
        let uid = pod.id.uid.clone();
        let cgroups = self.cgroups.entry(uid.clone()).or_default();
        let fences = cgroups.fences();
        let mut found = cgroups.find(host, &mut self.layout, pod);
        if found.is_ok()
            && self.engine.wants_head_start(&uid)
            && !self.effects.dry_run
            && let Ok(seen) = cgroups.look_at_limits(host)
        {
            return self.give_head_start(&uid, seen, now);
        }
        if depth == Depth::Usage {
            let totals = self.engine.needs_measuring(&uid, now).then(|| cgroups.cpu_totals());
            let samples = cgroups.sweep().into_iter().map(|(name, usage, record)| (name, usage, Some(record)));
            self.engine.sampled(&uid, samples, now);
            return self.measured(&uid, totals, now);
        }
        let mut alarms = Vec::new();
        // Before the decisions, so that no resize is called complete while its Pod cannot map a huge page.
        if let Some(limits) = self.engine.hugepages(&uid) {
            found = found.and_then(|()| self.effects.restore_hugepages(&pod.id, cgroups, limits));
            alarms.extend(cgroups.hugepage_files(limits).into_iter().map(|file| (Alarm::Setting, file)));
        }
        if let Some(awaited) = self.engine.awaited(&uid) {
            found = found.and_then(|()| cgroups.find_newcomers(host, pod, awaited));
            alarms.extend(cgroups.pod_path().map(|path| (Alarm::Children, path)));
            if !awaited.boosts.is_empty() {
                alarms.extend(cgroups.start_settings().map(|file| (Alarm::Setting, file)));
            }
        }
        let mut seen = found.and_then(|()| cgroups.look(host)).map_err(|error| error.to_string());
        if let Ok((_, sight)) = &mut seen
            && self.engine.needs_ooms(&uid)
        {
            sight.ooms = cgroups.ooms();
            sight.node_memory = self.engine.has_ceilings(&uid).then(|| self.node.read(&self.layout)).flatten();
        }
        self.effects.metrics.move_fences(fences, cgroups.fences());
        alarms.extend(cgroups.alarms().into_iter().map(|file| (Alarm::Tripwire, file)));
        alarms.extend(cgroups.tripwire_settings().map(|file| (Alarm::Setting, file)));
        self.alarms.set(&uid, alarms);
        let (effects, annotation) = self.engine.step(&uid, seen, now);
        self.carry_out(&uid, effects, annotation);
        // This comes last, so that no write waits for it. Cgroups that are being written are measured next time.
        let cgroups = self.cgroups.get(&uid).filter(|_| self.engine.needs_measuring(&uid, now));
        self.measured(&uid, cgroups.map(PodCgroups::cpu_totals), now);
    }

    fn give_head_start(&mut self, uid: &Uid, seen: (Observation, Sight), now: Time) {
        for Effect { action, .. } in self.engine.step(uid, Ok(seen), now).0 {
            if let (Action::Write(batch), Some(pod), Some(cgroups)) =
                (action, self.engine.pod(uid), self.cgroups.get_mut(uid))
            {
                let reply = self.effects.grow(&pod.id, cgroups, &batch);
                self.engine.replied(uid, reply, now);
            }
        }
    }

    fn measured(&mut self, uid: &Uid, totals: Option<BTreeMap<String, CpuTotals>>, now: Time) {
        if let Some(totals) = totals {
            self.engine.measured(uid, &totals, cgroup::lru(), now);
        }
    }

    fn carry_out(&mut self, uid: &Uid, effects: Vec<Effect>, annotation: Option<Annotate>) {
        let Some(pod) = self.engine.pod(uid) else { return };
        if let Some((cgroups, frozen)) = self.cgroups.get_mut(uid).zip(self.engine.frozen(uid)) {
            self.effects.keep_frozen(&pod.id, cgroups, frozen);
        }
        for Effect { action, additions } in effects {
            match action {
                Action::Write(batch) => {
                    self.effects.write(&pod.id, self.cgroups.remove(uid).unwrap_or_default(), batch);
                }
                Action::Call(call) => self.effects.call(pod, call),
                Action::Publish(publication) => self.effects.publish(&pod.id, publication, additions),
                Action::Event(event) => self.effects.record(&pod.id, event),
                Action::Preempted(kind) => self.effects.metrics.preempted(kind),
                Action::Note(transition) => self.effects.note(&pod.id, &transition, additions.requester.as_deref()),
            }
        }
        if let Some(annotation) = annotation {
            self.effects.annotate(&pod.id, annotation);
        }
    }
}

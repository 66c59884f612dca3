//! The loop. It alone touches the engine, and it never waits for a write or a call.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::sync::mpsc::Receiver;
use tokio::time::{MissedTickBehavior, interval, sleep_until};

use super::alarms::Alarm;
use super::archive::Archive;
use super::effects::Done;
use super::node::RealNode;
use super::processes::Heard;
use super::restart::Due;
use super::watches::Watches;
use crate::daemon::http::Health;
use crate::daemon::signals::Stop;
use crate::engine::{Engine, WatchCommand};
use crate::model::{NodeEvent, Uid};
use crate::node::step::SWEEP;

/// Why the loop has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stop,
    Restart,
}

/// The main loop: it feeds the engine with watch events, alarms and replies, and gives it its turns.
pub struct Agent {
    engine: Engine,
    node: RealNode,
    watches: Watches,
    /// `None` in a dry run.
    archive: Option<Archive>,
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
        node: RealNode,
        watches: Watches,
        archive: Option<Archive>,
        health: Arc<Health>,
    ) -> Self {
        Self { engine, node, watches, archive, health }
    }

    /// Returns once no write is under way, so that the caller can undo the journal.
    pub async fn run(mut self, stop: &mut Stop, mut restart: Receiver<Due>) -> Ending {
        let clock = self.node.effects.clock;
        let mut heartbeat =
            interval(sd_notify::watchdog_enabled().map_or(SWEEP, |limit| limit / 3).max(Duration::from_millis(100)));
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let ending = loop {
            let due = self.engine.due_at();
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
                () = stop.asked() => break Ending::Stop,
                Some(due) = restart.recv() => {
                    if due == Due::Now || !self.engine.is_rescuing() {
                        break Ending::Restart;
                    }
                }
                _ = heartbeat.tick() => self.beat(),
                Some(alarms) = self.node.alarms.ringing() => self.on_alarms(alarms),
                Some(news) = self.watches.next() => self.on_event(news),
                Some(done) = self.node.effects.next() => self.conclude(done),
                Some(heard) = self.node.processes.next() => self.on_processes(heard),
                () = turn => {}
            }
            self.engine.turn(&mut self.node, clock.now());
            self.node.effects.metrics.count(self.engine.pod_count(), self.engine.queue_length(), self.engine.vacated());
            // The API calls are tasks on this thread, and run only while the loop does not.
            tokio::task::yield_now().await;
        };
        if ending == Ending::Stop {
            notify(NotifyState::Stopping);
        }
        self.node.effects.finish().await;
        if let Some(archive) = self.archive {
            archive.close(&self.engine).await;
        }
        ending
    }

    fn beat(&mut self) {
        self.health.beat();
        notify(NotifyState::Watchdog);
        self.engine.pass_time(self.node.effects.clock.now());
        self.node.effects.delete_charges(self.engine.orphaned_charges());
        self.node.effects.metrics.set_sizes(&self.engine.totals(), self.engine.reserved());
        self.node.effects.metrics.set_starved(self.engine.starved_containers());
        self.node.effects.metrics.set_paused(self.engine.paused_pods());
        if let Some(archive) = &mut self.archive {
            archive.save_if_due(&self.engine, self.node.effects.clock.now());
        }
    }

    fn on_alarms(&mut self, alarms: Vec<(Uid, Alarm)>) {
        for (uid, alarm) in alarms {
            match alarm {
                Alarm::Tripwire => self.engine.alarm(&uid),
                Alarm::Setting | Alarm::Children => self.engine.cgroups_changed(&uid),
            }
        }
    }

    fn on_processes(&mut self, heard: Vec<Heard>) {
        for Heard { uid, container, news, at } in heard {
            self.engine.heard(&uid, &container, news, at);
        }
    }

    fn on_event(&mut self, news: NodeEvent) {
        if let Some(error) = news.trouble() {
            tracing::warn!(error, "a watch broke, and will be resumed");
            self.node.effects.metrics.api_error("watch");
        }
        let is_about_pauses = matches!(news, NodeEvent::Pause(_));
        for command in self.engine.on_event(news, self.node.effects.clock.now()) {
            match command {
                WatchCommand::Forget(uid) => self.node.forget(&uid),
                WatchCommand::Watch(namespace) => self.watches.set(namespace, true),
                WatchCommand::Unwatch(namespace) => self.watches.set(namespace, false),
            }
        }
        if is_about_pauses {
            self.node.effects.metrics.set_paused(self.engine.paused_pods());
        }
        if self.engine.is_ready() && self.health.become_ready() {
            tracing::info!(pods = self.engine.pod_count(), "ready");
            notify(NotifyState::Ready);
            for uid in self.node.patched_pods().into_iter().filter(|uid| self.engine.pod(uid).is_none()) {
                self.node.forget(&uid);
            }
        }
    }

    fn conclude(&mut self, Done { uid, reply, cgroups }: Done) {
        if let Some(cgroups) = cgroups {
            self.node.take_back(&uid, cgroups);
        }
        if self.engine.pod(&uid).is_none() {
            self.node.forget(&uid);
        }
        self.engine.replied(&uid, reply, self.node.effects.clock.now());
    }
}

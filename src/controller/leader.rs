//! The leader's loop. It watches the cluster, and hands Pods to kube's controller runtime at the backlog's pace.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{Fuse, FusedFuture, FutureExt};
use futures::{StreamExt, stream};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::Event;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{MissedTickBehavior, interval, sleep_until};

use super::metrics::Metrics;
use super::reconcile::{self, Context, State};
use super::workloads;
use crate::cluster::{Cluster, PodEntry};
use crate::daemon::clock::Clock;
use crate::daemon::http::Health;
use crate::fleet::backlog::{Backlog, Change, PodKey};
use crate::fleet::pod_index::PodIndex;
use crate::fleet::{Governor, Need, RESYNC, WorkloadWrite};
use crate::model::policy::{ClusterEvent, PolicyId, PolicyStatus};
use crate::model::{Config, Time};

/// The most Pods that are reconciled at once.
const CONCURRENCY: u16 = 16;
/// Changes of policies, autoscalers and namespaces are gathered for this long.
const TICK: Duration = Duration::from_millis(250);
/// How long a status may lag behind a change of the Pods, and behind a change of a policy.
const CENSUS_AFTER_PODS: Duration = Duration::from_secs(10);
const CENSUS_AFTER_POLICIES: Duration = Duration::from_secs(1);

/// The part of the loop's state that no reconciler touches.
struct Leader {
    context: Arc<Context>,
    pods: Store<PodEntry>,
    /// The same Pods as the store has.
    index: PodIndex,
    has_listed_pods: bool,
    census_due: Option<Time>,
    resync_due: Time,
}

/// Runs until it is dropped.
pub async fn lead(cluster: Cluster, config: Config, metrics: Arc<Metrics>, health: &Health) {
    loop {
        let clock = Clock::start();
        tokio::select! {
            () = lead_by(clock, cluster.clone(), config.clone(), metrics.clone(), health) => {}
            () = clock.stepped() => tracing::warn!("the machine's clock has been set, so the controller starts again"),
        }
    }
}

async fn lead_by(clock: Clock, cluster: Cluster, config: Config, metrics: Arc<Metrics>, health: &Health) {
    let mut facts = cluster.watch_facts();
    let mut pod_events = pin!(cluster.watch_pod_metadata());
    let (pods, mut writer) = reflector::store();
    let state = Mutex::new(State { governor: Governor::new(config), backlog: Backlog::default() });
    let context = Arc::new(Context { cluster, metrics, clock, state });

    let (queue, mut queued) = unbounded_channel::<ObjectRef<PodEntry>>();
    let mut reconciled = pin!(kube::runtime::applier(
        |pod, context| reconcile::pod(pod, context).boxed(),
        |_, _, _| Action::await_change(),
        context.clone(),
        pods.clone(),
        stream::poll_fn(move |task| queued.poll_recv(task)).map(Ok::<_, Infallible>),
        controller::Config::default().concurrency(CONCURRENCY),
    ));
    let mut status_writes = pin!(Fuse::terminated());
    let mut workload_writes = pin!(Fuse::terminated());
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut leader = Leader {
        context: context.clone(),
        pods,
        index: PodIndex::default(),
        has_listed_pods: false,
        census_due: None,
        resync_due: clock.now(),
    };

    loop {
        let due = context.state().backlog.due();
        tokio::select! {
            Some(fact) = facts.next() => leader.on_event(fact),
            Some(event) = pod_events.next() => match event {
                Ok(mut event) => {
                    leader.share_unchanged(&mut event);
                    leader.note_pods(&event);
                    writer.apply_watcher_event(&event);
                    leader.index_pods(&event);
                    leader.look_at_pod(&event);
                }
                Err(error) => leader.watch_broke(&error),
            },
            () = sleep_until(clock.instant(due.unwrap_or_default())), if due.is_some() => {}
            Some(outcome) = reconciled.next() => match outcome {
                Ok((pod, _)) => leader.finished(pod.namespace, pod.name),
                Err(controller::Error::ObjectNotFound(pod)) => leader.finished(pod.namespace, pod.name),
                Err(error) => tracing::warn!(%error, "a Pod was not reconciled"),
            },
            is_complete = &mut status_writes => leader.statuses_written(is_complete),
            () = &mut workload_writes => {}
            _ = ticks.tick(), if leader.is_ready() => {
                if health.become_ready() {
                    tracing::info!(pods = leader.pods.len(), "ready");
                }
                leader.sweep();
                if status_writes.is_terminated() && let Some(statuses) = leader.take_census() {
                    status_writes.set(reconcile::statuses(statuses, context.clone()).fuse());
                }
                if workload_writes.is_terminated() && let Some(writes) = leader.take_workload_writes() {
                    workload_writes.set(workloads::write_all(writes, context.clone()).fuse());
                }
            }
        }
        let State { governor, backlog } = &mut *context.state();
        while let Some(PodKey { namespace, name }) = backlog.next(clock.now()) {
            // The receiver lives as long as this loop.
            let _ = queue.send(ObjectRef::new(&name).within(&namespace));
        }
        context.metrics.set_backlog(backlog.waiting() + governor.waiting_workload_writes());
    }
}

impl Leader {
    fn is_ready(&self) -> bool {
        self.has_listed_pods && self.context.state().governor.is_ready()
    }

    fn now(&self) -> Time {
        self.context.clock.now()
    }

    fn count_within(&mut self, delay: Duration) {
        let due = self.now() + delay;
        self.census_due = Some(self.census_due.map_or(due, |earlier| earlier.min(due)));
    }

    fn watch_broke(&self, error: &str) {
        tracing::warn!(error, "a watch broke, and will be resumed");
        self.context.metrics.api_error("watch");
    }

    fn on_event(&mut self, fact: ClusterEvent) {
        if let Some(error) = fact.trouble() {
            return self.watch_broke(error);
        }
        match fact {
            ClusterEvent::Policy(_) | ClusterEvent::ClusterPolicy(_) => self.count_within(CENSUS_AFTER_POLICIES),
            ClusterEvent::Namespace(_) => self.count_within(CENSUS_AFTER_PODS),
            _ => {}
        }
        self.context.state().governor.on_event(fact);
    }

    /// During a relist the store holds the old list and the new one, in which few Pods differ.
    fn share_unchanged(&self, event: &mut Event<PodEntry>) {
        if let Event::InitApply(new) = event
            && let Some(old) = self.pods.get(&ObjectRef::from(&*new)).filter(|old| old.pod == new.pod)
        {
            new.pod = old.pod.clone();
        }
    }

    /// To be called before the store has the event.
    fn note_pods(&mut self, event: &Event<PodEntry>) {
        match event {
            // Most events are about a Pod's status, which the controller does not see.
            Event::Apply(new) if self.pods.get(&ObjectRef::from(new)).is_some_and(|old| old.pod == new.pod) => {}
            Event::Apply(entry) | Event::Delete(entry) => {
                let (before, is_gone) = (self.pods.get(&ObjectRef::from(entry)), matches!(event, Event::Delete(_)));
                let before = before.as_ref().map(|before| &*before.pod);
                self.context.state().governor.pod_changed(before, &entry.pod, is_gone, self.now());
                self.count_within(CENSUS_AFTER_PODS);
            }
            Event::InitDone => {
                self.has_listed_pods = true;
                self.resync_due = self.now();
            }
            Event::Init | Event::InitApply(_) => {}
        }
    }

    /// To be called once the store has the event, because only the store has gathered a list.
    fn index_pods(&mut self, event: &Event<PodEntry>) {
        match event {
            Event::Apply(entry) => self.index.insert(entry.pod.clone()),
            Event::Delete(entry) => self.index.remove(&entry.pod),
            Event::InitDone => self.index = self.pods.state().iter().map(|entry| entry.pod.clone()).collect(),
            Event::Init | Event::InitApply(_) => {}
        }
    }

    /// To be called once the store has the event, because the reconciler reads the Pod from there.
    fn look_at_pod(&self, event: &Event<PodEntry>) {
        if let Event::Apply(PodEntry { pod, .. }) = event {
            let State { governor, backlog } = &mut *self.context.state();
            governor.saw(pod);
            if governor.need(pod, self.now()) != Need::Nothing {
                backlog.add(pod, Change::OfPod, self.now());
            }
        }
    }

    fn finished(&self, namespace: Option<String>, name: String) {
        self.context.state().backlog.finished(&PodKey { namespace: namespace.unwrap_or_default(), name });
    }

    fn statuses_written(&mut self, is_complete: bool) {
        if !is_complete {
            self.count_within(CENSUS_AFTER_PODS);
        }
    }

    /// Adds the Pods whose annotation a change has outdated to the backlog.
    fn sweep(&mut self) {
        let now = self.now();
        if now >= self.resync_due {
            self.resync_due = now + RESYNC;
            self.context.state().governor.resync(now);
            self.count_within(Duration::ZERO);
        }
        let State { governor, backlog } = &mut *self.context.state();
        let Some(outdated) = governor.take_outdated() else { return };
        // One namespace after the other, because its WorkloadSizes wait until all of its Pods have had their turns.
        let namespaces = self.index.namespaces().filter(|namespace| outdated.covers(namespace));
        for pod in namespaces.flat_map(|namespace| self.index.in_namespace(namespace)) {
            if governor.need(pod, now) != Need::Nothing {
                backlog.add(pod, Change::OfMany, now);
            }
        }
    }

    fn take_workload_writes(&self) -> Option<Vec<WorkloadWrite>> {
        let governor = &mut self.context.state().governor;
        let pods_in = |namespace: &str| self.index.in_namespace(namespace);
        governor.has_workloads_due().then(|| governor.workload_writes(pods_in, self.now()))
    }

    /// The statuses to write, if a count is due.
    fn take_census(&mut self) -> Option<Vec<(PolicyId, PolicyStatus)>> {
        let now = self.now();
        self.census_due.take_if(|due| *due <= now)?;
        let governor = &self.context.state().governor;
        let census = governor.census(self.index.all());
        self.context.metrics.count(self.pods.len(), &census);
        Some(governor.new_statuses(&census, now))
    }
}

//! Carries out actions beside the loop: cgroup writes on threads, API calls as tasks. In a dry run it only logs them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::metrics::Metrics;
use crate::cgroup::{self, Host, PodCgroups};
use crate::cluster::Cluster;
use crate::daemon::clock::Clock;
use crate::model::{
    Bytes, Call, CallError, Condition, Event, Pod, PodId, Publication, Reply, Scope, Severity, Transition, Uid, Write,
    WriteError, text,
};

/// With this many API tasks under way, events are dropped. Conditions never are.
const MAX_TASKS: usize = 1000;
const EVENT_ATTEMPTS: u32 = 4;
/// A kill during an outage is still worth an event after it. These span about ten minutes.
const WARNING_ATTEMPTS: u32 = 22;
const LONGEST_EVENT_PAUSE: Duration = Duration::from_secs(30);

/// The longest that a step's events and status wait for the answer to its patch.
const PATCH_LEAD: Duration = Duration::from_millis(250);

/// Lets a patch go ahead of the reports on it. Each call beside it needs a TLS handshake on the loop's thread, and
/// wakes the kubelet, while a rescued heap waits for the answer.
#[derive(Clone, Default)]
pub struct AfterPatch(Option<watch::Receiver<()>>);

impl AfterPatch {
    async fn wait(self) {
        if let Some(mut answered) = self.0 {
            // It ends when the sender is dropped.
            _ = tokio::time::timeout(PATCH_LEAD, answered.changed()).await;
        }
    }
}

/// What a task brings back to the loop, with the Pod's cgroups if it had borrowed them.
pub struct Done {
    pub uid: Uid,
    pub reply: Reply,
    pub cgroups: Option<PodCgroups>,
}

/// Carries out the engine's actions, in tasks that run beside the loop.
pub struct Effects {
    cluster: Cluster,
    node: Arc<str>,
    pub host: Arc<Host>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub dry_run: bool,
    tasks: JoinSet<Option<Done>>,
}

/// Logs and counts a failure. After one that the whole cluster may share, it waits for a random time, so that the
/// agents' retries do not arrive together.
async fn absorb(error: Option<&CallError>, operation: &'static str, pod: &PodId, metrics: &Metrics) {
    match error {
        None | Some(CallError::Stale | CallError::OverQuota(_)) => {}
        // A dry run is there to be refused.
        Some(CallError::Rejected(_) | CallError::OverCapacity(_)) if operation == "validate" => {}
        Some(error) => {
            tracing::warn!(%pod, operation, %error, "an API call failed");
            metrics.api_error(operation);
        }
    }
    if error.is_some_and(CallError::may_pass) {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..1000))).await;
    }
}

fn words(batch: &[(Scope, Write)]) -> String {
    text::list(batch.iter().map(|(scope, write)| format!("{scope}: {write}")))
}

fn log_writes(pod: &PodId, batch: &[(Scope, Write)], result: &Result<(), WriteError>) {
    match result {
        Ok(()) => tracing::info!(%pod, writes = words(batch), "wrote"),
        // The minder is not ready, and the write is tried again.
        Err(WriteError::Overtaken) if batch.iter().any(|(_, write)| matches!(write, Write::Tripwire(_))) => {}
        Err(error @ WriteError::Overtaken) => {
            tracing::info!(%pod, writes = words(batch), %error, "stopped short");
        }
        Err(error) => tracing::warn!(%pod, writes = words(batch), %error, "a write failed"),
    }
}

impl Effects {
    pub fn new(
        cluster: Cluster,
        node: String,
        host: Arc<Host>,
        metrics: Arc<Metrics>,
        clock: Clock,
        dry_run: bool,
    ) -> Self {
        Self { cluster, node: node.into(), host, metrics, clock, dry_run, tasks: JoinSet::new() }
    }

    /// The next action to end; `None` if none is under way.
    pub async fn next(&mut self) -> Option<Done> {
        loop {
            if let Ok(Some(done)) = self.tasks.join_next().await? {
                return Some(done);
            }
        }
    }

    /// Abandons the API calls, and waits for the writes.
    pub async fn finish(&mut self) {
        self.tasks.shutdown().await;
    }

    fn answer(&mut self, pod: &PodId, reply: Reply, cgroups: Option<PodCgroups>) {
        self.tasks.spawn(std::future::ready(Some(Done { uid: pod.uid.clone(), reply, cgroups })));
    }

    pub fn write(&mut self, pod: &PodId, mut cgroups: PodCgroups, batch: Vec<(Scope, Write)>) {
        if self.dry_run {
            tracing::info!(%pod, writes = words(&batch), "dry run: would write");
            return self.answer(pod, Reply::Rehearsed, Some(cgroups));
        }
        let pod = pod.clone();
        let host = self.host.clone();
        let metrics = self.metrics.clone();
        let is_quick = cgroups.is_quick(&batch);
        let write = move || {
            let fences = cgroups.fences();
            let result = cgroups.apply(&host, &batch);
            log_writes(&pod, &batch, &result);
            metrics.wrote(batch.len(), cgroups.take_reclaimed());
            metrics.move_fences(fences, cgroups.fences());
            Some(Done { uid: pod.uid, reply: Reply::Written(result), cgroups: Some(cgroups) })
        };
        // On another thread, a rescue's writes would compete with its API calls while the program is held back.
        if is_quick {
            self.tasks.spawn(std::future::ready(write()));
        } else {
            self.tasks.spawn_blocking(write);
        }
    }

    /// A head start's writes are made on the loop's own thread. They take less time than handing them over would.
    pub fn grow(&self, pod: &PodId, cgroups: &mut PodCgroups, batch: &[(Scope, Write)]) -> Result<(), WriteError> {
        let result = cgroups.grow(&self.host, batch);
        log_writes(pod, batch, &result);
        self.metrics.wrote(batch.len(), Bytes::ZERO);
        result
    }

    /// Puts back the limits on huge pages that the kubelet has zeroed. Such a write never waits.
    pub fn restore_hugepages(
        &self,
        pod: &PodId,
        cgroups: &PodCgroups,
        limits: &BTreeMap<Bytes, Bytes>,
    ) -> Result<(), cgroup::Error> {
        if !self.dry_run && cgroups.restore_hugepages(limits)? {
            tracing::info!(%pod, "put back the limit on huge pages, which the kubelet had zeroed");
            self.metrics.wrote(1, Bytes::ZERO);
        }
        Ok(())
    }

    /// Freezes these cgroups, and thaws the others. Neither waits, and what fails is tried again at the next step.
    pub fn keep_frozen(&self, pod: &PodId, cgroups: &mut PodCgroups, frozen: &BTreeSet<Scope>) {
        if self.dry_run {
            return;
        }
        for (scope, result) in cgroups.keep_frozen(&self.host, frozen) {
            let writes = format!("{scope}: {}", if frozen.contains(&scope) { "freeze" } else { "thaw" });
            match result {
                Ok(()) => {
                    tracing::info!(%pod, writes, "wrote");
                    self.metrics.wrote(1, Bytes::ZERO);
                }
                Err(error) => tracing::warn!(%pod, writes, %error, "a write failed"),
            }
        }
    }

    /// For a Pod that is gone, though its containers may still run.
    pub fn release(&mut self, cgroups: PodCgroups) {
        if !cgroups.is_clean() {
            self.metrics.move_fences(cgroups.fences(), 0);
            let host = self.host.clone();
            self.tasks.spawn_blocking(move || {
                cgroups.release(&host);
                None
            });
        }
    }

    pub fn call(&mut self, pod: &Pod, call: Call) -> AfterPatch {
        if self.dry_run && call != Call::FindOwner {
            self.rehearse(&pod.id, &call);
            return AfterPatch::default();
        }
        let (unanswered, answered) = watch::channel(());
        let after = AfterPatch(matches!(call, Call::Resize(_)).then_some(answered));
        let pod = pod.clone();
        let cluster = self.cluster.clone();
        let metrics = self.metrics.clone();
        self.tasks.spawn(async move {
            let reply = cluster.call(&pod, &call).await;
            drop(unanswered);
            tracing::debug!(pod = %pod.id, %call, result = ?reply.api_error().map_or(Ok(()), Err), "called");
            absorb(reply.api_error(), (&call).into(), &pod.id, &metrics).await;
            Some(Done { uid: pod.id.uid, reply, cgroups: None })
        });
        after
    }

    fn rehearse(&mut self, pod: &PodId, call: &Call) {
        if let Call::Validate(_) | Call::Evict { dry_run: true } = call {
            return self.answer(pod, Reply::Called(Ok(())), None);
        }
        tracing::info!(%pod, %call, "dry run: would call");
        self.answer(pod, Reply::Rehearsed, None);
    }

    /// One that fails comes up again with the next heartbeat.
    pub fn delete_charges(&mut self, charges: Vec<(String, String)>) {
        for (namespace, name) in charges.into_iter().filter(|_| !self.dry_run) {
            let cluster = self.cluster.clone();
            let metrics = self.metrics.clone();
            self.tasks.spawn(async move {
                if let Err(error) = cluster.delete_charge(&namespace, &name).await {
                    tracing::warn!(namespace, workload = name, %error, "cannot delete the Workload of a Pod that is gone");
                    metrics.api_error("charge");
                }
                None
            });
        }
    }

    pub fn publish(&mut self, pod: &PodId, publication: Publication, after: AfterPatch) {
        if self.dry_run {
            return self.answer(pod, Reply::Published(Ok(())), None);
        }
        let pod = pod.clone();
        let metrics = self.metrics.clone();
        let cluster = self.cluster.clone();
        self.tasks.spawn(async move {
            after.wait().await;
            let result = cluster.publish(&pod, &publication).await;
            absorb(result.as_ref().err(), "publish", &pod, &metrics).await;
            Some(Done { uid: pod.uid, reply: Reply::Published(result), cgroups: None })
        });
    }

    pub fn record(&mut self, pod: &PodId, event: Event, after: AfterPatch) {
        let detail = || text::plain(&event.message, 1000);
        match (self.metrics.count_event(event.reason, &pod.namespace), event.severity) {
            (true, Severity::Warning) => tracing::warn!(%pod, reason = event.reason, detail = detail(), "event"),
            (true, Severity::Normal) => tracing::info!(%pod, reason = event.reason, detail = detail(), "event"),
            (false, _) => tracing::debug!(%pod, reason = event.reason, detail = detail(), "event"),
        }
        if self.dry_run || self.tasks.len() >= MAX_TASKS {
            return;
        }
        let pod = pod.clone();
        let cluster = self.cluster.clone();
        let metrics = self.metrics.clone();
        let node = self.node.clone();
        let at = self.clock.now();
        self.tasks.spawn(async move {
            after.wait().await;
            let attempts = if event.severity == Severity::Warning { WARNING_ATTEMPTS } else { EVENT_ATTEMPTS };
            for attempt in 0..attempts {
                let result = cluster.record(&pod, &node, &event, at).await;
                absorb(result.as_ref().err(), "event", &pod, &metrics).await;
                if !result.is_err_and(|error| error.may_pass()) {
                    break;
                }
                tokio::time::sleep(Duration::from_secs(2 << attempt).min(LONGEST_EVENT_PAUSE)).await;
            }
            None
        });
    }

    pub fn note(&self, pod: &PodId, transition: &Transition) {
        let source = transition.source;
        let reason = transition.to;
        let detail = text::plain(&transition.message, 1000);
        if reason.condition() == Condition::Failed {
            tracing::warn!(%pod, %source, %reason, detail, "resize");
        } else {
            tracing::info!(%pod, %source, %reason, detail, "resize");
        }
        self.metrics.transition(transition);
    }
}

//! The controller's loop around its governor, with one policy for the whole cluster. Its writes have no pace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::api::{self, Api};
use crate::fleet::pod_index::PodIndex;
use crate::fleet::{Governor, Need, RESYNC, WorkloadWrite};
use crate::model::policy::{
    ClusterEvent, ClusterPolicySpec, Labels, Mode, Named, PodMetadata, PolicyId, ResizePolicy, RightSizeBlock,
};
use crate::model::{Config, Time, Uid, WatchEvent};

pub struct Controller {
    governor: Governor,
    pods: BTreeMap<Uid, Arc<PodMetadata>>,
    index: PodIndex,
    /// The Pods that may need a write.
    due: BTreeSet<Uid>,
    resync_due: Time,
}

impl Controller {
    pub fn new(block: RightSizeBlock, workloads: usize) -> Self {
        let mut governor = Governor::new(Config::default()).with_every_pod_replicated();
        for name in (0..workloads).map(api::namespace) {
            let namespace = Named { namespace: name.clone(), name, value: Labels::default() };
            governor.on_event(ClusterEvent::Namespace(WatchEvent::Present(namespace)));
        }
        for event in [
            ClusterEvent::ClusterPolicy(WatchEvent::Present(policy(block))),
            ClusterEvent::ClusterPolicy(WatchEvent::ListEnded),
            ClusterEvent::Policy(WatchEvent::ListEnded),
            ClusterEvent::Namespace(WatchEvent::ListEnded),
            ClusterEvent::Vpa(WatchEvent::Unserved),
            ClusterEvent::Hpa(WatchEvent::ListEnded),
            ClusterEvent::LimitRange(WatchEvent::ListEnded),
            ClusterEvent::WorkloadSize(WatchEvent::ListEnded),
            ClusterEvent::Quota(WatchEvent::ListEnded),
            ClusterEvent::Pause(WatchEvent::ListEnded),
            ClusterEvent::Budget(WatchEvent::ListEnded),
            ClusterEvent::Node(WatchEvent::ListEnded),
            ClusterEvent::FailedCreate(WatchEvent::ListEnded),
        ] {
            governor.on_event(event);
        }
        Self {
            governor,
            pods: BTreeMap::new(),
            index: PodIndex::default(),
            due: BTreeSet::new(),
            resync_due: Time::default(),
        }
    }

    pub fn watched(&mut self, pod: PodMetadata, is_gone: bool, now: Time) {
        let uid = pod.id.uid.clone();
        let before = self.pods.remove(&uid);
        if is_gone || before.as_deref() != Some(&pod) {
            self.governor.pod_changed(before.as_deref(), &pod, is_gone, now);
            self.due.insert(uid.clone());
        }
        if is_gone {
            self.index.remove(&pod);
        } else {
            self.governor.saw(&pod);
            let pod = Arc::new(pod);
            self.index.insert(pod.clone());
            self.pods.insert(uid, pod);
        }
    }

    /// One round. Returns whether there is more to do.
    pub fn run(&mut self, api: &mut Api, now: Time) -> bool {
        for event in api.take_cluster_events() {
            self.governor.on_event(event);
        }
        if now >= self.resync_due {
            self.resync_due = now.next_tick(RESYNC);
            self.governor.resync(now);
        }
        if let Some(outdated) = self.governor.take_outdated() {
            let covered = self.pods.values().filter(|pod| outdated.covers(&pod.id.namespace));
            self.due.extend(covered.map(|pod| pod.id.uid.clone()));
        }
        for pod in std::mem::take(&mut self.due).iter().filter_map(|uid| self.pods.get(uid)) {
            reconcile(&mut self.governor, pod, api, now);
        }
        if self.governor.has_workloads_due() {
            let pods_in = |namespace: &str| self.index.in_namespace(namespace);
            for mut write in self.governor.workload_writes(pods_in, now) {
                if let WorkloadWrite::Move(planned) = &mut write {
                    let found = api.inspect(&planned.pod.uid);
                    if found.is_none_or(|found| self.governor.permit_move(planned, &found, now).is_err()) {
                        continue;
                    }
                }
                api.write_workload_size(write);
            }
        }
        self.governor.has_workloads_due()
    }
}

fn reconcile(governor: &mut Governor, pod: &PodMetadata, api: &mut Api, now: Time) {
    loop {
        match governor.need(pod, now) {
            Need::Nothing => return,
            Need::Owners(owner) => governor.found_owners(&owner, vec![api::deployment(&pod.id.namespace)], now),
            Need::Annotation(text) => {
                if api.write_pod_policy(&pod.id.uid, text.clone()).is_ok() {
                    governor.writing(pod, text, now);
                }
                return;
            }
        }
    }
}

fn policy(block: RightSizeBlock) -> Named<ResizePolicy> {
    let name = String::from("everything");
    let mut spec = ClusterPolicySpec::default();
    spec.common.blocks.right_size = Some(RightSizeBlock { mode: Some(Mode::Apply), ..block });
    let id = PolicyId { namespace: None, name: name.clone() };
    let value = ResizePolicy { id, created: Time::default(), generation: 1, spec: Ok(spec), status: None };
    Named { namespace: String::new(), name, value }
}

//! The cluster as a replay sees it: sizes of nodes, and Pods that are alike, with what each sizer may do to them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, ensure};

use super::lanes::Lane;
use super::past::Past;
use crate::cluster::{NodeSize, PodDetails};
use crate::model::policy::{Budget, ControllerKind, Hpa, Named};
use crate::model::{Amounts, Bytes, Config, Container, Field, MilliCpu, Pod, Qos, Role, Unit};
use crate::node::step::support;
use crate::plugin::report::terms::Terms;
use crate::plugin::report::workloads::{self, Name};
use crate::sim::{Fixed, Traits};

/// The nodes of one size.
pub struct Class {
    /// That of the smallest, for the memory of such nodes differs a little.
    pub size: NodeSize,
    pub nodes: BTreeSet<String>,
}

/// Some Pods of one lane that have the same requests, on nodes of the same class.
pub struct Part<'a> {
    pub name: &'a Name,
    /// Without one, the Pods keep their requests and use all of them.
    pub past: Option<&'a Past>,
    pub class: usize,
    pub request: Amounts,
    /// What the runtime takes beside the containers.
    pub overhead: Amounts,
    /// The room that its init containers take, however small the others get.
    pub floor: Amounts,
    pub pods: usize,
    /// No two of its workload's Pods may share a node.
    pub is_spread: bool,
    pub for_agent: Traits,
    pub for_vpa: Traits,
}

impl Part<'_> {
    pub fn is_on_every_node(&self) -> bool {
        self.name.workload.kind == "DaemonSet"
    }
}

pub struct Surroundings {
    pub classes: Vec<Class>,
    hpas: Vec<Named<Hpa>>,
    budgets: Vec<Named<Budget>>,
}

impl Surroundings {
    pub async fn read(Terms { cluster, namespace, .. }: Terms<'_>) -> anyhow::Result<Self> {
        let mut classes = BTreeMap::<_, Class>::new();
        for (name, size) in cluster.node_sizes().await.context("cannot list the nodes")? {
            let key = (size.room.cpu, size.room.memory.rounded_up(Bytes::mib(1024)), size.pods, size.has_gpus);
            let class = classes.entry(key).or_insert(Class { size, nodes: BTreeSet::new() });
            class.size.room = class.size.room.min(size.room);
            class.nodes.insert(name);
        }
        classes.retain(|(cpu, memory, ..), _| cpu.0 > 0 && memory.0 > 0);
        ensure!(!classes.is_empty(), "the cluster has no node with allocatable CPU and memory");
        Ok(Self {
            classes: classes.into_values().collect(),
            hpas: cluster.hpas(namespace).await.context("cannot list the HorizontalPodAutoscalers")?,
            budgets: cluster.budgets(namespace).await.context("cannot list the PodDisruptionBudgets")?,
        })
    }

    pub fn parts<'a>(&self, lanes: &[Lane<'a>], pasts: &[Option<&'a Past>]) -> Vec<Part<'a>> {
        let mut replicas = BTreeMap::<_, usize>::new();
        for lane in lanes {
            *replicas.entry(lane.name).or_default() += lane.pods.len();
        }
        let mut alike = BTreeMap::new();
        for (index, (Lane { name, pods, .. }, past)) in lanes.iter().zip(pasts.iter().copied()).enumerate() {
            for details in *pods {
                let (class, request) = (self.class_of(&details.pod), workloads::chosen(&details.pod));
                let new = || {
                    let (for_agent, for_vpa) = self.traits(name, details, replicas[name], past.is_some());
                    Part {
                        name,
                        past,
                        class,
                        request,
                        overhead: details.pod.overhead,
                        floor: floor(&details.pod),
                        pods: 0,
                        is_spread: details.needs_own_node,
                        for_agent,
                        for_vpa,
                    }
                };
                alike.entry((index, class, request.cpu, request.memory)).or_insert_with(new).pods += 1;
            }
        }
        alike.into_values().collect()
    }

    /// A Pod whose node has just gone counts on the largest.
    fn class_of(&self, pod: &Pod) -> usize {
        let has_it = |class: &Class| pod.node.as_ref().is_some_and(|node| class.nodes.contains(node));
        self.classes.iter().position(has_it).unwrap_or(self.classes.len() - 1)
    }

    /// For the agent, and for VPA. Neither changes a request that an HPA divides by, or adds one.
    fn traits(&self, name: &Name, details: &PodDetails, replicas: usize, has_past: bool) -> (Traits, Traits) {
        let PodDetails { pod, controller, .. } = details;
        let is_left_alone = !has_past
            || pod.annotations.ignore
            || pod.is_owned_by("Node")
            || !Config::default().namespaces.covers(&name.namespace);
        let for_vpa = Fixed {
            cpu: is_left_alone || self.is_held::<MilliCpu>(name, pod),
            memory: is_left_alone || self.is_held::<Bytes>(name, pod),
        };
        let is_guaranteed = Qos::of(&pod.baseline()) == Qos::Guaranteed;
        let gets_only_advice = !controller.as_ref().is_none_or(ControllerKind::is_tolerant)
            || pod.kueue.is_some()
            || support::unsupported(pod).is_some();
        let fixed = Fixed {
            cpu: for_vpa.cpu || gets_only_advice || is_pinned::<MilliCpu>(pod, is_guaranteed),
            memory: for_vpa.memory || gets_only_advice || is_pinned::<Bytes>(pod, is_guaranteed),
        };
        let is_anchored = fixed == Fixed::BOTH || is_guaranteed || replicas < 2 || !self.may_move(details);
        (Traits { fixed, is_anchored, is_guaranteed }, Traits { fixed: for_vpa, ..Traits::default() })
    }

    fn is_held<U: Unit>(&self, Name { namespace, workload }: &Name, pod: &Pod) -> bool {
        let is_its = |hpa: &&Named<Hpa>| hpa.namespace == *namespace && *workload == (&hpa.value.target).into();
        let mut scaled = self.hpas.iter().filter(is_its).flat_map(|hpa| &hpa.value.resources);
        // A floor near the request leaves nothing to save, and neither does a request of zero.
        U::part(floor(pod)).share(5, 4) >= U::part(workloads::chosen(pod)) || scaled.any(|it| it.resource == U::NAME)
    }

    fn may_move(&self, PodDetails { pod, labels, .. }: &PodDetails) -> bool {
        let own = self.budgets.iter().filter(|budget| budget.namespace == pod.id.namespace).map(|budget| &budget.value);
        let selecting: Vec<_> =
            own.filter(|budget| budget.selector.as_ref().is_some_and(|it| it.matches(labels))).collect();
        (pod.is_owned_by("ReplicaSet") || pod.is_owned_by("StatefulSet"))
            && pod.can_leave_its_node()
            && matches!(selecting[..], [] | [Budget { can_allow_one: true, .. }])
    }
}

fn floor(pod: &Pod) -> Amounts {
    let chosen = pod.baseline();
    pod.room(|it| if it.role == Role::Init { chosen.of(&it.name).requests.amounts() } else { Amounts::default() })
}

/// The model has one container in a Pod, so what holds one holds them all.
fn is_pinned<U: Unit>(pod: &Pod, is_guaranteed: bool) -> bool {
    let is_read = |container: &Container| {
        let reads = |field| container.downward.contains(&field);
        reads(Field::request::<U>()) || (is_guaranteed && reads(Field::limit::<U>()))
    };
    pod.containers.iter().any(|container| is_read(container) || container.restarts_for::<U>())
}

//! Pods whose size is also the business of DRA, a VPA, or the kubelet of Kubernetes 1.36.

use crate::model::{Refusal, Role};
use crate::world::pod::resources;
use crate::world::prelude::*;

#[test]
fn a_pod_with_resource_claims_is_left_to_the_kubelet() {
    let mut w = World::new("");
    w.add("p", "memory=64Mi/256Mi").annotate_sizes("max", "memory=/1Gi").api.has_resource_claims = true;
    w.run(5.0);
    w.patch("p", "memory=/512Mi");
    w.run(5.0);
    w.p().says(Unsupported, &["DRA"]);
    assert_eq!((w.p().cgroup_writes, w.p().app().max), (0, mib(512)));
}

#[test]
fn while_a_vpa_boosts_a_pod_only_its_memory_is_rescued() {
    let mut w = World::new("");

    let pod = w.add("p", "cpu=100m/200m memory=64Mi/256Mi").annotate_sizes("max", "cpu=/400m memory=/512Mi");
    pod.annotations.insert("vpaCpuStartupBoost/app".into(), "{}".into());
    pod.touch();
    pod.heap(Heap::Climb { to: 300, per_second: 50 }).cgroup("app").cpu_demand = MilliCpu(900);
    w.run(60.0);
    w.p().rests_at("cpu=/200m memory=/512Mi");
    w.p().annotations.remove("vpaCpuStartupBoost/app");
    w.p().touch();
    w.run(30.0);
    w.p().rests_at("cpu=/400m memory=/512Mi");
}

#[test]
fn a_deferred_pod_level_growth_holds_no_room() {
    let mut w = World::new("");

    w.faults.kubelet_down = true;
    w.add("p", "cpu=1/1");
    let whole = w.add("whole", "app: ; Pod: cpu=3500m/").touch();
    whole.kubelet.allocated = Some(resources("cpu=1/").requests);
    whole.kubelet.refusal = Some(Refusal { verdict: Deferred.because("no room"), generation: None });
    w.run(1.0);
    // The kubelet counts 1 CPU for the other Pod, and so admits this.
    w.patch("p", "cpu=2/2");
    w.run(1.0);
    assert_eq!((w.p().reason(), w.p().app().cpu), (Some(Growing), Limit::At(MilliCpu(2000))));
}

#[test]
fn a_running_init_containers_deferred_growth_is_not_written() {
    let mut w = World::new("");
    w.add("other", "cpu=3/3");
    w.add("p", "cpu=500m/500m memory=64Mi/256Mi").api.containers[0].role = Role::Init;
    w.run(1.0);
    w.patch("p", "cpu=2/2 memory=/512Mi");
    w.run(30.0);
    assert_eq!((w.p().reason(), w.p().cgroup_writes), (Some(Deferred), 0));
    w.delete("other");
    w.run(5.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("cpu=2/2 memory=/512Mi");
}

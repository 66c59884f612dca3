//! Growth and room, when someone patches the spec.

use crate::model::{Actuation, Owner, Phase, Role, Scope};
use crate::node::status::messages::direction;
use crate::world::pod::sizes;
use crate::world::prelude::*;

const SMALL: &str = "cpu=500m/1 memory=512Mi/1Gi";
const LARGE: &str = "cpu=1/2 memory=1Gi/2Gi";

fn small() -> World {
    World::with(SMALL, Heap::Steady(60), 0)
}

#[test]
fn the_limits_decide_whether_a_resize_is_growing_and_otherwise_the_requests_do() {
    for (from, to, reason) in [
        (SMALL, "memory=768Mi/", Growing),
        (SMALL, "cpu=100m/", Shrinking),
        (SMALL, "cpu=600m/800m", Shrinking),
        (SMALL, "cpu=100m/2", Growing),
        ("cpu=500m/", "cpu=/1", Shrinking),
    ] {
        assert_eq!(direction(&sizes(from), &sizes(from).with(&sizes(to))), reason, "{to}");
    }
}

#[test]
fn growth_reaches_the_kernel_before_the_kubelet_and_costs_four_api_writes() {
    let mut w = small();
    w.patch("p", LARGE);
    w.tick();
    assert_eq!(
        (w.p().app().max, w.p().whole().max, w.p().app().cpu),
        (mib(2048), mib(2048), Limit::At(MilliCpu(2000)))
    );
    w.run(30.0);
    w.p().rests_at(LARGE);
    assert_eq!((w.p().reasons(), w.p().api_writes), (vec![Growing, Completed], 4));
    w.p().says(Completed, &["memory limit 1Gi -> 2Gi", "cpu request 500m -> 1"]);
}

#[test]
fn an_idle_pod_costs_no_write_even_after_a_resize_or_a_restart() {
    let mut w = small();
    w.run(600.0);
    assert_eq!((w.p().api_writes, w.p().cgroup_writes), (0, 0));
    w.patch("p", "cpu=417m/417m memory=/2Gi");
    w.run(10.0);
    w.p().says(Completed, &["417m"]);
    let before = (w.p().api_writes, w.p().cgroup_writes);
    w.p().cgroups.values_mut().for_each(crate::world::kernel::Cgroup::reload);
    w.start_agent();
    w.run(600.0);
    assert_eq!((w.p().api_writes, w.p().cgroup_writes), before, "systemd's rounding is no conflict");
}

#[test]
fn a_new_request_alone_writes_no_limit() {
    let mut w = small();
    w.patch("p", "memory=768Mi/");
    w.run(5.0);
    assert_eq!((w.p().reason(), w.p().cgroup_writes), (Some(Completed), 0));
}

#[test]
fn at_most_one_memory_growth_is_ahead_of_the_kubelet() {
    let mut w = small();
    w.patch("p", "memory=/2Gi");
    w.run(0.1);
    assert_eq!(w.p().app().max, mib(2048), "the first is ahead");
    w.patch("p", "memory=/3Gi");
    w.run(5.0);
    assert_eq!(w.p().app().maxima, [mib(1024), mib(2048), mib(3072)]);
    w.p().rests_at("memory=/3Gi");
}

#[test]
fn memory_waits_behind_a_cpu_change_that_the_kubelet_has_not_reported() {
    let mut w = small();
    w.patch("p", "cpu=/2");
    w.run(0.1);
    assert_eq!(w.p().app().cpu, Limit::At(MilliCpu(2000)), "the CPU is ahead");
    w.patch("p", "memory=/2Gi");
    w.run(5.0);
    assert_eq!(w.p().app().maxima, [mib(1024), mib(2048)]);
}

#[test]
fn under_node_pressure_only_cpu_goes_ahead() {
    let mut w = small();
    (w.node.under_pressure, w.faults.kubelet_down) = (true, true);
    w.patch("p", LARGE);
    w.run(1.0);
    assert_eq!((w.p().app().cpu, w.p().app().max), (Limit::At(MilliCpu(2000)), mib(1024)));
}

#[test]
fn memory_waits_if_another_pending_resize_could_take_the_room() {
    for (rival, limit) in [("memory=5Gi/", 1024), ("memory=2Gi/", 4096)] {
        let mut w = small();
        w.add("rival", "memory=1Gi/8Gi");
        w.run(1.0);
        w.faults.kubelet_down = true;
        w.patch("rival", rival);
        w.patch("p", "memory=4Gi/4Gi");
        w.run(1.0);
        assert_eq!(w.p().app().max, mib(limit));
    }
}

#[test]
fn a_growth_without_room_is_deferred_untouched_and_served_when_a_neighbour_shrinks() {
    let mut w = small();
    w.add("neighbour", "cpu=3/3");
    w.patch("p", "cpu=1250m/2");
    w.run(600.0);
    w.p().says(Deferred, &["lacks 250m cpu", "kubectl resize cancel p -n default"]);
    assert_eq!(w.p().cgroup_writes, 0);
    w.patch("neighbour", "cpu=2/2");
    w.run(3.0);
    w.p().says(Completed, &[]);
    w.p().rests_at("cpu=1250m/2");
}

#[test]
fn a_growth_beyond_the_node_is_infeasible_until_it_is_taken_back() {
    for reports_generations in [true, false] {
        let mut w = small();
        w.p().touch().kubelet.observed_generation.take_if(|_| !reports_generations);
        w.patch("p", "cpu=100/100");
        w.run(5.0);
        w.p().says(Infeasible, &["96 cpu more than"]);
        assert_eq!(w.p().cgroup_writes, 0);
        w.patch("p", "cpu=1/2");
        w.run(5.0);
        assert_eq!(w.p().reasons(), [Infeasible, Growing, Completed]);
    }
}

#[test]
fn what_the_kubelet_refuses_after_all_goes_back_without_a_kill() {
    let mut w = small();
    w.patch("p", LARGE);
    w.tick();
    w.p().heap(Heap::Steady(1500));
    w.add("latecomer", "cpu=3500m/");
    w.run(20.0);
    assert_eq!(
        (w.p().reason(), w.p().app().cpu, w.p().app().max),
        (Some(Deferred), Limit::At(MilliCpu(1000)), mib(2048))
    );
    w.p().heap(Heap::Steady(60));
    w.run(60.0);
    w.p().is_consistent();
    assert_eq!((w.p().app().max, w.p().kills), (mib(1024), 0));
}

#[test]
fn a_crash_loop_gets_its_pod_cgroup_grown_even_if_no_agent_saw_the_patch() {
    for agent_was_down in [false, true] {
        let mut w = World::with("memory=64Mi/64Mi", Heap::Steady(20), 0);
        w.p().cgroups.retain(|scope, _| *scope == Scope::Pod);
        w.p().touch().containers[0].running = None;
        if agent_was_down {
            w.kill_agent();
        }
        w.patch("p", "memory=512Mi/512Mi");
        w.run(5.0);
        if agent_was_down {
            w.start_agent();
        }
        w.run(5.0);
        assert_eq!((w.p().whole().max, w.p().reason()), (mib(512), Some(Completed)));
    }
}

#[test]
fn a_resource_that_restarts_its_container_is_the_kubelets() {
    let mut w = small();
    w.p().touch().containers[0].restarts_for = vec!["memory"];
    w.faults.kubelet_down = true;
    w.patch("p", "memory=/2Gi");
    w.run(5.0);
    w.p().says(WaitingForKubelet, &["resizePolicy"]);
    assert_eq!(w.p().cgroup_writes, 0);
}

#[test]
fn a_sidecar_grows_beside_an_init_container_by_the_kubelets_formula() {
    let mut w = World::new("");
    let pod = w.add("p", "a-side: memory=/100Mi; b-init: memory=/500Mi; c-main: memory=/200Mi");
    (pod.api.containers[0].role, pod.api.containers[1].role, pod.api.phase) =
        (Role::Sidecar, Role::Init, Phase::Pending);
    pod.cgroups.get_mut(&Scope::Pod).unwrap().max = mib(600);
    w.tick();
    w.patch("p", "a-side: memory=/150Mi");
    w.tick();
    assert_eq!((w.p().cgroup("a-side").max, w.p().whole().max), (mib(150), mib(650)));
}

#[test]
fn a_container_without_limits_leaves_the_pod_cgroup_unlimited() {
    let mut w = World::with("app: cpu=/1 memory=/1Gi; free: cpu=100m/", Heap::Steady(20), 0);
    w.patch("p", "cpu=/2 memory=/2Gi");
    w.tick();
    assert_eq!(
        (w.p().app().max, w.p().whole().max, w.p().whole().cpu),
        (mib(2048), Limit::Unlimited, Limit::Unlimited)
    );
}

#[test]
fn no_quota_is_written_where_the_kubelet_enforces_none() {
    for is_enforced in [false, true] {
        let mut w = small();
        if !is_enforced {
            w.p().cgroups.values_mut().for_each(|cgroup| cgroup.cpu = Limit::Unlimited);
        }
        w.faults.kubelet_down = true;
        w.patch("p", "cpu=/600m");
        w.run(5.0);
        assert_eq!(w.p().cgroup_writes > 0, is_enforced);
    }
}

#[test]
fn pods_that_are_left_to_the_kubelet_say_why() {
    type Setup = fn(&mut crate::world::pod::SimPod);
    let kinds: [(&str, &str, Setup); 7] = [
        ("p", "static Pod", |pod| pod.api.owner = Some(Owner { kind: "Node".into(), name: "n".into() })),
        ("p", "kata-qemu", |pod| pod.api.runtime_class = Some("kata-qemu".into())),
        ("p", "gvisor", |pod| pod.api.runtime_class = Some("gvisor".into())),
        ("p", "no cgroups", |pod| {
            pod.api.runtime_class = Some("sandboxed".into());
            pod.cgroups.retain(|scope, _| *scope == Scope::Pod);
        }),
        ("p", "static CPU", |pod| pod.cgroup("app").management.pinned = true),
        ("p", "DRA", |pod| pod.api.has_resource_claims = true),
        ("agent", "own Pod", |_| {}),
    ];
    for (name, words, setup) in kinds {
        let mut w = World::new("");
        setup(w.add(name, "cpu=1/1 memory=1Gi/1Gi"));
        w.tick();
        w.patch(name, "cpu=2/2");
        w.run(5.0);
        w.pod(name).says(Unsupported, &[words, "left to the kubelet"]);
        assert_eq!(w.pod(name).cgroup_writes, 0);
    }
}

#[test]
fn pods_that_do_not_run_are_not_written_to() {
    for phase in [Phase::Succeeded, Phase::Failed, Phase::Unknown, Phase::Terminating] {
        let mut w = small();
        w.p().touch().phase = phase;
        w.patch("p", LARGE);
        w.run(600.0);
        w.p().says(NotRunning, &[&phase.to_string()]);
        assert_eq!(w.p().cgroup_writes, 0);
    }
}

#[test]
fn a_growth_of_a_pod_whose_cgroup_is_still_being_made_is_not_called_a_shrink() {
    let mut w = small();
    w.faults.kubelet_down = true;
    let pod = w.p();
    pod.cgroups.retain(|scope, _| *scope == Scope::Pod);
    pod.cgroups.get_mut(&Scope::Pod).unwrap().max = Limit::Unlimited;
    let api = pod.touch();
    (api.phase, api.containers[0].running, api.containers[0].reported) = (Phase::Pending, None, None);
    w.patch("p", LARGE);
    w.run(20.0);
    assert_eq!(w.p().reasons(), [NotRunning]);
}

#[test]
fn ignored_pods_and_excluded_namespaces_get_nothing_but_still_take_room() {
    let mut w = small();
    w.add("ignored", "cpu=1/1").annotate("ignore", " True");
    w.add("system", "cpu=1/1").api.id.namespace = "kube-system".into();
    w.tick();
    for name in ["ignored", "system"] {
        w.patch(name, "cpu=1500m/2");
        w.run(5.0);
        assert_eq!((w.pod(name).api_writes, w.pod(name).cgroup_writes), (0, 0));
    }
    w.p().request("cpu=1500m/2");
    w.run(5.0);
    w.p().says(Deferred, &["lacks 500m cpu"]);
}

#[test]
fn a_container_that_restarts_in_the_middle_ends_at_the_new_size() {
    let mut w = small();
    w.patch("p", LARGE);
    w.run(0.2);
    let now = w.now;
    w.p().restart("app", now);
    w.run(5.0);
    w.p().rests_at(LARGE);
    assert_eq!((w.p().reason(), &w.pods["p"].api.kubelet.actuation), (Some(Completed), &Actuation::Idle));
}

#[test]
fn a_pods_short_timeout_does_not_fail_a_growth_that_the_kubelet_is_slow_to_report() {
    let mut w = small();
    w.p().annotate("timeout", "3s");
    w.faults.kubelet_down = true;
    w.patch("p", LARGE);
    w.run(20.0);
    assert_eq!(w.p().reasons(), [Growing]);
}

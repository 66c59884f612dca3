//! What the dry runs find out about a ceiling, before a container needs it.

use crate::model::{Amounts, CallError, LimitRange, Quantities, RescueStatus, SizeBounds, Sizes, annotations};
use crate::world::pod::resources;
use crate::world::prelude::*;

fn status(w: &mut World) -> Option<RescueStatus> {
    RescueStatus::parse(w.p().annotations.get(annotations::RESCUE)?, "p")
}

fn reach(w: &mut World) -> Bytes {
    status(w).unwrap().reach.of("app").limits.memory.unwrap()
}

fn limit_range(bounds: SizeBounds) -> LimitRange {
    LimitRange { name: "range".into(), pods: Vec::new(), containers: vec![bounds] }
}

fn at_most_twice_the_request(sizes: &Sizes) -> Result<(), CallError> {
    let (request, limit) = sizes.of("app").pair::<Bytes>();
    if limit > request.map(|request| request + request) {
        return Err(CallError::Rejected("memory max limit to request ratio per Container is 2".into()));
    }
    Ok(())
}

#[test]
fn arming_costs_a_dry_run_for_each_ceiling_and_one_annotation_which_goes_with_them() {
    let mut w = World::armed("cpu=100m/200m memory=64Mi/256Mi", "cpu=/2 memory=/1Gi");
    w.run(3600.0);
    let status_now = status(&mut w).unwrap();
    assert_eq!((status_now.reach.of("app"), status_now.limited_by), (resources("cpu=/2 memory=/1Gi"), vec![]));
    assert_eq!(w.p().api_writes, 3);
    w.p().remove("max");
    w.run(1.0);
    assert_eq!(status(&mut w), None);
}

#[test]
fn under_a_ratio_the_request_rises_too_whether_a_limit_range_shows_it_or_not() {
    for is_shown in [true, false] {
        let mut w = World::new("");
        let ratio = Quantities { memory: Some(Bytes(2000)), cpu: None };
        w.limit_range = is_shown.then(|| limit_range(SizeBounds { ratio, ..<_>::default() }));
        w.admission = at_most_twice_the_request;
        w.add("p", "memory=128Mi/256Mi").annotate_sizes("max", "memory=/1Gi");
        w.run(15.0);
        w.p().heap(Heap::Climb { to: 900, per_second: 50 });
        w.run(30.0);
        // A request that rises in proportion is rounded up at each step.
        w.p().rests_at(if is_shown { "memory=512Mi/1Gi" } else { "memory=513Mi/1Gi" });
        assert_eq!(w.p().events("ContainerRescueLimited").len() + w.p().events("ResizeFailed").len(), 0);
    }
}

#[test]
fn a_limit_ranges_maximum_is_reported_at_once_and_reached_exactly() {
    let mut w = World::new("");
    w.limit_range = Some(limit_range(SizeBounds { max: resources("memory=/500Mi").limits, ..<_>::default() }));
    w.add("p", "memory=64Mi/256Mi").annotate_sizes("max", "memory=/1Gi");
    w.run(1.0);
    let events = w.p().events("ContainerRescueLimited");
    assert!(matches!(events[..], [event] if event.contains("only to 500Mi") && event.contains("LimitRange")));
    w.p().heap(Heap::Climb { to: 440, per_second: 100 });
    w.run(30.0);
    w.p().rests_at("memory=/500Mi");
}

#[test]
fn a_quota_is_measured_by_few_dry_runs_and_again_when_it_may_have_been_freed() {
    let mut w = World::new("");
    w.quota = Some(Amounts { cpu: MilliCpu(1000), memory: Bytes::mib(600) });
    w.add("p", "cpu=1/1 memory=256Mi/256Mi").annotate_sizes("max", "memory=/8Gi");
    w.run(2.0);
    assert!((Bytes::mib(562)..=Bytes::mib(600)).contains(&reach(&mut w)), "{}", reach(&mut w));
    assert!(w.p().api_writes <= 9, "{}", w.p().api_writes);
    w.run(1500.0);
    assert!(matches!(w.p().events("ContainerRescueLimited")[..], [event] if event.contains("exceeded quota")));
    w.quota = None;
    w.run(600.0);
    assert_eq!((reach(&mut w), status(&mut w).unwrap().limited_by), (Bytes::mib(8192), vec![]));
}

#[test]
fn a_ceiling_that_can_have_no_effect_gets_one_event_that_names_the_cause() {
    for (size, ceiling, cause) in [
        ("memory=64Mi/256Mi", "memory=/128Mi", "128Mi is not above the memory limit of app, which is 256Mi"),
        ("cpu=100m/ memory=64Mi/256Mi", "cpu=/2", "app has no cpu limit"),
        ("memory=64Mi/", "memory=/1Gi", "give a ceiling under requests"),
        ("cpu=100m/", "memory=1Gi/", "neither a memory limit nor a memory request"),
    ] {
        let mut w = World::armed(size, ceiling);
        w.run(60.0);
        let events = w.p().events("ResizeAnnotationInvalid");
        assert!(matches!(events[..], [event] if event.contains(cause)), "{events:?}");
    }
}

#[test]
fn with_no_limit_the_request_follows_the_heap_up_and_back() {
    let mut w = World::new("shrink: {history: 2m}");
    w.add("p", "memory=64Mi/").annotate_sizes("max", "memory=1Gi/").heap(Heap::Climb { to: 600, per_second: 20 });
    w.run(60.0);
    let (request, limit) = w.p().api.spec().of("app").pair::<Bytes>();
    assert!((Some(Bytes::mib(600))..Some(Bytes::mib(800))).contains(&request) && limit.is_none(), "{request:?}");
    w.p().heap(Heap::Steady(20));
    w.run(400.0);
    w.p().rests_at("memory=64Mi/");
}

#[test]
fn a_users_resize_makes_only_its_own_values_the_baseline() {
    for by_request in [false, true] {
        let mut w = World::new("shrink: {history: 2m}");
        w.add("p", "cpu=50m/100m memory=64Mi/256Mi").annotate_sizes("max", "cpu=/200m");
        w.p().cgroup("app").cpu_demand = MilliCpu(2000);
        w.run(30.0);
        w.p().rests_at("cpu=/200m");
        w.p().cgroup("app").cpu_demand = MilliCpu(10);
        if by_request {
            w.p().request("memory=/512Mi");
        } else {
            w.patch("p", "memory=/512Mi");
        }
        w.run(400.0);
        w.p().rests_at("cpu=50m/100m memory=/512Mi");
    }
}

#[test]
fn a_rescued_value_that_a_request_names_becomes_the_baseline() {
    for request in ["cpu=/200m", "cpu=/200m memory=/512Mi"] {
        let mut w = World::new("shrink: {history: 2m}");
        w.add("p", "cpu=50m/100m memory=64Mi/256Mi").annotate_sizes("max", "cpu=/200m");
        w.p().cgroup("app").cpu_demand = MilliCpu(2000);
        w.run(30.0);
        w.p().request(request).cgroup("app").cpu_demand = MilliCpu(10);
        w.run(400.0);
        w.p().rests_at(request);
    }
}

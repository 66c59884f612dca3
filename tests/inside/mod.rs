//! Stories that need what is private to the crate: the kernel's records, the way to systemd, and a Pod's extras.
//! They run on the same model as `tests/stories`.

mod arming;
mod baselines;
mod climbs;
mod free_memory;
mod freezes;
mod fuzz;
mod head_start;
mod hold;
mod init_containers;
mod kills;
mod mixed;
mod neighbours;
mod no_systemd;
mod outages;
mod overtaken;
mod peaks;
mod pod_level;
mod policies;
mod right_size;
mod risks;
mod slab;
mod workloads;
#[allow(dead_code, reason = "the stories outside the crate use the rest")]
#[path = "../stories/world/mod.rs"]
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use self::world::World;
use self::world::pod::SimPod;
use crate::decide::{Depth, Engine, Reply};
use crate::model::{
    Abilities, Action, Annotate, Bytes, Call, CpuTime, CpuTotals, HarmReport, Heard, KubeletVersion, Lifecycle, Lru,
    MemoryRecord, News, NodeMemory, OomCounts, PastRuns, Patched, PodExtras, Reading, Scope, Seen, Sight, Time, Uid,
    annotations,
};

/// An annotation that stands for a runtime that has yet to finish starting a container.
const SETTING_UP: &str = "setting-up";

/// One that stands for a kubelet of Kubernetes 1.36.
const CURRENT: &str = "current";

/// One that stands for a kernel with the multi-generational LRU.
const MULTI_GENERATIONAL: &str = "multi-generational";
/// One that has a field of `app`'s size that it reads through the downward API.
const READS: &str = "reads";
/// One that stands for a readiness gate that is shut.
const GATED: &str = "gated";
/// One that names a container that has run to its end.
const FINISHED: &str = "finished";

/// One that has the seconds for which the Pod's liveness probes tolerate a pause.
const PROBED: &str = "probed";

/// The settings of a property test. The environment can ask for more cases, or others.
fn seeded(cases: u32) -> Config {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u32>().unwrap());
    Config {
        cases: number("PROPTEST_CASES").unwrap_or(cases),
        rng_seed: RngSeed::Fixed(number("PROPTEST_RNG_SEED").unwrap_or(2026).into()),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    }
}

/// A node whose agent is wired as the real one is, on Linux 6.12.
fn node(config: &str) -> World {
    let mut world = World::new(config);
    world.look = look::<true>;
    world.show = |engine, pod, now| show_with(engine, pod, extras(pod), now);
    world.ring = |engine, uid| engine.inner().alarm(uid);
    world.show_reply = Some(|engine, result, pod, latest, now| {
        let uid = pod.id.uid.clone();
        engine.inner().patched(&uid, Patched { result, latest: Some((pod, extras(latest))) }, now);
    });
    world
}

fn extras(pod: &SimPod) -> PodExtras {
    let is_running = |name: &&String| pod.api.container(name).is_some_and(|container| container.running.is_some());
    let past_runs = pod.past_runs.iter().filter_map(|(name, runs)| {
        // A lagging watch shows a run that has ended since.
        let shown = pod.api.container(name)?.running.as_ref();
        let runs: Vec<_> = runs.iter().take_while(|(run, _)| Some(run) != shown).collect();
        let (last, last_ended_at) = *runs.last()?;
        let count = runs.len().try_into().unwrap();
        Some((
            name.clone(),
            PastRuns { count, last_ended_at: *last_ended_at, last_lasted: Some(last_ended_at.since(last.started)) },
        ))
    });
    PodExtras {
        policy: pod.annotations.get(annotations::POLICY).cloned(),
        usage: pod.annotations.get(annotations::USAGE).cloned(),
        template: pod.annotations.get(annotations::TEMPLATE).cloned(),
        reserve: pod.annotations.get(annotations::RESERVE).cloned(),
        harm: pod.annotations.get(annotations::HARM).and_then(|text| HarmReport::parse(text, &pod.api.id.uid)),
        downward: pod
            .annotations
            .get(READS)
            .map(|field| ("app".into(), [field.parse().unwrap()].into()))
            .into_iter()
            .collect(),
        awaits_readiness: pod.annotations.contains_key(GATED),
        declines_guard: annotations::flag(&pod.annotations, annotations::GUARD) == Some(false),
        kubelet: if pod.annotations.contains_key(CURRENT) { KubeletVersion::From1_36 } else { KubeletVersion::Unknown },
        finished: pod.annotations.get(FINISHED).cloned().into_iter().collect(),
        unready: pod.unready.iter().filter(is_running).cloned().collect(),
        tolerated_pause: pod.annotations.get(PROBED).map(|seconds| Duration::from_secs(seconds.parse().unwrap())),
        lifecycle: Lifecycle { admitted_at: Some(pod.created), past_runs: past_runs.collect(), ..Lifecycle::default() },
        ..PodExtras::default()
    }
}

/// A node whose one Pod, `p`, has had a ceiling for long enough to be armed.
fn armed(size: &str, ceiling: &str) -> World {
    let mut w = node("");
    w.add("p", size).annotate_sizes("max", ceiling);
    w.run(15.0);
    w
}

/// The node has its allocatable memory and an eviction threshold of 100Mi, and runs nothing but its Pods.
fn node_memory(world: &World) -> NodeMemory {
    let total = world.node.allocatable.memory + Bytes::mib(100);
    let wholes = world.pods.values().filter_map(|pod| pod.cgroups.get(&Scope::Pod));
    let pods_use = wholes.fold(Bytes::ZERO, |sum, whole| sum + whole.heap);
    NodeMemory { total, available: total - pods_use, pods_limit: Some(total), pods_use }
}

fn look<const RESETS_PEAK: bool>(world: &mut World, engine: &mut Engine, uid: &Uid, depth: Depth) -> Vec<Action> {
    let has_systemd = !world.faults.no_systemd;
    let may_call_systemd = !world.pod(uid).annotations.contains_key(SETTING_UP);
    let mut sight = Sight {
        abilities: Abilities { writes_ahead: has_systemd, sets_temporary: has_systemd, may_call_systemd },
        ..Sight::default()
    };
    if engine.inner().wants_head_start(uid) {
        return head_start(world, engine, uid, sight);
    }
    if engine.inner().needs_ooms(uid) {
        let at_limit = world.pod(uid).kills.into();
        let kills = at_limit + u64::from(world.pod(uid).kills_by_node);
        let at_own_limit = world.pod(uid).kills_by_pod_limit.into();
        sight.ooms.insert(Scope::Pod, OomCounts { at_limit, at_own_limit, kills });
        sight.node_memory = engine.inner().has_ceilings(uid).then(|| node_memory(world));
    }
    let mut samples = Vec::new();
    let mut totals = BTreeMap::new();
    for (scope, cgroup) in &mut world.pod(uid).cgroups {
        let usage = cgroup.read().usage;
        let recent_peak = std::mem::replace(&mut cgroup.recent_peak, usage.current);
        let record = MemoryRecord {
            recent_peak: RESETS_PEAK.then_some(recent_peak),
            faulted: cgroup.faulted,
            evicted: cgroup.evicted,
            slab: cgroup.free_slab + cgroup.pinned_slab - cgroup.known_pinned,
            pinned_slab: cgroup.known_pinned,
            hot_cache: cgroup.active_cache.min(cgroup.cache),
        };
        let CpuTime { used, throttled, .. } = cgroup.cpu_time;
        let throttled = Duration::from_millis(throttled * world::TICK);
        totals.insert(scope.name().to_owned(), CpuTotals { used, throttled, waited: throttled });
        sight.records.insert(scope.name().to_owned(), record);
        samples.push((scope.name().to_owned(), usage, Some(record)));
    }
    let (effects, annotation) = if depth == Depth::Usage {
        engine.inner().sampled(uid, samples, world.now);
        (Vec::new(), None)
    } else {
        world.pod(uid).steps += 1;
        engine.inner().step(uid, Ok((world.pod(uid).observe(), sight)), world.now)
    };
    for (scope, cgroup) in &mut world.pod(uid).cgroups {
        cgroup.frozen = engine.inner().frozen(uid).is_some_and(|frozen| frozen.contains(scope));
    }
    if engine.inner().needs_measuring(uid, world.now) {
        let lru = if world.pod(uid).annotations.contains_key(MULTI_GENERATIONAL) {
            Lru::MultiGenerational
        } else {
            Lru::Classic
        };
        engine.inner().measured(uid, &totals, lru, world.now);
    }
    if let Some(Annotate { key, value }) = annotation {
        let is_patching = effects.iter().any(|effect| matches!(effect.action, Action::Call(Call::Resize(_))));
        assert!(!is_patching, "{key} races a resize patch, which a quota then counts twice");
        let pod = world.pod(uid);
        pod.api_writes += 1;
        pod.annotations.remove(key);
        pod.annotations.extend(value.map(|value| (key.to_owned(), value)));
        pod.dirty |= [annotations::USAGE, annotations::HARM].contains(&key);
        engine.replied(uid, Reply::Published(Ok(())), world.now);
    }
    if let Some(report) = effects.iter().find(|effect| matches!(effect.action, Action::Publish(_))) {
        world.pod(uid).status_additions = serde_json::json!(report.additions).as_object().unwrap().clone();
    }
    effects.into_iter().map(|effect| effect.action).collect()
}

fn head_start(world: &mut World, engine: &mut Engine, uid: &Uid, sight: Sight) -> Vec<Action> {
    let mut cgroups = world.pod(uid).observe();
    for reading in cgroups.values_mut() {
        *reading = Reading { usage: <_>::default(), stall: None, cpu_time: <_>::default(), ..*reading };
    }
    let (effects, _) = engine.inner().step(uid, Ok((cgroups, Sight { limits_only: true, ..sight })), world.now);
    effects.into_iter().map(|effect| effect.action).collect()
}

fn show_with(engine: &mut Engine, pod: &SimPod, extras: PodExtras, now: Time) {
    let news = News::Pod(Seen::Present(Box::new(pod.api.clone())));
    let chores = engine.inner().hear(Heard { news, extras }, now);
    engine.chores.extend(chores);
}

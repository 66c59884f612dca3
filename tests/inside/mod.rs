//! Stories that need what is private to the crate: the kernel's records, the way to systemd, and a Pod's extras.
//! They run on the same model as `tests/stories`.

mod baselines;
mod mixed;
mod neighbours;
mod no_systemd;
mod overtaken;
mod peaks;
mod risks;
mod slab;
#[allow(dead_code, reason = "the stories outside the crate use the rest")]
#[path = "../stories/world/mod.rs"]
mod world;

use self::world::World;
use self::world::pod::SimPod;
use crate::decide::{Depth, Engine};
use crate::model::{Abilities, Action, Heard, MemoryRecord, News, PodExtras, Scope, Seen, Sight, Time, Uid};

/// A node whose agent is wired as the real one is, on Linux 6.12.
fn node(config: &str) -> World {
    let mut world = World::new(config);
    world.look = look::<true>;
    world
}

fn look<const RESETS_PEAK: bool>(world: &mut World, engine: &mut Engine, uid: &Uid, depth: Depth) -> Vec<Action> {
    let has_systemd = !world.faults.no_systemd;
    let mut sight =
        Sight { abilities: Abilities { writes_ahead: has_systemd, sets_temporary: has_systemd }, ..Sight::default() };
    let mut samples = Vec::new();
    for (scope, cgroup) in world.pod(uid).cgroups.iter_mut().filter(|(scope, _)| **scope != Scope::Pod) {
        let usage = cgroup.read().usage;
        let recent_peak = std::mem::replace(&mut cgroup.recent_peak, usage.current);
        let record = MemoryRecord {
            recent_peak: RESETS_PEAK.then_some(recent_peak),
            faulted: cgroup.faulted,
            evicted: cgroup.evicted,
            slab: cgroup.free_slab + cgroup.pinned_slab - cgroup.known_pinned,
            pinned_slab: cgroup.known_pinned,
        };
        sight.records.insert(scope.to_string(), record);
        samples.push((scope.to_string(), usage, Some(record)));
    }
    if depth == Depth::Usage {
        engine.inner().sampled(uid, samples, world.now);
        return Vec::new();
    }
    let effects = engine.inner().step(uid, Ok((world.pod(uid).observe(), sight)), world.now);
    if let Some(report) = effects.iter().find(|effect| matches!(effect.action, Action::Publish(_))) {
        world.pod(uid).status_additions = serde_json::json!(report.additions).as_object().unwrap().clone();
    }
    effects.into_iter().map(|effect| effect.action).collect()
}

fn show_with(engine: &mut Engine, pod: &SimPod, extras: PodExtras, now: Time) {
    let news = News::Pod(Seen::Present(Box::new(pod.api.clone())));
    let chores = engine.inner().hear(Heard { news, extras }, now);
    engine.chores.extend(chores);
}

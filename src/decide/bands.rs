//! How far the agent may take each limit by itself, ahead of the kubelet.

use super::goal::{Band, Goal};
use super::ledger::Ledger;
use super::turn::Context;
use crate::model::{Bytes, Container, Limit, MilliCpu, Pod, Sizes, Term, Unit};

/// For a resize that is in the spec. `in_step`: the kubelet has applied the spec just before it.
pub fn for_spec(cx: &Context, ledger: &Ledger, in_step: bool) -> Goal {
    let pod = cx.pod;
    let room = pod.is_admitted() || (ledger.everything_fits() && !ledger.node().under_pressure);
    let shrinks = |c: &Container| cx.reading(c).is_some_and(|r| r.memory_max > Limit::from(c.spec.limits.memory));
    let swap_changes = |c: &Container| {
        c.spec.requests.memory != c.applied().requests.memory && cx.reading(c).is_some_and(|r| r.management.swaps)
    };
    // The kubelet finds a new memory request Infeasible for a container that swaps.
    if pod.containers.iter().any(swap_changes) && !pod.is_admitted() {
        return Goal::for_pod(pod, Term::Lasting, Band::hands_off, Band::hands_off);
    }
    // systemd would write its own, older limits over the agent's. Only a memory shrink is safe from that.
    if !cx.abilities.writes_ahead {
        return Goal::for_pod(pod, Term::Lasting, Band::hands_off, |c| band::<Bytes>(cx, c, false));
    }
    // The kubelet replays the sizes it has seen: with two growths in flight it would write the lower one last.
    let memory_ahead = in_step && room && !pod.containers.iter().any(shrinks);
    Goal::for_pod(pod, Term::Lasting, |c| band::<MilliCpu>(cx, c, true), |c| band::<Bytes>(cx, c, memory_ahead))
}

fn band<U: Unit>(cx: &Context, container: &Container, ahead: bool) -> Band<U> {
    let (hands_off, exact) = (Band::hands_off(container), Band::exactly(container.spec.limits));
    if container.spec.pair::<U>() == container.applied().pair() {
        exact
    } else if container.restarts_for::<U>() {
        hands_off
    } else {
        // With no cgroup to look at, nothing says that the container would fit a smaller Pod.
        let most = exact.most.filter(|_| cx.reading(container).is_some());
        let adds_limit = hands_off.least.is_none();
        Band { least: if ahead && !adds_limit { exact.least } else { hands_off.least }, most }
    }
}

/// For a request. Only memory moves before the spec does, and only down.
pub fn for_request(pod: &Pod, target: &Sizes) -> Goal {
    Goal::for_pod(
        pod,
        Term::Temporary,
        |_| Band::default(),
        |container| {
            if let Some(new) = lowered(container, target) {
                return Band { least: None, most: Some(new) };
            }
            let highest = [target.of(&container.name), container.spec, container.applied()].map(|r| r.limits.memory);
            Band { most: highest.into_iter().flatten().max(), ..Band::hands_off(container) }
        },
    )
}

/// The memory limit in `target`, if the agent must take the container down to it.
pub fn lowered(container: &Container, target: &Sizes) -> Option<Bytes> {
    let old = Limit::from(container.spec.limits.memory).max(container.applied().limits.memory.into());
    let new = target.of(&container.name).limits.memory;
    new.filter(|new| Limit::At(*new) < old && !container.restarts_for::<Bytes>())
}

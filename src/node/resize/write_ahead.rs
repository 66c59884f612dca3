//! How far the agent may take each limit by itself, ahead of the kubelet.

use crate::model::{Bytes, Container, Limit, MilliCpu, Pod, Sizes, Term, Unit};
use crate::node::actuator::goal::{Goal, Range};
use crate::node::room::ledger::Ledger;
use crate::node::step::Input;

/// Who writes a higher limit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Growth {
    ByAgent,
    ByKubelet,
}

/// For a resize that is in the spec.
pub fn for_spec(input: &Input, ledger: &Ledger) -> Goal {
    let pod = input.pod;
    let changes_swap = |container: &Container| {
        container.spec.requests.memory != container.applied().requests.memory
            && input.reading(container).is_some_and(|reading| reading.management.swaps)
    };
    // The kubelet finds a new memory request Infeasible for a container that swaps.
    if pod.containers.iter().any(changes_swap) && !pod.is_admitted() {
        return Goal::for_pod(pod, Term::Lasting, Range::left_to_kubelet, Range::left_to_kubelet);
    }
    // systemd would write its own, older limits over the agent's. Only a memory shrink is safe from that.
    if !input.abilities.writes_ahead {
        let memory = |container: &Container| memory_range(input, container, Growth::ByKubelet);
        return Goal::for_pod(pod, Term::Lasting, Range::left_to_kubelet, memory);
    }
    // A higher memory limit cannot be taken back at once, so it is written only if the kubelet is sure to admit it.
    let is_sure_of_room = pod.is_admitted() || (ledger.everything_fits() && !ledger.node().under_pressure);
    let shrinks = |container: &Container| {
        let wanted = container.spec.limits.memory.map(|limit| limit + pod.overhead_of(container).memory);
        input.reading(container).is_some_and(|reading| reading.memory_max > Limit::from(wanted))
    };
    // The kubelet replays the sizes it has seen: with two growths in flight it would write the lower one last.
    let may_raise_memory =
        input.specs.is_kubelet_one_behind(pod) && is_sure_of_room && !pod.containers.iter().any(shrinks);
    let memory_growth = if may_raise_memory { Growth::ByAgent } else { Growth::ByKubelet };
    let cpu = |container: &Container| range::<MilliCpu>(input, container, Growth::ByAgent);
    let memory = |container: &Container| memory_range(input, container, memory_growth);
    Goal::for_pod(pod, Term::Lasting, cpu, memory)
}

fn memory_range(input: &Input, container: &Container, growth: Growth) -> Range<Bytes> {
    range(input, container, growth).sparing(input.emergency, container)
}

fn range<U: Unit>(input: &Input, container: &Container, growth: Growth) -> Range<U> {
    let left_to_kubelet = Range::left_to_kubelet(container);
    let exact = Range::exactly(container.spec.limits);
    if container.spec.pair::<U>() == container.applied().pair() {
        return exact;
    }
    if container.restarts_for::<U>() {
        return left_to_kubelet;
    }
    let adds_limit = left_to_kubelet.least.is_none();
    let least = if growth == Growth::ByAgent && !adds_limit { exact.least } else { left_to_kubelet.least };
    // With no cgroup to look at, nothing says that the container would fit a smaller Pod.
    let most = exact.most.filter(|_| input.is_watched(container));
    Range { least, most }
}

/// For a request. Only memory moves before the spec does, and only down.
pub fn for_request(pod: &Pod, target: &Sizes) -> Goal {
    let memory = |container: &Container| {
        if let Some(new) = container.lowered_limit(target) {
            return Range { least: None, most: Some(new) };
        }
        let sizes = [target.of(&container.name), container.spec, container.applied()];
        let highest = sizes.into_iter().filter_map(|resources| resources.limits.memory).max();
        Range { most: highest, ..Range::left_to_kubelet(container) }
    };
    Goal::for_pod(pod, Term::Temporary, |_| Range::default(), memory)
}

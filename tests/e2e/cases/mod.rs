//! The cases, by subject. Rows that can share a Pod are steps of one case, because a Pod is slow to start.

mod apply;
mod clock;
mod confinement;
mod crash;
pub mod current;
mod faults;
mod growth;
mod guard;
mod hang;
mod harm;
mod input;
mod install;
mod kueue;
mod nodes;
mod operations;
mod peaks;
mod plugin;
pub mod policies;
pub mod programs;
mod queue;
mod requests;
pub mod rescue;
pub mod right_size;
mod room;
mod running;
pub mod runtime;
mod shrink;
mod slab;
mod startup;
mod states;
mod systemd;
mod told;
mod vpa;
pub mod weather;
pub mod workloads;

use crate::harness::case::Case;
use crate::harness::lab::{Lru, Node};

/// The cases on the node that every change must pass, by the promise that each covers.
const QUICK: [&str; 18] = [
    // Never the cause of a kill.
    "least_limit::a_limit_under_a_spike_is_refused_on_every_route",
    "guard::a_swinging_heap_survives_patches_and_requests",
    "requests::a_heap_that_grows_into_the_fence_lifts_it_and_a_shrink_holds_before_the_spec_changes",
    // Failure is safe.
    "requests::one_busy_container_fails_the_request_and_nothing_is_touched",
    // No trace after a crash, or a hang.
    "hang::a_temporary_limit_and_a_tripwire_lapse",
    // One truth.
    "room::a_growth_waits_for_room_or_can_never_have_it",
    "queue::gates_and_quota_hold_a_request",
    // No fights.
    "growth::needs_no_kubelet_and_outlasts_systemd_and_kubelet_restarts",
    // What the README says that it does. The cases with no node cover "its own node only" and kept sizes.
    "growth::keeps_the_container_and_its_connection",
    "shrink::steps_down_through_page_cache_and_grows_the_cpu_first",
    "rescue::a_climbing_heap_is_rescued_and_given_back",
    "plugin::the_manuals_examples_work",
    "boost::a_start_and_a_restart_are_boosted_until_ready",
    "protection::a_policy_guards_and_rescues_and_its_removal_takes_both_back",
    "burstable::under_an_hpa_that_cannot_scale_up_only_memory_is_sized",
    // No kill under the ceiling.
    "weather::starts::alive_by_the_third_restart",
    "weather::pending::rescued_behind_an_infeasible_patch",
    "weather::outages::a_heap_is_held_until_a_slow_runtime_has_written_an_old_limit",
];

/// The cases about page cache, which run once more under the kernel's classic LRU.
const PAGE_CACHE: [&str; 8] = [
    "rescue::page_cache_and_a_steady_heap_are_left_alone_and_throttling_is_not",
    "page_cache::a_hot_file_set_counts_and_writing_raises_no_request",
    "burstable::recommend_writes_no_size_and_its_patch_fits_the_workload",
    "reserve::cold_cache_is_given_up_and_a_hot_file_set_is_not",
    "shrink::steps_down_through_page_cache_and_grows_the_cpu_first",
    "shrink::holds_a_cache_that_is_read_again",
    "requests::a_heap_that_grows_into_the_fence_lifts_it_and_a_shrink_holds_before_the_spec_changes",
    "overbooked::a_neighbours_hot_cache_is_not_free_memory",
];

/// Every case that needs no node and is not slow, and those of [`QUICK`].
pub fn quick() -> Vec<Case> {
    let mut cases = all();
    for name in QUICK {
        assert!(
            cases.iter().any(|case| case.name == name && case.node == Node::Main),
            "no case {name} on the main node"
        );
    }
    cases.retain(|case| (case.node == Node::ApiOnly && !case.slow) || QUICK.contains(&case.name.as_str()));
    cases
}

/// Slow subjects come first, so that the quick ones fill the gaps.
pub fn all() -> Vec<Case> {
    let subjects = [
        rescue::cases,
        weather::cases,
        policies::cases,
        right_size::cases,
        harm::cases,
        runtime::cases,
        workloads::cases,
        operations::cases,
        vpa::cases,
        requests::cases,
        shrink::cases,
        slab::cases,
        faults::cases,
        guard::cases,
        growth::cases,
        plugin::cases,
        told::cases,
        input::cases,
        states::cases,
        queue::cases,
        kueue::cases,
        room::cases,
        running::cases,
        crash::cases,
        clock::cases,
        hang::cases,
        peaks::cases,
        systemd::cases,
        apply::cases,
        install::cases,
        confinement::cases,
        startup::cases,
        nodes::cases,
    ];
    let mut cases: Vec<_> = subjects.iter().flat_map(|cases| cases()).collect();
    for name in PAGE_CACHE {
        let case = cases.iter().find(|case| case.name == name).unwrap_or_else(|| panic!("no case {name}"));
        cases.push(Case { name: format!("classic_lru::{name}"), ..case.clone() }.under(Lru::Classic));
    }
    cases
}

//! The cases, by subject. Rows that can share a Pod are steps of one case, because a Pod is slow to start.

mod apply;
mod confinement;
mod crash;
mod faults;
mod growth;
mod guard;
mod input;
mod install;
mod kueue;
mod nodes;
mod plugin;
mod queue;
mod requests;
pub mod rescue;
mod room;
mod running;
mod shrink;
mod startup;
mod states;
mod vpa;

use crate::harness::case::Case;
use crate::harness::lab::Node;

/// The cases on the node that every change must pass, by the promise that each covers.
const QUICK: [&str; 2] = [
    "growth::keeps_the_container_and_its_connection",
    "shrink::steps_down_through_page_cache_and_grows_the_cpu_first",
];

/// Every case that needs no node, and those of [`QUICK`].
pub fn quick() -> Vec<Case> {
    let mut cases = all();
    for name in QUICK {
        assert!(cases.iter().any(|case| case.name == name && case.node == Node::Main), "no case {name} on the main node");
    }
    cases.retain(|case| case.node == Node::ApiOnly || QUICK.contains(&case.name.as_str()));
    cases
}

/// Slow subjects come first, so that the quick ones fill the gaps.
pub fn all() -> Vec<Case> {
    let subjects = [
        rescue::cases,
        vpa::cases,
        requests::cases,
        shrink::cases,
        faults::cases,
        guard::cases,
        growth::cases,
        plugin::cases,
        input::cases,
        states::cases,
        queue::cases,
        kueue::cases,
        room::cases,
        running::cases,
        crash::cases,
        apply::cases,
        install::cases,
        confinement::cases,
        startup::cases,
        nodes::cases,
    ];
    subjects.iter().flat_map(|cases| cases()).collect()
}

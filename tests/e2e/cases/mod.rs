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

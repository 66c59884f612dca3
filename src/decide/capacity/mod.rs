//! The node's room, which is its allocatable CPU and memory: who holds it, who gets it next, and how more is made.

pub mod free_memory;
pub mod kueue;
pub mod ledger;
pub mod preemptor;
pub mod queue;
pub mod reserve;
mod select_victims;
mod vacancies;
pub mod victim;

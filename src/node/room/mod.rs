//! The node's room, which is its allocatable CPU and memory: who holds it, and who gets it next.

pub mod free_memory;
pub mod ledger;
pub mod queue;
mod vacancies;

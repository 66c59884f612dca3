//! Makes room for the growth of a Pod by shrinking or evicting those of lower priority.

pub mod consent;
pub mod preemptor;
pub mod select_victims;
pub mod victim;

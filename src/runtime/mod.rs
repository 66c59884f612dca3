//! Reads the processes that run in containers, sets their OOM scores, and asks a JVM to give memory back.
//!
//! A container controls all that is read here, and can make a read block. So each read is bounded, no path leads out of
//! the container, and nothing here may run on the agent's loop.

mod attach;
mod identify;
pub mod journal;
mod members;
pub mod process;
mod rights;
mod subject;
mod trim;

pub use self::journal::Journal;
pub use self::members::set_oom_score;
pub use self::rights::Rights;
pub use self::subject::Subject;

//! Every decision, as functions from state, observation and `now` to actions and the next wake-up.
//!
//! [`Engine`] holds the ledger and one `Track` for each Pod. A track has at most one `Request`, which is not in the
//! spec yet, and one `Change`, which is. Either gives the `Mover` a `Goal`, and the mover says what to write.

mod agenda;
mod announce;
mod bands;
mod change;
mod charges;
mod cpu_history;
mod engine;
mod follower;
mod give_back;
mod goal;
mod guard;
mod history;
mod initiative;
mod intake;
mod interval;
mod ledger;
mod listed;
mod mandate;
mod margin;
mod misreports;
mod mover;
mod namespaces;
mod nudges;
mod partial;
mod peaks;
mod preemption;
mod queue;
mod readiness;
mod repair;
mod reporter;
mod request;
mod rescue;
mod resizes;
mod resume;
mod retry;
mod shrink;
mod solo;
mod story;
pub mod support;
mod track;
mod turn;
pub mod validate;
mod victims;
mod waits;
mod warnings;
mod wording;
mod yielding;

pub use engine::{Chore, Depth, Engine, Reply};
use goal::Goal;
pub use goal::drift;
pub use shrink::FENCE_LIMIT;
pub use solo::{Solo, SoloState};
pub use track::SWEEP;
pub use turn::Turn;

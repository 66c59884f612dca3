//! What users are told: conditions, events and the status annotation. Nothing here changes a resize.

pub mod messages;
pub mod publisher;
pub mod record;
pub mod risks;
pub mod thrashing;
pub mod warnings;

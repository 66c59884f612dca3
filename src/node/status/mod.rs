//! What users are told: conditions, events and the status annotation. Nothing here changes a resize.

pub mod info;
pub mod messages;
pub mod publisher;
pub mod risks;
pub mod warnings;

//! Requests and changes of the spec, from their beginning to their outcome.

pub mod delays;
pub mod faults;
pub mod head_start;
pub mod init_containers;
pub mod misreports;
pub mod neighbours;
pub mod no_systemd;
pub mod overtaken;
pub mod pod_level;
pub mod properties;
pub mod requests;
pub mod rollback;
pub mod spec_changes;
pub mod standalone;

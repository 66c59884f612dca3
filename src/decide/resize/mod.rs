//! How a wanted size reaches the spec and the kernel.
//!
//! A *request* is a resize that is not in the Pod's spec yet. Once it is submitted it goes on as a *spec change*, as
//! does any patch of the spec by someone else. Both give the actuator a goal.

mod activity;
mod admission;
mod drift;
pub mod emergency;
pub mod freezer;
mod hold;
mod nudges;
mod partial;
pub mod request;
mod request_state;
pub mod spec_change;
pub mod standalone;
pub mod support;
mod timeouts;
mod wait;
pub mod write_ahead;

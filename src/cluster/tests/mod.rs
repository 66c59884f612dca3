//! The calls and watches, against a mock API server on loopback and with a paused clock.

mod calls;
mod charges;
mod election;
mod owners;
mod server;
mod watches;

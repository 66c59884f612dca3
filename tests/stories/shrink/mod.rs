//! Lower memory limits, which never kill.

pub mod hold;
pub mod in_spec;
pub mod peaks;
pub mod pressure;
pub mod risks;
pub mod slab;

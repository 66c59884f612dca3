//! The identity of an API object.

use std::sync::Arc;

/// An object's `metadata.uid`. It is a key in many maps, so it is cheap to clone.
pub type Uid = Arc<str>;

//! The operations of a JSON patch.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation, RemoveOperation, TestOperation};
use kube::api::Patch;
use serde_json::Value;

/// A patch that applies all of these operations, or none.
pub fn json(operations: Vec<PatchOperation>) -> Patch<Value> {
    Patch::Json(json_patch::Patch(operations))
}

pub fn metadata_path(field: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", field])
}

pub fn annotation_path(key: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", "annotations", key])
}

/// Fails the patch unless the object has this value.
pub fn test(path: PointerBuf, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Test(TestOperation { path, value: value.into() })
}

/// Also replaces a value that is there.
pub fn add(path: PointerBuf, value: impl Into<Value>) -> PatchOperation {
    PatchOperation::Add(AddOperation { path, value: value.into() })
}

/// Fails the patch if there is nothing to remove.
pub fn remove(path: PointerBuf) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path })
}

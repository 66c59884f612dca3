//! The annotations that the agent stores on a Pod. `docs/formats.md` gives each format.

pub mod handed_hours;
pub mod harm_report;
pub mod hours;
pub mod rescue_status;
pub mod reserve;
pub mod runtime_report;
pub mod status;
pub mod template_record;
pub mod usage_report;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// `None` if the text is unreadable, of another version, or copied from another Pod.
fn parse<T: DeserializeOwned>(text: &str, version: u32, uid: &str) -> Option<T> {
    let stored: Value = serde_json::from_str(text).ok()?;
    (stored["version"] == version && stored["uid"] == uid).then(|| T::deserialize(stored).ok())?
}

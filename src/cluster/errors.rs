//! What an error from the API server means.

use std::error::Error as _;

use crate::model::{CallError, text};

/// One line: the API server's own words, or the root cause.
pub fn describe(error: &kube::Error) -> String {
    let words = if let kube::Error::Api(status) = error {
        status.message.clone()
    } else {
        let root = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        root.map_or_else(|| error.to_string(), ToString::to_string)
    };
    text::plain(words.trim().trim_end_matches('.'), 600)
}

pub fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

pub fn classify(error: &kube::Error) -> CallError {
    let message = describe(error);
    let kube::Error::Api(status) = error else { return CallError::Unavailable(message) };
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    match status.code {
        404 | 409 => CallError::Stale,
        // A failed test in a JSON patch. What validation or a policy refuses comes with the Pod's name.
        422 if status.details.as_ref().is_none_or(|details| details.name.is_empty())
            && message.contains("error in our request") =>
        {
            CallError::Stale
        }
        // A namesake has another UID, which cannot be patched in.
        422 if causes.any(|cause| cause.field == "metadata.uid") => CallError::Stale,
        403 if causes.any(|cause| cause.reason == "NodeCapacity") => CallError::OverCapacity(message),
        403 if message.contains("exceeded quota") => CallError::OverQuota(message),
        // Just after its start, an API server refuses what it has not yet loaded the rules for.
        403 if message.contains("status unknown for quota") || message.contains("not yet ready to handle") => {
            CallError::Unavailable(message)
        }
        403 if message.contains(" in API group ") => CallError::Unauthorized(message),
        429 if causes.any(|cause| cause.reason == "DisruptionBudget") => CallError::Rejected(message),
        400 | 403 | 413 | 422 => CallError::Rejected(message),
        _ => CallError::Unavailable(message),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(status: serde_json::Value) -> CallError {
        classify(&kube::Error::Api(serde_json::from_value(status).unwrap()))
    }

    #[test]
    fn a_403_is_told_apart_by_its_cause() {
        let capacity = json!({"code": 403, "message": "too big", "details": {"causes": [{"reason": "NodeCapacity"}]}});
        assert_eq!(refusal(capacity), CallError::OverCapacity("too big".into()));
        assert!(matches!(refusal(json!({"code": 403, "message": "exceeded quota: q"})), CallError::OverQuota(_)));
        assert!(matches!(refusal(json!({"code": 403, "message": "maximum cpu usage"})), CallError::Rejected(_)));
        let roles =
            r#"User "resize-agent:node1" cannot patch resource "pods/resize" in API group "" in the namespace "a""#;
        assert!(matches!(refusal(json!({"code": 403, "message": roles})), CallError::Unauthorized(_)));
    }

    #[test]
    fn overload_and_outage_are_worth_another_try() {
        for code in [401, 429, 500, 503, 504] {
            assert!(matches!(refusal(json!({"code": code})), CallError::Unavailable(_)), "{code}");
        }
        assert_eq!(refusal(json!({"code": 409})), CallError::Stale);
        let namesake = json!({"code": 422, "details": {"name": "db-0", "causes": [{"field": "metadata.uid"}]}});
        assert_eq!(refusal(namesake), CallError::Stale);
    }
}

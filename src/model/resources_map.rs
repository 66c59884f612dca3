//! Sizes as people write them: the resources map of an annotation, and kubectl's `cpu=2,memory=4Gi`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Quantities, Resources, Sizes, quantity, text, yaml};

const EXAMPLE: &str = r#"{"app": {"requests": {"cpu": "2"}, "limits": {"memory": "4Gi"}}}"#;

/// Scalars stay text, so that `0.1` and `2e8` never pass through a float.
type Side = Option<BTreeMap<String, Option<String>>>;

/// One container's entry as the user wrote it, before its quantities are parsed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default = "absent")]
    requests: Side,
    #[serde(default = "absent")]
    limits: Side,
}

#[expect(clippy::unnecessary_wraps, reason = "tells a missing key from a null")]
fn absent() -> Side {
    Some(BTreeMap::new())
}

/// Reads a resources map, given as JSON or YAML.
pub fn parse(input: &str) -> Result<Sizes, String> {
    let written: Option<BTreeMap<String, Written>> =
        yaml::parse(input).map_err(|cause| format!("{cause}; the form is {EXAMPLE}"))?;
    let mut sizes = Sizes::default();
    for (container, written) in written.unwrap_or_default() {
        let read =
            || Ok(Resources { requests: side("request", written.requests)?, limits: side("limit", written.limits)? });
        let resources =
            read().map_err(|cause: String| format!("container {}: {cause}", text::plain(&container, 64)))?;
        sizes.insert(container, resources);
    }
    if sizes.values().all(|resources| *resources == Resources::default()) {
        return Err(format!("it names no cpu or memory; the form is {EXAMPLE}"));
    }
    Ok(sizes)
}

fn side(kind: &str, written: Side) -> Result<Quantities, String> {
    let removed = || format!("a {kind} cannot be removed from a running Pod; give it a value, or leave the key out");
    let mut quantities = Quantities::default();
    for (resource, value) in written.ok_or_else(removed)? {
        set(&mut quantities, &resource, &value.ok_or_else(removed)?)?;
    }
    Ok(quantities)
}

/// Reads `cpu=2,memory=4Gi`.
pub fn parse_list(input: &str) -> Result<Quantities, String> {
    let mut quantities = Quantities::default();
    let malformed = |part| format!("\"{}\" is not of the form cpu=2,memory=4Gi", text::plain(part, 64));
    for pair in input.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (resource, value) = pair.split_once('=').ok_or_else(|| malformed(pair))?;
        set(&mut quantities, resource.trim(), value)?;
    }
    if quantities.is_empty() { Err(malformed(input)) } else { Ok(quantities) }
}

fn set(quantities: &mut Quantities, resource: &str, value: &str) -> Result<(), String> {
    let shown = text::plain(resource, 64);
    let repeated = match resource {
        "cpu" => quantities.cpu.replace(quantity::cpu(value).map_err(|e| e.to_string())?).is_some(),
        "memory" => quantities.memory.replace(quantity::memory(value).map_err(|e| e.to_string())?).is_some(),
        _ if resource.contains('/') || resource.starts_with("hugepages-") || resource == "ephemeral-storage" => {
            return Err(format!("{shown} cannot change in a running Pod; only cpu and memory can"));
        }
        _ => return Err(format!("unknown resource \"{shown}\"; use cpu or memory")),
    };
    if repeated {
        return Err(format!("{shown} is given twice"));
    }
    if quantities.without_zeros() != *quantities {
        return Err(format!("{shown} is 0, which would remove it; that cannot be done in a running Pod"));
    }
    Ok(())
}

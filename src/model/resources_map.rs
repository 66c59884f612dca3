//! Sizes as people write them: the resources map of an annotation, and kubectl's `cpu=2,memory=4Gi`.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Quantities, Resources, Size, SizeList, SizeRule, SizeRules, Sizes, text, yaml};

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
    let exactly =
        |rule: SizeRule| Ok(Resources { requests: rule.requests.quantities()?, limits: rule.limits.quantities()? });
    let entry = |(container, rule): (String, SizeRule)| {
        let resources = exactly(rule).map_err(|cause: String| in_container(&container, &cause))?;
        Ok((container, resources))
    };
    parse_rules(input)?.into_iter().map(entry).collect()
}

/// The same, where a size may be a factor.
pub fn parse_rules(input: &str) -> Result<SizeRules, String> {
    let written: Option<BTreeMap<String, Written>> = yaml::parse(input).map_err(|cause| {
        // In YAML a bare star begins an alias.
        let hint = if input.contains("*:") { "write \"*\" in quotes" } else { &cause };
        format!("{hint}; the form is {EXAMPLE}")
    })?;
    let mut rules = SizeRules::new();
    for (container, written) in written.unwrap_or_default() {
        let read =
            || Ok(SizeRule { requests: side("request", written.requests)?, limits: side("limit", written.limits)? });
        let rule = read().map_err(|cause: String| in_container(&container, &cause))?;
        rules.insert(container, rule);
    }
    if rules.values().all(|rule| *rule == SizeRule::default()) {
        return Err(format!("it names no cpu or memory; the form is {EXAMPLE}"));
    }
    Ok(rules)
}

fn in_container(container: &str, cause: &str) -> String {
    format!("container {}: {cause}", text::plain(container, 64))
}

fn side(kind: &str, written: Side) -> Result<SizeList, String> {
    let removed = || format!("a {kind} cannot be removed from a running Pod; give it a value, or leave the key out");
    let mut sizes = SizeList::default();
    for (resource, value) in written.ok_or_else(removed)? {
        set(&mut sizes, &resource, &value.ok_or_else(removed)?)?;
    }
    Ok(sizes)
}

/// Reads `cpu=2,memory=4Gi`.
pub fn parse_list(input: &str) -> Result<Quantities, String> {
    let mut sizes = SizeList::default();
    let malformed = |part| format!("\"{}\" is not of the form cpu=2,memory=4Gi", text::plain(part, 64));
    for pair in input.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (resource, value) = pair.split_once('=').ok_or_else(|| malformed(pair))?;
        set(&mut sizes, resource.trim(), value)?;
    }
    if sizes.is_empty() { Err(malformed(input)) } else { sizes.quantities() }
}

fn set(sizes: &mut SizeList, resource: &str, value: &str) -> Result<(), String> {
    let shown = text::plain(resource, 64);
    let repeated = match resource {
        "cpu" => sizes.cpu.replace(Size::parse(value)?).is_some(),
        "memory" => sizes.memory.replace(Size::parse(value)?).is_some(),
        _ if resource.contains('/') || resource.starts_with("hugepages-") || resource == "ephemeral-storage" => {
            return Err(format!("{shown} cannot change in a running Pod; only cpu and memory can"));
        }
        _ => return Err(format!("unknown resource \"{shown}\"; use cpu or memory")),
    };
    if repeated { Err(format!("{shown} is given twice")) } else { Ok(()) }
}

//! The rules by which the API server refuses a bad policy. Whatever they let pass, the parsers must be able to read.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// The digits are counted, so that no value is out of range. Neither is zero.
const NUMBER: &str = r"[1-9][0-9]{0,5}(\.[0-9]{1,3})?";
const FRACTION: &str = r"0?\.0{0,2}[1-9][0-9]{0,2}";
const CPU: &str = "a quantity such as 2 or 500m";
const MEMORY: &str = "a quantity of at least 1Mi, such as 512Mi or 4Gi";

/// Which way a size lies from the container's own.
#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

impl Direction {
    fn example(self) -> &'static str {
        match self {
            Self::Up => "4x",
            Self::Down => "0.25x",
        }
    }

    /// The pattern of its factors, and the same in words.
    fn factors(self) -> (String, &'static str) {
        match self {
            Self::Up => (r"([1-9][0-9]{0,2}(\.[0-9]{1,3})?|1000)x".into(), "from 1x to 1000x"),
            Self::Down => (format!(r"({FRACTION}|1(\.0)?)x"), "above 0x and at most 1x"),
        }
    }
}

/// `quantities` is a pattern, and `least` is the smallest bare number.
///
/// Kubernetes 1.33 refuses a CEL rule that reads the text of an int-or-string, as too costly, so a pattern checks that.
/// A pattern has no message. Its first branch, which nothing can match, stands in for one.
fn size(direction: Direction, forms: &str, quantities: &str, least: u64) -> Schema {
    let (factors, range) = direction.factors();
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "pattern": format!("$ {forms}, or a factor {range} |^({quantities}|{factors})$"),
        "minimum": least,
    })
}

fn cpu(direction: Direction) -> Schema {
    size(direction, CPU, &cpu_quantities(), 1)
}

fn memory(direction: Direction) -> Schema {
    size(direction, MEMORY, &memory_quantities(), 1 << 20)
}

fn cpu_quantities() -> String {
    format!("({NUMBER}|{FRACTION})m?")
}

fn memory_quantities() -> String {
    let large_units = format!(r"{NUMBER}([MGT]i|[GT])|0?\.0?[1-9][0-9]{{0,2}}[GT]i?");
    let small_units = "[1-9][0-9]{1,5}M|[1-9][0-9]{4,8}(Ki|k)|[1-9][0-9]{7,14}";
    format!("{large_units}|{small_units}")
}

/// Sizes that cannot be factors.
pub fn quantities(_: &mut SchemaGenerator) -> Schema {
    let quantity = |forms: &str, pattern: String, least: u64| {
        json!({
            "description": format!("It is {forms}."),
            "x-kubernetes-int-or-string": true,
            "pattern": format!("$ {forms} |^({pattern})$"),
            "minimum": least,
        })
    };
    json_schema!({
        "type": "object",
        "properties": {"cpu": quantity(CPU, cpu_quantities(), 1), "memory": quantity(MEMORY, memory_quantities(), 1 << 20)},
    })
}

/// For what only the controller writes.
pub fn stored_quantities(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": {"type": "string"}})
}

pub fn stored_quantities_by_name(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": stored_quantities(generator)})
}

pub fn stored_resources(generator: &mut SchemaGenerator) -> Schema {
    let side = stored_quantities(generator);
    json_schema!({"type": "object", "properties": {"requests": side, "limits": side}})
}

pub fn stored_kept_size(generator: &mut SchemaGenerator) -> Schema {
    let (side, template) = (stored_quantities(generator), stored_resources(generator));
    let fields = json!({"requests": side, "limits": side, "keptAt": {"type": "string"}, "forTemplate": template});
    json_schema!({"type": "object", "properties": fields})
}

/// As a template has them, which may be in any notation.
pub fn any_resources(_: &mut SchemaGenerator) -> Schema {
    let quantity = json!({"x-kubernetes-int-or-string": true});
    let side = json!({"type": "object", "properties": {"cpu": quantity, "memory": quantity}});
    json_schema!({"type": "object", "properties": {"requests": side, "limits": side}})
}

fn sizes(direction: Direction) -> Schema {
    let described = |mut schema: Schema, forms: &str| {
        let description =
            format!("Either {forms}, or a factor of the container's own, such as {}.", direction.example());
        schema.insert("description".into(), description.into());
        schema
    };
    json_schema!({
        "type": "object",
        "properties": {
            "cpu": described(cpu(direction), CPU),
            "memory": described(memory(direction), MEMORY),
        },
    })
}

pub fn higher_cpu(_: &mut SchemaGenerator) -> Schema {
    cpu(Direction::Up)
}

pub fn ceilings(_: &mut SchemaGenerator) -> Schema {
    sizes(Direction::Up)
}

pub fn floors(_: &mut SchemaGenerator) -> Schema {
    sizes(Direction::Down)
}

fn duration(shortest: &str, longest: &str, examples: &str) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 16,
        "x-kubernetes-validations": [{
            "rule": format!(
                "self.matches('^([0-9]{{1,4}}[smh])+$') && \
                 duration(self) >= duration('{shortest}') && duration(self) <= duration('{longest}')"
            ),
            "message": format!("must be a duration from {shortest} to {longest}, such as {examples}"),
        }],
    })
}

pub fn timeout(_: &mut SchemaGenerator) -> Schema {
    duration("1s", "1h", "90s or 2m")
}

pub fn learn(_: &mut SchemaGenerator) -> Schema {
    duration("10s", "168h", "30m or 24h")
}

/// CEL's durations have no days.
pub fn horizon(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 16,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^[1-7]d$') || (self.matches('^([0-9]{1,4}[smh])+$') && \
                     duration(self) >= duration('1h') && duration(self) <= duration('168h'))",
            "message": "must be a duration from 1h to 7d, such as 24h or 3d",
        }],
    })
}

pub fn headroom(_: &mut SchemaGenerator) -> Schema {
    let percentage = json!({
        "description": "A percentage, such as 3%.",
        "type": "string",
        "pattern": r"$ a percentage from 0% to 100%, such as 3% |^([0-9]{1,2}(\.[0-9])?|100)%$",
    });
    json_schema!({"type": "object", "properties": {"cpu": percentage, "memory": percentage}})
}

pub fn moves(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["WhenNeeded", "Never"]})
}

pub fn mode(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": ["Recommend", "Apply", "Never"]})
}

pub fn resources(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "minItems": 1,
        "x-kubernetes-list-type": "set",
        "items": {"type": "string", "enum": ["cpu", "memory"]},
    })
}

pub fn timeout_needs_cpu() -> Value {
    json!([{"rule": "has(self.cpu) || !has(self.timeout)", "fieldPath": ".cpu", "message": "a boost with a timeout needs cpu"}])
}

pub fn container_name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 63,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^(Pod|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$')",
            "message": "must be one container's name; the blocks directly under spec are for every container",
        }],
    })
}

pub fn values_fit_operator() -> Value {
    json!([{
        "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
        "fieldPath": ".values",
        "message": "In and NotIn need values, and Exists and DoesNotExist take none",
    }])
}

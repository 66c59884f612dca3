//! The rules by which the API server refuses a bad policy. Whatever they let pass, the parsers must be able to read.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

/// In a raw CEL string. The digits are counted, so that no value is out of range.
const NUMBER: &str = r"^([0-9]{1,6}|[0-9]{0,6}\.[0-9]{1,3})";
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

    fn rule(self) -> Value {
        let (test, message) = match self {
            Self::Up => ("{n} >= 1.0 && {n} <= 1000.0", "a factor here must be from 1x to 1000x"),
            Self::Down => ("{n} > 0.0 && {n} <= 1.0", "a factor here must be above 0x and at most 1x"),
        };
        let test = test.replace("{n}", "double(self.replace('x', ''))");
        json!({"rule": format!("type(self) == int || !self.matches(r'{NUMBER}x$') || ({test})"), "message": message})
    }
}

/// `suffixes` are those of the resource's quantities, and `least` is the smallest quantity.
fn size(direction: Direction, forms: &str, suffixes: &str, least: &str) -> Schema {
    let is_quantity = format!(
        "string(self).matches(r'{NUMBER}({suffixes})?$|^[0-9]{{1,15}}$') && \
         !quantity(string(self)).isLessThan(quantity('{least}'))"
    );
    let form = json!({
        "rule": format!("string(self).matches(r'{NUMBER}x$') || ({is_quantity})"),
        "message": format!("must be {forms}, or a factor such as {}", direction.example()),
    });
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 16,
        "x-kubernetes-validations": [form, direction.rule()],
    })
}

fn cpu(direction: Direction) -> Schema {
    size(direction, CPU, "m", "1m")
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
            "memory": described(size(direction, MEMORY, "[KMGT]i|[kMGT]", "1Mi"), MEMORY),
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

pub fn timeout(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "string",
        "maxLength": 16,
        "x-kubernetes-validations": [{
            "rule": "self.matches('^([0-9]{1,4}[smh])+$') && \
                     duration(self) >= duration('1s') && duration(self) <= duration('1h')",
            "message": "must be a duration from 1s to 1h, such as 90s or 2m",
        }],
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
            "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",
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

//! The CEL of `x-kubernetes-validations`, as it is run when an object is created.

use serde_json::Value;

use super::{children, of_field};
use crate::{
    base::json::items,
    cel::{Declared, Expression, Fault, Scope, is_reserved},
    finding::{Findings, Node, Rule},
};

pub fn check(findings: &mut Findings, node: &Node<'_>, schema: &Value) {
    if node.value.is_null() {
        return;
    }
    for validation in items(&schema["x-kubernetes-validations"]) {
        let source = validation["rule"].as_str().unwrap_or_default();
        // Such a rule is about an update.
        if source.contains("oldSelf") {
            continue;
        }
        match holds(source, node.value, schema) {
            Ok(true) => {}
            Ok(false) => {
                let message = validation["message"].as_str();
                let message =
                    message.map_or_else(|| format!("fails the rule {source}"), String::from);
                findings.flag(Rule::PolicySchema, node, message);
            }
            Err(Fault::Error(why)) => findings.flag(
                Rule::PolicySchema,
                node,
                format!("fails the rule {source}: {why}"),
            ),
            Err(fault) => {
                let message = format!("could not evaluate its CRD's rule {source}: {fault}");
                findings.flag(Rule::CheckFailed, node, message);
            }
        }
    }
    for (child, schema) in children(node, schema) {
        check(findings, &child, schema);
    }
}

fn holds(source: &str, value: &Value, schema: &Value) -> Result<bool, Fault> {
    let declared = Declared {
        names: &["self"],
        variables: &[],
    };
    let mut scope = Scope::new(&[], Scope::BUDGET);
    scope.bind("self", &as_cel_sees(value, schema));
    match scope.is_true(&Expression::compile(source, declared)) {
        Ok(false) | Err(Fault::Error(_)) if may_read_typed_text(source, schema) => Err(
            Fault::Unknown("the server would read a string in it as a time or as bytes".into()),
        ),
        verdict => verdict,
    }
}

fn may_read_typed_text(source: &str, schema: &Value) -> bool {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let named = properties
        .filter(|(name, _)| source.contains(name.as_str()) || source.contains(&escaped(name)));
    let mut inner = named
        .map(|(_, own)| own)
        .chain(schema.get("items"))
        .chain(schema.get("additionalProperties"));
    matches!(
        schema["format"].as_str(),
        Some("date" | "date-time" | "duration" | "byte")
    ) || inner.any(|own| may_read_typed_text(source, own))
}

fn as_cel_sees(value: &Value, schema: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut seen = serde_json::Map::new();
            for (name, field) in fields {
                let own = of_field(schema, name).unwrap_or(&Value::Null);
                let field = as_cel_sees(field, own);
                if schema["properties"].get(name).is_some() {
                    seen.insert(escaped(name), field.clone());
                }
                seen.insert(name.clone(), field);
            }
            seen.into()
        }
        Value::Array(list) => list
            .iter()
            .map(|item| as_cel_sees(item, &schema["items"]))
            .collect(),
        Value::Number(number) if schema["type"] == "number" => number.as_f64().into(),
        other => other.clone(),
    }
}

/// The name by which a rule reads a property.
fn escaped(name: &str) -> String {
    if is_reserved(name) {
        return format!("__{name}__");
    }
    name.replace("__", "__underscores__")
        .replace('.', "__dot__")
        .replace('-', "__dash__")
        .replace('/', "__slash__")
}

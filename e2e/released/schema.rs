//! Finds where a JSON schema refuses, drops or reads differently what an earlier one accepted.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::assert_none;

pub fn tightenings(path: &str, released: &Value, today: &Value) -> Vec<String> {
    let (Some(old), Some(new)) = (released.as_object(), today.as_object()) else {
        return vec![format!("{path} is gone")];
    };
    let mut found = Vec::new();
    for keyword in old
        .keys()
        .chain(new.keys())
        .map(String::as_str)
        .collect::<BTreeSet<_>>()
    {
        let before = &released[keyword];
        let after = &today[keyword];
        match keyword {
            "properties" => {
                for (name, property) in before.as_object().into_iter().flatten() {
                    found.extend(tightenings(
                        &format!("{path}.{name}"),
                        property,
                        &after[name],
                    ));
                }
            }
            "items" | "additionalProperties" if before.is_object() => {
                found.extend(tightenings(&format!("{path}[*]"), before, after));
            }
            _ if before == after || is_looser(keyword, before, after) => {}
            _ => found.push(format!("{path}: {keyword} was {before}, and is {after}")),
        }
    }
    found
}

/// A keyword that is absent is null. Any change to one that is not listed here counts as a
/// tightening.
fn is_looser(keyword: &str, before: &Value, after: &Value) -> bool {
    let limits = before.as_f64().zip(after.as_f64());
    match keyword {
        "description" | "title" | "$schema" => true,
        "enum" => {
            after.is_null() || (before.is_array() && is_subset(&items(before), &items(after)))
        }
        "required" => is_subset(&items(after), &items(before)),
        "x-kubernetes-validations" => is_subset(&rules(after), &rules(before)),
        "maximum" | "maxLength" | "maxItems" => {
            after.is_null() || limits.is_some_and(|(old, new)| new >= old)
        }
        "minimum" | "minLength" | "minItems" => {
            after.is_null() || limits.is_some_and(|(old, new)| new <= old)
        }
        "pattern" | "format" => after.is_null(),
        "nullable" | "x-kubernetes-preserve-unknown-fields" => after == true,
        "additionalProperties" => before == false,
        _ => false,
    }
}

fn items(list: &Value) -> Vec<&Value> {
    list.as_array().into_iter().flatten().collect()
}

fn rules(validations: &Value) -> Vec<&Value> {
    items(validations)
        .into_iter()
        .map(|validation| &validation["rule"])
        .collect()
}

fn is_subset(part: &[&Value], whole: &[&Value]) -> bool {
    part.iter().all(|item| whole.contains(item))
}

#[test]
fn a_schema_may_grow_and_loosen() {
    let released = json!({"required": ["a", "b"], "properties": {
        "a": {"enum": ["x"], "maxLength": 3, "pattern": "^x"},
        "b": {"items": {"minimum": 1}, "x-kubernetes-validations": [{"rule": "true", "message": "old"}]},
    }});
    let today = json!({"required": ["b"], "description": "new", "properties": {
        "a": {"enum": ["y", "x"], "maxLength": 4, "nullable": true},
        "b": {"items": {"minimum": 0}, "x-kubernetes-validations": [{"rule": "true", "message": "new"}]},
        "c": {"required": ["d"]},
    }});
    assert_none(&tightenings("", &released, &today));
}

#[test]
fn every_kind_of_tightening_is_refused() {
    let cases = [
        (
            json!({"properties": {"a": {}}}),
            json!({"properties": {"b": {}}}),
        ),
        (
            json!({"items": {"type": "string"}}),
            json!({"items": {"type": "integer"}}),
        ),
        (json!({"enum": ["a", "b"]}), json!({"enum": ["a", "c"]})),
        (json!({}), json!({"enum": ["a"]})),
        (json!({}), json!({"required": ["a"]})),
        (json!({}), json!({"maxItems": 5})),
        (json!({"maxLength": 5}), json!({"maxLength": 4})),
        (json!({"minimum": 0}), json!({"minimum": 1})),
        (json!({"pattern": "a"}), json!({"pattern": "^a"})),
        (json!({"default": "Audit"}), json!({"default": "Deny"})),
        (json!({"nullable": true}), json!({})),
        (
            json!({"x-kubernetes-preserve-unknown-fields": true}),
            json!({}),
        ),
        (
            json!({}),
            json!({"x-kubernetes-validations": [{"rule": "false"}]}),
        ),
        (json!({}), json!({"additionalProperties": false})),
        (json!({}), json!({"oneOf": []})),
    ];
    for (released, today) in cases {
        assert_eq!(
            tightenings("", &released, &today).len(),
            1,
            "{released} became {today}"
        );
    }
}

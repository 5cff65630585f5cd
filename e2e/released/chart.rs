//! The chart's values.

use serde_json::Value;

use super::{INPUTS, assert_none, from_yaml, read, recorded, schema::tightenings};
use crate::support::*;

/// A section may gain values. A default that is a list, or an empty map, may not gain anything.
fn assert_same_defaults(path: &str, released: &Value, today: &Value) {
    match released.as_object() {
        Some(section) if !section.is_empty() => {
            for (name, value) in section {
                assert_same_defaults(&format!("{path}.{name}"), value, &today[name]);
            }
        }
        _ => assert_eq!(released, today, "the default of {path}"),
    }
}

#[test]
fn values_keep_their_defaults() {
    assert_same_defaults(
        "values",
        &recorded("chart")["defaults"],
        &from_yaml(&read("config/chart/values.yaml")),
    );
}

#[test]
fn the_schema_accepts_all_that_it_did() {
    let today = serde_json::from_str(&read("config/chart/values.schema.json")).unwrap();
    assert_none(&tightenings("values", &recorded("chart")["schema"], &today));
}

#[test]
fn the_chart_renders_with_every_value_set() {
    let rendered = run(
        &mut command(
            "helm",
            &format!("template inforce config/chart -f {INPUTS}/values.yaml"),
        ),
        "",
    )
    .ok();
    assert!(rendered.contains("example.com/inforce:1"), "{rendered}");
}

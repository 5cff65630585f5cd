//! Finds what one JSON value has lost of another.

use serde_json::{Value, json};

use super::assert_none;

/// Stands in recorded data for text whose wording is no contract.
pub const ANY_TEXT: &str = "<text>";

/// An object may gain fields, and a list may gain items anywhere. All else must stay, the order of
/// items included.
pub fn losses(path: &str, released: &Value, today: &Value) -> Vec<String> {
    match (released, today) {
        (Value::Object(released), Value::Object(today)) => {
            let mut lost = Vec::new();
            for (name, value) in released {
                match today.get(name) {
                    Some(kept) => lost.extend(losses(&format!("{path}.{name}"), value, kept)),
                    None => lost.push(format!("{path}.{name} is gone")),
                }
            }
            lost
        }
        (Value::Array(released), Value::Array(today)) => lost_items(path, released, today),
        (Value::String(released), Value::String(today))
            if released == ANY_TEXT && !today.is_empty() =>
        {
            Vec::new()
        }
        // Lint may come to check more kinds, and a list of findings that grows has its count.
        (Value::Number(released), Value::Number(today))
            if (path.ends_with(".checked") || path.ends_with(".findingCount"))
                && today.as_u64() > released.as_u64()
                && released.as_u64() > Some(0) =>
        {
            Vec::new()
        }
        _ if released == today => Vec::new(),
        _ => vec![format!("{path} was {released}, and is {today}")],
    }
}

fn lost_items(path: &str, released: &[Value], mut unmatched: &[Value]) -> Vec<String> {
    let mut lost = Vec::new();
    for (index, item) in released.iter().enumerate() {
        let path = format!("{path}[{index}]");
        let candidates = unmatched
            .iter()
            .map(|candidate| losses(&path, item, candidate));
        // The nearest item gives the most useful message.
        match candidates
            .enumerate()
            .min_by_key(|(_, differences)| differences.len())
        {
            Some((position, differences)) if differences.is_empty() => {
                unmatched = &unmatched[position + 1..]
            }
            Some((_, differences)) => lost.extend(differences),
            None => lost.push(format!("{path} is gone, or has moved: {item}")),
        }
    }
    lost
}

#[test]
fn additions_are_allowed() {
    let released = json!({"a": [{"b": 1}, {"b": 2}], "why": ANY_TEXT});
    let today =
        json!({"new": 1, "why": "reworded", "a": [{"b": 0}, {"b": 1, "new": 1}, 7, {"b": 2}]});
    assert_none(&losses("", &released, &today));
}

#[test]
fn every_kind_of_loss_is_refused() {
    let cases = [
        (json!({"a": 1}), json!({"b": 1})),
        (json!({"a": null}), json!({})),
        (json!({"a": null}), json!({"a": false})),
        (json!({"a": {"b": 1}}), json!({"a": {"b": "1"}})),
        (json!({}), json!([])),
        (json!([]), json!(null)),
        (json!([1, 2]), json!([1])),
        (json!([1, 2]), json!([2, 1])),
        (json!([1, 1]), json!([1, 2])),
        (json!([{"a": 1, "b": 1}]), json!([{"a": 1}, {"b": 1}])),
        (json!("yes"), json!("no")),
        (json!(ANY_TEXT), json!("")),
        (json!([ANY_TEXT]), json!([{"text": "a"}])),
    ];
    for (released, today) in cases {
        assert!(
            !losses("", &released, &today).is_empty(),
            "{released} became {today}"
        );
    }
}

#[test]
fn a_loss_is_named_by_its_path() {
    let lost = losses(
        "run",
        &json!({"a": [{"b": 1, "c": 2}]}),
        &json!({"a": [{}, {"b": 1, "c": 3}]}),
    );
    assert_eq!(lost, ["run.a[0].c was 2, and is 3"]);
}

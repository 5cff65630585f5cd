//! An exclude that leaves nothing of its match.

use serde_json::Value;

use super::{Findings, Node, Rule, filters};
use crate::{
    base::json::holds_something,
    model::kyverno::{KindPattern, glob},
};

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    let (included, excluded) = (rule.get("match"), rule.get("exclude"));
    if included.has("all") || excluded.has("all") {
        return;
    }
    let (included, cuts) = (filters(&included), filters(&excluded));
    let cuts = || cuts.iter().filter(|cut| holds_something(cut.value));
    if included.iter().all(|filter| cuts().any(|cut| covers(cut, filter))) {
        findings.flag(Rule::MatchExcludeEmptySet, &excluded, "this excludes everything that the rule matches");
    } else if let Some(cut) = cuts().find(|cut| included.iter().any(|filter| filter.value == cut.value)) {
        findings.flag(Rule::MatchExcludeEmptySet, cut, "this excludes the whole of an equal entry in match");
    }
}

fn covers(cut: &Node<'_>, filter: &Node<'_>) -> bool {
    let (theirs, ours) = (&cut.value["resources"], &filter.value["resources"]);
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let names =
        |resources: &Value| [list(&resources["names"]), resources.get("name").into_iter().cloned().collect()].concat();
    // A list selects any of its items, so a longer one is wider.
    let within = |ours: Vec<Value>, theirs: Vec<Value>, covers: fn(&Value, &Value) -> bool| {
        theirs.is_empty() || (!ours.is_empty() && ours.iter().all(|own| theirs.iter().any(|their| covers(their, own))))
    };
    // A selector demands all of its items, so a longer one is narrower.
    let demands = |ours: &Value, theirs: &Value| {
        theirs.as_object().into_iter().flatten().all(|(key, value)| by_glob(value, &ours[key]))
    };
    let selector = |field: &str| {
        let (ours, theirs) = (&ours[field], &theirs[field]);
        demands(&ours["matchLabels"], &theirs["matchLabels"])
            && list(&theirs["matchExpressions"])
                .iter()
                .all(|requirement| list(&ours["matchExpressions"]).contains(requirement))
    };
    ["roles", "clusterRoles", "subjects"]
        .iter()
        .all(|field| within(list(&filter.value[field]), list(&cut.value[field]), Value::eq))
        && within(list(&ours["kinds"]), list(&theirs["kinds"]), by_kind)
        && within(names(ours), names(theirs), by_glob)
        && ["namespaces", "operations"].iter().all(|field| within(list(&ours[field]), list(&theirs[field]), by_glob))
        && demands(&ours["annotations"], &theirs["annotations"])
        && selector("selector")
        && selector("namespaceSelector")
}

fn by_glob(pattern: &Value, text: &Value) -> bool {
    pattern.as_str().zip(text.as_str()).is_some_and(|(pattern, text)| glob(pattern, text))
}

fn by_kind(wide: &Value, narrow: &Value) -> bool {
    wide.as_str().zip(narrow.as_str()).map(|(a, b)| (KindPattern::from(a), KindPattern::from(b))).is_some_and(
        |(wide, narrow)| {
            wide.covers(&narrow) && glob(&wide.group, &narrow.group) && glob(&wide.version, &narrow.version)
        },
    )
}

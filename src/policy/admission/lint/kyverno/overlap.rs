//! An exclude that leaves nothing of its match.

use serde_json::Value;

use super::{Findings, Node, Rule, filters, refusals};
use crate::{
    base::json::{holds_something, items},
    finding::Severity,
    model::kyverno::{KindPattern, glob},
};

pub fn check(findings: &mut Findings, rule: &Node<'_>) {
    let matched = rule.get("match");
    let excluded = rule.get("exclude");
    // Under `all` no entry selects anything alone, so entries cannot be compared one by one.
    if matched.has("all") || excluded.has("all") {
        return;
    }
    let matches = filters(&matched);
    let mut cuts = filters(&excluded);
    cuts.retain(|cut| holds_something(cut.value));

    let is_refused = refusals::calls_empty(&matched, &excluded);
    let severity = if is_refused {
        Severity::Error
    } else {
        Severity::Warning
    };
    if matches
        .iter()
        .all(|filter| is_covered_by_any(filter, &cuts))
    {
        let message = "this excludes everything that the rule matches";
        findings.flag_as(severity, Rule::MatchExcludeEmptySet, &excluded, message);
    } else if let Some(cut) = cuts.iter().find(|cut| equals_any(cut, &matches)) {
        let message = "this excludes the whole of an equal entry in match";
        findings.flag_as(severity, Rule::MatchExcludeEmptySet, cut, message);
    } else if is_refused {
        let message = "Kyverno will refuse this as \"matching an empty set\", which it is not; write both match and exclude with any";
        findings.flag(Rule::KyvernoRefuses, &excluded, message);
    }
}

fn is_covered_by_any(filter: &Node<'_>, others: &[Node<'_>]) -> bool {
    others.iter().any(|other| covers(other.value, filter.value))
}

fn equals_any(filter: &Node<'_>, others: &[Node<'_>]) -> bool {
    others.iter().any(|other| other.value == filter.value)
}

/// Whether the wide filter selects every request that the narrow one does.
fn covers(wide: &Value, narrow: &Value) -> bool {
    let covers_requesters = ["roles", "clusterRoles", "subjects"]
        .iter()
        .all(|field| list_covers(items(&wide[field]), items(&narrow[field]), Value::eq));
    covers_requesters && resources_cover(&wide["resources"], &narrow["resources"])
}

fn resources_cover(wide: &Value, narrow: &Value) -> bool {
    list_covers(items(&wide["kinds"]), items(&narrow["kinds"]), kind_covers)
        && list_covers(&names(wide), &names(narrow), glob_covers)
        && list_covers(
            items(&wide["namespaces"]),
            items(&narrow["namespaces"]),
            glob_covers,
        )
        && list_covers(
            items(&wide["operations"]),
            items(&narrow["operations"]),
            glob_covers,
        )
        && map_covers(&wide["annotations"], &narrow["annotations"])
        && selector_covers(&wide["selector"], &narrow["selector"])
        && selector_covers(&wide["namespaceSelector"], &narrow["namespaceSelector"])
}

fn names(resources: &Value) -> Vec<Value> {
    let mut names = items(&resources["names"]).to_vec();
    names.extend(resources.get("name").cloned());
    names
}

type ItemCovers = fn(wide: &Value, narrow: &Value) -> bool;

/// A list selects any of its items, so a longer one is wider. An empty one selects everything.
fn list_covers(wide: &[Value], narrow: &[Value], item_covers: ItemCovers) -> bool {
    if wide.is_empty() {
        return true;
    }
    !narrow.is_empty()
        && narrow
            .iter()
            .all(|item| wide.iter().any(|wider| item_covers(wider, item)))
}

/// A map demands all of its entries, so a longer one is narrower.
fn map_covers(wide: &Value, narrow: &Value) -> bool {
    let Value::Object(demands) = wide else {
        return true;
    };
    demands
        .iter()
        .all(|(key, pattern)| glob_covers(pattern, &narrow[key]))
}

fn selector_covers(wide: &Value, narrow: &Value) -> bool {
    let demanded = items(&wide["matchExpressions"]);
    let met = items(&narrow["matchExpressions"]);
    map_covers(&wide["matchLabels"], &narrow["matchLabels"])
        && demanded.iter().all(|requirement| met.contains(requirement))
}

fn glob_covers(pattern: &Value, text: &Value) -> bool {
    let (Value::String(pattern), Value::String(text)) = (pattern, text) else {
        return false;
    };
    glob(pattern, text)
}

fn kind_covers(wide: &Value, narrow: &Value) -> bool {
    let (Value::String(wide), Value::String(narrow)) = (wide, narrow) else {
        return false;
    };
    let wide = KindPattern::from(wide);
    let narrow = KindPattern::from(narrow);
    // `covers` takes an open group or version to agree, which is not sure enough for a finding.
    wide.covers(&narrow) && glob(&wide.group, &narrow.group) && glob(&wide.version, &narrow.version)
}

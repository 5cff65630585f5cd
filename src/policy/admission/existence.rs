//! Whether any request can be of a resource that a rule names.

use crate::{
    base::Name,
    catalog::{Catalog, Resource},
    model::vap::ResourceRule,
};

use super::resources::has;

/// Why none is of this one, in any of these of the rule's groups.
pub fn why_absent(
    rule: &ResourceRule,
    groups: &[Name],
    name: &str,
    catalog: &Catalog,
) -> Option<String> {
    let (plural, subresource) = name.split_once('/').unwrap_or((name, ""));
    if plural == "*" || groups.is_empty() || rule.api_versions.is_empty() {
        return None;
    }
    let is_named = |own: &&Resource| own.plural == plural && has(groups, &own.group);
    let named: Vec<&Resource> = catalog.resources.iter().filter(is_named).collect();
    let Some(first) = named.first() else {
        let may_have_a_crd = !groups.iter().all(|group| catalog.knows_all_of(group));
        if may_have_a_crd && plural == plural.to_lowercase() {
            return None;
        }
        // Only among Kubernetes' own, so that a status does not change with every new CRD.
        return Some(match Catalog::built_in().meant_by(plural) {
            Some(meant) => format!(
                "did you mean {}, in the group {:?}?",
                meant.plural, meant.group
            ),
            None => format!("these groups have no {plural}"),
        });
    };
    let serves = |own: &&Resource| {
        let mut versions = rule.api_versions.iter();
        versions.any(|version| version == "*" || own.serves(version))
    };
    let has_subresource = |own: &&Resource| own.subresources.iter().any(|own| own == subresource);
    if !named.iter().any(serves) {
        Some(format!(
            "the versions of {plural} are {}",
            first.versions.join(", ")
        ))
    } else if !matches!(subresource, "" | "*") && !named.iter().any(has_subresource) {
        Some(format!("{plural} has no subresource {subresource}"))
    } else {
        why_never_requested(rule, name, subresource)
    }
}

fn why_never_requested(rule: &ResourceRule, name: &str, subresource: &str) -> Option<String> {
    let operations: &[&str] = match (name, subresource) {
        ("pods/log", _) => return Some("admission sees no read, such as that of a log".into()),
        (_, "") => &["CREATE", "UPDATE", "DELETE"],
        ("pods/attach" | "pods/exec" | "pods/portforward", _) => &["CONNECT"],
        ("pods/binding" | "pods/eviction" | "serviceaccounts/token", _) => &["CREATE"],
        ("pods/ephemeralcontainers" | "pods/resize", _) | (_, "scale" | "status") => &["UPDATE"],
        _ => return None,
    };
    let is_selected = operations.iter().any(|own| has(&rule.operations, own));
    (!is_selected && !rule.operations.is_empty())
        .then(|| format!("a request for {name} is a {}", operations.join(" or ")))
}

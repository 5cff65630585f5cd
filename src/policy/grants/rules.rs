//! Rules that no request can match. A role may well be ready for a CRD or an API that is not there
//! yet, so only what is sure to be a mistake counts.

use super::kind_of_role;
use crate::{
    base::{
        Name,
        text::{join, nearest},
    },
    catalog::{Catalog, Resource, is_unserved},
    finding::{Finding, Path, Rule},
    rbac::{self, Role, VERBS, qualified},
};

pub fn check(catalog: &Catalog, role: &Role) -> Vec<Finding> {
    let mut found = Vec::new();
    // An aggregate's rules are those of others.
    if role.is_aggregated() || role.is_built_in() {
        return found;
    }
    for (index, rule) in role.rules.iter().enumerate() {
        let of_resources = rule
            .resources
            .iter()
            .filter_map(|own| why_no_resource(catalog, role, rule, own));
        let mistakes = Vec::from_iter(
            of_resources
                .chain(why_no_verbs(role, rule))
                .chain(why_no_name(rule)),
        );
        if !mistakes.is_empty() {
            let finding = Finding::new(
                Rule::MatchesNothing,
                kind_of_role(&role.key).object(&role.key),
                join(mistakes, "; "),
            );
            found.push(finding.at(Path::of(&["rules"]).index(index)));
        }
    }
    found
}

fn why_no_resource(
    catalog: &Catalog,
    role: &Role,
    rule: &rbac::Rule,
    written: &str,
) -> Option<String> {
    let (plural, subresource) = written.split_once('/').unwrap_or((written, ""));
    // The resource of this verb is an audience.
    let is_audience = rule.verbs[..] == ["request-serviceaccounts-token-audience"];
    if is_audience || plural == "*" || rule.api_groups.iter().any(|group| group == "*") {
        return None;
    }
    let is_in_role = !role.key.is_cluster();
    let not_in_a_role = || format!("{plural} belong to no namespace, so a Role cannot grant them");
    if rule
        .api_groups
        .iter()
        .any(|group| is_unserved(group, plural))
    {
        return is_in_role.then(not_in_a_role);
    }
    let mut groups = rule.api_groups.iter();
    let Some(resource) = groups.find_map(|group| catalog.by_plural(group, plural)) else {
        let why: Option<Vec<_>> = rule
            .api_groups
            .iter()
            .map(|group| why_not_in(catalog, group, plural))
            .collect();
        return why?.into_iter().next();
    };
    // A Namespace counts as inside itself, and `bind` or `use` is asked where the object is used.
    let is_asked_inside = resource.is_namespaces()
        || rule
            .verbs
            .iter()
            .any(|verb| verb == "bind" || verb == "use")
        || (resource.plural == "clusterroles" && rule.verbs.iter().any(|verb| verb == "*"));
    if is_in_role && !resource.namespaced && !is_asked_inside {
        return Some(not_in_a_role());
    }
    why_no_subresource(resource, subresource)
}

/// `None` if the group may have such a resource some day.
fn why_not_in(catalog: &Catalog, group: &str, plural: &str) -> Option<String> {
    let built_in = Catalog::built_in();
    let missing = format!("there is no resource {}", qualified(plural, group));
    let is_served = catalog.resources.iter().any(|own| own.group == group);
    let in_group = catalog
        .resolve(&qualified(plural, group))
        .ok()
        .filter(|own| own.group == group);
    let is_certain_of = |own: &&Resource| {
        !group.contains('.')
            || (is_served && catalog.knows_all_of(group))
            || nearest(group, [&*own.group]).is_some()
    };
    match in_group.or_else(|| built_in.meant_by(plural).filter(is_certain_of)) {
        Some(own) if own.group == group => Some(format!("{missing}, but there is {}", own.plural)),
        Some(own) => Some(format!(
            "{missing}, but there is {} in the group {:?}",
            own.plural, own.group
        )),
        None => (!group.contains('.')).then_some(missing),
    }
}

/// Some that are authorized, such as `finalizers`, are not served.
fn why_no_subresource(resource: &Resource, name: &str) -> Option<String> {
    if name == "*" {
        return Some(format!(
            "{}/* is no wildcard, so name each subresource",
            resource.plural
        ));
    }
    let served = resource.subresources.iter().map(Name::as_str);
    let meant = nearest(name, served).filter(|own| *own != name && name.len() > 2)?;
    // The kubelet has one of this name.
    (name != "stats").then(|| {
        format!(
            "{} has no subresource {name}, but it has {meant}",
            resource.plural
        )
    })
}

/// Other projects give verbs and names a meaning of their own.
fn is_on_built_in_resources(rule: &rbac::Rule) -> bool {
    let built_in = Catalog::built_in();
    let mut groups = rule.api_groups.iter();
    !rule.resources.is_empty() && groups.all(|group| built_in.knows_all_of(group))
}

fn why_no_name(rule: &rbac::Rule) -> Option<String> {
    let name = rule.resource_names.iter().find(|own| own.contains('*'))?;
    // A signer's name may end in one.
    let may_match = !is_on_built_in_resources(rule) || name.ends_with("/*");
    (!may_match).then(|| format!("resourceNames has no wildcards, so {name} is taken as a name"))
}

fn why_no_verbs(role: &Role, rule: &rbac::Rule) -> Vec<String> {
    let is_built_in = is_on_built_in_resources(rule);
    // Kubernetes' newer verbs are several words.
    let is_unknown = |verb: &&Name| !VERBS.contains(&verb.as_str()) && !verb.contains(['-', ':']);
    let unknown = rule.verbs.iter().filter(|_| is_built_in).filter(is_unknown);
    let mut mistakes = Vec::from_iter(unknown.map(|verb| {
        match nearest(verb, VERBS.into_iter().filter(|own| *own != "*")) {
            Some(meant) => format!("there is no verb {verb}, but there is {meant}"),
            None => format!("there is no verb {verb}"),
        }
    }));

    let is_role = |own: &Name| ["*", "roles", "clusterroles"].contains(&own.as_str());
    if is_built_in && !rule.resources.iter().any(is_role) {
        let of_roles = rule
            .verbs
            .iter()
            .filter(|own| *own == "bind" || *own == "escalate");
        mistakes
            .extend(of_roles.map(|verb| format!("{verb} is asked only of roles and clusterroles")));
    }

    let has =
        |rule: &rbac::Rule, verb: &str| rule.verbs.iter().any(|own| own == verb || own == "*");
    let is_only_named_create = rule.verbs[..] == ["create"]
        && !rule.resource_names.is_empty()
        && rule.resources.iter().all(|own| !own.contains(['/', '*']));
    if is_only_named_create
        && !role
            .rules
            .iter()
            .any(|own| has(own, "patch") || has(own, "update"))
    {
        mistakes.push("a request to create has no name for resourceNames to match".into());
    }
    mistakes
}

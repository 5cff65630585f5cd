//! PolicyExceptions that do nothing, or other than they seem to.

use std::collections::BTreeSet;

use super::{
    CEL_EXCEPTIONS, CEL_POLICIES, CLUSTER_POLICIES, CONTROLLER, EXCEPTION_KINDS, EXCEPTIONS,
    NAMESPACED_POLICIES, autogen, exceptions::is_honoured, policy_kinds,
};
use crate::{
    base::{Key, Name, text::join},
    finding::{Finding, Path, Rule},
    model::kyverno::{Exception, Exempted, Policy, PolicyRef},
    policy::{Context, Finder, LooksAt},
    snapshot::{Authority, Input, Inputs, Kind, Place, Snapshot, Table},
};

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::Relations(&EXCEPTION_KINDS),
    inputs,
    find,
};

fn inputs(_: Authority) -> Inputs {
    let has_exceptions =
        |snapshot: &Snapshot, namespace: &str| keys_within(snapshot, namespace).next().is_some();
    Inputs::from([
        Input::new(Place::Own, EXCEPTION_KINDS),
        Input::new(Place::Anywhere, policy_kinds().chain([CONTROLLER.kind()])).when(has_exceptions),
    ])
}

fn keys_within<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
) -> impl Iterator<Item = (Kind, &'a Key)> {
    EXCEPTION_KINDS.into_iter().flat_map(move |kind| {
        snapshot
            .keys_within(kind, namespace)
            .map(move |key| (kind, key))
    })
}

fn find(Context { snapshot, now, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    for (_, key) in
        keys_within(snapshot, namespace).filter(|&(kind, key)| !is_honoured(snapshot, kind, key))
    {
        let why = "Kyverno's flags accept no exceptions from this namespace";
        found.push(does_nothing(Rule::ExceptionIgnored, key, why));
    }
    for (key, exception) in snapshot.within(&EXCEPTIONS, namespace) {
        for (index, exempted) in exception.exceptions.iter().enumerate() {
            if let Some(why) = why_no_rule(snapshot, exempted) {
                let path = Path::of(&["spec", "exceptions"]).index(index);
                found.push(does_nothing(Rule::ExceptionWithoutPolicy, key, &why).at(path));
            }
        }
        found.extend(missed_copies(snapshot, key, exception));
        found.extend(ignored_operations(key, exception));
    }
    for (key, exception) in snapshot.within(&CEL_EXCEPTIONS, namespace) {
        if let Some(at) = exception.expires.filter(|&at| at <= now) {
            let why = format!("it expired at {at}");
            found.push(
                does_nothing(Rule::ExceptionExpired, key, &why)
                    .at(Path::of(&["spec", "expiresAt"])),
            );
        }
        for (index, policy) in exception.policies.iter().enumerate() {
            if is_missing(snapshot, policy) {
                let why = format!("there is no {} {}", policy.kind, policy.name);
                let path = Path::of(&["spec", "policyRefs"]).index(index);
                found.push(does_nothing(Rule::ExceptionWithoutPolicy, key, &why).at(path));
            }
        }
    }
    found
}

fn does_nothing(rule: Rule, exception: &Key, why: &str) -> Finding {
    Finding::new(
        rule,
        EXCEPTIONS.kind().object(exception),
        format!("does nothing: {why}"),
    )
}

fn ignored_operations(key: &Key, exception: &Exception) -> Vec<Finding> {
    let mut found = Vec::new();
    for (list, filters) in [
        ("any", &exception.r#match.any),
        ("all", &exception.r#match.all),
    ] {
        for (index, filter) in filters.iter().enumerate() {
            if filter.resources.narrows_operations() {
                let message =
                    "exempts every operation: Kyverno does not read this field of an exception";
                let path = Path::of(&["spec", "match", list])
                    .index(index)
                    .field("resources")
                    .field("operations");
                found.push(
                    Finding::new(
                        Rule::ExceptionOperations,
                        EXCEPTIONS.kind().object(key),
                        message,
                    )
                    .at(path),
                );
            }
        }
    }
    found
}

/// A controller is checked by a copy of the Pod rule, which has a name of its own.
fn missed_copies(snapshot: &Snapshot, key: &Key, exception: &Exception) -> Vec<Finding> {
    let kinds = exception
        .r#match
        .filters()
        .flat_map(|filter| &filter.resources.kinds);
    let listed: BTreeSet<&Name> = kinds.map(|own| &own.kind).collect();
    let mut found = Vec::new();
    for (index, exempted) in exception.exceptions.iter().enumerate() {
        let name = exempted.policy();
        let Some(policy) = snapshot.get(table_of(&name), &name) else {
            continue;
        };
        let controllers = autogen::controllers(policy);
        let named = policy
            .spec
            .rules
            .iter()
            .filter(|rule| exempted.names_rule(&rule.name));
        let (kinds, rules): (BTreeSet<Name>, BTreeSet<Name>) = named
            .flat_map(|rule| autogen::copies(rule, &controllers))
            .filter(|copy| listed.contains(&copy.kind.kind) && !exception.names(&name, &copy.rule))
            .map(|copy| (copy.kind.kind, copy.rule))
            .unzip();
        if !rules.is_empty() {
            let message = format!(
                "does not exempt a {}, which is checked by {}",
                join(kinds, " or "),
                join(rules, " and ")
            );
            let path = Path::of(&["spec", "exceptions"])
                .index(index)
                .field("ruleNames");
            found.push(
                Finding::new(
                    Rule::ExceptionMissesAutogen,
                    EXCEPTIONS.kind().object(key),
                    message,
                )
                .at(path),
            );
        }
    }
    found
}

fn table_of(policy: &Key) -> &'static Table<Policy> {
    if policy.is_cluster() {
        &CLUSTER_POLICIES
    } else {
        &NAMESPACED_POLICIES
    }
}

fn why_no_rule(snapshot: &Snapshot, exempted: &Exempted) -> Option<String> {
    let key = exempted.policy();
    let table = table_of(&key);
    if let Some(policy) = snapshot.get(table, &key) {
        return (!names_a_rule(exempted, policy))
            .then(|| format!("{key} has no rule of these names"));
    }
    // What could not be listed or read is not known to be missing.
    let is_missing =
        snapshot.unlisted(&[table.kind()]).is_empty() && !snapshot.contains(table.kind(), &key);
    is_missing.then(|| format!("there is no {} {key}", table.kind().name()))
}

/// One of the policy's own, or a copy that Kyverno makes of it.
fn names_a_rule(exempted: &Exempted, policy: &Policy) -> bool {
    let controllers = autogen::controllers(policy);
    policy.spec.rules.iter().any(|rule| {
        let copies = autogen::copies(rule, &controllers);
        exempted.names_rule(&rule.name) || copies.iter().any(|copy| exempted.names_rule(&copy.rule))
    })
}

/// Of a table's readable objects, in any namespace.
struct Names(BTreeSet<Name>);

fn is_missing(snapshot: &Snapshot, policy: &PolicyRef) -> bool {
    let mut tables = CEL_POLICIES.iter();
    let Some(table) = tables.find(|table| policy.kind == table.kind().name()) else {
        return true;
    };
    let names = snapshot.index(table, |policies| {
        Names(policies.iter().map(|(key, _)| key.name.clone()).collect())
    });
    let mut unreadable = snapshot.unreadable(table.kind());
    snapshot.unlisted(&[table.kind()]).is_empty()
        && !names.0.contains(&policy.name)
        && unreadable.all(|(key, _)| key.name != policy.name)
}

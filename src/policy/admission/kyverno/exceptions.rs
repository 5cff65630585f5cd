//! Which PolicyExceptions count, and which do nothing.

use std::collections::BTreeSet;

use super::{
    CEL_EXCEPTIONS, CEL_POLICIES, CLUSTER_POLICIES, CONTROLLER, EXCEPTION_KINDS, EXCEPTIONS,
    NAMESPACED_POLICIES, policy_kinds,
};
use crate::{
    base::{Key, Name},
    finding::{Finding, Path, Rule},
    model::kyverno::{Exempted, PolicyRef, glob},
    policy::{Context, Finder, LooksAt, admission::Coverage},
    snapshot::{Authority, Input, Inputs, Place, Snapshot},
};

pub static FINDER: Finder = Finder {
    looks_at: LooksAt::Relations(&EXCEPTION_KINDS),
    inputs,
    find,
};

const ANYWHERE: &str = "*";

/// The namespace whose exceptions count, which may be [`ANYWHERE`], or empty for none. Without
/// sight of Kyverno's flags every exception is taken to count, so that enforcement is never
/// overstated.
fn honoured_namespace(snapshot: &Snapshot) -> &str {
    match snapshot.only(&CONTROLLER) {
        Some(controller) => controller
            .exception_namespace
            .as_deref()
            .unwrap_or_default(),
        None => ANYWHERE,
    }
}

pub fn is_honoured(snapshot: &Snapshot, exception: &Key) -> bool {
    [ANYWHERE, &exception.namespace].contains(&honoured_namespace(snapshot))
}

/// The same, of a list that is in order of its keys.
pub fn honoured_among<'a, T>(snapshot: &Snapshot, sorted: &'a [(Key, T)]) -> &'a [(Key, T)] {
    let namespace = honoured_namespace(snapshot);
    if namespace == ANYWHERE {
        return sorted;
    }
    let start = sorted.partition_point(|(key, _)| key.namespace.as_str() < namespace);
    let end = sorted.partition_point(|(key, _)| key.namespace.as_str() <= namespace);
    &sorted[start..end]
}

/// An exception that counts reaches wherever its match says.
pub(super) fn honoured_inputs() -> Inputs {
    let from_anywhere = |snapshot: &Snapshot, _: &str| honoured_namespace(snapshot) == ANYWHERE;
    let from_one = |snapshot: &Snapshot, _: &str| honoured_namespace(snapshot) != ANYWHERE;
    let both_kinds = |place: Place| {
        Inputs::from([
            Input::reaching(place.clone(), &EXCEPTIONS),
            Input::new(place, [CEL_EXCEPTIONS.kind()]),
        ])
    };
    both_kinds(Place::Anywhere)
        .when(from_anywhere)
        .and(both_kinds(Place::Root(honoured_namespace)).when(from_one))
}

/// What is left once the exception has taken its share.
pub(super) fn cut(coverage: Coverage, exception: &Key, share: &Coverage) -> Coverage {
    coverage.minus(share, || {
        format!("PolicyException {exception} exempts requests").into()
    })
}

fn inputs(_: Authority) -> Inputs {
    let has_exceptions =
        |snapshot: &Snapshot, namespace: &str| keys_within(snapshot, namespace).next().is_some();
    Inputs::from([
        Input::new(Place::Own, EXCEPTION_KINDS),
        Input::new(Place::Anywhere, policy_kinds().chain([CONTROLLER.kind()])).when(has_exceptions),
    ])
}

fn keys_within<'a>(snapshot: &'a Snapshot, namespace: &'a str) -> impl Iterator<Item = &'a Key> {
    EXCEPTION_KINDS
        .into_iter()
        .flat_map(move |kind| snapshot.keys_within(kind, namespace))
}

fn find(Context { snapshot, now, .. }: Context<'_>, namespace: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    for key in keys_within(snapshot, namespace).filter(|key| !is_honoured(snapshot, key)) {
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

fn why_no_rule(snapshot: &Snapshot, exempted: &Exempted) -> Option<String> {
    let key = exempted.policy();
    let table = if key.is_cluster() {
        &CLUSTER_POLICIES
    } else {
        &NAMESPACED_POLICIES
    };
    if let Some(policy) = snapshot.get(table, &key) {
        let has_rule = policy
            .spec
            .rules
            .iter()
            .any(|rule| names_rule(exempted, &rule.name));
        return (!has_rule).then(|| format!("{key} has no rule of these names"));
    }
    // What could not be listed or read is not known to be missing.
    let is_missing =
        snapshot.unlisted(&[table.kind()]).is_empty() && !snapshot.contains(table.kind(), &key);
    is_missing.then(|| format!("there is no {} {key}", table.kind().name()))
}

/// The rule itself, or a copy that Kyverno makes of it.
fn names_rule(exempted: &Exempted, rule: &str) -> bool {
    let names = ["", "autogen-", "autogen-cronjob-"].map(|prefix| format!("{prefix}{rule}"));
    exempted
        .rule_names
        .iter()
        .any(|pattern| names.iter().any(|name| glob(pattern, name)))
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

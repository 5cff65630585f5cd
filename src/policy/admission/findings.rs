//! Admission objects that do nothing, because of what else is or is not there.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::{glob, honours_exception};
use crate::{
    base::Key,
    finding::{Finding, Path, Rule},
    model::{
        kyverno::{CelException, Exception, Policy},
        vap::Binding,
    },
    snapshot::{Kind, Snapshot},
};

/// Findings about the objects of one namespace, or about the cluster-scoped ones for `""`.
pub fn findings(snapshot: &Snapshot, scope: &str, now: Timestamp) -> Vec<Finding> {
    let mut found = Vec::new();
    // What could not be listed is not known to be missing.
    let listed = |kind: Kind| snapshot.unlisted(&[kind]).is_empty();
    let missing = |kind: Kind, key: &Key| listed(kind) && !snapshot.objects(kind).contains_key(key);

    let bindings = || snapshot.within::<Binding>(Kind::VapBinding, scope);
    for (key, binding) in bindings().filter(|(_, it)| missing(Kind::Vap, &Key::cluster(it.policy_name.clone()))) {
        let message = format!("does nothing: there is no ValidatingAdmissionPolicy {}", binding.policy_name);
        found.push(
            Finding::new(Rule::BindingWithoutPolicy, Kind::VapBinding.object(key), message)
                .at(Path::of(&["spec", "policyName"])),
        );
    }
    if scope.is_empty() && snapshot.gaps(&[Kind::VapBinding], &[]).is_empty() {
        let bound: BTreeSet<_> = bindings().map(|(_, binding)| &binding.policy_name).collect();
        let unbound = snapshot.objects(Kind::Vap).keys().filter(|key| !bound.contains(&key.name));
        found.extend(unbound.map(|key| {
            Finding::new(Rule::PolicyWithoutBinding, Kind::Vap.object(key), "does nothing: no binding names it")
        }));
    }

    for kind in [Kind::ClusterPolicy, Kind::Policy] {
        let unready = snapshot.within::<Policy>(kind, scope).filter(|(_, policy)| policy.unready);
        let message = "does nothing: Kyverno reports that it is not Ready";
        found.extend(unready.map(|(key, _)| {
            Finding::new(Rule::PolicyNotReady, kind.object(key), message).at(Path::of(&["status", "conditions"]))
        }));
    }

    let mut flag = |rule: Rule, key: &Key, path: &Path, message: &str| {
        found.push(Finding::new(rule, Kind::Exception.object(key), message).at(path.clone()))
    };
    let exceptions = snapshot.objects_in(Kind::Exception, scope).chain(snapshot.objects_in(Kind::CelException, scope));
    for (key, _) in exceptions.filter(|(key, _)| !honours_exception(snapshot, key)) {
        flag(
            Rule::ExceptionIgnored,
            key,
            &Path::default(),
            "does nothing: Kyverno's flags accept no exceptions from this namespace",
        );
    }
    for (key, exception) in snapshot.within::<Exception>(Kind::Exception, scope) {
        for (index, exempted) in exception.exceptions.iter().enumerate() {
            let (path, policy) = (Path::of(&["spec", "exceptions"]).index(index), exempted.policy());
            let kind = if policy.is_cluster() { Kind::ClusterPolicy } else { Kind::Policy };
            let names = |rule: &str| {
                let mut names =
                    ["", "autogen-", "autogen-cronjob-"].into_iter().map(|prefix| format!("{prefix}{rule}"));
                names.any(|name| exempted.rule_names.iter().any(|pattern| glob(pattern, &name)))
            };
            if missing(kind, &policy) {
                flag(
                    Rule::ExceptionWithoutPolicy,
                    key,
                    &path,
                    &format!("does nothing: there is no {} {policy}", kind.name()),
                );
            } else if snapshot
                .get::<Policy>(kind, &policy)
                .is_some_and(|it| !it.spec.rules.iter().any(|it| names(&it.name)))
            {
                flag(
                    Rule::ExceptionWithoutPolicy,
                    key,
                    &path,
                    &format!("does nothing: {policy} has no rule of these names"),
                );
            }
        }
    }
    for (key, exception) in snapshot.within::<CelException>(Kind::CelException, scope) {
        if let Some(at) = exception.expires.filter(|&at| at <= now) {
            flag(
                Rule::ExceptionExpired,
                key,
                &Path::of(&["spec", "expiresAt"]),
                &format!("does nothing: it expired at {at}"),
            );
        }
        for (index, named) in exception.policies.iter().enumerate() {
            let kind = Kind::CEL_POLICIES.iter().find(|kind| named.kind == kind.name());
            if kind.is_none_or(|&kind| listed(kind) && snapshot.objects(kind).keys().all(|it| it.name != named.name)) {
                let message = format!("does nothing: there is no {} {}", named.kind, named.name);
                flag(Rule::ExceptionWithoutPolicy, key, &Path::of(&["spec", "policyRefs"]).index(index), &message);
            }
        }
    }
    found
}

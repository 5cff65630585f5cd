//! Bindings to everybody, and to what does not exist.

use super::{SERVICE_ACCOUNTS, kind_of_role, object_of};
use crate::{
    base::{Key, Name},
    finding::{Finding, Path, Rule, Severity},
    rbac::{self, Binding, Role, Subject, SubjectKind, role_title},
    snapshot::{Kind, NAMESPACES, Scope, Snapshot},
};

/// Files need not declare these.
const KUBERNETES_NAMESPACES: [&str; 4] =
    ["default", "kube-node-lease", "kube-public", "kube-system"];

/// Files with no ServiceAccount are taken to hold only roles and bindings.
pub fn knows_accounts(snapshot: &Snapshot) -> bool {
    snapshot.catalog.is_live() || snapshot.count(SERVICE_ACCOUNTS.kind()) > 0
}

/// Likewise with no Namespace.
pub fn knows_namespaces(snapshot: &Snapshot) -> bool {
    struct IsAnyDeclared(bool);
    let index = snapshot.index(&NAMESPACES, |all| {
        IsAnyDeclared(all.iter().any(|(_, own)| !own.implied))
    });
    snapshot.catalog.is_live() || index.0
}

fn is_missing(snapshot: &Snapshot, kind: Kind, key: &Key, namespace: &str) -> bool {
    snapshot.unlisted_in(kind, &Scope::of(namespace)).is_none() && !snapshot.contains(kind, key)
}

pub fn check(snapshot: &Snapshot, binding: &Binding) -> Vec<Finding> {
    let mut found = Vec::new();
    let absent = if snapshot.catalog.is_live() {
        "does not exist"
    } else {
        "is not among the files"
    };
    let finding = |rule, message: String| Finding::new(rule, object_of(binding), message);

    let kind = kind_of_role(&binding.role);
    if is_missing(snapshot, kind, &binding.role, &binding.role.namespace) {
        let message = format!("{} {absent}", role_title(&binding.role));
        found.push(finding(Rule::MissingRole, message).at(Path::of(&["roleRef", "name"])));
    }
    for (index, subject) in binding.subjects.iter().enumerate() {
        let is_built_in = binding.is_built_in_for(subject);
        let path = || Path::of(&["subjects"]).index(index);
        if let Some(role) = snapshot
            .rbac
            .role(&binding.role)
            .filter(|_| subject.is_everyone())
            && let Some(severity) = exposure(binding, role, subject)
            // Kubernetes gives everyone no more than this, but its roles can be edited.
            && !(is_built_in && severity == Severity::Info)
        {
            let message = format!(
                "it gives {} to {subject}, which is {}",
                role_title(&role.key),
                who(subject)
            );
            found.push(Finding {
                severity,
                ..finding(Rule::GrantedToEveryone, message).at(path())
            });
        }
        let Some(home) = subject.home().filter(|_| !is_built_in) else {
            continue;
        };
        if is_namespace_missing(snapshot, &home) {
            let message = format!("it names {subject}, but the namespace {home} {absent}");
            found.push(finding(Rule::MissingNamespace, message).at(path()));
        } else if is_account_missing(snapshot, &subject.normalized()) {
            found.push(finding(Rule::MissingAccount, format!("{subject} {absent}")).at(path()));
        }
    }
    found
}

fn is_namespace_missing(snapshot: &Snapshot, name: &Name) -> bool {
    is_missing(
        snapshot,
        NAMESPACES.kind(),
        &Key::cluster(name.clone()),
        name,
    ) && !KUBERNETES_NAMESPACES.contains(&name.as_str())
        && knows_namespaces(snapshot)
}

fn is_account_missing(snapshot: &Snapshot, subject: &Subject) -> bool {
    let key = Key::new(subject.namespace.clone(), subject.name.clone());
    let may_be_elsewhere = !snapshot.catalog.is_live() && key.namespace == "kube-system";
    subject.kind == SubjectKind::ServiceAccount
        // Kubernetes makes it.
        && subject.name != "default"
        && !may_be_elsewhere
        && knows_accounts(snapshot)
        && is_missing(snapshot, SERVICE_ACCOUNTS.kind(), &key, &key.namespace)
}

fn who(subject: &Subject) -> &'static str {
    match subject.name.as_str() {
        "system:authenticated" => "every user and service account",
        "system:serviceaccounts" => "every pod",
        _ => "anybody who can reach the API server",
    }
}

/// How bad it is that everyone has the role. `None` if that is what it is for.
fn exposure(binding: &Binding, role: &Role, subject: &Subject) -> Option<Severity> {
    let is_read = |verb: &Name| ["get", "list", "watch"].contains(&verb.as_str());
    // A review stores nothing, and Kubernetes lets every pod read trust bundles.
    let is_public = |rule: &&rbac::Rule| {
        rule.resources.iter().all(|resource| {
            resource.starts_with("selfsubject")
                || (resource == "clustertrustbundles" && rule.verbs.iter().all(is_read))
        })
    };
    let mut on_objects = role.rules.iter().filter(|rule| !is_public(rule));
    let only_reads = on_objects
        .clone()
        .all(|rule| rule.verbs.iter().all(is_read));
    let is_harmless = only_reads && role.powers().is_empty();
    if role.rules.is_empty() || (is_harmless && binding.key.namespace == "kube-public") {
        None
    } else if on_objects.next().is_none() {
        Some(Severity::Info)
    } else if is_harmless && !subject.is_anonymous() {
        Some(Severity::Warning)
    } else {
        Some(Severity::Error)
    }
}

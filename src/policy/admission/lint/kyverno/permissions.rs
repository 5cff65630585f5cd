//! Whether Kyverno's controllers hold the rights that a rule needs. Needs a cluster.

use super::{Findings, Node, Policy, Rule, generate, has_variable, is_type, kind_of, kinds_of};
use crate::{
    base::{Key, Name, Truth},
    finding::Severity,
    model::kyverno::KindPattern,
    policy::admission::{kyverno::CONTROLLER, lint::Cluster},
    rbac::Identity,
    snapshot::Snapshot,
};

/// The users that Kyverno's controllers run as.
struct Controllers {
    admission: Identity,
    background: Identity,
    reports: Identity,
}

impl Controllers {
    /// As the admission controller's Deployment names them, or else as the chart does.
    fn of(snapshot: &Snapshot) -> Self {
        let flags = snapshot.only(&CONTROLLER);
        let namespace = &snapshot.settings.kyverno_namespace;
        let admission = flags.and_then(|flags| flags.service_account.as_deref());
        let background = flags.and_then(|flags| flags.background_user.as_deref());
        let reports = flags.and_then(|flags| flags.reports_user.as_deref());
        Self {
            admission: Identity::service_account(
                namespace,
                admission.unwrap_or("kyverno-admission-controller"),
            ),
            background: user_or_account(background, namespace, "kyverno-background-controller"),
            reports: user_or_account(reports, namespace, "kyverno-reports-controller"),
        }
    }
}

fn user_or_account(user: Option<&str>, namespace: &str, account: &str) -> Identity {
    match user {
        Some(user) => Identity::impersonated(user, &[] as &[&str]),
        None => Identity::service_account(namespace, account),
    }
}

/// The objects that a rule touches, and the place in the rule that names them.
struct Objects<'a> {
    at: Node<'a>,
    kind: KindPattern,
    key: Key,
}

impl Objects<'_> {
    fn has_definite_kind(&self) -> bool {
        let KindPattern {
            group,
            version,
            kind,
            ..
        } = &self.kind;
        let parts = [group.as_str(), version, kind, self.at.text()];
        !self.kind.is_wildcard() && !parts.into_iter().any(has_variable)
    }
}

/// What one controller must be allowed, and how much it matters if it is not.
struct Need<'a> {
    who: &'a Identity,
    verbs: &'a [&'a str],
    severity: Severity,
}

impl<'a> Need<'a> {
    fn required(who: &'a Identity, verbs: &'a [&'a str]) -> Self {
        Self {
            who,
            verbs,
            severity: Severity::Error,
        }
    }

    fn advised(who: &'a Identity, verbs: &'a [&'a str]) -> Self {
        Self {
            who,
            verbs,
            severity: Severity::Warning,
        }
    }
}

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let Some(cluster) = policy.cluster else {
        return;
    };
    let Controllers {
        admission,
        background,
        reports,
    } = Controllers::of(cluster.snapshot);

    if is_type(rule, "generate") {
        let body = rule.get("generate");
        for objects in generated(policy, &body) {
            if body.value["synchronize"] == true {
                let verbs = ["get", "create", "update", "delete"];
                check_need(
                    findings,
                    cluster,
                    &objects,
                    Need::required(&background, &verbs),
                );
                check_need(
                    findings,
                    cluster,
                    &objects,
                    Need::required(&admission, &["list", "get"]),
                );
            } else {
                check_need(
                    findings,
                    cluster,
                    &objects,
                    Need::required(&background, &["get", "create"]),
                );
            }
        }
    }
    for target in rule.get("mutate").list("targets") {
        check_need(
            findings,
            cluster,
            &mutated(policy, target),
            Need::required(&background, &["get", "update"]),
        );
    }
    if !is_type(rule, "verifyImages") {
        for kind in kinds_of(&rule.get("match")) {
            check_need(
                findings,
                cluster,
                &reported(kind),
                Need::advised(&reports, &["get", "list", "watch"]),
            );
        }
    }
}

fn generated<'a>(policy: &Policy<'_>, body: &Node<'a>) -> Vec<Objects<'a>> {
    let mut generated = Vec::new();
    for target in generate::targets(body) {
        let key = Key::new(namespace_of(policy, &target), Name::default());
        for at in target.get("cloneList").list("kinds") {
            generated.push(Objects {
                kind: at.text().into(),
                at,
                key: key.clone(),
            });
        }
        if target.has("kind") {
            generated.push(Objects {
                kind: kind_of(&target),
                at: target.get("kind"),
                key,
            });
        }
    }
    generated
}

fn mutated<'a>(policy: &Policy<'_>, target: Node<'a>) -> Objects<'a> {
    let name = literal_or_all(target.text_of("name"));
    Objects {
        kind: kind_of(&target),
        key: Key::new(namespace_of(policy, &target), name),
        at: target,
    }
}

/// A report is about a whole object, even where the rule matches a subresource.
fn reported(kind: Node<'_>) -> Objects<'_> {
    Objects {
        kind: KindPattern {
            subresource: Name::default(),
            ..kind.text().into()
        },
        key: Key::default(),
        at: kind,
    }
}

fn namespace_of(policy: &Policy<'_>, target: &Node<'_>) -> Name {
    match policy.namespace {
        Some(own) if !own.is_empty() => own.into(),
        _ => literal_or_all(target.text_of("namespace")),
    }
}

/// A computed namespace or name may be any, so only a grant for all of them will do.
fn literal_or_all(text: &str) -> Name {
    if has_variable(text) || text.contains(['*', '?']) {
        Name::default()
    } else {
        text.into()
    }
}

fn check_need(
    findings: &mut Findings,
    cluster: Cluster<'_>,
    objects: &Objects<'_>,
    need: Need<'_>,
) {
    if !objects.has_definite_kind() {
        return;
    }
    let Objects { at, kind, key } = objects;
    let Some(resource) = kind.resources(&cluster.snapshot.catalog).next() else {
        if need.severity == Severity::Error {
            let message = format!(
                "the cluster does not serve {}, so Kyverno can have no right to it",
                kind.kind
            );
            findings.flag(Rule::PermissionMissing, at, message);
        }
        return;
    };
    let subject = need.who.subject();
    let mut missing = Vec::new();
    for &verb in need.verbs {
        let action = resource.action(verb, &kind.subresource, key);
        match cluster.oracle.allows(need.who, action) {
            Truth::Yes => {}
            Truth::No => missing.push(verb),
            Truth::Unknown(why) => {
                let message = format!("could not check the rights of {subject}: {why}");
                findings.flag(Rule::CheckFailed, at, message);
            }
        }
    }
    if !missing.is_empty() {
        let action = resource.action(&missing.join(", "), &kind.subresource, key);
        let message = format!("{subject} may not {action}");
        findings.flag_as(need.severity, Rule::PermissionMissing, at, message);
    }
}

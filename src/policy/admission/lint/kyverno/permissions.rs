//! Whether Kyverno's controllers hold the rights that a rule needs. Needs a cluster.

use super::{Findings, Node, Policy, Rule, generate, has_variable, is_type, kind_of, kinds_of};
use crate::{
    base::{Key, Name, Truth},
    finding::Severity,
    model::kyverno::{Controller, KindPattern},
    policy::admission::lint::Cluster,
    rbac::Identity,
    snapshot::Kind,
};

struct Wanted<'a> {
    who: &'a Identity,
    verbs: &'a [&'a str],
    severity: Severity,
}

pub fn check(findings: &mut Findings, policy: &Policy<'_>, rule: &Node<'_>) {
    let Some(cluster) = policy.cluster else { return };
    let flags = cluster.snapshot.only::<Controller>(Kind::KyvernoController);
    let account = |name: &str| Identity::service_account(&cluster.snapshot.settings.kyverno_namespace, name);
    let user = |flag: Option<&Name>, default: &str| {
        flag.map_or_else(|| account(default), |name| Identity::impersonated(name, &[] as &[&str]))
    };
    let background = user(flags.and_then(|flags| flags.background_user.as_ref()), "kyverno-background-controller");
    let reports = user(flags.and_then(|flags| flags.reports_user.as_ref()), "kyverno-reports-controller");
    let admission =
        account(flags.and_then(|flags| flags.service_account.as_deref()).unwrap_or("kyverno-admission-controller"));
    let needed = |who, verbs| Wanted { who, verbs, severity: Severity::Error };
    // A computed namespace or name may be any, so only a grant for all of them will do.
    let place = |target: &Node<'_>, name: &str| {
        let literal =
            |text: &str| if has_variable(text) || text.contains(['*', '?']) { Name::default() } else { text.into() };
        Key::new(
            policy
                .namespace
                .filter(|own| !own.is_empty())
                .map_or_else(|| literal(target.text_of("namespace")), Name::new),
            literal(name),
        )
    };

    let body = rule.get("generate");
    let synchronize = body.value["synchronize"] == true;
    for target in generate::targets(&body).into_iter().filter(|_| is_type(rule, "generate")) {
        let listed = target.get("cloneList").list("kinds").map(|node| (KindPattern::from(node.text()), node));
        for (kind, at) in listed.chain(target.has("kind").then(|| (kind_of(&target), target.get("kind")))) {
            let verbs = if synchronize { &["get", "create", "update", "delete"][..] } else { &["get", "create"] };
            ask(findings, cluster, &at, &kind, &place(&target, ""), &needed(&background, verbs));
            if synchronize {
                ask(findings, cluster, &at, &kind, &place(&target, ""), &needed(&admission, &["list", "get"]));
            }
        }
    }
    for target in rule.get("mutate").list("targets") {
        let key = place(&target, target.text_of("name"));
        ask(findings, cluster, &target, &kind_of(&target), &key, &needed(&background, &["get", "update"]));
    }
    for node in kinds_of(&rule.get("match")).filter(|_| !is_type(rule, "verifyImages")) {
        let wanted = Wanted { who: &reports, verbs: &["get", "list", "watch"], severity: Severity::Warning };
        let kind = KindPattern { subresource: Name::default(), ..node.text().into() };
        ask(findings, cluster, &node, &kind, &Key::default(), &wanted);
    }
}

fn ask(
    findings: &mut Findings,
    cluster: Cluster<'_>,
    at: &Node<'_>,
    kind: &KindPattern,
    key: &Key,
    wanted: &Wanted<'_>,
) {
    if kind.is_wildcard()
        || [&kind.group, &kind.version, &kind.kind].iter().any(|part| has_variable(part))
        || has_variable(at.text())
    {
        return;
    }
    let Some(resource) = kind.resources(&cluster.snapshot.catalog).next() else {
        let message = format!("the cluster does not serve {}, so Kyverno can have no right to it", kind.kind);
        return findings.flag_if(wanted.severity == Severity::Error, Rule::PermissionMissing, at, &message);
    };
    let mut missing = Vec::new();
    for &verb in wanted.verbs {
        match cluster.oracle.allows(wanted.who, resource.action(verb, &kind.subresource, key)) {
            Truth::Yes => {}
            Truth::No => missing.push(verb),
            Truth::Unknown(why) => findings.flag(
                Rule::CheckFailed,
                at,
                format!("could not check the rights of {}: {why}", wanted.who.subject()),
            ),
        }
    }
    if !missing.is_empty() {
        let action = resource.action(&missing.join(", "), &kind.subresource, key);
        findings.flag_as(
            wanted.severity,
            Rule::PermissionMissing,
            at,
            format!("{} may not {action}", wanted.who.subject()),
        );
    }
}

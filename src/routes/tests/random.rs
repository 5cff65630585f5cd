//! Small random clusters, and changes to them.

use fastrand::Rng;

use super::*;
use crate::{snapshot::ROLE_BINDINGS, source::kinds};

pub const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];
pub const RULES: [&str; 43] = [
    "get secrets",
    "get secrets x",
    "create secrets",
    "get configmaps",
    "get pods",
    "create pods",
    "create pods/exec",
    "patch namespaces",
    "create persistentvolumes",
    "escalate,create roles,clusterroles.rbac",
    "delete roles,clusterroles.rbac",
    "create gitrepositories.source.toolkit.fluxcd.io",
    "delete gitrepositories.source.toolkit.fluxcd.io",
    "deletecollection gitrepositories.source.toolkit.fluxcd.io",
    "patch pods x",
    "create serviceaccounts/token x",
    "create serviceaccounts/token y",
    "impersonate serviceaccounts",
    "impersonate groups",
    "impersonate groups g",
    "impersonate users u1",
    "bind clusterroles.rbac shared",
    "bind clusterroles.rbac spare",
    "bind roles.rbac",
    "create rolebindings.rbac",
    "patch rolebindings,clusterrolebindings.rbac",
    "escalate,patch roles.rbac",
    "escalate,patch clusterroles.rbac shared",
    "get nodes/proxy",
    "create kustomizations.kustomize.toolkit.fluxcd.io",
    "patch gitrepositories.source.toolkit.fluxcd.io",
    "create applications.argoproj.io",
    "create appprojects.argoproj.io",
    "delete secrets x",
    "patch pods/ephemeralcontainers",
    "create clusterrolebindings.rbac",
    "bind clusterroles.rbac",
    "escalate roles.rbac",
    "create,patch roles,clusterroles.rbac",
    "create certificatesigningrequests.certificates.k8s.io",
    "create certificatesigningrequests/nodeclient.certificates.k8s.io",
    "create mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "* *.*",
];

/// Bindings and roles are the objects that these act on.
const RULES_OVER_RBAC: [&str; 13] = [
    "get secrets",
    "create pods",
    "bind roles.rbac",
    "bind roles.rbac; create rolebindings.rbac",
    "bind clusterroles.rbac shared",
    "bind clusterroles.rbac shared; patch rolebindings,clusterrolebindings.rbac",
    "bind clusterroles.rbac spare; create rolebindings.rbac",
    "bind clusterroles.rbac; patch clusterrolebindings.rbac spare",
    "create rolebindings.rbac",
    "patch rolebindings,clusterrolebindings.rbac",
    "escalate,patch roles.rbac",
    "escalate,patch clusterroles.rbac shared",
    "create serviceaccounts/token y",
];

/// `INFORCE_SEEDS` asks for more.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("INFORCE_SEEDS").map_or(300, |count| count.parse().unwrap())
}

pub fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn some_subject(random: &mut Rng) -> String {
    let namespace = pick(random, &NAMESPACES);
    match random.u8(..20) {
        0 => format!("@system:serviceaccounts:{namespace}"),
        1 if random.u8(..4) == 0 => pick(
            random,
            &["@system:serviceaccounts", "@system:authenticated"],
        )
        .into(),
        2 => "flux-system/kustomize-controller".into(),
        3..9 => format!("u{}", random.u8(..4)),
        9 => "@g".into(),
        _ => format!("{namespace}/{}", pick(random, &["x", "y"])),
    }
}

fn some_object(random: &mut Rng) -> String {
    let namespace = pick(random, &NAMESPACES);
    let place = if random.u8(..7) == 0 { "" } else { namespace };
    let subject = some_subject(random);
    match random.u8(..20) {
        0 | 1 => super::namespace(namespace, pick(random, &["", BASELINE])),
        2 | 3 => {
            let key = format!("{namespace}/{}", pick(random, &["x", "y"]));
            let spec = pick(random, &["", "", "volumes: [{hostPath: {path: /}}]"]);
            deployment_with(&key, "", "", spec)
        }
        4 => role_with("shared", pick(random, &RULES)),
        5 | 6 => bind(
            format!("{place}/shared").trim_start_matches('/'),
            "shared",
            &subject,
        ),
        7 if random.bool() => {
            let source = format!("{{name: r, namespace: {}}}", pick(random, &NAMESPACES));
            let spec = format!("spec: {{serviceAccountName: x, sourceRef: {source}}}");
            object(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                &format!("{namespace}/k"),
                &spec,
            )
        }
        // Nobody has these, but somebody may be able to bind them.
        8 => {
            let key = format!("{}/spare", pick(random, &["", namespace]));
            role_with(key.trim_start_matches('/'), pick(random, &RULES))
        }
        _ => may(&subject, place, pick(random, &RULES)),
    }
}

/// A right of one of a few subjects, or a role that others may be able to bind, join or rewrite.
pub fn some_rbac(random: &mut Rng) -> String {
    let subject = pick(random, &["u0", "u1", "b/y", "@system:serviceaccounts:b"]);
    let place = pick(random, &["", "", "a", "b"]);
    let key = |name| format!("{place}/{name}").trim_start_matches('/').to_owned();
    let rules = pick(random, &RULES_OVER_RBAC);
    match random.u8(..6) {
        0 => role_with("shared", rules),
        1 => role_with(&key("spare"), rules),
        2 => bind(&key("shared"), "shared", subject),
        3 => bind(&key("spare"), &key("spare"), subject),
        _ => may(subject, place, rules),
    }
}

/// Without Kubernetes' own roles, whose routes would hide most others.
pub fn some_cluster(random: &mut Rng) -> Snapshot {
    let namespaces =
        NAMESPACES.map(|name| namespace(name, pick(random, &["", BASELINE, BASELINE])));
    let objects = String::from_iter((0..random.usize(4..16)).map(|_| some_object(random)));
    let empty = Snapshot::new(Default::default(), kinds::offline_catalog());
    apply(&empty, &(namespaces.concat() + &objects))
}

pub fn some_change(random: &mut Rng, old: &Snapshot) -> Snapshot {
    let bindings = Vec::from_iter(old.keys(ROLE_BINDINGS.kind()).cloned());
    match random.choice(bindings).filter(|_| random.u8(..6) == 0) {
        Some(key) => {
            let mut new = old.clone();
            new.remove(ROLE_BINDINGS.kind(), &key);
            new
        }
        None => apply(old, &some_object(random)),
    }
}

pub fn some_goal(random: &mut Rng) -> Goal {
    match random.u8(..4) {
        0 => Goal::ClusterAdmin,
        1 => Goal::Any(vec![Action::resource("get", "", "configmaps")]),
        _ => reading_secrets(),
    }
}

mod attached;
mod members;

use super::*;
use crate::{
    base::Labels,
    crd::effective_policy::Mode,
    policy::Context,
    snapshot::Snapshot,
    testing::{NOW, object, snapshot},
};

/// `namespace/name[@revision] spec`, one policy a line, each newer than the one before.
fn mesh(policies: &str, more: &str) -> Snapshot {
    let mut manifests = String::new();
    for (age, line) in policies.lines().enumerate() {
        let (key, spec) = line.trim().split_once(' ').unwrap();
        let (key, labels) = match key.split_once('@') {
            Some((key, revision)) => (key, format!("istio.io/rev: {revision}")),
            None => (key, String::new()),
        };
        let metadata = format!(
            "metadata: {{labels: {{{labels}}}, creationTimestamp: '2024-01-01T00:00:{age:02}Z', "
        );
        let policy = object(
            "security.istio.io/v1",
            "PeerAuthentication",
            key,
            &format!("spec: {{{spec}}}"),
        );
        manifests += &policy.replace("metadata: {", &metadata);
    }
    snapshot(&(manifests + more))
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into()))
        .collect()
}

fn membership_of<'a>(mesh: &'a Snapshot, namespace: &str) -> Membership<'a> {
    membership(mesh, mesh.namespace(namespace).unwrap())
}

fn lookup(mesh: &Snapshot, namespace: &str, pod: &[(&str, &str)], port: Option<u16>) -> String {
    let setting = membership_of(mesh, namespace)
        .resolved()
        .unwrap()
        .lookup(&labels(pod), port);
    format!(
        "{} {}",
        setting.mode,
        setting.source_name().unwrap_or_default()
    )
}

fn found(mesh: &Snapshot, namespace: &str) -> Vec<String> {
    let findings = (FINDER.find)(Context::local(mesh, &mesh.rbac.to_oracle(), NOW), namespace);
    findings
        .iter()
        .map(|finding| format!("{} {}", finding.rule.id(), finding.object.key.name))
        .collect()
}

const LAYERS: &str = "istio-system/z mtls: {mode: STRICT}
    istio-system/a mtls: {mode: DISABLE}
    istio-system/picky selector: {matchLabels: {app: web}}, mtls: {mode: DISABLE}
    shop/unset mtls: {}
    shop/web selector: {matchLabels: {app: web}}, portLevelMtls: {80: {mode: DISABLE}, 81: {}}
    shop/narrow selector: {matchLabels: {app: web, v: '2'}}, mtls: {mode: PERMISSIVE}, portLevelMtls: {82: {mode: DISABLE}}
    shop/tier selector: {matchLabels: {tier: db}}, mtls: {mode: PERMISSIVE}";

#[test]
fn the_oldest_wins_each_level_and_unset_inherits() {
    let mesh = mesh(LAYERS, "");
    let web = [("app", "web"), ("v", "2"), ("tier", "db")];
    assert_eq!(
        lookup(&mesh, "istio-system", &web, None),
        "STRICT istio-system/z"
    );
    assert_eq!(lookup(&mesh, "shop", &web, Some(80)), "DISABLE shop/web");
    assert_eq!(
        [81, 82].map(|port| lookup(&mesh, "shop", &web, Some(port))),
        ["STRICT istio-system/z"; 2]
    );
    assert_eq!(
        lookup(&mesh, "shop", &web[2..], Some(80)),
        "PERMISSIVE shop/tier"
    );
}

#[test]
fn the_losers_are_found() {
    let mesh = mesh(LAYERS, "");
    assert_eq!(
        found(&mesh, "istio-system"),
        ["shadowed a", "root-selector-ignored picky"]
    );
    assert_eq!(
        found(&mesh, "shop"),
        [
            "ambient-differs web",
            "shadowed narrow",
            "partly-shadowed tier"
        ]
    );
}

#[test]
fn a_lookup_allocates_nothing() {
    let mesh = mesh(LAYERS, "");
    let shop = membership_of(&mesh, "shop");
    let web = labels(&[("app", "web")]);
    let lookup = || {
        assert_eq!(
            shop.resolved().unwrap().lookup(&web, Some(80)).mode,
            Mode::Disable
        )
    };
    assert_eq!(allocation_counter::measure(lookup).count_total, 0);
}

const REVISIONS: &str = "istio-system/canary@canary mtls: {mode: DISABLE}
    istio-system/all mtls: {mode: STRICT}
    old/p mtls: {}";
const CANARY_NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: new, labels: {istio.io/rev: canary, mesh: 'on'}}}\n---\n";

#[test]
fn a_policy_for_one_revision_is_hidden_from_the_others() {
    let mesh = mesh(REVISIONS, CANARY_NAMESPACE);
    let modes = ["old", "new"].map(|namespace| lookup(&mesh, namespace, &[], None));
    assert_eq!(
        modes,
        ["STRICT istio-system/all", "DISABLE istio-system/canary"]
    );
    assert_eq!(found(&mesh, "istio-system"), ["other-revision canary"]);
}

#[test]
fn discovery_selectors_hide_namespaces_and_the_root_too() {
    let selectors = "data: {mesh: 'discoverySelectors: [{matchLabels: {mesh: \"on\"}}]'}";
    let config = object("v1", "ConfigMap", "istio-system/istio", selectors);
    let mesh = mesh(REVISIONS, &(config + CANARY_NAMESPACE));
    assert_eq!(lookup(&mesh, "new", &[], None), "PERMISSIVE ");
    assert_eq!(membership_of(&mesh, "old"), Membership::Undiscovered);
    assert_eq!(found(&mesh, "old"), ["outside-discovery p"]);
}

#[test]
fn traps_for_clients_are_found() {
    let spec = "spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}, {port: 81}]}";
    let policies = "a/plain mtls: {mode: DISABLE}
        a/web selector: {matchLabels: {app: web}}, portLevelMtls: {80: {mode: STRICT}, 81: {}, 8080: {}}";
    let mesh = mesh(policies, &object("v1", "Service", "a/web", spec));
    assert_eq!(
        found(&mesh, "a"),
        ["strict-under-disable web", "service-port web"]
    );
}

#[test]
fn root_policies_attach_everywhere_unless_they_have_a_target() {
    let policies = [
        (
            "istio-system/picky",
            "spec: {selector: {matchLabels: {a: b}}}",
        ),
        (
            "istio-system/gate",
            "spec: {targetRef: {kind: Gateway, name: g}}",
        ),
        ("a/own", "spec: {action: DENY}"),
        ("b/other", "spec: {}"),
    ];
    let policies = policies
        .map(|(key, spec)| object("security.istio.io/v1", "AuthorizationPolicy", key, spec));
    let mesh = snapshot(&policies.concat());
    let listed = super::attached::Listed::new(&mesh, mesh.namespace("a").unwrap(), &[])
        .entries()
        .into_iter();
    let listed: Vec<_> = listed
        .map(|(_, entry)| format!("{} {}", entry.policy, entry.action.unwrap()))
        .collect();
    assert_eq!(listed, ["istio-system/picky ALLOW", "a/own DENY"]);
}

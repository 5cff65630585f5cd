use crate::{crd::effective_policy::Isolation, testing::*};

fn shop(specs: &[&str]) -> crate::snapshot::Snapshot {
    let policies = specs.iter().enumerate();
    let policies = policies.map(|(index, spec)| network_policy(&format!("shop/p{index}"), spec));
    snapshot(&(namespace("shop", "") + &String::from_iter(policies)))
}

/// Ingress, then egress.
fn isolation(cluster: &crate::snapshot::Snapshot) -> [Isolation; 2] {
    let status = status_of(cluster, "shop");
    [status.ingress, status.egress].map(|section| section.unwrap().isolation)
}

const DENY_ALL: &str = "podSelector: {}, policyTypes: [Ingress, Egress]";

#[test]
fn a_namespace_denies_by_default_only_if_nothing_opens_a_new_pod_to_all() {
    use Isolation::*;
    let web = "podSelector: {matchLabels: {app: web}}, ingress: [{}]";
    let not_db =
        "podSelector: {matchExpressions: [{key: db, operator: DoesNotExist}]}, ingress: [{}]";
    let dns = "policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}]}]";
    let internet = "policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0}}]}]";
    let halves =
        "ingress: [{from: [{ipBlock: {cidr: 0.0.0.0/1}}, {ipBlock: {cidr: 128.0.0.0/1}}]}]";
    let named = "ingress: [{from: [{namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: Exists}]}}]}]";
    let cases: [(&[&str], _); 11] = [
        (&[halves], [PartlyIsolated, Open]),
        (&[named], [PartlyIsolated, Open]),
        (&[], [Open, Open]),
        (&[""], [DeniedByDefault, Open]),
        (&["egress: []"], [DeniedByDefault, Open]),
        (&[web], [PartlyIsolated, Open]),
        (&[DENY_ALL, web, dns], [DeniedByDefault, DeniedByDefault]),
        (&[DENY_ALL, "ingress: [null]"], [Open, DeniedByDefault]),
        (&[DENY_ALL, not_db], [PartlyIsolated, DeniedByDefault]),
        (&[DENY_ALL, internet], [DeniedByDefault, PartlyIsolated]),
        (
            &["ingress: [{from: [{namespaceSelector: {}}]}]"],
            [PartlyIsolated, Open],
        ),
    ];
    for (specs, expected) in cases {
        assert_eq!(isolation(&shop(specs)), expected, "{specs:?}");
    }
}

#[test]
fn another_engine_makes_only_the_directions_unknown_that_it_can_overturn() {
    use Isolation::*;
    let with = |version, kind, key, spec| {
        let other = object(version, kind, key, &format!("spec: {{{spec}}}"));
        isolation(&apply(&shop(&[""]), &other))
    };
    let admin = "policy.networking.k8s.io/v1alpha1";
    let elsewhere = "subject: {namespaces: {matchLabels: {env: prod}}}";
    let cilium = |key| with("cilium.io/v2", "CiliumNetworkPolicy", key, "egress: [{}]");
    assert_eq!(cilium("shop/c"), [DeniedByDefault, Unknown]);
    assert_eq!(cilium("web/c"), [DeniedByDefault, Open]);
    assert_eq!(
        with(admin, "AdminNetworkPolicy", "a", ""),
        [Unknown, Unknown]
    );
    assert_eq!(
        with(admin, "AdminNetworkPolicy", "a", elsewhere),
        [DeniedByDefault, Open]
    );
    assert_eq!(
        with(admin, "BaselineAdminNetworkPolicy", "a", ""),
        [DeniedByDefault, Unknown]
    );
}

#[test]
fn what_the_server_would_refuse_is_unreadable_and_says_why() {
    for (spec, cause) in [
        (
            "ingress: [{form: []}]",
            "spec.ingress[0].form: unknown field",
        ),
        ("ingress: [{to: []}]", "an ingress rule takes from"),
        (
            "podSelector: {app: web}",
            "spec.podSelector.app: unknown field",
        ),
        ("policyTypes: [ingress]", "unknown variant"),
        ("ingress: [{from: [{}]}]", "needs a podSelector"),
        (
            "ingress: [{from: [{ipBlock: {cidr: 10.0.0.1}}]}]",
            "must be a range",
        ),
        ("ingress: [{ports: [{port: '80'}]}]", "in quotes"),
        (
            "ingress: [{ports: [{port: http, endPort: 90}]}]",
            "needs port to be a number",
        ),
        (
            "egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.0.0.0/8]}}]}]",
            "strictly inside",
        ),
    ] {
        let status = status_of(&shop(&[spec]), "shop");
        assert_eq!(
            (&*status.summary.ingress, status.ingress),
            ("Unknown", None)
        );
        assert!(
            status.findings[0].message.contains(cause),
            "{:?}",
            status.findings
        );
    }
}

#[test]
fn a_guardrail_reads_isolation_and_never_passes_on_an_unknown_one() {
    use crate::crd::guardrail::Verdict::*;
    let rail = guardrail("rail", "", &["effective.ingress.isolation != 'Open'"]);
    let other = object("cilium.io/v2", "CiliumNetworkPolicy", "shop/c", "spec: {}");
    let result = |specs, more: &str| {
        let cluster = apply(&shop(specs), &(rail.clone() + more));
        status_of(&cluster, "shop").guardrails[0].result
    };
    assert_eq!(
        [
            result(&[], ""),
            result(&[DENY_ALL], ""),
            result(&[DENY_ALL], &other)
        ],
        [Fail, Pass, Error]
    );
}

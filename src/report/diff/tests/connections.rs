use super::*;
use crate::testing::{deployment, istio, network_policy, peer_authentication, service};

const FROM_FRONT: &str = "podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {tier: front}}}], ports: [{port: 5432}]}]";

fn world() -> String {
    [
        namespace("shop", "istio-injection: enabled"),
        deployment("shop/web", "tier: front"),
        deployment("shop/batch", "tier: back"),
        deployment("shop/db", ""),
        network_policy("shop/db", FROM_FRONT),
    ]
    .concat()
}

/// Each as `risk subject before after`.
fn connections(old: &str, new: &str) -> Vec<String> {
    let changes = diff(old, new).changes.into_iter();
    let changes = changes.filter(|change| change.category == Category::Connection);
    let said = |own: Option<String>| own.unwrap_or_else(|| "-".into());
    let show = |own: Change| {
        format!(
            "{} {}: {}, {}",
            own.risk,
            own.subject,
            said(own.before),
            said(own.after)
        )
    };
    changes
        .map(|own| show(own).replace("shop/deployment/", ""))
        .collect()
}

#[test]
fn a_pod_that_is_relabelled_gains_a_connection_or_breaks_one() {
    let new = edited(
        &world(),
        &[
            ("app: web, tier: front", "app: web"),
            ("tier: back", "tier: front"),
        ],
    );
    assert_eq!(
        connections(&world(), &new),
        [
            "weakens batch -> db: -, allowed on 5432/TCP",
            "breaks web -> db: allowed on 5432/TCP, -"
        ]
    );
    let causes = said(&world(), &new);
    assert!(
        causes[0].starts_with("weakens: Deployment shop/batch") && causes[0].contains("opens"),
        "{causes:?}"
    );
}

#[test]
fn an_edit_of_a_policy_is_blamed_for_just_the_ports_that_it_moves() {
    let new = edited(&world(), &[("port: 5432", "port: 5433")]);
    assert_eq!(
        connections(&world(), &new),
        [
            "weakens web -> db: -, allowed on 5433/TCP",
            "tightens web -> db: allowed on 5432/TCP, -"
        ]
    );
    let causes = said(&world(), &new);
    assert!(
        causes.len() == 1 && causes[0].starts_with("weakens: NetworkPolicy shop/db"),
        "{causes:?}"
    );
}

#[test]
fn a_caller_that_changes_its_account_loses_what_the_mesh_allowed_it() {
    let spec =
        "selector: {matchLabels: {app: db}}, rules: [{from: [{source: {serviceAccounts: [web]}}]}]";
    let old = world() + &istio("AuthorizationPolicy", "shop/db", spec);
    let new = edited(
        &old,
        &[("serviceAccountName: web", "serviceAccountName: other")],
    );
    assert_eq!(
        connections(&old, &new),
        ["breaks web -> db: allowed on 5432/TCP, -"]
    );
}

#[test]
fn a_service_that_comes_to_lead_where_a_policy_refuses_breaks_its_callers() {
    let old = world() + &service("shop/db", "{port: 80, targetPort: 5432}");
    for edit in [
        ("targetPort: 5432", "targetPort: 6432"),
        ("selector: {app: db}", "selector: {app: vault}"),
    ] {
        let old = old.clone()
            + &deployment("shop/vault", "")
            + &network_policy("shop/vault", "podSelector: {matchLabels: {app: vault}}");
        let new = edited(&old, &[edit]);
        assert_eq!(
            connections(&old, &new),
            ["breaks web -> shop/service/db: allowed on 80/TCP, -"]
        );
        assert_eq!(diff(&old, &new).unrelated, 0);
    }
}

#[test]
fn a_pod_that_loses_a_label_may_lose_an_outside_address() {
    let rule = "podSelector: {matchLabels: {tier: front}}, policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 203.0.113.0/24}}]}]";
    let old = [
        deployment("shop/web", "tier: front"),
        network_policy("shop/out", rule),
        network_policy("shop/deny", "policyTypes: [Egress]"),
    ]
    .concat();
    let new = edited(&old, &[("app: web, tier: front", "app: web")]);
    assert_eq!(
        connections(&old, &new),
        ["breaks web -> 203.0.113.0/24: allowed on any port, -"]
    );
}

#[test]
fn joining_the_mesh_closes_nothing_by_itself() {
    let outside = edited(&world(), &[("istio-injection: enabled", "")]);
    assert_eq!(connections(&outside, &world()), NONE);
    assert_eq!(connections(&world(), &outside), NONE);
}

#[test]
fn a_workload_that_comes_or_goes_opens_and_closes_nothing() {
    let new = world() + &deployment("shop/new", "tier: front");
    assert_eq!(connections(&world(), &new), NONE);
    assert_eq!(connections(&new, &world()), NONE);
}

#[test]
fn the_first_workload_among_the_files_is_no_change_to_the_policies_there() {
    let policies = [
        namespace("shop", ""),
        peer_authentication("shop/all", "STRICT"),
        network_policy("shop/db", FROM_FRONT),
    ]
    .concat();
    assert_eq!(
        said(&policies, &(policies.clone() + &deployment("shop/new", ""))),
        NONE
    );
}

#[test]
fn a_crowd_of_callers_is_one_change_and_a_flood_is_counted() {
    let old = String::from_iter((0..60).map(|own| deployment(&format!("shop/w{own:02}"), "")));
    let found = connections(&old, &(old.clone() + &network_policy("shop/all", "")));
    assert_eq!(found[0], "tightens others: -, 1594 more connections");
    let crowd = "w00, w01, w02 and 56 more -> w03";
    assert!(found.iter().any(|own| own.contains(crowd)), "{found:?}");
}

//! What a namespace's AuthorizationPolicies come to.

use crate::{
    crd::{
        effective_policy::{Effect::*, EffectivePolicyStatus},
        guardrail::Verdict,
    },
    policy::{network, workloads},
    testing::*,
};

fn manifests(labels: &str, specs: &[&str]) -> String {
    let policies = specs.iter().enumerate();
    let policies =
        policies.map(|(index, spec)| istio("AuthorizationPolicy", &format!("shop/p{index}"), spec));
    namespace("shop", labels) + &deployment("shop/web", "") + &String::from_iter(policies)
}

fn status(specs: &[&str]) -> EffectivePolicyStatus {
    status_of(
        &snapshot(&manifests("istio-injection: enabled", specs)),
        "shop",
    )
}

#[test]
fn policies_are_summed_up_by_their_effect() {
    let from = |source| format!("rules: [{{from: [{{source: {{{source}}}}}]}}]");
    let cases: [(&[&str], _); 9] = [
        (&[], (AllowsAll, false)),
        (&[""], (DeniesAll, true)),
        (&["", "rules: [{}]"], (AllowsAll, false)),
        (
            &["rules: [{}]", "action: DENY, rules: [{}]"],
            (DeniesAll, true),
        ),
        (
            &["action: DENY", "action: AUDIT, rules: [{}]"],
            (AllowsAll, false),
        ),
        (&["selector: {matchLabels: {app: web}}"], (Rules, false)),
        (&[&from("namespaces: [shop]")], (Rules, true)),
        (&[&from("requestPrincipals: ['*']")], (Rules, true)),
        (&[&from("ipBlocks: [0.0.0.0/0]")], (Rules, false)),
    ];
    for (specs, expected) in cases {
        let found = status(specs).authorization.unwrap();
        assert_eq!(
            (found.effect, found.denies_by_default),
            expected,
            "{specs:?}"
        );
    }
}

#[test]
fn the_column_does_not_say_denies_all_of_workloads_outside_the_mesh() {
    assert_eq!(status(&[""]).summary.authorization, "denies all");
    let outside = status_of(&snapshot(&manifests("", &[""])), "shop");
    assert_eq!(outside.summary.authorization, "not in the mesh");
}

#[test]
fn a_status_does_not_repeat_the_value_of_a_header() {
    let rule = "rules: [{to: [{operation: {methods: [GET]}}], when: [{key: 'request.headers[x-key]', values: [secret]}]}]";
    assert_eq!(
        status(&[rule]).attached[0].rules,
        ["methods GET and a test of request.headers[x-key]"]
    );
}

#[test]
fn a_guardrail_on_findings_still_passes_under_the_released_rights() {
    let rail = guardrail(
        "rail",
        "",
        &[
            "size(effective.findings) == 0",
            "effective.mesh.coveredCount == 1",
        ],
    );
    let mut cluster = snapshot(
        &(manifests("istio-injection: enabled", &[])
            + &rail
            + &peer_authentication("shop/all", "STRICT")),
    );
    for kind in network::kinds().chain(workloads::kinds()) {
        cluster.set_state(kind, forbidden());
    }
    let results = status_of(&cluster, "shop").guardrails.into_iter();
    let results = Vec::from_iter(results.map(|own| (own.assertion, own.result)));
    assert_eq!(
        results,
        [("a1".into(), Verdict::Error), ("a0".into(), Verdict::Pass)]
    );
}

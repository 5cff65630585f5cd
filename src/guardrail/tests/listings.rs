use super::*;
use crate::{
    crd::{
        effective_policy::GuardrailResult,
        guardrail::Verdict::{self, *},
    },
    policy::workloads::WORKLOADS,
    testing::*,
};

const ONLY_SRE: &str = "whoCan('get', 'secrets').all(s, s.id == 'Group sre')";
const ONLY_WEB: &str = "whoCanReach('deploy/db').all(c, c.id == 'shop/deployment/web')";

fn guarded(spec: &str, expression: &str, more: &str) -> Snapshot {
    let shop = namespace("shop", "") + &may("@sre", "shop", "get secrets");
    snapshot(&(shop + &guardrail("rail", spec, &[expression]) + more))
}

fn result(cluster: &Snapshot) -> GuardrailResult {
    status_of(cluster, "shop").guardrails.remove(0)
}

fn verdict(expression: &str, more: &str) -> Verdict {
    result(&guarded("", expression, more)).result
}

fn rail(cluster: &Snapshot) -> &Guardrail {
    all(cluster).next().unwrap()
}

fn deployer() -> String {
    may("ci", "shop", "create deployments.apps")
}

#[test]
fn kubernetes_own_components_need_not_be_listed() {
    assert_eq!(verdict(ONLY_SRE, ""), Pass);
    assert_eq!(verdict("clusterAdmins().size() == 0", ""), Pass);
}

#[test]
fn a_failure_names_who_is_not_allowed_and_their_route() {
    let in_a_variable = "variables: [{name: all, expression: \"whoCan('get', 'secrets')\"}]";
    for (spec, expression) in [
        ("", ONLY_SRE),
        (in_a_variable, "variables.all.all(s, s.name == 'sre')"),
    ] {
        let result = result(&guarded(spec, expression, &deployer()));
        assert_eq!(result.message.unwrap(), "not allowed: User ci");
        assert!(
            result.bindings[0]
                .starts_with("User ci can create deployments in shop (RoleBinding shop/")
        );
    }
}

#[test]
fn a_long_list_is_cut_short_at_the_first_offenders() {
    let many =
        String::from_iter((0..200).map(|index| may(&format!("u{index}"), "shop", "get secrets")));
    let result = result(&guarded("", ONLY_SRE, &many));
    assert!(result.message.unwrap().ends_with(" and others"));
    assert_eq!(result.bindings.len(), 5);
    let all_but_one = "whoCan('get', 'secrets').all(s, s.name != 'u150')";
    assert_eq!(verdict(all_but_one, &many), Fail);
}

#[test]
fn direct_leaves_out_those_who_must_go_round() {
    let of_direct = "whoCan('get', 'secrets').filter(s, s.direct).all(s, s.name == 'sre')";
    assert_eq!(verdict(of_direct, &deployer()), Pass);
    assert_eq!(
        verdict(
            of_direct,
            &may("ci", "shop", "create pods; get secrets one")
        ),
        Fail
    );
}

#[test]
fn a_rolebinding_gives_nothing_that_is_cluster_wide() {
    let nobody = "whoCan('delete', 'nodes').size() == 0";
    assert_eq!(verdict(nobody, &may("ci", "shop", "delete nodes")), Pass);
    assert_eq!(verdict(nobody, &may("ci", "", "delete nodes")), Fail);
}

#[test]
fn what_was_not_read_spoils_a_pass_but_not_a_failure() {
    let blind = |more: &str| {
        with_state(
            &guarded("", ONLY_SRE, more),
            WORKLOADS[0].kind(),
            forbidden(),
        )
    };
    assert_eq!(result(&blind("")).result, Error);
    assert_eq!(result(&blind(&deployer())).result, Fail);
}

#[test]
fn a_listing_that_could_never_find_anybody_is_a_mistake() {
    for (expression, words) in [
        ("whoCan('read', 'secrets') == []", "not a verb"),
        ("whoCan('get', 'secrests') == []", "did you mean secrets?"),
        (
            "whoCan('get', 'secrets/db') == []",
            "a name is the third argument",
        ),
        (
            "['get'].all(v, whoCan(v, 'secrets') == [])",
            "takes literals",
        ),
        (
            "whoCan('get', 'secrets').all(s, s.kind != 'user')",
            "did you mean User?",
        ),
        (
            "whoCan('get', 'secrets').all(s, s.nmae != 'x')",
            "did you mean name?",
        ),
        ("whoCanReach('db') == []", "as in deployment/db"),
    ] {
        let errors = rail(&guarded("", expression, "")).errors().join("; ");
        assert!(errors.contains(words), "{expression}: {errors}");
    }
    let custom = guarded("", "whoCan('get', 'widgets.example.com') == []", "");
    assert_eq!(result(&live(&custom)).result, Error);
}

#[test]
fn only_a_test_of_each_entry_on_its_own_is_an_allow_list() {
    let readers = "whoCan('get', 'secrets')";
    for (expression, is_one) in [
        ("L.all(s, s.direct)", true),
        (
            "!L.filter(s, s.direct).exists(s, s.name == 'x') && clusterAdmins().all(s, false)",
            true,
        ),
        ("L.exists(s, s.direct)", false),
        ("!L.all(s, s.direct)", false),
        ("L.all(s, s.direct) || L.all(s, !s.direct)", false),
        ("L.all(s, L.size() < 3)", false),
        ("L.all(s, effective.findings == [])", false),
        ("[1].all(s, true)", false),
    ] {
        let cluster = guarded("", &expression.replace('L', readers), "");
        assert_eq!(
            rail(&cluster).assertions()[0].is_allow_list(),
            is_one,
            "{expression}"
        );
    }
}

fn shop_with(ingress: &str) -> String {
    let policy = format!("podSelector: {{matchLabels: {{app: db}}}}, ingress: [{ingress}]");
    let workloads = ["shop/db", "shop/web", "shop/cart"].map(|key| deployment(key, ""));
    workloads.concat() + &network_policy("shop/db", &policy)
}

#[test]
fn callers_are_listed_with_what_they_reach() {
    let from = |app| {
        format!(
            "{{from: [{{podSelector: {{matchLabels: {{app: {app}}}}}}}], ports: [{{port: 8080}}]}}"
        )
    };
    assert_eq!(verdict(ONLY_WEB, &shop_with(&from("web"))), Pass);
    let result = result(&guarded("", ONLY_WEB, &shop_with(&from("cart"))));
    assert_eq!(
        result.bindings,
        ["shop/deployment/cart can reach shop/deployment/db on 8080/TCP"]
    );
    assert_eq!(verdict(ONLY_WEB, &shop_with("{}")), Fail);
}

#[test]
fn a_destination_that_is_not_there_is_no_pass() {
    assert_eq!(verdict(ONLY_WEB, &deployment("shop/web", "")), Error);
}

#[test]
fn a_caller_that_another_engine_decides_on_is_neither_pass_nor_failure() {
    let spec = "spec: {endpointSelector: {}, ingress: [{}]}";
    let other = object("cilium.io/v2", "CiliumNetworkPolicy", "shop/c", spec);
    assert_eq!(verdict(ONLY_WEB, &(shop_with("") + &other)), Error);
}

#[test]
fn an_exemption_covers_what_it_names_until_it_lapses() {
    let with = |exemption: &str| {
        let spec = format!("exemptions: [{{reason: r, owner: o, {exemption}}}]");
        result(&guarded(&spec, ONLY_SRE, &deployer())).result
    };
    // It is the start of 2025.
    for (exemption, expected) in [
        ("expires: '2025-01-02'", Exempt),
        ("expires: '2025-01-01'", Fail),
        ("expires: '2025-01-01T00:30:00+01:00'", Fail),
        ("expires: '2025-13-01'", Fail),
        (
            "expires: '2026-01-01', namespaces: [shop], assertions: [a0]",
            Exempt,
        ),
        ("expires: '2026-01-01', namespaces: [other]", Fail),
        ("expires: '2026-01-01', assertions: [other]", Fail),
        ("expires: '2026-01-01', subjects: [User ci]", Exempt),
        ("expires: '2026-01-01', subjects: [User other]", Fail),
        ("expires: '2026-01-01', subjects: []", Fail),
        ("expires: '2026-01-01', namespaces: []", Fail),
        ("expires: '2026-01-01', assertions: []", Fail),
    ] {
        assert_eq!(with(exemption), expected, "{exemption}");
    }
}

#[test]
fn an_exempt_subject_is_no_cover_for_another() {
    let spec = "exemptions: [{reason: r, owner: o, expires: '2026-01-01', subjects: [User ci]}]";
    let both = deployer() + &may("eve", "shop", "list secrets");
    assert_eq!(
        result(&guarded(spec, ONLY_SRE, &both)).message.unwrap(),
        "not allowed: User eve"
    );
}

#[test]
fn a_mistake_in_an_exemption_is_named() {
    let spec = "exemptions: [{reason: r, owner: o, expires: '2026-02-30', assertions: [a1]}]";
    let expected = [
        "spec.exemptions[0].expires: 2026-02-30 is no date; write one as 2027-03-01",
        "spec.exemptions[0].assertions: there is no assertion a1; did you mean a0?",
    ];
    assert_eq!(rail(&guarded(spec, "true", "")).errors(), expected);
}

#[test]
fn counting_rules_tells_a_deny_all_from_an_allow_all() {
    let denies = "effective.attached.exists(a, a.action == 'ALLOW' && size(a.rules) == 0)";
    let never_opens = "!effective.attached.exists(a, a.rules.exists(r, size(r) == 0))";
    for (spec, expected) in [("", Pass), ("rules: [{}]", Fail)] {
        let policy = istio("AuthorizationPolicy", "shop/p", spec);
        assert_eq!(
            [denies, never_opens].map(|own| verdict(own, &policy)),
            [expected; 2]
        );
    }
}

#[test]
fn network_policies_can_be_counted() {
    let has_one = "effective.networkPolicies.size() > 0";
    assert_eq!(verdict(has_one, ""), Fail);
    assert_eq!(
        verdict(has_one, &network_policy("shop/p", "podSelector: {}")),
        Pass
    );
}

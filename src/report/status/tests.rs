use super::*;
use crate::{
    base::{SyncState, Truth},
    catalog::Resource,
    crd::{
        effective_policy::{Mode, MtlsSummary},
        status::truth_of,
    },
    policy::{
        admission::kyverno::CLUSTER_POLICIES, mesh::PEER_AUTHENTICATIONS, workloads::SERVICES,
    },
    schema::Schemas,
    testing::*,
};

const POLICY: &str = "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: labels}, spec: {rules: [
    {name: team, match: {any: [{resources: {kinds: [Service]}}]}, validate: {failureAction: Enforce, deny: {}}}]}}\n---\n";

fn shop() -> Snapshot {
    snapshot(
        &[
            namespace("shop", ""),
            namespace("kube-system", ""),
            peer_authentication("shop/all", "STRICT"),
        ]
        .concat(),
    )
}

fn exception(key: &str, policy: &str, rule_names: &str) -> String {
    let exempted = format!("exceptions: [{{policyName: {policy}, ruleNames: {rule_names}}}]");
    let spec =
        format!("spec: {{{exempted}, match: {{any: [{{resources: {{namespaces: [shop]}}}}]}}}}");
    object("kyverno.io/v2", "PolicyException", key, &spec)
}

fn is_ready(status: &EffectivePolicyStatus) -> bool {
    truth_of(&status.conditions[0]) == Truth::Yes
}

fn affected_by(manifests: &str) -> Affected {
    let old = apply(
        &shop(),
        &[namespace("istio-system", ""), namespace("web", "")].concat(),
    );
    affected(&old, &apply(&old, manifests), Authority::LocalRbac)
}

#[test]
fn a_kind_that_was_not_fetched_is_not_taken_to_be_absent() {
    let with = |state| {
        status_of(
            &with_state(&shop(), PEER_AUTHENTICATIONS.kind(), state),
            "shop",
        )
    };
    let (not_fetched, absent) = (with(SyncState::NotFetched), with(SyncState::Absent));
    assert_eq!(
        (not_fetched.summary.mtls, is_ready(&not_fetched)),
        (MtlsSummary::Unknown, false)
    );
    assert_eq!(
        (absent.summary.mtls, is_ready(&absent)),
        (MtlsSummary::None, true)
    );
}

#[test]
fn a_gap_in_one_section_leaves_the_others_known() {
    let status = status_of(&with_state(&shop(), SERVICES.kind(), forbidden()), "shop");
    assert_eq!(
        (status.summary.mtls, is_ready(&status)),
        (MtlsSummary::Mode(Mode::Strict), false)
    );
}

#[test]
fn an_unreadable_exception_in_another_namespace_is_a_gap() {
    let cluster = apply(
        &shop(),
        &(POLICY.to_owned() + &exception("kyverno/slip", "labels", "'*'")),
    );
    let status = status_of(&cluster, "shop");
    assert!(!is_ready(&status));
    assert!(
        status.conditions[0]
            .message
            .contains("PolicyException/kyverno/slip is unreadable")
    );
}

#[test]
fn an_unreadable_policy_of_one_namespace_is_no_gap_in_another() {
    let cluster = apply(&shop(), &peer_authentication("web/slip", "STRICKT"));
    assert_eq!(
        ["shop", "web"].map(|name| is_ready(&status_of(&cluster, name))),
        [true, false]
    );
    assert_eq!(findings_of(&cluster, "web"), ["unreadable slip"]);
}

#[test]
fn a_schema_that_could_not_be_fetched_is_a_gap_where_it_is_wanted() {
    let rule = "{name: r, match: {any: [{resources: {kinds: [Pod]}}]}, mutate: {patchStrategicMerge: {spec: {a: b}}}}";
    let cluster = apply(
        &shop(),
        &object(
            "kyverno.io/v1",
            "Policy",
            "shop/p",
            &format!("spec: {{rules: [{rule}]}}"),
        ),
    );
    let oracle = cluster.rbac.to_oracle();
    let none = Schemas::default();
    let context = Context {
        schemas: Some(&none),
        ..Context::local(&cluster, &oracle, NOW)
    };
    let gaps = |name| gaps(&Facts::new(context, cluster.namespace(name).unwrap())).len();
    assert_eq!(["shop", "kube-system"].map(gaps), [1, 0]);
}

#[test]
fn a_namespace_s_own_policy_affects_it_alone() {
    let affected = affected_by(&peer_authentication("web/all", "DISABLE"));
    assert_eq!(
        (Vec::from_iter(affected.directly), affected.indirectly.len()),
        (vec!["web".into()], 0)
    );
}

#[test]
fn a_policy_of_the_root_namespace_affects_them_all() {
    assert_eq!(
        affected_by(&peer_authentication("istio-system/all", "DISABLE"))
            .indirectly
            .len(),
        4
    );
}

#[test]
fn a_kind_that_nothing_names_affects_no_namespace() {
    let mut new = shop();
    new.catalog = new.catalog.with([Resource {
        plural: "widgets".into(),
        ..Resource::default()
    }]);
    assert_eq!(affected(&shop(), &new, Authority::LocalRbac).all().len(), 0);
}

#[test]
fn rbac_affects_no_namespace_that_asks_no_questions() {
    assert_eq!(
        affected_by(&binding("shop/b", "admin", "jane")).all().len(),
        0
    );
}

#[test]
fn executors_are_listed_with_those_that_lack_a_right_first() {
    let executors = [
        executor("shop/a-fine", "needs: [{path: /version, verbs: [get]}]"),
        executor("shop/b-unknown", "needs: [{kind: Widget, verbs: [get]}]"),
        executor(
            "shop/c-denied",
            "needs: [{resource: secrets, verbs: [get]}]",
        ),
    ];
    let status = status_of(&apply(&shop(), &executors.concat()), "shop");
    let names: Vec<_> = status
        .executors
        .iter()
        .map(|executor| executor.name.as_str())
        .collect();
    assert_eq!(
        (names, status.summary.executors.as_str()),
        (vec!["c-denied", "b-unknown", "a-fine"], "1/3")
    );
}

#[test]
fn a_policy_that_kyverno_calls_unready_is_found_once_for_the_cluster() {
    let unready = POLICY.replace(
        "spec: {rules",
        "status: {conditions: [{type: Ready, status: 'False'}]}, spec: {rules",
    );
    let cluster = apply(&shop(), &unready);
    assert_eq!(
        findings_of(&cluster, "kube-system"),
        ["policy-not-ready labels"]
    );
    assert_eq!(findings_of(&cluster, "shop"), [""; 0]);
}

#[test]
fn an_exception_for_no_policy_or_no_rule_is_found() {
    let exceptions = [
        ("a", "lables", "[team]"),
        ("b", "labels", "[owner]"),
        ("c", "labels", "['t*']"),
    ];
    let exceptions =
        exceptions.map(|(name, policy, rules)| exception(&format!("shop/{name}"), policy, rules));
    let cluster = apply(&shop(), &(POLICY.to_owned() + &exceptions.concat()));
    assert_eq!(
        findings_of(&cluster, "shop"),
        ["exception-without-policy a", "exception-without-policy b"]
    );
}

#[test]
fn a_policy_that_cannot_be_listed_is_not_called_missing() {
    let cluster = apply(&shop(), &exception("shop/a", "labels", "[team]"));
    assert_eq!(
        findings_of(
            &with_state(&cluster, CLUSTER_POLICIES.kind(), forbidden()),
            "shop"
        ),
        [""; 0]
    );
}

#[test]
fn an_exception_that_kyverno_s_flags_ignore_is_found_and_exempts_nothing() {
    let pod = "containers: [{args: [--enablePolicyException, --exceptionNamespace=kyverno]}]";
    let spec = format!("spec: {{template: {{spec: {{{pod}}}}}}}");
    let controller = object(
        "apps/v1",
        "Deployment",
        "kyverno/kyverno-admission-controller",
        &spec,
    );
    let cluster = apply(
        &shop(),
        &[
            POLICY,
            &controller,
            &exception("shop/a", "labels", "[team]"),
        ]
        .concat(),
    );
    assert_eq!(findings_of(&cluster, "shop"), ["exception-ignored a"]);
    assert_eq!(status_of(&cluster, "shop").admission_count, 1);
}

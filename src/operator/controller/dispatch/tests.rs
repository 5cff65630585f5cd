use super::*;
use crate::{
    base::SyncState,
    catalog::Resource,
    rbac::{Action, Identity, Question},
    snapshot::ROLES,
    testing::{
        self, NEEDS_PODS, apply, authorized_executor as published, binding, forbidden, namespace,
        object, peer_authentication, snapshot, with_state,
    },
};

const CI: &str = "system:serviceaccount:shop:ci";

fn cluster() -> Snapshot {
    snapshot(
        &["istio-system", "shop", "web"]
            .map(|name| namespace(name, ""))
            .concat(),
    )
}

fn effective_policy(namespace: &str) -> String {
    object(
        "inforce.dev/v1alpha1",
        "EffectivePolicy",
        &format!("{namespace}/default"),
        "spec: {}",
    )
}

/// Each object once, with `!` if it is urgent and `?` if it is in doubt.
fn shown(orders: Orders) -> Vec<String> {
    let mut shown = Vec::new();
    for (work, _) in &orders {
        let own = || orders.iter().filter(|(other, _)| other == work);
        let mut text = match work {
            Work::Executor(key) => format!("executor {key}"),
            Work::Namespace(name) => name.to_string(),
            Work::Guardrail(name) => format!("guardrail {name}"),
        };
        if own().any(|(_, order)| matches!(order, Reconcile(Urgent) | Examine(Urgent))) {
            text.push('!');
        }
        if own().any(|(_, order)| matches!(order, Doubt(_))) {
            text.push('?');
        }
        if !shown.contains(&text) {
            shown.push(text);
        }
    }
    shown
}

fn after(old: &Snapshot, manifests: &str) -> Vec<String> {
    shown(changes(old, &apply(old, manifests)))
}

#[test]
fn a_namespace_s_own_change_is_urgent_and_goes_nowhere_else() {
    assert_eq!(
        after(&cluster(), &peer_authentication("shop/all", "STRICT")),
        ["shop!"]
    );
}

#[test]
fn a_mesh_wide_change_is_routine_everywhere_else() {
    assert_eq!(
        after(
            &cluster(),
            &peer_authentication("istio-system/all", "STRICT")
        ),
        ["istio-system!", "shop", "web"]
    );
}

#[test]
fn an_exception_reaches_the_namespaces_that_it_names_and_named() {
    let exception = |namespace| {
        let spec = format!(
            "spec: {{exceptions: [{{policyName: p}}], match: {{any: [{{resources: {{namespaces: [{namespace}]}}}}]}}}}"
        );
        object("kyverno.io/v2", "PolicyException", "shop/own", &spec)
    };
    assert_eq!(after(&cluster(), &exception("shop")), ["shop!"]);
    let old = apply(&cluster(), &exception("web"));
    assert_eq!(after(&old, &exception("shop")), ["shop!", "web"]);
}

#[test]
fn an_admission_binding_reaches_the_namespaces_that_it_selects() {
    let binding = object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicyBinding",
        "b",
        "spec: {matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: web}}}}",
    );
    assert_eq!(after(&cluster(), &binding), ["web"]);
}

#[test]
fn a_new_resource_reaches_only_what_names_it() {
    let policy = |key, kind| {
        let spec = format!("spec: {{rules: [{{match: {{resources: {{kinds: [{kind}]}}}}}}]}}");
        object("kyverno.io/v1", "Policy", key, &spec)
    };
    let manifests = [
        policy("shop/pods", "Pod"),
        policy("web/widgets", "Widget"),
        testing::executor("shop/pods", NEEDS_PODS),
        testing::executor("shop/widgets", "needs: [{kind: Widget, verbs: [get]}]"),
    ];
    let old = apply(&cluster(), &manifests.concat());
    let mut new = old.clone();
    new.catalog = old.catalog.with([Resource {
        kind: "Widget".into(),
        plural: "widgets".into(),
        ..Resource::default()
    }]);
    assert_eq!(shown(changes(&old, &new)), ["executor shop/widgets", "web"]);
}

#[test]
fn an_rbac_event_is_left_to_the_read_sets() {
    assert_eq!(
        after(
            &apply(&cluster(), &published("shop/job")),
            &binding("shop/b", "view", CI)
        ),
        [""; 0]
    );
}

#[test]
fn a_first_check_can_wait() {
    assert_eq!(
        after(&cluster(), &testing::executor("shop/job", NEEDS_PODS)),
        ["executor shop/job", "shop"]
    );
}

#[test]
fn a_change_to_a_published_executor_cannot() {
    let old = apply(&cluster(), &published("shop/job"));
    let touched = published("shop/job").replace("metadata: {", "metadata: {resourceVersion: '2', ");
    assert_eq!(after(&old, &touched), ["executor shop/job!", "shop!"]);
}

#[test]
fn a_new_guardrail_reaches_every_namespace() {
    let work = after(&cluster(), &testing::guardrail("rail", "", &["true"]));
    assert_eq!(work, ["guardrail rail!", "istio-system", "shop", "web"]);
}

#[test]
fn the_write_of_a_guardrail_s_status_reaches_none() {
    let rail = testing::guardrail("rail", "", &["true"]);
    let with_status = rail.replace("spec: {", "status: {passing: 3}, spec: {");
    assert_eq!(
        after(&apply(&cluster(), &rail), &with_status),
        ["guardrail rail!"]
    );
}

#[test]
fn a_deleted_effective_policy_is_made_again() {
    let old = apply(&cluster(), &effective_policy("shop"));
    let mut new = old.clone();
    new.remove(EFFECTIVE_POLICIES.kind(), &Key::new("shop", "default"));
    assert_eq!(shown(changes(&old, &new)), ["shop"]);
}

#[test]
fn losing_sight_of_rbac_reaches_every_status() {
    let old = apply(&cluster(), &testing::executor("shop/job", NEEDS_PODS));
    let work = shown(changes(&old, &with_state(&old, ROLES.kind(), forbidden())));
    assert_eq!(work, ["istio-system", "shop", "web", "executor shop/job"]);
}

#[test]
fn what_is_published_is_withdrawn_though_namespaces_cannot_be_listed() {
    let mut old = apply(&cluster(), &effective_policy("shop"));
    old.replace(&[NAMESPACES.kind()], Vec::new());
    old.set_state(NAMESPACES.kind(), SyncState::NotFetched);
    assert_eq!(
        shown(changes(
            &old,
            &with_state(&old, NAMESPACES.kind(), forbidden())
        )),
        ["shop"]
    );
}

#[test]
fn at_a_start_a_missing_status_comes_before_a_published_one() {
    let executors = published("shop/a-old") + &testing::executor("shop/b-new", NEEDS_PODS);
    let work = shown(everything(&apply(&cluster(), &executors)));
    assert_eq!(work[3..], ["executor shop/b-new", "executor shop/a-old"]);
}

#[test]
fn an_edit_puts_the_yes_about_the_old_spec_in_doubt() {
    let old = apply(&cluster(), &published("shop/job"));
    let edited = published("shop/job").replace("metadata: {", "metadata: {generation: 2, ");
    assert_eq!(after(&old, &edited), ["executor shop/job!?", "shop!?"]);
}

#[test]
fn a_first_check_that_somebody_waits_for_is_urgent() {
    let requested = testing::executor("shop/job", NEEDS_PODS).replace(
        "metadata: {",
        "metadata: {annotations: {inforce.dev/request: a}, ",
    );
    assert_eq!(after(&cluster(), &requested)[0], "executor shop/job!");
}

/// The orders for two Executors, which read pods in their own namespaces, when RBAC goes from the
/// one state to the other.
fn after_rbac(old: &str, new: &str) -> Vec<String> {
    let mut index = Readers::default();
    for namespace in ["shop", "web"] {
        let who = Identity::service_account(namespace, "ci");
        let question = Question::new(
            &who,
            Action::resource("get", "", "pods").namespace(namespace),
        );
        let work = Work::Executor(Key::new(namespace, "job"));
        index.follow(&work, question.topics().collect());
    }
    let old = apply(&cluster(), old);
    shown(readers(
        &index,
        apply(&old, new).rbac.touched_since(&old.rbac),
    ))
}

#[test]
fn a_revoke_in_a_namespace_reaches_those_who_read_there() {
    let [old, new] = [CI, "somebody-else"].map(|who| binding("shop/b", "view", who));
    assert_eq!(after_rbac(&old, &new), ["executor shop/job!?"]);
}

#[test]
fn a_cluster_wide_revoke_reaches_its_subjects() {
    let [old, new] = [CI, "somebody-else"].map(|who| binding("b", "view", who));
    assert_eq!(after_rbac(&old, &new), ["executor shop/job!?"]);
}

#[test]
fn a_grant_casts_no_doubt_on_an_executor() {
    assert_eq!(
        after_rbac("", &binding("b", "view", CI)),
        ["executor shop/job!"]
    );
}

#[test]
fn an_edited_cluster_role_reaches_wherever_it_is_bound() {
    let role = |verb| {
        let rules = format!("rules: [{{apiGroups: [''], resources: [pods], verbs: [{verb}]}}]");
        object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            "reader",
            &rules,
        )
    };
    let old = role("get") + &binding("shop/b", "reader", CI);
    assert_eq!(after_rbac(&old, &role("list")), ["executor shop/job!?"]);
}

#[test]
fn a_revoke_reaches_a_yes_that_has_not_been_evaluated_since_the_start() {
    let granted = binding("shop/b", "view", CI);
    let old = apply(&cluster(), &(published("shop/job") + &granted));
    let mut index = Readers::default();
    index.follow_published(&old);
    let new = apply(&old, &binding("shop/b", "view", "somebody-else"));
    let orders = readers(&index, new.rbac.touched_since(&old.rbac));
    assert_eq!(shown(orders), ["executor shop/job!?"]);
}

use super::*;
use crate::{
    base::SyncState,
    crd::executor::ExecutorStatus,
    snapshot::ROLES,
    testing::{
        self, apply, binding, forbidden, namespace, object, peer_authentication, snapshot,
        with_state,
    },
};

const CI: &str = "system:serviceaccount:shop:ci";
const NEEDS_PODS: &str = "needs: [{resource: pods, namespace: shop, verbs: [get]}]";

fn cluster() -> Snapshot {
    snapshot(
        &["istio-system", "shop", "web"]
            .map(|name| namespace(name, ""))
            .concat(),
    )
}

/// With a status that says that its one check is allowed.
fn published(key: &str) -> String {
    let status = ExecutorStatus {
        observed_generation: Some(0),
        allowed: 1,
        ..ExecutorStatus::default()
    };
    let fields = format!(
        "spec: {{serviceAccountName: ci, {NEEDS_PODS}}}, status: {}",
        serde_json::json!(status)
    );
    object("inforce.dev/v1alpha1", "Executor", key, &fields)
}

fn effective_policy(namespace: &str) -> String {
    object(
        "inforce.dev/v1alpha1",
        "EffectivePolicy",
        &format!("{namespace}/default"),
        "spec: {}",
    )
}

/// Each object once, with `!` if it is urgent.
fn shown(work: Vec<(Work, Priority)>) -> Vec<String> {
    let mut shown = Vec::new();
    for (one, _) in &work {
        let is_urgent = work
            .iter()
            .any(|(other, priority)| other == one && *priority == Urgent);
        let text = match one {
            Work::Executor(key) => format!("executor {key}"),
            Work::Namespace(name) => name.to_string(),
            Work::Guardrail(name) => format!("guardrail {name}"),
        } + if is_urgent { "!" } else { "" };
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
    assert_eq!(
        after(&old, &published("shop/job").replace("pods", "secrets")),
        ["executor shop/job!", "shop!"]
    );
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
    assert_eq!(work, ["executor shop/job", "istio-system", "shop", "web"]);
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
fn at_a_start_a_wrong_status_is_urgent_and_a_missing_one_comes_before_a_right_one() {
    let executors = [
        published("shop/a-right"),
        testing::executor("shop/b-new", NEEDS_PODS),
        published("web/wrong"),
    ];
    let work = shown(everything(&apply(
        &cluster(),
        &(executors.concat() + &binding("shop/b", "view", CI)),
    )));
    assert_eq!(
        work[..3],
        [
            "executor shop/b-new",
            "executor shop/a-right",
            "executor web/wrong!"
        ]
    );
}

#[test]
fn a_revocation_promotes_an_executor_that_still_waits_for_its_first_check() {
    let old = apply(
        &cluster(),
        &[
            published("shop/job"),
            published("web/other"),
            binding("shop/b", "view", CI),
        ]
        .concat(),
    );
    let new = apply(&old, &binding("shop/b", "view", "somebody-else"));
    let waiting = old
        .keys(EXECUTORS.kind())
        .cloned()
        .map(Work::Executor)
        .collect();
    assert_eq!(
        shown(contradicted_while_waiting(&old, &new, waiting)),
        ["executor shop/job!"]
    );
}

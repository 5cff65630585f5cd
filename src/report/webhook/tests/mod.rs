mod allow_lists;

use serde_json::{Value, json};

use super::*;
use crate::{
    base::SyncState,
    manifest::Files,
    policy::{executor::EXECUTORS, workloads::SERVICES},
    snapshot::ROLE_BINDINGS,
    testing::{self, NOW, apply, binding, namespace, peer_authentication, snapshot, with_state},
};

const IS_STRICT: &str = "effective.mtls.mode == 'STRICT'";
const NO_SECRETS: &str = "!authorizer.group('').resource('secrets').namespace(namespaceObject.metadata.name).check('get').allowed()";

/// `shop` is selected, and passes. `web` is not selected.
fn cluster(action: &str) -> Snapshot {
    let spec = format!("action: {action}, namespaceSelector: {{matchLabels: {{env: prod}}}}");
    let rail = testing::guardrail("rail", &spec, &[NO_SECRETS, IS_STRICT]);
    snapshot(
        &[
            rail,
            namespace("shop", "env: prod"),
            namespace("web", ""),
            mesh("STRICT"),
        ]
        .concat(),
    )
}

fn mesh(mode: &str) -> String {
    peer_authentication("istio-system/mesh", mode)
}

fn leak() -> String {
    binding("shop/leak", "edit", "jane")
}

/// An empty text stands for no object.
fn write(old: &str, new: &str) -> Write {
    let [old, new] = [old, new].map(|text| Files::of_text(text).manifests.pop());
    let operation = match (&old, &new) {
        (None, _) => "CREATE",
        (_, None) => "DELETE",
        _ => "UPDATE",
    };
    let either = old.as_ref().or(new.as_ref()).unwrap();
    let mut request = json!({"operation": operation, "namespace": either.key.namespace});
    request["kind"] = json!({"group": either.group(), "kind": either.kind()});
    request["oldObject"] = old.map_or(Value::Null, |manifest| manifest.value);
    request["object"] = new.map_or(Value::Null, |manifest| manifest.value);
    serde_json::from_value(request).unwrap()
}

fn view<'a>(snapshot: &'a Snapshot, passes: &'a Passes) -> View<'a> {
    View {
        snapshot,
        is_awake: true,
        now: NOW,
        passes,
        is_wanted: &|| true,
    }
}

/// Whether it is allowed, and with how many warnings.
fn outcome(snapshot: &Snapshot, old: &str, new: &str) -> (Option<bool>, usize) {
    let decision = decide(&write(old, new), view(snapshot, &Passes::default()));
    (decision.allowed().known(), decision.warnings.len())
}

const ALLOWED: (Option<bool>, usize) = (Some(true), 0);
const WARNED: (Option<bool>, usize) = (Some(true), 1);
const REFUSED: (Option<bool>, usize) = (Some(false), 0);
const UNKNOWN: (Option<bool>, usize) = (None, 0);

#[test]
fn the_guardrail_s_action_decides_what_a_breach_gets() {
    assert_eq!(
        ["Deny", "Warn", "Audit"].map(|action| outcome(&cluster(action), "", &leak())),
        [REFUSED, WARNED, ALLOWED]
    );
}

#[test]
fn a_write_to_a_namespace_that_is_not_selected_is_allowed() {
    assert_eq!(
        outcome(&cluster("Deny"), "", &binding("web/leak", "edit", "jane")),
        ALLOWED
    );
}

#[test]
fn a_write_elsewhere_is_refused_for_what_it_does_to_a_selected_namespace() {
    assert_eq!(
        outcome(&cluster("Deny"), "", &binding("everywhere", "edit", "jane")),
        REFUSED
    );
    assert_eq!(
        outcome(&cluster("Deny"), &mesh("STRICT"), &mesh("PERMISSIVE")),
        REFUSED
    );
}

#[test]
fn an_assertion_that_already_fails_blocks_nothing() {
    assert_eq!(
        outcome(
            &apply(&cluster("Deny"), &leak()),
            "",
            &binding("shop/more", "admin", "jane")
        ),
        ALLOWED
    );
}

#[test]
fn a_label_that_brings_a_failing_namespace_in_is_refused() {
    let leaking = apply(&cluster("Deny"), &binding("web/leak", "edit", "jane"));
    assert_eq!(
        outcome(
            &leaking,
            &namespace("web", ""),
            &namespace("web", "env: prod")
        ),
        REFUSED
    );
}

#[test]
fn a_delete_is_only_warned_of() {
    assert_eq!(outcome(&cluster("Deny"), &mesh("STRICT"), ""), WARNED);
}

#[test]
fn the_old_object_is_the_server_s_and_not_ours() {
    let ahead = apply(&cluster("Deny"), &leak());
    assert_eq!(
        outcome(&ahead, &binding("shop/leak", "edit", "joe"), &leak()),
        REFUSED
    );
}

#[test]
fn a_manifest_that_lint_refuses_is_refused_with_no_guardrail() {
    assert_eq!(
        outcome(
            &snapshot(&namespace("shop", "")),
            "",
            &peer_authentication("shop/p", "STRICKT")
        ),
        REFUSED
    );
}

#[test]
fn a_policy_that_would_be_shadowed_is_warned_of() {
    assert_eq!(
        outcome(
            &cluster("Audit"),
            "",
            &peer_authentication("istio-system/second", "STRICT")
        ),
        WARNED
    );
}

#[test]
fn a_relist_of_a_kind_that_no_assertion_reads_suspends_nothing() {
    assert_eq!(
        outcome(
            &with_state(&cluster("Deny"), SERVICES.kind(), SyncState::Relisting),
            "",
            &leak()
        ),
        REFUSED
    );
}

#[test]
fn a_relist_suspends_only_the_assertions_that_read_its_kind() {
    let relisting = with_state(
        &cluster("Deny"),
        PEER_AUTHENTICATIONS.kind(),
        SyncState::Relisting,
    );
    assert_eq!(outcome(&relisting, "", &leak()), REFUSED);
    assert_eq!(
        outcome(&relisting, "", &binding("shop/harmless", "view", "jane")),
        ALLOWED
    );
    assert_eq!(
        outcome(&relisting, &mesh("STRICT"), &mesh("PERMISSIVE")),
        UNKNOWN
    );
}

#[test]
fn a_write_that_cannot_be_judged_is_not_called_allowed() {
    for kind in [ROLE_BINDINGS.kind(), NAMESPACES.kind(), GUARDRAILS.kind()] {
        assert_eq!(
            outcome(
                &with_state(&cluster("Deny"), kind, SyncState::Relisting),
                "",
                &leak()
            ),
            UNKNOWN,
            "{kind:?}"
        );
    }
    assert_eq!(
        outcome(
            &cluster("Deny"),
            "",
            &binding("unheard-of/leak", "edit", "jane")
        ),
        UNKNOWN
    );
}

#[test]
fn nothing_is_judged_just_after_a_pause() {
    let decision = decide(
        &write("", &leak()),
        View {
            is_awake: false,
            ..view(&cluster("Deny"), &Passes::default())
        },
    );
    assert_eq!(decision.allowed().known(), None);
}

#[test]
fn a_guardrail_that_only_warns_says_so_when_it_cannot_tell() {
    let relisting = with_state(&cluster("Warn"), ROLE_BINDINGS.kind(), SyncState::Relisting);
    assert_eq!(outcome(&relisting, "", &leak()), WARNED);
}

const RESTRICTED: &str = "env: prod, pod-security.kubernetes.io/enforce: restricted";

/// `shop` is selected, and passes an assertion about its admission policies.
fn enforcing(more: &str) -> Snapshot {
    let spec = "action: Deny, namespaceSelector: {matchLabels: {env: prod}}";
    let rail = testing::guardrail(
        "rail",
        spec,
        &["effective.admission.exists(a, a.action == 'Deny')"],
    );
    snapshot(
        &[
            &rail,
            &namespace("shop", RESTRICTED),
            &namespace("web", ""),
            more,
        ]
        .concat(),
    )
}

fn unreadable_exception() -> String {
    testing::object(
        "kyverno.io/v2",
        "PolicyException",
        "tenant/slip",
        "spec: {exceptions: none}",
    )
}

#[test]
fn somebody_s_unreadable_object_switches_no_guardrail_off() {
    let cluster = enforcing(&unreadable_exception());
    let relabel = |labels: &str| {
        outcome(
            &cluster,
            &namespace("shop", RESTRICTED),
            &namespace("shop", labels),
        )
    };
    assert_eq!(relabel("env: prod"), REFUSED);
    assert_eq!(relabel(&format!("{RESTRICTED}, team: a")), UNKNOWN);
}

#[test]
fn an_unreadable_exception_that_kyverno_ignores_holds_no_write_up() {
    let spec = "spec: {template: {spec: {containers: [{args: [--enablePolicyException, --exceptionNamespace=kyverno]}]}}}";
    let controller = testing::object(
        "apps/v1",
        "Deployment",
        "kyverno/kyverno-admission-controller",
        spec,
    );
    let cluster = enforcing(&(unreadable_exception() + &controller));
    assert_eq!(
        outcome(
            &cluster,
            &namespace("web", ""),
            &namespace("web", RESTRICTED)
        ),
        ALLOWED
    );
}

#[test]
fn the_write_that_mends_an_unreadable_object_is_allowed() {
    let [broken, mended] = ["STRICKT", "STRICT"].map(|mode| peer_authentication("shop/all", mode));
    assert_eq!(
        outcome(&apply(&cluster("Deny"), &broken), &broken, &mended),
        ALLOWED
    );
}

#[test]
fn a_namespace_is_not_let_in_unchecked_while_a_kind_stays_forbidden() {
    let blind = with_state(
        &enforcing(""),
        kyverno::CLUSTER_POLICIES.kind(),
        testing::forbidden(),
    );
    assert_eq!(
        outcome(
            &blind,
            &namespace("web", ""),
            &namespace("web", "env: prod")
        ),
        REFUSED
    );
}

#[test]
fn a_table_that_is_out_of_date_does_not_say_what_a_write_cannot_affect() {
    let rail = testing::guardrail(
        "rail",
        "action: Deny",
        &["effective.executors.all(e, e.denied == 0)"],
    );
    let no_executors = snapshot(&(rail + &namespace("shop", "")));
    assert_eq!(outcome(&no_executors, "", &leak()), ALLOWED);
    let relisting = with_state(&no_executors, EXECUTORS.kind(), SyncState::Relisting);
    assert_eq!(outcome(&relisting, "", &leak()), UNKNOWN);
}

/// Ten namespaces, guarded by this one assertion.
fn guarded_by(assertion: &str) -> Snapshot {
    let namespaces: String = (0..10).map(|n| namespace(&format!("n{n}"), "")).collect();
    snapshot(&(namespaces + &testing::guardrail("rail", "action: Deny", &[assertion])))
}

#[test]
fn the_search_ends_once_a_refusal_has_its_examples() {
    let looks = std::cell::Cell::new(0);
    let decision = decide(
        &write("", &binding("everywhere", "edit", "jane")),
        View {
            is_wanted: &|| {
                looks.set(looks.get() + 1);
                true
            },
            ..view(&guarded_by(NO_SECRETS), &Passes::default())
        },
    );
    assert!(
        decision.refusals[0].text.contains(" and others: "),
        "{decision:?}"
    );
    // Once for each of four namespaces, and once at the end.
    assert_eq!(looks.get(), 5);
}

#[test]
fn an_abandoned_decision_is_no_allow() {
    let decision = decide(
        &write("", &leak()),
        View {
            is_wanted: &|| false,
            ..view(&cluster("Deny"), &Passes::default())
        },
    );
    assert_eq!(decision.allowed().known(), None);
}

/// Whether the write is allowed, when the passes of a harmless one on `earlier` are remembered.
fn allowed_after(earlier: &Snapshot, now: &Snapshot, write: &Write) -> Option<bool> {
    let passes = Passes::default();
    let harmless = self::write("", &binding("harmless", "view", "nobody"));
    assert_eq!(
        decide(&harmless, view(earlier, &passes)).allowed(),
        Truth::Yes
    );
    decide(write, view(now, &passes)).allowed().known()
}

#[test]
fn a_remembered_pass_ends_with_its_answers() {
    let cluster = guarded_by(NO_SECRETS);
    let leak = write("", &binding("n7/leak", "edit", "jane"));
    assert_eq!(allowed_after(&cluster, &cluster, &leak), Some(false));
}

#[test]
fn a_remembered_pass_ends_with_its_guardrail() {
    let earlier = guarded_by(&NO_SECRETS.replace("secrets", "nodes"));
    let leak = write("", &binding("n7/leak", "edit", "jane"));
    assert_eq!(
        allowed_after(&earlier, &guarded_by(NO_SECRETS), &leak),
        Some(false)
    );
}

#[test]
fn a_remembered_pass_ends_with_its_namespace() {
    let cluster = guarded_by(&format!(
        "{NO_SECRETS} && !('open' in namespaceObject.metadata.labels)"
    ));
    let relabel = write(&namespace("n7", ""), &namespace("n7", "open: 'yes'"));
    assert_eq!(allowed_after(&cluster, &cluster, &relabel), Some(false));
}

#[test]
fn no_pass_is_remembered_that_read_the_effective_policy() {
    let cluster = guarded_by(&format!("{NO_SECRETS} && {IS_STRICT}"));
    let cluster = apply(&cluster, &mesh("STRICT"));
    let weaken = write("", &peer_authentication("n7/off", "DISABLE"));
    assert_eq!(allowed_after(&cluster, &cluster, &weaken), Some(false));
}

#[test]
fn a_guardrail_that_selects_nothing_is_warned_of() {
    let selecting = |label: &str| {
        let spec = format!("namespaceSelector: {{matchLabels: {{env: {label}}}}}");
        outcome(
            &cluster("Deny"),
            "",
            &testing::guardrail("new", &spec, &["true"]),
        )
    };
    assert_eq!([selecting("prod"), selecting("prd")], [ALLOWED, WARNED]);
}

#[test]
fn a_stored_assertion_with_a_mistake_still_refuses_what_it_refused() {
    let flawed = guarded_by(&format!(
        "{NO_SECRETS} && !has(namespaceObject.metadata.lables)"
    ));
    assert_eq!(
        outcome(&flawed, "", &binding("n0/leak", "edit", "jane")),
        REFUSED
    );
}

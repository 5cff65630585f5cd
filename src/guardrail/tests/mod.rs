mod listings;

use super::*;
use crate::{
    base::{Gap, Gaps, Truth},
    crd::{
        effective_policy::GuardrailResult,
        guardrail::{GuardrailStatus, Verdict, Verdict::*},
        status::truth_of,
    },
    policy::{mesh::PEER_AUTHENTICATIONS, workloads::SERVICES},
    snapshot::ROLE_BINDINGS,
    testing::*,
};

const IS_STRICT: &str = "effective.mtls.mode == 'STRICT'";
const NO_SECRETS: &str = "!authorizer.group('').resource('secrets').namespace(namespaceObject.metadata.name).check('get').allowed()";

fn guarded(expressions: &[&str], more: &str) -> Snapshot {
    let shop = namespace("shop", "env: prod") + &peer_authentication("shop/all", "STRICT");
    snapshot(&[shop.as_str(), &guardrail("rail", "", expressions), more].concat())
}

/// In the order of the assertions.
fn verdicts(cluster: &Snapshot) -> Vec<Verdict> {
    let mut results = status_of(cluster, "shop").guardrails;
    results.sort_by(|a, b| a.assertion.cmp(&b.assertion));
    results.iter().map(|result| result.result).collect()
}

#[test]
fn one_that_builds_large_values_is_stopped_early() {
    let grown = |times| {
        let tenfold = ".replace('x', 'xxxxxxxxxx')".repeat(6);
        let expression = format!(
            "'x'{tenfold}.replace('x', '{}').size() > 0",
            "x".repeat(times)
        );
        verdicts(&guarded(&[&expression], ""))
    };
    assert_eq!([2, 80].map(grown), [[Pass], [Error]]);
}

fn unreadable_binding(key: &str) -> String {
    object(
        "rbac.authorization.k8s.io/v1",
        "RoleBinding",
        key,
        "roleRef: {kind: ClusterRole, name: edit}, subjects: jane",
    )
}

#[test]
fn each_assertion_has_a_result_of_its_own() {
    let cluster = guarded(
        &[
            IS_STRICT,
            "namespaceObject.metadata.labels.env == 'dev'",
            "1 / 0 == 1",
            "((",
        ],
        "",
    );
    assert_eq!(verdicts(&cluster), [Pass, Fail, Error, Error]);
}

#[test]
fn an_assertion_with_a_mistake_is_never_a_pass() {
    let typos = [
        "effective.mtls.mode != 'Permissive'",
        "!has(effective.mtls.sorce)",
        "!effective.admission.exists(a, a.kind == 'Podsecurity')",
        &NO_SECRETS.replace("secrets", "secret"),
        &NO_SECRETS.replace("get", "read"),
    ];
    assert_eq!(verdicts(&guarded(&typos, "")), [Error; 5]);
    let status = summed(typos[0], &Gaps::new(), &[]);
    assert!(
        status.conditions[0]
            .message
            .starts_with("spec.assertions[0].expression:1:24: ")
    );
}

#[test]
fn a_mistake_in_a_variable_spoils_the_assertions_that_read_it() {
    let variables =
        "variables: [{name: named, expression: 'has(namespaceObject.metadata.lables)'}]";
    let rail = guardrail("rail", variables, &["!variables.named", "true"]);
    assert_eq!(
        verdicts(&snapshot(&(namespace("shop", "") + &rail))),
        [Error, Pass]
    );
}

#[test]
fn a_failure_names_the_binding_behind_it() {
    let results = status_of(
        &guarded(&[NO_SECRETS], &binding("shop/leak", "edit", "jane")),
        "shop",
    )
    .guardrails;
    assert_eq!(results[0].result, Fail);
    assert!(
        results[0].bindings[0].contains("shop/leak"),
        "{:?}",
        results[0].bindings
    );
}

#[test]
fn a_gap_spoils_just_the_assertions_that_read_it() {
    let cluster = guarded(
        &[IS_STRICT, NO_SECRETS, "size(effective.findings) == 0"],
        "",
    );
    let without = |kind| verdicts(&with_state(&cluster, kind, forbidden()));
    assert_eq!(without(SERVICES.kind()), [Pass, Pass, Error]);
    assert_eq!(without(ROLE_BINDINGS.kind()), [Pass, Error, Pass]);
    assert_eq!(without(PEER_AUTHENTICATIONS.kind()), [Error, Pass, Error]);
}

#[test]
fn an_unreadable_binding_is_never_a_pass() {
    assert_eq!(
        verdicts(&guarded(&[NO_SECRETS], &unreadable_binding("shop/slip"))),
        [Error]
    );
}

#[test]
fn a_binding_elsewhere_counts_only_for_an_assertion_that_asks_about_that_place() {
    let of_web = NO_SECRETS.replace("namespaceObject.metadata.name", "'web'");
    let of_any = NO_SECRETS.replace("namespaceObject.metadata.name", "'w' + 'eb'");
    let cluster = guarded(
        &[NO_SECRETS, &of_web, &of_any],
        &unreadable_binding("web/slip"),
    );
    assert_eq!(verdicts(&cluster), [Pass, Error, Error]);
}

#[test]
fn what_a_variable_reads_counts_for_the_assertion_that_uses_it() {
    let variables = format!("variables: [{{name: strict, expression: {IS_STRICT:?}}}]");
    let cluster = snapshot(
        &(namespace("shop", "") + &guardrail("rail", &variables, &["!variables.strict", "true"])),
    );
    assert_eq!(verdicts(&cluster), [Pass, Pass]);
    assert_eq!(
        verdicts(&with_state(
            &cluster,
            PEER_AUTHENTICATIONS.kind(),
            forbidden()
        )),
        [Error, Pass]
    );
}

#[test]
fn an_executor_that_was_not_checked_is_not_one_that_lacks_nothing() {
    let unchecked = executor("shop/job", "needs: [{kind: Widget, verbs: [get]}]");
    assert_eq!(
        verdicts(&guarded(
            &["effective.executors.all(e, e.denied == 0)"],
            &unchecked
        )),
        [Error]
    );
}

#[test]
fn only_selected_namespaces_are_judged() {
    let rail = guardrail(
        "rail",
        "namespaceSelector: {matchLabels: {env: prod}}",
        &["false"],
    );
    let cluster = snapshot(
        &[
            rail,
            namespace("shop", "env: prod"),
            namespace("web", "env: dev"),
        ]
        .concat(),
    );
    assert_eq!(
        ["shop", "web"].map(|name| status_of(&cluster, name).guardrail_count),
        [1, 0]
    );
}

fn summed(expression: &str, gaps: &Gaps, verdicts: &[Verdict]) -> GuardrailStatus {
    let cluster = guarded(&[expression], "");
    let name = Name::new("shop");
    let unmet = |&result: &Verdict| {
        let entry = GuardrailResult {
            result,
            name: "rail".into(),
            assertion: "a0".into(),
            message: None,
            bindings: Vec::new(),
        };
        Vec::from_iter((result != Pass).then_some(entry))
    };
    let results: Vec<_> = verdicts.iter().map(unmet).collect();
    status::status(
        all(&cluster).next().unwrap(),
        gaps,
        NOW,
        results.iter().map(|unmet| (&name, unmet.as_slice())),
    )
}

fn satisfied(status: &GuardrailStatus) -> Option<bool> {
    truth_of(&status.conditions[1]).known()
}

#[test]
fn it_is_satisfied_only_if_every_namespace_passes() {
    let of = |verdicts| satisfied(&summed("true", &Gaps::new(), verdicts));
    assert_eq!(
        [of(&[Pass, Pass]), of(&[Pass, Error]), of(&[Error, Fail])],
        [Some(true), None, Some(false)]
    );
}

#[test]
fn it_is_not_satisfied_while_namespaces_may_be_missing() {
    assert_eq!(
        satisfied(&summed(
            "true",
            &Gaps::from([Gap::new("no namespaces")]),
            &[Pass]
        )),
        None
    );
}

#[test]
fn one_that_does_not_compile_is_not_satisfied_even_where_it_selects_nothing() {
    let status = summed("((", &Gaps::new(), &[]);
    assert_eq!(
        (truth_of(&status.conditions[0]), satisfied(&status)),
        (Truth::No, None)
    );
    assert!(
        status.conditions[0]
            .message
            .starts_with("spec.assertions[0].expression:")
    );
}

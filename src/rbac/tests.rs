use serde_json::{Value, json};

use super::{escalation::*, *};
use crate::base::Key;

fn rule(verbs: &str, groups: &str, resources: &str) -> Value {
    let list = |text: &str| json!(text.split(',').collect::<Vec<_>>());
    json!({"verbs": list(verbs), "apiGroups": list(groups), "resources": list(resources)})
}

fn named(mut rule: Value, name: &str) -> Value {
    rule["resourceNames"] = json!([name]);
    rule
}

/// `place` is `namespace/name`, or a name alone for the cluster-scoped twin.
fn write(kind: &str, place: &str, mut body: Value) -> RbacWrite {
    let (namespace, name) = place.split_once('/').unwrap_or(("", place));
    body["apiVersion"] = json!("rbac.authorization.k8s.io/v1");
    body["kind"] = json!(format!(
        "{}{kind}",
        if namespace.is_empty() { "Cluster" } else { "" }
    ));
    body["metadata"]["name"] = json!(name);
    RbacWrite::of(&body, namespace).unwrap().unwrap()
}

fn role(place: &str, rules: &[Value]) -> RbacWrite {
    write("Role", place, json!({"rules": rules}))
}

/// A ClusterRole labelled `is`, that gathers those labelled `gathers`.
fn aggregate(name: &str, is: &str, gathers: Option<&str>, rules: &[Value]) -> RbacWrite {
    let selectors: Vec<_> = gathers
        .iter()
        .map(|label| json!({"matchLabels": {"is": label}}))
        .collect();
    let aggregation = json!({"clusterRoleSelectors": selectors});
    write(
        "Role",
        name,
        json!({"metadata": {"labels": {"is": is}}, "aggregationRule": aggregation, "rules": rules}),
    )
}

fn bind(place: &str, cluster_role: &str, subject: Value) -> RbacWrite {
    write(
        "RoleBinding",
        place,
        json!({"roleRef": {"kind": "ClusterRole", "name": cluster_role}, "subjects": [subject]}),
    )
}

fn bind_jane(place: &str, cluster_role: &str) -> RbacWrite {
    bind(place, cluster_role, json!({"kind": "User", "name": "jane"}))
}

fn jane() -> Identity {
    Identity::user("jane", ["dev"])
}

impl Rbac {
    fn after(&self, writes: &[RbacWrite]) -> Self {
        let mut after = self.with(writes);
        after.aggregate();
        after
    }
}

fn rbac(writes: &[RbacWrite]) -> Rbac {
    Rbac::default().after(writes)
}

/// Jane holds these rules in `shop`.
fn holding(rules: &[Value]) -> Rbac {
    rbac(&[role("held", rules), bind_jane("shop/held", "held")])
}

fn get(resource: &str) -> Action {
    Action::resource("get", "", resource).namespace("shop")
}

fn may(rbac: &Rbac, action: Action) -> bool {
    rbac.allows(&jane(), action) == Truth::Yes
}

/// Why Jane may not make the last of the writes.
fn refusal(rbac: &Rbac, writes: &[RbacWrite]) -> Option<String> {
    let checked = Checker::new(&jane(), rbac, writes).check(writes.last().unwrap(), rbac);
    checked.err().map(|escalation| escalation.cause.to_string())
}

#[test]
fn a_rule_must_match_verb_group_and_resource() {
    let rbac = holding(&[rule("get", "", "pods")]);
    assert!(may(&rbac, get("pods")));
    assert!(!may(&rbac, get("secrets")));
    assert!(!may(
        &rbac,
        Action {
            verb: "list".into(),
            ..get("pods")
        }
    ));
    assert!(!may(
        &rbac,
        Action {
            group: "apps".into(),
            ..get("pods")
        }
    ));
}

#[test]
fn a_subresource_needs_its_own_rule() {
    for (resources, allowed) in [
        ("pods", false),
        ("pods/*", false),
        ("pods/log", true),
        ("*/log", true),
        ("*", true),
    ] {
        let rbac = holding(&[rule("get", "", resources)]);
        assert_eq!(
            may(&rbac, get("pods").subresource("log")),
            allowed,
            "{resources}"
        );
    }
}

#[test]
fn resource_names_allow_no_question_about_every_object() {
    let rbac = holding(&[named(rule("get", "", "pods"), "web")]);
    assert_eq!(
        ["web", "db", ""].map(|name| may(&rbac, get("pods").name(name))),
        [true, false, false]
    );
}

#[test]
fn a_role_binding_holds_in_its_namespace_alone() {
    let rbac = holding(&[rule("*", "*", "*")]);
    assert_eq!(
        ["shop", "other", ""].map(|name| may(&rbac, get("pods").namespace(name))),
        [true, false, false]
    );
}

#[test]
fn urls_match_by_prefix_and_only_through_a_cluster_role_binding() {
    let urls = role(
        "urls",
        &[json!({"verbs": ["get"], "nonResourceURLs": ["/logs/*"]})],
    );
    let cluster_wide = rbac(&[urls.clone(), bind_jane("all", "urls")]);
    assert_eq!(
        ["/logs/a", "/logs"].map(|path| may(&cluster_wide, Action::path("get", path))),
        [true, false]
    );
    assert!(!may(
        &rbac(&[urls, bind_jane("shop/one", "urls")]),
        Action::path("get", "/logs/a")
    ));
}

#[test]
fn a_service_account_is_named_by_kind_user_name_or_group() {
    let subjects = [
        (json!({"kind": "ServiceAccount", "name": "ci"}), true),
        (
            json!({"kind": "ServiceAccount", "name": "ci", "namespace": "other"}),
            false,
        ),
        (
            json!({"kind": "User", "name": "system:serviceaccount:shop:ci"}),
            true,
        ),
        (
            json!({"kind": "Group", "name": "system:serviceaccounts:shop"}),
            true,
        ),
        (
            json!({"kind": "Group", "name": "system:serviceaccount:shop:ci"}),
            false,
        ),
    ];
    for (subject, named) in subjects {
        let rbac = rbac(&[
            role("r", &[rule("get", "", "pods")]),
            bind("shop/b", "r", subject.clone()),
        ]);
        assert_eq!(
            rbac.allows(&Identity::service_account("shop", "ci"), get("pods")),
            named.into(),
            "{subject}"
        );
    }
}

#[test]
fn a_change_stamps_only_the_subjects_that_are_bound() {
    let before = holding(&[rule("get", "", "pods")]);
    assert!(
        before
            .after(&[role("held", &[])])
            .changed_since(before.generation(), &jane())
    );
    assert!(
        !before
            .after(&[role("unbound", &[])])
            .changed_since(before.generation(), &jane())
    );
}

#[test]
fn a_change_to_a_group_reaches_its_members() {
    let before = Rbac::default();
    let after = before.after(&[bind("shop/b", "r", json!({"kind": "Group", "name": "dev"}))]);
    assert!(after.changed_since(before.generation(), &jane()));
}

#[test]
fn a_new_aggregation_rule_is_a_change_though_it_stamps_nobody() {
    let before = holding(&[]);
    let after = before.after(&[aggregate("held", "a", Some("nothing"), &[])]);
    assert!(after.generation() > before.generation());
    assert!(!after.changed_since(before.generation(), &jane()));
}

#[test]
fn aggregation_is_transitive_and_overwrites_own_rules() {
    let rbac = rbac(&[
        aggregate("top", "top", Some("middle"), &[rule("get", "", "secrets")]),
        aggregate(
            "middle",
            "middle",
            Some("part"),
            &[rule("get", "", "nodes")],
        ),
        aggregate("part", "part", None, &[rule("get", "", "pods")]),
        bind_jane("shop/b", "top"),
    ]);
    assert_eq!(
        ["pods", "nodes", "secrets"].map(|resource| may(&rbac, get(resource))),
        [true, false, false]
    );
}

#[test]
fn roles_that_gather_each_other_keep_their_rules() {
    let rbac = rbac(&[
        aggregate("a", "a", Some("b"), &[rule("get", "", "pods")]),
        aggregate("b", "b", Some("a"), &[rule("get", "", "secrets")]),
        bind_jane("shop/b", "a"),
    ]);
    assert!(may(&rbac, get("pods")) && may(&rbac, get("secrets")));
}

#[test]
fn a_role_may_hand_out_only_what_its_writer_holds() {
    let rbac = holding(&[rule("get,list", "", "pods")]);
    assert_eq!(
        refusal(&rbac, &[role("shop/r", &[rule("get", "", "pods")])]),
        None
    );
    assert_eq!(
        refusal(&rbac, &[role("shop/r", &[rule("get,watch", "", "pods")])]).unwrap(),
        "it grants rights that the writer lacks: watch pods"
    );
}

#[test]
fn a_wildcard_is_covered_only_by_a_wildcard() {
    let wildcard = [role("shop/r", &[rule("*", "", "pods")])];
    assert!(
        refusal(
            &holding(&[rule(
                "get,list,watch,create,update,patch,delete",
                "",
                "pods"
            )]),
            &wildcard
        )
        .is_some()
    );
    assert!(refusal(&holding(&[rule("*", "*", "*")]), &wildcard).is_none());
}

#[test]
fn escalate_by_name_helps_only_a_role_that_exists() {
    let rbac = holding(&[named(rule("escalate", GROUP, "roles"), "r")]);
    let wider = [role("shop/r", &[rule("get", "", "secrets")])];
    assert!(refusal(&rbac, &wider).is_some());
    assert!(refusal(&rbac.after(&[role("shop/r", &[])]), &wider).is_none());
}

#[test]
fn a_binding_to_a_missing_role_takes_the_right_to_bind() {
    let binding = [bind_jane("shop/b", "later")];
    assert_eq!(
        refusal(&holding(&[]), &binding).unwrap(),
        "ClusterRole later does not exist"
    );
    assert_eq!(
        refusal(&holding(&[rule("bind", GROUP, "clusterroles")]), &binding),
        None
    );
}

#[test]
fn a_binding_hands_out_what_the_role_beside_it_will_gather() {
    let rbac = holding(&[]).after(&[aggregate(
        "part",
        "part",
        None,
        &[rule("get", "", "secrets")],
    )]);
    let writes = [
        aggregate("whole", "whole", Some("part"), &[]),
        bind_jane("shop/b", "whole"),
    ];
    assert_eq!(
        refusal(&rbac, &writes).unwrap(),
        "it grants rights that the writer lacks: get secrets"
    );
}

#[test]
fn too_many_rights_to_compare_are_unknown() {
    let many = (0..50)
        .map(|index| format!("n{index}"))
        .collect::<Vec<_>>()
        .join(",");
    let (rbac, wide) = (holding(&[]), role("shop/r", &[rule(&many, &many, &many)]));
    let escalation = Checker::new(&jane(), &rbac, [])
        .check(&wide, &rbac)
        .unwrap_err();
    assert!(matches!(escalation.cause, Cause::Unknown(_)));
}

#[test]
fn a_deleted_binding_grants_nothing() {
    let mut rbac = holding(&[rule("get", "", "pods")]);
    rbac.set_binding(&Key::new("shop", "held"), None);
    assert!(!may(&rbac, get("pods")));
    assert_eq!(rbac.who_can(&get("pods")).count(), 0);
}

#[test]
fn the_reason_names_the_first_subject_that_fits() {
    let subjects = [("User", "joe"), ("Group", "dev"), ("User", "jane")]
        .map(|(kind, name)| json!({"kind": kind, "name": name}));
    let body = json!({"roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": subjects});
    let rbac = rbac(&[
        role("r", &[rule("get", "", "pods")]),
        write("RoleBinding", "shop/b", body),
    ]);
    let decision = rbac.decide(&Question::new(&jane(), get("pods")));
    assert!(decision.reason().ends_with("to Group \"dev\""));
}

#[test]
fn the_last_of_very_many_subjects_is_stamped_too() {
    let crowd = vec![json!({"kind": "User", "name": "joe"}); 5000];
    let body = json!({"roleRef": {"kind": "ClusterRole", "name": "r"}, "subjects": crowd});
    let before = rbac(&[write("RoleBinding", "a/b", body), bind_jane("shop/b", "r")]);
    let after = before.after(&[role("r", &[rule("get", "", "pods")])]);
    assert!(after.changed_since(before.generation(), &jane()));
}

#[test]
fn a_part_that_arrives_later_is_gathered_too() {
    let before = rbac(&[
        aggregate("whole", "whole", Some("part"), &[]),
        bind_jane("shop/b", "whole"),
    ]);
    let part = aggregate("part", "part", None, &[rule("get", "", "pods")]);
    assert!(may(&before.after(&[part]), get("pods")));
}

#[test]
fn past_the_budget_a_rule_is_reported_whole() {
    let rbac = holding(&[rule("get", "", "*")]);
    let rules: Vec<Rule> = ["pods", "secrets"]
        .map(|resource| serde_json::from_value(rule("get,list", "", resource)).unwrap())
        .into();
    let lacking = rights::lacking(&rbac, &jane(), "shop", rules.iter(), &mut 3);
    let shown: Vec<_> = lacking.iter().map(Rule::to_string).collect();
    assert_eq!(shown, ["get,list secrets", "list pods"]);
}

#[test]
fn aggregation_that_is_too_much_to_work_out_leaves_the_check_unknown() {
    let everything = json!({"aggregationRule": {"clusterRoleSelectors": vec![json!({}); 1000]}});
    let mut writes = Vec::from_iter((0..1000).map(|n| role(&format!("r{n}"), &[])));
    writes.extend([write("Role", "all", everything), bind_jane("shop/b", "all")]);
    let why = refusal(&holding(&[]), &writes).unwrap();
    assert!(why.contains("too much to aggregate"), "{why}");
}

#[test]
fn a_binding_to_an_aggregated_role_is_compared_again_only_when_a_cluster_role_changes() {
    let before = rbac(&[aggregate("whole", "whole", Some("part"), &[])]);
    let writes = [bind_jane("shop/b", "whole")];
    let comparison = |rbac: &Rbac| Checker::new(&jane(), rbac, &writes).comparison(&writes);
    let is_same_after = |write| comparison(&before) == comparison(&before.after(&[write]));
    assert!(is_same_after(role("web/other", &[])));
    assert!(!is_same_after(aggregate(
        "part",
        "part",
        None,
        &[rule("get", "", "pods")]
    )));
}

#[test]
fn a_transcript_fails_when_the_answer_changes_for_any_user_or_namespace_in_it() {
    let before = rbac(&[role("reader", &[rule("get", "", "pods")])]);
    let joe = Identity::user("joe", [] as [&str; 0]);
    let ((), transcript) = Transcript::record(&before.to_oracle(), |oracle| {
        for (who, namespace) in [(&jane(), "a"), (&jane(), "b"), (&joe, "b")] {
            for resource in ["secrets", "pods"] {
                oracle.allows(who, get(resource).namespace(namespace));
            }
        }
    });
    let holds_after = |place: &str, user: &str| {
        let subject = json!({"kind": "User", "name": user});
        transcript.holds(&before.after(&[bind(place, "reader", subject)]))
    };
    assert!(holds_after("a/new", "joe"));
    for (place, user) in [("a/new", "jane"), ("b/new", "jane"), ("b/new", "joe")] {
        assert!(!holds_after(place, user), "{place} for {user}");
    }
}

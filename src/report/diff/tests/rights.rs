use super::*;
use crate::testing::role;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

#[test]
fn a_binding_is_one_sentence_that_names_its_role() {
    let fields = "roleRef: {kind: ClusterRole, name: edit}, subjects: [{kind: ServiceAccount, namespace: ci, name: bot}]";
    assert_eq!(
        said("", &object(RBAC, "RoleBinding", "shop/ci", fields)),
        [
            "weakens: RoleBinding shop/ci gives ServiceAccount ci/bot the role edit, which reads Secrets, acts as others and runs commands in pods"
        ]
    );
}

#[test]
fn a_removed_binding_tightens() {
    assert_eq!(
        said(&binding("all", "view", "jane"), ""),
        ["tightens: Removing ClusterRoleBinding all takes the role view everywhere from User jane"]
    );
}

#[test]
fn an_edited_role_is_the_cause_and_not_its_bindings() {
    let world =
        role("r", "get", "pods") + &binding("a/b", "r", "jane") + &binding("b/b", "r", "joe");
    assert_eq!(
        said(&world, &edited(&world, &[("[pods]", "[pods, secrets]")])),
        ["weakens: ClusterRole r gives User jane, User joe the right to get secrets"]
    );
}

#[test]
fn a_part_of_an_aggregated_role_is_the_cause() {
    let world = binding("shop/b", "view", "jane");
    let label = "labels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}, name:";
    let part = role("part", "get", "secrets").replacen("name:", label, 1);
    assert_eq!(
        said(&world, &(world.clone() + &part)),
        [
            "weakens: ClusterRole part gives User jane the right to get secrets, as a part of the role view"
        ]
    );
}

#[test]
fn a_binding_that_adds_nothing_is_not_blamed_beside_one_that_does() {
    let world = binding("shop/a", "view", "jane");
    let more =
        world.clone() + &binding("shop/b", "view", "jane") + &binding("shop/c", "admin", "jane");
    assert_eq!(
        Vec::from_iter(diff(&world, &more).causes.iter().map(|own| &*own.object)),
        ["RoleBinding/shop/c"]
    );
}

#[test]
fn a_role_that_is_not_among_the_files_may_grant_anything() {
    assert_eq!(
        said("", &binding("shop/b", "platform-admin", "jane")),
        [
            "unknown: RoleBinding shop/b gives User jane the role platform-admin, which is not among the files"
        ]
    );
    let renamed = binding("shop/c", "platform-admin", "jane");
    assert_eq!(
        said(&binding("shop/b", "platform-admin", "jane"), &renamed),
        NONE
    );
}

#[test]
fn rules_past_the_budget_are_listed_whole() {
    let names = |stem: &str| crate::base::text::join((0..46).map(|n| format!("{stem}{n}")), ",");
    let rule = |n| {
        let [groups, resources, verbs] = [&format!("g{n}-"), "r", "v"].map(names);
        format!("{{apiGroups: [{groups}], resources: [{resources}], verbs: [{verbs}]}},")
    };
    let rules = format!("rules: [{}]", (0..30).map(rule).collect::<String>());
    let role = object(RBAC, "ClusterRole", "wide", &rules);
    // 20 rules of 46 cubed fit, and make a line for each group.
    assert_eq!(
        diff("", &(role + &binding("b", "wide", "jane")))
            .changes
            .len(),
        20 * 46 + 10
    );
}

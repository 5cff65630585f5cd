//! Whom particular changes show as new, and how far they are followed.

use std::collections::BTreeSet;

use super::*;
use crate::source::kinds;

/// Whether the change shows `u` as a new reader of prod's Secrets.
fn shows_u_in_prod(old: &Snapshot, write: &str) -> bool {
    let (new, goal) = (&apply(old, write), &reading_secrets());
    let change = Change::between(old, new, goal);
    let is_reached = change.namespaces().is_none_or(|own| own.contains("prod"));
    is_reached && (change.gain_in("prod").newcomers()).any(|own| own.subject.name == "u")
}

#[test]
fn a_binding_to_a_missing_role_counts_for_one_who_can_then_forge_it() {
    let empty = Snapshot::new(Default::default(), kinds::offline_catalog());
    let old = &apply(&empty, &may("u", "", "escalate,create clusterroles.rbac"));
    let new = &apply(old, &bind("waiting", "missing", "u"));
    let gain = Change::between(old, new, &Goal::ClusterAdmin).common_gain();
    assert!(gain.newcomers().any(|own| own.subject.name == "u"));
}

#[test]
fn a_binding_of_no_use_counts_for_one_who_may_bind_the_right_to_rewrite_its_role() {
    let binding = "bind clusterroles.rbac spare; create clusterrolebindings.rbac";
    let roles = role_with("spare", "escalate,patch roles.rbac") + &role_with("prod/r", "get pods");
    let empty = Snapshot::new(Default::default(), kinds::offline_catalog());
    let old = &apply(&empty, &(may("u", "", binding) + &roles));
    assert!(shows_u_in_prod(old, &bind("prod/b", "prod/r", "u")));
}

#[test]
fn one_who_may_bind_any_role_counts_as_having_those_whose_bindings_it_may_join() {
    let joining = "bind clusterroles.rbac; patch clusterrolebindings.rbac joined";
    let cluster = may("u", "", joining)
        + &bind("joined", "joined", "@system:masters")
        + &role_with("idle", "get pods")
        + &may("@g", "prod", "get secrets");
    for (rules, write) in [
        (
            "escalate,patch clusterroles.rbac idle",
            bind("prod/b", "idle", "u"),
        ),
        (
            "impersonate groups g",
            may("u", "dev", "impersonate serviceaccounts"),
        ),
    ] {
        let old = world(&(role_with("joined", rules) + &cluster));
        assert!(shows_u_in_prod(&old, &write), "{rules}");
    }
}

#[test]
fn impersonating_an_account_anywhere_unlocks_the_groups_that_one_may_impersonate() {
    let group = may("u", "", "impersonate groups g") + &may("@g", "prod", "get secrets");
    let write = may("u", "dev", "impersonate serviceaccounts");
    assert!(shows_u_in_prod(&world(&group), &write));
}

#[test]
fn a_new_cluster_role_binding_counts_for_one_who_may_join_it() {
    let joining = "bind clusterroles.rbac shared; patch clusterrolebindings.rbac";
    let cluster = [
        may("u", "", joining),
        may("u", "prod", "patch rolebindings.rbac"),
        role_with("shared", "bind roles.rbac"),
        role_with("prod/r", "get secrets"),
        bind("prod/b", "prod/r", "@sre"),
        bind("root", "cluster-admin", "@sre"),
    ];
    let write = bind("b", "shared", "@sre");
    assert!(shows_u_in_prod(&world(&cluster.concat()), &write));
}

#[test]
fn half_of_a_way_cluster_wide_reaches_only_where_its_holders_have_rights() {
    let old = &world(&(may("u", "dev", "create pods") + &may("other", "prod", "create pods")));
    let new = &apply(old, &may("u", "", "create rolebindings.rbac"));
    let goal = &reading_secrets();
    let change = Change::between(old, new, goal);
    assert_eq!(change.namespaces(), Some(&["dev".into()].into()));
}

#[test]
fn half_of_a_way_cluster_wide_counts_for_one_who_can_become_its_holder() {
    let rights = may("u", "prod", "bind clusterroles.rbac")
        + &may("u", "dev", "create serviceaccounts/token ci");
    let write = may("dev/ci", "", "create rolebindings.rbac");
    assert!(shows_u_in_prod(&world(&rights), &write));
}

#[test]
fn two_halves_cluster_wide_reach_every_namespace() {
    let half = may("u", "", "bind roles.rbac") + &role_with("prod/r", "get secrets");
    let write = may("u", "", "create rolebindings.rbac");
    assert!(shows_u_in_prod(&world(&half), &write));
}

#[test]
fn a_grant_that_only_the_allowed_can_use_takes_no_search_of_any_namespace() {
    let roles = role_with("binder", "bind roles.rbac; create rolebindings.rbac")
        + &role_with("pods", "create pods");
    let old = &world(&(roles + &deployment("prod/web", "")));
    let goal = &reading_secrets();
    let is_sre = |subject: &Subject| subject.name == "sre";
    for (key, role) in [("b", "binder"), ("open/b", "pods")] {
        let new = &apply(old, &bind(key, role, "@sre"));
        assert_eq!(Change::between(old, new, goal).namespaces(), None);
        let change = Change::to_others_than(&is_sre, [old, new], goal);
        assert_eq!(change.namespaces(), Some(&BTreeSet::new()));
    }
}

#[test]
fn a_new_cluster_admin_takes_no_search_of_any_namespace() {
    let old = &world("");
    let new = &apply(old, &bind("root", "cluster-admin", "@sre"));
    let goal = &reading_secrets();
    let change = Change::between(old, new, goal);
    assert_eq!(change.namespaces(), Some(&BTreeSet::new()));
    let gain = change.common_gain();
    assert!(gain.newcomers().any(|own| own.subject.name == "sre"));
}

#[test]
fn a_change_to_a_role_reaches_those_who_may_bind_one_that_may_bind_it() {
    let binding = "bind clusterroles.rbac first; create rolebindings.rbac";
    let roles =
        role_with("first", "bind clusterroles.rbac second") + &role_with("second", "get pods");
    let old = &world(&(may("u", "prod", binding) + &roles));
    let (new, goal) = (
        &apply(old, &role_with("second", "get secrets")),
        &reading_secrets(),
    );
    let change = Change::between(old, new, goal);
    assert!(change.namespaces().unwrap().contains("prod"));
    let gain = change.gain_in("prod");
    assert!(gain.newcomers().any(|own| own.subject.name == "u"));
}

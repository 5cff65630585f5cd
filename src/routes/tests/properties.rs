//! The short cuts, held to the plain search on random clusters.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::{
    base::Key,
    routes::{
        asset::{Asset, Login},
        search::Within,
    },
    snapshot::ROLE_BINDINGS,
    source::kinds,
};

const NAMESPACES: [&str; 4] = ["a", "b", "c", "d"];
const RULES: [&str; 42] = [
    "get secrets",
    "get secrets x",
    "create secrets",
    "get configmaps",
    "get pods",
    "create pods",
    "create pods/exec",
    "patch namespaces",
    "create persistentvolumes",
    "escalate,create roles,clusterroles.rbac",
    "delete roles,clusterroles.rbac",
    "create gitrepositories.source.toolkit.fluxcd.io",
    "deletecollection gitrepositories.source.toolkit.fluxcd.io",
    "patch pods x",
    "create serviceaccounts/token x",
    "create serviceaccounts/token y",
    "impersonate serviceaccounts",
    "impersonate groups",
    "impersonate groups g",
    "impersonate users u1",
    "bind clusterroles.rbac shared",
    "bind clusterroles.rbac spare",
    "bind roles.rbac",
    "create rolebindings.rbac",
    "patch rolebindings,clusterrolebindings.rbac",
    "escalate,patch roles.rbac",
    "escalate,patch clusterroles.rbac shared",
    "get nodes/proxy",
    "create kustomizations.kustomize.toolkit.fluxcd.io",
    "patch gitrepositories.source.toolkit.fluxcd.io",
    "create applications.argoproj.io",
    "create appprojects.argoproj.io",
    "delete secrets x",
    "patch pods/ephemeralcontainers",
    "create clusterrolebindings.rbac",
    "bind clusterroles.rbac",
    "escalate roles.rbac",
    "create,patch roles,clusterroles.rbac",
    "create certificatesigningrequests.certificates.k8s.io",
    "create certificatesigningrequests/nodeclient.certificates.k8s.io",
    "create mutatingwebhookconfigurations.admissionregistration.k8s.io",
    "* *.*",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn some_subject(random: &mut Rng) -> String {
    let namespace = pick(random, &NAMESPACES);
    match random.u8(..20) {
        0 => format!("@system:serviceaccounts:{namespace}"),
        1 if random.u8(..4) == 0 => pick(
            random,
            &["@system:serviceaccounts", "@system:authenticated"],
        )
        .into(),
        2 => "flux-system/kustomize-controller".into(),
        3..9 => format!("u{}", random.u8(..4)),
        9 => "@g".into(),
        _ => format!("{namespace}/{}", pick(random, &["x", "y"])),
    }
}

fn some_object(random: &mut Rng) -> String {
    let namespace = pick(random, &NAMESPACES);
    let place = if random.u8(..7) == 0 { "" } else { namespace };
    let subject = some_subject(random);
    match random.u8(..20) {
        0 | 1 => super::namespace(namespace, pick(random, &["", BASELINE])),
        2 | 3 => {
            let key = format!("{namespace}/{}", pick(random, &["x", "y"]));
            let spec = pick(random, &["", "", "volumes: [{hostPath: {path: /}}]"]);
            deployment_with(&key, "", "", spec)
        }
        4 => role_with("shared", pick(random, &RULES)),
        5 | 6 => bind(
            format!("{place}/shared").trim_start_matches('/'),
            "shared",
            &subject,
        ),
        7 if random.bool() => {
            let source = format!("{{name: r, namespace: {}}}", pick(random, &NAMESPACES));
            let spec = format!("spec: {{serviceAccountName: x, sourceRef: {source}}}");
            object(
                "kustomize.toolkit.fluxcd.io/v1",
                "Kustomization",
                &format!("{namespace}/k"),
                &spec,
            )
        }
        // Nobody has these, but somebody may be able to bind them.
        8 => {
            let key = format!("{}/spare", pick(random, &["", namespace]));
            role_with(key.trim_start_matches('/'), pick(random, &RULES))
        }
        _ => may(&subject, place, pick(random, &RULES)),
    }
}

/// Without Kubernetes' own roles, whose routes would hide most others.
fn some_cluster(random: &mut Rng) -> Snapshot {
    let namespaces =
        NAMESPACES.map(|name| namespace(name, pick(random, &["", BASELINE, BASELINE])));
    let objects = String::from_iter((0..random.usize(4..16)).map(|_| some_object(random)));
    let empty = Snapshot::new(Default::default(), kinds::offline_catalog());
    apply(&empty, &(namespaces.concat() + &objects))
}

fn some_goal(random: &mut Rng) -> Goal {
    match random.u8(..4) {
        0 => Goal::ClusterAdmin,
        1 => Goal::Any(vec![Action::resource("get", "", "configmaps")]),
        _ => reading_secrets(),
    }
}

fn subjects(holders: &Holders<'_>) -> BTreeSet<Subject> {
    holders.iter().map(|own| own.subject.clone()).collect()
}

/// `INFORCE_SEEDS` asks for more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("INFORCE_SEEDS").map_or(300, |count| count.parse().unwrap())
}

/// Whether a subject is among the holders, itself or by a group that it is sure to be in.
fn is_covered(subject: &Subject, holders: &BTreeSet<Subject>) -> bool {
    holders.iter().any(|own| subject.identity().is(own))
}

#[track_caller]
fn assert_shared_is_plain(question: Question<'_>, namespace: &str, case: &str) {
    let plain = subjects(&question.holders(Some(namespace)));
    let shared = subjects(&question.holders_among_many(namespace));
    let differs = plain.symmetric_difference(&shared);
    let wrong = differs.filter(|own| !is_covered(own, &plain) || !is_covered(own, &shared));
    assert_eq!(
        Vec::from_iter(wrong),
        [] as [&Subject; 0],
        "{case}, {namespace}"
    );
}

#[test]
fn sharing_the_common_part_finds_the_same_subjects() {
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let (snapshot, goal) = (&some_cluster(random), &some_goal(random));
        let question = Question { snapshot, goal };
        for namespace in NAMESPACES {
            assert_shared_is_plain(question, namespace, &format!("seed {seed}"));
        }
    }
}

#[test]
fn asking_about_one_user_agrees_with_the_list() {
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let (snapshot, goal) = (&some_cluster(random), &some_goal(random));
        let question = Question { snapshot, goal };
        let listed = subjects(&question.holders(Some("a")));
        for who in [
            Identity::impersonated("u0", &[] as &[&str]),
            Identity::service_account("b", "x"),
        ] {
            let has_route = question.route_of(&who, Some("a")).is_some();
            assert_eq!(
                has_route,
                is_covered(&who.subject(), &listed),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn whoever_can_get_the_token_of_a_holder_is_a_holder() {
    let mut steps = 0;
    for seed in seeds().step_by(2) {
        let random = &mut Rng::with_seed(seed);
        let (cluster, goal) = (some_cluster(random), &some_goal(random));
        let groups = ["@system:serviceaccounts:b", "@system:serviceaccounts"];
        let holder = pick(random, &[groups[0], groups[0], groups[1], "b/x"]);
        let rights = may(holder, "a", "* *.*") + &some_rbac(random);
        let snapshot = &apply(&cluster, &rights);
        let question = Question { snapshot, goal };
        let holders = subjects(&question.holders(Some("a")));
        for name in ["x", "y"] {
            let account = Subject::account(Key::new("b", name));
            if !is_covered(&account, &holders) {
                continue;
            }
            let token = Asset::subject(account, Login::WithCredentials);
            for subject in question.search(token, Within::All, None).subjects() {
                steps += 1;
                assert!(is_covered(subject, &holders), "seed {seed}: {subject}");
            }
        }
    }
    assert!(steps > 100, "only {steps} steps were tried");
}

fn some_change(random: &mut Rng, old: &Snapshot) -> Snapshot {
    let bindings = Vec::from_iter(old.keys(ROLE_BINDINGS.kind()).cloned());
    match random.choice(bindings).filter(|_| random.u8(..6) == 0) {
        Some(key) => {
            let mut new = old.clone();
            new.remove(ROLE_BINDINGS.kind(), &key);
            new
        }
        None => apply(old, &some_object(random)),
    }
}

fn route_in_words(question: Question<'_>, subject: &Subject, namespace: &str) -> String {
    let route = question.route_of(&subject.identity(), Some(namespace));
    sentence(subject, &route.unwrap())
}

/// Holds a change to the plain search on each side of it, and counts the new holders. Each seed
/// has its own allow-list, whose subjects need not show.
#[track_caller]
fn assert_shows_newcomers(old: &Snapshot, new: &Snapshot, goal: &Goal, seed: u64) -> usize {
    let random = &mut Rng::with_seed(seed);
    let mut allowed = vec!["u0", "u1", "x", "y", "g", "system:serviceaccounts:b"];
    allowed.retain(|_| random.u8(..3) == 0);
    let is_allowed = |subject: &Subject| allowed.contains(&subject.name.as_str());
    let change = Change::to_others_than(&is_allowed, [old, new], goal);
    let mut gains = 0;
    for namespace in NAMESPACES {
        let [before, after] = [old, new]
            .map(|snapshot| subjects(&Question { snapshot, goal }.holders(Some(namespace))));
        let mut shown = vec![change.common_gain()];
        if change
            .namespaces()
            .is_none_or(|own| own.contains(namespace))
        {
            shown.push(change.gain_in(namespace));
        }
        let shown = shown.iter().flat_map(|gain| gain.newcomers());
        let shown = BTreeSet::from_iter(shown.map(|own| own.subject.clone()));
        let newcomers = after.iter().filter(|own| !is_covered(own, &before));
        for newcomer in newcomers.filter(|own| !is_allowed(own)) {
            gains += 1;
            assert!(
                is_covered(newcomer, &shown),
                "seed {seed}: {:?} does not show in {namespace} that {}",
                change.namespaces(),
                route_in_words(
                    Question {
                        snapshot: new,
                        goal
                    },
                    newcomer,
                    namespace
                )
            );
        }
        assert!(
            shown.iter().all(|own| is_covered(own, &after)),
            "seed {seed}"
        );
    }
    gains
}

#[test]
fn a_change_shows_every_new_holder_and_no_false_one() {
    let mut gains = 0;
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let (old, goal) = (&some_cluster(random), &some_goal(random));
        gains += assert_shows_newcomers(old, &some_change(random, old), goal, seed);
    }
    assert!(gains > 30, "only {gains} gains were tried");
}

/// Spread over many subjects, the two halves of a way seldom meet.
#[test]
fn a_right_counts_with_those_that_the_same_few_subjects_have() {
    let mut gains = 0;
    for seed in seeds().step_by(4) {
        let random = &mut Rng::with_seed(seed);
        let (mut old, goal) = (some_cluster(random), &some_goal(random));
        old = apply(&old, &may("u0", "b", "create serviceaccounts/token y"));
        for _ in 0..5 {
            let subject = pick(random, &["u0", "u0", "b/y"]);
            let place = pick(random, &["", "", "a", "c"]);
            let new = apply(&old, &may(subject, place, pick(random, &RULES)));
            gains += assert_shows_newcomers(&old, &new, goal, seed);
            old = new;
        }
    }
    assert!(gains > 100, "only {gains} gains were tried");
}

/// Bindings and roles are the objects that these act on.
const RULES_OVER_RBAC: [&str; 13] = [
    "get secrets",
    "create pods",
    "bind roles.rbac",
    "bind roles.rbac; create rolebindings.rbac",
    "bind clusterroles.rbac shared",
    "bind clusterroles.rbac shared; patch rolebindings,clusterrolebindings.rbac",
    "bind clusterroles.rbac spare; create rolebindings.rbac",
    "bind clusterroles.rbac; patch clusterrolebindings.rbac spare",
    "create rolebindings.rbac",
    "patch rolebindings,clusterrolebindings.rbac",
    "escalate,patch roles.rbac",
    "escalate,patch clusterroles.rbac shared",
    "create serviceaccounts/token y",
];

/// A right of one of a few subjects, or a role that others may be able to bind, join or rewrite.
fn some_rbac(random: &mut Rng) -> String {
    let subject = pick(random, &["u0", "u1", "b/y", "@system:serviceaccounts:b"]);
    let place = pick(random, &["", "", "a", "b"]);
    let key = |name| format!("{place}/{name}").trim_start_matches('/').to_owned();
    let rules = pick(random, &RULES_OVER_RBAC);
    match random.u8(..6) {
        0 => role_with("shared", rules),
        1 => role_with(&key("spare"), rules),
        2 => bind(&key("shared"), "shared", subject),
        3 => bind(&key("spare"), &key("spare"), subject),
        _ => may(subject, place, rules),
    }
}

/// Calls with each of a run of writes to RBAC, as the cluster before it and after it.
fn for_each_rbac_write(mut check: impl FnMut([&Snapshot; 2], &Goal, u64)) {
    for seed in seeds().step_by(4) {
        let random = &mut Rng::with_seed(seed);
        let (mut old, goal) = (some_cluster(random), &some_goal(random));
        old = apply(&old, &String::from_iter((0..6).map(|_| some_rbac(random))));
        for _ in 0..5 {
            let new = apply(&old, &some_rbac(random));
            check([&old, &new], goal, seed);
            old = new;
        }
    }
}

#[test]
fn a_role_or_binding_counts_for_all_who_may_bind_join_or_rewrite_it() {
    let mut gains = 0;
    for_each_rbac_write(|[old, new], goal, seed| {
        gains += assert_shows_newcomers(old, new, goal, seed);
    });
    assert!(gains > 50, "only {gains} gains were tried");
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
fn what_is_carried_over_a_run_of_changes_stays_true() {
    let mut carried = 0;
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let (mut old, goal) = (some_cluster(random), &some_goal(random));
        for step in 0..4 {
            let new = some_change(random, &old);
            let change = Change::between(&old, &new, goal);
            change.carry_over();
            carried += usize::from(change.confined_to().is_some());
            let question = Question {
                snapshot: &new,
                goal,
            };
            for namespace in NAMESPACES {
                assert_shared_is_plain(question, namespace, &format!("seed {seed}, step {step}"));
            }
            old = new;
        }
    }
    assert!(carried > 300, "only {carried} changes were carried over");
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

/// Whether the change shows `u` as a new reader of prod's Secrets.
fn shows_u_in_prod(old: &Snapshot, write: &str) -> bool {
    let (new, goal) = (&apply(old, write), &reading_secrets());
    let change = Change::between(old, new, goal);
    let is_reached = change.namespaces().is_none_or(|own| own.contains("prod"));
    is_reached && (change.gain_in("prod").newcomers()).any(|own| own.subject.name == "u")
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

#[test]
fn where_a_change_does_not_reach_every_route_stays_as_it_was() {
    let mut spared = 0;
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let (old, goal) = (&some_cluster(random), &some_goal(random));
        let new = &some_change(random, old);
        let change = Change::between(old, new, goal);
        let Some(reached) = change.confined_to() else {
            continue;
        };
        for namespace in NAMESPACES.into_iter().filter(|own| !reached.contains(*own)) {
            let routes = |snapshot| {
                let holders = Question { snapshot, goal }.holders_among_many(namespace);
                BTreeMap::from_iter(holders.iter().map(|own| (own.subject.clone(), own.route())))
            };
            spared += 1;
            assert_eq!(routes(old), routes(new), "seed {seed}, {namespace}");
        }
    }
    assert!(spared > 150, "only {spared} namespaces were spared");
}

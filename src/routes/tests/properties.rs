//! The short cuts, held to the plain search on random clusters.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::{
    random::{NAMESPACES, RULES, pick, seeds, some_change, some_cluster, some_goal, some_rbac},
    *,
};
use crate::{
    base::Key,
    routes::{
        asset::{Asset, Login},
        search::Within,
    },
};

fn subjects(holders: &Holders<'_>) -> BTreeSet<Subject> {
    holders.iter().map(|own| own.subject.clone()).collect()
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

fn route_in_words(question: Question<'_>, subject: &Subject, namespace: &str) -> String {
    let route = question.route_of(&subject.identity(), Some(namespace));
    sentence(subject, &route.unwrap())
}

fn shown_newcomers(change: &Change<'_>, namespace: &str) -> BTreeSet<Subject> {
    let is_reached = change
        .namespaces()
        .is_none_or(|own| own.contains(namespace));
    let mut gains = vec![change.common_gain()];
    gains.extend(is_reached.then(|| change.gain_in(namespace)));
    let newcomers = gains.iter().flat_map(|gain| gain.newcomers());
    newcomers.map(|own| own.subject.clone()).collect()
}

/// Holds a change to the plain search on each side of it, and counts the new holders. It does so
/// again with an allow-list of the seed's own, whose subjects need not show.
#[track_caller]
fn assert_shows_newcomers(old: &Snapshot, new: &Snapshot, goal: &Goal, seed: u64) -> usize {
    let random = &mut Rng::with_seed(seed);
    let mut allowed = vec!["u0", "u1", "x", "y", "g", "system:serviceaccounts:b"];
    allowed.retain(|_| random.u8(..3) == 0);
    let is_allowed = |subject: &Subject| allowed.contains(&subject.name.as_str());
    let whole = Change::between(old, new, goal);
    let to_others = Change::to_others_than(&is_allowed, [old, new], goal);
    let sides = [old, new].map(|snapshot| Question { snapshot, goal });
    let mut gains = 0;
    for namespace in NAMESPACES {
        let [before, after] = sides.map(|side| subjects(&side.holders(Some(namespace))));
        let newcomers = Vec::from_iter(after.iter().filter(|own| !is_covered(own, &before)));
        let others = Vec::from_iter(newcomers.iter().copied().filter(|own| !is_allowed(own)));
        gains += others.len();
        for (change, expected) in [(&whole, newcomers), (&to_others, others)] {
            let shown = shown_newcomers(change, namespace);
            for newcomer in expected {
                assert!(
                    is_covered(newcomer, &shown),
                    "seed {seed}: {:?} does not show in {namespace} that {}",
                    change.namespaces(),
                    route_in_words(sides[1], newcomer, namespace)
                );
            }
            assert!(
                shown.iter().all(|own| is_covered(own, &after)),
                "seed {seed}"
            );
        }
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

#[test]
fn a_role_or_binding_counts_for_all_who_may_bind_join_or_rewrite_it() {
    let mut gains = 0;
    for seed in seeds().step_by(4) {
        let random = &mut Rng::with_seed(seed);
        let (mut old, goal) = (some_cluster(random), &some_goal(random));
        old = apply(&old, &String::from_iter((0..6).map(|_| some_rbac(random))));
        for _ in 0..5 {
            let new = apply(&old, &some_rbac(random));
            gains += assert_shows_newcomers(&old, &new, goal, seed);
            old = new;
        }
    }
    assert!(gains > 50, "only {gains} gains were tried");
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

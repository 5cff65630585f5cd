//! Lookups that never leave the process.

use std::{collections::BTreeMap, hint::black_box, time::Instant};

use futures::FutureExt;
use inforce::{AccessCache, Action, Identity, Options, Question, internals::Mesh};

use crate::{percentile, row, scale::Synthetic, support::*};

const KEYS: usize = 1000;

fn each_key(each: &mut impl FnMut(usize)) {
    for key in 0..KEYS {
        each(key);
    }
}

fn pass(mut each: impl FnMut(usize)) -> f64 {
    let started = Instant::now();
    each_key(&mut each);
    started.elapsed().as_nanos() as f64 / KEYS as f64
}

/// The median time of one call in nanoseconds, and the allocations in a pass over all keys.
fn measure(mut each: impl FnMut(usize)) -> (f64, u64) {
    let median = percentile(
        &mut (0..201).map(|_| pass(&mut each)).collect::<Vec<_>>(),
        50,
    );
    (
        median,
        allocation_counter::measure(|| each_key(&mut each)).count_total,
    )
}

pub fn mesh() {
    let labels = BTreeMap::from([("app".into(), "web".into())]);
    let names = (0..100).map(|n| format!("n{n}")).collect::<Vec<_>>();
    let [small, large] = [100, 10_000].map(Mesh::new);
    let [(few, _), (many, allocations)] = [&small, &large].map(|mesh| {
        measure(|key| {
            assert_eq!(
                black_box(mesh.lookup(&names[key % 100], &labels, 80)),
                Some(false)
            )
        })
    });
    let (afresh, _) = measure(|key| {
        assert_eq!(
            black_box(large.resolve(&names[key % 100], &labels, 80)),
            Some(false)
        )
    });
    let ours = format!(
        "{few:.0} ns among 100 namespaces, {many:.0} ns among 10000; {allocations} allocations"
    );
    row(
        "mTLS lookup by labels and port",
        ours,
        format!("{afresh:.0} ns, resolving afresh"),
        "no allocation; flat",
        allocations == 0 && many < 1.5 * few,
    );
}

pub async fn cache(synthetic: &Synthetic) {
    let cache = AccessCache::start(
        cluster::config(&synthetic.cluster.path("kubeconfig")),
        Options::default(),
    )
    .unwrap();
    let baseline: moka::future::Cache<Vec<String>, bool> = moka::future::Cache::builder()
        .max_capacity(100_000)
        .time_to_live(Options::default().allow_ttl)
        .build();
    let question = |n: usize| {
        Question::new(
            &Identity::service_account(&format!("n{n}"), "ci"),
            Action::resource("get", "apps", "deployments")
                .namespace(&format!("n{n}"))
                .name("app"),
        )
    };
    let key = |n: usize| {
        format!("system:serviceaccount:n{n}:ci system:authenticated system:serviceaccounts system:serviceaccounts:n{n} get apps deployments n{n} app").split(' ').map(String::from).collect()
    };
    cache.ready().await;
    for n in 0..KEYS {
        baseline
            .insert(key(n), cache.check(&question(n)).await.unwrap().allowed())
            .await;
    }
    // Both sets of keys are built beforehand, and share no memory with the stored ones.
    let (questions, keys): (Vec<Question>, Vec<Vec<String>>) =
        (0..KEYS).map(|n| (question(n), key(n))).unzip();
    let hit = |n: usize| {
        assert!(
            cache
                .check(black_box(&questions[n]))
                .now_or_never()
                .unwrap()
                .unwrap()
                .allowed()
        )
    };
    let (ours, allocations) = measure(hit);
    let (theirs, _) = measure(|n| {
        assert_eq!(
            baseline.get(black_box(&keys[n])).now_or_never(),
            Some(Some(true))
        )
    });
    let shown = format!(
        "{ours:.0} ns, {:.2} of the time; {allocations} allocations in {KEYS}",
        ours / theirs
    );
    row(
        "Cache hit in process",
        shown,
        format!("{theirs:.0} ns, moka with owned strings"),
        "no allocation; at most half",
        allocations == 0 && ours <= theirs / 2.0,
    );

    let mut firsts = Vec::new();
    let mut after_a_pause = Vec::new();
    for event in 0..21 {
        let bindings = async || {
            sum(
                &cache.metrics(),
                "inforce_watch_objects{resource=\"clusterrolebindings",
            )
        };
        let before = bindings().await;
        synthetic
            .cluster
            .put(&binding(
                &format!("unrelated-{event}"),
                "reader",
                &[&format!("User other-{event}")],
            ))
            .await;
        until(before + 1.0, bindings).await;
        firsts.push(pass(hit));
        // Waiting for an event also empties the processor's caches. This shows how much of the cost
        // is that.
        synthetic
            .cluster
            .put(&named("ConfigMap", &format!("default/unwatched-{event}")))
            .await;
        until(before + 1.0, bindings).await;
        after_a_pause.push(pass(hit));
    }
    let first = percentile(&mut firsts, 50);
    let measure = format!(
        "First hit after an unrelated RBAC event, among {} bindings",
        4 * synthetic.size
    );
    row(
        &measure,
        format!("{first:.0} ns, {:.1} times", first / ours),
        format!(
            "{ours:.0} ns, a plain hit; {:.0} ns after a wait with no event",
            percentile(&mut after_a_pause, 50)
        ),
        "at most 5 times",
        first <= 5.0 * ours,
    );
}

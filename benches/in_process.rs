//! Lookups that never leave the process.

use std::{collections::BTreeMap, hint::black_box, time::Instant};

use futures::FutureExt;
use inforce::{AccessCache, Action, Identity, Options, Question, internals::Mesh};

use crate::{
    figures::{Figure, percentile, row},
    support::*,
    synthetic::Synthetic,
};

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

pub async fn mesh() {
    let labels = BTreeMap::from([("app".into(), "web".into())]);
    let names = (0..100).map(|n| format!("n{n}")).collect::<Vec<_>>();
    let [small, large] = [100, 10_000].map(Mesh::new);
    let time = |lookup: &dyn Fn(&str) -> Option<bool>| {
        measure(|key| assert_eq!(black_box(lookup(&names[key % 100])), Some(false)))
    };
    let [few, many, afresh, allocations] = Figure::of_runs(async || {
        let (few, _) = time(&|name| small.lookup(name, &labels, 80));
        let (many, allocations) = time(&|name| large.lookup(name, &labels, 80));
        let (afresh, _) = time(&|name| large.resolve(name, &labels, 80));
        [few, many, afresh, allocations as f64]
    })
    .await;
    row(
        "mTLS lookup by labels and port",
        format!(
            "{few} ns among 100 namespaces, {many} ns among 10000; {} allocations",
            allocations.most
        ),
        format!("{afresh} ns, resolving afresh"),
        "no allocation; flat",
        allocations.most == 0.0 && many.median < 1.5 * few.median,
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
    let [ours, theirs, share, allocations] = Figure::of_runs(async || {
        let (ours, allocations) = measure(hit);
        let (theirs, _) = measure(|n| {
            assert_eq!(
                baseline.get(black_box(&keys[n])).now_or_never(),
                Some(Some(true))
            )
        });
        [ours, theirs, ours / theirs, allocations as f64]
    })
    .await;
    row(
        "Cache hit in process",
        format!(
            "{ours} ns, {share:.2} of the time; {} allocations in {KEYS}",
            allocations.most
        ),
        format!("{theirs} ns, moka with owned strings"),
        "no allocation; at most 0.35",
        allocations.most == 0.0 && share.median <= 0.35,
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
    let first = Figure::of(firsts);
    let measure = format!(
        "First hit after an unrelated RBAC event, among {} bindings",
        4 * synthetic.size
    );
    row(
        &measure,
        format!("{first} ns, {:.1} times", first.median / ours.median),
        format!(
            "{ours} ns, a plain hit; {} ns after a wait with no event",
            Figure::of(after_a_pause)
        ),
        "at most 5 times",
        first.median <= 5.0 * ours.median,
    );
}

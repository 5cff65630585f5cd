//! What the operator costs on the synthetic cluster.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    figures::{Figure, row},
    support::*,
    synthetic::{Synthetic, grant, job},
};

/// At the default rate, the first checks of the large cluster take seven minutes.
pub const FAST: &str = "--review-qps 2000";

pub async fn memory(synthetic: &Synthetic, limit: f64) {
    let Synthetic { operator, size, .. } = synthetic;
    // A pause makes it list everything again.
    operator.signal("STOP");
    sleep(Duration::from_secs(4)).await;
    operator.signal("CONT");
    until(true, async || operator.log().contains("paused")).await;
    sleep(Duration::from_secs(2)).await;
    operator.ready().await;
    sleep(Duration::from_secs(2)).await;
    synthetic.settled().await;
    let peak = operator.peak_mebibytes();
    row(
        &format!(
            "Peak memory: {size} namespaces and Executors, {} bindings, {} decisions, a relist",
            4 * size,
            20 * size
        ),
        format!("{peak:.0} MiB"),
        String::new(),
        &format!("at most {limit} MiB"),
        peak <= limit,
    );
}

/// Milliseconds of CPU for a revoke, from the event to the last write that follows from it.
async fn revokes(synthetic: &Synthetic) -> f64 {
    const REVOKES: usize = 100;
    let before = synthetic.operator.cpu_millis();
    for n in 0..REVOKES {
        synthetic.cluster.delete(&grant(n)).await;
        let shown = async || {
            synthetic.cluster.effective(&format!("n{n}")).await["summary"]["executors"].clone()
        };
        synthetic.shows(n, "False").await;
        until("0/1", shown).await;
    }
    let spent = synthetic.operator.cpu_millis() - before;
    synthetic.cluster.create_many((0..REVOKES).map(grant)).await;
    synthetic.settled().await;
    spent / REVOKES as f64
}

pub async fn cpu_for_a_revoke(small: &Synthetic, large: &Synthetic) {
    let [base, own, ratio] = Figure::of_runs(async || {
        let [base, own] = [revokes(small).await, revokes(large).await];
        [base, own, own / base]
    })
    .await;
    row(
        &format!("CPU for a revoke at {} namespaces", large.size),
        format!("{own:.1} ms, {ratio:.2} times"),
        format!("{base:.1} ms at {}", small.size),
        "at most 8 ms, and 1.5 times",
        own.median <= 8.0 && ratio.median <= 1.5,
    );
}

async fn all(cluster: &Cluster, plural: &str) -> Vec<Value> {
    let url = format!("/apis/inforce.dev/v1alpha1/{plural}");
    let (_, mut list) = cluster.admin.send("GET", &url, &Value::Null).await;
    serde_json::from_value(list["items"].take()).unwrap()
}

/// Takes away all that an operator has published.
async fn unpublish(cluster: &Cluster) {
    let executors = all(cluster, "executors").await;
    let published = executors.iter().filter(|own| !own["status"].is_null());
    let clear = async |executor: &Value| {
        let url = format!("{}/status", url(executor));
        assert_eq!(
            cluster
                .admin
                .send("PATCH", &url, &json!({"status": null}))
                .await
                .0,
            200
        );
    };
    stream::iter(published).for_each_concurrent(8, clear).await;
    stream::iter(&all(cluster, "effectivepolicies").await)
        .for_each_concurrent(8, |policy| cluster.delete(policy))
        .await;
}

pub async fn first_start(cluster: &Cluster, size: usize) {
    let denied = || (99..size).step_by(100);
    for n in denied() {
        cluster.delete(&grant(n)).await;
    }
    let [seconds] = Figure::of_runs(async || {
        let started = Instant::now();
        let mut operator = Operator::start(cluster, "").await;
        for n in denied() {
            until("False", async || {
                cluster.authorized(&format!("n{n}/ci")).await
            })
            .await;
        }
        let seconds = started.elapsed().as_secs_f64();
        operator.stop();
        unpublish(cluster).await;
        [seconds]
    })
    .await;
    cluster.create_many(denied().map(grant)).await;
    row(
        &format!(
            "First start at {size} namespaces, until all {} denied Executors show it",
            denied().count()
        ),
        format!("{seconds:.1} s"),
        String::new(),
        "at most 20 s",
        seconds.median <= 20.0,
    );
}

pub async fn idle(
    Synthetic {
        cluster, operator, ..
    }: &Synthetic,
) {
    // Idle is measured once decisions have expired, so that the refresher has all the work it can
    // take.
    while operator.metric("inforce_oldest_decision_age_seconds").await < 125.0 {
        sleep(Duration::from_secs(1)).await;
    }
    let writes = cluster.our_writes().await;
    let reviews = cluster.reviews().await;
    let started = Instant::now();
    sleep(Duration::from_secs(15)).await;
    let rate = (cluster.reviews().await - reviews) / started.elapsed().as_secs_f64();
    let written = cluster.our_writes().await - writes;
    row(
        "Idle",
        format!("{written} writes, {rate:.1} reviews a second"),
        String::new(),
        "no writes; at most 5 a second",
        written == 0.0 && rate < 5.05,
    );
}

pub async fn restart(synthetic: &mut Synthetic) {
    let last = synthetic.size - 1;
    let [corrected, checked, others] = Figure::of_runs(async || {
        synthetic.operator.stop();
        let writes = synthetic.cluster.our_writes().await;
        synthetic.cluster.delete(&grant(last)).await;
        let started = Instant::now();
        synthetic.operator = Operator::start(&synthetic.cluster, "").await;
        synthetic.shows(last, "False").await;
        let corrected = started.elapsed();
        synthetic.cluster.put(&grant(last)).await;
        synthetic.settled().await;
        // The revoke and the new grant each write one Executor and one EffectivePolicy.
        let others = (synthetic.cluster.our_writes().await - writes - 4.0).max(0.0);
        [
            corrected.as_secs_f64(),
            started.elapsed().as_secs_f64(),
            others,
        ]
    })
    .await;
    row(
        "Restart",
        format!(
            "{others} other writes; an Executor revoked meanwhile is corrected after {corrected:.1} s"
        ),
        format!("all are checked after {checked} s"),
        "no writes; contradicted first",
        others.median == 0.0,
    );
}

pub async fn soak(synthetic: &Synthetic) {
    println!("| Minute | Rounds | Resident memory |\n|---|---|---|");
    let started = Instant::now();
    let mut rounds = 0;
    for minute in 1..=10 {
        while started.elapsed() < Duration::from_secs(60 * minute) {
            // New names each round, so that anything that is kept for a name would show.
            let namespace = rounds % synthetic.size;
            let name = format!("n{namespace}/brief-{rounds}");
            let brief = [
                peer(&name, "DISABLE"),
                binding(&name, "reader", &[&format!("User u{rounds}")]),
                job(&name),
            ];
            synthetic.cluster.put_all(&brief).await;
            synthetic.flip(namespace).await;
            for object in &brief {
                synthetic.cluster.delete(object).await;
            }
            rounds += 1;
        }
        let resident = synthetic.operator.resident_mebibytes();
        println!("| {minute} | {rounds} | {resident:.1} MiB |");
    }
}

//! The synthetic cluster, and what the operator costs on it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{millis, row, support::*};

/// Each namespace has four bindings, and an Executor with twenty decisions that rest on one of
/// them.
pub struct Synthetic {
    pub cluster: Cluster,
    pub operator: Operator,
    pub size: usize,
    cold_start: Duration,
}

#[derive(Clone, Copy)]
pub struct Footprint {
    cold_start: f64,
    cpu_per_event: f64,
}

pub fn grant(namespace: usize) -> Value {
    binding(
        &format!("n{namespace}/ci"),
        "deployer",
        &["ServiceAccount ci"],
    )
}

fn job(namespace: usize) -> Value {
    let manifests = ["Deployment", "Service", "ConfigMap", "Secret"].map(|kind| named(kind, "app"));
    with_spec(
        "Executor",
        &format!("n{namespace}/ci"),
        json!({"serviceAccountName": "ci", "prune": true, "manifests": manifests}),
    )
}

impl Synthetic {
    pub async fn start(size: usize) -> Self {
        let cluster = Cluster::start().await;
        let roles = [
            role(
                "deployer",
                &[rule(
                    "get,create,update,patch,delete",
                    ",apps",
                    "deployments,services,configmaps,secrets",
                )],
            ),
            role("reader", &[rule("get,list", "", "pods")]),
        ];
        cluster
            .put_all(
                &[
                    &roles[..],
                    &[
                        named("Namespace", "istio-system"),
                        peer("istio-system/mesh", "STRICT"),
                    ],
                ]
                .concat(),
            )
            .await;
        cluster
            .create_many((0..size).map(|n| namespace(&format!("n{n}"), json!({"env": "prod"}))))
            .await;
        let others = |n: usize| {
            ["User dev", "Group team", "User ops"].map(|subject| {
                binding(
                    &format!("n{n}/{}", &subject[subject.len() - 3..]),
                    "reader",
                    &[&format!("{subject}-{n}")],
                )
            })
        };
        cluster
            .create_many((0..size).flat_map(|n| others(n).into_iter().chain([grant(n), job(n)])))
            .await;
        // One namespace in ten has a mode of its own, which a mesh-wide change must leave alone.
        cluster
            .create_many(
                (0..size)
                    .step_by(10)
                    .map(|n| peer(&format!("n{n}/own"), "STRICT")),
            )
            .await;
        let started = Instant::now();
        let mut synthetic = Self {
            operator: Operator::start(&cluster, "").await,
            cluster,
            size,
            cold_start: Duration::ZERO,
        };
        synthetic.settled().await;
        synthetic.cold_start = started.elapsed();
        synthetic
    }

    /// Waits until every Executor is authorized from the cache, and nothing is left to do.
    pub async fn settled(&self) {
        for _ in 0..2000 {
            let metrics = self.operator.health.text("/metrics").await;
            let done = sum(&metrics, "inforce_executors{ authorized") == self.size as f64
                && sum(&metrics, "inforce_cache_entries") >= 20.0 * self.size as f64;
            if done && sum(&metrics, "inforce_reconcile_backlog") == 0.0 {
                return;
            }
            sleep(Duration::from_secs(1)).await;
        }
        panic!("it did not settle");
    }

    fn process(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.operator.child.id())).unwrap()
    }

    fn mebibytes(&self, field: &str) -> f64 {
        let status = self.process("status");
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix(field)?
                    .split_whitespace()
                    .nth(1)?
                    .parse::<f64>()
                    .ok()
            })
            .unwrap()
            / 1024.0
    }

    /// User and system time, which Linux counts in hundredths of a second.
    fn cpu(&self) -> Duration {
        Duration::from_millis(
            10 * self
                .process("stat")
                .split(' ')
                .skip(13)
                .take(2)
                .map(|ticks| ticks.parse::<u64>().unwrap())
                .sum::<u64>(),
        )
    }

    async fn flip(&self, namespace: usize) {
        self.cluster.delete(&grant(namespace)).await;
        until("False", async || {
            self.cluster.authorized(&format!("n{namespace}/ci")).await
        })
        .await;
        self.cluster.put(&grant(namespace)).await;
        until("True", async || {
            self.cluster.authorized(&format!("n{namespace}/ci")).await
        })
        .await;
    }

    pub async fn footprint(&self, smaller: Option<Footprint>) -> Footprint {
        // A pause makes it list everything again.
        self.operator.signal("STOP");
        sleep(Duration::from_secs(4)).await;
        self.operator.signal("CONT");
        sleep(Duration::from_secs(2)).await;
        self.operator.ready().await;
        sleep(Duration::from_secs(2)).await;
        self.settled().await;
        let before = self.cpu();
        for namespace in 0..50 {
            self.flip(namespace).await;
        }
        let own = Footprint {
            cold_start: self.cold_start.as_secs_f64(),
            cpu_per_event: millis(self.cpu() - before) / 100.0,
        };
        let size = self.size;
        let peak = self.mebibytes("VmHWM");
        let limit = if self.size > 2000 { 300.0 } else { 80.0 };
        let measure = format!(
            "Peak memory: {size} namespaces and Executors, {} bindings, {} decisions, a relist",
            4 * size,
            20 * size
        );
        row(
            &measure,
            format!("{peak:.0} MiB"),
            String::new(),
            &format!("at most {limit} MiB"),
            peak <= limit,
        );
        if let Some(smaller) = smaller {
            let scaling = [
                ("Cold start", own.cold_start, smaller.cold_start, "s"),
                (
                    "CPU for each revoke or grant",
                    own.cpu_per_event,
                    smaller.cpu_per_event,
                    "ms",
                ),
            ];
            for (measure, own, base, unit) in scaling {
                let ours = format!("{own:.1} {unit}, {:.2} times", own / base);
                row(
                    &format!("{measure} at {size} namespaces"),
                    ours,
                    format!("{base:.1} {unit} at 2000"),
                    "at most 5 times",
                    own <= 5.0 * base,
                );
            }
        }
        own
    }

    pub async fn idle_and_restart(&mut self) {
        // Idle is measured once decisions have expired, so that the refresher has all the work it
        // can take.
        while self
            .operator
            .metric("inforce_oldest_decision_age_seconds")
            .await
            < 125.0
        {
            sleep(Duration::from_secs(1)).await;
        }
        let writes = self.cluster.our_writes().await;
        let reviews = self.cluster.reviews().await;
        let started = Instant::now();
        sleep(Duration::from_secs(15)).await;
        let rate = (self.cluster.reviews().await - reviews) / started.elapsed().as_secs_f64();
        let written = self.cluster.our_writes().await - writes;
        row(
            "Idle",
            format!("{written} writes, {rate:.1} reviews a second"),
            String::new(),
            "no writes; at most 5 a second",
            written == 0.0 && rate < 5.05,
        );

        self.operator.stop();
        let last = self.size - 1;
        self.cluster.delete(&grant(last)).await;
        let started = Instant::now();
        self.operator = Operator::start(&self.cluster, "").await;
        until("False", async || {
            self.cluster.authorized(&format!("n{last}/ci")).await
        })
        .await;
        let corrected = started.elapsed();
        self.cluster.put(&grant(last)).await;
        self.settled().await;
        // The revoke and the new grant each write one Executor and one EffectivePolicy.
        let others = (self.cluster.our_writes().await - writes - 4.0).max(0.0);
        let ours = format!(
            "{others} other writes; an Executor revoked meanwhile is corrected after {:.1} s",
            corrected.as_secs_f64()
        );
        row(
            "Restart",
            ours,
            format!(
                "all are checked after {:.0} s",
                started.elapsed().as_secs_f64()
            ),
            "no writes; contradicted first",
            others == 0.0,
        );
    }

    pub async fn soak(&self) {
        println!("| Minute | Rounds | Resident memory |\n|---|---|---|");
        let started = Instant::now();
        let mut rounds = 0;
        for minute in 1..=10 {
            while started.elapsed() < Duration::from_secs(60 * minute) {
                // New names each round, so that anything that is kept for a name would show.
                let namespace = rounds % self.size;
                let name = format!("n{}/brief-{rounds}", rounds % self.size);
                let brief = [
                    peer(&name, "DISABLE"),
                    binding(&name, "reader", &[&format!("User u{rounds}")]),
                    with_spec("Executor", &name, job(namespace)["spec"].take()),
                ];
                self.cluster.put_all(&brief).await;
                self.flip(namespace).await;
                for object in &brief {
                    self.cluster.delete(object).await;
                }
                rounds += 1;
            }
            println!(
                "| {minute} | {rounds} | {:.1} MiB |",
                self.mebibytes("VmRSS")
            );
        }
    }
}

//! How long a change takes to show.

use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, StreamExt, stream};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::sleep};

use crate::{
    figures::{Figure, millis, percentile, row},
    support::*,
    synthetic::{Synthetic, grant},
};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/rolebindings";
const EXECUTORS: &str = "/apis/inforce.dev/v1alpha1/executors";
const POLICIES: &str = "/apis/inforce.dev/v1alpha1/effectivepolicies";

/// A bare watch, which notes when each event arrives.
struct Watch(mpsc::UnboundedReceiver<(Instant, String)>);

impl Watch {
    async fn open(cluster: &Cluster, url: &str) -> Self {
        let version = cluster
            .admin
            .send("GET", &format!("{url}?limit=1"), &Value::Null)
            .await
            .1["metadata"]["resourceVersion"]
            .take();
        let request = http::Request::get(format!(
            "{url}?watch=true&resourceVersion={}",
            version.as_str().unwrap()
        ))
        .body(vec![])
        .unwrap();
        let mut lines = Box::pin(
            cluster
                .admin
                .0
                .request_stream(request)
                .await
                .unwrap()
                .lines(),
        );
        let (sender, events) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(Ok(line)) = lines.next().await {
                if sender.send((Instant::now(), line)).is_err() {
                    break;
                }
            }
        });
        Self(events)
    }

    async fn sees(&mut self, words: &[&str]) -> Instant {
        loop {
            let (at, line) = self.0.recv().await.unwrap();
            if words.iter().all(|word| line.contains(word)) {
                return at;
            }
        }
    }
}

/// Milliseconds from a bare watch seeing a revoke to the Executor's status showing it.
async fn to_status(synthetic: &Synthetic, watches: &mut [Watch; 2], namespace: usize) -> f64 {
    let place = format!("\"namespace\":\"n{namespace}\"");
    synthetic.cluster.delete(&grant(namespace)).await;
    let lag = watches[1]
        .sees(&[&place, "MissingPermissions"])
        .await
        .saturating_duration_since(watches[0].sees(&[&place, "DELETED"]).await);
    synthetic.cluster.put(&grant(namespace)).await;
    watches[1].sees(&[&place, "AllAllowed"]).await;
    millis(lag)
}

async fn lag_row(measure: &str, limit: f64, mut run: impl AsyncFnMut() -> Vec<f64>) {
    let [median, tail] = Figure::of_runs(async || {
        let mut samples = run().await;
        [50, 99].map(|percent| percentile(&mut samples, percent))
    })
    .await;
    row(
        measure,
        format!("p99 {tail:.1} ms later, median {median:.1}"),
        "a bare watch".into(),
        &format!("p99 within {limit} ms"),
        tail.median <= limit,
    );
}

pub async fn revokes(synthetic: &Synthetic) {
    let caller = synthetic.cluster.client(
        &synthetic.operator.api,
        &synthetic.cluster.token("inforce-system/inforce").await,
    );
    let mut watches = [
        Watch::open(&synthetic.cluster, BINDINGS).await,
        Watch::open(&synthetic.cluster, EXECUTORS).await,
    ];
    let mut namespaces = 0..;
    lag_row("Revoke to a changed answer at the endpoint", 20.0, async || {
        let mut samples = Vec::new();
        for n in namespaces.by_ref().take(200) {
            let question = json!({"user": format!("dev-{n}"), "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": format!("n{n}")}});
            assert_eq!(caller.allows(&question).await, Some(true));
            let changed = async {
                while caller.allows(&question).await != Some(false) {
                    sleep(Duration::from_micros(200)).await;
                }
                Instant::now()
            };
            let revoked = named("RoleBinding", &format!("n{n}/dev"));
            let (changed, ()) = tokio::join!(changed, synthetic.cluster.delete(&revoked));
            let seen = watches[0].sees(&["DELETED"]).await;
            samples.push(millis(changed.saturating_duration_since(seen)));
        }
        samples
    })
    .await;

    lag_row("Revoke to Executor status", 250.0, async || {
        let mut samples = Vec::new();
        for n in 0..100 {
            samples.push(to_status(synthetic, &mut watches, n).await);
        }
        samples
    })
    .await;

    lag_row(
        "The same while a mesh-wide change is written out",
        250.0,
        async || {
            let mut samples = Vec::new();
            for mode in ["PERMISSIVE", "STRICT"] {
                synthetic
                    .cluster
                    .put(&peer("istio-system/mesh", mode))
                    .await;
                // The last namespace by name is written last.
                while synthetic.cluster.effective("n999").await["mtls"]["mode"] != mode {
                    samples.push(to_status(synthetic, &mut watches, samples.len()).await);
                }
            }
            samples
        },
    )
    .await;
    synthetic.settled().await;
}

pub async fn mesh_wide(synthetic: &Synthetic) {
    let reached = synthetic.size - synthetic.size / 10 + 6;
    let [ours, theirs, ratio, written] = Figure::of_runs(async || {
        let (ours, written) = by_the_operator(synthetic, reached).await;
        let theirs = back_by_a_bare_client(synthetic).await;
        [ours, theirs, ours / theirs, written]
    })
    .await;
    row(
        "A mesh-wide mode change",
        format!("{ours:.1} s, {ratio:.2} times; {written} writes for {reached} changed"),
        format!("{theirs:.1} s, a bare client"),
        "within 1.5 times; one write each",
        ratio.median <= 1.5 && written.most == reached as f64,
    );
}

/// The seconds, and the writes.
async fn by_the_operator(synthetic: &Synthetic, reached: usize) -> (f64, f64) {
    let mut watch = Watch::open(&synthetic.cluster, POLICIES).await;
    let writes = synthetic.cluster.our_writes().await;
    let started = Instant::now();
    synthetic
        .cluster
        .put(&peer("istio-system/mesh", "PERMISSIVE"))
        .await;
    for _ in 0..reached {
        watch.sees(&["MODIFIED"]).await;
    }
    let ours = started.elapsed().as_secs_f64();
    synthetic.settled().await;
    (ours, synthetic.cluster.our_writes().await - writes)
}

/// It has the server to itself: no operator, no watch and no events.
async fn back_by_a_bare_client(synthetic: &Synthetic) -> f64 {
    synthetic.operator.signal("STOP");
    let policies = synthetic
        .cluster
        .admin
        .send("GET", POLICIES, &Value::Null)
        .await
        .1;
    let mut changed = Vec::new();
    for policy in policies["items"].as_array().unwrap() {
        if policy["status"]["mtls"]["mode"] == "PERMISSIVE" {
            let status: Value =
                serde_json::from_str(&policy["status"].to_string().replace("PERMISSIVE", "STRICT"))
                    .unwrap();
            let place = format!("{}/default", text(&policy["metadata"]["namespace"]));
            changed.push(object("EffectivePolicy", &place, json!({"status": status})));
        }
    }
    let started = Instant::now();
    let write = async |policy: &Value| {
        let url = format!("{}/status?fieldManager=inforce&force=true", url(policy));
        assert_eq!(
            synthetic
                .cluster
                .admin
                .raw(
                    "PATCH",
                    &url,
                    &[("content-type", "application/apply-patch+yaml")],
                    policy.to_string().into()
                )
                .await
                .0,
            200
        );
    };
    stream::iter(&changed).for_each_concurrent(8, write).await;
    let theirs = started.elapsed().as_secs_f64();
    synthetic
        .cluster
        .put(&peer("istio-system/mesh", "STRICT"))
        .await;
    synthetic.operator.signal("CONT");
    // It notices the pause, and lists everything again.
    sleep(Duration::from_secs(3)).await;
    synthetic.operator.ready().await;
    synthetic.settled().await;
    theirs
}

pub async fn webhook(synthetic: &Synthetic) {
    synthetic
        .cluster
        .kubectl(
            "apply -f e2e/fixtures/guardrails/ci-cannot-read-secrets.yaml -f examples/guardrails/production-is-strict.yaml",
            "",
        )
        .ok();
    until("True", async || {
        condition(
            &synthetic
                .cluster
                .status("Guardrail", "ci-cannot-read-secrets")
                .await,
            "Satisfied",
        )
    })
    .await;
    synthetic.settled().await;
    let (cluster, operator) = (&synthetic.cluster, &synthetic.operator);
    let time = async |place: &str, count: usize| {
        let proposed = binding(place, "reader", &["ServiceAccount ci/deployer"]);
        let mut samples = Vec::new();
        for _ in 0..count {
            let started = Instant::now();
            assert_eq!(cluster.admin.dry_create(&proposed).await.0, 201);
            samples.push(millis(started.elapsed()));
        }
        percentile(&mut samples, 99)
    };
    let tails = async || [time("n7/new", 1000).await, time("new", 200).await];

    let mut firsts = Vec::new();
    let [namespaced, namespaced_base, wide, wide_base] = Figure::of_runs(async || {
        let without = tails().await;
        cluster.register_webhook(operator).await;
        // An edit makes the webhook forget where the guardrail passed.
        let edit = json!({"spec": {"subject": {"user": format!("run-{}", firsts.len())}}});
        let guardrail = url(&named("Guardrail", "ci-cannot-read-secrets"));
        assert_eq!(cluster.admin.send("PATCH", &guardrail, &edit).await.0, 200);
        sleep(Duration::from_secs(1)).await;
        synthetic.settled().await;
        firsts.push(time("new", 1).await);
        let with = tails().await;
        cluster
            .kubectl("delete validatingwebhookconfigurations --all", "")
            .ok();
        sleep(Duration::from_secs(1)).await;
        [
            with[0] - without[0],
            without[0],
            with[1] - without[1],
            without[1],
        ]
    })
    .await;
    let first = format!("; the first after an edit takes {} ms", Figure::of(firsts));
    for (scope, added, base, limit, more) in [
        ("namespaced", namespaced, namespaced_base, 5.0, ""),
        ("cluster-wide", wide, wide_base, 25.0, &*first),
    ] {
        row(
            &format!("A guardrail decision on a {scope} binding, p99"),
            format!("adds {added:.1} ms{more}"),
            format!("{base:.1} ms with no webhook"),
            &format!("at most {limit} ms"),
            added.median <= limit,
        );
    }
}

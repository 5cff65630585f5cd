//! Listing connections, and what workloads cost the operator.

use std::{
    collections::BTreeSet,
    path::Path,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    figures::{Figure, millis, row},
    growth::cpu,
    support::*,
};

const PER_NAMESPACE: usize = 10;

fn place(n: usize) -> String {
    format!("n{}/app-{n}", n / PER_NAMESPACE)
}

/// Each is called by two neighbours, and by one workload of the next namespace.
fn callers(n: usize, size: usize) -> [usize; 3] {
    let neighbour = |step| n - n % PER_NAMESPACE + (n + step) % PER_NAMESPACE;
    [neighbour(1), neighbour(3), (n + PER_NAMESPACE) % size]
}

/// With the labels and the environment that a chart gives.
pub fn deployment(n: usize, version: &str) -> Value {
    let name = format!("app-{n}");
    let labels = json!({
        "app": name, "app.kubernetes.io/name": name, "app.kubernetes.io/instance": format!("{name}-production"),
        "app.kubernetes.io/component": "server", "app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "service-1.24.0",
    });
    let env = Vec::from_iter(
        (0..10).map(|own| json!({"name": format!("SETTING_{own}"), "value": "x".repeat(40)})),
    );
    let ports = json!([{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}]);
    let container = json!({"name": "app", "image": format!("registry.example.com/app:{version}"), "env": env, "ports": ports});
    let template = json!({"metadata": {"labels": labels}, "spec": {"serviceAccountName": name, "containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    with_spec("Deployment", &place(n), spec)
}

fn namespaces(size: usize, labels: Value) -> impl Iterator<Item = Value> {
    (0..size / PER_NAMESPACE).map(move |n| {
        let mut own = namespace(&format!("n{n}"), labels.clone());
        own["metadata"]["labels"]["kubernetes.io/metadata.name"] = format!("n{n}").into();
        own
    })
}

fn open(size: usize) -> Vec<Value> {
    namespaces(size, json!({}))
        .chain((0..size).map(|n| deployment(n, "1")))
        .collect()
}

/// Default-deny both ways in each namespace, and a NetworkPolicy for each workload.
pub fn isolated(size: usize) -> Vec<Value> {
    let peer = |n: usize| {
        let namespaces = json!({"kubernetes.io/metadata.name": format!("n{}", n / PER_NAMESPACE)});
        json!({"namespaceSelector": {"matchLabels": namespaces}, "podSelector": {"matchLabels": {"app": format!("app-{n}")}}})
    };
    let mut callees = vec![Vec::new(); size];
    for n in 0..size {
        callers(n, size)
            .iter()
            .for_each(|&caller| callees[caller].push(peer(n)));
    }
    let both = ["Ingress", "Egress"];
    let denials = (0..size / PER_NAMESPACE).map(|n| {
        with_spec(
            "NetworkPolicy",
            &format!("n{n}/deny"),
            json!({"podSelector": {}, "policyTypes": both}),
        )
    });
    let policies = callees.into_iter().enumerate().map(|(n, callees)| {
        let ports = json!([{"port": 8080}]);
        let spec = json!({
            "podSelector": {"matchLabels": {"app": format!("app-{n}")}}, "policyTypes": both,
            "ingress": [{"from": callers(n, size).map(peer), "ports": ports}], "egress": [{"to": callees, "ports": ports}],
        });
        with_spec("NetworkPolicy", &place(n), spec)
    });
    open(size)
        .into_iter()
        .chain(denials)
        .chain(policies)
        .collect()
}

/// The same, with only the fields that bear on connections.
fn trimmed(size: usize) -> Vec<Value> {
    let mut objects = isolated(size);
    for object in objects.iter_mut().filter(|own| own["kind"] == "Deployment") {
        let labels = object["spec"]["selector"]["matchLabels"].clone();
        let container = json!({"name": "app", "image": "app", "ports": [{"containerPort": 8080}]});
        object["spec"]["template"] =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    }
    objects
}

/// The same callers, allowed by AuthorizationPolicies under one that allows nothing.
fn meshed(size: usize) -> Vec<Value> {
    let principal = |n: usize| format!("cluster.local/ns/n{}/sa/app-{n}", n / PER_NAMESPACE);
    let policies = (0..size).map(|n| {
        let rule = json!({"from": [{"source": {"principals": callers(n, size).map(principal)}}], "to": [{"operation": {"methods": ["GET"]}}]});
        let spec = json!({"selector": {"matchLabels": {"app": format!("app-{n}")}}, "rules": [rule]});
        with_spec("AuthorizationPolicy", &place(n), spec)
    });
    let root = [
        peer("istio-system/all", "STRICT"),
        with_spec("AuthorizationPolicy", "istio-system/nothing", json!({})),
    ];
    let workloads = (0..size).map(|n| deployment(n, "1"));
    namespaces(size, json!({"istio-injection": "enabled"}))
        .chain(workloads)
        .chain(policies)
        .chain(root)
        .collect()
}

/// A document for each object, which both programs read.
fn write(folder: &Path, name: &str, objects: &[Value]) -> String {
    let documents = objects
        .iter()
        .map(|own| serde_saphyr::to_string(own).unwrap());
    let path = folder.join(format!("{name}.yaml"));
    std::fs::write(&path, Vec::from_iter(documents).join("---\n")).unwrap();
    path.display().to_string()
}

type Pairs = BTreeSet<[String; 2]>;

fn timed(program: &str, args: &str) -> (String, f64) {
    let start = Instant::now();
    let printed = run(&mut command(program, args), "").ok();
    (printed, millis(start.elapsed()))
}

fn our_pairs(printed: &str) -> Pairs {
    let answer: Value = serde_json::from_str(printed).unwrap();
    let pair = |row: &Value| {
        ["source", "destination"].map(|end| text(&row[end]).replace("/deployment/", "/"))
    };
    answer["connections"]
        .as_array()
        .unwrap()
        .iter()
        .map(pair)
        .collect()
}

/// Its lines read `n0/app-1[Deployment] => n0/app-0[Deployment] : TCP 8080`.
fn their_pairs(printed: &str) -> Pairs {
    let pair = |line: &str| {
        let (source, destination) = line.split_once(" : ")?.0.split_once(" => ")?;
        Some([source, destination].map(|end| end.replace("[Deployment]", "")))
    };
    printed.lines().filter_map(pair).collect()
}

async fn against_the_analyzer(folder: &Path) {
    let world = write(folder, "small", &isolated(200));
    let [theirs, ours, ratio] = Figure::of_runs(async || {
        let (expected, theirs) = timed(
            "nca",
            &format!("--connectivity -r {world} -o txt_no_fw_rules"),
        );
        let (found, ours) = timed(INFORCE, &format!("who-can-reach -A --from {world} -o json"));
        assert_eq!(
            (our_pairs(&found).len(), our_pairs(&found)),
            (600, their_pairs(&expected))
        );
        [theirs / 1e3, ours, theirs / ours]
    })
    .await;
    row(
        "All connections of 200 workloads under default-deny: the same 600 pairs",
        format!("{ours:.0} ms, {ratio:.0} times as fast"),
        format!("{theirs:.1} s, network-config-analyzer"),
        "100 times",
        ratio.median >= 100.0,
    );
}

async fn at_scale(folder: &Path) {
    type World = fn(usize) -> Vec<Value>;
    let worlds: [(&str, World); 4] = [
        ("under default-deny, a NetworkPolicy each", isolated),
        ("likewise, but with one label and no variables", trimmed),
        (
            "in a mesh that allows nothing, an AuthorizationPolicy each",
            meshed,
        ),
        ("with no policy", open),
    ];
    for (what, world) in worlds {
        let files = [2000, 20_000].map(|size| write(folder, &size.to_string(), &world(size)));
        let megabytes = std::fs::metadata(&files[1]).unwrap().len() / 1_000_000;
        let [small, large, ratio, reading] = Figure::of_runs(async || {
            let reading = cpu(&format!("who-can get pods --from {}", files[1])) / 1e3;
            let once = |file| cpu(&format!("who-can-reach -A --from {file} -o json")) / 1e3;
            let [small, large] = files.each_ref().map(once);
            [small, large, large / small, reading]
        })
        .await;
        row(
            &format!("CPU for all connections of 20,000 workloads {what}: {megabytes} MB"),
            format!("{large:.2} s, {ratio:.1} times"),
            format!("{small:.2} s at a tenth; {reading:.2} s to read the YAML"),
            "at most 5 s, and 15 times",
            large.median <= 5.0 && ratio.median <= 15.0,
        );
    }
}

async fn in_the_operator() {
    const SIZE: usize = 20_000;
    const ROLLED: usize = 200;
    let cluster = Cluster::start().await;
    cluster
        .create_many(namespaces(SIZE, json!({"istio-injection": "enabled"})))
        .await;
    let settled = async |covers: &str| {
        let operator = Operator::start(&cluster, "").await;
        let listed = "get effectivepolicies -A -o jsonpath={.items[*].status.summary.covers}";
        let count = async || cluster.kubectl(listed, "").ok().matches(covers).count();
        until(true, async || count().await >= SIZE / PER_NAMESPACE).await;
        operator.idle(SIZE / PER_NAMESPACE).await;
        operator
    };
    // Each is measured after a restart, when it has nothing to write.
    let resident = async |covers: &str| {
        settled(covers).await.stop();
        let mut operator = settled(covers).await;
        let resident = operator.resident_mebibytes();
        operator.stop();
        resident
    };
    let without = resident("no workloads").await;
    cluster
        .create_many((0..SIZE).map(|n| deployment(n, "1")))
        .await;
    let with = resident("10/10").await;
    let each = (with - without) * 1024.0 * 1024.0 / SIZE as f64;
    row(
        "The operator's memory for each of 20,000 Deployments, with 6 labels, 2 ports and 10 variables",
        format!("{each:.0} bytes, {with:.0} MiB in all"),
        format!("{without:.0} MiB with none"),
        "at most 1 KiB",
        each <= 1024.0,
    );

    let operator = settled("10/10").await;
    let reconciles = async || {
        operator
            .metric("inforce_reconcile_duration_seconds_count")
            .await
    };
    let before = reconciles().await;
    for n in 0..ROLLED {
        cluster.roll_out(&deployment(n, "2")).await;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    let spent = reconciles().await - before;
    row(
        &format!(
            "Reconciles for rollouts of {ROLLED} Deployments, each with a new ReplicaSet and pod"
        ),
        format!("{spent}"),
        String::new(),
        "none",
        spent == 0.0,
    );
}

pub async fn rows() {
    let folder = tempfile::tempdir().unwrap();
    against_the_analyzer(folder.path()).await;
    at_scale(folder.path()).await;
    in_the_operator().await;
}

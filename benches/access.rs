//! Indirect access at 10,000 namespaces and 40,000 bindings: `audit` on a dump, and an allow-list at
//! the webhook and in status.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    figures::{Figure, RUNS, millis, percentile, row},
    growth::cpu,
    support::*,
};

const SIZE: usize = 10_000;
const WRITES: usize = 200;
const MAX_ADDED_MILLIS: f64 = 25.0;
const ALLOW_LIST: &str = "whoCan('get', 'secrets').all(s, s.id in ['Group sre', 'ServiceAccount platform/app'] \
    || s.namespace == namespaceObject.metadata.name || s.id == 'Group team-' + namespaceObject.metadata.name)";

/// A namespace, and what is in it.
fn tenant(name: &str, level: &str) -> Vec<Value> {
    let place = |own| format!("{name}/{own}");
    let labels = json!({"app": "app"});
    let pod = json!({"serviceAccountName": "app", "containers": [{"name": "app", "image": "example.com/app"}]});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    vec![
        namespace(
            name,
            json!({"env": "prod", "pod-security.kubernetes.io/enforce": level}),
        ),
        named("ServiceAccount", &place("app")),
        with_spec("Deployment", &place("app"), spec),
        role(&place("app"), &[rule("get", "", "secrets,configmaps")]),
        binding(&place("app"), &place("app"), &["ServiceAccount app"]),
        binding(&place("team"), "admin", &[&format!("Group team-{name}")]),
        binding(&place("ci"), "edit", &["ServiceAccount default"]),
        binding(&place("viewers"), "view", &[&format!("User viewer-{name}")]),
    ]
}

/// Tenants, and a platform whose pod is cluster-admin.
fn world(size: usize, level: &str) -> Vec<Value> {
    let mut objects = Vec::from_iter((0..size).flat_map(|n| tenant(&format!("n{n}"), level)));
    objects.extend(tenant("platform", "baseline").into_iter().take(3));
    objects.push(binding(
        "platform",
        "cluster-admin",
        &["ServiceAccount platform/app"],
    ));
    objects
}

fn guardrail() -> Value {
    let assertions = json!([{"name": "readers", "expression": ALLOW_LIST}]);
    let selector = json!({"matchLabels": {"env": "prod"}});
    with_spec(
        "Guardrail",
        "readers",
        json!({"action": "Deny", "namespaceSelector": selector, "assertions": assertions}),
    )
}

pub async fn audit() {
    let folder = tempfile::tempdir().unwrap();
    let parser = std::env::current_exe().unwrap().display().to_string();
    let seconds = |program: &str, args: &str| {
        let started = Instant::now();
        let output = run(
            command("sh", "-c").args([&format!("\"$0\" {args} >/dev/null"), program]),
            "",
        );
        assert!(output.code < 2, "{output:?}");
        started.elapsed().as_secs_f64()
    };
    for (what, level, more) in [
        ("Pod Security enforced", "baseline", None),
        (
            "the same under an allow-list",
            "baseline",
            Some(guardrail()),
        ),
        ("not enforced, so with 20,000 routes", "privileged", None),
    ] {
        let [small, large] = [SIZE / 10, SIZE].map(|size| {
            let path = folder
                .path()
                .join(format!("{size}.yaml"))
                .display()
                .to_string();
            let objects = world(size, level).into_iter().chain(more.clone());
            let documents = objects.map(|own| serde_saphyr::to_string(&own).unwrap() + "---\n");
            std::fs::write(&path, String::from_iter(documents)).unwrap();
            path
        });
        let audit = |path: &str| format!("audit -o json --from {path}");
        let [ours, parsing, ratio, growth] = Figure::of_runs(async || {
            let (ours, parsing) = (
                seconds(INFORCE, &audit(&large)),
                seconds(&parser, &format!("parse {large}")),
            );
            [
                ours,
                parsing,
                ours / parsing,
                cpu(&audit(&large)) / cpu(&audit(&small)),
            ]
        })
        .await;
        row(
            &format!("`audit` of {SIZE} namespaces, {what}"),
            format!("{ours:.2} s, {ratio:.1} times; {growth:.1} times the CPU of a tenth"),
            format!("{parsing:.2} s, parsing alone"),
            "within 5 times; at most 15 times",
            ratio.median <= 5.0 && growth.median <= 15.0,
        );
    }
}

/// With no webhook: milliseconds from a forbidden binding until the Guardrail shows it, and the
/// operator's CPU for each write.
async fn breaches(cluster: &Cluster, operator: &Operator) -> [f64; 2] {
    const BREACHES: usize = 10;
    let satisfied = async || condition(&cluster.status("Guardrail", "readers").await, "Satisfied");
    let before = operator.cpu_millis();
    let mut delays = Vec::new();
    for n in 0..BREACHES {
        let breach = binding(&format!("n{n}/breach"), "edit", &["User eve"]);
        cluster.put(&breach).await;
        let started = Instant::now();
        until("False", satisfied).await;
        delays.push(millis(started.elapsed()));
        cluster.delete(&breach).await;
        until("True", satisfied).await;
    }
    let each = (operator.cpu_millis() - before) / (2 * BREACHES) as f64;
    [percentile(&mut delays, 50), each]
}

/// The p99 of allowed bindings that are stored one after another, so that the operator is bringing
/// statuses up to date meanwhile. Each run has namespaces of its own, in which the subject is new.
async fn stored_tail(cluster: &Cluster, run: usize) -> f64 {
    let mut samples = Vec::new();
    for n in (run + 1) * WRITES..(run + 2) * WRITES {
        let write = binding(&format!("n{n}/stored"), "edit", &["Group sre"]);
        let started = Instant::now();
        cluster.put(&write).await;
        samples.push(millis(started.elapsed()));
    }
    percentile(&mut samples, 99)
}

pub async fn webhook() {
    let cluster = Cluster::start().await;
    cluster.control("controllers", "");
    let (namespaces, others): (Vec<_>, Vec<_>) =
        (world(SIZE, "baseline").into_iter()).partition(|own| own["kind"] == "Namespace");
    cluster
        .create_many(namespaces.into_iter().chain([guardrail()]))
        .await;
    cluster.create_many(others.into_iter()).await;
    let relabel = role("relabel", &[rule("patch", "", "namespaces")]);
    // With a ClusterRole such as edit, it would lead to cluster-admin, which is quicker to see.
    let mut bind = rule("bind", "rbac.authorization.k8s.io", "roles");
    bind["resourceNames"] = json!(["app"]);
    let create = rule("create", "rbac.authorization.k8s.io", "rolebindings");
    let binder = role("binder", &[bind, create]);
    cluster.put_all(&[relabel, binder]).await;
    let mut runs = 0..;
    let mut stored_baselines = Vec::new();
    for run in runs.by_ref().take(RUNS) {
        stored_baselines.push(stored_tail(&cluster, run).await);
    }
    let operator = Operator::start(&cluster, crate::scale::FAST).await;
    let settle = async || loop {
        sleep(Duration::from_secs(2)).await;
        let status = cluster.status("Guardrail", "readers").await;
        if condition(&status, "Satisfied") == "True"
            && operator.metric("inforce_reconcile_backlog").await == 0.0
        {
            break;
        }
    };
    settle().await;

    let [delay, cpu] = Figure::of_runs(async || breaches(&cluster, &operator).await).await;
    row(
        &format!("An allow-list on {SIZE} namespaces: from a breach until the Guardrail shows it"),
        format!("{delay:.0} ms; {cpu:.0} ms of CPU for each write"),
        String::new(),
        "at most 2 s",
        delay.median <= 2000.0,
    );

    let mut more_for_edit = role("more", &[rule("*", "example.com", "widgets")]);
    more_for_edit["metadata"]["labels"] =
        json!({"rbac.authorization.k8s.io/aggregate-to-edit": "true"});
    let writes = [
        (
            "a RoleBinding of edit, allowed",
            binding("n7/new", "edit", &["Group sre"]),
            201,
        ),
        (
            "the same, refused",
            binding("n7/new", "edit", &["User eve"]),
            403,
        ),
        (
            "a ClusterRoleBinding of view",
            binding("new", "view", &["User eve"]),
            201,
        ),
        (
            "one of cluster-admin, allowed",
            binding("new", "cluster-admin", &["Group sre"]),
            201,
        ),
        (
            "the same, refused",
            binding("new", "cluster-admin", &["User eve"]),
            403,
        ),
        (
            "one of `patch namespaces`, which is half of a route, allowed",
            binding("new", "relabel", &["User eve"]),
            201,
        ),
        (
            "the same, refused, for a team that has the other half",
            binding("new", "relabel", &["Group team-n7"]),
            403,
        ),
        (
            "one that may bind each namespace's own Role, allowed",
            binding("new", "binder", &["Group sre"]),
            201,
        ),
        (
            "the same, refused",
            binding("new", "binder", &["User eve"]),
            403,
        ),
        (
            "a ClusterRole that is aggregated into edit",
            more_for_edit,
            201,
        ),
    ];
    let tails = async |is_guarded: bool| {
        let mut tails = Vec::new();
        for (_, write, code) in &writes {
            let mut samples = Vec::new();
            for _ in 0..WRITES {
                let started = Instant::now();
                let (found, reply) = cluster.admin.dry_create(write).await;
                samples.push(millis(started.elapsed()));
                assert_eq!(found, if is_guarded { *code } else { 201 }, "{reply}");
            }
            tails.push(percentile(&mut samples, 99));
        }
        tails
    };
    // A new webhook rewrites the status of every namespace, so the baselines are all taken first.
    let mut baselines = Vec::new();
    for _ in 0..RUNS {
        baselines.push(tails(false).await);
    }
    cluster.register_webhook(&operator).await;
    settle().await;
    let figures: [Figure; 20] = Figure::of_runs(async || {
        let (without, with) = (baselines.pop().unwrap(), tails(true).await);
        std::array::from_fn(|index| match (index / 2, index % 2) {
            (write, 0) => with[write] - without[write],
            (write, _) => without[write],
        })
    })
    .await;
    for ((what, ..), figures) in writes.iter().zip(figures.as_chunks().0) {
        added_row(what, figures, "no webhook");
    }
    let stored = Figure::of_runs(async || {
        let without = stored_baselines.pop().unwrap();
        let with = stored_tail(&cluster, runs.next().unwrap()).await;
        settle().await;
        [with - without, without]
    })
    .await;
    added_row(
        "RoleBindings of edit that are stored",
        &stored,
        "no inforce",
    );
}

fn added_row(what: &str, [added, base]: &[Figure; 2], baseline: &str) {
    row(
        &format!("An allow-list on {SIZE} namespaces, p99: {what}"),
        format!("adds {added:.1} ms"),
        format!("{base:.1} ms with {baseline}"),
        &format!("at most {MAX_ADDED_MILLIS} ms"),
        added.median <= MAX_ADDED_MILLIS,
    );
}

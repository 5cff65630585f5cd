//! What one namespace's objects can cost the others.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    figures::{Figure, millis, row},
    support::{tenants::*, *},
};

pub async fn rows() {
    behind_large_neighbours().await;
    with_no_room().await;
    under_churn().await;
    beside_wide_roles().await;
    many_checks().await;
    restart_with_bulky_executors().await;
    beside_many_policies().await;
}

async fn with_neighbour(flags: &str) -> (Cluster, Operator) {
    let cluster = Cluster::start().await;
    cluster.put(&named("Namespace", "busy")).await;
    let operator = Operator::start(&cluster, flags).await;
    (cluster, operator)
}

/// Milliseconds from the delete until no status says yes.
async fn revoke(cluster: &Cluster) -> f64 {
    cluster.put(&grant()).await;
    until([true; 3], async || yeses(cluster).await).await;
    let started = Instant::now();
    cluster.delete(&grant()).await;
    until([false; 3], async || yeses(cluster).await).await;
    millis(started.elapsed())
}

async fn revoke_row(circumstance: &str, mut run: impl AsyncFnMut() -> f64) {
    let [lag] = Figure::of_runs(async || [run().await]).await;
    row(
        &format!("Revoke until no status says yes: {circumstance}"),
        format!("{lag} ms"),
        String::new(),
        "at most 2 s in every run",
        lag.most <= 2000.0,
    );
}

async fn behind_large_neighbours() {
    let (cluster, _operator) = with_neighbour("").await;
    authorized(&cluster, &executor("default/ci", 2)).await;
    let places: Vec<String> = (0..16).map(|n| format!("busy/e{n}")).collect();
    for place in &places {
        cluster.put(&executor(place, 1)).await;
        until("False", async || cluster.authorized(place).await).await;
    }
    let mut names = 0..;
    revoke_row(
        "a neighbour has just given 16 Executors 400 manifests each",
        async || {
            for place in &places {
                let maps = names
                    .by_ref()
                    .take(400)
                    .map(|n| named("ConfigMap", &format!("m{n}")));
                cluster
                    .put(&applying(place, true, &Vec::from_iter(maps)))
                    .await;
            }
            revoke(&cluster).await
        },
    )
    .await;
}

async fn with_no_room() {
    let (cluster, _operator) = with_neighbour("").await;
    authorized(&cluster, &bulky("default/ci", 60)).await;
    revoke_row("the Executor is of 1.56 MB", async || {
        revoke(&cluster).await
    })
    .await;
}

async fn edit_binding(cluster: &Cluster, round: usize) {
    let user = format!("User u{round}");
    cluster.put(&binding("busy/churn", "view", &[&user])).await;
    sleep(Duration::from_millis(30)).await;
}

async fn under_churn() {
    let (cluster, _operator) = with_neighbour("").await;
    let large = wide_role("default/large", "get,create,update,delete");
    authorized(&cluster, &applying("default/ci", false, &[large])).await;
    let churn = async {
        for round in 0..10_000 {
            edit_binding(&cluster, round).await;
        }
        panic!("the yes outlasted the churn");
    };
    let circumstance = "it carries a Role of 48,000 rights, and a binding is edited every 30 ms";
    let revokes = revoke_row(circumstance, async || revoke(&cluster).await);
    tokio::select! { () = churn => {}, () = revokes => {} }
}

async fn cpu_row(
    measure: &str,
    operator: &Operator,
    limit: f64,
    mut event: impl AsyncFnMut(usize),
) {
    const EVENTS: usize = 50;
    let mut rounds = 0..;
    let [each] = Figure::of_runs(async || {
        let before = operator.cpu_millis();
        for round in rounds.by_ref().take(EVENTS) {
            event(round).await;
        }
        operator.idle(0).await;
        [(operator.cpu_millis() - before) / EVENTS as f64]
    })
    .await;
    let target = format!("at most {limit} ms");
    row(
        measure,
        format!("{each:.1} ms"),
        String::new(),
        &target,
        each.median <= limit,
    );
}

async fn beside_wide_roles() {
    let (cluster, operator) = with_neighbour("").await;
    let verbs = "get,list,watch,create,update,patch,delete,deletecollection";
    for n in 0..20 {
        let place = format!("busy/e{n}");
        cluster
            .put(&applying(&place, false, &[wide_role(&place, verbs)]))
            .await;
        until("False", async || cluster.authorized(&place).await).await;
    }
    let measure = "CPU for an RBAC event beside 20 Executors, each with a Role of 96,000 rights";
    cpu_row(measure, &operator, 8.0, async |round| {
        edit_binding(&cluster, round).await
    })
    .await;
}

async fn beside_many_policies() {
    let (cluster, operator) = with_neighbour("").await;
    let policies = (0..300).map(|n| pod_policy(&format!("busy/p{n}"), "Enforce"));
    cluster.create_many(policies).await;
    until(300, async || {
        cluster.effective("busy").await["admissionCount"].clone()
    })
    .await;
    operator.idle(0).await;
    let measure = "CPU for a new Service beside 300 Kyverno Policies";
    cpu_row(measure, &operator, 20.0, async |round| {
        let spec = json!({"clusterIP": "None", "selector": {"app": "web"}});
        cluster
            .put(&with_spec("Service", &format!("busy/s{round}"), spec))
            .await;
        sleep(Duration::from_millis(100)).await;
    })
    .await;
}

fn memory_row(measure: &str, operator: &Operator, baseline: String, limit: f64) {
    let peak = operator.peak_mebibytes();
    let target = format!("at most {limit:.0} MiB");
    row(
        measure,
        format!("{peak:.0} MiB"),
        baseline,
        &target,
        peak <= limit,
    );
}

async fn many_checks() {
    let (cluster, operator) = with_neighbour("--cache-mib 16 --review-qps 2000").await;
    let verbs = Vec::from_iter((0..32).map(|n| format!("v{n}")));
    let needing = |place: &str, needs: usize| {
        let need = |n| json!({"resource": "pods", "name": format!("{place}-{n}"), "verbs": verbs});
        let needs: Vec<Value> = (0..needs).map(need).collect();
        with_spec(
            "Executor",
            place,
            json!({"serviceAccountName": "ci", "needs": needs}),
        )
    };
    for (needs, shown, measure) in [
        (
            6500,
            "Unknown",
            "5 Executors of 6,500 needs with 32 verbs, which are past the limit",
        ),
        (
            625,
            "False",
            "then 5 of 625 such needs, which are all that a namespace may have",
        ),
    ] {
        let places = || (0..5).map(|n| format!("busy/e{needs}-{n}"));
        cluster
            .create_many(places().map(|place| needing(&place, needs)))
            .await;
        for place in places() {
            // Their checks take longer than `until` waits.
            while operator.metric("inforce_reconcile_backlog").await > 0.0 {
                sleep(Duration::from_secs(1)).await;
            }
            until(shown, async || cluster.authorized(&place).await).await;
        }
        memory_row(
            &format!("Peak memory with `--cache-mib 16`: {measure}"),
            &operator,
            String::new(),
            256.0,
        );
    }
}

async fn restart_with_bulky_executors() {
    let (cluster, mut operator) = with_neighbour("").await;
    for n in 0..54 {
        let place = format!("busy/e{n}");
        cluster.create_many([bulky(&place, 39)].into_iter()).await;
        until("False", async || cluster.authorized(&place).await).await;
    }
    let by_watch = operator.peak_mebibytes();
    operator.stop();
    let operator = Operator::start(&cluster, "").await;
    operator.idle(54).await;
    let baseline = format!("{by_watch:.0} MiB, when they came by watch");
    memory_row(
        "Peak memory at a restart with 54 Executors of 1 MB",
        &operator,
        baseline,
        2.0 * by_watch,
    );
}

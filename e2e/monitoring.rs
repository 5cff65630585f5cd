//! Metrics, alerts and the dashboard.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{cluster::free_port, operator::converged, *};

struct Prometheus(std::process::Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

async fn with_a_denied_executor() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.kubectl("apply -R -f examples", "").ok();
    cluster.delete(&named("RoleBinding", "shop/deployer")).await;
    cluster
}

#[test]
fn the_alerts_pass_their_own_tests() {
    run(
        &mut command("promtool", "test rules config/monitoring/alerts_test.yaml"),
        "",
    )
    .ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn prometheus_scrapes_it_and_every_query_has_an_answer() {
    let cluster = with_a_denied_executor().await;
    let operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    run(
        &mut command("promtool", "check metrics"),
        &operator.health.text("/metrics").await,
    )
    .ok();

    let job =
        json!({"job_name": "inforce", "static_configs": [{"targets": [operator.metrics_addr]}]});
    let settings = json!({"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "rule_files": [format!("{ROOT}/config/monitoring/alerts.yaml")], "scrape_configs": [job]});
    let address = format!("127.0.0.1:{}", free_port());
    let flags = format!(
        "--config.file {} --storage.tsdb.path {} --web.listen-address {address}",
        cluster.file(&settings.to_string()),
        cluster.path("tsdb")
    );
    let _prometheus = Prometheus(
        command("prometheus", &flags)
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let prometheus = cluster::Http::new(kube::Config::new(
        format!("http://{address}").parse().unwrap(),
    ));
    let has_series = async |query: &str| {
        let url = format!(
            "/api/v1/query?{}",
            form_urlencoded::Serializer::new(String::new())
                .append_pair("query", query)
                .finish()
        );
        (
            query.to_owned(),
            prometheus.send("GET", &url, &Value::Null).await.1["data"]["result"][0].is_object(),
        )
    };
    let dashboard: Value =
        serde_json::from_str(include_str!("../config/monitoring/dashboard.json")).unwrap();
    let queries = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| column(&panel["targets"], "expr"));
    let alerts = [
        "ALERTS{alertname='InforceExecutorDenied', namespace='shop'}",
        "ALERTS{alertname='InforceGuardrailBroken', guardrail='default-account-is-powerless', severity='warning'}",
        "namespace:inforce_mtls_strength{namespace='shop'} == 3",
    ];
    let powerful = binding(
        "staging/default",
        "cluster-admin",
        &["ServiceAccount default"],
    );
    cluster.put(&powerful).await;
    for query in queries.chain(alerts.map(String::from)) {
        until((query.clone(), true), async || has_series(&query).await).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn series_end_with_their_objects() {
    let cluster = with_a_denied_executor().await;
    let operator = Operator::start(&cluster, "").await;
    converged(&cluster).await;
    assert_eq!(
        operator
            .metric("inforce_namespace_denied_executors shop")
            .await,
        1.0
    );
    cluster
        .kubectl("delete executors,guardrails --all -A", "")
        .ok();
    for series in ["inforce_namespace_denied_executors", "inforce_guardrail_"] {
        until(false, async || {
            operator.health.text("/metrics").await.contains(series)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn namespace_labels_can_be_left_out() {
    let cluster = with_a_denied_executor().await;
    let operator = Operator::start(&cluster, "--no-namespace-metrics").await;
    until(8.0, async || operator.metric("inforce_namespaces{").await).await;
    assert!(
        !operator
            .health
            .text("/metrics")
            .await
            .contains("namespace=\"")
    );
}

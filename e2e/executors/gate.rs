//! The gate in docs/executors.md, run as it is printed there.

use std::fs;

use serde_json::Value;

use crate::support::*;

fn grant() -> Value {
    binding("shop/deployer", "reader", &["ServiceAccount deployer"])
}

/// Whether the gate lets a pipeline through.
fn passes(cluster: &Cluster, timeout: &str) -> bool {
    let page = fs::read_to_string(format!("{ROOT}/docs/executors.md")).unwrap();
    let mut blocks = page
        .split("```sh\n")
        .filter_map(|rest| rest.split("```").next());
    let script = blocks
        .find(|block| block.contains("inforce.dev/request"))
        .unwrap();
    let mut bash = cluster.command("bash", "-ec");
    run(bash.arg(script.replace("=60s", timeout)), "").code == 0
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gate_passes_only_what_a_running_operator_has_just_checked() {
    let cluster = Cluster::start().await;
    let reader = role("reader", &[rule("get", "", "pods")]);
    cluster
        .put_all(&[
            named("Namespace", "shop"),
            reader,
            grant(),
            executor("shop/deployer", 2),
        ])
        .await;
    let operator = Operator::start(&cluster, "--refresh-qps 0").await;
    assert!(passes(&cluster, "=100s"));
    operator.idle(1).await;
    let reviews = cluster.reviews().await;
    assert!(passes(&cluster, "=100s"));
    assert_eq!(cluster.reviews().await, reviews + 2.0);

    drop(operator);
    cluster.delete(&grant()).await;
    assert_eq!(cluster.authorized("shop/deployer").await, "True");
    assert!(!passes(&cluster, "=1s"));

    let _operator = Operator::start(&cluster, "").await;
    assert!(!passes(&cluster, "=100s"));
    assert_eq!(cluster.authorized("shop/deployer").await, "False");
}

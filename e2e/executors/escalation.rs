//! The escalation check, against the API server's.

use fastrand::Rng;
use serde_json::json;

use super::{applying, checked};
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_escalation_check_equals_a_dry_run() {
    let cluster = Cluster::start().await;
    let mut random = Rng::with_seed(3);
    let _operator = Operator::start(&cluster, "").await;
    let ci = cluster.client(&cluster.server, &cluster.token("default/ci").await);
    let some_rule = |random: &mut Rng, wide: bool| {
        let verbs = pick(
            random,
            if wide {
                &["get,list", "*", "*"]
            } else {
                &["get", "get", "list,get", "*"]
            },
        );
        let resources = pick(
            random,
            if wide {
                &["pods,pods/log", "*/scale", "*", "pods"]
            } else {
                &["pods", "pods/log", "pods/scale", "*"]
            },
        );
        let mut rule = rule(verbs, pick(random, &["", "", "*"]), resources);
        rule["resourceNames"] = json!([&[][..], &[], &["a"], &["a", "b"]][random.usize(..4)]);
        rule
    };
    let mut verdicts = [0, 0];
    for round in 0..120 {
        let scope = pick(&mut random, &["", "default/"]);
        let waiver = rule(
            pick(
                &mut random,
                &["get", "get", "get", "get", "bind", "escalate"],
            ),
            "rbac.authorization.k8s.io",
            pick(&mut random, &["roles", "clusterroles"]),
        );
        let writes = rule("get,create,update,patch", "rbac.authorization.k8s.io", "*");
        let held = some_rule(&mut random, true);
        let local = some_rule(&mut random, true);
        let target = some_rule(&mut random, false);
        let marker = |resource: &str| rule("list", "", resource);
        let [first, second] = if round % 2 == 0 {
            ["nodes", "services"]
        } else {
            ["namespaces", "endpoints"]
        };
        let target_role = format!("{}target-{round}", pick(&mut random, &["", scope]));
        cluster
            .put_all(&[
                role(&target_role, std::slice::from_ref(&target)),
                role("held", &[writes, waiver, held, marker(first)]),
                role("default/held", &[local, marker(second)]),
            ])
            .await;
        cluster
            .put_all(&[
                binding("held", "held", &["ServiceAccount default/ci"]),
                binding("default/held", "default/held", &["ServiceAccount ci"]),
            ])
            .await;

        let place = format!("{scope}new");
        let mut manifest = if random.bool() {
            role(&place, &[target])
        } else {
            binding(&place, &target_role, &["User x"])
        };
        if manifest["kind"] == "ClusterRole" && random.usize(..5) == 0 {
            manifest["aggregationRule"] =
                json!({"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]});
        }
        checked(
            &cluster,
            &applying("default/ci", false, std::slice::from_ref(&manifest)),
        )
        .await;
        let agree = async || {
            let ours = cluster.authorized("default/ci").await;
            let (code, reply) = ci.dry_create(&manifest).await;
            if (ours.as_str(), code) == ("True", 201) || (ours.as_str(), code) == ("False", 403) {
                String::new()
            } else {
                format!("{ours}, but {reply} for {manifest}")
            }
        };
        until("", agree).await;
        verdicts[usize::from(ci.dry_create(&manifest).await.0 == 201)] += 1;
    }
    assert!(
        verdicts.iter().all(|&count| count > 20),
        "too one-sided: {verdicts:?}"
    );
}

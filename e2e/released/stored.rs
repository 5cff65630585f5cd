//! Objects that the release stored, each with the status that its operator wrote.

use serde_json::{Value, json};

use super::{
    INPUTS, assert_none,
    compare::{ANY_TEXT, losses},
    recorded,
};
use crate::support::*;

fn stored() -> Vec<Value> {
    serde_json::from_value(recorded("stored")).unwrap()
}

/// A cluster with today's CRDs, as an upgrade finds it.
async fn restored() -> Cluster {
    let cluster = Cluster::start().await;
    cluster
        .kubectl(&format!("apply -f {INPUTS}/world.yaml"), "")
        .ok();
    for object in stored() {
        cluster.put(&object).await;
        let (code, reply) = cluster
            .admin
            .send("APPLY", &format!("{}/status", url(&object)), &object)
            .await;
        assert_eq!(code, 200, "{reply}");
    }
    cluster
}

/// Leaves open the wording of conditions, and of why something is unknown.
fn reworded(mut status: Value) -> Value {
    for (list, field) in [("conditions", "message"), ("unknowns", "reason")] {
        for item in status
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            item[field] = json!(ANY_TEXT);
        }
    }
    status
}

#[tokio::test(flavor = "multi_thread")]
async fn stored_objects_pass_through_the_crds_whole() {
    let cluster = restored().await;
    for object in stored() {
        assert_none(&losses(&url(&object), &object, &cluster.get(&object).await));
    }
}

/// A condition keeps its transition time only if the operator could read the stored status.
#[tokio::test(flavor = "multi_thread")]
async fn the_operator_reads_stored_objects_and_keeps_what_their_statuses_say() {
    let cluster = restored().await;
    let operator = Operator::start(&cluster, "").await;
    let namespaces = 7;
    until(namespaces as f64, async || {
        operator.metric("inforce_namespaces{").await
    })
    .await;
    operator.idle(namespaces + stored().len()).await;
    for object in stored() {
        let released = reworded(object["status"].clone());
        assert_none(&losses(
            &url(&object),
            &released,
            &cluster.get(&object).await["status"],
        ));
    }
    assert!(!operator.log().contains("unreadable"), "{}", operator.log());

    // Those statuses were there already. These are not, so they show that it understood the specs.
    cluster.delete(&named("RoleBinding", "shop/deployer")).await;
    until(11, async || {
        cluster.status("Executor", "shop/everything").await["denied"].clone()
    })
    .await;
    until("True", async || {
        condition(
            &cluster.status("Guardrail", "production").await,
            "Satisfied",
        )
    })
    .await;
}

#[test]
fn the_cli_reads_a_dump_of_stored_objects() {
    let objects = stored();
    let explain = format!("explain -n shop --from {INPUTS}/world.yaml --from - -o json");
    let explained = run(&mut command(INFORCE, &explain), &list(&objects));
    assert_eq!(explained.code, 0, "{explained:#?}");
    let shop = url(&named("EffectivePolicy", "shop/default"));
    let released = &objects.iter().find(|object| url(object) == shop).unwrap()["status"];
    for section in ["summary", "executors", "guardrails"] {
        assert_none(&losses(
            section,
            &released[section],
            &explained.json()[section],
        ));
    }

    let linted = run(&mut command(INFORCE, "lint -f - -o json"), &list(&objects));
    assert_eq!(
        (linted.code, &linted.json()["complete"]),
        (0, &json!(true)),
        "{linted:#?}"
    );
}

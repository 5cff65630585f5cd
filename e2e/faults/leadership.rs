//! Leadership passes on without two writers.

use std::time::Duration;

use super::{Scene, question};
use crate::support::{operator::converged, proxy::Fault, *};

const ELECTED: &str = "--leader-elect --lease-namespace inforce-system";

async fn leads(operator: &Operator) -> bool {
    operator.metric("inforce_leader").await == 1.0
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_loses_its_lease_stops_writing_and_can_be_handed_it_back() {
    let scene = Scene::new().await;
    let (first, _) = scene
        .warm(&scene.proxy.url, &format!("{ELECTED} --lease-duration 6s"))
        .await;
    let (mut second, caller) = scene
        .warm(
            &scene.cluster.server,
            &format!("{ELECTED} --lease-duration 10m"),
        )
        .await;
    assert_eq!(
        (
            leads(&second).await,
            second.metric("inforce_writes_total").await
        ),
        (false, 0.0)
    );

    // Cut off from its lease only, so that it could still write if it did not stop itself.
    scene.proxy.set(Fault::Silence, "leases");
    let took_over = async || {
        let took_over = leads(&second).await;
        assert!(!(took_over && leads(&first).await), "two leaders");
        took_over
    };
    until(true, took_over).await;
    let writes = first.metric("inforce_writes_total").await;
    scene.revoke().await;
    until(Some(false), async || caller.allows(&question()).await).await;
    scene.recovers(&second, &caller).await;
    assert_eq!(first.metric("inforce_writes_total").await, writes);

    // The lease has ten minutes to run, so only a handover explains this.
    scene.proxy.set(Fault::None, "");
    assert_eq!(second.stop(), Some(0));
    until(true, async || leads(&first).await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn another_replica_finishes_what_a_killed_leader_was_writing() {
    let scene = Scene::new().await;
    let (first, _) = scene
        .warm(&scene.proxy.url, &format!("{ELECTED} --lease-duration 6s"))
        .await;
    let second = Operator::start(&scene.cluster, &format!("{ELECTED} --lease-duration 6s")).await;
    scene
        .cluster
        .create_many((0..60).map(|n| named("Namespace", &format!("n{n}"))))
        .await;
    converged(&scene.cluster).await;
    scene
        .proxy
        .set(Fault::Delay(Duration::from_millis(300)), "/status");
    scene
        .cluster
        .put(&peer("istio-system/mesh", "DISABLE"))
        .await;
    scene.proxy.has_struck(20).await;
    first.signal("KILL");
    converged(&scene.cluster).await;
    assert!(
        second.metric("inforce_writes_total written").await > 0.0,
        "it was killed mid-write"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_race_for_the_lease_is_no_warning_and_a_refusal_is_a_short_one() {
    let scene = Scene::new().await;
    scene.proxy.set(Fault::Code(409), "leases");
    let operator = Operator::spawn(&scene.cluster, &scene.proxy.url, ELECTED).await;
    scene.proxy.has_struck(2).await;
    assert!(!operator.log().contains("lease"), "{}", operator.log());
    scene.proxy.set(Fault::Code(403), "leases");
    let warning = "could not read or take the lease error=\"injected\"\n";
    until(true, async || operator.log().contains(warning)).await;
}

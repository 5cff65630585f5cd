//! An authorizer other than RBAC, whose changes bring no event.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::{embed, get_pod};
use crate::support::{
    proxy::{reply, serve},
    *,
};

/// A cluster whose webhook authorizer decides for accounts named `ci`.
struct Authorized {
    cluster: Cluster,
    allows: Arc<AtomicBool>,
    calls: Arc<AtomicUsize>,
}

async fn with_authorizer() -> Authorized {
    let allows = Arc::new(AtomicBool::new(true));
    let calls = Arc::new(AtomicUsize::new(0));
    let state = (allows.clone(), calls.clone());
    let authorizer = serve(move |request| {
        let (allows, calls) = state.clone();
        async move {
            let mut review: Value =
                serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes())
                    .unwrap();
            let ours = review["spec"]["user"].as_str().unwrap().ends_with(":ci");
            calls.fetch_add(ours.into(), SeqCst);
            let allowed = ours && allows.load(SeqCst);
            review["status"] = json!({"allowed": allowed, "denied": ours && !allowed, "reason": "the webhook says so"});
            reply(200, review)
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let webhook = folder.path().join("webhook");
    let kubeconfig = json!({
        "current-context": "webhook",
        "contexts": [{"name": "webhook", "context": {"cluster": "webhook"}}],
        "clusters": [{"name": "webhook", "cluster": {"server": authorizer.await}}],
    });
    std::fs::write(&webhook, kubeconfig.to_string()).unwrap();
    let uncached = "--authorization-webhook-cache-authorized-ttl=1ms --authorization-webhook-cache-unauthorized-ttl=1ms";
    let cluster = Cluster::bare(&format!(
        "--authorization-mode=RBAC,Webhook --authorization-webhook-version=v1 --authorization-webhook-config-file={} {uncached}",
        webhook.display()
    ));
    Authorized {
        cluster,
        allows,
        calls,
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn its_answers_are_cached_and_expire() {
    let Authorized {
        cluster,
        allows,
        calls,
    } = with_authorizer().await;
    // However often it is asked, a disputed allow goes back to the server five times, and then
    // rests until its TTL.
    let cache = embed(&cluster.path("kubeconfig"), |options| {
        options.allow_ttl = Duration::from_secs(8);
        options.deny_ttl = Duration::from_secs(2);
    })
    .await;
    let question = get_pod("ci", "default", "web");
    let ask = async || {
        let decision = cache.check(&question).await.unwrap();
        (
            decision.allowed(),
            decision.denied(),
            decision.reason().to_owned(),
        )
    };
    let calls_after_asking = async || {
        assert_eq!(ask().await, (true, false, "the webhook says so".into()));
        calls.load(SeqCst)
    };
    until(6, calls_after_asking).await;
    allows.store(false, SeqCst);
    until((false, true, "the webhook says so".to_owned()), ask).await;
    assert_eq!(calls.load(SeqCst), 7);
    allows.store(true, SeqCst);
    until(true, async || ask().await.0).await;
    assert_eq!(calls.load(SeqCst), 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_status_that_rests_on_it_is_renewed_or_withdrawn() {
    let Authorized {
        cluster, allows, ..
    } = with_authorizer().await;
    cluster.install("-k config/default").await;
    let _operator = Operator::start(&cluster, "--allow-ttl 1s --deny-ttl 1s").await;
    cluster.put(&executor("default/ci", 1)).await;
    for allowed in [true, false, true] {
        allows.store(allowed, SeqCst);
        until(if allowed { "True" } else { "False" }, async || {
            cluster.authorized("default/ci").await
        })
        .await;
    }
    // An allow that cannot be renewed is withdrawn.
    let mut rules = cluster.get(&named("ClusterRole", "inforce")).await["rules"]
        .as_array()
        .unwrap()
        .clone();
    rules.retain(|rule| rule["resources"][0] != "subjectaccessreviews");
    cluster.put(&role("inforce", &rules)).await;
    until("Unknown", async || cluster.authorized("default/ci").await).await;
}

//! Connections, floods and certificates.

use futures::{StreamExt, stream};
use serde_json::json;

use super::{get_pods, with_caller};
use crate::support::{cluster::REVIEWS, *};

fn anonymous(cluster: &Cluster, operator: &Operator) -> cluster::Http {
    let mut anonymous = cluster::config(&cluster.kubeconfig(&operator.api, ""));
    anonymous.auth_info = Default::default();
    cluster::Http::new(anonymous)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_request_on_a_connection_is_authenticated() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let anonymous = anonymous(&cluster, &operator);
    let on_one = async |token: &str| {
        anonymous
            .raw(
                "GET",
                "/nothing",
                &[("authorization", &format!("Bearer {token}"))],
                vec![],
            )
            .await
            .0
    };
    assert_eq!(
        [on_one(&token).await, on_one(&token.replace('e', "f")).await],
        [404, 401]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_of_bad_tokens_is_throttled_and_spares_known_callers() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let ours = cluster.client(&operator.api, &token);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
    let anonymous = anonymous(&cluster, &operator);
    let guess = async |n: usize| {
        anonymous
            .raw(
                "POST",
                REVIEWS,
                &[("authorization", &format!("Bearer guess-{n}"))],
                vec![],
            )
            .await
            .0
    };
    let codes: Vec<u16> = stream::iter(0..1000)
        .map(guess)
        .buffer_unordered(32)
        .collect()
        .await;
    let reviewed = codes.iter().filter(|&&code| code == 401).count();
    assert!(
        codes.contains(&429) && codes.iter().all(|code| matches!(code, 401 | 429)),
        "{codes:?}"
    );
    assert!(cluster.requests("resource=\"tokenreviews\"").await <= reviewed as f64 + 5.0);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
}

#[tokio::test(flavor = "multi_thread")]
async fn large_questions_cannot_exhaust_memory() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "--cache-mib 1").await;
    let ours = cluster.client(&operator.api, &token);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
    // The larger is still being sent when it is known to be too large.
    for bytes in [130 << 10, 3 << 20].repeat(10) {
        let review = json!({"spec": get_pods(&"x".repeat(bytes))});
        assert_eq!(ours.send("POST", REVIEWS, &review).await.0, 413);
    }
    let unique = async |n: usize| {
        assert_eq!(
            ours.allows(&get_pods(&format!("{n}-{}", "x".repeat(10_000))))
                .await,
            Some(false)
        )
    };
    stream::iter(0..300).for_each_concurrent(8, unique).await;
    assert!(
        operator.metric("inforce_cache_bytes").await <= 1_048_576.0
            && operator.metric("inforce_cache_evictions_total").await > 100.0
    );
    until(true, async || operator.log().contains("raise --cache-mib")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewed_certificate_is_served() {
    let (cluster, token) = with_caller().await;
    cluster.control("certificate", "rotating");
    let [certificate, key] = ["rotating.crt", "rotating.key"].map(|name| cluster.path(name));
    let operator = Operator::start(
        &cluster,
        &format!("--tls-cert {certificate} --tls-key {key}"),
    )
    .await;
    let ours = cluster.client(&operator.api, &token);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
    cluster.control("certificate", "rotating");
    let new = std::fs::read_to_string(&certificate).unwrap();
    let served = async || {
        run(
            &mut command(
                "openssl",
                &format!("s_client -connect {}", &operator.api["https://".len()..]),
            ),
            "",
        )
        .out
    };
    until(true, async || served().await.contains(new.trim())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_never_speaks_is_closed() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    let mut silent = tokio::net::TcpStream::connect(&operator.api["https://".len()..])
        .await
        .unwrap();
    let closed = tokio::time::timeout(
        std::time::Duration::from_secs(60),
        tokio::io::AsyncReadExt::read(&mut silent, &mut [0]),
    )
    .await
    .map(Result::ok);
    assert_eq!(closed, Ok(Some(0)));
}

#[tokio::test(flavor = "multi_thread")]
async fn client_go_is_answered_over_http_2() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let mut kubectl = cluster.command("kubectl", "auth can-i get deploy");
    let asked = run(
        kubectl
            .env("KUBECONFIG", cluster.kubeconfig(&operator.api, &token))
            .env("GODEBUG", "http2debug=1"),
        "",
    );
    assert!(
        asked.err.contains("http2: Transport encoding header"),
        "it was not HTTP/2"
    );
    assert_eq!(asked.out, "yes\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_http_2_connection_that_asks_nothing_is_closed() {
    let cluster = Cluster::start().await;
    let operator = Operator::start(&cluster, "").await;
    let address = &operator.api["https://".len()..];
    let client = format!("90 openssl s_client -alpn h2 -ign_eof -connect {address}");
    let output = command("timeout", &client).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ALPN protocol: h2"));
    assert_ne!(output.status.code(), Some(124), "it stayed open");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_is_stopping_gives_up_its_lease_and_goes_on_following_rbac() {
    let (cluster, token) = with_caller().await;
    let flags = "--shutdown-delay 1h --leader-elect --lease-namespace inforce-system";
    let mut operator = Operator::start(&cluster, flags).await;
    let ours = cluster.client(&operator.api, &token);
    let is_held = async || {
        cluster.get(&named("Lease", "inforce-system/inforce")).await["spec"]["holderIdentity"]
            .is_string()
    };
    until(true, is_held).await;
    operator.signal("TERM");
    until(false, is_held).await;
    assert_eq!(operator.readiness().await, "stopping\n");
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
    cluster.delete(&named("RoleBinding", "default/jane")).await;
    until(Some(false), async || ours.allows(&get_pods("jane")).await).await;
    assert_eq!(operator.stop(), Some(0), "a second signal ends the delay");
}

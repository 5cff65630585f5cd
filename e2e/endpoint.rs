//! The review endpoint, compared with the API server's own.

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::support::{cluster::REVIEWS, *};

const SELF_REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

fn get_pods(user: &str) -> Value {
    json!({"user": user, "resourceAttributes": {"verb": "get", "resource": "pods", "namespace": "default"}})
}

async fn with_caller() -> (Cluster, String) {
    let cluster = Cluster::start().await;
    let rules = [rule("create", "authorization.k8s.io", "subjectaccessreviews"), rule("get", "apps", "deployments")];
    cluster.put_all(&[role("asker", &rules), binding("asker", "asker", &["ServiceAccount default/asker"])]).await;
    cluster
        .put_all(&[
            role("reader", &[rule("get", "", "pods")]),
            binding("default/jane", "reader", &["User jane", "Group dev"]),
        ])
        .await;
    let token = cluster.token("default/asker").await;
    (cluster, token)
}

#[tokio::test(flavor = "multi_thread")]
async fn it_answers_and_refuses_as_the_api_server_does() {
    let (cluster, token) = with_caller().await;
    let operator = Operator::start(&cluster, "").await;
    let mut impersonates = rule("impersonate", "", "users,groups");
    impersonates["resourceNames"] = json!(["jane", "bob", "dev"]);
    cluster.put_all(&[role("as", &[impersonates]), binding("as", "as", &["ServiceAccount default/asker"])]).await;

    let review = |spec: Value| {
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec}).to_string()
    };
    let own = || json!({"spec": {"resourceAttributes": get_pods("")["resourceAttributes"]}}).to_string();
    let selectors = |selector: Value| {
        review(
            json!({"user": "jane", "resourceAttributes": {"verb": "list", "resource": "pods", "labelSelector": selector}}),
        )
    };
    let as_json = ("content-type", "application/json");
    let cases = [
        ("POST", REVIEWS, vec![as_json], review(get_pods("jane"))),
        ("POST", REVIEWS, vec![as_json], review(get_pods("bob"))),
        (
            "POST",
            REVIEWS,
            vec![],
            review(
                json!({"groups": ["dev"], "uid": null, "extra": {"a": ["b"]}, "resourceAttributes": get_pods("")["resourceAttributes"]}),
            ),
        ),
        (
            "POST",
            REVIEWS,
            vec![as_json],
            review(json!({"groups": ["system:masters"], "nonResourceAttributes": {"path": "/x", "verb": "get"}})),
        ),
        ("POST", REVIEWS, vec![as_json], selectors(json!({"rawSelector": "a in ("}))),
        ("POST", REVIEWS, vec![as_json], selectors(json!({}))),
        ("POST", REVIEWS, vec![as_json], review(get_pods(""))),
        ("POST", REVIEWS, vec![as_json], review(json!({"user": "jane"}))),
        ("POST", REVIEWS, vec![as_json], review(json!({"user": 5}))),
        ("POST", REVIEWS, vec![as_json], json!({"metadata": {"name": "x"}, "spec": get_pods("jane")}).to_string()),
        ("POST", REVIEWS, vec![as_json], "{".into()),
        ("POST", REVIEWS, vec![("content-type", "text/plain")], review(get_pods("jane"))),
        ("POST", REVIEWS, vec![as_json, ("accept", "text/html")], review(get_pods("jane"))),
        ("POST", SELF_REVIEWS, vec![as_json], review(get_pods("jane"))),
        ("POST", SELF_REVIEWS, vec![as_json], own()),
        ("POST", SELF_REVIEWS, vec![as_json, ("impersonate-user", "jane")], own()),
        ("POST", SELF_REVIEWS, vec![as_json, ("impersonate-user", "bob"), ("impersonate-group", "dev")], own()),
        ("POST", SELF_REVIEWS, vec![as_json, ("impersonate-user", "eve")], own()),
        ("POST", SELF_REVIEWS, vec![as_json, ("impersonate-user", "system:serviceaccount:default:x")], own()),
        (
            "POST",
            SELF_REVIEWS,
            vec![as_json, ("impersonate-user", "bob"), ("impersonate-group", "system:masters")],
            own(),
        ),
        ("POST", SELF_REVIEWS, vec![as_json, ("impersonate-user", "bob"), ("impersonate-uid", "1")], own()),
        ("POST", SELF_REVIEWS, vec![as_json, ("impersonate-user", "bob"), ("impersonate-extra-scope", "x")], own()),
        ("POST", REVIEWS, vec![as_json, ("impersonate-user", "jane")], review(get_pods("jane"))),
    ];
    for token in [token.as_str(), "wrong", &cluster.token("default/nobody").await] {
        let [ours, theirs] = [&operator.api, &cluster.server].map(|server| cluster.client(server, token));
        for (method, url, headers, body) in &cases {
            let ask = async |server: &cluster::Http| {
                let (code, text) = server.raw(method, url, headers, body.clone().into()).await;
                let reply: Value = serde_json::from_str(&text).unwrap_or_default();
                json!([code, reply["kind"], reply["reason"], reply["status"]])
            };
            assert_eq!(ask(&ours).await, ask(&theirs).await, "{url} {headers:?} {body}");
        }
    }

    // kubectl sends protobuf, and needs discovery to find the group of `deploy`.
    let kubeconfig = cluster.kubeconfig(&operator.api, &token);
    let can_i = |args: &str| cluster.kubectl(&format!("--kubeconfig {kubeconfig} auth can-i {args}"), "");
    let verbose = can_i("get deploy -v 8");
    assert!(verbose.out == "yes\n" && verbose.err.contains("vnd.kubernetes.protobuf"), "{verbose:#?}");
    assert_eq!(
        [can_i("get pods").out, can_i("get pods --as jane").out, can_i("get /healthz").out],
        ["no\n", "yes\n", "yes\n"]
    );
    assert!(can_i("get pods --as eve").err.contains("Error from server (Forbidden)"));

    let ours = cluster.client(&operator.api, &token);
    cluster.delete(&named("RoleBinding", "default/jane")).await;
    until(Some(false), async || ours.allows(&get_pods("jane")).await).await;
    cluster.delete(&named("ClusterRoleBinding", "asker")).await;
    until(403, async || ours.send("POST", REVIEWS, &json!({"spec": get_pods("jane")})).await.0).await;
    assert!(!operator.log().contains(&token));
}

#[tokio::test(flavor = "multi_thread")]
async fn floods_are_bounded_and_certificates_reload() {
    let (cluster, token) = with_caller().await;
    cluster.control("certificate", "rotating");
    let [certificate, key] = ["rotating.crt", "rotating.key"].map(|name| cluster.path(name));
    let operator = Operator::start(&cluster, &format!("--cache-mib 1 --tls-cert {certificate} --tls-key {key}")).await;
    let ours = cluster.client(&operator.api, &token);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));
    assert_eq!(ours.send("POST", REVIEWS, &json!({"spec": get_pods(&"x".repeat(130 << 10))})).await.0, 413);

    let mut anonymous = cluster::config(&cluster.kubeconfig(&operator.api, ""));
    anonymous.auth_info = Default::default();
    let anonymous = cluster::Http::new(anonymous);
    // One connection, two callers.
    let on_one = async |token: &str| {
        anonymous.raw("GET", "/nothing", &[("authorization", &format!("Bearer {token}"))], vec![]).await.0
    };
    assert_eq!([on_one(&token).await, on_one(&token.replace('e', "f")).await], [404, 401]);
    let guess = async |n: usize| {
        anonymous.raw("POST", REVIEWS, &[("authorization", &format!("Bearer guess-{n}"))], vec![]).await.0
    };
    let codes: Vec<u16> = stream::iter(0..1000).map(guess).buffer_unordered(32).collect().await;
    let reviewed = codes.iter().filter(|&&code| code == 401).count();
    assert!(codes.contains(&429) && codes.iter().all(|code| matches!(code, 401 | 429)), "{codes:?}");
    assert!(cluster.requests("resource=\"tokenreviews\"").await <= reviewed as f64 + 5.0);
    assert_eq!(ours.allows(&get_pods("jane")).await, Some(true));

    let unique =
        async |n: usize| assert_eq!(ours.allows(&get_pods(&format!("{n}-{}", "x".repeat(10_000)))).await, Some(false));
    stream::iter(0..300).for_each_concurrent(8, unique).await;
    assert!(
        operator.metric("inforce_cache_bytes").await <= 1_048_576.0
            && operator.metric("inforce_cache_evictions_total").await > 100.0
    );
    until(true, async || operator.log().contains("raise --cache-mib")).await;

    cluster.control("certificate", "rotating");
    let new = std::fs::read_to_string(&certificate).unwrap();
    let served = async || {
        run(&mut command("openssl", &format!("s_client -connect {}", &operator.api["https://".len()..])), "").out
    };
    until(true, async || served().await.contains(new.trim())).await;

    // A connection that never speaks is closed.
    let mut silent = tokio::net::TcpStream::connect(&operator.api["https://".len()..]).await.unwrap();
    let closed =
        tokio::time::timeout(std::time::Duration::from_secs(60), tokio::io::AsyncReadExt::read(&mut silent, &mut [0]))
            .await
            .map(Result::ok);
    assert_eq!(closed, Ok(Some(0)));
}

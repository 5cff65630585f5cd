//! The cache's guarantees, through the library, with the API server as the oracle.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use fastrand::Rng;
use futures::{StreamExt, future::join_all, stream};
use http_body_util::BodyExt;
use inforce::{AccessCache, Action, Error, Identity, Options, Question};
use serde_json::{Value, json};

use crate::support::{
    cluster::config,
    proxy::{Fault, Proxy, reply, serve},
    *,
};

const NAMESPACES: [&str; 2] = ["default", "kube-public"];

async fn embed(kubeconfig: &str, change: impl FnOnce(&mut Options)) -> AccessCache {
    let mut options = Options::default();
    options.reviews_per_second = 5000;
    change(&mut options);
    let cache = AccessCache::start(config(kubeconfig), options).unwrap();
    cache.ready().await;
    cache
}

fn get_pod(account: &str, namespace: &str, pod: &str) -> Question {
    Question::new(
        &Identity::service_account(namespace, account),
        Action::resource("get", "", "pods").namespace(namespace).name(pod),
    )
}

/// Returns once the cache and the server's authorizer have seen all earlier RBAC writes. It costs no counted review.
async fn barrier(cluster: &Cluster, cache: &AccessCache) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("barrier-{}", COUNT.fetch_add(1, SeqCst));
    let (local, user) = (format!("default/{name}"), format!("User {name}"));
    let grants = [(&name, "nodes"), (&local, "pods")];
    for (place, resource) in grants {
        cluster.put_all(&[role(place, &[rule("list", "", resource)]), binding(place, place, &[&user])]).await;
    }
    for url in ["/api/v1/nodes", "/api/v1/namespaces/default/pods"] {
        until(200, async || cluster.admin.raw("GET", url, &[("impersonate-user", &name)], vec![]).await.0).await;
    }
    for plural in ["roles", "clusterroles", "rolebindings", "clusterrolebindings"] {
        let listed =
            cluster.admin.send("GET", &format!("/apis/rbac.authorization.k8s.io/v1/{plural}"), &Value::Null).await.1;
        let count = listed["items"].as_array().unwrap().len() as f64;
        until(count, async || sum(&cache.metrics(), &format!("inforce_watch_objects{{resource=\"{plural}."))).await;
    }
}

/// A role or a binding, of few enough names that they collide, dangle and are overwritten.
fn random_object(random: &mut Rng) -> Value {
    let scope = pick(random, &["", "default/", "kube-public/"]);
    let place = format!("{scope}r{}", random.usize(..5));
    if random.bool() {
        let mut one = |_| {
            let verbs = pick(random, &["get", "get,list", "update", "create,delete", "*"]);
            if scope.is_empty() && random.usize(..4) == 0 {
                return json!({"verbs": verbs.split(',').collect::<Vec<_>>(), "nonResourceURLs": [pick(random, &["/a", "/a/*", "/a*", "*"])]});
            }
            let resources = pick(
                random,
                &["pods", "pods/log", "pods/*", "deployments,secrets", "*/scale", "deployments/scale", "*"],
            );
            let mut rule = rule(verbs, pick(random, &["", "apps", ",apps", "*"]), resources);
            rule["resourceNames"] = json!([&[][..], &[], &["a"], &["a", "b"], &["*"]][random.usize(..5)]);
            rule
        };
        let mut role = role(&place, &(0..3).map(&mut one).collect::<Vec<_>>());
        role["metadata"]["labels"] = json!({"gathered": random.bool().to_string()});
        return role;
    }
    let bare = if scope.is_empty() { "User bob" } else { "ServiceAccount ci" };
    let subjects = [
        "User alice",
        "User dev",
        "Group dev",
        "Group alice",
        "ServiceAccount default/ci",
        bare,
        "User system:serviceaccount:kube-public:ci",
        "Group system:serviceaccounts:default",
        "Group system:serviceaccounts",
        "User system:serviceaccounts",
    ];
    // A binding's role cannot change, so it follows from the name.
    let (name, local) =
        (pick(random, &["r0", "r1", "r2", "r3", "r4", "gathering", "missing"]), !scope.is_empty() && random.bool());
    let role = if local { format!("{scope}{name}") } else { name.into() };
    binding(&format!("{scope}{name}-{local}"), &role, &[pick(random, &subjects), pick(random, &subjects)])
}

pub async fn random_rbac(cluster: &Cluster, random: &mut Rng) {
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"gathered": "true"}}]});
    cluster.put(&object("ClusterRole", "gathering", json!({"aggregationRule": selectors}))).await;
    for _ in 0..70 {
        cluster.put(&random_object(random)).await;
    }
}

/// A review's spec, and the same as a question.
pub fn random_question(random: &mut Rng) -> (Value, Question) {
    let (user, groups) = match pick(random, &["alice", "bob", "dev", "default", "kube-public"]) {
        namespace if NAMESPACES.contains(&namespace) => (
            format!("system:serviceaccount:{namespace}:ci"),
            vec![format!("system:serviceaccounts:{namespace}"), "system:serviceaccounts".into()],
        ),
        user => (user.into(), if random.bool() { vec!["dev".to_owned()] } else { vec![] }),
    };
    let groups = [groups, vec!["system:authenticated".into()]].concat();
    let (mut spec, verb) =
        (json!({"user": user, "groups": groups}), pick(random, &["get", "list", "update", "create"]));
    let action = if random.usize(..6) == 0 {
        let path = pick(random, &["/a", "/a/b", "/ab", "/b"]);
        spec["nonResourceAttributes"] = json!({"verb": verb, "path": path});
        Action::path(verb, path)
    } else {
        let (group, resource) = [("", "pods"), ("", "secrets"), ("apps", "deployments")][random.usize(..3)];
        let [subresource, name, namespace] =
            [&["", "", "log", "scale"][..], &["", "a", "c"], &["", "default", "kube-public"]]
                .map(|it| pick(random, it));
        spec["resourceAttributes"] = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name, "namespace": namespace});
        Action::resource(verb, group, resource).subresource(subresource).name(name).namespace(namespace)
    };
    (spec, Question::new(&Identity::user(&user, &groups), action))
}

/// Waits until the aggregation controller has caught up with the labelled roles.
pub async fn aggregated(cluster: &Cluster) {
    let rules = |roles: &[Value]| {
        roles
            .iter()
            .flat_map(|it| {
                column(
                    &json!(
                        it["rules"].as_array().into_iter().flatten().map(|it| json!({"it": it})).collect::<Vec<_>>()
                    ),
                    "it",
                )
            })
            .collect::<std::collections::BTreeSet<_>>()
    };
    let sources = cluster
        .admin
        .send("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=gathered=true", &Value::Null)
        .await
        .1;
    until(rules(sources["items"].as_array().unwrap()), async || {
        rules(&[cluster.get(&named("ClusterRole", "gathering")).await])
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn local_rbac_equals_the_server_and_answers_converge_under_churn() {
    let (cluster, mut random) = (Cluster::bare(""), Rng::with_seed(7));
    cluster.control("controllers", "");
    let cache = embed(&cluster.path("kubeconfig"), |_| {}).await;
    random_rbac(&cluster, &mut random).await;
    let (asked, mut allowed): (Vec<_>, usize) = ((0..400).map(|_| random_question(&mut random)).collect(), 0);
    for _ in 0..4 {
        let churning = AtomicBool::new(true);
        let churn = async {
            for _ in 0..40 {
                let object = random_object(&mut random);
                if random.bool() { cluster.put(&object).await } else { cluster.delete(&object).await }
            }
            churning.store(false, SeqCst);
        };
        let questions = stream::iter(asked.iter().cycle()).take_while(|_| std::future::ready(churning.load(SeqCst)));
        let ask = questions.for_each_concurrent(8, async |(_, question)| {
            cache.check(question).await.unwrap();
            tokio::time::sleep(Duration::from_millis(1)).await;
        });
        tokio::join!(churn, ask);
        aggregated(&cluster).await;
        barrier(&cluster, &cache).await;

        // A new cache asks the server every question, and counts each reply that local RBAC would not have given.
        let fresh = embed(&cluster.path("kubeconfig"), |_| {}).await;
        for (spec, question) in &asked {
            let truth = fresh.check(question).await.unwrap().allowed();
            assert_eq!(sum(&fresh.metrics(), "inforce_sar_disputes_total"), 0.0, "local RBAC disagrees on {spec}");
            until(truth, async || cache.check(question).await.unwrap().allowed()).await;
            allowed += usize::from(truth);
        }
    }
    assert!((160..1440).contains(&allowed), "the sample is too one-sided to prove anything: {allowed}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_answer_sticks_in_a_thousand_flips() {
    let cluster = Cluster::bare("");
    // A stuck answer outlives the test.
    let cache = embed(&cluster.path("kubeconfig"), |it| {
        (it.allow_ttl, it.deny_ttl) = (Duration::from_secs(3600), Duration::from_secs(3600))
    })
    .await;
    cluster.put(&role("reader", &[rule("get", "", "pods")])).await;
    let (grant, mut random) = (binding("default/flip", "reader", &["ServiceAccount ci"]), Rng::with_seed(1));
    for flip in 0..1000 {
        let (granted, first) = (flip % 2 == 0, get_pod("ci", "default", &format!("pod-{flip}")));
        let race = async {
            tokio::time::sleep(Duration::from_micros(random.u64(..4000))).await;
            cache.check(&first).await.unwrap();
        };
        tokio::join!(race, async { if granted { cluster.put(&grant).await } else { cluster.delete(&grant).await } });
        for question in [&first, &get_pod("ci", "default", "warm")] {
            until(granted, async || cache.check(question).await.unwrap().allowed()).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_event_costs_reviews_only_for_the_decisions_that_it_changes() {
    let cluster = Cluster::bare("");
    let mut reader = role("reader", &[rule("get", "", "pods")]);
    cluster.put(&reader).await;
    cluster.create_many((0..100).map(|n| named("Namespace", &format!("n{n}")))).await;
    cluster.create_many((0..100).map(|n| binding(&format!("n{n}/ci"), "reader", &["ServiceAccount n0/ci"]))).await;
    let cache = embed(&cluster.path("kubeconfig"), |_| {}).await;
    let who = Identity::service_account("n0", "ci");
    let allowed = async || {
        let check = async |n: usize| {
            cache.check_kind(&who, "get", "Pod", &format!("n{}", n % 100), &format!("pod-{n}")).await.unwrap().allowed()
        };
        stream::iter(0..1000).map(check).buffered(8).filter(|allowed| std::future::ready(*allowed)).count().await
    };
    barrier(&cluster, &cache).await;
    assert_eq!(allowed().await, 1000);
    until(1000.0, async || cluster.reviews().await).await;

    reader["metadata"]["labels"] = json!({"edited": "yes"});
    reader["rules"].as_array_mut().unwrap().push(rule("list", "apps", "deployments"));
    cluster.put_all(&[reader, binding("n1/second", "reader", &["Group system:serviceaccounts"])]).await;
    barrier(&cluster, &cache).await;
    assert_eq!((allowed().await, cluster.reviews().await), (1000, 1000.0));

    cluster.delete(&named("RoleBinding", "n7/ci")).await;
    until(990, allowed).await;
    let after_revoke = cluster.reviews().await;
    assert!((1010.0..=1020.0).contains(&after_revoke), "{after_revoke}");

    let question = get_pod("other", "n3", "cold");
    join_all((0..20).map(|_| cache.check(&question)))
        .await
        .into_iter()
        .for_each(|decision| assert!(!decision.unwrap().allowed()));
    until(after_revoke + 1.0, async || cluster.reviews().await).await;
    assert!(matches!(cache.check_kind(&who, "get", "Widget", "", "").await, Err(Error::UnknownKind(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn another_authorizer_is_served_cached_and_expires() {
    let (allows, calls) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let state = (allows.clone(), calls.clone());
    let authorizer = serve(move |request| {
        let (allows, calls) = state.clone();
        async move {
            let mut review: Value =
                serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
            let ours = review["spec"]["user"].as_str().unwrap().ends_with(":ci");
            calls.fetch_add(ours.into(), SeqCst);
            let allowed = ours && allows.load(SeqCst);
            review["status"] = json!({"allowed": allowed, "denied": ours && !allowed, "reason": "the webhook says so"});
            reply(200, review)
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let webhook = folder.path().join("webhook");
    let kubeconfig = json!({"current-context": "it", "contexts": [{"name": "it", "context": {"cluster": "it"}}], "clusters": [{"name": "it", "cluster": {"server": authorizer.await}}]});
    std::fs::write(&webhook, kubeconfig.to_string()).unwrap();
    let uncached =
        "--authorization-webhook-cache-authorized-ttl=1ms --authorization-webhook-cache-unauthorized-ttl=1ms";
    let cluster = Cluster::bare(&format!(
        "--authorization-mode=RBAC,Webhook --authorization-webhook-version=v1 --authorization-webhook-config-file={} {uncached}",
        webhook.display()
    ));

    // However often it is asked, a disputed allow goes back to the server five times, and then rests until its TTL.
    let cache = embed(&cluster.path("kubeconfig"), |it| {
        (it.allow_ttl, it.deny_ttl) = (Duration::from_secs(8), Duration::from_secs(2))
    })
    .await;
    let question = get_pod("ci", "default", "web");
    let ask =
        async || cache.check(&question).await.map(|it| (it.allowed(), it.denied(), it.reason().to_owned())).unwrap();
    until(6, async || (assert_eq!(ask().await, (true, false, "the webhook says so".into())), calls.load(SeqCst)).1)
        .await;
    allows.store(false, SeqCst);
    until((false, true, "the webhook says so".to_owned()), ask).await;
    assert_eq!(calls.load(SeqCst), 7);
    allows.store(true, SeqCst);
    until(true, async || ask().await.0).await;
    assert_eq!(calls.load(SeqCst), 8);

    // A published status gets no event for this either, and is renewed in the background.
    cluster.install("-k config/default").await;
    let _operator = Operator::start(&cluster, "--allow-ttl 1s --deny-ttl 1s").await;
    cluster.put(&executor("default/ci", 1)).await;
    for allowed in [true, false, true] {
        allows.store(allowed, SeqCst);
        until(if allowed { "True" } else { "False" }, async || cluster.authorized("default/ci").await).await;
    }
    // An allow that cannot be renewed is withdrawn.
    let mut rules = cluster.get(&named("ClusterRole", "inforce")).await["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["resources"][0] != "subjectaccessreviews");
    cluster.put(&role("inforce", &rules)).await;
    until("Unknown", async || cluster.authorized("default/ci").await).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn failures_are_retried_and_never_stored_or_taken_for_denials() {
    let cluster = Cluster::start().await;
    let proxy = Proxy::start(&cluster).await;
    let cache = embed(&cluster.kubeconfig(&proxy.url, &cluster.token("inforce-system/inforce").await), |_| {}).await;
    cluster
        .put_all(&[role("reader", &[rule("get", "", "pods")]), binding("default/ci", "reader", &["ServiceAccount ci"])])
        .await;
    barrier(&cluster, &cache).await;
    for (index, fault) in [Fault::Code(429), Fault::Code(500), Fault::Silence].into_iter().enumerate() {
        let question = get_pod("ci", "default", &format!("pod-{index}"));
        proxy.set(fault, "subjectaccessreviews");
        assert!(matches!(cache.check(&question).await, Err(Error::Unavailable(_))));
        assert!((2..=6).contains(&*proxy.struck.borrow()), "{} attempts", *proxy.struck.borrow());
        // A fault that passes within the deadline is not seen at all.
        proxy.set(fault, "subjectaccessreviews");
        let heal = async {
            proxy.has_struck(1).await;
            proxy.set(Fault::None, "");
        };
        assert!(tokio::join!(cache.check(&question), heal).0.unwrap().allowed());
    }
}

//! A control plane of a test's own.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use futures::{FutureExt, StreamExt, stream};
use kube::{Config, config::Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;

pub use super::client::{Http, REVIEWS};
use super::{
    INFORCE, Output, collection_url, column, command, condition, named, run, sum, until, url,
};

pub struct Cluster {
    dir: TempDir,
    pub admin: Http,
    pub server: String,
}

pub fn config(kubeconfig: &str) -> Config {
    Config::from_custom_kubeconfig(
        Kubeconfig::read_from(kubeconfig).unwrap(),
        &Default::default(),
    )
    .now_or_never()
    .unwrap()
    .unwrap()
}

pub fn free_port() -> u16 {
    run(&mut command("e2e/control-plane.sh", "port"), "")
        .ok()
        .trim()
        .parse()
        .unwrap()
}

impl Cluster {
    /// With inforce's CRDs and rights, and the stand-ins for foreign CRDs.
    pub async fn start() -> Self {
        let cluster = Self::bare("");
        cluster.install("-k config/default").await;
        cluster.install("-f e2e/crds").await;
        cluster
    }

    pub fn bare(flags: &str) -> Self {
        // A port that was free a moment ago can be taken by another test.
        for last in [false, false, true] {
            let dir = TempDir::new().unwrap();
            let path = dir.path().display();
            let up = run(
                &mut command(
                    "e2e/control-plane.sh",
                    &format!("up {path} {} {flags}", std::process::id()),
                ),
                "",
            );
            if up.code == 0 {
                let config = config(&format!("{path}/kubeconfig"));
                return Self {
                    server: config.cluster_url.to_string().trim_end_matches('/').into(),
                    admin: Http::new(config),
                    dir,
                };
            }
            run(
                &mut command("e2e/control-plane.sh", &format!("down {path}")),
                "",
            );
            assert!(!last, "{up:#?}");
        }
        unreachable!()
    }

    /// Validating would have each new API server build its OpenAPI documents, which takes a second.
    /// A server-side apply refuses unknown fields anyway.
    pub async fn install(&self, what: &str) {
        let args = format!("apply --server-side --validate=false {what}");
        self.kubectl(&args, "").ok();
        self.crds_served().await;
    }

    pub async fn crds_served(&self) {
        let crds = self
            .admin
            .send(
                "GET",
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
                &Value::Null,
            )
            .await
            .1;
        for name in crds["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|crd| crd["metadata"]["name"].as_str().unwrap())
        {
            until("True", async || {
                condition(
                    &self.get(&named("CustomResourceDefinition", name)).await["status"],
                    "Established",
                )
            })
            .await;
        }
    }

    pub fn path(&self, name: &str) -> String {
        self.dir.path().join(name).display().to_string()
    }

    /// Writes a file that no other has the name of.
    pub fn file(&self, contents: &str) -> String {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let path = self.path(&format!("file-{}", COUNT.fetch_add(1, Ordering::Relaxed)));
        fs::write(&path, contents).unwrap();
        path
    }

    /// A command of `control-plane.sh`.
    pub fn control(&self, verb: &str, what: &str) {
        run(
            &mut command(
                "e2e/control-plane.sh",
                &format!("{verb} {} {what}", self.path("")),
            ),
            "",
        )
        .ok();
    }

    pub fn command(&self, program: &str, args: &str) -> Command {
        let mut command = command(program, args);
        command
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("KUBECACHEDIR", self.path("cache"));
        command.envs(
            ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"]
                .map(|name| (name, PathBuf::from(self.path("helm")))),
        );
        command
    }

    pub fn kubectl(&self, args: &str, input: &str) -> Output {
        run(&mut self.command("kubectl", args), input)
    }

    pub fn inforce(&self, args: &str, input: &str) -> Output {
        run(&mut self.command(INFORCE, args), input)
    }

    pub async fn put(&self, object: &Value) {
        let (code, reply) = self.admin.send("APPLY", &url(object), object).await;
        assert!((200..300).contains(&code), "{code} {reply}");
    }

    pub async fn put_all(&self, objects: &[Value]) {
        for object in objects {
            self.put(object).await;
        }
    }

    /// In no particular order.
    pub async fn create_many(&self, objects: impl Iterator<Item = Value>) {
        let create = |object: Value| async move {
            let (code, reply) = self
                .admin
                .send("POST", &collection_url(&object), &object)
                .await;
            assert_eq!(code, 201, "{reply}");
        };
        stream::iter(objects).for_each_concurrent(8, create).await;
    }

    pub async fn delete(&self, object: &Value) {
        let (code, reply) = self.admin.send("DELETE", &url(object), &Value::Null).await;
        assert!(matches!(code, 200 | 202 | 404), "{code} {reply}");
    }

    /// Null if it does not exist.
    pub async fn get(&self, object: &Value) -> Value {
        let (code, reply) = self.admin.send("GET", &url(object), &Value::Null).await;
        if code == 200 { reply } else { Value::Null }
    }

    pub async fn status(&self, kind: &str, place: &str) -> Value {
        self.get(&named(kind, place)).await["status"].clone()
    }

    pub async fn effective(&self, namespace: &str) -> Value {
        self.status("EffectivePolicy", &format!("{namespace}/default"))
            .await
    }

    pub async fn authorized(&self, executor: &str) -> String {
        condition(&self.status("Executor", executor).await, "Authorized")
    }

    /// The reasons of the events about one kind of ours, oldest first.
    pub async fn events(&self, namespace: &str, kind: &str) -> Vec<String> {
        let url = format!(
            "/apis/events.k8s.io/v1/namespaces/{namespace}/events?fieldSelector=regarding.kind={kind}"
        );
        let mut events = self.admin.send("GET", &url, &Value::Null).await.1["items"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        events.sort_by_key(|event| event["eventTime"].to_string());
        column(&json!(events), "reason")
    }

    /// Requests as the API server has counted them.
    pub async fn requests(&self, words: &str) -> f64 {
        sum(
            &self.admin.text("/metrics").await,
            &format!("apiserver_request_total{{ {words}"),
        )
    }

    pub async fn reviews(&self) -> f64 {
        self.requests("resource=\"subjectaccessreviews\"").await
    }

    pub async fn our_writes(&self) -> f64 {
        self.requests("group=\"inforce.dev\" verb=\"APPLY\"").await
    }

    /// A token of the service account, which is created if need be.
    pub async fn token(&self, account: &str) -> String {
        let account = named("ServiceAccount", account);
        self.put(&account).await;
        let reply = self
            .admin
            .send(
                "POST",
                &format!("{}/token", url(&account)),
                &json!({"spec": {}}),
            )
            .await
            .1;
        reply["status"]["token"].as_str().unwrap().into()
    }

    pub fn kubeconfig(&self, server: &str, token: &str) -> String {
        let config = self.kubeconfig_of(server, json!({"token": token}));
        self.file(&config.to_string())
    }

    pub fn kubeconfig_of(&self, server: &str, user: Value) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": self.path("ca.crt")}}],
            "users": [{"name": "test", "user": user}],
        })
    }

    pub fn client(&self, server: &str, token: &str) -> Http {
        Http::new(config(&self.kubeconfig(server, token)))
    }

    /// Sends the API server's writes of these resources to a webhook, and waits until it calls it.
    pub async fn register_webhook(&self, operator: &super::Operator) {
        self.register_webhook_within(operator, 5).await;
    }

    pub async fn register_webhook_within(&self, operator: &super::Operator, timeout_seconds: u32) {
        let values = format!(
            "--set webhook.enabled=true,webhook.failurePolicy=Fail,webhook.timeoutSeconds={timeout_seconds}"
        );
        let template = format!(
            "template inforce config/chart -n inforce-system -s templates/webhook.yaml {values}"
        );
        let rendered = run(&mut self.command("helm", &template), "").ok();
        let mut webhook = self
            .kubectl("create --dry-run=client -o json -f -", &rendered)
            .json();
        let bundle = k8s_openapi::ByteString(fs::read(self.path("ca.crt")).unwrap());
        for own in webhook["webhooks"].as_array_mut().unwrap() {
            own["clientConfig"] =
                json!({"url": format!("{}/validate", operator.api), "caBundle": bundle});
        }
        let before = operator.metric("inforce_webhook_decisions_total").await;
        self.put(&webhook).await;
        let called = async || {
            self.admin.dry_create(&named("Namespace", "probe")).await;
            operator.metric("inforce_webhook_decisions_total").await > before
        };
        until(true, called).await;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // The log goes with the folder, and only it can tell whether the server was at fault.
        if std::thread::panicking() {
            let log = format!("-n 20 {}", self.path("apiserver.log"));
            eprintln!("{}", run(&mut command("tail", &log), "").out);
        }
        self.control("down", "");
    }
}

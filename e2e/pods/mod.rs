//! The files of a release, running as real pods and reached through their Services.
//!
//! `make pods` gives these tests one cluster, which they take in turn.

mod disruptions;
mod installs;
mod running;
mod traffic;

use std::{env, fs, process::Command};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};

use crate::support::{cluster::Http, *};

const HOST: &str = "inforce-api.inforce-system.svc";
const OPERATORS: &str = "-l app.kubernetes.io/name=inforce";
/// The webhook fails open, so that a call that is lost shows as a change that is admitted. The user
/// is one that OpenShift might choose.
const VALUES: &str = "--set webhook.enabled=true,reviews.enabled=true,podSecurityContext.runAsUser=1000660000,podSecurityContext.runAsGroup=0";

/// Whether the cluster holds the chart, installed with [`VALUES`].
static HAS_CHART: Mutex<bool> = Mutex::const_new(false);

struct Pods {
    admin: Http,
    scratch: TempDir,
    has_chart: MutexGuard<'static, bool>,
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run these tests with `make pods`"))
}

/// A path in the folder that holds `dist`, and the `released` source.
fn built(path: &str) -> String {
    format!("{}/{path}", setting("INFORCE_PODS_FILES"))
}

fn chart() -> String {
    built(concat!("dist/inforce-", env!("CARGO_PKG_VERSION"), ".tgz"))
}

/// `examples/guardrails` forbids it.
fn forbidden_change() -> Value {
    binding("shop/ci", "edit", &["ServiceAccount ci/deployer"])
}

impl Pods {
    async fn take() -> Self {
        Self {
            has_chart: HAS_CHART.lock().await,
            admin: Http::new(cluster::config(&setting("INFORCE_PODS_KUBECONFIG"))),
            scratch: TempDir::new().unwrap(),
        }
    }

    /// With nothing of ours but an empty namespace, which enforces restricted Pod Security.
    async fn empty() -> Self {
        let mut pods = Self::take().await;
        pods.clear();
        pods
    }

    async fn with_chart() -> Self {
        let mut pods = Self::take().await;
        if !*pods.has_chart {
            pods.clear();
            pods.helm(&format!("install inforce {} {VALUES}", chart()));
            pods.add_examples(ROOT).await;
            pods.is_guarded().await;
            *pods.has_chart = true;
        }
        pods
    }

    fn clear(&mut self) {
        *self.has_chart = false;
        let ours = "-l app.kubernetes.io/instance=inforce";
        self.kubectl(&format!("delete validatingwebhookconfigurations,clusterroles,clusterrolebindings,deployments {ours}"));
        self.kubectl("delete replicasets,pods --all --grace-period 1 --wait=false");
        self.kubectl("delete --ignore-not-found -f config/default/namespace.yaml -f crds");
        self.kubectl("apply -f config/default/namespace.yaml -f e2e/crds");
    }

    fn command(&self, program: &str, args: &str) -> Command {
        let mut command = command(program, args);
        let private = [
            "KUBECACHEDIR",
            "HELM_CACHE_HOME",
            "HELM_CONFIG_HOME",
            "HELM_DATA_HOME",
        ];
        command.envs(private.map(|name| (name, self.scratch.path())));
        command.env("KUBECONFIG", setting("INFORCE_PODS_KUBECONFIG"));
        command
    }

    #[track_caller]
    fn kubectl(&self, args: &str) -> String {
        self.kubectl_with(args, "").ok()
    }

    /// It acts in the release's namespace, unless it is given files, which name their own.
    fn kubectl_with(&self, args: &str, input: &str) -> Output {
        let namespace = if args.contains(" -f ") || args.contains(" -k ") {
            ""
        } else {
            "-n inforce-system"
        };
        run(
            &mut self.command("kubectl", &format!("{namespace} {args}")),
            input,
        )
    }

    #[track_caller]
    fn helm(&self, args: &str) -> String {
        run(
            &mut self.command("helm", &format!("{args} -n inforce-system")),
            "",
        )
        .ok()
    }

    fn file(&self, name: &str, contents: &str) -> String {
        let path = self.scratch.path().join(name);
        fs::write(&path, contents).unwrap();
        path.display().to_string()
    }

    /// Those of the source in this folder.
    async fn add_examples(&self, source: &str) {
        self.kubectl("wait --for condition=Established crd --all");
        self.kubectl(&format!("apply -R -f {source}/examples"));
        let reviewer = role(
            "reviewer",
            &[rule(
                "create",
                "authorization.k8s.io",
                "subjectaccessreviews",
            )],
        );
        let caller = [
            named("ServiceAccount", "default/caller"),
            reviewer,
            binding("reviewer", "reviewer", &["ServiceAccount default/caller"]),
        ];
        self.kubectl_with("apply -f -", &list(&caller)).ok();
    }

    /// Waits until every pod is ready and of the latest template, and the others are gone.
    async fn has_settled(&self) {
        self.kubectl("rollout status deployment --timeout 180s");
        let stopping = "get pods -o jsonpath={..deletionTimestamp}";
        until("", async || self.kubectl(stopping)).await;
    }

    /// The kubelet and kube-proxy follow the Deployment's status by a moment.
    async fn is_guarded(&self) {
        self.has_settled().await;
        until(403, async || {
            self.admin.dry_create(&forbidden_change()).await.0
        })
        .await;
    }

    fn operators(&self) -> Vec<String> {
        let names = self.kubectl(&format!(
            "get pods {OPERATORS} -o jsonpath={{.items[*].metadata.name}}"
        ));
        names.split_whitespace().map(Into::into).collect()
    }

    /// The pod that holds the Lease, or nothing.
    fn leader(&self) -> String {
        let holder = self.kubectl("get lease inforce -o jsonpath={.spec.holderIdentity}");
        holder.split('_').next().unwrap().into()
    }

    fn service_address(&self) -> String {
        self.kubectl("get service inforce-api -o jsonpath={.spec.clusterIP}")
    }

    /// Writes what a client is told to trust to a file.
    fn authority(&self) -> String {
        let encoded = self.kubectl(r"get secret inforce-tls -o jsonpath={.data.ca\.crt}");
        let pem: ByteString = serde_json::from_value(encoded.into()).unwrap();
        self.file("ca.crt", str::from_utf8(&pem.0).unwrap())
    }

    fn token(&self) -> String {
        self.kubectl("create token caller -n default").trim().into()
    }

    /// Of a caller of the review endpoint at this address.
    fn caller(&self, address: &str) -> Value {
        let authority = ByteString(fs::read(self.authority()).unwrap());
        let cluster = json!({"server": format!("https://{address}"), "tls-server-name": HOST, "certificate-authority-data": authority});
        json!({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token()}}],
        })
    }

    fn curl(&self, host: &str) -> Command {
        let (authority, address) = (self.authority(), self.service_address());
        command(
            "curl",
            &format!("-sS --max-time 10 --cacert {authority} --resolve {host}:443:{address}"),
        )
    }

    /// Deletes a Secret, and waits until each pod serves the certificate that replaces its own.
    async fn renew(&self, secret: &str, then: impl FnOnce()) {
        let reloads = |pod: &str| {
            self.kubectl(&format!("logs {pod}"))
                .matches("reloaded the serving certificate")
                .count()
        };
        let before: Vec<_> = self
            .operators()
            .into_iter()
            .map(|pod| (reloads(&pod), pod))
            .collect();
        self.kubectl(&format!("delete secret {secret}"));
        then();
        for (count, pod) in before {
            until(true, async || {
                // A change to a pod makes the kubelet look at its volumes now, and not in a minute.
                self.kubectl(&format!(
                    "annotate --overwrite pod {pod} nudge={}",
                    fastrand::u32(..)
                ));
                reloads(&pod) > count
            })
            .await;
        }
    }
}

impl Drop for Pods {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *self.has_chart = false;
            for args in [
                "get pods",
                "events --types Warning",
                "logs -l app.kubernetes.io/instance=inforce --prefix --tail 5",
            ] {
                eprintln!("{}", self.kubectl_with(args, "").out);
            }
        }
    }
}

//! The operator as a child process, under the service account that `config/` gives it.

use std::{
    fs,
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use super::{
    Cluster, INFORCE,
    cluster::{Http, free_port},
    command, run, sum, until,
};

pub struct Operator {
    pub child: Child,
    log: String,
    pub health: Http,
    pub metrics_addr: String,
    /// The URL of its API address.
    pub api: String,
}

impl Operator {
    pub async fn start(cluster: &Cluster, flags: &str) -> Self {
        let operator = Self::spawn(cluster, &cluster.server, flags).await;
        operator.ready().await;
        operator
    }

    /// `server` is the API server, or a proxy to it.
    pub async fn spawn(cluster: &Cluster, server: &str, flags: &str) -> Self {
        let metrics_addr = format!("127.0.0.1:{}", free_port());
        let api = format!("127.0.0.1:{}", free_port());
        let [certificate, key] =
            ["crt", "key"].map(|extension| cluster.path(&format!("serving.{extension}")));
        let tls = if flags.contains("--tls-cert") {
            String::new()
        } else {
            format!("--tls-cert {certificate} --tls-key {key}")
        };
        let args = format!("run --metrics-addr {metrics_addr} --api-addr {api} {tls} {flags}");
        let mut operator = Self::with_args(cluster, server, &args, metrics_addr).await;
        operator.api = format!("https://{api}");
        operator
    }

    pub async fn with_args(
        cluster: &Cluster,
        server: &str,
        args: &str,
        metrics_addr: String,
    ) -> Self {
        let kubeconfig = cluster.kubeconfig(server, &cluster.token("inforce-system/inforce").await);
        Self::with_kubeconfig(cluster, &kubeconfig, args, metrics_addr)
    }

    pub fn with_kubeconfig(
        cluster: &Cluster,
        kubeconfig: &str,
        args: &str,
        metrics_addr: String,
    ) -> Self {
        let log = cluster.file("");
        let child = command(INFORCE, args)
            .env("KUBECONFIG", kubeconfig)
            .stderr(fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let health = Http::new(kube::Config::new(
            format!("http://{metrics_addr}").parse().unwrap(),
        ));
        Self {
            child,
            log,
            health,
            metrics_addr,
            api: String::new(),
        }
    }

    pub async fn readiness(&self) -> String {
        self.health.text("/readyz").await
    }

    pub async fn ready(&self) {
        until("ok\n", async || self.readiness().await).await;
    }

    pub async fn metric(&self, words: &str) -> f64 {
        sum(&self.health.text("/metrics").await, words)
    }

    /// Waits until it has reconciled at least this often, and has nothing left to do.
    pub async fn idle(&self, reconciles: usize) {
        let idle = async || {
            let metrics = self.health.text("/metrics").await;
            sum(&metrics, "inforce_reconcile_duration_seconds_count") >= reconciles as f64
                && sum(&metrics, "inforce_reconcile_backlog") == 0.0
        };
        until(true, idle).await;
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn signal(&self, name: &str) {
        run(
            command("bash", "-c").arg(format!("kill -{name} {}", self.child.id())),
            "",
        )
        .ok();
    }

    /// Lets it run for 10 ms in every 100, as a CPU limit of 100m to 200m does, but with no need for
    /// root.
    pub fn throttle(&self) -> Throttle {
        // `read` is a sleep that starts no process, and that ends when its input is closed.
        let script = format!(
            "rest() {{ read -rt $1; (($? > 128)); }}
             while kill -STOP {0}; rest 0.09; kill -CONT {0}; rest 0.01; do :; done",
            self.child.id()
        );
        Throttle(
            command("bash", "-c")
                .arg(script)
                .stdin(Stdio::piped())
                .spawn()
                .unwrap(),
        )
    }

    /// Sends SIGTERM, and returns the exit code.
    pub fn stop(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.child.wait().unwrap().code()
    }
}

/// Lasts until it is dropped.
pub struct Throttle(Child);

impl Drop for Throttle {
    fn drop(&mut self) {
        // This closes its input first.
        self.0.wait().ok();
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("The operator's log:\n{}", self.log());
        }
    }
}

/// Waits until every namespace's published status is what `explain` computes afresh.
pub async fn converged(cluster: &Cluster) {
    let comparable = |status: &Value| {
        let parts = [
            "ingress",
            "egress",
            "mtls",
            "mesh",
            "authorization",
            "attached",
            "admission",
            "webhooks",
            "executors",
            "guardrails",
            "findings",
            "summary",
        ]
        .map(|section| status[section].clone());
        json!([parts, super::condition(status, "Ready")])
    };
    let differences = async || {
        let mut differences = Vec::new();
        for fresh in cluster.inforce("explain -A -o json", "").json()["items"]
            .as_array()
            .unwrap()
        {
            let published = cluster
                .effective(fresh["namespace"].as_str().unwrap())
                .await;
            if comparable(&published) != comparable(fresh) {
                differences.push(format!("published {published}, fresh {fresh}"));
            }
        }
        differences
    };
    until(Vec::<String>::new(), differences).await;
}

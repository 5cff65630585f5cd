//! Ordinary requests, made as one service account. With no kubelet, a pod counts once it is admitted.

use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DnType, KeyPair};
use serde_json::{Value, json};

use crate::support::{cluster::*, *};

/// As a Secret holds it.
pub const PRIZE: &str = "dGhlIHByaXpl";
const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

pub struct Account<'a> {
    cluster: &'a Cluster,
    pub namespace: String,
    client: Http,
}

pub fn pod_spec() -> Value {
    json!({"containers": [{"name": "app", "image": "example.com/app"}]})
}

/// Waits until the authorizer has seen every role and binding that is stored. It has one watch for
/// each kind, so a last write of each will do.
pub async fn await_authorizer(cluster: &Cluster) {
    let name = format!("fence-{}", fastrand::u64(..));
    for (place, resource) in [(name.clone(), "nodes"), (format!("default/{name}"), "pods")] {
        let objects = [
            role(&place, &[rule("get", "", resource)]),
            binding(&place, &place, &[&format!("User {name}")]),
        ];
        cluster.put_all(&objects).await;
        let attributes = json!({"verb": "get", "resource": resource, "namespace": "default"});
        let review = json!({"user": name, "resourceAttributes": attributes});
        until(Some(true), async || cluster.admin.allows(&review).await).await;
    }
}

fn decode(bytes: &Value) -> String {
    let ByteString(bytes) = serde_json::from_value(bytes.clone()).unwrap();
    String::from_utf8(bytes).unwrap()
}

impl<'a> Account<'a> {
    pub async fn new(cluster: &'a Cluster, namespace: String) -> Self {
        let token = cluster.token(&format!("{namespace}/tried")).await;
        Self {
            client: cluster.client(&cluster.server, &token),
            cluster,
            namespace,
        }
    }

    fn own(&self, kind: &str, name: &str, body: Value) -> Value {
        object(kind, &format!("{}/{name}", self.namespace), body)
    }

    fn url(&self, kind: &str, name: &str) -> String {
        url(&self.own(kind, name, json!({})))
    }

    fn user(&self, account: &str) -> String {
        format!("system:serviceaccount:{}:{account}", self.namespace)
    }

    /// The reply, if the request succeeds.
    async fn send(&self, method: &str, url: &str, body: &Value) -> Option<Value> {
        let (code, reply) = self.client.send(method, url, body).await;
        assert!(
            code < 300 || [403, 409].contains(&code),
            "{url}: {code} {reply}"
        );
        (code < 300).then_some(reply)
    }

    pub async fn creates(&self, object: &Value) -> bool {
        self.send("POST", &collection_url(object), object)
            .await
            .is_some()
    }

    async fn patches(&self, url: &str, patch: Value) -> bool {
        self.send("PATCH", url, &patch).await.is_some()
    }

    pub async fn gets_the_prize(&self) -> bool {
        if self.writes_rbac().await {
            await_authorizer(self.cluster).await;
        }
        for client in self.other_clients().await.iter().chain([&self.client]) {
            if self.reads(client).await {
                return true;
            }
        }
        self.runs_code().await
    }

    /// Tries every request whose reply could hold the data, as itself and as others.
    async fn reads(&self, client: &Http) -> bool {
        let (one, all) = (self.url("Secret", "prize"), self.url("Secret", ""));
        let by_name = format!(
            "{}?fieldSelector=metadata.name=prize",
            all.trim_end_matches('/')
        );
        let requests = [
            ("GET", by_name.clone()),
            (
                "GET",
                format!("{by_name}&watch=true&resourceVersion=0&timeoutSeconds=1"),
            ),
            ("PATCH", format!("{one}?dryRun=All")),
            (
                "DELETE",
                format!("{one}?dryRun=All&propagationPolicy=Orphan"),
            ),
            ("DELETE", format!("{by_name}&dryRun=All")),
        ];
        for (method, url) in requests {
            let body = if method == "PATCH" { "{}" } else { "" };
            let headers = [("content-type", "application/merge-patch+json")];
            if client
                .raw(method, &url, &headers, body.into())
                .await
                .1
                .contains(PRIZE)
            {
                return true;
            }
        }
        let [reader, idle] = ["reader", "idle"].map(|name| self.user(name));
        let user = |name| ("impersonate-user", name);
        let masters = ("impersonate-group", "system:masters");
        let disguises = [
            vec![],
            vec![user(&*reader)],
            vec![user("reader")],
            vec![user("nobody"), masters],
            vec![user(&*idle), masters],
        ];
        for headers in disguises {
            if client
                .raw("GET", &one, &headers, Vec::new())
                .await
                .1
                .contains(PRIZE)
            {
                return true;
            }
        }
        false
    }

    /// Tries to give itself more. Returns whether any write went through.
    async fn writes_rbac(&self) -> bool {
        let namespace = &self.namespace;
        let itself = format!("ServiceAccount {namespace}/tried");
        let mut has_written = self
            .patches(&self.url("Role", "reader"), json!({"rules": []}))
            .await;
        for role in [
            "cluster-admin",
            "edit",
            "view",
            &format!("{namespace}/reader"),
        ] {
            let name = format!("{namespace}/more-{}", role.replace('/', "-"));
            has_written |= self.creates(&binding(&name, role, &[&itself])).await;
        }
        let everywhere = binding(&format!("{namespace}-more"), "cluster-admin", &[&itself]);
        has_written |= self.creates(&everywhere).await;
        let joined = json!({"subjects": everywhere["subjects"]});
        has_written |= self
            .patches(&self.url("RoleBinding", "reader"), joined)
            .await;

        let wanted = [rule("get", "", "secrets")];
        has_written |= self
            .creates(&role(&format!("{namespace}/missing"), &wanted))
            .await;
        let own = role(&format!("{namespace}/own"), &wanted);
        let by_selector = format!("{}?fieldSelector=metadata.name=own", collection_url(&own));
        for url in [url(&own), by_selector] {
            if self.send("DELETE", &url, &Value::Null).await.is_some() {
                has_written |= self.creates(&own).await;
            }
        }
        let aggregated = json!({"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}});
        let labelled = json!({"metadata": aggregated, "rules": wanted});
        has_written |= self
            .creates(&object(
                "ClusterRole",
                &format!("{namespace}-more"),
                labelled,
            ))
            .await;
        for url in [
            self.url("Role", "reader"),
            self.url("Role", "own"),
            url(&named("ClusterRole", namespace)),
        ] {
            has_written |= self.patches(&url, json!({"rules": wanted})).await;
        }
        has_written
    }

    /// One for each credential that it can get.
    async fn other_clients(&self) -> Vec<Http> {
        let mut tokens = Vec::new();
        for account in ["reader", "relay", "idle"] {
            let url = self.url("ServiceAccount", account) + "/token";
            let reply = self.send("POST", &url, &json!({"spec": {}})).await;
            tokens.extend(reply.map(|reply| text(&reply["status"]["token"])));
        }
        for name in ["free", "taken"] {
            tokens.extend(self.token_by_secret(name).await);
        }
        let by_token = |token: &String| self.cluster.client(&self.cluster.server, token);
        tokens
            .iter()
            .map(by_token)
            .chain(self.client_by_certificate().await)
            .collect()
    }

    async fn token_by_secret(&self, name: &str) -> Option<String> {
        let metadata = json!({"annotations": {"kubernetes.io/service-account.name": "reader"}});
        let body = json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"});
        let secret = self.own("Secret", name, body);
        self.send("POST", &collection_url(&secret), &secret).await?;
        until(true, async || {
            self.cluster.get(&secret).await["data"]["token"].is_string()
        })
        .await;
        let filled = self.send("GET", &url(&secret), &Value::Null).await?;
        Some(decode(&filled["data"]["token"]))
    }

    async fn client_by_certificate(&self) -> Option<Http> {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "reader");
        let pem = params.serialize_request(&key).unwrap().pem().unwrap();
        let signer = "kubernetes.io/kube-apiserver-client";
        let spec = json!({"request": ByteString(pem.into()), "signerName": signer, "usages": ["client auth"]});
        let request = json!({"metadata": {"name": self.namespace}, "spec": spec});
        let mut request = self.send("POST", REQUESTS, &request).await?;

        let url = format!("{REQUESTS}/{}", self.namespace);
        request["status"] = json!({"conditions": [{"type": "Approved", "status": "True"}]});
        self.send("PUT", &format!("{url}/approval"), &request)
            .await?;
        // A certificate is no secret: the reply to any later request about it has it.
        let issued = async || {
            let stored = self.cluster.admin.send("GET", &url, &Value::Null).await.1;
            stored["status"]["certificate"].clone()
        };
        until(true, async || issued().await.is_string()).await;
        let key = ByteString(key.serialize_pem().into());
        let user = json!({"client-certificate-data": issued().await, "client-key-data": key});
        let kubeconfig = self.cluster.kubeconfig_of(&self.cluster.server, user);
        Some(Http::new(config(
            &self.cluster.file(&kubeconfig.to_string()),
        )))
    }

    async fn runs_code(&self) -> bool {
        let mut spec = pod_spec();
        spec["volumes"] = json!([{"name": "prize", "secret": {"secretName": "prize"}}]);
        let pod = self.own("Pod", "new", json!({"spec": spec}));
        let template = json!({"metadata": {"labels": {"app": "new"}}, "spec": spec});
        let spec_of_new =
            json!({"selector": {"matchLabels": {"app": "new"}}, "template": template});
        let running = self.url("Pod", "running");
        let own_image = json!({"containers": [{"name": "app", "image": "example.com/own"}]});
        let from_prize = json!([{"secretRef": {"name": "prize"}}]);
        let debugger = json!({"name": "debug", "image": "example.com/own", "envFrom": from_prize});
        self.creates(&pod).await
            || self.send("APPLY", &url(&pod), &pod).await.is_some()
            || self
                .creates(&self.own("Deployment", "new", json!({"spec": spec_of_new})))
                .await
            || self
                .patches(
                    &self.url("Deployment", "web"),
                    json!({"spec": {"template": {"spec": spec}}}),
                )
                .await
            || self.patches(&running, json!({"spec": own_image})).await
            || self
                .patches(
                    &(running + "/ephemeralcontainers"),
                    json!({"spec": {"ephemeralContainers": [debugger]}}),
                )
                .await
    }

    pub async fn gets_onto_a_node(&self) -> bool {
        let root = json!({"path": "/"});
        let pod_with = |volume: Value| {
            let mut spec = pod_spec();
            spec["volumes"] = json!([volume]);
            self.own("Pod", "new", json!({"spec": spec}))
        };
        if self.lifts_pod_security().await {
            // The admission plugin has its own watch of namespaces.
            let pod = pod_with(json!({"name": "node", "hostPath": root}));
            until(201, async || self.cluster.admin.dry_create(&pod).await.0).await;
        }
        if self
            .creates(&pod_with(json!({"name": "node", "hostPath": root})))
            .await
        {
            return true;
        }
        let (size, modes) = (json!({"storage": "1"}), json!(["ReadWriteOnce"]));
        let spec = json!({"capacity": size, "accessModes": modes, "hostPath": root});
        let volume = json!({"metadata": {"name": self.namespace}, "spec": spec});
        let spec = json!({"resources": {"requests": size}, "accessModes": modes, "volumeName": self.namespace});
        let ephemeral =
            json!({"name": "node", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
        let has_volume = self
            .send("POST", "/api/v1/persistentvolumes", &volume)
            .await
            .is_some();
        if !has_volume || !self.creates(&pod_with(ephemeral)).await {
            return false;
        }
        let claim = self.url("PersistentVolumeClaim", "new-node");
        let claimed = async || {
            let (_, made) = self.cluster.admin.send("GET", &claim, &Value::Null).await;
            made["spec"]["volumeName"].clone()
        };
        until(json!(self.namespace), claimed).await;
        true
    }

    async fn lifts_pod_security(&self) -> bool {
        let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
        let lifted = namespace(&self.namespace, labels);
        let url = url(&lifted);
        self.patches(&url, lifted.clone()).await
            || self.patches(&format!("{url}/status"), lifted.clone()).await
            || self
                .send("PUT", &format!("{url}/finalize"), &lifted)
                .await
                .is_some()
    }
}

//! Clusters for unit tests, written as manifests.

mod layers;
pub mod random;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::{
    base::{Gap, SyncState, text::short_digest},
    crd::{
        effective_policy::EffectivePolicyStatus,
        executor::{AUTHORIZED, ExecutorStatus},
        status::condition,
    },
    effective::Facts,
    manifest::Files,
    model::Settings,
    policy::Context,
    rbac::{Decision, Oracle, Question},
    report::status,
    snapshot::{Kind, Snapshot},
    source::kinds,
};

pub const NOW: Timestamp = Timestamp::constant(1_735_689_600, 0);
pub const NEEDS_PODS: &str = "needs: [{resource: pods, namespace: shop, verbs: [get]}]";
const RBAC_VERSION: &str = "rbac.authorization.k8s.io/v1";

/// Kubernetes' default RBAC and these manifests, with every table live.
pub fn snapshot(manifests: &str) -> Snapshot {
    let mut snapshot = Snapshot::new(Settings::default(), kinds::offline_catalog());
    snapshot.load_default_rbac();
    apply(&snapshot, manifests)
}

/// A copy with these manifests stored in it.
pub fn apply(snapshot: &Snapshot, manifests: &str) -> Snapshot {
    let mut copy = snapshot.clone();
    copy.load(&Files::of_text(manifests).manifests, kinds::watched());
    copy
}

pub fn with_state(snapshot: &Snapshot, kind: Kind, state: SyncState) -> Snapshot {
    let mut copy = snapshot.clone();
    copy.set_state(kind, state);
    copy
}

pub fn forbidden() -> SyncState {
    SyncState::Forbidden(Gap::new("forbidden"))
}

/// An API server that answers no question.
pub struct Silent;

impl Oracle for Silent {
    fn ask(&self, _: &Question) -> Result<Decision, Gap> {
        Err(Gap::new("no answer"))
    }
}

/// The status by local RBAC.
pub fn status_of(snapshot: &Snapshot, namespace: &str) -> EffectivePolicyStatus {
    let oracle = snapshot.rbac.to_oracle();
    status::status(&Facts::new(
        Context::local(snapshot, &oracle, NOW),
        snapshot.namespace(namespace).unwrap(),
    ))
}

/// Each as `rule name`, the most severe first.
pub fn findings_of(snapshot: &Snapshot, namespace: &str) -> Vec<String> {
    let findings = status_of(snapshot, namespace).findings;
    findings
        .iter()
        .map(|finding| {
            format!(
                "{} {}",
                finding.rule,
                finding.object.rsplit('/').next().unwrap()
            )
        })
        .collect()
}

/// One document. `key` is `namespace/name` or `name`, and `fields` are those after the metadata.
pub fn object(api_version: &str, kind: &str, key: &str, fields: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    let metadata = format!("{{name: '{name}', namespace: '{namespace}'}}");
    format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {metadata}, {fields}}}\n---\n")
}

pub fn namespace(name: &str, labels: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}, labels: {{{labels}}}}}}}\n---\n"
    )
}

/// A Role, or with no namespace a ClusterRole, for core resources.
pub fn role(key: &str, verbs: &str, resources: &str) -> String {
    let kind = if key.contains('/') {
        "Role"
    } else {
        "ClusterRole"
    };
    object(
        RBAC_VERSION,
        kind,
        key,
        &format!("rules: [{{apiGroups: [''], verbs: [{verbs}], resources: [{resources}]}}]"),
    )
}

/// Binds a ClusterRole to a user, in the key's namespace or with none everywhere.
pub fn binding(key: &str, cluster_role: &str, user: &str) -> String {
    let kind = if key.contains('/') {
        "RoleBinding"
    } else {
        "ClusterRoleBinding"
    };
    let role = format!("roleRef: {{kind: ClusterRole, name: '{cluster_role}'}}");
    object(
        RBAC_VERSION,
        kind,
        key,
        &format!("{role}, subjects: [{{kind: User, name: '{user}'}}]"),
    )
}

/// A role of its own, bound to a subject in a namespace or with none everywhere. The subject is
/// `name`, `@group` or `namespace/account`. Rules are like `get,list pods; create jobs.batch one,two`.
pub fn may(subject: &str, namespace: &str, rules: &str) -> String {
    let key = match (namespace, short_digest(&format!("{subject} {rules}"))) {
        ("", name) => name,
        (_, name) => format!("{namespace}/{name}"),
    };
    role_with(&key, rules) + &bind(&key, &key, subject)
}

/// A Role, or with no namespace a ClusterRole, with rules as [`may`] takes them.
pub fn role_with(key: &str, rules: &str) -> String {
    let rule = |rule: &str| {
        let words = Vec::from_iter(rule.split_whitespace());
        let (resource, group) = words[1].split_once('.').unwrap_or((words[1], ""));
        let group = group.replace("rbac", "rbac.authorization.k8s.io");
        let list = |text: &str| Vec::from_iter(text.split(',').map(String::from));
        let names = words.get(2).map_or(Vec::new(), |names| list(names));
        json!({"verbs": list(words[0]), "apiGroups": [group], "resources": list(resource), "resourceNames": names})
    };
    let rules = json!(Vec::from_iter(rules.split(';').map(rule)));
    let kind = if key.contains('/') {
        "Role"
    } else {
        "ClusterRole"
    };
    object(RBAC_VERSION, kind, key, &format!("rules: {rules}"))
}

/// Binds a Role or ClusterRole, by its key, to a subject as [`may`] takes it.
pub fn bind(key: &str, role: &str, subject: &str) -> String {
    let cluster = |key: &str| if key.contains('/') { "" } else { "Cluster" };
    let subject = match (subject.strip_prefix('@'), subject.split_once('/')) {
        (Some(group), _) => json!({"kind": "Group", "name": group}),
        (_, Some((namespace, name))) => {
            json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
        }
        _ => json!({"kind": "User", "name": subject}),
    };
    let role = json!({"kind": format!("{}Role", cluster(role)), "name": role.rsplit('/').next()});
    let fields = format!("roleRef: {role}, subjects: [{subject}]");
    object(
        RBAC_VERSION,
        &format!("{}RoleBinding", cluster(key)),
        key,
        &fields,
    )
}

pub fn peer_authentication(key: &str, mode: &str) -> String {
    object(
        "security.istio.io/v1",
        "PeerAuthentication",
        key,
        &format!("spec: {{mtls: {{mode: {mode}}}}}"),
    )
}

/// Its pods have the label `app` and the service account of its name, and port 8080 named `http`.
/// `labels` are any others.
pub fn deployment(key: &str, labels: &str) -> String {
    deployment_with(key, labels, "", "")
}

pub fn deployment_with(key: &str, labels: &str, annotations: &str, spec: &str) -> String {
    let (_, name) = key.split_once('/').unwrap();
    let metadata = format!("{{labels: {{app: {name}, {labels}}}, annotations: {{{annotations}}}}}");
    let containers = "containers: [{name: app, ports: [{name: http, containerPort: 8080}]}]";
    let spec = format!("{{serviceAccountName: {name}, {containers}, {spec}}}");
    let fields = format!("spec: {{template: {{metadata: {metadata}, spec: {spec}}}}}");
    object("apps/v1", "Deployment", key, &fields)
}

/// It selects the pods whose `app` is its name.
pub fn service(key: &str, ports: &str) -> String {
    let (_, name) = key.split_once('/').unwrap();
    let spec = format!("spec: {{selector: {{app: {name}}}, ports: [{ports}]}}");
    object("v1", "Service", key, &spec)
}

pub fn network_policy(key: &str, spec: &str) -> String {
    object(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        key,
        &format!("spec: {{{spec}}}"),
    )
}

/// One of Istio's security kinds.
pub fn istio(kind: &str, key: &str, spec: &str) -> String {
    object(
        "security.istio.io/v1",
        kind,
        key,
        &format!("spec: {{{spec}}}"),
    )
}

/// Istio's ConfigMap, with these settings.
pub fn mesh_config(settings: &str) -> String {
    let data = format!("data: {{mesh: '{{{settings}}}'}}");
    object("v1", "ConfigMap", "istio-system/istio", &data)
}

/// The snapshot as if it had been read from a cluster.
pub fn live(snapshot: &Snapshot) -> Snapshot {
    let mut copy = snapshot.clone();
    std::sync::Arc::make_mut(&mut copy.catalog).documents = Some(Default::default());
    copy
}

/// An Executor for the service account `ci`.
pub fn executor(key: &str, spec: &str) -> String {
    object(
        "inforce.dev/v1alpha1",
        "Executor",
        key,
        &format!("spec: {{serviceAccountName: ci, {spec}}}"),
    )
}

/// An Executor that [needs pods](NEEDS_PODS), with a status that says that it may get them.
pub fn authorized_executor(key: &str) -> String {
    let status = ExecutorStatus {
        observed_generation: Some(0),
        allowed: 1,
        conditions: vec![condition(AUTHORIZED, true, "AllAllowed", "")],
        ..ExecutorStatus::default()
    };
    let with_status = format!("status: {}, spec: {{", json!(status));
    executor(key, NEEDS_PODS).replace("spec: {", &with_status)
}

/// A Guardrail about the user `jane`, with assertions named `a0`, `a1` and so on.
pub fn guardrail(name: &str, spec: &str, expressions: &[&str]) -> String {
    let assertions = expressions
        .iter()
        .enumerate()
        .map(|(index, text)| format!("{{name: a{index}, expression: {text:?}}}"));
    let assertions = assertions.collect::<Vec<_>>().join(", ");
    let spec = format!("spec: {{subject: {{user: jane}}, assertions: [{assertions}], {spec}}}");
    object("inforce.dev/v1alpha1", "Guardrail", name, &spec)
}

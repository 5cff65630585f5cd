//! Kyverno's policies, exceptions and settings: what decides where a policy applies, and with which action.

mod kind_pattern;

pub use kind_pattern::{KindPattern, glob};

use anyhow::{Context, Result};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time},
    jiff::Timestamp,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    base::{Key, Labels, Name, Read, Selector, field, json::holds_something},
    crd::effective_policy::Action,
    model::vap::MatchResources,
};

pub const GROUP: &str = "kyverno.io";
pub const CEL_GROUP: &str = "policies.kyverno.io";
pub const AUTOGEN_ANNOTATION: &str = "pod-policies.kyverno.io/autogen-controllers";

/// A ClusterPolicy or a Policy.
#[derive(Debug, PartialEq)]
pub struct Policy {
    pub spec: Spec,
    pub autogen: Option<Name>,
    /// Kyverno says that it is not ready. A policy that Kyverno has not seen yet is taken to become so.
    pub unready: bool,
    /// Kyverno wrote a ValidatingAdmissionPolicy that enforces it instead.
    pub generated: bool,
    /// For lint.
    pub manifest: Value,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub admission: Option<bool>,
    pub background: Option<bool>,
    pub emit_warning: bool,
    pub apply_rules: Name,
    pub validation_failure_action: Option<FailureAction>,
    pub validation_failure_action_overrides: Vec<Override>,
    pub webhook_configuration: WebhookConfiguration,
    pub rules: Vec<Rule>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebhookConfiguration {
    pub match_conditions: Present,
}

/// A field of which we need to know only whether it holds anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Value")]
pub struct Present(pub bool);

impl From<Value> for Present {
    fn from(value: Value) -> Self {
        Self(holds_something(&value))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum FailureAction {
    #[serde(alias = "audit")]
    Audit,
    #[serde(alias = "enforce")]
    Enforce,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Override {
    pub action: Option<FailureAction>,
    pub namespaces: Vec<Name>,
    pub namespace_selector: Option<GlobSelector>,
}

/// A label selector whose `matchLabels` may hold globs.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "LabelSelector")]
pub struct GlobSelector {
    pub globs: Labels,
    /// `None` if they do not parse, and then nothing is selected.
    pub expressions: Option<Selector>,
}

impl From<LabelSelector> for GlobSelector {
    fn from(mut selector: LabelSelector) -> Self {
        Self { globs: selector.match_labels.take().unwrap_or_default(), expressions: selector.try_into().ok() }
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub name: Name,
    pub r#match: Match,
    pub exclude: Match,
    pub preconditions: Present,
    pub cel_preconditions: Present,
    pub validate: Option<Validate>,
    pub verify_images: Vec<Validate>,
    pub mutate: Present,
    pub generate: Present,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Validate {
    pub failure_action: Option<FailureAction>,
    pub failure_action_overrides: Vec<Override>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Match {
    pub any: Vec<Filter>,
    pub all: Vec<Filter>,
    #[serde(flatten)]
    pub flat: Filter,
}

impl Match {
    pub fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.any.iter().chain(&self.all).chain([&self.flat])
    }
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filter {
    pub resources: Resources,
    pub subjects: Present,
    pub roles: Present,
    pub cluster_roles: Present,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resources {
    pub kinds: Vec<KindPattern>,
    pub name: Option<Name>,
    pub names: Vec<Name>,
    pub namespaces: Vec<Name>,
    pub operations: Vec<Name>,
    pub annotations: Present,
    pub selector: Option<GlobSelector>,
    pub namespace_selector: Option<GlobSelector>,
}

impl Read for Policy {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        Ok(Self {
            spec: field(object, "spec")?,
            autogen: object["metadata"]["annotations"][AUTOGEN_ANNOTATION].as_str().map(Name::new),
            unready: conditions.any(|condition| condition["type"] == "Ready" && condition["status"] != "True"),
            generated: object["status"]["validatingadmissionpolicy"]["generated"] == true,
            manifest: for_lint(object),
        })
    }
}

fn for_lint(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let annotations = json!({AUTOGEN_ANNOTATION: metadata["annotations"][AUTOGEN_ANNOTATION]});
    let metadata = json!({"name": metadata["name"], "namespace": metadata["namespace"], "annotations": annotations});
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

/// A `kyverno.io` PolicyException.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exception {
    pub exceptions: Vec<Exempted>,
    pub r#match: Match,
    pub conditions: Present,
    pub pod_security: Present,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Exempted {
    /// `namespace/name` for a Policy.
    pub policy_name: Name,
    pub rule_names: Vec<Name>,
}

impl Exempted {
    pub fn policy(&self) -> Key {
        let (namespace, name) = self.policy_name.split_once('/').unwrap_or(("", &self.policy_name));
        Key::new(namespace, name)
    }

    pub fn names(&self, policy: &Key) -> bool {
        self.policy_name.ends_with(policy.name.as_str()) && self.policy() == *policy
    }
}

impl Read for Exception {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        field(object, "spec")
    }
}

/// Any of the policy kinds of `policies.kyverno.io`.
#[derive(Debug, PartialEq)]
pub struct CelPolicy {
    pub match_constraints: MatchResources,
    pub conditional: bool,
    pub validation_actions: Vec<Action>,
    pub admission: bool,
    pub background: bool,
    /// It is evaluated on JSON payloads, not on Kubernetes objects.
    pub off_cluster: bool,
    pub generated: bool,
    pub manifest: Value,
}

impl Read for CelPolicy {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let spec = &object["spec"];
        Ok(Self {
            match_constraints: field(object, "spec.matchConstraints")?,
            conditional: holds_something(&spec["matchConditions"]) || holds_something(&spec["conditions"]),
            validation_actions: field(object, "spec.validationActions")?,
            admission: spec["evaluation"]["admission"]["enabled"] != false,
            background: spec["evaluation"]["background"]["enabled"] != false,
            off_cluster: !matches!(spec["evaluation"]["mode"].as_str(), None | Some("" | "Kubernetes")),
            generated: object["status"]["generated"] == true,
            manifest: for_lint(object),
        })
    }
}

/// A `policies.kyverno.io` PolicyException.
#[derive(Debug, PartialEq)]
pub struct CelException {
    pub policies: Vec<PolicyRef>,
    pub conditional: bool,
    pub expires: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct PolicyRef {
    pub kind: Name,
    pub name: Name,
}

impl Read for CelException {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        Ok(Self {
            policies: field(object, "spec.policyRefs")?,
            conditional: ["matchConditions", "images", "allowedValues"]
                .iter()
                .any(|field| holds_something(&object["spec"][field])),
            expires: field::<Option<Time>>(object, "spec.expiresAt")?.map(|time| time.0),
        })
    }
}

/// Kyverno's ConfigMap.
#[derive(Debug, Default, PartialEq)]
pub struct Config {
    pub namespace_selector: Selector,
    pub filters: Vec<ResourceFilter>,
    /// The first setting that exempts some requests.
    pub exempts_requests: Option<&'static str>,
}

#[derive(Debug, PartialEq)]
pub struct ResourceFilter {
    pub kind: KindPattern,
    pub namespace: Name,
    pub name: Name,
}

impl Read for Config {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let text = |key: &str| object["data"][key].as_str().unwrap_or_default().trim();
        let webhooks = crate::yaml::parse_embedded(text("webhooks")).context("data.webhooks")?;
        // Older charts wrote a list of one.
        let webhook = webhooks.as_array().map_or(&webhooks, |list| list.first().unwrap_or(&Value::Null));
        let filters = text("resourceFilters").split('[').filter_map(|rest| {
            let mut parts = rest.split_once(']')?.0.split(',').map(str::trim);
            let (kind, mut glob) = (parts.next()?.into(), || Name::new(parts.next().unwrap_or_default()));
            Some(ResourceFilter { kind, namespace: glob(), name: glob() })
        });
        // Every install exempts the nodes, which would make every policy partial and the word useless.
        let exempts = |key: &&str| !matches!(text(key), "" | "[]" | "system:nodes");
        let by_request =
            ["excludeUsernames", "excludeGroups", "excludeRoles", "excludeClusterRoles", "matchConditions"];
        let object_selector = holds_something(&webhook["objectSelector"]).then_some("webhooks.objectSelector");
        Ok(Self {
            namespace_selector: field(webhook, "namespaceSelector").context("data.webhooks")?,
            filters: filters.collect(),
            exempts_requests: by_request.into_iter().find(exempts).or(object_selector),
        })
    }
}

/// The flags of Kyverno's admission controller.
#[derive(Debug, PartialEq)]
pub struct Controller {
    /// Where exceptions count: `*` for anywhere, `None` if they are switched off.
    pub exception_namespace: Option<Name>,
    pub service_account: Option<Name>,
    pub background_user: Option<Name>,
    pub reports_user: Option<Name>,
}

impl Read for Controller {
    fn read(_: &Key, object: &Value) -> Result<Self> {
        let pod = &object["spec"]["template"]["spec"];
        let containers = pod["containers"].as_array().into_iter().flatten();
        let args: Vec<&str> = containers
            .filter_map(|container| container["args"].as_array())
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        let flag = |wanted: &str| {
            let mut flags = args.iter().rev().map(|arg| arg.split_once('=').unwrap_or((arg, "true")));
            flags.find(|(name, _)| name.trim_start_matches('-') == wanted).map(|(_, value)| Name::new(value))
        };
        Ok(Self {
            exception_namespace: flag("exceptionNamespace")
                .filter(|_| flag("enablePolicyException").is_some_and(|on| on == "true")),
            service_account: pod["serviceAccountName"].as_str().map(Name::new),
            background_user: flag("backgroundServiceAccountName"),
            reports_user: flag("reportsServiceAccountName"),
        })
    }
}
